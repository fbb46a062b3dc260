//! Splits an update's work into batches by container launch priority, and writes one batch.

use std::collections::BTreeSet;

use refit_api::inplace::{
    Baseline, Batch, ContainerBaseline, Grace, LastStatus, MetadataPatch, PreCheck, UpdateState,
    instance_text,
};
use refit_api::{Time, go, keys};
use refit_cache::Pod;
use refit_cache::pod::Update;
use refit_runtime::{Target, Write};
use serde_json::{Value, json};

use crate::edit::in_pod_order;
use crate::{PodEdit, UpdateOptions, restart};

/// Returns the work that an update has recorded but not yet written, because the work waits for the grace period or
/// for an earlier batch.
pub fn unwritten(update: &Update) -> Grace {
    update.grace.clone().unwrap_or_else(|| Grace {
        container_images: update.state.next_container_images.clone(),
        container_ref_metadata: update.state.next_container_ref_metadata.clone(),
        container_resources: update.state.next_container_resources.clone(),
        container_restarts: update.state.next_container_restarts.clone(),
        ..Grace::default()
    })
}

pub(crate) fn containers_of(work: &Grace) -> BTreeSet<&String> {
    let images = work.container_images.keys().chain(&work.container_restarts);
    images.chain(work.container_ref_metadata.keys()).chain(work.container_resources.keys()).collect()
}

/// Chooses the containers of the highest priority, those without a priority, and all that share a metadata key with
/// any of these.
fn first_batch(pod: &Pod, work: &Grace) -> BTreeSet<String> {
    let changed = containers_of(work);
    let priority = |name: &String| pod.container(name).and_then(|container| container.launch_priority);
    let highest = changed.iter().filter_map(|name| priority(name)).max();
    let mut batch: BTreeSet<String> = changed
        .into_iter()
        .filter(|name| priority(name).is_none() || priority(name) == highest)
        .cloned()
        .collect();
    loop {
        let written: Vec<_> = batch.iter().filter_map(|name| work.container_ref_metadata.get(name)).collect();
        let mut others = work.container_ref_metadata.iter().filter(|(name, _)| !batch.contains(*name));
        match others.find(|(_, read)| written.iter().any(|written| share_a_key(read, written))) {
            Some((name, _)) => batch.insert(name.clone()),
            None => return batch,
        };
    }
}

fn share_a_key(one: &MetadataPatch, other: &MetadataPatch) -> bool {
    one.labels.keys().any(|key| other.labels.contains_key(key))
        || one.annotations.keys().any(|key| other.annotations.contains_key(key))
}

/// Returns the writes of the next batch of `update`, which include `edit`. The remaining work is stored in the state
/// annotation.
pub(crate) fn write_next(
    pod: &Pod,
    update: &Update,
    mut edit: PodEdit,
    options: &UpdateOptions,
) -> Vec<Write> {
    let mut work = unwritten(update);
    let batch = first_batch(pod, &work);
    let mut state = update.state.clone();
    let started = state.update_timestamp.get_or_insert(options.now.whole_second());
    let mut baseline = update
        .baseline
        .clone()
        .unwrap_or_else(|| Baseline { started_ms: started.millis(), ..Baseline::default() });
    let mut resized = Vec::new();

    edit.metadata.merge(&work.meta_data_patch);
    for name in &batch {
        let (image, resources) = (work.container_images.remove(name), work.container_resources.remove(name));
        if let Some(read) = work.container_ref_metadata.remove(name) {
            edit.metadata.merge(&read);
            state.update_env_from_metadata = true;
        }
        // The kubelet replaces a container whose image changes, except after a quick rollback, which a daemon covers.
        if work.container_restarts.remove(name) && (image.is_none() || pod.has_daemon_report) {
            restart::order(pod, name, &mut baseline);
        }
        // Patching a container that the pod lacks would try to add it.
        if pod.container(name).is_none() {
            continue;
        }
        if let Some(image) = image {
            note_image_change(pod, name, &mut state, &mut baseline, options.now);
            edit.images.insert(name.clone(), image);
        }
        if let Some(resources) = resources {
            resized.push(json!({"name": name, "resources": resources}));
            state.update_resources = true;
        }
    }

    state.next_container_images = work.container_images;
    state.next_container_ref_metadata = work.container_ref_metadata;
    state.next_container_resources = work.container_resources;
    state.next_container_restarts = work.container_restarts;
    let containers: Vec<String> = batch.into_iter().collect();
    state.pre_check_before_next =
        state.has_next_batch().then(|| PreCheck { containers_required_ready: containers.clone() });
    state.container_batches_record.push(Batch { timestamp: Some(options.now), containers });
    edit.annotate(keys::UPDATE_STATE, Some(go::json(&state)));
    edit.annotate(keys::UPDATE_GRACE, None);
    edit.annotate(keys::UPDATE_GRACE_OLD, None);
    baseline.daemon_opens_gate = pod.spec.has_in_place_gate && !state.has_next_batch();
    baseline.daemon_ends_state = baseline.daemon_opens_gate && !options.has_update_hook;
    // The baseline also marks the update as open. An update of metadata alone is never open.
    let is_open = update.baseline.is_some() || state.update_images || state.update_resources;
    edit.annotate(keys::UPDATE_BASELINE, is_open.then(|| go::json(&baseline)));

    let resize = (!resized.is_empty()).then(|| resize(pod, resized, options));
    resize.into_iter().chain([edit.into_write(pod, options.now)]).collect()
}

/// Records a container's IDs before its image changes. `state` and `baseline` must be stored by the write that
/// changes the image.
pub fn note_image_change(pod: &Pod, name: &str, state: &mut UpdateState, baseline: &mut Baseline, now: Time) {
    let status = pod.status_of(name);
    let instance = status.and_then(|status| status.instance);
    let image_id = status.map(|status| status.image_id.to_string()).unwrap_or_default();
    let awaits_earlier_image = baseline.containers.contains_key(name)
        || state.last_container_statuses.as_ref().is_some_and(|statuses| statuses.contains_key(name));
    if status.is_some() {
        let last = LastStatus { image_id: image_id.clone() };
        state.last_container_statuses.get_or_insert_default().insert(name.into(), last);
    }
    state.update_images = true;
    let unsettled = awaits_earlier_image || instance.is_none();
    let instance = instance.map(instance_text).unwrap_or_default();
    let image = pod.container(name).map(|container| container.image.to_string()).unwrap_or_default();
    let made_from = baseline.containers.get(name).map(|earlier| match earlier {
        // The kubelet has replaced the container since the earlier update, so the container has the spec's image.
        _ if earlier.instance != instance => &image,
        ContainerBaseline { unsettled: true, .. } => &earlier.made_from,
        _ => &earlier.image,
    });
    let before = ContainerBaseline {
        made_from: made_from.cloned().unwrap_or_default(),
        instance,
        image_id,
        image,
        changed_ms: now.millis(),
        unsettled,
    };
    baseline.containers.insert(name.into(), before);
}

pub(crate) fn resize(pod: &Pod, containers: Vec<Value>, options: &UpdateOptions) -> Write {
    let patch = json!({"spec": {"containers": in_pod_order(pod, containers)}});
    let target = Target::unchanged(pod);
    if options.server.has_resize_subresource {
        Write::patch_subresource(target, "resize", patch)
    } else {
        Write::patch(target, patch)
    }
}
