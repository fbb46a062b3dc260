//! Adopts the pods and revisions that match a workload, and releases the pods that no longer do.

use std::sync::Arc;

use refit_api::{Kind, Selector};
use refit_cache::{Custom, Pod, Store, View};
use refit_runtime::{Action, Intent, Plan, Queue, Target, Write};
use serde_json::Value;

use crate::Workload;

/// Returns the pods among `candidates` that belong to the workload, and whether the workload controls them all.
///
/// A pod belongs if it matches the selector and `is_member`. A controlled pod that does not belong is released. A pod
/// that belongs and has no controller is adopted. Such a pod is returned too, but the workload must not act until the
/// adoption is complete.
pub(crate) fn members<'a>(
    workload: &Workload<'_>,
    candidates: impl IntoIterator<Item = &'a Arc<Pod>>,
    is_member: impl Fn(&Pod) -> bool,
    plan: &mut Plan,
) -> (Vec<&'a Pod>, bool) {
    let mut members = Vec::new();
    let mut owns_all = true;
    for pod in candidates {
        let belongs = pod.meta.labels.matches(workload.selector) && is_member(pod);
        let may_write = !workload.meta.terminating && !pod.meta.terminating;
        let is_controlled = pod.meta.is_controlled_by(workload.meta);
        if belongs
            && (is_controlled || (may_write && pod.meta.is_orphan_for(&workload.resource, workload.meta)))
        {
            members.push(&**pod);
            if may_write && let Some(step) = adopt(|| workload.controller_reference(), &**pod) {
                plan.actions.push(step);
                owns_all = false;
            }
        } else if is_controlled && may_write {
            let release = Write::release(Target::unchanged(&**pod), &pod.meta);
            plan.actions.push(Action::new(Intent::Maintain, &pod.meta.name, vec![release]));
        }
    }
    (members, owns_all)
}

/// The next step of the adoption of an orphan, or of a controlled object whose adoption is not complete.
pub fn adopt<V: View>(controller_reference: impl FnOnce() -> Value, object: &V) -> Option<Action> {
    let meta = object.meta();
    meta.awaits_adoption().then(|| Action::adoption(Target::unchanged(object), meta, controller_reference()))
}

/// Whenever an object without a controller changes, wakes the workloads whose selector matches it.
pub fn wake_on_orphans<K: Kind + PartialEq, V: View>(
    queue: &Queue,
    objects: &Store<V>,
    workloads: Store<Custom<K>>,
    selector: fn(&K) -> &Selector,
) {
    let queue = queue.clone();
    objects.subscribe(move |old, new| {
        let Some(orphan) = new.or(old).map(View::meta).filter(|meta| meta.controller().is_none()) else {
            return;
        };
        for workload in workloads.in_namespace(&orphan.namespace) {
            if workload.spec.as_ref().is_ok_and(|spec| orphan.labels.matches(selector(spec))) {
                queue.wake(workload.meta.key());
            }
        }
    });
}
