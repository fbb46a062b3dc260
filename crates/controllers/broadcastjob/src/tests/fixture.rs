//! A job named `sweep`, and the nodes `n0`, `n1` and so on.

use std::sync::Arc;

use refit_api::broadcastjob::{BroadcastJob, Status};
use refit_cache::{Custom, Node, Pod};
use refit_model::Cluster;
use refit_pods::per_node::node_of;
use refit_runtime::{Failure, Plan, ReconcileContext};
use serde_json::{Value, json};

use crate::{Snapshot, plan};

pub(super) type Job = Custom<BroadcastJob>;
pub(super) const JOB: &str = "sweep";

pub(super) struct Fixture {
    pub(super) cluster: Cluster,
    pub(super) assign_pods_by_scheduler: bool,
    pub(super) failures: Vec<Failure>,
    /// The reasons of the events about the job itself, in order.
    pub(super) events: Vec<&'static str>,
}

/// Returns the smallest job, with `spec` merged into its spec.
pub(super) fn manifest(spec: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "sweep:1"}]});
    let mut job = json!({
        "apiVersion": "apps.kruise.io/v1beta1",
        "metadata": {"name": JOB, "uid": "job-uid"},
        "spec": {"template": {"spec": pod}},
    });
    json_patch::merge(&mut job["spec"], &spec);
    job
}

impl Fixture {
    pub(super) fn new(nodes: usize, spec: Value) -> Self {
        let mut cluster = Cluster::default();
        cluster.insert::<Job>(manifest(spec));
        let mut fixture =
            Fixture { cluster, assign_pods_by_scheduler: true, failures: Vec::new(), events: Vec::new() };
        (0..nodes).for_each(|at| fixture.add_node(&format!("n{at}")));
        fixture
    }

    /// Returns a job whose first pods are running.
    pub(super) fn started(nodes: usize, spec: Value) -> Self {
        let mut fixture = Fixture::new(nodes, spec);
        fixture.settle();
        fixture
    }

    pub(super) fn add_node(&mut self, name: &str) {
        let allocatable = json!({"cpu": "4", "memory": "8Gi"});
        self.cluster
            .insert::<Node>(json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}}));
    }

    pub(super) fn cordon(&mut self, node: &str, is_cordoned: bool) {
        self.cluster.patch::<Node>(node, json!({"spec": {"unschedulable": is_cordoned}}));
    }

    pub(super) fn edit(&mut self, spec: Value) {
        self.cluster.patch::<Job>(JOB, json!({"spec": spec}));
    }

    pub(super) fn plan(&self) -> Plan {
        let Some(job) = self.cluster.views::<Job>().pop() else { return Plan::default() };
        let mut pods = self.cluster.views::<Pod>();
        pods.retain(|pod| pod.meta.is_controlled_by(&job.meta));
        plan(&Snapshot {
            job: &job,
            pods,
            pod_named: &|name| self.cluster.view(name),
            nodes: self.cluster.views(),
            namespace: self.cluster.views().pop(),
            assign_pods_by_scheduler: self.assign_pods_by_scheduler,
            reconcile: ReconcileContext { failures: &self.failures, ..self.cluster.reconcile_context() },
        })
    }

    /// Reconciles until nothing changes, while the scheduler and the kubelets do nothing.
    pub(super) fn reconcile(&mut self) {
        for _ in 0..50 {
            let plan = self.plan();
            if !self.cluster.carry_out(&plan) {
                return;
            }
            let events = plan.events.iter().chain(plan.actions.iter().flat_map(|action| &action.events));
            self.events.extend(events.filter(|event| event.subject.is_none()).map(|event| event.reason));
        }
        panic!("the writes do not stop");
    }

    /// Reconciles, and lets pods be bound, start and terminate, until nothing changes.
    pub(super) fn settle(&mut self) {
        self.reconcile();
        while self.cluster.step() {
            self.reconcile();
        }
    }

    #[track_caller]
    pub(super) fn pod_on(&self, node: &str) -> Arc<Pod> {
        let mut pods = self.cluster.views::<Pod>();
        pods.retain(|pod| node_of(pod).is_some_and(|own| &**own == node));
        assert_eq!(pods.len(), 1, "the pods on {node}");
        pods.remove(0)
    }

    /// Puts the node's pod in a phase, and settles.
    pub(super) fn finish(&mut self, node: &str, phase: &str) {
        self.cluster.patch::<Pod>(&self.pod_on(node).meta.name, json!({"status": {"phase": phase}}));
        self.settle();
    }

    /// Returns the node of each pod, sorted.
    pub(super) fn nodes_with_pods(&self) -> Vec<String> {
        let pods = self.cluster.views::<Pod>();
        let mut nodes: Vec<_> = pods.iter().filter_map(|pod| Some(node_of(pod)?.to_string())).collect();
        nodes.sort();
        nodes
    }

    pub(super) fn status(&self) -> Status {
        self.cluster.view::<Job>(JOB).unwrap().status.clone()
    }

    /// Returns the phase, and the counts of desired, active, succeeded and failed.
    pub(super) fn summary(&self) -> String {
        let Status { phase, desired, active, succeeded, failed, .. } = self.status();
        format!("{phase} {desired} {active} {succeeded} {failed}")
    }

    pub(super) fn waits(&self) -> Vec<&'static str> {
        self.status().waiting.iter().map(|wait| wait.reason.as_str()).collect()
    }

    /// Returns the type and the reason of each true condition.
    pub(super) fn true_conditions(&self) -> Vec<String> {
        let conditions = self.status().conditions.into_iter().filter(|condition| condition.status == "True");
        conditions.map(|condition| format!("{} {}", condition.kind, condition.reason)).collect()
    }

    pub(super) fn failed_nodes(&self) -> Vec<String> {
        self.status().failed_nodes.iter().map(|node| format!("{} {:?}", node.name, node.reason)).collect()
    }
}
