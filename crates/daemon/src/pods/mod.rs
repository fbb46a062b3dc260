//! Reports what the node's containers were started with, and restarts those that an in-place
//! update lists, or whose environment it has changed.

mod opening;
mod plan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use refit_api::Time;
use refit_cache::{Store, View};
use refit_runtime::Event;
use tonic::Status;

use crate::pod::{LocalContainer, LocalPod};
use crate::stop::Stop;
use crate::task::{Task, spawn_task};
use crate::{AT_ONCE, Daemon};

/// The kubelet gets this long to see the new metadata too, or the next container would get the old values.
const KUBELET_LAG: Duration = Duration::from_secs(2);

struct Pods {
    daemon: Daemon,
    pods: Store<LocalPod>,
    /// Reading an environment takes a large reply, so a node full of pods is read one by one.
    inspecting: tokio::sync::Mutex<()>,
}

pub(crate) fn start(daemon: &Daemon) {
    let pods = daemon.context.cache.store_where(&format!("spec.nodeName={}", daemon.node_name));
    let task = Pods { daemon: daemon.clone(), pods: pods.clone(), inspecting: Default::default() };
    spawn_task(&daemon.context, pods.clone(), task, AT_ONCE);
    spawn_task(&daemon.context, pods, opening::GateOpener(daemon.clone()), AT_ONCE);
}

fn is_ours(daemon: &Daemon, pod: &LocalPod) -> bool {
    // A read after a conflict can bring a pod of the same name from another node into the store.
    pod.pod.node.as_ref() == Some(&daemon.node_name) && pod.is_managed() && pod.pod.is_active()
}

impl Task for Pods {
    type Object = LocalPod;

    const NAME: &'static str = "pod-containers";

    fn concerns(&self, pod: &LocalPod) -> bool {
        // After the gate has been opened early, the report is ahead of the pod's status.
        is_ours(&self.daemon, pod) && refit_inplace_update::unreported(&pod.pod).is_none()
    }

    async fn reconcile(&self, pod: &LocalPod) -> Result<Option<Time>> {
        let read = self.read_new_containers(pod).await.map_err(|status| self.failed(pod, &status))?;
        let plan = plan::plan(pod, &read);
        plan.warnings.into_iter().for_each(|warning| self.daemon.announce(pod, warning));
        self.daemon.context.apply(plan.write.as_slice()).await?;
        if !plan.stop.is_empty() {
            tokio::time::sleep(KUBELET_LAG).await;
            Box::pin(self.stop_if_still_planned(pod, &plan.stop)).await?;
        }
        Ok(None)
    }
}

impl Pods {
    async fn read_new_containers(&self, pod: &LocalPod) -> Result<plan::InspectedContainers, Status> {
        let mut read = plan::InspectedContainers::new();
        for container in plan::unread(pod) {
            let _turn = self.inspecting.lock().await;
            let call = async {
                let (runtime, id) = self.daemon.runtime_of(&container.id).await?;
                runtime.container(id, !container.variables.is_empty()).await
            };
            read.extend(Box::pin(call).await?.map(|found| (container.name.clone(), found)));
        }
        Ok(read)
    }

    async fn stop_if_still_planned(&self, seen: &LocalPod, planned: &[&LocalContainer]) -> Result<()> {
        let latest = self.pods.get(&seen.meta().namespace, &seen.meta().name);
        let Some(pod) = latest.filter(|pod| self.concerns(pod)) else { return Ok(()) };
        let mut containers = plan::plan(&pod, &plan::InspectedContainers::new()).stop;
        // If a value has changed meanwhile, the kubelet needs time again. The next reconcile waits for that.
        containers.retain(|container| planned.contains(container));
        let grace = Duration::from_secs(pod.pod.spec.termination_grace_seconds.try_into().unwrap_or(0));
        let stops = containers.iter().map(|LocalContainer { name, id, .. }| {
            let cause = match plan::ordered_to_restart(&pod).any(|ordered| ordered.id == *id) {
                true => "since its workload asks for a restart",
                false => "since the metadata in its environment has changed",
            };
            self.daemon.stop(Stop { pod: &pod, name, id, grace, cause })
        });
        join_all(stops)
            .await
            .into_iter()
            .try_for_each(|stop| stop.map_err(|status| self.failed(&pod, &status)))
    }

    fn failed(&self, pod: &LocalPod, status: &Status) -> anyhow::Error {
        if plan::awaits_environment(pod) || plan::ordered_to_restart(pod).next().is_some() {
            let text = format!("The update waits for the container runtime: {}", status.message());
            self.daemon.announce(pod, Event::warning("ContainerRuntimeFailed", text));
        }
        anyhow!("{}", status.message())
    }
}
