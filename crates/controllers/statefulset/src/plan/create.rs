//! Creating the pods and claims that are missing.

use std::collections::BTreeSet;

use refit_api::json::items;
use refit_api::{Gate, WaitReason, keys};
use refit_cache::pod::{LifecycleState, PodPhase};
use refit_pods::{NewClaim, NewPod};
use refit_rollout::TemplateRevision;
use refit_runtime::{Action, Event, Intent, Plan};

use super::claims::ClaimTemplate;
use super::{Draft, Member, Planner};

/// The record of updated ordinals must fit in an annotation.
const MAX_RECORDED_ORDINALS: usize = 10_000;

impl<'a> Planner<'a> {
    pub(super) fn create_missing(&self, draft: &mut Draft) {
        self.restore_claims_of_pending_pods(&mut draft.plan);
        let missing = self.missing_in_turn(&mut draft.plan);
        if missing.is_empty() {
            return;
        }
        let [old_pod, new_pod] =
            [self.held, self.frame.history.update()].map(|revision| self.prototype(revision));
        let mut old_pods = self.wanted_members().filter(|member| self.stays_old(member)).count() as u32;
        let most_creations =
            self.held.creations_per_plan().min(self.frame.history.update().creations_per_plan());
        let (updated, stage_ranks) = (self.updated_ordinals(), self.stage_ranks());
        let fewest_old = self.staged_partition() + self.frame.pace.awaiting_urgent(self.spec.replicas);
        let mut planned = 0;
        for ordinal in missing {
            let needs_claims = self.claims.of(ordinal).count() < self.claims.templates.len();
            if self.is_obstructed(ordinal, draft)
                || planned == most_creations
                || (needs_claims && planned >= NewClaim::MOST_PODS_AHEAD)
            {
                continue;
            }
            planned += 1;
            let is_old = match &updated {
                _ if self.frame.has_reached(&ordinal.to_string()) => false,
                Some(updated) => !updated.contains(&ordinal),
                None if self.spec.update.unordered.is_some() => old_pods < fewest_old,
                None => (self.wanted.rank(ordinal))
                    .is_some_and(|at| at < self.partition() || !stage_ranks.contains(at)),
            };
            old_pods += u32::from(is_old);
            draft.plan.actions.push(self.creation(if is_old { &old_pod } else { &new_pod }.clone(), ordinal));
        }
    }

    /// While a rollout is paused, returns the ordinals that it has reached. These ordinals keep the update revision
    /// when their pod is lost, so that older code never runs on a newer volume. All other ordinals keep the old
    /// revision.
    fn updated_ordinals(&self) -> Option<BTreeSet<u32>> {
        let (strategy, update) = (&self.spec.update, self.frame.history.update());
        if !self.frame.pace.is_paused || strategy.on_delete || self.held.is_equivalent_to(update) {
            return None;
        }
        let recorded = update.note(keys::UPDATED_ORDINALS).unwrap_or_default().split(',');
        let present = self.members.values().filter(|member| member.is_new).map(|member| member.ordinal);
        Some(recorded.filter_map(|ordinal| ordinal.parse().ok()).chain(present).collect())
    }

    pub(super) fn record_updated_ordinals(&self, plan: &mut Plan) {
        if let Some(ordinals) = self.updated_ordinals().filter(|ordinals| !ordinals.is_empty()) {
            let listed: Vec<_> = ordinals.iter().take(MAX_RECORDED_ORDINALS).map(u32::to_string).collect();
            self.frame.history.update().set_note(keys::UPDATED_ORDINALS, &listed.join(","), plan);
        }
    }

    fn stays_old(&self, member: &Member<'_>) -> bool {
        let counts_as_new = member.pod.state == Some(LifecycleState::PreparingUpdate)
            && self.snapshot.gates.is_on(Gate::PreparingUpdateAsUpdate);
        member.pod.is_active() && !member.is_new && !counts_as_new
    }

    /// The wanted ordinals that have no pod, and whose pod may be created now.
    fn missing_in_turn(&self, plan: &mut Plan) -> Vec<u32> {
        let mut missing = self.wanted.iter().filter(|ordinal| !self.members.contains_key(ordinal));
        if !self.spec.parallel {
            let Some(next) = missing.next() else { return Vec::new() };
            let mut ahead = self.wanted_members().take_while(|member| member.ordinal < next);
            if ahead.all(|member| self.unblocks_higher_ordinals(member)) {
                return vec![next];
            }
            plan.wait(WaitReason::OrderedReady, &self.pod_name(next), "");
            return Vec::new();
        }
        let missing = missing.take(Plan::MAX_ACTIONS);
        match self.spec.scale_budget() {
            Some(limit) => self.within_scale_limit(missing, limit as usize, plan),
            None => missing.collect(),
        }
    }

    /// Whether the pod does not hold up higher ordinals. That is so if it is available, or if it is past its hook and
    /// a budget holds it back, since the budget may be waiting for a pod that is missing or unavailable.
    pub(super) fn unblocks_higher_ordinals(&self, member: &Member<'_>) -> bool {
        let is_still_ready = member.is_preparing() && member.pod.is_active() && member.pod.is_ready();
        member.is_available || (is_still_ready && self.snapshot.reconcile.awaits_budget(member.name()))
    }

    /// A new ordinal waits for all unavailable pods. An ordinal that had a pod waits only for lower ordinals, so that
    /// pods which depend on it cannot block its return.
    fn within_scale_limit(
        &self,
        missing: impl Iterator<Item = u32>,
        limit: usize,
        plan: &mut Plan,
    ) -> Vec<u32> {
        let unavailable: Vec<_> = self
            .wanted_members()
            .filter(|member| !self.unblocks_higher_ordinals(member))
            .map(|member| member.ordinal)
            .collect();
        let (mut allowed, mut is_limited) = (Vec::new(), false);
        for ordinal in missing {
            let is_new = !self.claims.templates.is_empty() && self.claims.of(ordinal).next().is_none();
            let ahead =
                if is_new { unavailable.len() } else { unavailable.partition_point(|low| *low < ordinal) };
            if ahead + allowed.len() < limit {
                allowed.push(ordinal);
            } else {
                is_limited = true;
            }
        }
        if is_limited {
            let left = self.count_down(|_| true) as usize - allowed.len();
            plan.wait(WaitReason::ScaleLimit, "", &format!("{left} still to create"));
        }
        allowed
    }

    fn is_obstructed(&self, ordinal: u32, draft: &mut Draft) -> bool {
        if self.taken.contains(&ordinal) {
            draft.plan.wait(WaitReason::NameTaken, &self.pod_name(ordinal), "");
            return true;
        }
        let mut claims = self.claims.of(ordinal).map(|(_, claim)| claim);
        let leaving =
            claims.find(|claim| claim.meta.terminating || self.is_left_to_the_collector(claim, ordinal));
        if let Some(claim) = leaving {
            draft.plan.wait(WaitReason::ClaimLeaving, &claim.meta.name, "");
        }
        leaving.is_some() || self.changing_owners.contains(&ordinal)
    }

    fn prototype(&self, revision: &TemplateRevision) -> NewPod {
        let mut pod = self.frame.workload.new_pod(revision, self.spec.update.policy.is_in_place());
        pod.spec()["subdomain"] = self.spec.service_name.as_str().into();
        let is_normal = self.spec.lifecycle.pre_normal.as_ref().is_none_or(|hook| {
            let metadata = &revision.template.to_value()["metadata"];
            let finalizers = items(&metadata["finalizers"]);
            hook.labels_handler.iter().all(|(key, value)| metadata["labels"][key] == **value)
                && hook.finalizers_handler.iter().all(|name| finalizers.iter().any(|found| found == name))
        });
        let state = if is_normal { LifecycleState::Normal } else { LifecycleState::PreparingNormal };
        pod.set_state(state, self.snapshot.reconcile.now);
        pod
    }

    fn creation(&self, mut pod: NewPod, ordinal: u32) -> Action {
        let name = self.pod_name(ordinal);
        let claims: Vec<_> =
            self.claims.templates.iter().map(|template| self.new_claim(template, &name)).collect();
        self.identity_labels(ordinal).for_each(|(key, value)| pod.label(key, &value));
        pod.spec()["hostname"] = name.as_str().into();
        pod.mount(&claims);
        let mut action = Action::new(Intent::Create, &name, Vec::new());
        for (template, claim) in self.claims.templates.iter().zip(claims) {
            if self.claims.get(ordinal, template).is_none() {
                self.add_claim(claim, &mut action);
            }
        }
        action.writes.push(pod.into_write(&name));
        action.announced("SuccessfulCreate", "Created pod")
    }

    /// Creates the missing claims of pending pods. A pod that is not scheduled yet does not protect its claims from
    /// deletion.
    fn restore_claims_of_pending_pods(&self, plan: &mut Plan) {
        let is_pending =
            |member: &&Member<'_>| member.pod.is_active() && member.pod.phase == PodPhase::Pending;
        for member in self.wanted_members().filter(is_pending) {
            let mut action = Action::new(Intent::Create, member.name(), Vec::new());
            for template in &self.claims.templates {
                if self.claims.get(member.ordinal, template).is_none()
                    && self.claims.is_mounted(template, member.pod, member.ordinal)
                {
                    self.add_claim(self.new_claim(template, member.name()), &mut action);
                }
            }
            plan.actions.extend(Some(action).filter(|action| !action.writes.is_empty()));
        }
    }

    fn new_claim(&self, template: &ClaimTemplate<'_>, pod: &str) -> NewClaim {
        let mut claim = NewClaim::new(template.raw, pod, &self.spec.selector);
        if self.spec.retention_in_force(&self.snapshot.gates).is_some_and(|policy| policy.delete_when_deleted)
        {
            claim.set_owner(self.set_reference());
        }
        claim
    }

    fn add_claim(&self, claim: NewClaim, action: &mut Action) {
        let subject = Some(claim.name.as_str().into());
        action.events.push(Event { subject, ..Event::normal("SuccessfulCreate", "Created claim") });
        action.writes.push(claim.into_write(&self.frame.workload.meta.namespace));
    }
}
