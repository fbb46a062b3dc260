//! Adopting what matches a workload, and letting go of what no longer does.

use std::sync::Arc;

use refit_api::{Kind, Selector};
use refit_cache::{Custom, Pod, Store, View};
use refit_runtime::{Action, Intent, Plan, Queue, Target, Write};
use serde_json::{Value, json};

use crate::Workload;

/// The pods among `candidates` that belong to the workload, and whether ownership is settled.
///
/// A pod belongs if it matches the selector and `is_member`. Owned pods that do not are released, and
/// candidates without a controller that do are adopted. Those count as members already, but nothing else
/// should be done until they are owned.
pub(crate) fn members<'a>(
    workload: &Workload<'_>,
    candidates: impl IntoIterator<Item = &'a Arc<Pod>>,
    is_member: impl Fn(&Pod) -> bool,
    plan: &mut Plan,
) -> (Vec<&'a Pod>, bool) {
    let mut members = Vec::new();
    let mut is_settled = true;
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
            is_settled = false;
        }
    }
    (members, is_settled)
}

pub(crate) fn adopt<V: View>(controller_reference: Value, object: &V) -> Action {
    let patch = json!({"metadata": {"ownerReferences": [controller_reference]}});
    let write = Write::patch(Target::unchanged(object), patch);
    // An owner that is being deleted would hand what it adopts to the garbage collector.
    Action { needs_live_owner: true, ..Action::new(Intent::Maintain, &object.meta().name, vec![write]) }
}

fn release(workload: &Workload<'_>, pod: &Pod) -> Action {
    let patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": workload.meta.uid.to_string()}]}});
    Action::new(Intent::Maintain, &pod.meta.name, vec![Write::patch(Target::unchanged(pod), patch)])
}

/// Wakes the workloads whose selector matches an object without a controller, whenever that changes.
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
