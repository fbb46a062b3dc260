//! Moving from a native workload to Refit's kind of the same name.
//!
//! Refit does nothing while the native workload still controls its pods or revisions, since two controllers would
//! fight over them. Waiting for the revisions too ensures that no pod is adopted without the record of its template.

use std::sync::Arc;

use refit_api::WaitReason;
use refit_cache::{Meta, Pod, Resource, Revision, WireMeta, transport};
use refit_runtime::{Context, Event, Plan};

/// The kind in group `apps` that has the same name as one of Refit's.
pub const fn counterpart(ours: Resource) -> Resource {
    Resource::built_in("apps", ours.kind, ours.plural)
}

/// Whether the native workload with the kind and name of `workload` controls any of these pods or revisions. If so,
/// the plan tells the user what to do, and the caller must plan nothing but a status.
///
/// The controller must wake the workload when the native workload's pods or revisions change.
pub(crate) fn holds_back<'a>(
    ours: Resource,
    workload: &Meta,
    pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    revisions: &'a [Arc<Revision>],
    plan: &mut Plan,
) -> bool {
    let native = counterpart(ours);
    let pods: Vec<_> = pods.into_iter().map(|pod| &pod.meta).collect();
    // A native object that reappears after the move has a revision, but must not freeze a running workload.
    let has_moved = pods.iter().any(|pod| pod.is_controlled_by(workload));
    let objects = pods.into_iter().chain(revisions.iter().filter(|_| !has_moved).map(|found| &found.meta));
    let is_held = objects.filter_map(Meta::controller).any(|by| by.is(&native) && by.name == workload.name);
    if is_held {
        let advice = advice(ours, &workload.namespace, &workload.name);
        plan.wait(WaitReason::NativeOwner, "", &advice);
        let text = format!("A native {} of this name still owns the pods; {advice}", ours.kind);
        plan.events.push(Event::warning("NativeOwner", text));
    }
    is_held
}

/// Returns the admission warning if such a native workload exists. A failed read gives no warning, since the
/// workload's condition will say the same.
pub async fn warning(context: &Context, ours: Resource, namespace: &str, name: &str) -> Option<String> {
    let path = (!name.is_empty()).then(|| counterpart(ours).object_path(namespace, name))?;
    let json = transport::get(&context.client, &path).await.ok()?.success().ok()?;
    (!WireMeta::of(&json).ok()?.view().terminating).then(|| {
        format!("a native {} of this name owns the pods; {}", ours.kind, advice(ours, namespace, name))
    })
}

fn advice(ours: Resource, namespace: &str, name: &str) -> String {
    format!("hand them over with: kubectl -n {namespace} delete {}.apps {name} --cascade=orphan", ours.plural)
}
