//! Which pods count as available, and which have opted out.

use std::collections::BTreeMap;

use refit_api::inplace::UpdateState;
use refit_api::podunavailablebudget::{NO_PROTECT, RELATED_BUDGET, UNAVAILABLE_LABEL_PREFIX};
use refit_api::sidecarset::marks;
use refit_cache::Pod;

pub(crate) fn is_available(pod: &Pod) -> bool {
    pod.is_active()
        && pod.is_ready()
        && pod.update.is_none()
        && !is_marked_unavailable(pod)
        && runs_its_digests(pod)
        && !awaits_sidecar_update(pod)
}

/// Whether disrupting the pod is any budget's business.
pub(crate) fn is_worth_guarding(pod: &Pod) -> bool {
    let has_opted_out =
        matches!(pod.meta.annotations.get(NO_PROTECT), Some("true" | "True" | "TRUE" | "t" | "T" | "1"));
    is_available(pod) && !has_opted_out
}

pub(crate) fn is_marked_unavailable(pod: &Pod) -> bool {
    pod.meta.labels.iter().any(|(key, _)| key.starts_with(UNAVAILABLE_LABEL_PREFIX))
}

pub(crate) fn related_budget(pod: &Pod) -> Option<&str> {
    RELATED_BUDGET.iter().find_map(|key| pod.meta.annotations.get(key).filter(|name| !name.is_empty()))
}

fn runs_its_digests(pod: &Pod) -> bool {
    pod.spec.containers.iter().all(|container| match container.image.split_once('@') {
        Some((_, digest)) => {
            pod.status_of(&container.name).is_some_and(|status| status.image_id.ends_with(digest))
        }
        None => true,
    })
}

pub(crate) fn awaits_sidecar_update(pod: &Pod) -> bool {
    let Some(text) = pod.meta.annotations.get(marks::UPDATE_STATE) else { return false };
    let states: BTreeMap<String, UpdateState> = serde_json::from_str(text).unwrap_or_default();
    let mut replaced = states.values().flat_map(|state| state.last_container_statuses.iter().flatten());
    replaced.any(|(name, before)| {
        let Some((container, status)) = pod.container(name).zip(pod.status_of(name)) else { return false };
        // Runtimes report an image's name with its registry spelled out.
        *status.image_id == *before.image_id && !status.image.ends_with(&*container.image)
    })
}
