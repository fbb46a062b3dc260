//! Models the scheduler, the kubelets, the volume driver, the garbage collector and a user's hook controller.
//! Each of them acts after a random delay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use refit_api::json::items;
use refit_api::keys;
use refit_model::kubelet;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::edits::{HOOK_PREFIX, pick, strategic};
use crate::kinds::{self, broadcast};
use crate::store::{Actor, StoredObject, text};
use crate::workload::NAME;
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{SetKind, clock, daemons, pod};

pub(crate) const SCHEDULED: &str = "PodScheduled";

pub(crate) async fn run(shared: SharedWorld) {
    let notifiers = shared.lock().notifiers.clone();
    // This maps a pod's UID to the sequence number of the state in which its kubelet had nothing to do.
    let mut settled = BTreeMap::new();
    loop {
        notifiers.cluster.notified().await;
        let pause = {
            let rng = &mut shared.lock().rng;
            let longest = pick(rng, &[10, 200, 200, 1500]);
            rng.u64(1..=longest)
        };
        sleep(Duration::from_millis(pause)).await;
        let world = &mut *shared.lock();
        for pod in world.store.copies(kinds::POD).iter().filter(|pod| !pod.is_bystander()) {
            if world.rng.u8(..4) == 0 {
                notifiers.cluster.notify_one();
            } else if !serve_hooks(world, pod)
                && settled.get(pod.uid()) != Some(&pod.sequence)
                && advance_pod(world, pod)
            {
                settled.insert(pod.uid().to_owned(), pod.sequence);
            }
        }
        daemons::work(world);
        crate::restart_causes::run_daemons(world);
        kinds::probes::run(world);
        kinds::schedules::run_jobs(world);
        collect_garbage(world);
        if world.history.workload == SetKind::StatefulSet {
            provide_volumes(world);
        }
    }
}

/// Takes a pod one step through scheduling, starting or termination. Returns whether there is nothing more to do
/// until the pod itself changes.
fn advance_pod(world: &mut SimulatedWorld, pod: &Arc<StoredObject>) -> bool {
    let node = pod["spec"]["nodeName"].as_str();
    let has_lost_its_node = node.is_some_and(|node| world.store.get(kinds::NODE, node).is_none());
    if node.is_some_and(|node| world.failed_nodes.contains(node)) && !has_lost_its_node {
        return false;
    } else if pod.is_terminating() {
        if !pod.has_finalizers() {
            world.remove(Actor::Kubelet, kinds::POD, pod);
        }
    } else if has_lost_its_node {
        world.delete(Actor::Collector, kinds::POD, pod);
    } else if node.is_none() {
        schedule(world, pod);
        return false;
    } else if broadcast::is_job_pod(pod) && pod["status"]["phase"] == "Running" {
        broadcast::work(world, pod);
        return false;
    } else if world.kubelet_rejects(pod) {
        world.edit(Actor::Outside, kinds::POD, pod, |pod| pod["status"]["phase"] = "Failed".into());
    } else if !pod::is_finished(pod) {
        world.edit(Actor::Kubelet, kinds::POD, pod, |pod| {
            kubelet::step(pod, clock::now());
            kinds::ephemeral::run_containers(pod);
        });
    }
    true
}

fn schedule(world: &mut SimulatedWorld, pod: &Arc<StoredObject>) {
    let is_usable = |claim| world.store.get(kinds::PVC, claim).is_some_and(|claim| !claim.is_terminating());
    if !pod::claims(pod).all(is_usable) || pod::is_finished(pod) {
        return;
    }
    let fits = |node: &&Arc<StoredObject>| {
        pod::node(pod).is_none_or(|pinned| pinned == node.name())
            && pod::pool(pod).is_none_or(|pool| node.label("pool") == Some(pool))
    };
    let nodes: Vec<_> = world.store.all(kinds::NODE).filter(fits).cloned().collect();
    if let Some(node) = world.rng.choice(nodes) {
        world.edit(Actor::Kubelet, kinds::POD, pod, |pod| {
            pod["spec"]["nodeName"] = node.name().into();
            strategic(pod, &json!({"status": {"conditions": [{"type": SCHEDULED, "$patch": "delete"}]}}));
        });
    } else if pod::pool(pod).is_some() && pod::condition(pod, SCHEDULED).is_null() {
        let stuck = json!({"type": SCHEDULED, "status": "False", "reason": "Unschedulable", "lastTransitionTime": clock::now()});
        let status = json!({"status": {"phase": "Pending", "conditions": [stuck]}});
        world.edit(Actor::Kubelet, kinds::POD, pod, |pod| strategic(pod, &status));
    }
}

/// Puts the labels and finalizers of the spec's lifecycle hooks on a pod, and removes those of the hook at which
/// the pod waits. Returns whether the pod was changed.
fn serve_hooks(world: &mut SimulatedWorld, pod: &Arc<StoredObject>) -> bool {
    let set = world.store.get(kinds::SET, pod.owners().first().map_or(NAME, |owner| text(&owner["name"])));
    let lifecycle = set.as_ref().map_or(&Value::Null, |set| &set["spec"]["lifecycle"]);
    let (mut labels, mut finalizers) = (Vec::new(), Vec::new());
    for (name, hook) in lifecycle.as_object().into_iter().flatten().filter(|_| !pod.is_terminating()) {
        let state = pod.label(keys::LIFECYCLE_STATE).unwrap_or_default();
        if !matches!(
            (&**name, state),
            ("preDelete", "PreparingDelete") | ("inPlaceUpdate", "PreparingUpdate" | "Updating")
        ) {
            labels.extend(hook["labelsHandler"].as_object().into_iter().flatten().map(|(key, _)| key));
            finalizers.extend(items(&hook["finalizersHandler"]).iter().cloned());
        }
    }
    let present = pod["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, _)| key);
    if present.filter(|key| key.starts_with(HOOK_PREFIX)).eq(labels.iter().copied())
        && items(&pod["metadata"]["finalizers"]) == finalizers
    {
        return false;
    }
    world.edit(Actor::Hooks, kinds::POD, pod, |pod| {
        let all = pod["metadata"]["labels"].as_object_mut().expect("every pod has labels");
        all.retain(|key, _| !key.starts_with(HOOK_PREFIX));
        all.extend(labels.into_iter().map(|key| (key.clone(), "true".into())));
        pod["metadata"]["finalizers"] = finalizers.into();
    });
    true
}

fn collect_garbage(world: &mut SimulatedWorld) {
    for kind in world.store.kinds() {
        for object in world.store.copies(kind).iter().filter(|object| !object.is_bystander()) {
            if object.is_terminating() {
                let uses_claim = |pod: &Arc<StoredObject>| {
                    pod::is_bound(pod) && pod::claims(pod).any(|name| name == object.name())
                };
                let is_free = match kind {
                    kinds::POD => false,
                    kinds::PVC => !world.store.all(kinds::POD).any(uses_claim),
                    _ => !object.has_finalizers(),
                };
                if is_free {
                    world.remove(Actor::Collector, kind, object);
                }
            } else if !object.owners().iter().all(|owner| world.store.has_owner(owner)) {
                let living: Vec<_> = object.owners().iter().filter(|it| world.store.has_owner(it)).collect();
                if living.is_empty() {
                    world.delete(Actor::Collector, kind, object);
                } else {
                    world.edit(Actor::Collector, kind, object, |it| {
                        it["metadata"]["ownerReferences"] = json!(living)
                    });
                }
            }
        }
    }
}

/// Binds claims, and grows them online.
fn provide_volumes(world: &mut SimulatedWorld) {
    for claim in
        world.store.copies(kinds::PVC).iter().filter(|claim| !claim.is_terminating() && !claim.is_bystander())
    {
        let size = &claim["spec"]["resources"]["requests"]["storage"];
        if claim["status"]["capacity"]["storage"] != *size {
            let status = json!({"phase": "Bound", "capacity": {"storage": size}});
            world.edit(Actor::Kubelet, kinds::PVC, claim, |claim| claim["status"] = status);
        }
    }
}
