//! The controller that runs while a feature gate keeps Refit from acting on a kind that has pod webhooks.

use std::marker::PhantomData;
use std::sync::Arc;

use refit_api::{Kind, Time};
use refit_cache::Custom;
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use super::{Bypass, Reach};

struct TurnedOff<C, K: Kind> {
    reach: Arc<Reach<K>>,
    plan: fn(&Custom<K>, &Bypass, Time) -> Plan,
    replaced: PhantomData<C>,
}

/// Starts a controller in place of `C`, and under its name. `plan` writes into each object's status why the object
/// has no effect.
pub fn spawn_turned_off<C: Controller<Object = Custom<K>>, K: Kind + PartialEq>(
    context: &Context,
    reach: Arc<Reach<K>>,
    plan: fn(&Custom<K>, &Bypass, Time) -> Plan,
) {
    refit_runtime::spawn(context, 1, |_| TurnedOff::<C, K> { reach, plan, replaced: PhantomData });
}

impl<C: Controller, K: Kind + PartialEq> Controller for TurnedOff<C, K> {
    type Object = Custom<K>;

    const NAME: &'static str = C::NAME;
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, object: &Custom<K>, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        self.reach
            .bypass(object)
            .map(|bypass| (self.plan)(object, &bypass, reconcile.now))
            .unwrap_or_default()
    }

    fn rests_on(&self, _: &Custom<K>) -> Vec<Basis> {
        Vec::new()
    }
}
