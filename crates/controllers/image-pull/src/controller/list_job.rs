//! The ImageListPullJob controller, which is woken by the ImagePullJobs that it has made.

use refit_cache::Store;
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::list_job::plan;
use crate::snapshot::ListJob;
use crate::snapshot::owners::PullJob;

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| ListJobController { jobs: watches.owned() });
}

struct ListJobController {
    jobs: Store<PullJob>,
}

impl Controller for ListJobController {
    type Object = ListJob;

    const NAME: &'static str = "imagelistpulljob-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, list: &ListJob, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        plan(list, &self.jobs.controlled_by(&list.meta), reconcile.now)
    }

    fn rests_on(&self, _: &ListJob) -> Vec<Basis> {
        vec![Basis::whole(&self.jobs)]
    }
}
