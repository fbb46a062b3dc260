//! Drops the records that are of no more use, and renews those of ready pods.

use std::collections::BTreeMap;

use refit_api::persistentpodstate::PodRecord;
use refit_api::text::listed;
use refit_cache::{Node, Pod};

use super::NotReady;
use crate::snapshot::target::TargetWorkload;
use crate::snapshot::{Snapshot, is_recordable};

/// etcd refuses an object of more than 1.5 MiB, and no record at all could then be added.
const MAX_BYTES: usize = 1024 * 1024;
/// Annotations get only this much of the room, so that they cannot crowd out a pod's placement.
const MAX_BYTES_WITH_ANNOTATIONS: usize = MAX_BYTES / 2;
const PODS_NAMED: usize = 5;

pub(super) type PodRecords = BTreeMap<String, PodRecord>;

/// Returns the stored records that stay.
pub(super) fn retained(snapshot: &Snapshot<'_>) -> PodRecords {
    let mut records = snapshot.object.status.pod_states.clone();
    let active = |name: &str| (snapshot.pod)(name).filter(|pod| pod.is_active());
    let has_pod =
        |is_one: &dyn Fn(&Pod) -> bool| records.keys().filter_map(|it| active(it)).any(|it| is_one(&it));
    let is_orphan = |pod: &Pod| pod.meta.controller().is_none();
    // The controller is a deleted workload that the cache still shows, or the one that the pod was migrated to.
    let has_targets_name =
        |pod: &Pod| pod.meta.controller().is_some_and(|it| it.name == snapshot.spec.target.name);
    match &snapshot.target {
        TargetWorkload::Present { wanted: Some(wanted), .. } if !snapshot.spec.keeps_scaled_away => {
            records.retain(|name, _| {
                ordinal(name).is_none_or(|it| wanted.contains(it)) || active(name).is_some()
            });
        }
        // Pods that outlive their workload are waiting for its successor.
        TargetWorkload::Terminating if !has_pod(&is_orphan) => records.clear(),
        TargetWorkload::Missing if !has_pod(&|pod| is_orphan(pod) || has_targets_name(pod)) => {
            records.clear();
        }
        _ => {}
    }
    records
}

/// Records each ready pod, and returns what is missing from the records.
pub(super) fn renew(snapshot: &Snapshot<'_>, records: &mut PodRecords) -> Option<NotReady> {
    let keys = snapshot.spec.topology_keys();
    let mut used: usize = records.iter().map(|(name, record)| bytes(name, record)).sum();
    let (mut unlabelled, mut too_large) = (Vec::new(), Vec::new());
    for pod in snapshot.pods.iter().filter(|pod| is_recordable(pod)) {
        // The pod of a deleted node is about to go, and must find its record.
        let Some(node) = pod.node.as_ref().and_then(|name| (snapshot.node)(name)) else { continue };
        if let Some(key) = snapshot.spec.required.iter().find(|key| !node.meta.labels.has(key)) {
            unlabelled.push(format!("{} ({} has no label {key})", pod.meta.name, node.meta.name));
        }
        let (name, old) = (pod.meta.name.as_str(), records.get(pod.meta.name.as_str()));
        let mut record = placement(&node, keys.iter().copied());
        record.annotations = annotations(snapshot, pod, old);
        let others = used - old.map_or(0, |old| bytes(name, old));
        let fits = |record: &PodRecord, limit: usize| others + bytes(name, record) <= limit.max(used);
        if !fits(&record, if record.annotations.is_empty() { MAX_BYTES } else { MAX_BYTES_WITH_ANNOTATIONS })
        {
            too_large.push(name);
            record.annotations.clear();
        }
        if fits(&record, MAX_BYTES) {
            used = others + bytes(name, &record);
            records.insert(name.into(), record);
        }
    }
    if !unlabelled.is_empty() {
        let pods = listed(unlabelled, PODS_NAMED);
        Some((
            "NodeLabelMissing",
            format!("these pods would not be sent back by every required label: {pods}"),
        ))
    } else if !too_large.is_empty() {
        let pods = listed(too_large, PODS_NAMED);
        Some(("RecordsTooLarge", format!("the status has no room for the whole record of {pods}")))
    } else {
        None
    }
}

fn placement<'a>(node: &Node, keys: impl Iterator<Item = &'a str>) -> PodRecord {
    let labels = keys.filter_map(|key| Some((key.to_owned(), node.meta.labels.get(key)?.to_owned())));
    PodRecord {
        node_name: node.meta.name.to_string(),
        node_topology_labels: labels.collect(),
        ..PodRecord::default()
    }
}

fn annotations(snapshot: &Snapshot<'_>, pod: &Pod, old: Option<&PodRecord>) -> BTreeMap<String, String> {
    let mut known =
        snapshot.annotations.of(pod).or(old.map(|old| &old.annotations)).cloned().unwrap_or_default();
    known.retain(|key, _| snapshot.spec.annotation_keys.contains(key));
    known
}

fn ordinal(pod: &str) -> Option<u32> {
    pod.rsplit_once('-')?.1.parse().ok()
}

/// Returns how much the record adds to the status.
fn bytes(name: &str, record: &PodRecord) -> usize {
    const PUNCTUATION: usize = r#""":,"#.len();
    name.len() + PUNCTUATION + refit_api::go::json(record).len()
}
