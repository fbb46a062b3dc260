//! Carries out the ContainerRecreateRequests for this node's pods.

mod plan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, anyhow};
use refit_api::Time;
use refit_api::containerrecreaterequest::{ACTIVE, ContainerRecreateRequest, NODE_NAME, POD_UID, Status};
use refit_cache::{Custom, Store, Uid, View, transport};
use refit_runtime::{Plan, now};

use crate::pod::LocalPod;
use crate::stop::Stop;
use crate::task::{Task, spawn_task};
use crate::{AT_ONCE, Daemon, cri};

type RecreateRequest = Custom<ContainerRecreateRequest>;

struct RecreateTask {
    daemon: Daemon,
    requests: Store<RecreateRequest>,
}

pub(crate) fn start(daemon: &Daemon) {
    let selector = format!("{NODE_NAME}={},{ACTIVE}=true", daemon.node_name);
    let requests: Store<RecreateRequest> = daemon.context.cache.store_labelled(&selector);
    let task = RecreateTask { daemon: daemon.clone(), requests: requests.clone() };
    let (queue, all) = (spawn_task(&daemon.context, requests.clone(), task, AT_ONCE), requests.clone());
    requests.subscribe(move |old, new| {
        if let Some(ended) = old.filter(|_| new.is_none_or(|new| !plan::is_open(new))) {
            all.in_namespace(&ended.meta.namespace).iter().for_each(|next| queue.wake(next.meta.key()));
        }
    });
}

impl Task for RecreateTask {
    type Object = RecreateRequest;

    const NAME: &'static str = "container-recreation";

    fn concerns(&self, request: &RecreateRequest) -> bool {
        request.meta.labels.get(NODE_NAME) == Some(&*self.daemon.node_name) && plan::is_open(request)
    }

    async fn reconcile(&self, request: &RecreateRequest) -> Result<Option<Time>> {
        let Ok(spec) = &request.spec else { return Ok(None) };
        if let Some(status) = plan::queued(request, &self.requests.in_namespace(&request.meta.namespace)) {
            return self.write(request, &status).await.map(|()| None);
        }
        let containers = match self.read_containers(request, spec).await {
            Ok(containers) => containers,
            Err(error) => return self.report_outage(request, &error).await,
        };
        let step = plan::step(spec, &request.status, &containers, now());
        // A stop waits for the reconcile after the one that records its target.
        if step.status != request.status {
            self.write(request, &step.status).await?;
        } else if let Some((name, id)) = &step.stop {
            return self.stop(request, spec, name, id).await;
        }
        Ok(step.look_again)
    }
}

impl RecreateTask {
    async fn read_containers(
        &self,
        request: &RecreateRequest,
        spec: &ContainerRecreateRequest,
    ) -> Result<plan::Containers, tonic::Status> {
        let any_id = spec.containers.first().map_or("", |container| &container.id);
        self.daemon.runtime_of(any_id).await?.0.latest_containers(&pod_uid(request)).await
    }

    async fn stop(
        &self,
        request: &RecreateRequest,
        spec: &ContainerRecreateRequest,
        name: &str,
        id: &str,
    ) -> Result<Option<Time>> {
        // The manager completes a request whose pod has gone.
        let Some(pod) = self.read_pod(request, spec).await? else { return Ok(None) };
        let latest = self.requests.get(&request.meta.namespace, &request.meta.name);
        if !latest.is_some_and(|latest| latest.meta.uid == request.meta.uid && plan::is_open(&latest)) {
            return Ok(None);
        }
        let grace = Duration::from_secs(spec.termination_grace_seconds.into());
        let cause = format!("for ContainerRecreateRequest {}", request.meta.name);
        match self.daemon.stop(Stop { pod: &pod, name, id, grace, cause: &cause }).await {
            // The runtime's status may lag behind the stop for a moment.
            Ok(()) => Ok(Some(now().plus_millis(100))),
            Err(error) if cri::is_outage(&error) => self.report_outage(request, &error).await,
            Err(error) => {
                let status = plan::stop_refused(&request.status, name, error.message());
                self.write(request, &status).await.map(|()| None)
            }
        }
    }

    /// The pod is read from the API server, since it is the proof that the request's labels name a pod of the
    /// request's own namespace.
    async fn read_pod(
        &self,
        request: &RecreateRequest,
        spec: &ContainerRecreateRequest,
    ) -> Result<Option<LocalPod>> {
        let path = LocalPod::RESOURCE.object_path(&request.meta.namespace, &spec.pod_name);
        let json = transport::get_if_exists(&self.daemon.context.client, &path).await?;
        let pod = json.map(|json| LocalPod::decode(&json)).transpose()?;
        Ok(pod.filter(|pod| pod.meta().uid == pod_uid(request)))
    }

    async fn report_outage(&self, request: &RecreateRequest, error: &tonic::Status) -> Result<Option<Time>> {
        self.write(request, &plan::runtime_failed(&request.status, error.message())).await?;
        Err(anyhow!("{}", error.message()))
    }

    async fn write(&self, request: &RecreateRequest, status: &Status) -> Result<()> {
        let mut plan = Plan::default();
        let status = status.clone().with_conditions(request.meta.generation, now());
        plan.set_status(request, &request.status, &status, true);
        self.daemon.context.apply(plan.status.map(|status| status.write).as_slice()).await
    }
}

fn pod_uid(request: &RecreateRequest) -> Uid {
    request.meta.labels.get(POD_UID).unwrap_or_default().into()
}
