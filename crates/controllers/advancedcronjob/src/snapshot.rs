//! The input of the planner.

use refit_api::advancedcronjob::AdvancedCronJob;
use refit_cache::Custom;
use refit_runtime::ReconcileContext;

use crate::child::ScheduledRun;

pub(crate) type CronJob = Custom<AdvancedCronJob>;

pub(crate) struct Snapshot<'a> {
    pub(crate) cron_job: &'a CronJob,
    /// The children that the schedule controls.
    pub(crate) runs: Vec<ScheduledRun>,
    /// Says whether the namespace has an object of the children's kind with this name, whoever controls it.
    pub(crate) exists: &'a dyn Fn(&str) -> bool,
    /// Why this manager cannot run the children's kind.
    pub(crate) unserved: Option<String>,
    pub(crate) reconcile: ReconcileContext<'a>,
}
