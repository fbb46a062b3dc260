//! The controller that runs while the feature gate is off. It says so, and lets markers be deleted.

use refit_cache::{Cache, Store, View};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::marker::turned_off;
use crate::snapshot::Marker;

pub(crate) fn spawn(context: &Context) {
    refit_runtime::spawn(context, 1, |_| IdleMarkers);
}

struct IdleMarkers;

impl Controller for IdleMarkers {
    type Object = Marker;

    const NAME: &'static str = super::marker::NAME;
    const STATUS: StatusRole = StatusRole::Report;

    /// The CRD may be absent, so no other controller must wait for this store to be filled.
    fn objects(cache: &Cache) -> Store<Marker> {
        let root = format!("/apis/{}", Marker::RESOURCE.api_version());
        cache.watch_kind(&root, Marker::RESOURCE.plural, std::future::pending()).0
    }

    fn plan(&self, marker: &Marker, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        turned_off(marker, reconcile.now)
    }

    fn rests_on(&self, _: &Marker) -> Vec<Basis> {
        Vec::new()
    }
}
