//! Decides from the kubelet's status whether what was written has taken effect.
//!
//! No single field tells. The image ID stays for another tag of the same image. The container ID also changes
//! when the old container merely crashes. And after a quick rollback, nothing may restart at all.

use refit_api::inplace::ContainerBaseline;
use refit_api::{Time, WaitReason};
use refit_cache::Pod;
use refit_cache::pod::{ContainerStatus, Resize, Update};

use crate::image::reports;

/// Time for the kubelet to notice a new spec, on top of the time that a container may take to stop.
const KUBELET_MARGIN_SECONDS: i64 = 10;

/// What an update waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    pub reason: WaitReason,
    pub detail: String,
    /// When the wait ends by itself.
    pub until: Option<Time>,
}

impl Pending {
    pub(crate) fn new(reason: WaitReason, detail: impl Into<String>) -> Self {
        Pending { reason, detail: detail.into(), until: None }
    }

    fn restart_of(container: &str, until: Option<Time>) -> Self {
        Pending { until, ..Pending::new(WaitReason::InPlaceUpdate, format!("container {container}")) }
    }
}

pub(crate) fn check_batch(pod: &Pod, update: &Update, now: Time) -> Result<(), Pending> {
    check_resources(pod, update)?;
    let inherited = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    let own = update.baseline.iter().flat_map(|baseline| baseline.containers.keys());
    own.chain(inherited).try_for_each(|container| check_image(pod, update, container, now))?;
    check_env(pod, update)
}

pub(crate) fn check_env(pod: &Pod, update: &Update) -> Result<(), Pending> {
    let mut readers = pod.spec.containers.iter().filter(|container| !container.env_from_metadata.is_empty());
    match readers.find(|reader| !pod.status_of(&reader.name).is_some_and(|status| status.daemon_confirms_env))
    {
        Some(stale) if update.state.update_env_from_metadata => {
            let node = pod.node.as_deref().unwrap_or_default();
            let detail = match pod.has_daemon_report {
                true => format!("container {} on node {node}", stale.name),
                false => format!("no daemon has reported from node {node}"),
            };
            Err(Pending::new(WaitReason::NodeDaemon, detail))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_resources(pod: &Pod, update: &Update) -> Result<(), Pending> {
    if !update.state.update_resources {
        return Ok(());
    }
    let is_applied = pod.spec.containers.iter().all(|container| {
        pod.status_of(&container.name)
            .is_some_and(|status| status.resources.as_ref() == Some(&container.resources))
    });
    match pod.resize {
        Some(Resize::Infeasible) => Err(Pending::new(WaitReason::ResizePending, "infeasible")),
        Some(Resize::Deferred) => Err(Pending::new(WaitReason::ResizePending, "deferred")),
        None if is_applied && !kubelet_is_behind(pod) => Ok(()),
        _ => Err(Pending::new(WaitReason::InPlaceUpdate, "resizing")),
    }
}

/// Whether a container whose image `update` changed runs the new one.
pub fn check_image(pod: &Pod, update: &Update, name: &str, now: Time) -> Result<(), Pending> {
    let Some(container) = pod.container(name) else { return Ok(()) };
    let Some(status) = pod.status_of(name) else { return Err(Pending::restart_of(name, None)) };
    let verdict = match update.baseline.as_ref().and_then(|baseline| baseline.containers.get(name)) {
        Some(before) => judge(pod, status, &container.image, before),
        None => judge_inherited(pod, status, &container.image, update),
    };
    match verdict {
        Verdict::Done => Ok(()),
        Verdict::DoneAt(time) if time <= now => Ok(()),
        Verdict::DoneAt(time) => Err(Pending::restart_of(name, Some(time))),
        Verdict::NotDone => Err(Pending::restart_of(name, None)),
    }
}

enum Verdict {
    Done,
    /// Done if the container is still running then: the kubelet would have stopped it otherwise.
    DoneAt(Time),
    NotDone,
}

fn judge(pod: &Pod, status: &ContainerStatus, image: &str, before: &ContainerBaseline) -> Verdict {
    let Some(running_since) = status.running_since else { return Verdict::NotDone };
    let is_new = status.instance.is_some_and(|hash| format!("{hash:x}") != before.instance);
    let has_other_image = is_new && !status.image_id.is_empty() && *status.image_id != before.image_id;
    // Another image may be an earlier update's, or what the old tag points to by now.
    let could_be_unwanted = before.unsettled || reports(status, &before.image);
    let kubelet_has_seen_spec = pod.observed_generation >= pod.meta.generation.max(1);
    let started_after_that = is_new && status.started_after_generation >= pod.meta.generation.max(1);
    if (has_other_image && (!could_be_unwanted || reports(status, image)))
        || started_after_that
        // After a rollback, the kubelet may be in the middle of stopping a container with the right image.
        || (status.daemon_confirms_image && (is_new || kubelet_has_seen_spec))
    {
        Verdict::Done
    } else if !kubelet_is_behind(pod)
        // The status may name another tag of the image that a rollback has returned to.
        && (is_new || status.daemon_confirms_image || reports(status, image) || before.made_from == image)
    {
        Verdict::DoneAt(after_any_restart(pod, running_since.max(Time::from_millis(before.changed_ms))))
    } else {
        Verdict::NotDone
    }
}

/// OpenKruise records no container ID, so its update is judged by the image alone.
fn judge_inherited(pod: &Pod, status: &ContainerStatus, image: &str, update: &Update) -> Verdict {
    let last = update.state.last_container_statuses.as_ref().and_then(|statuses| statuses.get(&*status.name));
    let has_other_image =
        !status.image_id.is_empty() && last.is_none_or(|last| *status.image_id != last.image_id);
    match status.running_since {
        _ if status.daemon_confirms_image || has_other_image || reports(status, image) => Verdict::Done,
        Some(since) if Some(since) >= update.state.update_timestamp && !kubelet_is_behind(pod) => {
            Verdict::DoneAt(after_any_restart(pod, since))
        }
        _ => Verdict::NotDone,
    }
}

fn after_any_restart(pod: &Pod, since: Time) -> Time {
    since.plus_seconds(pod.spec.termination_grace_seconds).plus_seconds(KUBELET_MARGIN_SECONDS)
}

/// Known to be behind; kubelets before 1.34 do not say.
fn kubelet_is_behind(pod: &Pod) -> bool {
    pod.observed_generation > 0 && pod.observed_generation < pod.meta.generation
}
