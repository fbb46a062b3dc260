//! Everything that the plan for one UnitedDeployment depends on.

use std::sync::Arc;

use refit_api::uniteddeployment::{UnitedDeployment, WorkloadKind};
use refit_cache::{Custom, Pod, Revision};
use refit_rollout::stages::{AppliedPolicy, StagingInputs};
use refit_runtime::ReconcileContext;
use serde_json::Value;

use crate::workload::{self, SubsetWorkload};

pub(crate) type United = Custom<UnitedDeployment>;

/// The input of [`plan`](crate::plan()).
pub struct Snapshot<'a> {
    pub(crate) united: &'a United,
    /// The workloads of any kind that the UnitedDeployment controls, and the ownerless ones that its selector
    /// matches.
    pub(crate) members: Vec<Member>,
    pub(crate) revisions: Vec<Arc<Revision>>,
    /// Finds a workload of the template's kind by name, whoever owns it.
    pub(crate) workload_named: &'a dyn Fn(&str) -> Option<SubsetWorkload>,
    /// Why the template's kind cannot be used.
    pub(crate) unserved: Option<String>,
    pub(crate) policy: Option<AppliedPolicy>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

pub(crate) struct Member {
    pub(crate) workload: SubsetWorkload,
    /// The workload's pods that are neither terminating nor finished.
    pub(crate) pods: Vec<Arc<Pod>>,
}

impl<'a> Snapshot<'a> {
    /// Makes a snapshot for a caller that has objects instead of caches. `united` must control all of `workloads`,
    /// and `pods` may include the pods of other workloads. It fails if a workload cannot be decoded.
    pub fn for_preview(
        united: &'a United,
        workloads: &[(WorkloadKind, &Value)],
        pods: &[Arc<Pod>],
        revisions: Vec<Arc<Revision>>,
        reconcile: ReconcileContext<'a>,
    ) -> serde_json::Result<Self> {
        let member = |(kind, json): &(WorkloadKind, &Value)| {
            let workload = workload::decode(*kind, &json.to_string())?;
            let own = pods.iter().filter(|pod| pod.is_active() && pod.meta.is_controlled_by(&workload.meta));
            Ok(Member { pods: own.cloned().collect(), workload })
        };
        let members = workloads.iter().map(member).collect::<serde_json::Result<_>>()?;
        Ok(Snapshot {
            united,
            members,
            revisions,
            workload_named: &|_| None,
            unserved: None,
            policy: None,
            reconcile,
        })
    }

    /// Adds the policy that applies.
    pub fn with_staging(self, staging: StagingInputs<'_>) -> Self {
        Snapshot { policy: staging.policy, ..self }
    }
}
