//! What a preview reads from pods, and how it releases them from lifecycle hooks.

use refit_api::Hook;
use refit_api::sidecarset::marks;
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use serde_json::Value;

use crate::api::remove;

/// Removes the hook's labels and finalizers from the pod.
pub(super) fn remove_handlers(pod: &mut Value, hook: &Hook) {
    hook.labels_handler.keys().for_each(|key| drop(remove(pod, "/metadata/labels", key)));
    if let Some(finalizers) = pod.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) {
        finalizers.retain(|finalizer| !hook.finalizers_handler.iter().any(|own| finalizer == own));
    }
}

/// Whether an active pod is starting, failing, or in the middle of an update.
pub(super) fn is_unready_or_updating(pod: &Pod) -> bool {
    use LifecycleState::{PreparingNormal, Updated, Updating};
    pod.is_active()
        && (!pod.is_ready()
            || pod.update.is_some()
            || pod
                .meta
                .annotations
                .get(marks::UPGRADE_NOTES)
                .is_some_and(|notes| notes.contains("\"baseline\""))
            || matches!(pod.state, Some(PreparingNormal | Updating | Updated)))
}

/// Returns the containers that an update restarts. `after` is the pod after the update's record has been written,
/// either with its first batch or ahead of it.
pub(super) fn restarting_containers(before: &Pod, after: &Pod) -> Vec<String> {
    let update = after.update.as_deref().cloned().unwrap_or_default();
    let work = refit_inplace_update::unwritten(&update);
    // No resize is written with the record, so the containers of such a batch restart.
    let written: Vec<_> =
        update.state.container_batches_record.iter().flat_map(|it| &it.containers).collect();
    let containers = after.spec.containers.iter().chain(&after.spec.native_sidecars);
    let restarting = containers.filter(|container| {
        let name = &*container.name;
        let resized = work.container_resources.get(name).into_iter().flat_map(|sections| sections.values());
        before.container(name).is_some_and(|old| old.image != container.image)
            || (before.update != after.update && written.iter().any(|written| *written == name))
            || work.container_images.contains_key(name)
            || work.container_ref_metadata.contains_key(name)
            || work.container_restarts.contains(name)
            || resized
                .flat_map(|values| values.keys())
                .any(|resource| container.restarts_on_resize_of.iter().any(|own| **own == **resource))
    });
    restarting.map(|container| container.name.to_string()).collect()
}
