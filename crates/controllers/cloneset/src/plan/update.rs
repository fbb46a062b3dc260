//! Moving pods to another revision, within the partition and `maxUnavailable`.

use refit_api::{Gate, PodUpdatePolicy, WaitReason, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::PodEdit;
use refit_rollout::{Method, TemplateRevision, order};
use refit_runtime::Intent;

use super::numbers::SurgeUse;
use super::{Draft, Member, Planner};

impl<'a> Planner<'a> {
    pub(super) fn update(&self, draft: &mut Draft<'a>) {
        let target = self.rollout_target();
        let wanted = self.wanted(target, draft);
        self.release_unwanted(&wanted, draft);
        self.replace_outgrown(&wanted, draft);
        if wanted.is_empty() {
            return;
        }
        if self.frame.pace.is_paused {
            return draft.plan.wait(WaitReason::Paused, "", &format!("{} still to update", wanted.len()));
        }
        if self.spec.update.on_delete {
            return wanted
                .iter()
                .for_each(|member| draft.plan.wait(WaitReason::OnDelete, &member.pod.meta.name, ""));
        }

        // Pods whose deletion is being retried count as gone already.
        let is_leaving = |member: &Member<'_>| draft.handled.contains(&member.pod.meta.name);
        let count = |matches: &dyn Fn(&Member<'_>) -> bool| super::numbers::count(&self.members, matches);
        let awaited = self.awaited_successors();
        let limits = &self.numbers.limits;
        let unused_surge = if limits.surge_use == SurgeUse::WidensWaves { limits.max_surge } else { 0 };
        let budget = self.members.len() as i64 + awaited - limits.floor() + unused_surge;
        let mut unavailable = awaited + count(&|member| !member.is_available || is_leaving(member));
        let mut not_serving = awaited + count(&|member| !member.is_serving || is_leaving(member));
        // Counting the unavailable pods of the target revision halts a revision that does not work, even if the pods
        // that it replaces are unavailable too. A pod that a PodUnavailableBudget holds back is not counted, since
        // the budget may be waiting for another pod's repair.
        let is_tried = |member: &Member<'_>| !self.snapshot.reconcile.awaits_budget(&member.pod.meta.name);
        let mut unproven = awaited
            + count(&|member| {
                !member.is_available && self.frame.history.is_at(member.pod, target) && is_tried(member)
            });
        for member in wanted {
            if draft.plan.is_full() {
                break;
            }
            // With pods missing there may be no budget at all, but an unavailable pod must still be updated.
            let method = (unproven < budget.max(1)
                && (!member.is_available || unavailable < budget)
                && (!member.is_serving || not_serving < budget))
                .then(|| self.method(member.pod, target));
            let mut is_held = false;
            match method {
                None => draft.plan.wait(WaitReason::MaxUnavailable, &member.pod.meta.name, ""),
                Some(Method::Impossible(cause)) => {
                    draft.plan.wait(WaitReason::InPlaceNotPossible, &member.pod.meta.name, &cause);
                }
                Some(Method::Recreate(cause)) => self.recreate(member, target, &cause, draft),
                // The pod keeps its turn, so that none of a lower priority overtakes it.
                Some(Method::InPlace(_))
                    if self.numbers.to_update > 0
                        && self.frame.downloads().holds(member.pod, &mut draft.plan) =>
                {
                    is_held = true;
                }
                Some(Method::InPlace(work)) => {
                    draft.handled.insert(&member.pod.meta.name);
                    self.frame.steps.update_in_place(member.pod, target, *work, &mut draft.plan);
                }
            }
            if is_held || draft.handled.contains(&member.pod.meta.name) {
                unproven += i64::from(is_tried(member));
                unavailable += i64::from(member.is_available);
                not_serving += i64::from(member.is_serving);
            }
        }
    }

    /// Decides whether the pods that are still to be updated need surge pods beside them.
    pub(super) fn surge_use(&self) -> SurgeUse {
        // Kruise Rollouts counts surge pods as updated ones, and its blue-green rollouts consist of them.
        if self.numbers.limits.max_surge == 0
            || self.numbers.to_update == 0
            || refit_rollout::is_steered_by_kruise_rollouts(&self.snapshot.set.meta)
        {
            return SurgeUse::AddsPods;
        }
        let target = self.rollout_target();
        let mut stays_available = self.spec.lifecycle.in_place_update.is_none();
        for member in self.permanent().filter(|member| self.is_outdated(member, target)) {
            match self.method(member.pod, target) {
                Method::InPlace(work) if work.restarting().is_empty() => stays_available &= work.is_instant(),
                _ => return SurgeUse::AddsPods,
            }
        }
        match stays_available {
            true => SurgeUse::WidensWaves,
            false if self.numbers.limits.max_unavailable > 0 => SurgeUse::Unused,
            // A pod that is being resized or is at the hook counts as unavailable, so nothing could start.
            false => SurgeUse::AddsPods,
        }
    }

    fn is_outdated(&self, member: &Member<'_>, target: &TemplateRevision) -> bool {
        member.is_new != (self.numbers.to_update > 0)
            && !self.frame.history.is_at(member.pod, target)
            && !member.is_leaving()
    }

    /// Counts the pods that will be created once the last pod with their claims is gone. They count as if they were
    /// starting already. Otherwise a rollout would recreate all unready pods before it had tried the new revision on
    /// any.
    fn awaited_successors(&self) -> i64 {
        if self.numbers.missing() == 0 || !self.spec.hands_claims_on() {
            return 0;
        }
        // A finished pod is deleted only when its successor may be created, which may take the repair of another pod.
        let will_go =
            |pod: &Pod| pod.meta.terminating || !pod.is_finished() || !self.numbers.is_scaling_blocked;
        let kept = self.claims.kept();
        let awaited = kept.iter().filter(|it| it.last_pod.is_some_and(will_go) && !it.is_spare()).count();
        self.numbers.missing().min(awaited as i64)
    }

    /// The pods that should move to `target`, in order.
    fn wanted(&self, target: &TemplateRevision, draft: &Draft<'a>) -> Vec<&Member<'a>> {
        let to_update = self.numbers.to_update;
        if to_update == 0 {
            return Vec::new();
        }
        let is_candidate = |member: &&Member<'_>| {
            self.is_outdated(member, target) && !draft.handled.contains(&member.pod.meta.name)
        };
        let mut pods: Vec<&Pod> = self.permanent().filter(is_candidate).map(|member| member.pod).collect();
        let all: Vec<&Pod> = self.permanent().map(|member| member.pod).collect();
        order::least_valuable_first(&mut pods);
        self.frame.downloads().pulled_first(&mut pods);
        order::by_priority(&mut pods, &self.spec.update.priority);
        order::scatter(&mut pods, &all, &self.spec.update.scatter);
        // During a surge, some old pods are deleted instead of updated. That happens last, so they must not be the
        // broken ones that use up `maxUnavailable`.
        let beyond_partition = pods.len() as i64 - self.numbers.limits.partition;
        if (1..beyond_partition).contains(&to_update) {
            pods[..beyond_partition as usize].sort_by_key(|pod| pod.is_ready());
        }
        pods.sort_by_cached_key(|pod| self.frame.trial_rank(pod));
        order::chosen_first(&mut pods);
        let member_of = |pod: &&Pod| {
            let at = self.members.binary_search_by(|member| member.pod.meta.name.cmp(&pod.meta.name));
            self.members.get(at.ok()?)
        };
        pods.iter().take(to_update.unsigned_abs() as usize).filter_map(member_of).collect()
    }

    /// After a rollback or a higher partition, a pod at the inPlaceUpdate hook goes back into service.
    fn release_unwanted(&self, wanted: &[&Member<'a>], draft: &mut Draft<'a>) {
        let is_preparing = |member: &Member<'_>| member.pod.state == Some(LifecycleState::PreparingUpdate);
        let still_wanted: Vec<_> = wanted.iter().take_while(|member| is_preparing(member)).collect();
        for member in self.members.iter().filter(|member| is_preparing(member)) {
            if !still_wanted.iter().any(|wanted| std::ptr::eq(**wanted, member))
                && draft.handled.insert(&member.pod.meta.name)
            {
                self.frame.steps.restore(member.pod, PodEdit::default(), &mut draft.plan);
            }
        }
    }

    /// Recreates the pods that can never get their new size. They have counted against `maxUnavailable` since
    /// their resize began, so this needs no further budget.
    fn replace_outgrown(&self, wanted: &[&Member<'a>], draft: &mut Draft<'a>) {
        for member in &self.members {
            let Some(obstacle) = self.frame.steps.resize_obstacle(member.pod) else { continue };
            let gets_another_size = wanted.iter().any(|wanted| std::ptr::eq(*wanted, member));
            if !gets_another_size && !draft.handled.contains(&member.pod.meta.name) {
                self.recreate(member, self.frame.history.update(), obstacle, draft);
            }
        }
    }

    fn method(&self, pod: &Pod, target: &TemplateRevision) -> Method {
        let may_recreate = self.spec.update.policy == PodUpdatePolicy::InPlaceIfPossible
            && self.snapshot.gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate);
        let hashes = |own: &TemplateRevision| {
            let key = keys::CLAIM_TEMPLATES_HASH;
            Some(
                !self
                    .claims
                    .templates
                    .size_edits
                    .are_all_between(own.annotation(key)?, target.annotation(key)?),
            )
        };
        // A hash that OpenKruise wrote is not compared with Refit's, because a false difference would delete a
        // volume.
        let is_ours =
            |revision: &TemplateRevision| revision.annotation(keys::NORMALIZED_TEMPLATE_HASH).is_some();
        let own = self.frame.history.of(pod).filter(|own| may_recreate && is_ours(own) == is_ours(target));
        if own.and_then(hashes) == Some(true) {
            return Method::Recreate("spec.volumeClaimTemplates cannot change in place".into());
        }
        self.frame.steps.method(pod, target)
    }

    fn recreate(&self, member: &Member<'a>, target: &TemplateRevision, cause: &str, draft: &mut Draft<'a>) {
        // Without the mark, a pod at the preDelete hook would look like a surplus pod, and be returned to service.
        let mut mark = PodEdit::default();
        mark.label(keys::SPECIFIED_DELETE, Some("true"));
        mark.annotate(keys::MARKED_BY_ROLLOUT, Some("true".into()));
        let text = draft.plan.explain_recreation(&member.pod.meta.name, &target.name, cause);
        let action = self.deletion(member, Intent::Recreate, mark, draft);
        draft.plan.actions.extend(action.map(|action| action.announced("SuccessfulUpdatePodReCreate", text)));
    }
}
