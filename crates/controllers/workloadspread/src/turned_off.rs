//! The controller that runs while the gate `WorkloadSpread` is off. It only has each spread say so.

use std::sync::Arc;

use refit_api::workloadspread::WorkloadSpread;
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::Reach;

use crate::membership::Spread;
use crate::plan;

struct TurnedOff(Arc<Reach<WorkloadSpread>>);

pub(crate) fn spawn(context: &Context, reach: Arc<Reach<WorkloadSpread>>) {
    refit_runtime::spawn(context, 1, |_| TurnedOff(reach));
}

impl Controller for TurnedOff {
    type Object = Spread;

    const NAME: &'static str = "workloadspread-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, object: &Spread, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        self.0
            .bypass(object)
            .map(|bypass| plan::turned_off(object, &bypass, reconcile.now))
            .unwrap_or_default()
    }

    fn rests_on(&self, _: &Spread) -> Vec<Basis> {
        Vec::new()
    }
}
