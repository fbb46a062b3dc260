use refit_api::{Selector, Template, keys};
use refit_cache::{Node, Pod, Resource, View, WireMeta};
use refit_runtime::{Verb, Write};
use refit_scheduling::Fit;
use serde_json::{Value, json};

use crate::{NewClaim, NewPod, PodOwner, names, per_node};

const JOBS: Resource = Resource::built_in("batch", "Job", "jobs");

fn new_pod(template: Value) -> NewPod {
    let job = json!({"metadata": {"name": "scan", "namespace": "ops", "uid": "job-1"}}).to_string();
    let meta = WireMeta::of(&job).unwrap().view();
    NewPod::new(PodOwner { resource: JOBS, meta: &meta }, &Template::new(&template))
}

fn created(write: Write) -> Value {
    let Verb::Create(object) = write.verb else { panic!("the write creates nothing") };
    serde_json::from_str(&object).unwrap()
}

fn finished(pod: NewPod) -> Value {
    created(pod.into_write("scan-abcde"))
}

#[test]
fn a_pod_gets_its_template_and_its_owner_and_nothing_of_a_workload() {
    let spec = json!({"containers": [{"name": "main"}], "fieldOfTomorrow": 1});
    let metadata = json!({"name": "ignored", "labels": {"app": "scan"}, "finalizers": ["example.com/keep"]});
    let write = new_pod(json!({"metadata": metadata, "spec": spec})).into_write("scan-abcde");
    assert_eq!(write.target.key.to_string(), "ops/scan-abcde");

    let pod = created(write);
    assert_eq!(pod["spec"], spec);
    assert_eq!(pod["metadata"]["name"], "scan-abcde");
    assert_eq!(pod["metadata"]["labels"], metadata["labels"]);
    assert_eq!(pod["metadata"]["finalizers"], metadata["finalizers"]);
    let owner = json!({
        "apiVersion": "batch/v1", "kind": "Job", "name": "scan", "uid": "job-1",
        "controller": true, "blockOwnerDeletion": true,
    });
    assert_eq!(pod["metadata"]["ownerReferences"], json!([owner]));
}

#[test]
fn fields_of_the_wrong_type_are_replaced() {
    let spec = json!({"readinessGates": 1, "tolerations": "all", "affinity": []});
    let mut pod = new_pod(json!({"metadata": {"labels": []}, "spec": spec}));
    pod.label("app", "scan");
    pod.add_readiness_gate("Warm");
    pod.add_readiness_gate("Warm");
    per_node::add_tolerations(&mut pod);
    per_node::pin(&mut pod, "n1");
    let pod = finished(pod);
    assert_eq!(pod["metadata"]["labels"], json!({"app": "scan"}));
    assert_eq!(pod["spec"]["readinessGates"], json!([{"conditionType": "Warm"}]));
    assert!(pod["spec"]["tolerations"].is_array() && pod["spec"]["affinity"].is_object());
}

#[test]
fn only_a_bound_pod_bypasses_the_scheduler_and_both_name_their_node() {
    let [mut pinned, mut bound] = [(); 2].map(|()| new_pod(json!({})));
    per_node::pin(&mut pinned, "n1");
    per_node::bind(&mut bound, "n1");
    for (pod, is_bound) in [(pinned, false), (bound, true)] {
        let pod = Pod::decode(&finished(pod).to_string()).unwrap();
        assert_eq!(per_node::node_of(&pod).map(|node| &**node), Some("n1"));
        assert_eq!(pod.node.is_some(), is_bound);
    }
}

#[test]
fn a_toleration_of_a_node_failure_loses_its_time_limit() {
    let unlimited =
        json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    let mut limited = unlimited.clone();
    limited["tolerationSeconds"] = 30.into();
    let mut pod = new_pod(json!({"spec": {"tolerations": [limited]}}));
    per_node::add_tolerations(&mut pod);
    let tolerations = pod.list("tolerations");
    assert_eq!((tolerations.len(), &tolerations[0]), (6, &unlimited));
}

#[test]
fn only_a_pod_on_the_host_network_fits_a_node_without_a_pod_network() {
    let fit = |taint: &str, host_network: bool| {
        let taints = json!([{"key": format!("node.kubernetes.io/{taint}"), "effect": "NoSchedule"}]);
        let node = json!({"metadata": {"name": "n1"}, "spec": {"taints": taints}}).to_string();
        let template = Template::new(&json!({"spec": {"hostNetwork": host_network}}));
        per_node::placement(&template).unwrap().fit(&Node::decode(&node).unwrap())
    };
    assert_eq!(fit("unschedulable", false), Fit::Eligible);
    assert_eq!(fit("network-unavailable", false), Fit::KeepsExisting);
    assert_eq!(fit("network-unavailable", true), Fit::Eligible);
}

#[test]
fn an_ordered_pod_waits_at_barriers_that_are_named_after_it() {
    let metadata = json!({"annotations": {keys::LAUNCH_PRIORITY: "Ordered"}});
    let spec = json!({"containers": [{"name": "proxy"}, {"name": "main"}]});
    let pod = finished(new_pod(json!({"metadata": metadata, "spec": spec})));
    let source = &pod["spec"]["containers"][1]["env"][0]["valueFrom"]["configMapKeyRef"];
    assert_eq!(*source, json!({"name": "scan-abcde-barrier", "key": "p_-1"}));
}

#[test]
fn a_claim_replaces_the_volume_of_the_same_name() {
    let claim = NewClaim::new(&json!({"metadata": {"name": "data"}}), "scan-abcde", &Selector::default());
    let mut pod = new_pod(json!({"spec": {"volumes": [{"name": "logs"}, {"name": "data", "emptyDir": {}}]}}));
    pod.mount(&[claim]);
    let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-scan-abcde"}});
    assert_eq!(finished(pod)["spec"]["volumes"], json!([data, {"name": "logs"}]));
}

#[test]
fn generated_names_follow_the_seed_and_fit_a_dns_label() {
    let two =
        |owner: &str| -> Vec<_> { names::generated(owner, fastrand::Rng::with_seed(1)).take(2).collect() };
    let short = two("scan");
    assert_eq!(short, two("scan"));
    assert_ne!(short[0], short[1]);
    assert!(short[0].starts_with("scan-") && short[0].len() == 10);
    assert_eq!(two(&"x".repeat(200))[0].len(), 63);
}
