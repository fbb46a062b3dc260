//! One node with its pods and markers, as JSON to which plans are applied.

use std::sync::Arc;

use refit_api::podprobe::{FINALIZER, Status};
use refit_api::{Time, merge};
use refit_cache::{Node, Pod, View};
use refit_runtime::{Failure, Plan, ReconcileContext, Verb};
use serde_json::{Value, json};

use crate::plan::{marker, node};
use crate::snapshot::node_probes::NodeProbes;
use crate::snapshot::{Marker, ProbedNode, ProbedNodeSnapshot, Snapshot, in_force};

pub(super) fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

pub(super) fn view<V: View>(object: &Value) -> Arc<V> {
    Arc::new(V::decode(&object.to_string()).unwrap())
}

/// A marker in `shop`. Each probe is merged into an exec probe named `up` with the condition `Up`.
pub(super) fn marker(name: &str, probes: &[&str]) -> Value {
    let probe = |fields: &&str| {
        let mut probe =
            yaml("{name: up, containerName: app, podConditionType: Up, probe: {exec: {command: [a]}}}");
        json_patch::merge(&mut probe, &yaml(&format!("{{{fields}}}")));
        probe
    };
    json!({
        "metadata": {"namespace": "shop", "name": name, "uid": name, "generation": 1, "finalizers": [FINALIZER]},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "probes": probes.iter().map(probe).collect::<Value>()},
    })
}

pub(super) fn pod(name: &str) -> Value {
    json!({
        "metadata": {"namespace": "shop", "name": name, "uid": name, "labels": {"app": "web"}},
        "spec": {
            "nodeName": "n",
            "containers": [{"name": "app", "ports": [{"name": "web", "containerPort": 80}]}],
            "initContainers": [
                {"name": "setup"},
                {"name": "proxy", "restartPolicy": "Always", "ports": [{"name": "admin", "containerPort": 81}]},
            ],
        },
        "status": {"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Initialized", "status": "True"}]},
    })
}

pub(super) struct Fixture {
    pub(super) node: Value,
    /// The NodePodProbe is null until it has been created.
    pub(super) stored: Value,
    pub(super) pods: Vec<Value>,
    pub(super) markers: Vec<Value>,
    pub(super) serves_virtual_nodes: bool,
}

impl Fixture {
    /// The pod `web` with one marker, `health`.
    pub(super) fn with(probes: &[&str]) -> Self {
        Fixture {
            node: yaml("{metadata: {name: n}, status: {conditions: [{type: Ready, status: 'True'}]}}"),
            stored: Value::Null,
            pods: vec![pod("web")],
            markers: vec![marker("health", probes)],
            serves_virtual_nodes: true,
        }
    }

    fn markers_in(&self, namespace: &str) -> Vec<Arc<Marker>> {
        in_force(
            self.markers.iter().filter(|it| it["metadata"]["namespace"] == namespace).map(view).collect(),
        )
    }

    fn snapshot(&self) -> ProbedNodeSnapshot {
        let pods: Vec<Arc<Pod>> = self.pods.iter().map(view).collect();
        let stored = (!self.stored.is_null()).then(|| view::<NodeProbes>(&self.stored));
        ProbedNodeSnapshot {
            node: ProbedNode { node: view::<Node>(&self.node), stored },
            markers: ["shop", "other"].map(|name| (name.into(), self.markers_in(name))).into(),
            pods,
            serves_virtual_nodes: self.serves_virtual_nodes,
        }
    }

    pub(super) fn plan_node(&self, failures: &[Failure]) -> Plan {
        node::plan(&self.snapshot(), ReconcileContext { failures, ..ReconcileContext::default() })
    }

    /// Carries out the node's plans until one is empty, and returns the number of writes to pods.
    pub(super) fn settle(&mut self) -> usize {
        let mut pod_writes = 0;
        for _ in 0..5 {
            let plan = self.plan_node(&[]);
            if plan.actions.is_empty() {
                return pod_writes;
            }
            for write in plan.actions.into_iter().flat_map(|action| action.writes) {
                match write.verb {
                    Verb::Create(object) => self.stored = object.parse().unwrap(),
                    Verb::Patch { subresource: None, patch } => json_patch::merge(&mut self.stored, &patch),
                    Verb::Patch { subresource: Some("status"), patch } => {
                        let pod =
                            self.pods.iter_mut().find(|it| it["metadata"]["name"] == *write.target.key.name);
                        merge::strategic(pod.unwrap(), &patch).unwrap();
                        pod_writes += 1;
                    }
                    verb => panic!("{verb:?}"),
                }
            }
        }
        panic!("the plans do not come to an end");
    }

    /// Publishes these results for the pod `web`, each as a name, a state and a message, and settles.
    pub(super) fn report(&mut self, results: &[[&str; 3]]) -> usize {
        self.settle();
        let result =
            |[name, state, message]: &[&str; 3]| json!({"name": name, "state": state, "message": message});
        let states: Value = results.iter().map(result).collect();
        self.stored["status"] = json!({"podProbeStatuses": [{"uid": "web", "probeStates": states}]});
        self.settle()
    }

    /// Lists what the node's spec holds, as `pod:marker#probe`.
    pub(super) fn on_node(&self) -> Vec<String> {
        let stored = view::<NodeProbes>(&self.stored);
        stored
            .pods
            .iter()
            .flat_map(|pod| pod.probes.iter().map(|it| format!("{}:{}", pod.key.name, it.name)))
            .collect()
    }

    pub(super) fn condition(&self, kind: &str) -> &Value {
        let conditions = self.pods[0]["status"]["conditions"].as_array().unwrap();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    pub(super) fn plan_marker(&self, index: usize) -> Plan {
        let (marker, whole) = (view::<Marker>(&self.markers[index]), self.snapshot());
        marker::plan(&Snapshot {
            marker: &marker,
            markers: self.markers_in(&marker.meta.namespace),
            pods: whole
                .pods
                .iter()
                .filter(|pod| pod.meta.namespace == marker.meta.namespace)
                .cloned()
                .collect(),
            node: &|name| (name == "n").then(|| whole.node.clone()),
            whole_node: &|_| self.snapshot(),
            serves_virtual_nodes: self.serves_virtual_nodes,
            now: Time::default(),
        })
    }

    pub(super) fn status(&self, index: usize) -> Status {
        status_of(self.plan_marker(index))
    }

    pub(super) fn reason(&self, index: usize) -> String {
        self.status(index).conditions.remove(0).reason
    }
}

pub(super) fn status_of(plan: Plan) -> Status {
    let Verb::ReplaceStatus(status) = plan.status.unwrap().write.verb else { panic!("no status") };
    serde_json::from_value(status).unwrap()
}
