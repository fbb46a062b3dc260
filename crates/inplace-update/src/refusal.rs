//! Keeps a pod in service when the API server refuses its update.

use refit_api::inplace::Grace;
use refit_api::{go, keys};
use refit_cache::Pod;
use refit_cache::pod::Update;
use refit_runtime::Write;
use serde_json::json;

use crate::edit::has_only_in_place_gate;
use crate::{PodEdit, UpdateOptions, Work, batch, completion, restart};

/// The API server's words for a resize that it will never allow on this pod. Most have no code of their own.
const LASTING_REFUSALS: [(&str, &str); 9] = [
    ("Pod QOS Class may not change", OTHER_QOS_CLASS),
    ("Pod QoS is immutable", OTHER_QOS_CLASS),
    ("didn't have enough allocatable resources", NODE_TOO_SMALL),
    ("pods with pod-level resources cannot be resized", NOT_RESIZABLE),
    ("windows pods cannot be resized", NOT_RESIZABLE),
    ("resize is only supported on linux nodes", NOT_RESIZABLE),
    ("node without support for resize", NOT_RESIZABLE),
    ("memory limits cannot be decreased", NOT_RESIZABLE),
    ("pod updates may not change fields other than", NOT_RESIZABLE),
];
const OTHER_QOS_CLASS: &str = "the new size would change its QoS class";
const NOT_RESIZABLE: &str = "the cluster cannot resize it";
/// Why a pod is recreated if the API server or the kubelet finds its new size too large.
pub const NODE_TOO_SMALL: &str = "its node can never fit the new size";

/// If the API server's `message` rules a resize out for good, says why, in words that follow "because". A quota or a
/// policy does not, since it would refuse a new pod too.
pub fn lasting_resize_obstacle(message: &str) -> Option<&'static str> {
    LASTING_REFUSALS.iter().find(|(words, _)| message.contains(words)).map(|(_, obstacle)| *obstacle)
}

/// Whether the pod's open update has a resize that is not known to have been written.
pub fn has_resize_ahead(pod: &Pod) -> bool {
    pod.update.as_deref().is_some_and(|update| !batch::unwritten(update).container_resources.is_empty())
}

/// Whether all work of the pod's revision has been written to it.
pub fn is_written(pod: &Pod) -> bool {
    pod.update.as_deref().is_none_or(|update| update.grace.is_none() && !update.state.has_next_batch())
}

impl Work {
    /// Whether the cpu or memory of a container changes.
    pub fn resizes(&self) -> bool {
        !self.record.container_resources.is_empty()
    }

    /// Returns the writes that ask whether the API server would accept all of the work.
    pub fn dry_runs(&self, pod: &Pod, options: &UpdateOptions) -> Vec<Write> {
        dry_runs(pod, &self.record, options)
    }
}

pub(crate) fn dry_runs(pod: &Pod, work: &Grace, options: &UpdateOptions) -> Vec<Write> {
    let exists = |name: &String| pod.container(name).is_some();
    let sizes = work.container_resources.iter().filter(|(name, _)| exists(name));
    let sizes: Vec<_> = sizes.map(|(name, sizes)| json!({"name": name, "resources": sizes})).collect();
    let mut edit = PodEdit::default();
    edit.metadata.merge(&work.meta_data_patch);
    work.container_ref_metadata.values().for_each(|read| edit.metadata.merge(read));
    edit.images.extend(work.container_images.clone().into_iter().filter(|(name, _)| exists(name)));
    let resize = (!sizes.is_empty()).then(|| batch::resize(pod, sizes, options));
    let patch = (!edit.is_empty()).then(|| edit.into_write(pod, options.now));
    resize.into_iter().chain(patch).map(Write::dry_run).collect()
}

/// Returns the edit that opens the gate after a refused write, or `None` while a container may still restart. The
/// update stays open, and [`proceed`](crate::proceed) closes the gate again once a dry run has passed.
pub fn return_to_service(pod: &Pod, options: &UpdateOptions) -> Option<PodEdit> {
    let mut edit = PodEdit::default();
    let Some(update) = pod.update.as_deref() else { return Some(edit) };
    if may_restart(pod, update, options) {
        return None;
    }
    if pod.in_place_ready == Some(false) {
        edit.set_in_place_ready(true);
        restart::hold(pod, &mut edit, false);
        if update.grace.is_none() && update.state.has_next_batch() {
            // The remaining batches need a grace period of their own.
            let grace_seconds = if pod.spec.has_in_place_gate { options.grace_seconds } else { 0 };
            let revision = update.state.revision.clone();
            let grace = Grace { revision, grace_seconds, ..batch::unwritten(update) };
            edit.annotate(keys::UPDATE_GRACE, Some(go::json(&grace)));
        }
    }
    Some(edit)
}

fn may_restart(pod: &Pod, update: &Update, options: &UpdateOptions) -> bool {
    // The update's state does not show a resize that was accepted just before the image was refused.
    let restarts_for_resize = pod.spec.containers.iter().any(|container| {
        let applied = pod.status_of(&container.name).and_then(|status| status.resources.as_ref());
        !container.restarts_on_resize_of.is_empty() && applied.is_some_and(|it| *it != container.resources)
    });
    restarts_for_resize
        || update.unreadable.is_some()
        || completion::check_batch(pod, update, options.now).is_err()
        || (has_only_in_place_gate(pod) && !pod.holds().is_empty())
}
