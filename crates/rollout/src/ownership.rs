//! Adopts the pods and revisions that match a workload, and releases the pods that no longer do.

use std::sync::Arc;

use refit_api::{Kind, Selector};
use refit_cache::{Custom, Pod, Store, View};
use refit_runtime::{Action, Intent, Plan, Queue, Target, Write};
use serde_json::{Value, json};

use crate::Workload;

/// Returns the pods among `candidates` that belong to the workload, and whether the workload controls them all.
///
/// A pod belongs if it matches the selector and `is_member`. A controlled pod that does not belong is released. A pod
/// that belongs and has no controller is adopted. Such a pod is returned too, but the workload must not act until the
/// adoption is stored.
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
        if pod.meta.is_controlled_by(workload.meta) {
            if belongs {
                members.push(&**pod);
            } else if may_write {
                plan.actions.push(release(workload, pod));
            }
        } else if belongs && may_write && pod.meta.controller().is_none() {
            members.push(pod);
            plan.actions.push(adopt(workload.controller_reference(), &**pod));
            owns_all = false;
        }
    }
    (members, owns_all)
}

/// Makes the action that gives an object without a controller this one.
pub fn adopt<V: View>(controller_reference: Value, object: &V) -> Action {
    let patch = json!({"metadata": {"ownerReferences": [controller_reference]}});
    let write = Write::patch(Target::unchanged(object), patch);
    // If the owner is being deleted, the garbage collector would delete the adopted object too.
    Action { needs_live_owner: true, ..Action::new(Intent::Maintain, &object.meta().name, vec![write]) }
}

fn release(workload: &Workload<'_>, pod: &Pod) -> Action {
    let patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": workload.meta.uid.to_string()}]}});
    Action::new(Intent::Maintain, &pod.meta.name, vec![Write::patch(Target::unchanged(pod), patch)])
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
