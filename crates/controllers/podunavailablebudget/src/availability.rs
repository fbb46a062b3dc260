//! Which pods count as available, and which have opted out.

use std::collections::BTreeMap;

use refit_api::Time;
use refit_api::inplace::UpdateState;
use refit_api::podunavailablebudget::{NO_PROTECT, RELATED_BUDGET, UNAVAILABLE_LABEL_PREFIX};
use refit_api::sidecarset::marks;
use refit_cache::Pod;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The values of [`NO_PROTECT`] that opt a pod out.
pub(crate) const TRUE_VALUES: [&str; 6] = ["true", "True", "TRUE", "t", "T", "1"];

/// Returns whether a budget counts the pod as available, unless it has just admitted the pod's disruption.
pub fn is_available(pod: &Pod) -> bool {
    pod.is_settled() && !pod.is_displaced && !is_marked_unavailable(pod) && !awaits_sidecar_update(pod)
}

/// Returns whether a disruption of the pod needs the consent of its budgets.
pub(crate) fn needs_guarding(pod: &Pod) -> bool {
    let has_opted_out =
        pod.meta.annotations.get(NO_PROTECT).is_some_and(|value| TRUE_VALUES.contains(&value));
    is_available(pod) && !has_opted_out
}

/// Returns whether a label says that the pod is unavailable.
pub fn is_marked_unavailable(pod: &Pod) -> bool {
    pod.meta.labels.iter().any(|(key, _)| key.starts_with(UNAVAILABLE_LABEL_PREFIX))
}

pub(crate) fn related_budget(pod: &Pod) -> Option<&str> {
    RELATED_BUDGET.iter().find_map(|key| pod.meta.annotations.get(key).filter(|name| !name.is_empty()))
}

/// Returns whether a container may still be running the image that was replaced at the time `updated`.
pub(crate) fn may_await_restart(pod: &Pod, updated: Time) -> bool {
    let mut containers = pod.spec.containers.iter().chain(&pod.spec.native_sidecars);
    pod.statuses.iter().all(|status| status.running_since < Some(updated))
        && containers.any(|it| pod.status_of(&it.name).is_some_and(|status| !status.reports(&it.image)))
}

pub(crate) fn awaits_sidecar_update(pod: &Pod) -> bool {
    by_sidecar_set::<UpdateState>(pod, marks::UPDATE_STATE).iter().any(|(set, state)| {
        let is_open = || {
            let notes = by_sidecar_set::<Value>(pod, marks::UPGRADE_NOTES);
            notes.get(set).is_some_and(|notes| notes["baseline"].is_object())
        };
        state.last_container_statuses.iter().flatten().any(|(name, before)| {
            let Some((container, status)) = pod.container(name).zip(pod.status_of(name)) else {
                return false;
            };
            // OpenKruise keeps its record after an upgrade. After an upgrade to another tag of the same image, the
            // status may show neither a new image ID nor the new tag, so only the restart shows that the upgrade is
            // over.
            *status.image_id == *before.image_id
                && !status.reports(&container.image)
                && (status.running_since < state.update_timestamp || is_open())
        })
    })
}

fn by_sidecar_set<T: DeserializeOwned>(pod: &Pod, annotation: &str) -> BTreeMap<String, T> {
    pod.meta.annotations.get(annotation).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
