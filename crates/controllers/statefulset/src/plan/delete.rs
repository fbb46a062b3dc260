//! Deleting finished and surplus pods.

use refit_api::WaitReason;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::PodEdit;
use refit_runtime::Intent;

use super::{Draft, Member, Planner};

impl<'a> Planner<'a> {
    /// A finished pod never runs again, so no order or budget applies.
    pub(super) fn delete_finished(&self, draft: &mut Draft) {
        for member in self.members.values().filter(|member| member.pod.is_finished()) {
            if member.rank.is_some() && self.snapshot.delays.holds(member.pod) {
                self.snapshot.delays.report(member.pod, &mut draft.plan);
                draft.handled.insert(member.ordinal);
            } else if !member.pod.meta.terminating {
                self.delete(member, Intent::Delete, "Deleted finished pod", draft);
            }
        }
    }

    pub(super) fn delete_surplus(&self, draft: &mut Draft) {
        for member in self.surplus_members().rev() {
            if member.pod.is_active() {
                if self.spec.parallel || self.has_its_turn(member) {
                    self.delete(member, Intent::Delete, "Deleted pod", draft);
                } else {
                    draft.plan.wait(WaitReason::OrderedReady, member.name(), "");
                }
            }
            if !self.spec.parallel {
                break;
            }
        }
    }

    /// Whether `OrderedReady` lets the highest surplus pod go.
    fn has_its_turn(&self, highest: &Member<'a>) -> bool {
        if highest.pod.state == Some(LifecycleState::PreparingDelete) {
            return true;
        }
        let mut lower = self.surplus_members().filter(|member| member.ordinal < highest.ordinal);
        // An unavailable old pod may always go, since pods that an abandoned template broke would wait for each other
        // for ever.
        self.first_unavailable().is_none()
            && (highest.is_available || !highest.is_new || lower.all(|member| member.is_serving))
    }

    /// Deletes the pod, once its claims and its preDelete hook allow that.
    pub(super) fn delete(&self, member: &Member<'_>, intent: Intent, text: &str, draft: &mut Draft) {
        draft.handled.insert(member.ordinal);
        if self.changing_owners.contains(&member.ordinal) {
            return;
        }
        if let Some(mut action) =
            self.frame.steps.delete(member.pod, intent, PodEdit::default(), &mut draft.plan)
        {
            action.events.iter_mut().for_each(|event| event.text = text.into());
            draft.plan.actions.push(action);
        }
    }
}
