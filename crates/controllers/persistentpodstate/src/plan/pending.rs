//! Explains the pods that find no node because of their record. The record is never released, as the data may return.

use std::cell::LazyCell;

use refit_api::persistentpodstate::INJECTED;
use refit_api::text::listed;
use refit_cache::Node;
use refit_runtime::{Event, Plan, Target};

use super::NotReady;
use super::records::PodRecords;
use crate::snapshot::Snapshot;

/// Each explanation may take a look at every node, so only this many pods get one at a time.
const PODS_EXPLAINED: usize = 20;
const PODS_NAMED: usize = 3;

const MISSING: &str = "RecordedNodeMissing";
const UNAVAILABLE: &str = "RecordedNodeUnavailable";

/// Adds an event for each such pod, and returns the summary.
pub(super) fn explain(snapshot: &Snapshot<'_>, records: &PodRecords, plan: &mut Plan) -> Option<NotReady> {
    let (state, required) = (&snapshot.object.meta.name, &snapshot.spec.required);
    let pending = snapshot.pods.iter().filter(|pod| {
        pod.is_active() && pod.fits_no_node && pod.node.is_none() && pod.meta.annotations.has(INJECTED)
    });
    let pinned = pending.filter_map(|pod| {
        let labels: Vec<_> = records.get(pod.meta.name.as_str())?.labels(required).collect();
        (!labels.is_empty()).then_some((pod, labels))
    });
    let nodes = LazyCell::new(snapshot.all_nodes);
    let (mut missing, mut unavailable) = (Vec::new(), Vec::new());
    for (pod, labels) in pinned.take(PODS_EXPLAINED) {
        let matches =
            |node: &Node| labels.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value));
        let place = listed(labels.iter().map(|(key, value)| format!("{key}={value}")), usize::MAX);
        let (summaries, reason, cause) = match nodes.iter().any(|node| matches(node)) {
            true => (&mut unavailable, UNAVAILABLE, "no such node can take it"),
            false => (&mut missing, MISSING, "there is no such node"),
        };
        let name = &pod.meta.name;
        summaries.push(format!("{name} must return to a node with {place}, but {cause}"));
        let text = format!(
            "Pod {name} must return to a node with {place}, but {cause}. To let it run elsewhere, remove \
             status.podStates.{name} from PersistentPodState {state} and delete the pod"
        );
        let event = Event::warning(reason, text);
        plan.events.extend([Event { on: Some(Target::any_state(&**pod)), ..event.clone() }, event]);
    }
    let reason = if missing.is_empty() { UNAVAILABLE } else { MISSING };
    missing.append(&mut unavailable);
    missing.truncate(PODS_NAMED);
    (!missing.is_empty()).then(|| (reason, missing.join("; ")))
}
