//! Deleting marked and surplus pods, and taking back deletions that are no longer wanted.

use refit_api::{WaitReason, keys};
use refit_inplace_update::PodEdit;
use refit_runtime::{Action, Intent};

use super::numbers::{count, scales_as_old};
use super::{Draft, Member, Planner, delete_order};

/// How many more pods may be taken down. Pods that have been ready for less than `minReadySeconds` are not available,
/// but they do serve, so serving pods are counted separately.
struct Allowance {
    available: i64,
    serving: i64,
}

/// Why a pod is to be deleted, which decides what the other pods must show first.
#[derive(Clone, Copy)]
enum DeletionCause {
    /// The pod is marked, or is a spent temporary pod.
    Leaving,
    /// It is enough that the remaining pods serve, even if they are not available yet.
    FewerReplicas,
    /// A serving pod stays until enough others are available, even if it is not available itself. The blue-green
    /// rollout of Kruise Rollouts keeps the old pods this way, with a `minReadySeconds` that never passes.
    EndOfSurge,
}

impl Allowance {
    /// Takes the pod from the allowance, or returns false.
    fn spend(&mut self, member: &Member<'_>, cause: DeletionCause) -> bool {
        let needs_available = match cause {
            DeletionCause::Leaving => member.is_available,
            DeletionCause::FewerReplicas => false,
            DeletionCause::EndOfSurge => member.is_serving,
        };
        if (member.is_serving && self.serving <= 0) || (needs_available && self.available <= 0) {
            return false;
        }
        self.available -= i64::from(member.is_available);
        self.serving -= i64::from(member.is_serving);
        true
    }
}

impl<'a> Planner<'a> {
    /// Returns pods at the preDelete hook to service when they are wanted again, and says whether there were any.
    pub(super) fn take_back_deletions(&self, draft: &mut Draft<'a>) -> bool {
        let before = draft.plan.actions.len();
        for member in self.obsolete_marks() {
            let mut edit = PodEdit::default();
            edit.label(keys::SPECIFIED_DELETE, None);
            edit.annotate(keys::MARKED_BY_ROLLOUT, None);
            self.frame.steps.restore(member.pod, edit, &mut draft.plan);
            draft.handled.insert(&member.pod.meta.name);
        }
        // A pod that a hook made unready may have been drained, so it is not returned to service.
        let hooks = [&self.spec.lifecycle.pre_delete, &self.spec.lifecycle.in_place_update];
        if !hooks.into_iter().flatten().any(|hook| hook.mark_pod_not_ready) {
            let staying = count(&self.members, |member| !member.is_temporary && !member.is_leaving());
            let missing = usize::try_from(self.numbers.limits.replicas - staying).unwrap_or(0);
            for member in self.permanent().filter(|m| m.is_preparing_delete() && !m.is_marked).take(missing) {
                self.frame.steps.restore(member.pod, PodEdit::default(), &mut draft.plan);
                draft.handled.insert(&member.pod.meta.name);
            }
        }
        draft.plan.actions[before..].iter().any(|action| !self.snapshot.reconcile.is_failing(action))
    }

    /// Finds the pods that a rollout marked for recreation, and that a rollback, pause or partition has since spared.
    fn obsolete_marks(&self) -> Vec<&Member<'a>> {
        let limits = &self.numbers.limits;
        let staying = |is_new| {
            self.permanent().filter(|member| member.is_new == is_new && !member.is_preparing_delete()).count()
                as i64
        };
        let mut old_missing = limits.partition - staying(false);
        let mut new_missing = limits.replicas - limits.partition - staying(true);
        let is_stopped = self.frame.pace.is_paused || limits.is_held || self.spec.update.on_delete;
        let marked = self.members.iter().filter(|member| {
            member.pod.meta.annotations.has(keys::MARKED_BY_ROLLOUT)
                && self.frame.steps.is_hooked(member.pod)
                && self.frame.steps.resize_obstacle(member.pod).is_none()
        });
        let is_spared = |member: &&Member<'_>| {
            let missing = if member.is_new { &mut new_missing } else { &mut old_missing };
            *missing -= 1;
            is_stopped || *missing >= 0 || (member.is_new && !limits.may_revert)
        };
        marked.filter(is_spared).collect()
    }

    pub(super) fn delete_unwanted(&self, draft: &mut Draft<'a>) {
        let mut allowance = Allowance {
            available: count(&self.members, |member| member.is_available) - self.numbers.limits.floor(),
            serving: count(&self.members, |member| member.is_serving) - self.numbers.limits.floor(),
        };
        let leaving = self.members.iter().filter(|m| m.is_leaving()).chain(self.spent_temporary_pods());
        // Pods that are leaving may be the very pods that the user lowered `replicas` for, so no others are chosen
        // yet.
        let surplus = if self.permanent().any(Member::is_leaving) { Vec::new() } else { self.surplus() };
        for (member, cause) in leaving.map(|member| (member, DeletionCause::Leaving)).chain(surplus) {
            if draft.plan.is_full() {
                break;
            }
            if allowance.spend(member, cause) {
                let deletion = self.deletion(member, Intent::Delete, PodEdit::default(), draft);
                draft.plan.actions.extend(deletion);
            } else {
                draft.plan.wait(WaitReason::MaxUnavailable, &member.pod.meta.name, "");
            }
        }
    }

    /// Chooses the pods to scale down.
    fn surplus(&self) -> Vec<(&Member<'a>, DeletionCause)> {
        let (numbers, limits) = (&self.numbers, &self.numbers.limits);
        let Ok(surplus @ 1..) = usize::try_from(numbers.counted - numbers.target) else {
            return Vec::new();
        };
        let lowered_by = usize::try_from(numbers.counted - limits.replicas - limits.max_surge).unwrap_or(0);
        let (mut old, mut new): (Vec<_>, Vec<_>) =
            self.permanent().partition(|m| scales_as_old(m, self.snapshot));
        for group in [&mut old, &mut new] {
            delete_order::sort(group, &self.spec.template, self.snapshot.node_label);
        }
        let (spare_old, kept_old) =
            old.split_at(usize::try_from(numbers.counted_old - numbers.old_target).unwrap_or(0));

        // Unavailable new pods are deleted before healthy old pods, except at the end of a surge, when new pods are
        // still starting.
        let unavailable =
            |group: &[&Member<'_>]| group.iter().take_while(|member| !member.is_available).count();
        let (broken_old, healthy_old) = spare_old.split_at(unavailable(spare_old));
        let not_from_surge = if limits.is_surge_temporary { surplus } else { lowered_by };
        let (broken_new, other_new) = new.split_at(unavailable(&new).min(not_from_surge));
        let chosen =
            [broken_old, broken_new, healthy_old, other_new, kept_old].into_iter().flatten().take(surplus);
        let cause =
            |at| if at < lowered_by { DeletionCause::FewerReplicas } else { DeletionCause::EndOfSurge };
        chosen.enumerate().map(|(at, member)| (*member, cause(at))).collect()
    }

    /// Deletes the pod and then the claims that no successor gets, or hands the pod to the preDelete hook.
    pub(super) fn deletion(
        &self,
        member: &Member<'a>,
        intent: Intent,
        mark: PodEdit,
        draft: &mut Draft<'a>,
    ) -> Option<Action> {
        draft.handled.insert(&member.pod.meta.name);
        let mut action = self.frame.steps.delete(member.pod, intent, mark, &mut draft.plan)?;
        if member.is_marked && !member.pod.meta.labels.has(keys::SPECIFIED_DELETE) {
            action = action.because("spec.scaleStrategy.podsToDelete names it");
        } else if member.is_temporary && !member.is_marked && intent == Intent::Delete {
            action = action.because("it is a surge pod that is no longer needed");
        }
        let keeps_claims = match intent {
            Intent::Recreate => self.claims.go_to_successor(member.pod, self.frame.history),
            _ => member.leaves_claims_behind,
        };
        if !self.frame.steps.is_hooked(member.pod) && !keeps_claims {
            action.writes.extend(self.claims.deletions_with(member.pod));
        }
        Some(action)
    }
}
