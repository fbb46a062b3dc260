//! A spread and its pods as JSON, for the planner and for admission's reservations.

mod inject;
mod plan;
mod reservations;

use std::sync::Arc;

use refit_api::workloadspread::{ANY_VERSION, MEMBERSHIP, SpreadSubsetStatus, Status, WorkloadSpread};
use refit_api::{Time, keys, merge};
use refit_cache::{Node, Pod, View};
use refit_runtime::{Plan, ReconcileContext, Verb};
use refit_webhook::pods::Bypass;
use serde_json::{Value, json};

use crate::membership::Spread;
use crate::plan::Fitness;
use crate::snapshot::{Snapshot, TargetState};

const START: Time = Time::from_seconds(1_000_000);

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn merged(mut base: Value, patch: &str) -> Value {
    merge::strategic(&mut base, &yaml(&format!("{{{patch}}}"))).unwrap();
    base
}

/// Nodes are named after their zones.
struct Fixture {
    object: Value,
    pods: Vec<Value>,
    orphans: Vec<Value>,
    taints: Value,
    size: u32,
    newest: Option<String>,
    bypass: Option<Bypass>,
    now: Time,
}

impl Fixture {
    /// A spread of a CloneSet, unless `spec` says otherwise.
    fn new(spec: &str) -> Self {
        let object = json!({
            "metadata": {"name": "web", "generation": 1, "creationTimestamp": START},
            "spec": {"targetRef": {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"}},
        });
        let object = merged(object, &format!("spec: {{{spec}}}"));
        Fixture {
            object,
            pods: Vec::new(),
            orphans: Vec::new(),
            taints: json!([]),
            size: 0,
            newest: None,
            bypass: None,
            now: START,
        }
    }

    /// A running pod on node `a`, in no subset, changed by `patch`.
    fn unassigned(&mut self, name: &str, patch: &str) -> &mut Value {
        let pod = json!({
            "metadata": {"name": name, "uid": name, "creationTimestamp": START},
            "spec": {"nodeName": "a", "containers": [{"name": "app", "image": "web:1"}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.pods.push(merged(pod, patch));
        self.pods.last_mut().unwrap()
    }

    /// A member of the subset that its name begins with. Its place was reserved under `for-` and its name.
    fn member(&mut self, name: &str, patch: &str) {
        let membership = json!({"name": "web", "subset": name[..1], "uid": format!("for-{name}")});
        self.unassigned(name, patch)["metadata"]["annotations"][MEMBERSHIP] = membership.to_string().into();
    }

    fn members(&mut self, names: &str, patch: &str) {
        names.split(' ').for_each(|name| self.member(name, patch));
    }

    fn decoded(&self) -> Spread {
        Spread::decode(&self.object.to_string()).unwrap()
    }

    fn spread(&self) -> Arc<WorkloadSpread> {
        self.decoded().spec.unwrap()
    }

    fn plan(&self) -> Plan {
        let spread = self.spread();
        let decode = |pod: &Value| Arc::new(Pod::decode(&pod.to_string()).unwrap());
        let pods: Vec<_> = self.pods.iter().map(decode).collect();
        let fitness = self.pods.iter().map(|pod| Arc::new(Fitness::of(pod, &spread)));
        let adoptable = pods.iter().map(|pod| pod.meta.uid.clone()).zip(fitness).collect();
        let node = |name: &str| {
            let node = json!({"metadata": {"name": name, "labels": {"zone": name}}, "spec": {"taints": self.taints}});
            Some(Arc::new(Node::decode(&node.to_string()).unwrap()))
        };
        crate::plan::plan(&Snapshot {
            object: &self.decoded(),
            spread: &spread,
            target_state: &TargetState {
                size: self.size,
                wanted_pods: Some(self.size),
                newest: self.newest.clone(),
                adoptable,
                orphans: self.orphans.iter().map(decode).collect(),
                ..TargetState::default()
            },
            pods,
            node: &node,
            versioned_kinds: &crate::feature::VERSIONED_KINDS
                .split(',')
                .map(String::from)
                .collect::<Vec<_>>(),
            bypass: self.bypass.clone(),
            reconcile: ReconcileContext { now: self.now, ..ReconcileContext::default() },
        })
    }

    /// Plans, and carries the plan out.
    fn step(&mut self) -> Plan {
        let plan = self.plan();
        for write in plan
            .actions
            .iter()
            .flat_map(|action| &action.writes)
            .chain(plan.status.iter().map(|it| &it.write))
        {
            let at = self.pods.iter().position(|pod| pod["metadata"]["name"] == *write.target.key.name);
            match &write.verb {
                Verb::ReplaceStatus(status) => self.object["status"] = status.clone(),
                Verb::Patch { patch, .. } => merge::strategic(&mut self.pods[at.unwrap()], patch).unwrap(),
                Verb::Delete => drop(self.pods.remove(at.unwrap())),
                other => panic!("a spread plans no {other:?}"),
            }
        }
        plan
    }

    fn status(&self) -> Status {
        self.decoded().status
    }

    fn first_subset(&self) -> SpreadSubsetStatus {
        self.status().versioned_subset_statuses[ANY_VERSION][0].clone()
    }

    fn annotations(&self, key: &str) -> Vec<&str> {
        self.pods.iter().map(|pod| pod["metadata"]["annotations"][key].as_str().unwrap_or("none")).collect()
    }

    fn costs(&self) -> String {
        self.annotations(keys::DELETION_COST).join(" ")
    }

    fn subsets(&self) -> String {
        let subset = |text| yaml(text)["subset"].as_str().unwrap_or("none").to_owned();
        self.annotations(MEMBERSHIP).into_iter().map(subset).collect::<Vec<_>>().join(" ")
    }
}

fn reasons(plan: &Plan) -> Vec<&str> {
    let of_actions = plan.actions.iter().flat_map(|action| &action.events);
    plan.events.iter().chain(of_actions).map(|event| event.reason).collect()
}
