//! Reads the pod of each request for the planner, and says what wakes a request.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use refit_cache::{Key, Pod, Store, View};
use refit_runtime::{Basis, Context, Controller, Event, Plan, Queue, Reads, ReconcileContext, StatusRole};

use crate::plan;
use crate::snapshot::{RestartRequest, Snapshot};

struct RestartController;

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        wake_on_pod_changes(&context.cache.store(), &context.cache.store(), watches.queue().clone());
        RestartController
    });
}

/// Completed requests may pile up, so only the requests that are open or still hold their pod are indexed by pod.
fn wake_on_pod_changes(requests: &Store<RestartRequest>, pods: &Store<Pod>, queue: Queue) {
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

fn awaited_pod(request: &RestartRequest) -> Option<Key> {
    Some(Key { namespace: request.meta.namespace.clone(), name: plan::pod_to_read(request)?.into() })
}

impl Controller for RestartController {
    type Object = RestartRequest;

    const NAME: &'static str = "containerrecreaterequest-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, request: &RestartRequest, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        // The cache keeps no container IDs, and may not have a pod that the user has just seen.
        let key = |name: &str| Key { namespace: request.meta.namespace.clone(), name: name.into() };
        let pod = plan::pod_to_read(request).map_or(Ok(None), |name| reads.get(Pod::RESOURCE, &key(name)));
        let Ok(pod) = pod else { return Plan::default() };
        plan::plan(&Snapshot { request, pod: pod.as_ref(), reconcile }).unwrap_or_else(|error| Plan {
            events: vec![Event::warning("FailedRead", format!("Cannot read the pod: {error:#}"))],
            ..Plan::default()
        })
    }

    fn rests_on(&self, _: &RestartRequest) -> Vec<Basis> {
        Vec::new()
    }
}
