use std::sync::Arc;

use refit_api::persistentpodstate::{INJECTED, Status};
use refit_api::{Condition, Gate, Gates, Time};
use refit_cache::{Node, Pod};
use refit_runtime::{Plan, Verb};
use refit_webhook::pods::Bypass;
use serde_json::{Value, json};

use super::{controlled_by, state, view};
use crate::plan::{halt, plan};
use crate::snapshot::annotations::PodAnnotations;
use crate::snapshot::target::TargetWorkload;
use crate::snapshot::{Snapshot, StateObject};

struct Fixture {
    state: Value,
    set: Option<Value>,
    pods: Vec<Value>,
    nodes: Vec<Value>,
    bypass: Option<Bypass>,
}

fn pod(ordinal: usize, node: &str) -> Value {
    let name = format!("db-{ordinal}");
    json!({
        "metadata": {"namespace": "ns", "name": name, "uid": name, "ownerReferences": controlled_by("set")},
        "spec": {"nodeName": node},
        "status": {"phase": "Running", "conditions": [
            {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"},
        ]},
    })
}

impl Fixture {
    /// Three pods, which have been recorded on the nodes `n0` to `n2`.
    fn recorded() -> Self {
        let node = |at| json!({"metadata": {"name": format!("n{at}"), "labels": {"zone": format!("z{at}"), "host": format!("n{at}")}}});
        let mut fixture = Self {
            state: state(),
            set: Some(json!({"metadata": {"name": "db", "uid": "set"}, "spec": {"replicas": 3}})),
            pods: (0..3).map(|at| pod(at, &format!("n{at}"))).collect(),
            nodes: (0..3).map(node).collect(),
            bypass: None,
        };
        fixture.settle();
        fixture
    }

    fn set(&mut self) -> &mut Value {
        self.set.as_mut().unwrap()
    }

    fn plan(&self) -> Plan {
        let object: StateObject = view(&self.state);
        let spec = object.spec.as_ref().unwrap();
        let gates = Gates::default().with(Gate::StatefulSetStartOrdinal, true);
        let target =
            self.set.as_ref().map(|set| TargetWorkload::from_json(&set.to_string(), &spec.target, &gates));
        let target = target.map_or(TargetWorkload::Missing, Result::unwrap);
        let pods: Vec<Arc<Pod>> = self.pods.iter().map(|pod| Arc::new(view(pod))).collect();
        let nodes: Vec<Arc<Node>> = self.nodes.iter().map(|node| Arc::new(view(node))).collect();
        let is_own = |pod: &&Arc<Pod>| matches!(&target, TargetWorkload::Present { meta, .. } if pod.meta.is_controlled_by(meta));
        plan(&Snapshot {
            object: &object,
            spec,
            pods: pods.iter().filter(is_own).cloned().collect(),
            target,
            pod: &|name| pods.iter().find(|pod| pod.meta.name == name).cloned(),
            node: &|name| nodes.iter().find(|node| node.meta.name == name).cloned(),
            all_nodes: &|| nodes.clone(),
            annotations: &PodAnnotations::read_from(&spec.annotation_keys, &self.pods),
            older: None,
            bypass: self.bypass.clone(),
            now: Time::default(),
        })
    }

    /// Stores the planned status, and checks that the next plan leaves it alone.
    fn settle(&mut self) -> Status {
        if let Some(Verb::ReplaceStatus(status)) = self.plan().status.map(|status| status.write.verb) {
            self.state["status"] = status;
        }
        assert_eq!(self.plan().status, None);
        view::<StateObject>(&self.state).status
    }

    fn names(&mut self) -> String {
        self.settle().pod_states.into_keys().collect::<Vec<_>>().join(" ")
    }

    fn ready(&mut self) -> Condition {
        self.settle().conditions.into_iter().find(|it| it.kind == "Ready").unwrap()
    }
}

#[test]
fn a_record_follows_a_ready_pod_and_outlasts_any_other_state() {
    let mut fixture = Fixture::recorded();
    let recorded = |node: &str, zone: &str| json!({"nodeName": node, "nodeTopologyLabels": {"host": node, "zone": zone}});
    assert_eq!(fixture.ready().status, "True");
    fixture.pods = vec![pod(0, "n1"), pod(1, "n0"), pod(2, "deleted-node"), pod(3, "n0")];
    fixture.pods[1]["status"]["conditions"] = json!([]);
    fixture.pods[3]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(fixture.plan().status.unwrap().is_urgent);
    fixture.settle();
    assert_eq!(
        fixture.state["status"]["podStates"],
        json!({"db-0": recorded("n1", "z1"), "db-1": recorded("n1", "z1"), "db-2": recorded("n2", "z2")})
    );
}

#[test]
fn a_record_follows_the_keys_and_has_only_the_annotations_asked_for() {
    let mut fixture = Fixture::recorded();
    fixture.state["spec"]["preferredPersistentTopology"][0]["preference"]["nodeTopologyKeys"] =
        json!(["absent"]);
    fixture.state["spec"]["persistentPodAnnotations"] = json!([{"key": "ip"}, {"key": "absent"}]);
    fixture.pods[0]["metadata"]["annotations"] = json!({"ip": "10.0.0.1", "other": "x"});
    fixture.settle();
    assert_eq!(
        fixture.state["status"]["podStates"]["db-0"],
        json!({"nodeName": "n0", "nodeTopologyLabels": {"zone": "z0"}, "annotations": {"ip": "10.0.0.1"}})
    );
}

#[test]
fn a_record_goes_once_its_pod_is_both_unwanted_and_inactive() {
    let mut fixture = Fixture::recorded();
    fixture.set()["spec"]["replicas"] = 1.into();
    fixture.pods.remove(0);
    assert_eq!(fixture.names(), "db-0 db-1 db-2");
    fixture.pods[1]["status"]["phase"] = "Failed".into();
    assert_eq!(fixture.names(), "db-0 db-1");

    fixture.state["spec"]["persistentPodStateRetentionPolicy"] = "WhenDeleted".into();
    fixture.pods.clear();
    assert_eq!(fixture.names(), "db-0 db-1");
}

#[test]
fn the_wanted_ordinals_are_the_workloads_real_ones() {
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a"}]}});
    let advanced = json!({"replicas": 1, "reserveOrdinals": ["0-1"], "selector": {"matchLabels": {"a": "b"}}, "template": template});
    for (api_version, spec, kept) in [
        ("apps/v1", json!({"replicas": 2, "ordinals": {"start": 1}}), "db-1 db-2"),
        ("apps.kruise.io/v1beta1", advanced, "db-2"),
        ("apps.kruise.io/v1beta1", json!({"replicas": "unreadable"}), "db-0 db-1 db-2"),
        ("x.io/v1", json!({"replicas": 2, "reserveOrdinals": [1]}), "db-0 db-2"),
        ("x.io/v1", json!({"replicas": {"min": 1}}), "db-0 db-1 db-2"),
        ("x.io/v1", json!({}), ""),
    ] {
        let mut fixture = Fixture::recorded();
        fixture.state["spec"]["targetRef"]["apiVersion"] = api_version.into();
        fixture.set()["spec"] = spec.clone();
        fixture.pods.clear();
        assert_eq!(fixture.names(), kept, "{api_version} {spec}");
    }
}

#[test]
fn all_records_go_with_a_workload_that_takes_its_pods_along() {
    let mut terminating = Fixture::recorded();
    terminating.set()["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(terminating.plan().needs_live_state);
    assert_eq!(terminating.names(), "");

    let mut missing = Fixture { set: None, pods: Vec::new(), ..Fixture::recorded() };
    assert_eq!((missing.names(), missing.ready().reason), (String::new(), "TargetNotFound".into()));
}

#[test]
fn no_record_goes_at_any_step_of_a_recreation_that_orphans_the_pods() {
    let mut fixture = Fixture::recorded();
    let mut successor = fixture.set().clone();
    fixture.pods.pop();
    fixture.set()["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    fixture.set()["metadata"]["finalizers"] = json!(["orphan"]);
    assert_eq!(fixture.names(), "db-0 db-1 db-2");
    fixture.set = None;
    assert_eq!(fixture.names(), "db-0 db-1 db-2", "the cache still shows the pods' old owner");
    fixture.pods.iter_mut().for_each(|pod| pod["metadata"]["ownerReferences"] = json!([]));
    assert_eq!(fixture.names(), "db-0 db-1 db-2");
    successor["metadata"]["uid"] = "successor".into();
    fixture.set = Some(successor);
    assert_eq!(fixture.names(), "db-0 db-1 db-2");
}

#[test]
fn a_pod_that_its_record_keeps_pending_is_explained_and_never_released() {
    let mut fixture = Fixture::recorded();
    fixture.pods[2]["spec"] = json!({});
    fixture.pods[2]["metadata"]["annotations"] = json!({INJECTED: "db"});
    fixture.pods[2]["status"] = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    assert_eq!(fixture.ready().reason, "RecordedNodeUnavailable");
    fixture.nodes.pop();
    let ready = fixture.ready();
    assert_eq!(ready.reason, "RecordedNodeMissing");
    assert_eq!(ready.message, "db-2 must return to a node with zone=z2, but there is no such node");
    assert!(fixture.plan().events[0].text.contains("status.podStates.db-2"));
    assert_eq!(fixture.names(), "db-0 db-1 db-2");
}

#[test]
fn a_required_label_that_a_node_lacks_and_a_bypass_are_reported() {
    let mut fixture = Fixture::recorded();
    fixture.nodes[1]["metadata"]["labels"] = json!({"host": "n1"});
    assert!(fixture.ready().message.ends_with("db-1 (n1 has no label zone)"));
    fixture.bypass = Some(Bypass::ExemptNamespace);
    let reasons: Vec<_> = fixture.settle().conditions.into_iter().map(|it| it.reason).collect();
    assert_eq!(reasons, ["ExemptNamespace"; 2]);
}

#[test]
fn large_annotations_cannot_crowd_out_a_placement() {
    let mut fixture = Fixture::recorded();
    fixture.state["spec"]["persistentPodAnnotations"] = json!([{"key": "large"}]);
    fixture.pods = (0..8).map(|at| pod(at, "n0")).collect();
    fixture
        .pods
        .iter_mut()
        .for_each(|pod| pod["metadata"]["annotations"] = json!({"large": "x".repeat(200_000)}));
    assert_eq!(fixture.ready().reason, "RecordsTooLarge");
    let records = fixture.settle().pod_states;
    assert_eq!(records.values().filter(|record| record.node_name == "n0").count(), 8);
    assert_eq!(records.values().filter(|record| !record.annotations.is_empty()).count(), 2);
}

#[test]
fn an_unreadable_spec_keeps_the_records() {
    let fixture = Fixture::recorded();
    let plan = halt(&view(&fixture.state), "spec: is required", Time::default());
    let Verb::ReplaceStatus(status) = plan.status.unwrap().write.verb else { panic!("no status") };
    assert_eq!(status["podStates"], fixture.state["status"]["podStates"]);
    assert_eq!(status["conditions"][2]["type"], "Stalled");
}
