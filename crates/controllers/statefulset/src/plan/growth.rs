//! Growing claims with their template, as a step of the rolling update.

use refit_api::{PodUpdatePolicy, Quantity, Time, WaitReason};
use refit_cache::{ExpansionStage, Pvc};
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::json;

use super::claims::ClaimTemplate;
use super::{Member, Planner};

/// OpenKruise finds the set of a claim that it has resized by this annotation.
const OWNED_BY: &str = "apps.kruise.io/owned-by-asts";
/// This annotation holds the request that Refit set on a claim, and therefore may lower again.
const REQUESTED: &str = "refit.dev/requested";
/// A driver that expands online is done well within this time. After this time, the rollout no longer waits for the
/// claim.
const GROWTH_TIMEOUT_SECONDS: i64 = 300;

/// The state of the growth of one set's claims. If the set does not grow its claims, the methods see no claims.
pub(super) struct ClaimGrowth<'p> {
    planner: &'p Planner<'p>,
    is_on: bool,
    /// A claim cannot grow. No further claim is resized, since it would probably fail too.
    is_halted: bool,
}

impl<'p> ClaimGrowth<'p> {
    /// Looks at the claims that are growing, reports them, and lowers requests that the template no longer makes.
    pub(super) fn observe(planner: &'p Planner<'p>, plan: &mut Plan) -> Self {
        let is_on = planner.spec.grows_claims(&planner.snapshot.gates);
        let mut growth = ClaimGrowth { planner, is_on, is_halted: false };
        let mut is_halted = false;
        for (template, claim) in planner.wanted_members().flat_map(|member| growth.claims(member)) {
            if !claim.is_growing() {
                continue;
            }
            if let Some(trouble) = growth.trouble(claim) {
                is_halted = true;
                plan.wait(WaitReason::ClaimCannotGrow, &claim.meta.name, trouble);
            } else {
                plan.wait(WaitReason::ClaimGrowing, &claim.meta.name, "");
            }
            if let Some(end) = growth_deadline(claim).filter(|end| *end > growth.now()) {
                plan.look_again_at(end);
            }
            if was_asked_too_much(template, claim) {
                plan.actions.push(growth.resize(template, claim));
            }
        }
        growth.is_halted = is_halted;
        growth
    }

    /// Whether the pod is unavailable, or waits for a claim that can be expected to grow soon.
    pub(super) fn is_down(&self, member: &Member<'_>) -> bool {
        !member.is_available || self.growing(member).any(|claim| !self.is_overdue(claim))
    }

    /// Whether the pod's update waits for the storage backend, so that the new pod finishes the growth when it mounts
    /// the volume.
    pub(super) fn delays_update(&self, member: &Member<'_>) -> bool {
        self.growing(member).any(|claim| stage(claim) != Some(ExpansionStage::FileSystem))
    }

    /// Says why only a new pod can finish the growth. A pod that was created after the claim began to wait is not
    /// recreated again.
    pub(super) fn needs_remount(&self, member: &Member<'_>) -> Option<String> {
        let is_waiting_for_a_mount = |claim: &&Pvc| {
            let since = claim.expansion.as_ref().and_then(|expansion| expansion.since);
            stage(claim) == Some(ExpansionStage::FileSystem)
                && self.is_overdue(claim)
                && since.is_some_and(|since| member.pod.meta.created < since)
        };
        let may_recreate = self.planner.spec.update.policy != PodUpdatePolicy::InPlaceOnly;
        // Whoever else has raised a claim, such as a VolumeResize, decides whether its pod may restart.
        let own = self.claims(member).filter(|(template, claim)| was_raised_by_the_set(template, claim));
        let claim = own
            .map(|(_, claim)| claim)
            .filter(|claim| claim.is_growing())
            .find(is_waiting_for_a_mount)
            .filter(|_| may_recreate && member.pod.node.is_some())?;
        Some(format!("claim {} grows only when it is mounted again", claim.meta.name))
    }

    pub(super) fn is_too_small(&self, member: &Member<'_>) -> bool {
        self.claims(member).any(|(template, claim)| claim.spec.request < template.spec.request)
    }

    /// Returns the resizes that the pod's claims need. A resize that cannot be made is reported instead.
    pub(super) fn resizes(&self, member: &Member<'_>, plan: &mut Plan) -> Vec<Action> {
        let mut resizes = Vec::new();
        for (template, claim) in self.claims(member) {
            let name = &claim.meta.name;
            let obstacle = if !claim.spec.has_shape_of(&template.spec) {
                ("FailedUpdatePVC", "its class or access modes differ")
            } else if claim.spec.request >= template.spec.request || claim.capacity.is_none() {
                continue;
            } else if !self.class_allows_expansion(claim) {
                ("FailedResize", "its class does not allow expansion")
            } else {
                resizes.extend((!self.is_halted).then(|| self.resize(template, claim)));
                continue;
            };
            let (reason, cause) = obstacle;
            plan.wait(WaitReason::ClaimCannotGrow, name, cause);
            plan.events.push(failure(reason, name, cause));
        }
        resizes
    }

    pub(super) fn retry(&self, refused: Vec<Action>, plan: &mut Plan) {
        let cause = "the API server refuses the new size";
        plan.events.extend(refused.iter().map(|resize| failure("FailedResize", &resize.subject, cause)));
        plan.actions.extend(refused);
    }

    fn claims(
        &self,
        member: &Member<'_>,
    ) -> impl Iterator<Item = (&'p ClaimTemplate<'p>, &'p Pvc)> + use<'p> {
        let is_on = self.is_on;
        let claims = self.planner.claims.of(member.ordinal).take_while(move |_| is_on);
        claims.filter(|(_, claim)| !claim.meta.terminating)
    }

    fn growing(&self, member: &Member<'_>) -> impl Iterator<Item = &'p Pvc> {
        let claims = self.claims(member).map(|(_, claim)| claim);
        claims.filter(|claim| claim.is_growing() && self.trouble(claim).is_none())
    }

    fn trouble<'c>(&self, claim: &'c Pvc) -> Option<&'c str> {
        let expansion = claim.expansion.as_deref()?;
        match expansion.stage {
            ExpansionStage::Failing | ExpansionStage::Infeasible if expansion.message.is_empty() => {
                Some("the driver reports a failure")
            }
            ExpansionStage::Failing | ExpansionStage::Infeasible => Some(&expansion.message),
            ExpansionStage::Backend => {
                self.is_overdue(claim).then_some("the backend has not finished in time")
            }
            ExpansionStage::FileSystem => None,
        }
    }

    fn is_overdue(&self, claim: &Pvc) -> bool {
        growth_deadline(claim).is_some_and(|end| end <= self.now())
    }

    fn class_allows_expansion(&self, claim: &Pvc) -> bool {
        let mut classes = self.planner.snapshot.classes.iter();
        classes.any(|class| class.allows_expansion && claim.spec.class.as_deref() == Some(&class.meta.name))
    }

    fn resize(&self, template: &ClaimTemplate<'_>, claim: &Pvc) -> Action {
        let size = &template.raw["spec"]["resources"]["requests"]["storage"];
        let annotations = json!({OWNED_BY: self.planner.frame.workload.meta.name, REQUESTED: template.spec.request.to_string()});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"resources": {"requests": {"storage": size}}}});
        let write = Write::patch(Target::unchanged(claim), patch);
        let text = format!("Asked for {} for claim", template.spec.request);
        Action::new(Intent::Maintain, &claim.meta.name, vec![write]).announced("SuccessfulResize", text)
    }

    fn now(&self) -> Time {
        self.planner.snapshot.reconcile.now
    }
}

fn stage(claim: &Pvc) -> Option<ExpansionStage> {
    claim.expansion.as_ref().map(|expansion| expansion.stage)
}

fn growth_deadline(claim: &Pvc) -> Option<Time> {
    Some(claim.expansion.as_ref()?.since?.plus_seconds(GROWTH_TIMEOUT_SECONDS))
}

/// OpenKruise does not record the size that it asked for, which was the template's.
fn was_raised_by_the_set(template: &ClaimTemplate<'_>, claim: &Pvc) -> bool {
    let inherited = claim.meta.annotations.has(OWNED_BY).then_some(template.spec.request);
    recorded_request(claim).or(inherited) == Some(claim.spec.request)
}

fn recorded_request(claim: &Pvc) -> Option<Quantity> {
    claim.meta.annotations.get(REQUESTED)?.parse().ok()
}

/// Kubernetes lets an unfinished request be lowered, to anything above the claim's capacity.
fn was_asked_too_much(template: &ClaimTemplate<'_>, claim: &Pvc) -> bool {
    recorded_request(claim) == Some(claim.spec.request)
        && template.spec.request < claim.spec.request
        && claim.capacity < Some(template.spec.request)
}

fn failure(reason: &'static str, claim: &str, cause: &str) -> Event {
    Event {
        subject: Some(claim.into()),
        cause: Some(cause.into()),
        ..Event::warning(reason, "Cannot grow claim")
    }
}
