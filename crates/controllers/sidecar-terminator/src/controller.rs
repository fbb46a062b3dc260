//! Reads a whole pod once one of its containers has ended, because the cache keeps no exit codes.

use refit_api::job_sidecars::request_name;
use refit_cache::{Node, Pod, Store, Text};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::{may_need_stopping, plan};
use crate::snapshot::{Snapshot, StopRequest};

/// Nothing wakes a pod when its node reaches the cache.
const UNKNOWN_NODE_RETRY_SECONDS: i64 = 10;

struct SidecarTerminator {
    requests: Store<StopRequest>,
    nodes: Store<Node>,
}

pub(crate) fn spawn(context: &Context, requests: Store<StopRequest>, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        watches.owned::<StopRequest>();
        SidecarTerminator { requests, nodes: context.cache.store() }
    });
}

impl Controller for SidecarTerminator {
    type Object = Pod;

    const NAME: &'static str = "sidecarterminator-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, pod: &Pod) -> bool {
        may_need_stopping(pod)
    }

    fn plan(&self, pod: &Pod, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let Some(node) = pod.node.as_ref().and_then(|name| self.nodes.get(&Text::default(), name)) else {
            return Plan {
                look_again: Some(reconcile.now.plus_seconds(UNKNOWN_NODE_RETRY_SECONDS)),
                ..Plan::default()
            };
        };
        let Some(json) = reads.in_full(pod).ok().and_then(|json| serde_json::from_str(&json).ok()) else {
            return Plan::default();
        };
        let request = self.requests.get(&pod.meta.namespace, &request_name(&pod.meta.uid));
        let is_on_virtual_node = node.meta.labels.get("type") == Some("virtual-kubelet");
        plan(&Snapshot {
            pod,
            json: &json,
            request: request.as_deref(),
            is_on_virtual_node,
            now: reconcile.now,
        })
    }

    /// Writes to the pod are conditional, and a request that the cache lacks makes the creation of another fail.
    fn rests_on(&self, _: &Pod) -> Vec<Basis> {
        Vec::new()
    }
}
