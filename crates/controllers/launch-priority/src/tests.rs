use refit_api::keys;
use refit_cache::{Pod, Resource, View};
use refit_pods::barriers;
use refit_runtime::{Verb, Write};
use serde_json::{Value, json};

use crate::plan::needs_barrier;
use crate::snapshot::Snapshot;

fn plan(pod: &Pod, barrier: Option<&Value>) -> anyhow::Result<Vec<Write>> {
    crate::plan::plan(&Snapshot { pod, barrier: barrier.cloned() })
}

/// A pod with one container for each priority, and its barrier.
struct Cluster {
    pod: Value,
    barrier: Option<Value>,
}

impl Cluster {
    fn new(priorities: &[i32]) -> Self {
        let container = |(at, priority): (usize, &i32)| {
            let source = json!({"configMapKeyRef": {"key": barriers::key(*priority)}});
            json!({"name": at.to_string(), "env": [{"name": keys::BARRIER_ENV, "valueFrom": source}]})
        };
        let containers: Value = priorities.iter().enumerate().map(container).collect();
        let pod = json!({"metadata": {"name": "web", "uid": "new"}, "spec": {"containers": containers}});
        Cluster { pod, barrier: None }
    }

    fn view(&self) -> Pod {
        Pod::decode(&self.pod.to_string()).unwrap()
    }

    /// Returns the open keys after a reconcile with these containers ready.
    fn reconcile(&mut self, ready: &[&str]) -> String {
        let statuses: Value = ready.iter().map(|name| json!({"name": name, "ready": true})).collect();
        self.pod["status"] = json!({"containerStatuses": statuses});
        for Write { target, verb } in plan(&self.view(), self.barrier.as_ref()).unwrap() {
            match verb {
                Verb::Create(json) => assert!(self.barrier.replace(json.parse().unwrap()).is_none()),
                Verb::Patch { patch, .. } if target.resource == Resource::CONFIG_MAPS => {
                    json_patch::merge(self.barrier.as_mut().unwrap(), &patch);
                }
                Verb::Patch { patch, .. } => json_patch::merge(&mut self.pod, &patch),
                _ => self.barrier = None,
            }
        }
        assert_eq!(plan(&self.view(), self.barrier.as_ref()).unwrap(), []);
        let keys = self.barrier.as_ref().unwrap()["data"].as_object().unwrap().keys();
        keys.cloned().collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_priority_opens_when_all_above_it_are_ready_and_stays_open() {
    let mut cluster = Cluster::new(&[0, 2, 2, 1]);
    assert_eq!(cluster.reconcile(&[]), "p_2");
    assert_eq!(cluster.reconcile(&["1"]), "p_2");
    assert_eq!(cluster.reconcile(&["1", "2"]), "p_1 p_2");
    assert_eq!(cluster.reconcile(&["3"]), "p_1 p_2");
    assert!(needs_barrier(&cluster.view()));
    assert_eq!(cluster.reconcile(&["1", "2", "3"]), "p_0 p_1 p_2");
    assert!(!needs_barrier(&cluster.view()));
}

#[test]
fn a_barrier_that_was_deleted_after_the_launch_comes_back_open() {
    let mut cluster = Cluster::new(&[1, 0]);
    cluster.reconcile(&["0"]);
    cluster.barrier = None;
    let waiting = json!({"waiting": {"reason": "CreateContainerConfigError"}});
    cluster.pod["status"]["containerStatuses"][0]["state"] = waiting;
    assert!(needs_barrier(&cluster.view()));
    assert_eq!(cluster.reconcile(&[]), "p_0 p_1");
}

#[test]
fn the_barrier_of_an_earlier_pod_is_replaced_but_a_users_config_map_is_not() {
    let mut cluster = Cluster::new(&[1, 0]);
    let owner = json!({"kind": "Pod", "name": "web", "uid": "old"});
    cluster.barrier = Some(json!({"metadata": {"ownerReferences": [owner]}, "data": {"p_0": "true"}}));
    assert_eq!(cluster.reconcile(&[]), "p_1");
    assert!(plan(&cluster.view(), Some(&json!({"metadata": {"uid": "mine"}}))).is_err());
}

#[test]
fn a_barrier_variable_with_a_plain_value_is_ignored() {
    let mut cluster = Cluster::new(&[0]);
    cluster.pod["spec"]["containers"][0]["env"] = json!([{"name": keys::BARRIER_ENV, "value": "p_1"}]);
    assert!(!needs_barrier(&cluster.view()));
}
