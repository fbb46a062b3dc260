use std::sync::Arc;

use refit_api::daemonset::{DaemonSet, Status};
use refit_api::{Condition, Gates, keys};
use refit_cache::{Custom, Node, Pod, Revision, View};
use refit_model::Cluster;
use refit_pods::per_node::node_of;
use refit_runtime::{Action, Failure, Intent, Plan, ReconcileContext, Verb};
use serde_json::{Value, json};

use crate::{Backoff, Snapshot};

pub(super) type Set = Custom<DaemonSet>;

/// The DaemonSet `web` in a model cluster.
#[derive(Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) gates: Gates,
    pub(super) failures: Vec<Failure>,
    pub(super) backoff: Backoff,
    pub(super) bypasses_scheduler: bool,
}

impl World {
    /// A settled set of image `web:1` on the nodes `n0`, `n1`…, with `spec` merged into its defaults.
    pub(super) fn new(nodes: usize, spec: Value) -> Self {
        let mut world = World::unsettled(nodes, spec);
        world.settle();
        world
    }

    /// A settled set with this `rollingUpdate`.
    pub(super) fn rolling(nodes: usize, rolling: Value) -> Self {
        World::new(nodes, json!({"updateStrategy": {"rollingUpdate": rolling}}))
    }

    pub(super) fn unsettled(nodes: usize, spec: Value) -> Self {
        let mut world = World::default();
        (0..nodes).for_each(|at| world.add_node(&format!("n{at}")));
        world.cluster.insert::<Set>(json!({
            "apiVersion": "apps.kruise.io/v1beta1",
            "kind": "DaemonSet",
            "metadata": {"name": "web"},
            "spec": {
                "selector": {"matchLabels": {"app": "web"}},
                "template": {
                    "metadata": {"labels": {"app": "web"}},
                    "spec": {"containers": [{"name": "app", "image": "web:1"}]},
                },
            },
        }));
        world.spec(spec);
        world
    }

    pub(super) fn add_node(&mut self, name: &str) {
        self.cluster.insert::<Node>(json!({"metadata": {"name": name}}));
    }

    pub(super) fn label_node(&mut self, name: &str, key: &str, value: Option<&str>) {
        self.cluster.patch::<Node>(name, json!({"metadata": {"labels": {key: value}}}));
    }

    /// Gives the node this one taint, written `key:Effect`, or none.
    pub(super) fn taint(&mut self, name: &str, taint: &str) {
        let taints = taint.split_once(':').map(|(key, effect)| json!([{"key": key, "effect": effect}]));
        self.cluster.patch::<Node>(name, json!({"spec": {"taints": taints}}));
    }

    /// As Kubernetes does it: the node turns NotReady and is tainted, and its pods turn unready.
    pub(super) fn fail_node(&mut self, name: &str) {
        let ready = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": self.cluster.now});
        self.cluster.patch::<Node>(name, json!({"status": {"conditions": [ready]}}));
        self.taint(name, "node.kubernetes.io/unreachable:NoSchedule");
        for pod in self.pods_on(name) {
            self.make_unready(&pod.meta.name);
        }
    }

    /// Removes what Refit has noted on the revisions, as if OpenKruise had written them.
    pub(super) fn forget_records(&mut self) {
        let annotations =
            json!({keys::WORKED_AT: null, keys::ROLLED_BACK_AT: null, keys::ROLLOUT_NODES: null});
        for revision in self.cluster.views::<Revision>() {
            self.cluster
                .patch::<Revision>(&revision.meta.name, json!({"metadata": {"annotations": annotations}}));
        }
    }

    pub(super) fn spec(&mut self, patch: Value) {
        self.cluster.patch::<Set>("web", json!({"spec": patch}));
    }

    pub(super) fn pod_spec(&mut self, patch: Value) {
        self.spec(json!({"template": {"spec": patch}}));
    }

    pub(super) fn strategy(&mut self, patch: Value) {
        self.spec(json!({"updateStrategy": {"rollingUpdate": patch}}));
    }

    pub(super) fn annotate(&mut self, key: &str, value: &str) {
        self.cluster.patch::<Set>("web", json!({"metadata": {"annotations": {key: value}}}));
    }

    /// Sets a field of the template's first container.
    pub(super) fn container(&mut self, field: &str, value: Value) {
        self.cluster
            .edit::<Set>("web", |set| set["spec"]["template"]["spec"]["containers"][0][field] = value);
    }

    pub(super) fn image(&mut self, tag: &str) {
        self.container("image", format!("web:{tag}").into());
    }

    pub(super) fn plan(&mut self) -> Plan {
        let set = self.cluster.view::<Set>("web").unwrap();
        let (pods, others): (Vec<_>, Vec<_>) =
            self.pods().into_iter().partition(|pod| pod.meta.is_controlled_by(&set.meta));
        let (orphans, similarly_named) = others.into_iter().partition(|pod| pod.meta.controller().is_none());
        self.backoff.observe(set.meta.generation, &pods, self.cluster.now);
        crate::plan(&Snapshot {
            set: &set,
            pods,
            orphans,
            similarly_named,
            revisions: self.cluster.views(),
            staging: refit_rollout::stages::StagingInputs {
                policy: refit_rollout::stages::AppliedPolicy::find(
                    "DaemonSet",
                    &set.meta,
                    &self.cluster.views(),
                    &[],
                    None,
                ),
                node: &|name| {
                    self.cluster.views::<refit_cache::Node>().into_iter().find(|node| node.meta.name == name)
                },
            },
            followed: Default::default(),
            pull_jobs: self
                .gates
                .is_on(refit_api::Gate::PreDownloadImageForDaemonSetUpdate)
                .then(|| self.cluster.views()),
            nodes: self.cluster.views(),
            namespace: self.cluster.views().pop(),
            backoff: &self.backoff,
            gates: self.gates,
            assign_pods_by_scheduler: !self.bypasses_scheduler,
            reconcile: ReconcileContext { failures: &self.failures, ..self.cluster.reconcile_context() },
        })
    }

    /// The nodes on which the next plan does this, once a new revision has been stored.
    pub(super) fn next(&mut self, intent: Intent) -> Vec<String> {
        let is_for_pod = |action: &&Action| action.writes[0].target.resource == Pod::RESOURCE;
        for action in self.plan().actions.iter().filter(|action| !is_for_pod(action)) {
            self.cluster.run(action, usize::MAX);
        }
        let plan = self.plan();
        let actions = plan.actions.iter().filter(is_for_pod).filter(|action| action.intent == intent);
        let pod_of = |action: &Action| match &action.writes[0].verb {
            Verb::Create(pod) => Arc::new(Pod::decode(pod).unwrap()),
            _ => self.cluster.view::<Pod>(&action.subject).unwrap(),
        };
        actions.map(|action| node_of(&pod_of(action)).unwrap().to_string()).collect()
    }

    pub(super) fn reconcile_once(&mut self) -> bool {
        let plan = self.plan();
        self.cluster.carry_out(&plan)
    }

    /// Reconciles until the controller has no more to do. The kubelets stand still.
    pub(super) fn reconcile(&mut self) -> bool {
        let reconciles = (0..100).take_while(|_| self.reconcile_once()).count();
        assert!(reconciles < 100, "the controller keeps writing: {:#?}", self.plan());
        reconciles > 0
    }

    /// Runs the controller and the kubelets until nothing moves. Time stands still.
    pub(super) fn settle(&mut self) {
        let rounds = (0..300).take_while(|_| self.reconcile() | self.cluster.step()).count();
        assert!(rounds < 300, "the cluster never settles: {:#?}", self.plan());
    }

    pub(super) fn roll_out(&mut self, tag: &str) {
        self.image(tag);
        self.settle();
    }

    pub(super) fn pods(&self) -> Vec<Arc<Pod>> {
        self.cluster.views()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.pods().iter().map(|pod| pod.meta.name.to_string()).collect()
    }

    /// The node's pods, in the order of their tags.
    pub(super) fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        let mut pods = self.pods();
        pods.retain(|pod| node_of(pod).is_some_and(|own| &**own == node));
        pods.sort_by_key(|pod| pod.spec.containers[0].image.clone());
        pods
    }

    /// The name of the node's first pod.
    pub(super) fn on(&self, node: &str) -> String {
        self.pods_on(node)[0].meta.name.to_string()
    }

    pub(super) fn json_on(&self, node: &str) -> Value {
        self.cluster.json::<Pod>(&self.on(node)).clone()
    }

    /// Each node's image tags, such as `1 1+2 -` for one old pod, a surging node, and a node without a pod.
    pub(super) fn tags(&self) -> String {
        let of_node = |node: &Arc<Node>| {
            let pods = self.pods_on(&node.meta.name);
            let tags: Vec<_> =
                pods.iter().filter_map(|pod| pod.spec.containers[0].image.rsplit(':').next()).collect();
            if tags.is_empty() { "-".into() } else { tags.join("+") }
        };
        self.cluster.views().iter().map(of_node).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn status(&self) -> Status {
        self.cluster.view::<Set>("web").unwrap().status.clone()
    }

    /// Desired, current, ready, available, updated and misscheduled.
    pub(super) fn counters(&self) -> [u32; 6] {
        let status = self.status();
        [
            status.desired_number_scheduled,
            status.current_number_scheduled,
            status.number_ready,
            status.number_available,
            status.updated_number_scheduled,
            status.number_misscheduled,
        ]
    }

    pub(super) fn condition(&self, kind: &str) -> Condition {
        let found = self.status().conditions.into_iter().find(|condition| condition.kind == kind);
        found.unwrap_or_else(|| panic!("there is no condition {kind}"))
    }

    pub(super) fn patch_pod(&mut self, node: &str, patch: Value) {
        self.cluster.patch::<Pod>(&self.on(node), patch);
    }

    pub(super) fn evict(&mut self, node: &str) {
        self.cluster.delete::<Pod>(&self.on(node));
    }

    /// Fails the pod's readiness probe until its container is next restarted.
    pub(super) fn make_unready(&mut self, pod: &str) {
        self.cluster.edit::<Pod>(pod, |pod| pod["status"]["containerStatuses"][0]["ready"] = false.into());
        self.cluster.step_pod(pod);
    }

    pub(super) fn finish(&mut self, pod: &str, phase: &str) {
        self.cluster.patch::<Pod>(pod, json!({"status": {"phase": phase, "conditions": null}}));
    }

    /// Adds a younger copy of the node's pod.
    pub(super) fn duplicate(&mut self, node: &str, name: &str) {
        self.cluster.wait(1);
        let mut pod = self.json_on(node);
        let metadata = &pod["metadata"];
        pod["metadata"] = json!({"name": name, "labels": metadata["labels"], "ownerReferences": metadata["ownerReferences"]});
        self.cluster.insert::<Pod>(pod);
    }

    pub(super) fn fail(&mut self, intent: Intent, subject: &str) {
        self.failures.push(Failure::on_pod(intent, subject, refit_runtime::Cause::Refused, "over quota"));
    }
}

/// The reasons of the events that the plan's actions would record.
pub(super) fn event_reasons(plan: &Plan) -> Vec<&'static str> {
    plan.actions.iter().flat_map(|action| &action.events).map(|event| event.reason).collect()
}
