//! Sorts a job's pods onto the nodes, and finds the nodes that still need one.

use std::collections::HashMap;

use refit_api::WaitSubject;
use refit_api::broadcastjob::{BroadcastJob, NAME_LABEL, NodeFailure, UID_LABEL};
use refit_cache::pod::PodPhase;
use refit_cache::{Meta, Node, Pod};
use refit_pods::per_node::node_of;
use refit_runtime::IntoSubject;

use super::fit::NodeFilter;
use crate::Snapshot;

/// Where a job stands on each node. The lists are in the order of the nodes' names.
#[derive(Default)]
pub(super) struct NodeSurvey<'a> {
    /// Counts the nodes that fit, or that have a bound pod.
    pub(super) desired: u32,
    /// The pods that count. A terminating pod does not, whatever its phase: its containers end because of the
    /// deletion, so their exit codes say nothing about the work.
    pub(super) pods: Vec<PlacedPod<'a>>,
    /// The nodes that fit and have no pod.
    pub(super) vacant: Vec<&'a Node>,
    /// The terminating pods that are replaced once they are gone.
    pub(super) leaving: Vec<PlacedPod<'a>>,
    /// The unbound pods whose node has gone or no longer fits.
    pub(super) stranded: Vec<&'a Pod>,
    /// The first node with several pods, as OpenKruise may have left it.
    pub(super) doubled: Option<&'a Node>,
}

pub(super) struct PlacedPod<'a> {
    pub(super) pod: &'a Pod,
    pub(super) node: &'a Node,
    pub(super) outcome: NodeResult,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeResult {
    Active,
    Succeeded,
    Failed(NodeFailure),
}

/// Returns a test for the pods that belong to the job: those that it controls, and that have both of its labels.
pub(super) fn membership(job: &Meta) -> impl Fn(&Pod) -> bool {
    let uid = job.uid.to_string();
    move |pod| {
        let labels = &pod.meta.labels;
        pod.meta.is_controlled_by(job)
            && labels.get(NAME_LABEL) == Some(job.name.as_str())
            && labels.get(UID_LABEL) == Some(uid.as_str())
    }
}

impl<'a> NodeSurvey<'a> {
    pub(super) fn of(snapshot: &'a Snapshot<'a>, spec: &BroadcastJob, filter: &NodeFilter) -> Self {
        let is_member = membership(&snapshot.job.meta);
        let mut by_node: HashMap<&str, Vec<&Pod>> = HashMap::with_capacity(snapshot.pods.len());
        for pod in snapshot.pods.iter().filter(|pod| is_member(pod)) {
            if let Some(node) = node_of(pod) {
                by_node.entry(node).or_default().push(pod);
            }
        }
        let mut survey = NodeSurvey::default();
        for node in &snapshot.nodes {
            let pods = by_node.remove(node.meta.name.as_str()).unwrap_or_default();
            survey.add_node(node, &pods, spec, filter);
        }
        // Kubernetes itself fails and removes the bound pods of a deleted node, which is no failure of the job.
        let unbound = by_node.into_values().flatten().filter(|pod| pod.node.is_none() && pod.is_active());
        survey.stranded.extend(unbound);
        survey.stranded.sort_by_key(|pod| &pod.meta.name);
        survey
    }

    fn add_node(&mut self, node: &'a Node, pods: &[&'a Pod], spec: &BroadcastJob, filter: &NodeFilter) {
        let fits = || filter.misfit(node).is_none();
        let place = |pod| PlacedPod { pod, node, outcome: NodeResult::of(pod, spec.restart_limit) };
        let earlier = self.pods.len();
        for &pod in pods.iter().filter(|pod| !pod.meta.terminating) {
            // A bound pod stays, so a cordon or a new taint neither stops the work nor makes it run again.
            match pod.node.is_some() || pod.is_finished() || fits() {
                true => self.pods.push(place(pod)),
                false => self.stranded.push(pod),
            }
        }
        match (self.pods.len() - earlier, pods.first()) {
            (0, _) if !fits() => return,
            (0, None) => self.vacant.push(node),
            (0, Some(&terminating)) => self.leaving.push(place(terminating)),
            (1, _) => {}
            _ => _ = self.doubled.get_or_insert(node),
        }
        self.desired += 1;
    }

    pub(super) fn count(&self, outcome: NodeResult) -> u32 {
        self.pods.iter().filter(|placed| placed.outcome == outcome).count() as u32
    }

    pub(super) fn failed(&self) -> u32 {
        self.pods.iter().filter(|placed| matches!(placed.outcome, NodeResult::Failed(_))).count() as u32
    }

    /// Whether every node has a pod that has succeeded or failed.
    pub(super) fn is_done(&self) -> bool {
        self.vacant.is_empty() && self.leaving.is_empty() && self.count(NodeResult::Active) == 0
    }
}

impl NodeResult {
    fn of(pod: &Pod, restart_limit: u32) -> Self {
        let restarts = || pod.statuses.iter().map(|status| u64::from(status.restarts)).sum::<u64>();
        match pod.phase {
            PodPhase::Succeeded => Self::Succeeded,
            PodPhase::Failed => Self::Failed(NodeFailure::PodFailed),
            _ if pod.spec.restarts_on_failure && restarts() > restart_limit.into() => {
                Self::Failed(NodeFailure::RestartLimit)
            }
            _ => Self::Active,
        }
    }
}

impl IntoSubject for &PlacedPod<'_> {
    fn into_subject(self) -> WaitSubject {
        WaitSubject { node: self.node.meta.name.to_string(), ..self.pod.meta.name.as_str().into_subject() }
    }
}
