//! The status that describes the snapshot.

use refit_api::daemonset::{DaemonSet, Status};
use refit_cache::Pod;
use refit_pods::per_node::node_of;
use refit_rollout::{RolloutStage, StatusSummary};
use refit_runtime::{Plan, Progress};
use refit_scheduling::{Fit, Placement};

use super::{Member, NodeState, Planner};
use crate::Snapshot;

/// The status of a set that controls no pod yet. Every node that should have a pod counts as unavailable.
pub(super) fn without_pods(snapshot: &Snapshot<'_>, placement: &Placement, stored: &Status) -> Status {
    let admitted = snapshot.nodes.iter().filter(|node| snapshot.admits(node));
    let desired = admitted.filter(|node| placement.fit(node) == Fit::Eligible).count() as u32;
    Status {
        desired_number_scheduled: desired,
        number_unavailable: desired,
        collision_count: stored.collision_count,
        ..Status::default()
    }
}

impl Planner<'_> {
    pub(super) fn status_summary(&self, plan: &mut Plan) -> StatusSummary<DaemonSet> {
        let status = self.counts(plan);
        self.name_nodes(plan);
        let progress = Progress {
            desired: status.desired_number_scheduled,
            current: status.current_number_scheduled,
            available: status.number_available,
            updated: status.updated_number_scheduled,
        };
        StatusSummary { stage: self.stage(&status), status, progress }
    }

    /// As in Kubernetes, a node is counted by its oldest pod, even if that pod is terminating.
    fn counts(&self, plan: &mut Plan) -> Status {
        let mut status = Status {
            desired_number_scheduled: self.limits.eligible as u32,
            number_misscheduled: (self.nodes.len() - self.limits.eligible) as u32,
            update_revision: self.frame.history.update().label.to_string(),
            collision_count: self.frame.history.collision_count,
            ..Status::default()
        };
        for oldest in self.eligible().filter_map(|node| node.pods.first()) {
            status.current_number_scheduled += 1;
            status.number_ready += u32::from(oldest.pod.is_ready());
            status.number_available += u32::from(self.counts_as_available(oldest, plan));
            status.updated_number_scheduled += u32::from(oldest.is_new);
        }
        status.number_unavailable = status.desired_number_scheduled - status.number_available;
        status
    }

    fn counts_as_available(&self, member: &Member<'_>, plan: &mut Plan) -> bool {
        let Some(since) = member.pod.ready_since.filter(|_| !member.is_live() && member.pod.is_ready())
        else {
            return member.is_available;
        };
        let from = since.plus_seconds(self.spec.min_ready_seconds.into());
        let is_young = self.spec.min_ready_seconds > 0 && from > self.snapshot.reconcile.now;
        if is_young {
            plan.look_again_at(from);
        }
        !is_young
    }

    fn stage(&self, status: &Status) -> RolloutStage {
        let is_steady = |node: &NodeState<'_>| match node.pods.as_slice() {
            _ if node.is_spared => false,
            pods if !node.is_eligible() => pods.iter().all(|one| one.is_kept || one.pod.meta.terminating),
            [] => node.is_held_back,
            [only] => only.is_available && (only.is_new || !node.is_in_window),
            _ => false,
        };
        match self.nodes.iter().all(is_steady) && self.failed().next().is_none() {
            true if status.updated_number_scheduled == status.desired_number_scheduled => {
                RolloutStage::Complete
            }
            true => RolloutStage::AtPartition,
            false => RolloutStage::Underway,
        }
    }

    /// Adds its node to each pod that is waited for, since users of a DaemonSet look for the node.
    fn name_nodes(&self, plan: &mut Plan) {
        for subject in plan.waits.iter_mut().flat_map(|wait| &mut wait.subjects) {
            subject.node =
                self.pod_named(&subject.name).and_then(node_of).map(ToString::to_string).unwrap_or_default();
        }
    }

    pub(super) fn pod_named(&self, name: &str) -> Option<&Pod> {
        let pods = &self.snapshot.pods;
        Some(&pods[pods.binary_search_by(|pod| pod.meta.name.as_str().cmp(name)).ok()?])
    }
}
