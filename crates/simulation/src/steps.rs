//! Creates a history's initial objects, carries out its steps, and ends its faults.

use std::sync::Arc;
use std::time::Duration;

use refit_api::json::items;
use refit_api::keys;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api_server::{self, WatchFaults, WriteFaults};
use crate::companions::Companion;
use crate::edits::{self, SpecEdit, strategic};
use crate::history::{HistoryStep, NodeEvent, PodEvent};
use crate::kinds::broadcast::is_job_pod;
use crate::kinds::{self, ObjectKind};
use crate::manager::Role;
use crate::store::{Actor, StoredObject, text};
use crate::united::{self, as_set};
use crate::workload::NAME;
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{Promise, SetKind, Violation, clock, pod, restart, staged};

pub(crate) fn set_up(world: &mut SimulatedWorld, nodes: Option<Vec<Value>>) {
    let history = world.history.clone();
    for node in nodes.unwrap_or_else(|| (0..history.nodes).map(new_node).collect()) {
        world.create(Actor::Outside, kinds::NODE, node);
    }
    let class =
        json!({"metadata": {"name": "standard"}, "provisioner": "model", "allowVolumeExpansion": true});
    world.create(Actor::Outside, kinds::STORAGE_CLASS, class);
    world.create(Actor::Outside, kinds::NAMESPACE, json!({"metadata": {"name": refit_model::NAMESPACE}}));
    let bystander = |name: &str| json!({"metadata": {"name": name, "labels": {"bystander": "true"}}});
    world.create(Actor::Outside, kinds::PVC, bystander("data-web-9"));
    world.create(Actor::Outside, kinds::REVISION, bystander("web-other"));
    world.create(Actor::Outside, kinds::POD, unrelated_pod("web-9"));
    if history.pulls_images() {
        let mut job = bystander("web-other-app");
        job["spec"] = json!({"image": "other:1"});
        job["status"] = json!({"completionTime": clock::now()});
        world.create(Actor::Outside, kinds::PULL_JOB, job);
    }
    if !history.has(kinds::BUDGET) {
        let mut of_other_owner = unrelated_pod("web-8");
        let owner =
            json!({"apiVersion": "v1", "kind": "Rival", "name": NAME, "uid": "rival", "controller": true});
        strategic(
            &mut of_other_owner,
            &json!({"metadata": {"labels": {"app": NAME}, "ownerReferences": [owner]}}),
        );
        world.create(Actor::Outside, kinds::POD, of_other_owner);
    }
    let root = history.root_kind();
    for (kind, object) in history.companions.into_iter().chain([(root, history.set)]) {
        world.create(Actor::Outside, kind, object);
    }
    crate::restart_causes::set_up(world);
}

fn new_node(number: usize) -> Value {
    json!({"metadata": {"name": format!("n{number}"), "labels": {"pool": if number == 1 { "b" } else { "a" }}}})
}

fn unrelated_pod(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "other", "bystander": "true"}},
        "spec": {"nodeName": "n0", "containers": [{"name": "app", "image": "other:1"}]},
    })
}

pub(crate) fn take(shared: &SharedWorld, step: &HistoryStep) {
    let world = &mut *shared.lock();
    world.note(|| format!("=== {step:?}"));
    match *step {
        HistoryStep::Edit(kind, ref edit) => apply(world, kind, edit),
        HistoryStep::Recreate { orphans } => recreate(world, orphans),
        HistoryStep::WorkloadDeleted(number) => {
            let chosen = world.store.all(kinds::SET).cycle().nth(number).cloned();
            chosen.into_iter().for_each(|set| world.remove(Actor::Outside, kinds::SET, &set));
        }
        HistoryStep::Pod(number, event) => {
            nth_pod(world, number).into_iter().for_each(|pod| change_pod(shared, world, &pod, event))
        }
        HistoryStep::Resubmit(kind) => {
            world.store.get(kind, NAME).into_iter().for_each(|job| world.remove(Actor::Outside, kind, &job));
            let first = world.history.companions.get(&kind).cloned();
            first.into_iter().for_each(|job| _ = world.create(Actor::Outside, kind, job));
        }
        HistoryStep::Restart(number, ref settings) => {
            let pod = nth_pod(world, number).filter(|pod| !is_job_pod(pod));
            pod.into_iter().for_each(|pod| restart::request(world, &pod, settings))
        }
        HistoryStep::RestartCancelled(number) => {
            let chosen = world.store.all(kinds::RECREATE_REQUEST).cycle().nth(number).cloned();
            chosen
                .into_iter()
                .for_each(|request| _ = world.delete(Actor::Outside, kinds::RECREATE_REQUEST, &request));
        }
        HistoryStep::RestartAll(cause) => crate::restart_causes::change(world, cause),
        HistoryStep::Staged(step) => staged::take(world, step),
        HistoryStep::Node(number, event) => change_node(world, number, event),
        HistoryStep::Writes { after, times, fault } => world.faults.arm(after, times, fault),
        HistoryStep::Outage(seconds) => world.outage_until = Instant::now() + Duration::from_secs(seconds),
        HistoryStep::Watch { of_standby, kind, fault } => {
            if let Some(id) = world.manager(if of_standby { Role::Standby } else { Role::Leader }) {
                world.managers[id].watch_faults.entry(kind).or_default().add(fault);
                world.wake_watches(kind);
            }
        }
        HistoryStep::Refuses(step, seconds) => {
            world.refusals.push((step, Instant::now() + Duration::from_secs(seconds)))
        }
        HistoryStep::Restore(seconds) => world.restore(Duration::from_secs(seconds)),
        HistoryStep::ExpectReady(least) => {
            let ready =
                world.store.all(kinds::POD).filter(|it| !it.is_bystander() && pod::is_ready(it)).count();
            if ready < least {
                let message = format!("{ready} pods are ready instead of {least}");
                world.violation.get_or_insert(Violation::new(Promise::MaxUnavailable, message));
            }
        }
        HistoryStep::ExpectCreatedAtMost(kind, most) => {
            let changes = world.store.changes_since(0).iter();
            let created = changes
                .filter(|it| (it.actor, it.kind) == (Actor::Manager, kind) && it.before.is_none())
                .count();
            if created > most {
                let message = format!("{created} of {kind:?} were created instead of {most}");
                world.violation.get_or_insert(Violation::new(Promise::MaxPods, message));
            }
        }
        HistoryStep::Nothing => {}
        HistoryStep::KillLeader => world.manager(Role::Leader).into_iter().for_each(|id| world.kill(id)),
        HistoryStep::ClockJumps(seconds) => {
            world.clock_jumped_at = Some(Instant::now());
            clock::jump(seconds);
        }
    }
}

fn nth_pod(world: &SimulatedWorld, number: usize) -> Option<Arc<StoredObject>> {
    let pods = world.store.all(kinds::POD).filter(|pod| !pod.is_bystander() && pod::is_active(pod));
    pods.cycle().nth(number).cloned()
}

/// Makes the edit, unless admission would refuse it.
pub(crate) fn apply(world: &mut SimulatedWorld, kind: ObjectKind, edit: &SpecEdit) {
    let Some(old) = world.store.get(kind, NAME) else { return };
    let mut new = old.json.clone();
    edit.apply(&mut new);
    let is_admitted = match kind == world.history.root_kind() {
        true => world.history.admits(&new, Some(&old)),
        false => Companion::of(kind).admits(&new, Some(&old)),
    };
    if is_admitted {
        world.update(Actor::Outside, kind, &old, new);
    }
}

/// Returns the manifest from which a user would create the set as it is now.
pub(crate) fn manifest(set: &StoredObject) -> Value {
    let mut manifest = json!({"apiVersion": set["apiVersion"], "kind": set["kind"], "metadata": {"name": NAME}, "spec": set["spec"]});
    SpecEdit::of("scaleStrategy/podsToDelete", Value::Null).apply(&mut manifest);
    manifest
}

fn recreate(world: &mut SimulatedWorld, orphans: bool) {
    let (set, root) = (world.set(), world.history.root_kind());
    if orphans {
        world.orphan_dependents(&set);
    }
    world.remove(Actor::Outside, root, &set);
    world.create(Actor::Outside, root, manifest(&set));
}

fn change_pod(shared: &SharedWorld, world: &mut SimulatedWorld, pod: &Arc<StoredObject>, event: PodEvent) {
    let workload = world.history.workload;
    let mut patch = |patch| world.edit(Actor::Outside, kinds::POD, pod, |pod| strategic(pod, &patch));
    match event {
        PodEvent::Fails => patch(json!({"status": {"phase": "Failed"}})),
        PodEvent::MarkedForDeletion if workload == SetKind::DaemonSet => {}
        PodEvent::MarkedForDeletion => {
            patch(json!({"metadata": {"labels": {keys::SPECIFIED_DELETE: "true"}}}))
        }
        PodEvent::Relabelled => patch(json!({"metadata": {"labels": {"app": "debugged"}}})),
        PodEvent::Deleted => _ = world.delete(Actor::Outside, kinds::POD, pod),
        PodEvent::Evicted => {
            _ = tokio::spawn(api_server::evict(shared.clone(), pod.name().into(), pod.uid().into()))
        }
        PodEvent::Vanishes => world.remove(Actor::Outside, kinds::POD, pod),
        PodEvent::NameTaken => {
            world.remove(Actor::Outside, kinds::POD, pod);
            let mut unrelated_pod = unrelated_pod(pod.name());
            unrelated_pod["metadata"]["labels"]["bystander"] = "for a while".into();
            world.create(Actor::Outside, kinds::POD, unrelated_pod);
        }
        PodEvent::Unready | PodEvent::Recovers => probe(world, pod, event == PodEvent::Recovers),
        PodEvent::Crashes => world.edit(Actor::Outside, kinds::POD, pod, crash),
        PodEvent::ListedForDeletion if workload == SetKind::CloneSet => {
            apply(world, kinds::SET, &SpecEdit::of("scaleStrategy/podsToDelete", json!([pod.name()])));
        }
        PodEvent::ListedForDeletion => {}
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

pub(crate) fn probe(world: &mut SimulatedWorld, pod: &Arc<StoredObject>, succeeds: bool) {
    world.edit(Actor::Outside, kinds::POD, pod, |pod| {
        running_containers(pod).for_each(|status| {
            status["ready"] = (succeeds && !text(&status["image"]).ends_with(":broken")).into()
        });
        if !succeeds {
            turn_unready(pod);
        }
    });
}

pub(crate) fn crash(pod: &mut Value) {
    // A kubelet that has acknowledged a spec starts no container from an older one. Its next step replaces those.
    let is_acknowledged = pod["status"]["observedGeneration"] == pod["metadata"]["generation"];
    let containers = pod["spec"]["containers"].clone();
    let is_outdated = |status: &Value| {
        let mut containers = items(&containers).iter();
        containers
            .any(|it| it["name"] == status["name"] && it["image"] != status[refit_model::kubelet::MADE_FROM])
    };
    for status in running_containers(pod).filter(|status| !(is_acknowledged && is_outdated(status))) {
        let restarts = status["restartCount"].as_i64().unwrap_or(0) + 1;
        status["restartCount"] = restarts.into();
        status["containerID"] =
            format!("model://{}-{restarts}", status["name"].as_str().unwrap_or_default()).into();
        status["state"]["running"]["startedAt"] = json!(clock::now());
    }
    turn_unready(pod);
}

fn change_node(world: &mut SimulatedWorld, number: usize, event: NodeEvent) {
    let name = format!("n{number}");
    let Some(node) = world.store.get(kinds::NODE, &name) else {
        world.create(Actor::Outside, kinds::NODE, new_node(number));
        return;
    };
    let mut pods = world.store.copies(kinds::POD);
    pods.retain(|pod| pod["spec"]["nodeName"] == name && !pod.is_bystander());
    let mut patch =
        |patch| world.edit(Actor::Outside, kinds::NODE, &node, |node| json_patch::merge(node, &patch));
    match event {
        NodeEvent::ChangesPool => patch(
            json!({"metadata": {"labels": {"pool": if node.label("pool") == Some("a") { "b" } else { "a" }}}}),
        ),
        NodeEvent::Tainted(effect) => patch(
            json!({"spec": {"taints": effect.map(|effect| [json!({"key": "trouble", "effect": effect})])}}),
        ),
        NodeEvent::LeavesOrJoins if world.store.all(kinds::NODE).count() > 1 => {
            world.remove(Actor::Outside, kinds::NODE, &node);
            pods.iter().for_each(|pod| _ = world.delete(Actor::Collector, kinds::POD, pod));
        }
        NodeEvent::LeavesOrJoins => {}
        NodeEvent::FailsOrRecovers if world.failed_nodes.remove(&name) => {
            staged::report_node(world, &name, true);
            world.notifiers.cluster.notify_one()
        }
        NodeEvent::FailsOrRecovers => {
            pods.iter().for_each(|pod| world.edit(Actor::Outside, kinds::POD, pod, turn_unready));
            staged::report_node(world, &name, false);
            world.failed_nodes.insert(name);
        }
    }
}

/// Ends every fault, and removes the pods that no controller would remove.
pub(crate) fn heal(world: &mut SimulatedWorld) {
    world.note(|| "=== The faults end".into());
    world.faults = WriteFaults::default();
    staged::heal(world);
    world.refusals.clear();
    world.failed_nodes.clear();
    world.notifiers.cluster.notify_one();
    world
        .managers
        .iter_mut()
        .flat_map(|manager| manager.watch_faults.values_mut())
        .for_each(WatchFaults::heal);
    for node in
        world.store.copies(kinds::NODE).iter().filter(|node| !items(&node["spec"]["taints"]).is_empty())
    {
        world.edit(Actor::Outside, kinds::NODE, node, |node| node["spec"] = json!({}));
    }
    if world.history.root_kind() == kinds::UNITED || world.history.has(kinds::SPREAD) {
        restore_pools(world);
    }
    for pod in world.store.copies(kinds::POD).iter().filter(|pod| pod.label("bystander") != Some("true")) {
        let is_abandoned = pod.controller().is_none() && world.history.workload == SetKind::CloneSet;
        if is_job_pod(pod) {
            continue;
        } else if !pod.is_selected() || is_abandoned {
            world.remove(Actor::Outside, kinds::POD, pod);
        } else {
            probe(world, pod, true);
        }
    }
}

/// Deletes the pods that a SidecarSet leaves alone: those without its sidecar, or with other arguments for the sidecar.
pub(crate) fn replace_pods_beyond_upgrade(world: &mut SimulatedWorld) {
    let Some(set) = world.store.get(kinds::SIDECAR_SET, NAME) else { return };
    let is_upgradable = |container: &Value| {
        pod::is_sidecar(container) && container["args"] == set["spec"]["containers"][0]["args"]
    };
    for pod in world.store.copies(kinds::POD).iter().filter(|pod| !pod.is_bystander() && !is_job_pod(pod)) {
        if !items(&pod["spec"]["containers"]).iter().any(is_upgradable) {
            world.delete(Actor::Outside, kinds::POD, pod);
        }
    }
}

/// Gives each subset a node again.
fn restore_pools(world: &mut SimulatedWorld) {
    for fresh in [0, 1].map(new_node) {
        match world.store.get(kinds::NODE, text(&fresh["metadata"]["name"])) {
            Some(node) => {
                world.edit(Actor::Outside, kinds::NODE, &node, |node| json_patch::merge(node, &fresh))
            }
            None => _ = world.create(Actor::Outside, kinds::NODE, fresh),
        }
    }
}

/// Returns the edit that lets a rollout finish. It lifts pauses and partitions, and replaces a broken image by the
/// last image that worked.
pub(crate) fn last_edit(world: &SimulatedWorld) -> SpecEdit {
    let (workload, root, kind) = (world.history.workload, world.set(), world.history.root_kind());
    let set = as_set(workload, &root);
    let image = |root: &StoredObject| {
        as_set(workload, root)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    let works = |image: &Value| !staged::BAD_IMAGES.contains(&text(image));
    let mut edit = SpecEdit::default();
    if !works(&image(&root)) {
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
    let to_root = |edit: SpecEdit| match kind {
        kinds::UNITED => united::lift(workload, &edit).and(united::PARTITIONS, Value::Null),
        _ => edit,
    };
    let mut edited = root.json.clone();
    to_root(edit.clone()).apply(&mut edited);
    // OnDelete admits settings that a rolling update does not.
    if !world.history.admits(&edited, Some(&root)) {
        edit = edit.and("updateStrategy", Value::Null);
    }
    to_root(edit)
}

impl SimulatedWorld {
    /// Returns the current state of [`ClusterHistory::set`](crate::ClusterHistory::set).
    pub(crate) fn set(&self) -> Arc<StoredObject> {
        self.store.get(self.history.root_kind(), NAME).expect("the set is recreated as soon as it is deleted")
    }
}
