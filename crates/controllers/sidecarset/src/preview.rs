//! The planner, for a caller that has objects instead of caches.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_cache::{Pod, Revision, Text};
use refit_runtime::{Plan, ReconcileContext};

use crate::Set;
use crate::plan::{self, Snapshot};

/// Plans the upgrade of `pods`, which pass both selectors. What it says of pods without the sidecars is void.
pub fn preview(
    set: &Set,
    pods: Vec<Arc<Pod>>,
    revisions: Vec<Arc<Revision>>,
    annotations_of: &dyn Fn(&Pod) -> Option<BTreeMap<String, String>>,
    reconcile: ReconcileContext<'_>,
) -> Plan {
    let spec = match &set.spec {
        Ok(spec) => spec,
        Err(error) => return plan::invalid(set, error, &reconcile),
    };
    plan::plan(&Snapshot {
        set,
        spec,
        pods,
        revisions,
        revision_namespace: Text::default(),
        annotations_of,
        is_canary: &|_| false,
        is_exempt: &|_| false,
        bypass: None,
        reconcile,
    })
}
