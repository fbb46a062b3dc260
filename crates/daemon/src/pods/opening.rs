//! Opens a pod's readiness gate as soon as the kubelet has replaced its containers, which the runtime shows up to a
//! second before the pod's status does.

use anyhow::{Result, anyhow};
use refit_api::inplace::plain_hash;
use refit_api::{Time, go, keys};
use refit_inplace_update::{Outgoing, open_early, outgoing};
use refit_runtime::{Write, now};
use tonic::Status;

use super::plan::{self, InspectedContainers};
use crate::Daemon;
use crate::cri::{ContainerRun, RunState};
use crate::pod::{ENV_RESTARTS, LocalPod};
use crate::task::Task;

/// The gate should open before the kubelet has started the new container, which takes about a tenth of a second.
const SHORTEST_PAUSE_MS: i64 = 10;
const LONGEST_PAUSE_MS: i64 = 1000;
/// The pause between two looks at the runtime is this fraction of the time since the pod was changed.
const PAUSE_DIVISOR: i64 = 50;

pub(super) struct GateOpener(pub(super) Daemon);

impl Task for GateOpener {
    type Object = LocalPod;

    const NAME: &'static str = "pod-gates";

    fn concerns(&self, pod: &LocalPod) -> bool {
        super::is_ours(&self.0, pod) && !outgoing(&pod.pod).is_empty()
    }

    async fn reconcile(&self, pod: &LocalPod) -> Result<Option<Time>> {
        let found = Box::pin(self.successors(pod)).await.map_err(|status| anyhow!("{}", status.message()))?;
        let Some(write) = opening(pod, &found, now()) else { return Ok(Some(next_look(pod, now()))) };
        self.0.context.apply(&[write]).await?;
        Ok(None)
    }
}

impl GateOpener {
    /// Reads the successors of the outgoing containers, once all of those have one.
    async fn successors(&self, pod: &LocalPod) -> Result<InspectedContainers, Status> {
        let (outgoing, mut found) = (outgoing(&pod.pod), InspectedContainers::new());
        let Some(first) = outgoing.first().and_then(|it| pod.container(&it.status.name)) else {
            return Ok(found);
        };
        let runs = self.0.runtime_of(&first.id).await?.0.runs(&pod.pod.meta.uid).await?;
        let successors: Option<Vec<_>> =
            outgoing.iter().map(|it| Some((it, successor(it, &runs)?))).collect();
        for (Outgoing { status, .. }, run) in successors.unwrap_or_default() {
            let reads_metadata = pod.container(&status.name).is_some_and(|it| !it.variables.is_empty());
            let (runtime, id) = self.0.runtime_of(&run.id).await?;
            found.extend(runtime.container(id, reads_metadata).await?.map(|it| (status.name.clone(), it)));
        }
        Ok(found)
    }
}

/// Finds the run that follows the one in the pod's status, if it is the latest and all others have exited. The kubelet
/// creates it only in the sync that replaces the container.
pub(super) fn successor<'a>(outgoing: &Outgoing<'_>, runs: &'a [ContainerRun]) -> Option<&'a ContainerRun> {
    let mut own = runs.iter().filter(|run| run.name == *outgoing.status.name);
    let latest =
        own.next_back().filter(|run| run.restart_count.checked_sub(1) == Some(outgoing.status.restarts))?;
    own.all(|run| run.state == RunState::Exited).then_some(latest)
}

/// Returns the write that opens the gate, if each outgoing container has a successor that was made from the new spec.
/// The write also reports the successors, and fails if the pod has changed.
pub(super) fn opening(pod: &LocalPod, successors: &InspectedContainers, now: Time) -> Option<Write> {
    let is_replaced = |outgoing: &Outgoing<'_>| {
        let name = &outgoing.status.name;
        pod.container(name).zip(successors.get(name)).is_some_and(|(container, found)| {
            outgoing.new_image.is_none_or(|image| found.spec_hash == Some(plain_hash(name, image)))
                && (!outgoing.needs_environment
                    || plan::actual_env(container, found) == Some(plan::expected_env(container)))
        })
    };
    let outgoing = outgoing(&pod.pod);
    if outgoing.is_empty() || !outgoing.iter().all(is_replaced) {
        return None;
    }
    let mut edit = open_early(&pod.pod, now);
    edit.annotate(keys::RUNTIME_META, Some(go::json(&plan::report(pod, successors))));
    edit.annotate(ENV_RESTARTS, None);
    Some(edit.into_write(&pod.pod, now))
}

/// A restart that is slow, or waits for an image that does not exist, must not keep the runtime busy.
fn next_look(pod: &LocalPod, now: Time) -> Time {
    let written = pod.pod.update.as_ref().and_then(|it| it.state.container_batches_record.last()?.timestamp);
    let waited_ms = written.map_or(0, |written| now.millis().saturating_sub(written.millis()));
    now.plus_millis((waited_ms / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS))
}
