//! Scaling up.

use std::collections::HashSet;

use refit_api::{WaitReason, keys, names};
use refit_cache::pod::LifecycleState;
use refit_pods::{NewClaim, NewPod};
use refit_rollout::TemplateRevision;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};

use super::claims::{ROLE, SURGE};
use super::{Draft, Planner};

impl<'a> Planner<'a> {
    pub(super) fn create_missing(&self, draft: &mut Draft<'a>) {
        let (numbers, plan) = (&self.numbers, &mut draft.plan);
        let allowed = self.within_scale_limit(numbers.missing() + numbers.temporary.to_create, plan);
        let allowed = if allowed == 0 { 0 } else { allowed.saturating_sub(self.delay_replacements(plan)) };
        if allowed == 0 {
            return;
        }
        let allowed = allowed
            .min(self.frame.current_or_update().creations_per_plan())
            .min(self.frame.history.update().creations_per_plan());
        let permanent = allowed.min(usize::try_from(numbers.missing()).unwrap_or(0));

        let pod_names = self.snapshot.pods.iter().map(|pod| &pod.meta.name);
        let mut taken = pod_names.filter_map(|name| self.claims.id_in(name)).map(Into::into).collect();
        let old_target = numbers.old_target + i64::from(self.frame.pace.awaiting_urgent(self.spec.replicas));
        let missing_old = usize::try_from(old_target - numbers.counted_old).unwrap_or(0);
        let old = match self.is_update_revision_held() {
            true => permanent,
            // Where only some pods may be created, a stage's pods go first, since the stage waits for them.
            false if self.frame.pace.window.is_some() && !self.frame.pace.is_held => {
                missing_old.saturating_sub(usize::try_from(numbers.missing()).unwrap_or(0) - permanent)
            }
            false => missing_old,
        };
        let [old_pod, new_pod] = [self.frame.current_or_update(), self.frame.history.update()]
            .map(|revision| self.prototype(revision));
        let mut planned = 0;
        let mut has_its_turn = |id: &str| {
            let needs_claims = !self.spec.claim_templates.is_empty() && self.claims.with_id(id).is_empty();
            planned += 1;
            !needs_claims || planned <= NewClaim::MOST_PODS_AHEAD
        };
        let mut ids = self.permanent_ids(permanent, &mut taken, plan);
        ids.sort_by_key(|id| self.frame.has_reached(id));
        for (at, id) in ids.iter().filter(|id| has_its_turn(id)).enumerate() {
            let pod = if at < old && !self.frame.has_reached(id) { &old_pod } else { &new_pod };
            plan.actions.push(self.creation(pod.clone(), id, false));
        }
        for id in self.other_ids(&mut taken, true).take(allowed - permanent).filter(|id| has_its_turn(id)) {
            plan.actions.push(self.creation(self.prototype(self.rollout_target()), &id, true));
        }
    }

    /// A pause keeps evictions and scaling from spreading the update revision, unless all pods have that revision
    /// already and it is not on trial.
    fn is_update_revision_held(&self) -> bool {
        let has_reached_all = self.frame.pace.window.is_none()
            && self.permanent().next().is_some()
            && self.permanent().all(|member| member.is_new);
        self.frame.pace.is_paused && !self.spec.update.on_delete && !has_reached_all
    }

    fn within_scale_limit(&self, missing: i64, plan: &mut Plan) -> usize {
        let limit =
            self.spec.scale.max_unavailable.map(|limit| i64::from(limit.round_up(self.spec.replicas)));
        let allowed = limit.map_or(missing, |limit| missing.min((limit - self.numbers.disrupted).max(0)));
        if allowed < missing {
            plan.wait(WaitReason::ScaleLimit, "", &format!("{} still to create", missing - allowed));
            plan.events
                .push(Event::warning("ScaleUpLimited", "scaleStrategy.maxUnavailable holds back new pods"));
        }
        usize::try_from(allowed).unwrap_or(0)
    }

    /// Returns up to `wanted` instance ids. There are fewer if kept claims have to wait until their last pod is gone.
    fn permanent_ids(&self, mut wanted: usize, taken: &mut HashSet<String>, plan: &mut Plan) -> Vec<String> {
        let mut ids = Vec::new();
        let mut kept = self.claims.kept();
        kept.sort_by_key(|unused| (unused.is_spare(), unused.last_pod.is_some()));
        for unused in kept.iter().filter(|unused| self.is_usable(unused.id)).take(wanted) {
            taken.insert(unused.id.into());
            let Some(pod) = unused.last_pod else {
                ids.push(unused.id.to_owned());
                continue;
            };
            wanted -= 1;
            if self.snapshot.delays.holds(pod) {
                continue;
            }
            plan.wait(WaitReason::PodTerminating, &pod.meta.name, "its successor will reuse its claims");
            if !pod.meta.terminating {
                let deletion =
                    Action::new(Intent::Delete, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
                let deletion = deletion.because("it has ended, and its successor needs its claims");
                plan.actions.push(deletion.announced("SuccessfulDelete", "Deleted pod"));
            }
        }
        let still_wanted = wanted - ids.len();
        ids.extend(self.other_ids(taken, false).take(still_wanted));
        ids
    }

    /// Yields instance ids without end, for pods that get new claims.
    fn other_ids(&self, taken: &mut HashSet<String>, is_temporary: bool) -> impl Iterator<Item = String> {
        // A failed creation is tried again under the same name, so that it finds the claims that were already made
        // for it.
        let failed =
            self.snapshot.reconcile.failures.iter().filter(|failure| failure.intent == Intent::Create);
        let retried = failed.filter_map(|failure| self.claims.id_in(&failure.subject)).filter(move |id| {
            let suits = self.claims.with_id(id).is_empty() || self.claims.is_temporary_id(id) == is_temporary;
            id.len() == names::SUFFIX_LENGTH && suits && self.is_usable(id)
        });
        let mut random = fastrand::Rng::with_seed(self.snapshot.reconcile.seed);
        let fresh = std::iter::repeat_with(move || names::suffix(|size| random.usize(..size)));
        let ids = retried.map(str::to_owned).chain(fresh.filter(|id| self.claims.with_id(id).is_empty()));
        ids.filter(|id| taken.insert(id.clone()))
    }

    fn is_usable(&self, id: &str) -> bool {
        !self.spec.scale.pods_to_delete.contains(&self.claims.pod_name(id))
            && !self.claims.with_id(id).iter().any(|claim| claim.meta.terminating)
    }

    fn prototype(&self, revision: &TemplateRevision) -> NewPod {
        let mut pod = self.frame.workload.new_pod(revision, true);
        pod.label(keys::TEMPLATE_HASH, revision.hash());
        pod.set_state(LifecycleState::PreparingNormal, self.snapshot.reconcile.now);
        pod
    }

    fn creation(&self, mut pod: NewPod, id: &str, is_temporary: bool) -> Action {
        let name = self.claims.pod_name(id);
        let claims: Vec<_> = self
            .spec
            .claim_templates
            .iter()
            .map(|template| NewClaim::new(template, &name, &self.spec.selector))
            .collect();
        pod.label(keys::INSTANCE_ID, id);
        pod.mount(&claims);
        let exists =
            |claim: &NewClaim| self.claims.with_id(id).iter().any(|found| found.meta.name == claim.name);
        let claims = claims.into_iter().filter(|claim| !exists(claim)).map(|mut claim| {
            claim.label(keys::INSTANCE_ID, id);
            if is_temporary {
                claim.label(ROLE, SURGE);
            }
            claim.set_owner(self.frame.workload.controller_reference());
            claim.into_write(&self.frame.workload.meta.namespace)
        });
        let writes = claims.chain([pod.into_write(&name)]).collect();
        let action = Action { fails_together: true, ..Action::new(Intent::Create, &name, writes) };
        action.announced("SuccessfulCreate", "Created pod")
    }
}
