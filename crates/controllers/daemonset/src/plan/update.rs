//! Moving the nodes in the window to the present template, within `maxUnavailable` or `maxSurge`.

use refit_api::{PodUpdatePolicy, WaitReason};
use refit_rollout::Method;
use refit_runtime::{Event, Intent};

use super::{Draft, Member, NodeOutcome, NodeState, Planner};

/// How far a node's pod can be relied on, worst first.
///
/// A pod may be taken down while fewer than `maxUnavailable` nodes are in a worse state than its own. With
/// `maxUnavailable: 1`, one `Young` node holds back all `Available` nodes, but may itself be updated. It then counts
/// as `Down`, and holds back other `Young` nodes too. A pod that is `Down` may always be updated.
#[derive(Clone, Copy, PartialEq)]
enum NodeHealth {
    Down,
    /// The pod is ready, but is in the middle of a change, or has had the new template for less than
    /// `minReadySeconds`.
    Unproven,
    /// The pod has an older template, and has been ready for less than `minReadySeconds`.
    Young,
    Available,
}

impl NodeHealth {
    fn of(node: &NodeState<'_>) -> NodeHealth {
        // The pod of a failed node may be reported ready for a while longer.
        let ready = node.kept().find(|member| member.pod.is_ready() && !node.has_failed());
        let Some(member) = ready else { return NodeHealth::Down };
        if !member.is_serving || has_duplicate(node) {
            return NodeHealth::Unproven;
        }
        match (member.is_available, member.is_new) {
            (true, _) => NodeHealth::Available,
            (false, true) => NodeHealth::Unproven,
            (false, false) => NodeHealth::Young,
        }
    }
}

type UpdateCandidate<'s, 'a> = (&'s NodeState<'a>, &'s Member<'a>);

impl<'a> Planner<'a> {
    /// Returns the nodes that are to get a new pod beside their old one.
    pub(super) fn update(&self, draft: &mut Draft<'a>) -> Vec<&NodeState<'a>> {
        let (surges, strategy) = (self.limits.max_surge > 0, &self.spec.update);
        // A pod on an ineligible node could not be replaced, so it stays as it is.
        let window = self
            .eligible()
            .rev()
            .filter(|node| node.is_in_window && !node.is_spared && node.kept().count() == 1);
        let candidates = window.filter_map(|node| Some((node, node.kept().next()?)));
        let is_wanted = |(_, member): &UpdateCandidate<'_, 'a>| {
            !member.is_new || (!surges && self.frame.steps.resize_obstacle(member.pod).is_some())
        };
        let may_start = |(_, member): &UpdateCandidate<'_, 'a>| member.is_new || !self.frame.pace.is_held;
        let mut wanted: Vec<_> = candidates.filter(is_wanted).filter(may_start).collect();
        wanted.sort_by_cached_key(|(_, member)| self.frame.trial_rank(member.pod));
        let spared = self.nodes.iter().filter(|node| node.is_spared).count();
        if spared > 0 && self.frame.pace.is_paused {
            let detail =
                format!("resuming removes the pods of {spared} nodes that the template does not fit");
            draft.plan.wait(WaitReason::Paused, "", &detail);
        }
        if strategy.on_delete {
            wanted.iter().for_each(|(_, old)| draft.plan.wait(WaitReason::OnDelete, &old.pod.meta.name, ""));
        } else if self.frame.pace.is_paused && !wanted.is_empty() {
            draft.plan.wait(WaitReason::Paused, "", &format!("{} still to update", wanted.len()));
        } else if surges {
            return self.surge(wanted, draft);
        } else {
            self.replace(wanted, draft);
        }
        Vec::new()
    }

    fn replace(&self, mut wanted: Vec<UpdateCandidate<'_, 'a>>, draft: &mut Draft<'a>) {
        let mut nodes_by_health = [0; 4];
        // No update can repair the pod of a spared node, so it must not use up the budget.
        for node in self.eligible().filter(|node| !node.is_held_back && !node.is_spared) {
            nodes_by_health[NodeHealth::of(node) as usize] += 1;
        }
        if !self.is_proven() {
            nodes_by_health[NodeHealth::Down as usize] +=
                self.failed().filter(|node| !node.is_eligible()).count();
        }
        // Pods that are down are updated first, so that `burstReplicas` never keeps a fix from them.
        let downloads = self.frame.downloads();
        wanted.sort_by_cached_key(|(_, member)| {
            (member.pod.is_ready(), downloads.awaited_by(member.pod).is_some())
        });
        for (node, member) in wanted {
            let health = NodeHealth::of(node);
            let worse_off: usize = nodes_by_health[..health as usize].iter().sum();
            // A node with a duplicate pod holds back other nodes, but its own working pod must not be taken down more
            // readily for that.
            if health != NodeHealth::Down && (worse_off >= self.limits.max_unavailable || has_duplicate(node))
            {
                draft.plan.wait(WaitReason::MaxUnavailable, &member.pod.meta.name, "");
                continue;
            }
            nodes_by_health[health as usize] -= 1;
            nodes_by_health[NodeHealth::Down as usize] += 1;
            if !downloads.holds(member.pod, &mut draft.plan) {
                self.take_down(member, draft);
            }
        }
    }

    fn take_down(&self, member: &Member<'a>, draft: &mut Draft<'a>) {
        let (pod, target) = (member.pod, self.frame.history.update());
        let may_stay = self.spec.update.policy == PodUpdatePolicy::InPlaceIfPossible;
        let method = if member.is_new {
            Method::Recreate("its node cannot resize it".into())
        } else if may_stay && !pod.spec.has_in_place_gate {
            Method::Recreate("it was created without the InPlaceUpdateReady gate".into())
        } else {
            self.frame.steps.method(pod, target)
        };
        match method {
            Method::InPlace(_) if draft.updates >= self.limits.burst => return,
            Method::InPlace(work) => {
                self.frame.steps.update_in_place(pod, target, *work, &mut draft.plan);
                let is_failing =
                    draft.plan.actions.last().is_some_and(|a| self.snapshot.reconcile.is_failing(a));
                draft.updates += usize::from(!is_failing);
            }
            Method::Recreate(cause) | Method::Impossible(cause) => {
                let why = may_stay.then(|| {
                    let text = draft.plan.explain_recreation(&pod.meta.name, &target.name, &cause);
                    Event {
                        subject: Some(pod.meta.name.clone()),
                        ..Event::normal("SuccessfulUpdatePodReCreate", text)
                    }
                });
                self.delete(member, Intent::Recreate, why, draft);
            }
        }
        draft.picked.insert(&pod.meta.name);
    }

    fn surge<'s>(
        &self,
        wanted: Vec<UpdateCandidate<'s, 'a>>,
        draft: &mut Draft<'a>,
    ) -> Vec<&'s NodeState<'a>> {
        let is_proven = self.is_proven();
        let uses_surge = |node: &&NodeState<'_>| {
            (node.is_eligible() && is_surging(node)) || (!is_proven && is_broken_by_update(node))
        };
        let mut surging = self.nodes.iter().filter(uses_surge).count();
        let mut chosen = Vec::new();
        for (node, old) in wanted.into_iter().filter(|(node, _)| !is_surging(node)) {
            if !old.pod.is_ready() {
                // The old pod is deleted as soon as the new pod exists, so this node does not use `maxSurge`.
                chosen.push(node);
            } else if surging < self.limits.max_surge {
                surging += 1;
                chosen.push(node);
            } else {
                draft.plan.wait(WaitReason::MaxSurge, &old.pod.meta.name, "");
            }
        }
        chosen
    }
}

fn has_duplicate(node: &NodeState<'_>) -> bool {
    node.pods.iter().any(|other| other.is_live() && !other.is_kept)
}

/// Whether the new pod or its node has failed. The old pod may be gone by then, so this does not depend on a second
/// pod.
fn is_broken_by_update(node: &NodeState<'_>) -> bool {
    let is_broken = |member: &Member<'_>| member.is_new && member.pod.node.is_some() && !member.is_serving;
    node.has_failed()
        || (node.is_eligible() && node.outcome != NodeOutcome::DownBefore && node.pods.iter().any(is_broken))
}

/// A node counts against `maxSurge` until its second pod is deleted, also while the preDelete hook holds that pod.
fn is_surging(node: &NodeState<'_>) -> bool {
    node.pods.iter().filter(|member| !member.pod.meta.terminating).count() > 1
}
