//! Nodes that fail after their update. A failed node is tainted and so stops being eligible, but it must go on
//! using its place in the rollout, or a revision that kills nodes would reach them all.

use refit_api::Time;
use refit_cache::pod::Phase;
use refit_cache::{Node, Pod};
use refit_rollout::History;
use refit_scheduling::Fit;

use super::Site;

const DOWN_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// How a node has fared with a pod of the present template.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Outcome {
    /// It has no such pod, or only the pod's own state matters.
    #[default]
    Unremarkable,
    /// It was down before it got the pod, which says nothing about the template.
    DownBefore,
    NodeDown,
    /// It takes no new pods, and the one that it has is unavailable.
    PodDown,
}

pub(crate) fn is_down(node: &Node) -> bool {
    (!node.is_ready && node.ready_changed.is_some())
        || node
            .taints
            .iter()
            .any(|taint| &*taint.effect == "NoSchedule" && DOWN_TAINTS.contains(&&*taint.key))
}

pub(super) fn mark(sites: &mut [Site<'_>], history: &History) {
    let reused_after = reused_after(history);
    for site in sites.iter_mut().filter(|site| site.fit != Fit::Unfit) {
        let Some(member) = site.pods.iter().find(|member| member.is_new) else { continue };
        site.outcome = if is_down(site.node) {
            let down_since = site.node.ready_changed.filter(|_| !site.node.is_ready);
            let updated_after = pending_since(member.pod).max(reused_after);
            match down_since.zip(updated_after).is_some_and(|(down, updated)| down < updated) {
                true => Outcome::DownBefore,
                false => Outcome::NodeDown,
            }
        } else if !site.is_eligible() && member.is_kept && !member.is_available {
            Outcome::PodDown
        } else {
            Outcome::Unremarkable
        };
    }
}

/// When the pod got its template, unless the kubelet has run that, which shows that the node was up.
fn pending_since(pod: &Pod) -> Option<Time> {
    match &pod.update {
        Some(update) => update.state.update_timestamp,
        None => (pod.phase == Phase::Pending).then_some(pod.meta.created),
    }
}

/// For a template that has been rolled out before, a time before which the present rollout cannot have begun.
fn reused_after(history: &History) -> Option<Time> {
    let created = history.versions().iter().filter_map(|version| Some(version.stored.as_ref()?.meta.created));
    let own = history.update().stored.as_ref()?.meta.created;
    created.max().filter(|latest| *latest > own)
}
