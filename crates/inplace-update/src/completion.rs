//! Decides from the kubelet's status whether a written update has taken effect.
//!
//! No single field is enough. The image ID stays the same for another tag of the same image. The container ID also
//! changes when the old container merely crashes. After a quick rollback, the container may not restart at all.

use refit_api::inplace::{ContainerBaseline, instance_text};
use refit_api::{Time, WaitReason};
use refit_cache::Pod;
use refit_cache::pod::{ContainerStatus, Resize, Update};

/// The kubelet gets this long to notice a new spec, on top of the time that a container may take to stop.
const KUBELET_MARGIN_SECONDS: i64 = 10;

/// What an update waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    pub reason: WaitReason,
    pub detail: String,
    /// The wait ends by itself at this time.
    pub until: Option<Time>,
}

impl Pending {
    pub(crate) fn new(reason: WaitReason, detail: impl Into<String>) -> Self {
        Pending { reason, detail: detail.into(), until: None }
    }

    pub(crate) fn restart_of(container: &str, until: Option<Time>) -> Self {
        Pending { until, ..Pending::new(WaitReason::InPlaceUpdate, format!("container {container}")) }
    }
}

pub(crate) fn check_batch(pod: &Pod, update: &Update, now: Time) -> Result<(), Pending> {
    check_resources(pod, update)?;
    let inherited = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    let own = update.baseline.iter().flat_map(|baseline| baseline.containers.keys());
    own.chain(inherited).try_for_each(|container| check_image(pod, update, container, now))?;
    crate::restart::check(pod, update)?;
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

/// Checks that a container whose image `update` changed runs the new image.
pub fn check_image(pod: &Pod, update: &Update, name: &str, now: Time) -> Result<(), Pending> {
    let Some(container) = pod.container(name) else { return Ok(()) };
    let Some(status) = pod.status_of(name) else { return Err(Pending::restart_of(name, None)) };
    let progress = match update.baseline.as_ref().and_then(|baseline| baseline.containers.get(name)) {
        Some(before) => progress_of(pod, status, &container.image, before),
        None => progress_of_inherited(pod, status, &container.image, update),
    };
    match progress {
        ImageProgress::Done => Ok(()),
        ImageProgress::DoneAt(time) if time <= now => Ok(()),
        ImageProgress::DoneAt(time) => Err(Pending::restart_of(name, Some(time))),
        ImageProgress::NotDone => Err(Pending::restart_of(name, None)),
    }
}

enum ImageProgress {
    Done,
    /// The update is done if the container still runs at this time, since the kubelet would have stopped an outdated
    /// container by then.
    DoneAt(Time),
    NotDone,
}

fn progress_of(
    pod: &Pod,
    status: &ContainerStatus,
    image: &str,
    before: &ContainerBaseline,
) -> ImageProgress {
    let Some(running_since) = status.running_since else { return ImageProgress::NotDone };
    let is_new = status.instance.is_some_and(|hash| instance_text(hash) != before.instance);
    let has_other_image = is_new && !status.image_id.is_empty() && *status.image_id != before.image_id;
    // A changed image ID may come from an earlier update, or from an old tag that now points to another image.
    let could_be_unwanted = before.unsettled || status.reports(&before.image);
    let kubelet_has_seen_spec = pod.observed_generation >= pod.meta.generation.max(1);
    let started_after_that = is_new && status.started_after_generation >= pod.meta.generation.max(1);
    if (has_other_image && (!could_be_unwanted || status.reports(image)))
        || started_after_that
        // After a rollback, the kubelet may be in the middle of stopping a container with the right image.
        || (status.daemon_confirms_image && (is_new || kubelet_has_seen_spec))
    {
        ImageProgress::Done
    } else if !kubelet_is_behind(pod)
        // The status may name another tag of the image that a rollback has returned to.
        && (is_new || status.daemon_confirms_image || status.reports(image) || before.made_from == image)
    {
        ImageProgress::DoneAt(after_any_restart(pod, running_since.max(Time::from_millis(before.changed_ms))))
    } else {
        ImageProgress::NotDone
    }
}

/// OpenKruise records no container ID, so an update that OpenKruise began is judged by the image alone.
fn progress_of_inherited(pod: &Pod, status: &ContainerStatus, image: &str, update: &Update) -> ImageProgress {
    let last = update.state.last_container_statuses.as_ref().and_then(|statuses| statuses.get(&*status.name));
    let has_other_image =
        !status.image_id.is_empty() && last.is_none_or(|last| *status.image_id != last.image_id);
    match status.running_since {
        _ if status.daemon_confirms_image || has_other_image || status.reports(image) => ImageProgress::Done,
        Some(since) if Some(since) >= update.state.update_timestamp && !kubelet_is_behind(pod) => {
            ImageProgress::DoneAt(after_any_restart(pod, since))
        }
        _ => ImageProgress::NotDone,
    }
}

fn after_any_restart(pod: &Pod, since: Time) -> Time {
    since.plus_seconds(pod.spec.termination_grace_seconds).plus_seconds(KUBELET_MARGIN_SECONDS)
}

/// Whether the kubelet is known not to have seen the latest spec. Kubelets before 1.34 do not report this.
fn kubelet_is_behind(pod: &Pod) -> bool {
    pod.observed_generation > 0 && pod.observed_generation < pod.meta.generation
}
