//! The rest of the cluster: scheduler, kubelets, volume driver, garbage collector, and a user's hook controller.
//! Each acts a random moment after it has a reason to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use refit_api::keys;
use refit_model::kubelet;
use refit_model::patch::{items, strategic};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::edits::{HOOK_PREFIX, pick};
use crate::store::{Actor, Kind, Object, text};
use crate::workload::NAME;
use crate::world::{Shared, World};
use crate::{Workload, clock, daemons, pod, united};

const SCHEDULED: &str = "PodScheduled";

pub(crate) async fn run(shared: Shared) {
    let bells = shared.lock().bells.clone();
    // By UID, the versions of pods for which their kubelet had nothing to do.
    let mut settled = BTreeMap::new();
    loop {
        bells.cluster.notified().await;
        let pause = {
            let rng = &mut shared.lock().rng;
            let longest = pick(rng, &[10, 200, 200, 1500]);
            rng.u64(1..=longest)
        };
        sleep(Duration::from_millis(pause)).await;
        let world = &mut *shared.lock();
        for pod in world.store.copies(Kind::Pod).iter().filter(|pod| !pod.is_bystander()) {
            if world.rng.u8(..4) == 0 {
                bells.cluster.notify_one();
            } else if !serve_hooks(world, pod)
                && settled.get(pod.uid()) != Some(&pod.version)
                && tend(world, pod)
            {
                settled.insert(pod.uid().to_owned(), pod.version);
            }
        }
        daemons::work(world);
        collect_garbage(world);
        if world.history.workload == Workload::StatefulSet {
            provide_volumes(world);
        }
    }
}

/// Returns whether only a change to the pod itself can call for more.
fn tend(world: &mut World, pod: &Arc<Object>) -> bool {
    let node = pod["spec"]["nodeName"].as_str();
    let has_lost_its_node = node.is_some_and(|node| world.store.get(Kind::Node, node).is_none());
    if node.is_some_and(|node| world.failed_nodes.contains(node)) && !has_lost_its_node {
        return false;
    } else if pod.is_terminating() {
        if !pod.has_finalizers() {
            world.remove(Actor::Kubelet, Kind::Pod, pod);
        }
    } else if has_lost_its_node {
        world.delete(Actor::Collector, Kind::Pod, pod);
    } else if node.is_none() {
        schedule(world, pod);
        return false;
    } else if !pod::is_finished(pod) {
        world.edit(Actor::Kubelet, Kind::Pod, pod, |pod| kubelet::step(pod, clock::now()));
    }
    true
}

fn schedule(world: &mut World, pod: &Arc<Object>) {
    let is_usable = |claim| world.store.get(Kind::Claim, claim).is_some_and(|claim| !claim.is_terminating());
    if !pod::claims(pod).all(is_usable) || pod::is_finished(pod) {
        return;
    }
    let fits = |node: &&Arc<Object>| {
        pod::node(pod).is_none_or(|pinned| pinned == node.name())
            && pod::pool(pod).is_none_or(|pool| node.label("pool") == Some(pool))
    };
    let nodes: Vec<_> = world.store.all(Kind::Node).filter(fits).cloned().collect();
    if let Some(node) = world.rng.choice(nodes) {
        world.edit(Actor::Kubelet, Kind::Pod, pod, |pod| {
            pod["spec"]["nodeName"] = node.name().into();
            strategic(pod, &json!({"status": {"conditions": [{"type": SCHEDULED, "$patch": "delete"}]}}));
        });
    } else if pod::pool(pod).is_some() && pod::condition(pod, SCHEDULED).is_null() {
        let stuck = json!({"type": SCHEDULED, "status": "False", "reason": "Unschedulable", "lastTransitionTime": clock::now()});
        let status = json!({"status": {"phase": "Pending", "conditions": [stuck]}});
        world.edit(Actor::Kubelet, Kind::Pod, pod, |pod| strategic(pod, &status));
    }
}

/// Holds every pod at every hook of the spec, and lets it go when asked to. Returns whether it wrote.
fn serve_hooks(world: &mut World, pod: &Arc<Object>) -> bool {
    let set = world.store.get(Kind::Set, pod.owners().first().map_or(NAME, |owner| text(&owner["name"])));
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
    world.edit(Actor::Hooks, Kind::Pod, pod, |pod| {
        let all = pod["metadata"]["labels"].as_object_mut().expect("every pod has labels");
        all.retain(|key, _| !key.starts_with(HOOK_PREFIX));
        all.extend(labels.into_iter().map(|key| (key.clone(), "true".into())));
        pod["metadata"]["finalizers"] = finalizers.into();
    });
    true
}

fn collect_garbage(world: &mut World) {
    let is_gone = |world: &World, owner: &Value| {
        let kind = match text(&owner["kind"]) {
            "Pod" => Kind::Pod,
            "SidecarSet" => Kind::Sidecars,
            "ImageListPullJob" => Kind::PullList,
            united::KIND => Kind::United,
            _ => Kind::Set,
        };
        world.store.get(kind, text(&owner["name"])).is_none_or(|found| owner["uid"] != found.uid())
    };
    for kind in [Kind::Set, Kind::Pod, Kind::Claim, Kind::Revision, Kind::PullJob, Kind::Restart] {
        for object in world.store.copies(kind).iter().filter(|object| !object.is_bystander()) {
            if object.is_terminating() {
                let keeps_it = |pod: &Arc<Object>| {
                    pod::is_bound(pod) && pod::claims(pod).any(|name| name == object.name())
                };
                let is_free = match kind {
                    Kind::Pod => false,
                    Kind::Claim => !world.store.all(Kind::Pod).any(keeps_it),
                    _ => !object.has_finalizers(),
                };
                if is_free {
                    world.remove(Actor::Collector, kind, object);
                }
            } else if !object.owners().is_empty() && object.owners().iter().all(|owner| is_gone(world, owner))
            {
                world.delete(Actor::Collector, kind, object);
            }
        }
    }
}

/// Binds claims, and grows them online.
fn provide_volumes(world: &mut World) {
    for claim in world
        .store
        .copies(Kind::Claim)
        .iter()
        .filter(|claim| !claim.is_terminating() && !claim.is_bystander())
    {
        let size = &claim["spec"]["resources"]["requests"]["storage"];
        if claim["status"]["capacity"]["storage"] != *size {
            let status = json!({"phase": "Bound", "capacity": {"storage": size}});
            world.edit(Actor::Kubelet, Kind::Claim, claim, |claim| claim["status"] = status);
        }
    }
}
