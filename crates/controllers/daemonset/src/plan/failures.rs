//! Finds the nodes that fail after their update. A failed node is tainted and so stops being eligible, but it must
//! still count against the rollout's budget. Otherwise a revision that breaks nodes would reach them all.

use refit_api::Time;
use refit_cache::pod::PodPhase;
use refit_cache::{Node, Pod};
use refit_rollout::History;
use refit_scheduling::Fit;

use super::NodeState;

const DOWN_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// How a node has fared with a pod of the present template.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum NodeOutcome {
    /// The node has no such pod, or only the pod's own state matters.
    #[default]
    Unremarkable,
    /// The node was down before it got the pod, which says nothing about the template.
    DownBefore,
    NodeDown,
    /// The node takes no new pods, and the pod that it has is unavailable.
    PodDown,
}

pub(crate) fn is_down(node: &Node) -> bool {
    (!node.is_ready && node.ready_changed.is_some())
        || node
            .taints
            .iter()
            .any(|taint| &*taint.effect == "NoSchedule" && DOWN_TAINTS.contains(&&*taint.key))
}

pub(super) fn mark(nodes: &mut [NodeState<'_>], history: &History) {
    let reused_after = reused_after(history);
    for node in nodes.iter_mut().filter(|node| node.fit != Fit::Unfit) {
        let Some(member) = node.pods.iter().find(|member| member.is_new) else { continue };
        node.outcome = if is_down(node.view) {
            let down_since = node.view.ready_changed.filter(|_| !node.view.is_ready);
            let updated_after = pending_since(member.pod).max(reused_after);
            match down_since.zip(updated_after).is_some_and(|(down, updated)| down < updated) {
                true => NodeOutcome::DownBefore,
                false => NodeOutcome::NodeDown,
            }
        } else if !node.is_eligible() && member.is_kept && !member.is_available {
            NodeOutcome::PodDown
        } else {
            NodeOutcome::Unremarkable
        };
    }
}

/// The time when the pod got its template. It is `None` once the kubelet has run that template, which shows that the
/// node was up.
fn pending_since(pod: &Pod) -> Option<Time> {
    match &pod.update {
        Some(update) => update.state.update_timestamp,
        None => (pod.phase == PodPhase::Pending).then_some(pod.meta.created),
    }
}

/// For a template that has been rolled out before, returns the earliest time at which the present rollout can have
/// begun.
fn reused_after(history: &History) -> Option<Time> {
    let created =
        history.revisions().iter().filter_map(|revision| Some(revision.stored.as_ref()?.meta.created));
    let own = history.update().stored.as_ref()?.meta.created;
    created.max().filter(|latest| *latest > own)
}
