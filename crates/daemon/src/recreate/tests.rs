use std::sync::Arc;

use refit_api::Time;
use refit_api::containerrecreaterequest::Phase::*;
use refit_api::containerrecreaterequest::{
    self as api, ContainerSnapshot, ContainerState, POD_UID, Phase, Status,
};
use refit_cache::View;
use serde_json::json;

use super::{RecreateRequest, plan};
use crate::cri::{CriContainer, RunState};

/// A request for the containers `a` and `b`, whose IDs are their name and restart count.
struct Node {
    spec: api::ContainerRecreateRequest,
    status: Status,
    containers: plan::Containers,
    now: Time,
    stopped: Vec<String>,
}

impl Node {
    fn new(edit: impl FnOnce(&mut api::ContainerRecreateRequest)) -> Self {
        let listed = |name: &str| api::ContainerToRecreate {
            name: name.into(),
            id: format!("{name}0"),
            restart_count: 0,
        };
        let mut spec =
            api::ContainerRecreateRequest { containers: ["a", "b"].map(listed).into(), ..Default::default() };
        spec.unready_since = Some(Time::default());
        edit(&mut spec);
        let (status, containers, now, stopped) = Default::default();
        let mut node = Node { spec, status, containers, now, stopped };
        node.start("a");
        node.start("b");
        node
    }

    fn start(&mut self, name: &str) {
        let restart_count = self.containers.get(name).map_or(0, |old| old.restart_count + 1);
        let (id, state, started) = (format!("{name}{restart_count}"), RunState::Running, self.now);
        let container =
            CriContainer { id, state, restart_count, started, spec_hash: None, environment: None };
        self.containers.insert(name.into(), container);
    }

    fn start_ready(&mut self, name: &str) {
        self.start(name);
        let container_id = self.containers[name].id.clone();
        self.spec.snapshot.push(ContainerSnapshot {
            container_id,
            ready: true,
            ..ContainerSnapshot::default()
        });
    }

    /// Makes one write or one stop. The daemon remembers nothing, so it may as well be killed after each.
    fn reconcile(&mut self) {
        if self.status.is_completed() {
            return;
        }
        let step = plan::step(&self.spec, &self.status, &self.containers, self.now);
        if step.status != self.status {
            self.status = step.status;
        } else if let Some((name, id)) = step.stop {
            self.containers.get_mut(&name).unwrap().state = RunState::Exited;
            self.stopped.push(id);
        }
    }

    fn settle(&mut self) -> Vec<Phase> {
        (0..10).for_each(|_| self.reconcile());
        self.status.container_recreate_states.iter().map(|state| state.phase).collect()
    }
}

#[test]
fn containers_are_stopped_in_order_and_succeed_once_their_replacements_are_ready() {
    let mut node = Node::new(|_| {});
    assert_eq!(node.settle(), [Recreating, Recreating]);
    node.start_ready("a");
    node.start("b");
    assert_eq!(node.settle(), [Succeeded, Recreating]);
    node.start_ready("b");
    assert_eq!(node.settle(), [Succeeded, Succeeded]);
    assert_eq!(node.stopped, ["a0", "b0"]);
    assert!(
        node.status.is_completed() && node.status.container_recreate_states.iter().all(|it| it.is_killed)
    );
}

#[test]
fn an_ordered_request_waits_for_each_container_to_have_run_long_enough() {
    let mut node = Node::new(|spec| (spec.is_ordered, spec.min_started_seconds) = (true, 5));
    assert_eq!(node.settle(), [Recreating, Pending]);
    node.start_ready("a");
    assert_eq!(node.settle(), [Recreating, Pending]);
    node.now = Time::from_seconds(5);
    assert_eq!(node.settle(), [Succeeded, Recreating]);
}

#[test]
fn a_container_that_restarted_by_itself_is_stopped_only_by_force() {
    for (is_forced, stopped) in [(false, &["b0"][..]), (true, &["a1", "b0"])] {
        let mut node = Node::new(|spec| spec.is_forced = is_forced);
        node.start_ready("a");
        node.settle();
        assert_eq!(node.stopped, stopped);
    }
}

#[test]
fn no_container_is_stopped_twice_however_the_kubelet_and_the_daemon_interleave() {
    for schedule in 0..1 << 12 {
        let mut node = Node::new(|spec| (spec.is_forced, spec.is_ordered) = (true, schedule & 1 == 1));
        for turn in 1..40 {
            let exited = node.containers.iter().find(|(_, container)| container.state == RunState::Exited);
            match exited.map(|(name, _)| name.clone()) {
                Some(name) if turn >= 12 || schedule >> turn & 1 == 1 => node.start_ready(&name),
                _ => node.reconcile(),
            }
        }
        assert!(node.status.is_completed(), "{schedule}");
        assert_eq!(node.stopped, ["a0", "b0"], "{schedule}");
    }
}

#[test]
fn what_openkruises_daemon_has_stopped_is_not_stopped_again() {
    let mut node = Node::new(|spec| spec.is_forced = true);
    let killed =
        ContainerState { name: "a".into(), phase: Recreating, is_killed: true, ..Default::default() };
    node.status.container_recreate_states = vec![killed];
    node.start_ready("a");
    assert_eq!(node.settle(), [Succeeded, Recreating]);
    assert_eq!(node.stopped, ["b0"]);
}

#[test]
fn nothing_is_stopped_until_the_pod_has_been_unready_for_the_whole_period() {
    let mut node = Node::new(|spec| spec.unready_grace_seconds = 3);
    (node.spec.unready_since, node.now) = (Some(Time::from_seconds(10)), Time::from_millis(13_999));
    assert_eq!((node.settle(), node.status.phase), (vec![Pending, Pending], Recreating));
    node.now = Time::from_seconds(14);
    assert_eq!(node.settle(), [Recreating, Recreating]);
}

#[test]
fn an_absent_container_holds_up_those_after_it() {
    let mut node = Node::new(|_| {});
    node.containers.remove("a");
    assert_eq!(node.settle(), [Pending, Pending]);
}

#[test]
fn a_refused_stop_ends_the_request_unless_failures_are_ignored() {
    for (ignores, phases) in [(false, [Failed, Pending]), (true, [Failed, Recreating])] {
        let mut node = Node::new(|spec| spec.ignores_failures = ignores);
        node.reconcile();
        node.status = plan::stop_refused(&node.status, "a", "no");
        assert_eq!((node.settle(), node.status.is_completed()), (phases.into(), !ignores));
    }
}

#[test]
fn a_runtime_that_is_down_is_reported_once_and_forgotten_when_it_is_back() {
    let mut node = Node::new(|_| {});
    node.status = plan::runtime_failed(&node.status, "refused");
    assert!(node.status.phase == Pending && node.status.message.ends_with("refused"));
    assert_eq!(plan::runtime_failed(&node.status, "reset"), node.status);
    node.settle();
    assert_eq!(node.status.message, "");
}

#[test]
fn a_pod_has_one_request_at_a_time_and_the_running_one_keeps_its_turn() {
    let request = |name: &str, pod: &str, second: u8, phase: &str| {
        let created = Time::from_seconds(second.into());
        let object = json!({
            "metadata": {"name": name, "creationTimestamp": created, "labels": {POD_UID: pod}},
            "spec": {"podName": pod, "containers": [{"name": "a"}]},
            "status": {"phase": phase, "completionTime": (phase == "Completed").then_some(created)},
        });
        Arc::new(RecreateRequest::decode(&object.to_string()).unwrap())
    };
    let mut all = vec![
        request("done", "p", 0, "Completed"),
        request("elsewhere", "q", 9, ""),
        request("new", "p", 1, ""),
        request("older", "p", 2, "Pending"),
        request("newer", "p", 3, "Pending"),
        request("running", "p", 4, "Recreating"),
    ];
    for first in ["running", "older"] {
        let going = all[1..].iter().filter(|it| plan::queued(it, &all).is_none());
        assert_eq!(going.map(|it| &*it.meta.name).collect::<Vec<_>>(), ["elsewhere", first]);
        all.pop();
    }
    assert_eq!(plan::queued(&all[2], &all).unwrap().phase, Pending);
}

#[test]
fn nothing_is_stopped_without_the_managers_go_ahead_and_its_message_stays() {
    let mut node = Node::new(|spec| spec.unready_since = None);
    assert_eq!((node.settle(), node.status.phase), (vec![Pending, Pending], Pending));
    assert!(node.status.has_turn());
    node.status.message = "waiting for a budget".into();
    node.settle();
    assert_eq!((&*node.status.message, node.stopped.len()), ("waiting for a budget", 0));
    assert!(!plan::runtime_failed(&node.status, "refused").has_turn());
    node.spec.unready_since = Some(node.now);
    assert_eq!((node.settle(), &*node.status.message), (vec![Recreating, Recreating], ""));
}

#[test]
fn containers_that_restart_by_themselves_in_the_wait_need_no_go_ahead() {
    let mut node = Node::new(|spec| spec.unready_since = None);
    node.settle();
    node.start_ready("a");
    node.start_ready("b");
    node.settle();
    assert!(node.status.is_completed() && node.stopped.is_empty());
}

#[test]
fn a_request_that_began_without_a_go_ahead_keeps_its_progress_and_goes_on_with_one() {
    let mut node = Node::new(|spec| spec.is_ordered = true);
    node.settle();
    node.spec.unready_since = None;
    node.start_ready("a");
    assert_eq!((node.settle(), node.status.phase), (vec![Succeeded, Pending], Recreating));
    node.spec.unready_since = Some(node.now);
    node.settle();
    assert_eq!(node.stopped, ["a0", "b0"]);
}

#[test]
fn a_container_is_pending_until_its_stop_has_ended() {
    let mut node = Node::new(|_| {});
    node.reconcile();
    let first = &node.status.container_recreate_states[0];
    assert_eq!((first.phase, first.stopping()), (Pending, Some("a0")));
    node.reconcile();
    node.reconcile();
    let first = &node.status.container_recreate_states[0];
    assert_eq!((first.phase, first.is_killed), (Recreating, true));
}
