//! Which workload is each subset's, and when the others go.

use refit_api::WaitReason;
use refit_api::uniteddeployment::{Subset, UnitedDeployment};
use refit_runtime::{Action, Intent, Plan, Write};

use super::{Planner, SubsetPlan};
use crate::snapshot::{Member, Snapshot};
use crate::workload::resource;

/// Returns each subset's workload, which may still have to be adopted, and the owned workloads that are left over.
///
/// An ownerless workload is taken only by a subset that has none, so none is adopted just to be deleted.
pub(super) fn assign_workloads<'a>(
    snapshot: &'a Snapshot<'_>,
    spec: &UnitedDeployment,
) -> (Vec<Option<&'a Member>>, Vec<&'a Member>) {
    let is_owned = |member: &Member| member.workload.meta.is_controlled_by(&snapshot.united.meta);
    let live = || snapshot.members.iter().filter(|member| !member.workload.meta.terminating);
    let of_subset = |subset: &Subset| {
        live()
            .filter(|it| it.workload.kind == spec.kind && it.workload.subset() == Some(&subset.name))
            .min_by_key(|it| (!is_owned(it), it.workload.meta.created, &it.workload.meta.name))
    };
    let kept: Vec<_> = spec.subsets.iter().map(of_subset).collect();
    let is_kept = |member: &Member| kept.iter().flatten().any(|kept| std::ptr::eq(*kept, member));
    let leaving = live().filter(|member| is_owned(member) && !is_kept(member)).collect();
    (kept, leaving)
}

impl Planner<'_> {
    /// Deletes left-over workloads. A workload that has ready pods is kept until the subsets have enough available
    /// pods.
    pub(super) fn delete_leftovers(&self, subset_plans: &[SubsetPlan<'_>], plan: &mut Plan) {
        let available: u64 = subset_plans.iter().map(|planned| u64::from(planned.available())).sum();
        let is_replaced = available >= self.spec.replicas.into() || subset_plans.is_empty();
        for Member { workload, pods } in &self.leaving {
            let name = &workload.meta.name;
            let is_idle = workload.status.ready == 0 && !pods.iter().any(|pod| pod.is_ready());
            if is_replaced || is_idle {
                let action = Action::new(Intent::Delete, name, vec![Write::delete(workload.target())]);
                let text = format!("Deleted {}", resource(workload.kind).kind);
                let action = action.announced("SuccessfulUpdateSubset", text);
                // Reading the owner live also catches an edit that has brought the subset back.
                plan.actions.push(Action { needs_live_owner: true, ..action });
            } else {
                let detail = format!("{available} of {} pods are available", self.spec.replicas);
                plan.wait(WaitReason::Replacement, name, &detail);
            }
        }
    }
}
