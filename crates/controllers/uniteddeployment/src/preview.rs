//! The planner, for a caller that has objects instead of caches.

use std::sync::Arc;

use refit_api::uniteddeployment::WorkloadKind;
use refit_cache::{Pod, Revision};
use refit_runtime::{Plan, ReconcileContext};
use serde_json::Value;

use crate::snapshot::{Member, Snapshot, United};
use crate::workload;

/// Plans for a UnitedDeployment that controls `workloads`. `pods` may hold more than theirs.
pub fn preview(
    united: &United,
    workloads: &[(WorkloadKind, &Value)],
    pods: &[Arc<Pod>],
    revisions: Vec<Arc<Revision>>,
    reconcile: ReconcileContext<'_>,
) -> serde_json::Result<Plan> {
    let member = |(kind, json): &(WorkloadKind, &Value)| {
        let workload = workload::decode(*kind, &json.to_string())?;
        let own = pods.iter().filter(|pod| pod.is_active() && pod.meta.is_controlled_by(&workload.meta));
        Ok(Member { pods: own.cloned().collect(), workload })
    };
    let members = workloads.iter().map(member).collect::<serde_json::Result<_>>()?;
    Ok(crate::plan::plan(&Snapshot {
        united,
        members,
        revisions,
        workload_named: &|_| None,
        unserved: None,
        reconcile,
    }))
}
