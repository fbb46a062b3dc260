//! What CloneSet, StatefulSet and DaemonSet spell alike in their specs and statuses.

use refit_api::{Condition, Kind, cloneset, daemonset, statefulset};
use refit_cache::{Custom, View};
use refit_runtime::{Plan, ReconcileContext};

use crate::{ConditionReport, Recorded, Reported, Workload, invalid_spec};

/// A kind that makes pods from a template.
pub trait WorkloadKind: Kind + PartialEq {
    /// `self` is the set's spec.
    fn workload<'a>(&'a self, set: &'a Custom<Self>) -> Workload<'a>;
    fn recorded(status: &Self::Status) -> Recorded<'_>;
    fn conditions(status: &Self::Status) -> &[Condition];
    fn observed(status: Self::Status, generation: i64, reported: Reported) -> Self::Status;
}

macro_rules! workload_kinds {
    ($($kind:ty: $current_revision:expr),*) => {$(
        impl WorkloadKind for $kind {
            fn workload<'a>(&'a self, set: &'a Custom<Self>) -> Workload<'a> {
                Workload {
                    resource: Custom::<Self>::RESOURCE,
                    meta: &set.meta,
                    annotations: &set.annotations,
                    selector: &self.selector,
                    template: &self.template,
                    lifecycle: &self.lifecycle,
                    min_ready_seconds: self.min_ready_seconds,
                    revision_history_limit: self.revision_history_limit,
                }
            }

            fn recorded(status: &Self::Status) -> Recorded<'_> {
                let current_revision: fn(&Self::Status) -> &str = $current_revision;
                Recorded {
                    current_revision: current_revision(status),
                    observed_generation: status.observed_generation,
                    update_revision: &status.update_revision,
                    collision_count: status.collision_count,
                }
            }

            fn conditions(status: &Self::Status) -> &[Condition] {
                &status.conditions
            }

            fn observed(mut status: Self::Status, generation: i64, reported: Reported) -> Self::Status {
                status.observed_generation = generation;
                (status.conditions, status.waiting) = (reported.conditions, reported.waiting);
                status
            }
        }
    )*};
}

workload_kinds!(
    cloneset::CloneSet: |status| &status.current_revision,
    statefulset::StatefulSet: |status| &status.current_revision,
    daemonset::DaemonSet: |_| ""
);

/// The whole plan for a set whose spec cannot be acted on. Its counts stay, since they cannot be told.
pub fn invalid<K: WorkloadKind>(set: &Custom<K>, error: &str, reconcile: &ReconcileContext<'_>) -> Plan {
    let mut plan = Plan::default();
    let reported = invalid_spec(error, K::conditions(&set.status), reconcile, &mut plan);
    plan.set_status(set, &set.status, &K::observed(set.status.clone(), set.meta.generation, reported), true);
    plan
}

impl ConditionReport<'_> {
    /// Plans to write `status` with these conditions. A mere change of counts can wait, unless `is_urgent`.
    pub fn write<K: WorkloadKind>(
        self,
        set: &Custom<K>,
        status: K::Status,
        is_urgent: bool,
        plan: &mut Plan,
    ) {
        let reported = self.finish();
        let have_changed = reported.is_urgent;
        let is_new_spec = K::recorded(&set.status).observed_generation != set.meta.generation;
        let status = K::observed(status, set.meta.generation, reported);
        plan.set_status(set, &set.status, &status, is_urgent || have_changed || is_new_spec);
    }
}
