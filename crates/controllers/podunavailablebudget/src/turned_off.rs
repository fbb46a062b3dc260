//! The controller that runs while both gates for budgets are off. It only has each budget say so.

use std::sync::Arc;

use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::Reach;

use crate::{Budget, Spec, plan};

struct TurnedOff(Arc<Reach<Spec>>);

pub(crate) fn spawn(context: &Context, reach: Arc<Reach<Spec>>) {
    refit_runtime::spawn(context, 1, |_| TurnedOff(reach));
}

impl Controller for TurnedOff {
    type Object = Budget;

    const NAME: &'static str = "podunavailablebudget-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, object: &Budget, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        self.0
            .bypass(object)
            .map(|bypass| plan::turned_off(object, &bypass, reconcile.now))
            .unwrap_or_default()
    }

    fn rests_on(&self, _: &Budget) -> Vec<Basis> {
        Vec::new()
    }
}
