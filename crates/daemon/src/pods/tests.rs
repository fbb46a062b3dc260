use refit_api::inplace::{env_hash, plain_hash};
use refit_api::{Time, keys};
use refit_cache::View;
use refit_runtime::Verb;
use serde_json::{Value, json};

use super::opening::{opening, successor};
use super::plan::{plan, unread};
use crate::cri::{ContainerRun, CriContainer, RunState};
use crate::pod::{ENV_RESTARTS, LocalPod};

/// One pod, whose container `app` reads the annotation `mode`, and that container in the runtime.
struct Node {
    pod: Value,
    environment: Option<Vec<String>>,
    warnings: Vec<&'static str>,
    writes: usize,
}

impl Node {
    fn running_with(mode: &str) -> Self {
        let from = json!({"fieldRef": {"fieldPath": "metadata.annotations['mode']"}});
        let pod = json!({
            "metadata": {"name": "web", "annotations": {"mode": mode}},
            "spec": {"containers": [{"name": "app", "env": [{"name": "MODE", "valueFrom": from}]}]},
            "status": {},
        });
        let mut node = Node { pod, environment: None, warnings: Vec::new(), writes: 0 };
        node.start("a", mode);
        node
    }

    fn start(&mut self, id: &str, mode: &str) {
        let status = json!({"name": "app", "containerID": format!("c://{id}"), "state": {"running": {}}});
        self.pod["status"]["containerStatuses"] = json!([status]);
        self.environment = Some(vec!["MODE_2=x".into(), format!("MODE={mode}"), "PATH=/bin".into()]);
    }

    fn annotation(&mut self, key: &str) -> &mut Value {
        &mut self.pod["metadata"]["annotations"][key]
    }

    fn update_to(&mut self, mode: impl Into<Value>) {
        *self.annotation("mode") = mode.into();
        *self.annotation(keys::UPDATE_STATE) =
            r#"{"updateEnvFromMetadata":true,"updateTimestamp":"1970-01-01T00:00:00Z"}"#.into();
        self.pod["status"]["conditions"] = json!([{"type": keys::IN_PLACE_UPDATE_READY, "status": "False"}]);
    }

    fn view(&mut self) -> LocalPod {
        self.pod["metadata"]["annotations"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        LocalPod::decode(&self.pod.to_string()).unwrap()
    }

    /// Runs one reconcile of a daemon that has just started, and returns the IDs that it stops.
    fn reconcile(&mut self) -> Vec<String> {
        let pod = self.view();
        let found = |id: &str| CriContainer {
            id: id.into(),
            state: RunState::Running,
            restart_count: 0,
            started: Time::default(),
            spec_hash: Some(7),
            environment: self.environment.clone(),
        };
        let plan = plan(&pod, &unread(&pod).iter().map(|it| (it.name.clone(), found(&it.id))).collect());
        if let Some(Verb::Patch { patch, .. }) = plan.write.map(|write| write.verb) {
            json_patch::merge(&mut self.pod, &patch);
            self.writes += 1;
        }
        self.warnings.extend(plan.warnings.iter().map(|warning| warning.reason));
        plan.stop.iter().map(|container| container.id.clone()).collect()
    }

    fn is_confirmed(&mut self) -> bool {
        self.view().pod.statuses[0].daemon_confirms_env
    }
}

#[test]
fn a_listed_container_is_stopped_once_its_pod_is_out_of_service_and_its_replacement_is_not() {
    let mut node = Node::running_with("blue");
    let instance = format!("{:x}", refit_api::go::fnv1a_64("c://a"));
    *node.annotation(keys::UPDATE_STATE) = r#"{"updateTimestamp":"1970-01-01T00:00:00Z"}"#.into();
    *node.annotation(keys::UPDATE_BASELINE) = json!({"restarts": {"app": instance}}).to_string().into();
    assert!(node.reconcile().is_empty());
    node.pod["status"]["conditions"] = json!([{"type": keys::IN_PLACE_UPDATE_READY, "status": "False"}]);
    assert_eq!(node.reconcile(), ["c://a"]);
    node.start("b", "blue");
    assert!(node.reconcile().is_empty());
}

#[test]
fn a_container_is_reported_once_in_openkruises_format() {
    let mut node = Node::running_with("blue");
    assert!(node.reconcile().is_empty() && node.reconcile().is_empty());
    assert_eq!(node.writes, 1);
    assert_eq!(
        node.annotation(keys::RUNTIME_META),
        r#"{"containers":[{"name":"app","containerID":"c://a","restartCount":0,"hashes":{"plainHash":7,"extractedEnvFromMetadataHash":3468612582}}]}"#
    );
}

#[test]
fn any_value_is_read_exactly() {
    for value in ["", "a=b", " two\nMODE=lines ", "<é>"] {
        let mut node = Node::running_with(value);
        node.reconcile();
        assert!(node.is_confirmed(), "{value:?}");
    }
}

#[test]
fn only_the_outdated_container_is_stopped_however_often_the_daemon_starts() {
    let mut node = Node::running_with("blue");
    node.update_to("green");
    assert_eq!([node.reconcile(), node.reconcile()], [["c://a"]; 2]);
    node.start("b", "green");
    assert!(node.reconcile().is_empty() && node.is_confirmed());
    assert!(node.annotation(ENV_RESTARTS).is_null());
}

#[test]
fn a_restart_is_recorded_only_on_the_pod_as_it_was_seen() {
    let mut node = Node::running_with("blue");
    node.reconcile();
    node.update_to("green");
    assert!(plan(&node.view(), &Default::default()).write.unwrap().target.resource_version.is_some());
}

#[test]
fn a_replacement_that_still_differs_is_reported_and_left_running() {
    let mut node = Node::running_with("blue");
    node.update_to("green");
    node.reconcile();
    node.start("b", "blue");
    assert!(node.reconcile().is_empty() && node.reconcile().is_empty());
    assert_eq!(node.warnings[0], "EnvironmentNotApplied");
    node.update_to("red");
    assert_eq!(node.reconcile(), ["c://b"]);
}

#[test]
fn a_removed_key_restarts_its_reader() {
    let mut node = Node::running_with("blue");
    node.update_to(Value::Null);
    assert_eq!(node.reconcile(), ["c://a"]);
    assert_eq!(node.view().env_restarts["app"].env_hash, env_hash([("MODE", "")]));
}

#[test]
fn nothing_is_stopped_outside_an_update_of_the_environment() {
    let edits: [fn(&mut Node); 3] = [
        |node| node.pod["status"]["conditions"][0]["status"] = "True".into(),
        |node| *node.annotation(keys::UPDATE_STATE) = r#"{"updateImages":true}"#.into(),
        |node| *node.annotation(keys::UPDATE_GRACE) = r#"{"graceSeconds":10}"#.into(),
    ];
    for edit in edits {
        let mut node = Node::running_with("blue");
        node.update_to("green");
        edit(&mut node);
        assert!(node.reconcile().is_empty());
    }
}

#[test]
fn a_container_that_gets_a_new_image_too_is_left_to_the_kubelet() {
    for (unsettled, stops) in [(false, 0), (true, 1)] {
        let mut node = Node::running_with("blue");
        node.update_to("green");
        let instance = format!("{:x}", node.view().pod.statuses[0].instance.unwrap());
        let baseline = json!({"containers": {"app": {"instance": instance, "unsettled": unsettled}}});
        *node.annotation(keys::UPDATE_BASELINE) = baseline.to_string().into();
        assert_eq!(node.reconcile().len(), stops);
    }
}

#[test]
fn a_variable_that_a_later_one_overrides_cannot_stall_an_update() {
    let mut node = Node::running_with("blue");
    node.pod["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "MODE", "value": "x"}));
    node.update_to("green");
    node.start("b", "x");
    assert!(node.reconcile().is_empty() && node.is_confirmed());
}

#[test]
fn an_environment_that_the_runtime_does_not_tell_stops_nothing() {
    let mut node = Node::running_with("blue");
    node.environment = None;
    node.update_to("green");
    assert!(node.reconcile().is_empty() && !node.is_confirmed());
    assert_eq!(node.warnings, ["EnvironmentUnknown"]);
}

impl Node {
    /// A reported pod in the last batch of an update. The update changes `mode` if it is not `blue`.
    fn being_updated(image: Option<&str>, mode: &str) -> Self {
        let mut node = Node::running_with("blue");
        node.reconcile();
        node.update_to(mode);
        node.pod["spec"]["readinessGates"] = json!([{"conditionType": keys::IN_PLACE_UPDATE_READY}]);
        let mut baseline = json!({"daemonOpensGate": true});
        if let Some(image) = image {
            let instance = format!("{:x}", node.view().pod.statuses[0].instance.unwrap());
            baseline["containers"] = json!({"app": {"instance": instance}});
            node.pod["spec"]["containers"][0]["image"] = image.into();
        }
        *node.annotation(keys::UPDATE_BASELINE) = baseline.to_string().into();
        node
    }

    /// Applies the write that opens the gate, if a successor of this image and `mode` allows it.
    fn opens_for(&mut self, image: &str, mode: &str) -> bool {
        let found = CriContainer {
            id: "c://b".into(),
            state: RunState::Created,
            restart_count: 1,
            started: Time::default(),
            spec_hash: Some(plain_hash("app", image)),
            environment: Some(vec![format!("MODE={mode}")]),
        };
        let write = opening(&self.view(), &[("app".into(), found)].into(), Time::default());
        let Some(Verb::Patch { patch, .. }) = write.map(|write| write.verb) else { return false };
        refit_api::merge::strategic(&mut self.pod, &patch).unwrap();
        true
    }
}

#[test]
fn a_container_is_replaced_once_it_has_exited_and_the_next_run_exists() {
    use RunState::{Created, Exited, Running, Unknown};
    let pod = Node::being_updated(Some("web:2"), "blue").view();
    let outgoing = refit_inplace_update::outgoing(&pod.pod);
    for (states, is_replaced) in [
        (&[Running][..], false),
        (&[Exited], false),
        (&[Exited, Created], true),
        (&[Exited, Running], true),
        (&[Unknown, Running], false),
        (&[Exited, Exited, Running], false),
    ] {
        let run = |(state, restart_count): (&RunState, u32)| ContainerRun {
            name: "app".into(),
            id: format!("c://{restart_count}"),
            state: *state,
            restart_count,
        };
        let runs: Vec<_> = states.iter().zip(0..).map(run).collect();
        assert_eq!(successor(&outgoing[0], &runs).is_some(), is_replaced, "{states:?}");
    }
}

#[test]
fn a_restart_of_the_old_spec_after_a_crash_opens_no_gate() {
    assert!(!Node::being_updated(Some("web:2"), "blue").opens_for("web:1", "blue"));
    assert!(!Node::being_updated(Some("web:2"), "green").opens_for("web:2", "blue"));
    assert!(!Node::being_updated(None, "green").opens_for("", "blue"));
}

#[test]
fn one_write_opens_the_gate_and_reports_the_successor() {
    for (image, mode) in [(Some("web:2"), "blue"), (None, "green")] {
        let mut node = Node::being_updated(image, mode);
        assert!(node.opens_for(image.unwrap_or_default(), mode));
        let pod = node.view().pod;
        assert!(pod.in_place_ready == Some(true) && refit_inplace_update::unreported(&pod).is_some());
        node.start("b", mode);
        node.reconcile();
        let pod = node.view().pod;
        assert!(pod.update.is_none() && pod.statuses[0].daemon_confirms_image && node.is_confirmed());
        assert_eq!(node.writes, 1, "only the first report is a write of its own");
    }
}
