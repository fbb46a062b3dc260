//! The controller that runs while the gate `WorkloadSpread` is off. It only has each spread say so.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::workloadspread::WorkloadSpread;
use refit_runtime::{Context, Controller, Pass, Plan};
use refit_webhook::pods::Reach;

use crate::membership::Spread;
use crate::plan;

struct TurnedOff(Arc<Reach<WorkloadSpread>>);

pub(crate) fn spawn(context: &Context, reach: Arc<Reach<WorkloadSpread>>) {
    refit_runtime::spawn(context, TurnedOff(reach), 1);
}

impl Controller for TurnedOff {
    type Object = Spread;

    const NAME: &'static str = "workloadspread-controller";

    fn plan(&self, object: &Spread, pass: Pass<'_>) -> Plan {
        self.0.bypass(object).map(|bypass| plan::turned_off(object, &bypass, pass.now)).unwrap_or_default()
    }

    fn pod_selector<'a>(&self, _: &'a Spread) -> Option<&'a Selector> {
        None
    }
}
