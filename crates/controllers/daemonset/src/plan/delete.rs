//! Deleting the pods that no node keeps. `maxUnavailable` does not limit this.

use refit_api::{WaitReason, keys};
use refit_cache::pod::PodPhase;
use refit_inplace_update::PodEdit;
use refit_runtime::{Event, Intent};

use super::{Draft, Member, Planner};

impl<'a> Planner<'a> {
    pub(super) fn delete_unwanted(&self, draft: &mut Draft<'a>) {
        let is_proven = self.is_proven();
        for node in &self.nodes {
            for member in node.pods.iter().filter(|member| !member.is_kept) {
                let pod = member.pod;
                let backoff = self.snapshot.backoff.holds(pod, self.snapshot.reconcile.now);
                if pod.meta.terminating {
                    if node.is_eligible() {
                        draft.plan.wait(WaitReason::PodTerminating, &pod.meta.name, "");
                    }
                } else if node.has_failed() && !node.is_eligible() && pod.is_finished() && !is_proven {
                    // The pod is kept, since it cannot be replaced and is the only sign that the node failed after
                    // its update.
                } else if let Some(due) = backoff.filter(|_| node.is_eligible()) {
                    draft.plan.wait(WaitReason::FailedPodBackoff, &pod.meta.name, "");
                    draft.plan.look_again_at(due);
                } else {
                    let is_superseded = node.is_eligible() && !member.is_new && !pod.is_finished();
                    let intent = if is_superseded { Intent::Recreate } else { Intent::Delete };
                    self.delete(member, intent, finish_event(member, &node.view.meta.name), draft);
                }
            }
        }
        // Kubernetes deletes the pods that are bound to a missing node, and that node may yet register again.
        for member in self.on_missing_nodes.iter().filter(|member| !member.pod.meta.terminating) {
            if member.pod.node.is_none() || member.is_marked() {
                self.delete(member, Intent::Delete, None, draft);
            }
        }
    }

    /// Deletes the pod or hands it to the preDelete hook, unless this reconcile has used up `burstReplicas`.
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
            let is_labelled = member.pod.meta.labels.has(keys::SPECIFIED_DELETE);
            if intent == Intent::Delete && !member.pod.is_finished() && !is_labelled {
                action =
                    action.because("its node is gone, is not to run the daemon, or has another pod of it");
            }
            action.events.extend(why.filter(|_| !member.is_marked()));
            draft.plan.actions.push(action);
        }
    }
}

fn finish_event(member: &Member<'_>, node: &str) -> Option<Event> {
    let event = match member.pod.phase {
        PodPhase::Failed => Event::warning("FailedDaemonPod", "Removing failed pod"),
        PodPhase::Succeeded => Event::normal("SucceededDaemonPod", "Removing exited pod"),
        _ => return None,
    };
    Some(Event { subject: Some(format!("{} from node {node}", member.pod.meta.name).into()), ..event })
}
