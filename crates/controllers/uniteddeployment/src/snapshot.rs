use std::sync::Arc;

use refit_api::uniteddeployment::UnitedDeployment;
use refit_cache::{Custom, Pod, Revision};
use refit_runtime::ReconcileContext;

use crate::workload::Workload;

pub(crate) type United = Custom<UnitedDeployment>;

/// Everything that the plan for one UnitedDeployment depends on.
pub(crate) struct Snapshot<'a> {
    pub(crate) united: &'a United,
    /// The workloads of any kind that it controls, and the ownerless ones that its selector matches.
    pub(crate) members: Vec<Member>,
    pub(crate) revisions: Vec<Arc<Revision>>,
    /// Finds a workload of the template's kind by name, whoever owns it.
    pub(crate) workload_named: &'a dyn Fn(&str) -> Option<Workload>,
    /// Why the template's kind cannot be used.
    pub(crate) unserved: Option<String>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

pub(crate) struct Member {
    pub(crate) workload: Workload,
    /// Neither terminating nor finished.
    pub(crate) pods: Vec<Arc<Pod>>,
}
