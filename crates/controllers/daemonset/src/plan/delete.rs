//! Deleting the pods that no node keeps. `maxUnavailable` does not limit this.

use refit_api::WaitReason;
use refit_cache::pod::Phase;
use refit_inplace_update::PodEdit;
use refit_runtime::{Event, Intent};

use super::{Draft, Member, Planner};

impl<'a> Planner<'a> {
    pub(super) fn delete_unwanted(&self, draft: &mut Draft<'a>) {
        let is_proven = self.is_proven();
        for site in &self.sites {
            for member in site.pods.iter().filter(|member| !member.is_kept) {
                let pod = member.pod;
                let backoff = self.snapshot.backoff.holds(pod, self.snapshot.reconcile.now);
                if pod.meta.terminating {
                    if site.is_eligible() {
                        draft.plan.wait(WaitReason::PodTerminating, &pod.meta.name, "");
                    }
                } else if site.has_failed() && !site.is_eligible() && pod.is_finished() && !is_proven {
                    // Nothing can replace it, and it is the only sign that the node failed after its update.
                } else if let Some(due) = backoff.filter(|_| site.is_eligible()) {
                    draft.plan.wait(WaitReason::FailedPodBackoff, &pod.meta.name, "");
                    draft.plan.look_again_at(due);
                } else {
                    let is_superseded = site.is_eligible() && !member.is_new && !pod.is_finished();
                    let intent = if is_superseded { Intent::Recreate } else { Intent::Delete };
                    self.delete(member, intent, finish_event(member, &site.node.meta.name), draft);
                }
            }
        }
        // Kubernetes collects the bound ones, and their node may yet register again.
        for stray in self.strays.iter().filter(|stray| !stray.pod.meta.terminating) {
            if stray.pod.node.is_none() || stray.is_marked() {
                self.delete(stray, Intent::Delete, None, draft);
            }
        }
    }

    /// Deletes the pod or hands it to the preDelete hook, unless this pass has used up `burstReplicas`.
    pub(super) fn delete(
        &self,
        member: &Member<'a>,
        intent: Intent,
        why: Option<Event>,
        draft: &mut Draft<'a>,
    ) {
        let is_held = member.is_marked() && self.frame.steps.is_hooked(member.pod);
        if draft.deletions >= self.limits.burst && !is_held {
            return;
        }
        if let Some(mut action) =
            self.frame.steps.delete(member.pod, intent, PodEdit::default(), &mut draft.plan)
        {
            // A pod that cannot be deleted must not keep the others from their turn.
            draft.deletions += usize::from(!self.snapshot.reconcile.is_failing(&action));
            action.events.extend(why.filter(|_| !member.is_marked()));
            draft.plan.actions.push(action);
        }
    }
}

fn finish_event(member: &Member<'_>, node: &str) -> Option<Event> {
    let event = match member.pod.phase {
        Phase::Failed => Event::warning("FailedDaemonPod", "Removing failed pod"),
        Phase::Succeeded => Event::normal("SucceededDaemonPod", "Removing exited pod"),
        _ => return None,
    };
    Some(Event { subject: Some(format!("{} from node {node}", member.pod.meta.name).into()), ..event })
}
