//! The steps of one update: record the work, wait out the grace period, write each batch, open the gate.

use refit_api::inplace::{Baseline, Grace, UpdateState};
use refit_api::names::revision_hash;
use refit_api::{Time, WaitReason, go, keys};
use refit_cache::Pod;
use refit_cache::pod::Update;
use refit_runtime::{ApiServerFeatures, Write};

use crate::completion::{self, Pending};
use crate::edit::has_only_in_place_gate;
use crate::{PodEdit, Work, batch, early, refusal, restart};

/// The grace period counts from the decision to update. This margin covers the time until the endpoints have
/// followed.
const ENDPOINTS_MARGIN_MS: i64 = 1000;

/// The circumstances and settings that an update's steps depend on.
#[derive(Clone, Copy, Debug)]
pub struct UpdateOptions {
    pub now: Time,
    pub server: ApiServerFeatures,
    /// How long a pod is out of its Services before a container is stopped.
    pub grace_seconds: u32,
    /// Whether the workload has an inPlaceUpdate hook, which decides the pod's state after the update.
    pub has_update_hook: bool,
}

/// What an open update needs next.
#[derive(Debug, PartialEq)]
pub enum Next {
    Write(Vec<Write>),
    Wait(Pending),
    /// The update is complete. This edit closes it, and can take the caller's own changes.
    Close(PodEdit),
}

/// Returns the writes that begin an update to `revision`. `edit` holds the caller's changes, such as revision labels.
///
/// The whole work is recorded no later than any of it is done, so a crash between two writes loses nothing. An update
/// that is still open is superseded, but the containers that it changed are still waited for.
pub fn begin(
    pod: &Pod,
    work: Work,
    revision: &str,
    mut edit: PodEdit,
    options: &UpdateOptions,
) -> Vec<Write> {
    let (restarts, is_instant) = (!work.restarting().is_empty(), work.is_instant());
    // A resize is a write of its own, so its record has to come first.
    let is_one_write = !work.resizes() && pod.update.is_none();
    let mut update = carried_over(pod, options.now);
    let rereads = !work.record.container_restarts.is_empty();
    let leaves_services = (restarts && pod.spec.has_in_place_gate) || (rereads && pod.spec.has_kruise_gate);
    let grace_seconds = if leaves_services { options.grace_seconds } else { 0 };
    update.state.next_container_restarts = work.owed_restarts;
    let grace = Grace { revision: revision.into(), grace_seconds, ..work.record };
    update.state.revision = revision.into();
    if is_instant {
        update.baseline = update.baseline.filter(|_| pod.update.is_some());
        update.grace = Some(grace);
        return batch::write_next(pod, &update, edit, options);
    }

    if restarts && is_one_write && !rereads && pod.spec.has_in_place_gate && grace_seconds == 0 {
        // A new label or annotation would start a sync in the kubelet, and the sync for the new spec would then wait
        // a second for the next listing of the runtime. A change of conditions alone starts none.
        let mut writes = vec![edit.close_ahead().into_write(pod, options.now)];
        update.grace = Some(grace);
        writes.extend(batch::write_next(pod, &update, edit, options));
        return writes;
    }
    if restarts && pod.in_place_ready != Some(false) {
        edit.set_in_place_ready(false);
    }
    if rereads {
        restart::hold(pod, &mut edit, true);
        // A pod that the kubelet has not reported on has no `Ready` condition, and no volumes with old files.
        edit.announces_restart = !pod.statuses.is_empty();
    }
    edit.annotate(keys::UPDATE_STATE, Some(go::json(&update.state)));
    edit.annotate(keys::UPDATE_BASELINE, update.baseline.as_ref().map(go::json));
    edit.annotate(keys::UPDATE_GRACE, Some(go::json(&grace)));
    update.grace = Some(grace);
    let mut writes = vec![edit.into_write(pod, options.now)];
    if !rereads && grace_end(&update, options).is_none_or(|end| end <= options.now) {
        writes.extend(batch::write_next(pod, &update, PodEdit::default(), options));
    }
    writes
}

/// Whether the gate was closed for an update whose next write has not been made. The pod still has its old revision,
/// and [`proceed`] opens the gate again unless the update is begun anew.
pub fn is_closed_ahead(pod: &Pod) -> bool {
    pod.in_place_ready == Some(false) && pod.update.as_deref() == Some(&Update::default())
}

/// Makes a fresh update. If the pod has an open update, the fresh update inherits the changes that have been written
/// but have not taken effect.
fn carried_over(pod: &Pod, now: Time) -> Update {
    let mut state = UpdateState::default();
    let mut baseline = Baseline { started_ms: now.millis(), ..Baseline::default() };
    if let Some(open) = pod.update.as_deref() {
        let is_awaited = |container: &String| completion::check_image(pod, open, container, now).is_err();
        state.update_env_from_metadata = completion::check_env(pod, open).is_err();
        state.update_resources = completion::check_resources(pod, open).is_err();
        state.last_container_statuses = open.state.last_container_statuses.clone();
        state
            .last_container_statuses
            .iter_mut()
            .for_each(|statuses| statuses.retain(|name, _| is_awaited(name)));
        baseline.containers = open.baseline.clone().unwrap_or_default().containers;
        baseline.containers.retain(|name, _| is_awaited(name));
        baseline.restarts = open.baseline.clone().unwrap_or_default().restarts;
        baseline.restarts.retain(|name, _| restart::is_awaited(pod, open, name));
        // The pod has been out of its Services since the open update began, and that time counts toward the grace
        // period.
        if pod.in_place_ready == Some(false) {
            baseline.started_ms = started(open).unwrap_or(now).millis();
        }
    }
    state.update_timestamp = Some(Time::from_millis(baseline.started_ms).whole_second());
    Update { state, baseline: Some(baseline), grace: None, unreadable: None }
}

/// Decides the next step of the pod's open update.
pub fn proceed(pod: &Pod, update: &Update, options: &UpdateOptions) -> Next {
    if let Some(annotation) = update.unreadable {
        return Next::Wait(Pending::new(WaitReason::UnreadableUpdateState, annotation));
    }
    if let Some(grace) = &update.grace
        && pod.meta.labels.get(keys::REVISION).map(revision_hash) != Some(revision_hash(&grace.revision))
    {
        // Someone has moved the pod to another revision, so the recorded work is void.
        let mut edit = PodEdit::default();
        edit.annotate(keys::UPDATE_GRACE, None);
        edit.annotate(keys::UPDATE_GRACE_OLD, None);
        return Next::Write(vec![edit.into_write(pod, options.now)]);
    }
    let volumes = restart::await_volumes(pod, update, options.now);
    if let Some(status) = early::unreported(pod) {
        return Next::Wait(Pending::restart_of(&status.name, None));
    }
    if pod.in_place_ready == Some(true) && has_restarts_ahead(pod, update) {
        let mut writes = refusal::dry_runs(pod, &batch::unwritten(update), options);
        writes.push(close_gate_again(pod, update, options.now));
        // In one action, a write that is refused although its dry run passed is retried ever more slowly.
        if update.grace.is_some() && grace_end(update, options).is_none() && volumes.is_none() {
            writes.extend(batch::write_next(pod, update, PodEdit::default(), options));
        }
        return Next::Write(writes);
    }
    if let Some(next) = volumes {
        return next;
    }
    let write_batch = || Next::Write(batch::write_next(pod, update, PodEdit::default(), options));
    if update.grace.is_some() {
        return match grace_end(update, options).filter(|end| *end > options.now) {
            Some(end) => {
                Next::Wait(Pending { until: Some(end), ..Pending::new(WaitReason::GracePeriod, "") })
            }
            None => write_batch(),
        };
    }
    if let Err(pending) = completion::check_batch(pod, update, options.now) {
        return Next::Wait(pending);
    }
    if update.state.has_next_batch() {
        let mut required =
            update.state.pre_check_before_next.iter().flat_map(|check| &check.containers_required_ready);
        return match required.find(|name| !pod.status_of(name).is_some_and(|status| status.ready)) {
            Some(name) => {
                Next::Wait(Pending::new(WaitReason::InPlaceUpdate, format!("container {name} is not ready")))
            }
            None => write_batch(),
        };
    }
    if has_only_in_place_gate(pod) && !pod.holds().is_empty() {
        return Next::Wait(Pending::new(WaitReason::InPlaceUpdate, "containers restart on request"));
    }
    let mut edit = PodEdit::default();
    edit.annotate(keys::UPDATE_BASELINE, None);
    if pod.in_place_ready == Some(false) {
        edit.set_in_place_ready(true);
    }
    restart::hold(pod, &mut edit, false);
    Next::Close(edit)
}

/// Whether Refit, as opposed to the kubelet, has yet to restart a container for this update.
fn has_restarts_ahead(pod: &Pod, update: &Update) -> bool {
    let work = batch::unwritten(update);
    let resize_restarts = work.container_resources.iter().any(|(name, sizes)| {
        let mut restarting = pod.container(name).into_iter().flat_map(|it| &it.restarts_on_resize_of);
        restarting.any(|resource| sizes.values().any(|values| values.contains_key(&**resource)))
    });
    resize_restarts
        || !work.container_images.is_empty()
        || !work.container_ref_metadata.is_empty()
        || has_rereads_ahead(pod, update)
        || completion::check_env(pod, update).is_err()
}

fn has_rereads_ahead(pod: &Pod, update: &Update) -> bool {
    !batch::unwritten(update).container_restarts.is_empty() || restart::check(pod, update).is_err()
}

/// A refused write or an uninstall of Refit has put the pod back into its Services, so the grace period begins anew.
fn close_gate_again(pod: &Pod, update: &Update, now: Time) -> Write {
    let mut edit = PodEdit::default();
    edit.set_in_place_ready(false);
    restart::hold(pod, &mut edit, has_rereads_ahead(pod, update));
    if update.grace.is_some() {
        let state = UpdateState { update_timestamp: Some(now.whole_second()), ..update.state.clone() };
        let baseline =
            update.baseline.clone().map(|baseline| Baseline { started_ms: now.millis(), ..baseline });
        edit.annotate(keys::UPDATE_STATE, Some(go::json(&state)));
        edit.annotate(keys::UPDATE_BASELINE, baseline.as_ref().map(go::json));
    }
    edit.into_write(pod, now)
}

fn started(update: &Update) -> Option<Time> {
    let exact = update.baseline.as_ref().map(|baseline| Time::from_millis(baseline.started_ms));
    exact.or(update.state.update_timestamp)
}

/// The pod's record says whether there is a grace period. The length comes from the workload, where it may have been
/// edited since the update began.
fn grace_end(update: &Update, options: &UpdateOptions) -> Option<Time> {
    update.grace.as_ref().filter(|grace| grace.grace_seconds > 0)?;
    Some(started(update)?.plus_seconds(options.grace_seconds.into()).plus_millis(ENDPOINTS_MARGIN_MS))
}
