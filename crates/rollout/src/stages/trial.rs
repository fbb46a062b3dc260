//! Judges single trial pods: whether a pod is blamed for a fault, and when it has baked.

use std::collections::BTreeMap;

use refit_api::Time;
use refit_api::rolloutpolicy::{FailureCause, RolloutRecord, StagingRules, TrialNote};
use refit_cache::Pod;
use refit_cache::pod::{ContainerStatus, is_pull_error};
use refit_runtime::Plan;

use super::{StageMachine, StagedPod};

/// A registry may fail for this long without a verdict, unless `readySeconds` is shorter.
const PULL_SECONDS: u32 = 120;

/// The note for the write that gives `pod` the revision of this hash, and so restarts the containers `restarting`.
pub fn note_for(
    pod: &Pod,
    hash: &str,
    restarting: impl IntoIterator<Item = impl AsRef<str>>,
    now: Time,
) -> TrialNote {
    // An update that is still open may yet restart any container too.
    let counts = pod.statuses.iter().map(|it| (it, it.restarts.saturating_add(pod.update.is_some().into())));
    let mut restarts: BTreeMap<_, _> = counts
        .filter(|(_, count)| *count > 0)
        .map(|(status, count)| (status.name.to_string(), count))
        .collect();
    for container in restarting {
        let count = restarts.entry(container.as_ref().into()).or_default();
        *count = count.saturating_add(1);
    }
    TrialNote { revision: hash.into(), since: now.whole_second(), restarts, was_ready: pod.containers_ready }
}

/// A trial pod that can be judged: it is on a node that is up, and it is known since when its faults count.
pub(super) struct JudgedPod<'a> {
    pub(super) pod: &'a Pod,
    pub(super) is_available: bool,
    pub(super) note: TrialNote,
    /// The statuses of the containers that are judged.
    statuses: Vec<&'a ContainerStatus>,
}

/// A fault for which a pod is blamed.
pub(super) struct PodFault {
    pub(super) cause: FailureCause,
    /// Names the pod and the container.
    pub(super) text: String,
}

impl<'a> StageMachine<'_, 'a> {
    /// Since when the pod's node has been up, if it is.
    pub(super) fn node_up_since(&self, pod: &Pod) -> Option<Time> {
        let node = (self.inputs.node)(pod.node.as_deref()?)?;
        (node.is_ready || node.ready_changed.is_none()).then(|| node.ready_changed.unwrap_or_default())
    }

    /// Returns the trial pods that can be judged, and asks for a new note on those whose note is too old.
    pub(super) fn judged_pods(&mut self, record: &RolloutRecord) -> Vec<JudgedPod<'a>> {
        let containers = (self.inputs.containers)();
        let judged_from = record.started_at.max(record.cleared_at.unwrap_or_default());
        let mut judged = Vec::new();
        for member @ &StagedPod { pod, is_available, .. } in self.trial_pods().collect::<Vec<_>>() {
            // A note from the second in which the node returned may be older than that return.
            let Some(from) = self.node_up_since(pod).map(|up| after(up, 0).max(judged_from)) else {
                continue;
            };
            let note = match member.note.filter(|note| note.revision == self.inputs.hash) {
                Some(note) if note.since >= from => note.clone(),
                None if pod.meta.created >= from => {
                    TrialNote { since: pod.meta.created, was_ready: true, ..TrialNote::default() }
                }
                outdated => {
                    let renewed = self.renewed_note(pod, outdated, from, &containers);
                    self.notes.push((pod, renewed));
                    continue;
                }
            };
            let is_judged = |status: &&ContainerStatus| containers.iter().any(|name| *name == *status.name);
            let statuses = pod.statuses.iter().filter(is_judged).collect();
            judged.push(JudgedPod { pod, is_available, note, statuses });
        }
        judged
    }

    /// Makes a note that forgives all faults so far, and one more restart, which a node's return may still cause.
    fn renewed_note(
        &self,
        pod: &Pod,
        outdated: Option<&TrialNote>,
        from: Time,
        containers: &[String],
    ) -> TrialNote {
        let may_be_born_with_it =
            self.inputs.target.is_some_and(|target| pod.meta.created >= target.meta.created);
        let was_ready = pod.containers_ready || outdated.map_or(may_be_born_with_it, |note| note.was_ready);
        TrialNote { was_ready, ..note_for(pod, self.inputs.hash, containers, self.now.max(from)) }
    }
}

impl JudgedPod<'_> {
    /// Returns the fault for which the pod is blamed. If time alone would bring a blame, asks for a reconcile then.
    pub(super) fn fault(&self, rules: &StagingRules, now: Time, plan: &mut Plan) -> Option<PodFault> {
        if !self.note.was_ready {
            return None;
        }
        let fault = |cause, status: &ContainerStatus, what: String| {
            Some(PodFault {
                cause,
                text: format!("{} (container {} {what})", self.pod.meta.name, status.name),
            })
        };
        for status in &self.statuses {
            let before = self.note.restarts.get(&*status.name).copied().unwrap_or(0);
            let restarts = status.restarts.saturating_sub(before);
            if restarts > rules.max_restarts {
                let cause =
                    if status.ran_out_of_memory { FailureCause::OutOfMemory } else { FailureCause::Crashing };
                let times = if restarts == 1 { "once".into() } else { format!("{restarts} times") };
                return fault(cause, status, format!("restarted {times}"));
            }
        }
        let unready_since = self.note.since.max(self.pod.containers_unready_since.unwrap_or_default());
        let mut has_lasted = |seconds: u32| plan.has_passed(after(unready_since, seconds), now);
        if let Some(status) = self.statuses.iter().find(|it| it.waiting.as_deref().is_some_and(is_pull_error))
        {
            let image = self.pod.container(&status.name).map_or(&status.image, |container| &container.image);
            let is_blamed = has_lasted(PULL_SECONDS.min(rules.ready_seconds));
            return fault(FailureCause::ImagePull, status, format!("cannot pull {image}"))
                .filter(|_| is_blamed);
        }
        let unready = self.statuses.iter().find(|status| !status.ready && !self.pod.containers_ready)?;
        let is_blamed = has_lasted(rules.ready_seconds);
        fault(FailureCause::NotReady, unready, format!("was unready for {} s", rules.ready_seconds))
            .filter(|_| is_blamed)
    }

    /// Since when the pod has run the target without a restart. This is `None` during an in-place update.
    pub(super) fn running_since(&self) -> Option<Time> {
        let starts = self.statuses.iter().filter_map(|status| status.running_since);
        self.pod.update.is_none().then(|| starts.fold(self.note.since, Time::max))
    }

    /// When the pod will have been ready with the target for `seconds`. This is `None` unless the pod is available.
    pub(super) fn baked_at(&self, seconds: u32) -> Option<Time> {
        let since = self.running_since()?.max(self.pod.ready_since.filter(|_| self.is_available)?);
        // The node's clock may be ahead, which must not delay a stage that has no bake.
        Some(if seconds == 0 { Time::default() } else { after(since, seconds) })
    }
}

/// Times are stored in whole seconds. The extra second keeps that from shortening a wait.
pub(super) fn after(since: Time, seconds: u32) -> Time {
    since.plus_seconds(i64::from(seconds) + 1)
}
