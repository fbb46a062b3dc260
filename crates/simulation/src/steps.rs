//! Sets the scene of a history, takes its steps, and clears up after them.

use std::sync::Arc;
use std::time::Duration;

use refit_api::keys;
use refit_model::patch::{items, strategic};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api_server::{self, WriteFaults};
use crate::edits::{self, Edit};
use crate::history::{Mishap, NodeEvent, Step};
use crate::manager::Role;
use crate::store::{Actor, Kind, Object, text};
use crate::united::{self, as_set};
use crate::workload::NAME;
use crate::world::{Shared, World};
use crate::{Workload, clock, companions, pod, restart};

pub(crate) fn set_up(world: &mut World, nodes: Option<Vec<Value>>) {
    let history = world.history.clone();
    for node in nodes.unwrap_or_else(|| (0..history.nodes).map(new_node).collect()) {
        world.create(Actor::Outside, Kind::Node, node);
    }
    let class =
        json!({"metadata": {"name": "standard"}, "provisioner": "model", "allowVolumeExpansion": true});
    world.create(Actor::Outside, Kind::Class, class);
    world.create(Actor::Outside, Kind::Namespace, json!({"metadata": {"name": refit_model::NAMESPACE}}));
    let bystander = |name: &str| json!({"metadata": {"name": name, "labels": {"bystander": "true"}}});
    world.create(Actor::Outside, Kind::Claim, bystander("data-web-9"));
    world.create(Actor::Outside, Kind::Revision, bystander("web-other"));
    world.create(Actor::Outside, Kind::Pod, stranger("web-9"));
    if history.pulls_images() {
        let mut job = bystander("web-other-app");
        job["spec"] = json!({"image": "other:1"});
        job["status"] = json!({"completionTime": clock::now()});
        world.create(Actor::Outside, Kind::PullJob, job);
    }
    if !history.has(Kind::Budget) {
        let mut rival = stranger("web-8");
        let owner =
            json!({"apiVersion": "v1", "kind": "Rival", "name": NAME, "uid": "rival", "controller": true});
        strategic(&mut rival, &json!({"metadata": {"labels": {"app": NAME}, "ownerReferences": [owner]}}));
        world.create(Actor::Outside, Kind::Pod, rival);
    }
    let top = history.top();
    for (kind, object) in history.companions.into_iter().chain([(top, history.set)]) {
        world.create(Actor::Outside, kind, object);
    }
}

fn new_node(number: usize) -> Value {
    json!({"metadata": {"name": format!("n{number}"), "labels": {"pool": if number == 1 { "b" } else { "a" }}}})
}

fn stranger(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "other", "bystander": "true"}},
        "spec": {"nodeName": "n0", "containers": [{"name": "app", "image": "other:1"}]},
    })
}

pub(crate) fn take(shared: &Shared, step: &Step) {
    let world = &mut *shared.lock();
    world.note(|| format!("=== {step:?}"));
    match *step {
        Step::Edit(kind, ref edit) => apply(world, kind, edit),
        Step::Recreate { orphans } => recreate(world, orphans),
        Step::WorkloadDeleted(number) => {
            let chosen = world.store.all(Kind::Set).cycle().nth(number).cloned();
            chosen.into_iter().for_each(|set| world.remove(Actor::Outside, Kind::Set, &set));
        }
        Step::Pod(number, mishap) => {
            nth_pod(world, number).into_iter().for_each(|pod| befall(shared, world, &pod, mishap))
        }
        Step::Resubmit(kind) => {
            world.store.get(kind, NAME).into_iter().for_each(|job| world.remove(Actor::Outside, kind, &job));
            let first = world.history.companions.get(&kind).cloned();
            first.into_iter().for_each(|job| _ = world.create(Actor::Outside, kind, job));
        }
        Step::Restart(number, ref settings) => {
            nth_pod(world, number).into_iter().for_each(|pod| restart::request(world, &pod, settings))
        }
        Step::RestartCancelled(number) => {
            let chosen = world.store.all(Kind::Restart).cycle().nth(number).cloned();
            chosen.into_iter().for_each(|request| _ = world.delete(Actor::Outside, Kind::Restart, &request));
        }
        Step::Node(number, event) => change_node(world, number, event),
        Step::Writes { after, times, fault } => world.faults.arm(after, times, fault),
        Step::Outage(seconds) => world.outage_until = Instant::now() + Duration::from_secs(seconds),
        Step::Watch { of_standby, kind, fault } => {
            if let Some(id) = world.manager(if of_standby { Role::Standby } else { Role::Leader }) {
                world.managers[id].feeds[kind as usize].suffer(fault);
                world.bells.watches[kind as usize].notify_waiters();
            }
        }
        Step::Nothing => {}
        Step::KillLeader => world.manager(Role::Leader).into_iter().for_each(|id| world.kill(id)),
        Step::ClockJumps(seconds) => {
            world.clock_jumped_at = Some(Instant::now());
            clock::jump(seconds);
        }
    }
}

fn nth_pod(world: &World, number: usize) -> Option<Arc<Object>> {
    let pods = world.store.all(Kind::Pod).filter(|pod| !pod.is_bystander() && pod::is_active(pod));
    pods.cycle().nth(number).cloned()
}

/// Makes the edit, unless admission would refuse it.
pub(crate) fn apply(world: &mut World, kind: Kind, edit: &Edit) {
    let Some(old) = world.store.get(kind, NAME) else { return };
    let mut new = old.json.clone();
    edit.apply(&mut new);
    let is_admitted = match kind == world.history.top() {
        true => world.history.admits(&new, Some(&old)),
        false => companions::admits(kind, &new, Some(&old)),
    };
    if is_admitted {
        world.update(Actor::Outside, kind, &old, new);
    }
}

/// The manifest from which a user would create the set as it is now.
pub(crate) fn manifest(set: &Object) -> Value {
    let mut manifest = json!({"apiVersion": set["apiVersion"], "kind": set["kind"], "metadata": {"name": NAME}, "spec": set["spec"]});
    Edit::of("scaleStrategy/podsToDelete", Value::Null).apply(&mut manifest);
    manifest
}

fn recreate(world: &mut World, orphans: bool) {
    let (set, top) = (world.set(), world.history.top());
    let dependents = [Kind::Set, Kind::Pod, Kind::Claim, Kind::Revision, Kind::PullJob];
    for kind in dependents.into_iter().filter(|_| orphans) {
        for object in world.store.copies(kind).iter().filter(|object| !object.owners().is_empty()) {
            let release = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": set.uid()}]}});
            world.edit(Actor::Collector, kind, object, |object| strategic(object, &release));
        }
    }
    world.remove(Actor::Outside, top, &set);
    world.create(Actor::Outside, top, manifest(&set));
}

fn befall(shared: &Shared, world: &mut World, pod: &Arc<Object>, mishap: Mishap) {
    let workload = world.history.workload;
    let mut patch = |patch| world.edit(Actor::Outside, Kind::Pod, pod, |pod| strategic(pod, &patch));
    match mishap {
        Mishap::Fails => patch(json!({"status": {"phase": "Failed"}})),
        Mishap::MarkedForDeletion if workload == Workload::DaemonSet => {}
        Mishap::MarkedForDeletion => patch(json!({"metadata": {"labels": {keys::SPECIFIED_DELETE: "true"}}})),
        Mishap::Relabelled => patch(json!({"metadata": {"labels": {"app": "debugged"}}})),
        Mishap::Deleted => _ = world.delete(Actor::Outside, Kind::Pod, pod),
        Mishap::Evicted => {
            _ = tokio::spawn(api_server::evict(shared.clone(), pod.name().into(), pod.uid().into()))
        }
        Mishap::Vanishes => world.remove(Actor::Outside, Kind::Pod, pod),
        Mishap::Supplanted => {
            world.remove(Actor::Outside, Kind::Pod, pod);
            let mut stranger = stranger(pod.name());
            stranger["metadata"]["labels"]["bystander"] = "for a while".into();
            world.create(Actor::Outside, Kind::Pod, stranger);
        }
        Mishap::Unready | Mishap::Recovers => probe(world, pod, mishap == Mishap::Recovers),
        Mishap::Crashes => world.edit(Actor::Outside, Kind::Pod, pod, crash),
        Mishap::ListedForDeletion if workload == Workload::CloneSet => {
            apply(world, Kind::Set, &Edit::of("scaleStrategy/podsToDelete", json!([pod.name()])));
        }
        Mishap::ListedForDeletion => {}
    }
}

fn running_containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let statuses = pod.pointer_mut("/status/containerStatuses").and_then(Value::as_array_mut);
    statuses.into_iter().flatten().filter(|status| status["state"]["running"].is_object())
}

fn turn_unready(pod: &mut Value) {
    let unready = |kind| json!({"type": kind, "status": "False", "lastTransitionTime": clock::now()});
    strategic(pod, &json!({"status": {"conditions": [unready("Ready"), unready("ContainersReady")]}}));
}

fn probe(world: &mut World, pod: &Arc<Object>, reconciles: bool) {
    world.edit(Actor::Outside, Kind::Pod, pod, |pod| {
        running_containers(pod).for_each(|status| {
            status["ready"] = (reconciles && !text(&status["image"]).ends_with(":broken")).into()
        });
        if !reconciles {
            turn_unready(pod);
        }
    });
}

pub(crate) fn crash(pod: &mut Value) {
    for status in running_containers(pod) {
        let restarts = status["restartCount"].as_i64().unwrap_or(0) + 1;
        status["restartCount"] = restarts.into();
        status["containerID"] = format!("model://{restarts}").into();
        status["state"]["running"]["startedAt"] = json!(clock::now());
    }
    turn_unready(pod);
}

fn change_node(world: &mut World, number: usize, event: NodeEvent) {
    let name = format!("n{number}");
    let Some(node) = world.store.get(Kind::Node, &name) else {
        world.create(Actor::Outside, Kind::Node, new_node(number));
        return;
    };
    let mut pods = world.store.copies(Kind::Pod);
    pods.retain(|pod| pod["spec"]["nodeName"] == name && !pod.is_bystander());
    let mut patch =
        |patch| world.edit(Actor::Outside, Kind::Node, &node, |node| json_patch::merge(node, &patch));
    match event {
        NodeEvent::ChangesPool => patch(
            json!({"metadata": {"labels": {"pool": if node.label("pool") == Some("a") { "b" } else { "a" }}}}),
        ),
        NodeEvent::Tainted(effect) => patch(
            json!({"spec": {"taints": effect.map(|effect| [json!({"key": "trouble", "effect": effect})])}}),
        ),
        NodeEvent::LeavesOrJoins if world.store.all(Kind::Node).count() > 1 => {
            world.remove(Actor::Outside, Kind::Node, &node);
            pods.iter().for_each(|pod| _ = world.delete(Actor::Collector, Kind::Pod, pod));
        }
        NodeEvent::LeavesOrJoins => {}
        NodeEvent::FailsOrRecovers if world.failed_nodes.remove(&name) => world.bells.cluster.notify_one(),
        NodeEvent::FailsOrRecovers => {
            world.failed_nodes.insert(name);
            pods.iter().for_each(|pod| world.edit(Actor::Outside, Kind::Pod, pod, turn_unready));
        }
    }
}

/// Ends every fault, and removes the pods that only a user can.
pub(crate) fn heal(world: &mut World) {
    world.note(|| "=== The faults end".into());
    world.faults = WriteFaults::default();
    world.failed_nodes.clear();
    world.bells.cluster.notify_one();
    world.managers.iter_mut().flat_map(|manager| &mut manager.feeds).for_each(|feed| feed.heal());
    for node in
        world.store.copies(Kind::Node).iter().filter(|node| !items(&node["spec"]["taints"]).is_empty())
    {
        world.edit(Actor::Outside, Kind::Node, node, |node| node["spec"] = json!({}));
    }
    if world.history.top() == Kind::United || world.history.has(Kind::Spread) {
        restore_pools(world);
    }
    for pod in world.store.copies(Kind::Pod).iter().filter(|pod| pod.label("bystander") != Some("true")) {
        let is_abandoned = pod.controller().is_none() && world.history.workload == Workload::CloneSet;
        if !pod.is_selected() || is_abandoned {
            world.remove(Actor::Outside, Kind::Pod, pod);
        } else {
            probe(world, pod, true);
        }
    }
}

/// Deletes the pods that a SidecarSet leaves alone: those without its sidecar, or with other arguments for it.
pub(crate) fn replace_pods_beyond_upgrade(world: &mut World) {
    let Some(set) = world.store.get(Kind::Sidecars, NAME) else { return };
    let is_upgradable = |container: &Value| {
        pod::is_sidecar(container) && container["args"] == set["spec"]["containers"][0]["args"]
    };
    for pod in world.store.copies(Kind::Pod).iter().filter(|pod| !pod.is_bystander()) {
        if !items(&pod["spec"]["containers"]).iter().any(is_upgradable) {
            world.delete(Actor::Outside, Kind::Pod, pod);
        }
    }
}

/// Gives each subset a node again.
fn restore_pools(world: &mut World) {
    for fresh in [0, 1].map(new_node) {
        match world.store.get(Kind::Node, text(&fresh["metadata"]["name"])) {
            Some(node) => {
                world.edit(Actor::Outside, Kind::Node, &node, |node| json_patch::merge(node, &fresh))
            }
            None => _ = world.create(Actor::Outside, Kind::Node, fresh),
        }
    }
}

/// What must be undone before a rollout can finish. A broken image goes back to the last one that worked.
pub(crate) fn last_edit(world: &World) -> Edit {
    let (workload, top, kind) = (world.history.workload, world.set(), world.history.top());
    let set = as_set(workload, &top);
    let image =
        |top: &Object| as_set(workload, top)["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    let works = |image: &Value| !matches!(text(image), "web:broken" | "web:missing");
    let mut edit = Edit::default();
    if !works(&image(&top)) {
        let earlier = world.store.changes_since(0).iter().rev().filter(|change| change.kind == kind);
        edit = edit.and(edits::IMAGE, earlier.map(|change| image(change.object())).find(works).into());
    }
    for field in ["partition", "paused", "selector"] {
        let value = &workload.rolling(set)[field];
        if !(value.is_null() || *value == 0 || *value == false) {
            edit = edit.and(format!("{}/{field}", workload.rolling_path()), Value::Null);
        }
    }
    if set["spec"]["updateStrategy"]["type"] == "OnDelete" {
        edit = edit.and("updateStrategy/type", Value::Null);
    }
    let policy = edits::policy_path(workload);
    if set["spec"].pointer(&format!("/{policy}")).is_some_and(|policy| policy == "InPlaceOnly") {
        edit = edit.and(policy, json!("InPlaceIfPossible"));
    }
    let to_top = |edit: Edit| match kind {
        Kind::United => united::lift(workload, &edit).and(united::PARTITIONS, Value::Null),
        _ => edit,
    };
    let mut edited = top.json.clone();
    to_top(edit.clone()).apply(&mut edited);
    // OnDelete admits settings that a rolling update does not.
    if !world.history.admits(&edited, Some(&top)) {
        edit = edit.and("updateStrategy", Value::Null);
    }
    to_top(edit)
}

impl World {
    pub(crate) fn set(&self) -> Arc<Object> {
        self.store.get(self.history.top(), NAME).expect("the set is recreated as soon as it is deleted")
    }
}
