//! The controller that runs while both gates for budgets are off. It only has each budget say so.

use std::sync::Arc;

use refit_api::Selector;
use refit_runtime::{Context, Controller, Pass, Plan};
use refit_webhook::pods::Reach;

use crate::{Budget, Spec, plan};

struct TurnedOff(Arc<Reach<Spec>>);

pub(crate) fn spawn(context: &Context, reach: Arc<Reach<Spec>>) {
    refit_runtime::spawn(context, TurnedOff(reach), 1);
}

impl Controller for TurnedOff {
    type Object = Budget;

    const NAME: &'static str = "podunavailablebudget-controller";

    fn plan(&self, object: &Budget, pass: Pass<'_>) -> Plan {
        self.0.bypass(object).map(|bypass| plan::turned_off(object, &bypass, pass.now)).unwrap_or_default()
    }

    fn pod_selector<'a>(&self, _: &'a Budget) -> Option<&'a Selector> {
        None
    }
}
