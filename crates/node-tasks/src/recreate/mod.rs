//! ContainerRecreateRequests. The node daemon stops the containers; the manager asks the budgets, takes the pod
//! out of service, tells the daemon what the kubelet reports, applies the deadlines and cleans up.

mod admission;
pub(crate) mod plan;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use refit_api::Time;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_cache::{Custom, Key, Pod, Store, View};
use refit_runtime::budget::Disruption;
use refit_runtime::{Context, Queue, Task, now, spawn_task};
use refit_webhook::Webhooks;

use crate::read_live;

pub(crate) type Request = Custom<ContainerRecreateRequest>;

struct Requests(Context);

pub fn install(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    webhooks.add_kind::<ContainerRecreateRequest>(admission::AgainstPod(context.clone()));
    let requests = context.cache.store();
    let queue = spawn_task(context, requests.clone(), Requests(context.clone()), workers);
    wake_on_pod_changes(&requests, &context.cache.store(), queue);
}

/// Completed requests may pile up, so those that are open or still hold their pod are kept by pod.
fn wake_on_pod_changes(requests: &Store<Request>, pods: &Store<Pod>, queue: Queue) {
    let by_pod: Arc<Mutex<HashMap<Key, HashSet<Key>>>> = Arc::default();
    let open = by_pod.clone();
    requests.subscribe(move |old, new| {
        let mut open = open.lock();
        if let Some((old, pod)) = old.zip(old.and_then(awaited_pod))
            && let Some(keys) = open.get_mut(&pod)
            && keys.remove(&old.meta.key())
            && keys.is_empty()
        {
            open.remove(&pod);
        }
        if let Some((new, pod)) = new.zip(new.and_then(awaited_pod)) {
            open.entry(pod).or_default().insert(new.meta.key());
        }
    });
    pods.subscribe(move |old, new| {
        let keys = new.or(old).and_then(|pod| by_pod.lock().get(&pod.meta.key()).cloned());
        keys.into_iter().flatten().for_each(|key| queue.wake(key));
    });
}

fn awaited_pod(request: &Request) -> Option<Key> {
    Some(Key { namespace: request.meta.namespace.clone(), name: plan::pod_to_read(request)?.into() })
}

impl Task for Requests {
    type Object = Request;

    const NAME: &'static str = "containerrecreaterequest-controller";

    fn concerns(&self, _: &Request) -> bool {
        true
    }

    async fn pass(&self, request: &Request) -> Result<Option<Time>> {
        // Read live: the cache keeps no container IDs, and may not have a pod that the user has just seen.
        let pod = match plan::pod_to_read(request) {
            Some(name) => read_live(&self.0, Pod::RESOURCE, &request.meta.namespace, name).await?,
            None => None,
        };
        let mut step = plan::step(request, pod.as_ref(), now())?;
        if let Some(pod) = &step.disrupts {
            match self.0.apply_within_budgets(pod, Disruption::Update, &step.writes).await? {
                Some(budget) => step = plan::refused(request, &budget, now()),
                None => return Ok(step.look_again),
            }
        }
        self.0.apply(&step.writes).await?;
        if let Some(event) = step.event {
            self.0.record(Self::NAME, Request::RESOURCE, &request.meta, event);
        }
        Ok(step.look_again)
    }
}
