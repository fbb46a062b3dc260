//! Stops one container gracefully. The kubelet then starts the next.

use std::time::{Duration, Instant};

use refit_cache::View;
use refit_runtime::Event;
use tonic::Status;

use crate::Daemon;
use crate::cri::{ContainerId, CriContainer, RunState, Runtime};
use crate::pod::LocalPod;

/// As with the kubelet, a container gets this long after its hook has used up the grace period.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Stop<'a> {
    pub(crate) pod: &'a LocalPod,
    pub(crate) name: &'a str,
    /// Only the container with this ID is stopped, so a repeated stop never hits a replacement.
    pub(crate) id: &'a str,
    pub(crate) grace: Duration,
    /// The cause is worded to follow "Stopping container app".
    pub(crate) cause: &'a str,
}

impl Daemon {
    pub(crate) fn announce(&self, pod: &LocalPod, event: Event) {
        self.context.record("kruise-daemon", LocalPod::RESOURCE, pod.meta(), event);
    }

    pub(crate) async fn runtime_of<'a>(&self, id: &'a str) -> Result<(Runtime, ContainerId<'a>), Status> {
        let id = ContainerId::parse(id).ok_or_else(|| Status::invalid_argument("a container has no ID"))?;
        Ok((self.runtimes.named(id.runtime).await?, id))
    }

    /// Returns once the container has ended. A hook that fails does not prevent that.
    pub(crate) async fn stop(&self, Stop { pod, name, id, grace, cause }: Stop<'_>) -> Result<(), Status> {
        let (runtime, id) = self.runtime_of(id).await?;
        let Some(CriContainer { state: RunState::Running | RunState::Unknown, .. }) =
            runtime.container(id, false).await?
        else {
            return Ok(());
        };
        tracing::info!(pod = %pod.meta().key(), container = name, cause, "stopping a container");
        self.announce(pod, Event::normal("Killing", format!("Stopping container {name} {cause}")));
        let started = Instant::now();
        let hook = pod.container(name).and_then(|container| container.pre_stop.as_ref());
        if let Some(hook) = hook.filter(|_| !grace.is_zero())
            && let Err(error) = hook.run(&runtime, id, &pod.ip, grace).await
        {
            let text = format!("The preStop hook of container {name} failed: {error:#}");
            self.announce(pod, Event::warning("FailedPreStopHook", text));
        }
        runtime.stop(id, grace.saturating_sub(started.elapsed()).max(SHORTEST_GRACE)).await
    }
}
