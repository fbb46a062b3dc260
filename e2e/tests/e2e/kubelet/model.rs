//! Makes each change both to a pod on a node and to a pod under the model's kubelet, and compares their statuses.
//!
//! The planners' tests and the simulator run on the model's kubelet, so they are only as good as this agreement.

use anyhow::ensure;
use refit_api::merge;
use refit_cache::Pod;
use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test, on_both_nodes};
use refit_model::Cluster;
use serde_json::{Value, json};

use super::{app, pod};

on_both_nodes!(
    the_model_agrees_on_a_new_image_and_on_another_tag_of_it,
    the_model_agrees_on_a_missing_image_and_on_the_way_back,
    the_model_agrees_on_resizes,
    the_model_agrees_on_readiness_gates,
);

/// What a controller can learn from a pod's status. IDs and counts are reduced to whether a change replaced them.
#[derive(Debug, PartialEq)]
struct Observation {
    has_observed_spec: bool,
    phase: String,
    is_ready: bool,
    are_containers_ready: bool,
    is_running: bool,
    cannot_pull: bool,
    image: String,
    has_new_container_id: bool,
    has_new_image_id: bool,
    has_new_restart_count: bool,
    /// The requests of the running container. Kubelets differ in what they report for a stopped one.
    requests: Option<Value>,
    is_resizing: bool,
    pending_resize_reason: String,
}

impl Observation {
    /// `before` is the same pod before the change.
    fn of(pod: &Value, before: &Value) -> Self {
        let is_new = |field: &str| app(pod)[field] != app(before)[field];
        let is_running = app(pod)["state"]["running"].is_object();
        Observation {
            has_observed_spec: pod["status"]["observedGeneration"] == pod["metadata"]["generation"],
            phase: pod.text("/status/phase").into(),
            is_ready: pod.is_ready(),
            are_containers_ready: pod.condition("ContainersReady")["status"] == "True",
            is_running,
            cannot_pull: ["ErrImagePull", "ImagePullBackOff"]
                .contains(&app(pod).text("/state/waiting/reason")),
            image: app(pod).text("/image").into(),
            has_new_container_id: is_new("containerID"),
            has_new_image_id: is_new("imageID"),
            has_new_restart_count: is_new("restartCount"),
            requests: is_running.then(|| app(pod)["resources"]["requests"].clone()),
            is_resizing: !pod.condition("PodResizeInProgress").is_null(),
            pending_resize_reason: pod.condition("PodResizePending").text("/reason").into(),
        }
    }
}

/// The pod `web`, both in the test's cluster and in the model.
struct Comparison<'a> {
    test: &'a Test,
    model: Cluster,
}

/// The states that each pod went through after a change, from the first in which its kubelet had seen the change.
/// A busy kubelet publishes only its latest status, so the node may skip any state but the last.
struct Transitions {
    on_node: Vec<Observation>,
    in_model: Vec<Observation>,
}

impl Transitions {
    fn agree_while_the_old_container_runs(&self) {
        let runs_old_container = |state: &&Observation| state.is_running && !state.has_new_container_id;
        assert!(runs_old_container(&&self.in_model[0]));
        for state in self.on_node.iter().filter(runs_old_container) {
            assert_eq!(*state, self.in_model[0]);
        }
    }
}

impl<'a> Comparison<'a> {
    /// Creates both pods, and waits until they show the same status.
    async fn start(test: &'a Test, pod: Value) -> Self {
        let mut comparison = Comparison { test, model: Cluster::default() };
        comparison.model.insert::<Pod>(pod.clone());
        test.create(pod).await;
        comparison.settle(&Value::Null, &Value::Null).await;
        comparison
    }

    /// Patches both pods, and waits until the pod on the node shows the status at which the model comes to rest.
    async fn change(&mut self, path: &str, patch: Value) -> Transitions {
        let on_node = self.test.get("pods", "web").await;
        let in_model = self.model.json::<Pod>("web").clone();
        let recorder = self.test.record_pods().await;

        self.model.edit::<Pod>("web", |pod| merge::strategic(pod, &patch).unwrap());
        self.test.patch("pods", path, patch).await;

        let in_model = self.settle(&on_node, &in_model).await;
        let history = recorder.finish().await;
        let states = history.states_of("web").map(|pod| Observation::of(pod, &on_node));
        Transitions { on_node: states.filter(|state| state.has_observed_spec).collect(), in_model }
    }

    /// Returns the model's states. The arguments are the two pods as they were before the change.
    async fn settle(&mut self, on_node: &Value, in_model: &Value) -> Vec<Observation> {
        let mut states = Vec::new();
        while self.model.step_pod("web") {
            states.push(Observation::of(self.model.json::<Pod>("web"), in_model));
        }
        let expected = states.last().expect("the model's kubelet reacts to the change");
        let agrees = async || {
            let shown = Observation::of(&self.test.get("pods", "web").await, on_node);
            ensure!(shown == *expected, "the node shows {shown:#?}, but the model shows {expected:#?}");
            Ok(())
        };
        self.test.wait_for("the node to show what the model shows", agrees).await;
        states
    }

    async fn set_image(&mut self, tag: &str) -> Transitions {
        self.change("web", json!({"spec": {"containers": [{"name": "app", "image": image(tag)}]}})).await
    }

    async fn request(&mut self, resource: &str, amount: &str) -> Transitions {
        let container = json!({"name": "app", "resources": {"requests": {resource: amount}}});
        self.change("web/resize", json!({"spec": {"containers": [container]}})).await
    }
}

async fn the_model_agrees_on_a_new_image_and_on_another_tag_of_it(test: &Test, nodes: Nodes) {
    let mut pods = Comparison::start(test, pod(nodes, "1")).await;

    for tag in ["2", "2-alias"] {
        pods.set_image(tag).await.agree_while_the_old_container_runs();
    }
}

async fn the_model_agrees_on_a_missing_image_and_on_the_way_back(test: &Test, nodes: Nodes) {
    let mut pods = Comparison::start(test, pod(nodes, "1")).await;

    pods.set_image("missing").await.agree_while_the_old_container_runs();
    pods.set_image("1").await;
}

async fn the_model_agrees_on_resizes(test: &Test, nodes: Nodes) {
    let mut pod = pod(nodes, "1");
    pod["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let mut pods = Comparison::start(test, pod).await;

    let Transitions { on_node, in_model } = pods.request("cpu", "50m").await;
    assert!(on_node.iter().chain(&in_model).all(|state| state.is_ready));
    // The first of these restarts the container, the second is infeasible, and the third takes the second back.
    for (resource, amount) in [("memory", "64Mi"), ("cpu", "20000"), ("cpu", "50m")] {
        pods.request(resource, amount).await;
    }
}

async fn the_model_agrees_on_readiness_gates(test: &Test, nodes: Nodes) {
    let mut pod = pod(nodes, "1");
    pod["spec"]["readinessGates"] = json!([{"conditionType": "Open"}]);
    let mut pods = Comparison::start(test, pod).await;

    for status in ["True", "False"] {
        pods.change("web/status", json!({"status": {"conditions": [{"type": "Open", "status": status}]}}))
            .await;
    }
}
