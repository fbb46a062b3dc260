//! What admission does about the fields that one write changes.

use serde_json::Value;

use super::CloneSet;
use crate::conversion::{BETA, version_of};
use crate::json::fill;
use crate::workload::warnings::{PartitionEdit, WorkloadEdit};
use crate::workload::{PRE_DOWNLOAD_SETTINGS, new_annotation};
use crate::{Findings, Gate, Kind};

/// Conversion from v1beta1 goes by the pre-download fields, and drops an annotation that has none.
pub(super) fn copy_new_annotations_to_fields(object: &mut Value, old: Option<&Value>) {
    if object["spec"]["updateStrategy"]["type"] != "RollingUpdate" {
        return;
    }
    for (field, key) in PRE_DOWNLOAD_SETTINGS {
        let count = new_annotation(object, old, key).and_then(|text| text.parse::<i32>().ok());
        if let Some(count) = count.filter(|count| *count >= 0) {
            fill(object, &format!("spec.updateStrategy.rollingUpdate.inPlaceUpdateStrategy.{field}"), count);
        }
    }
}

pub(super) fn warn(set: &CloneSet, edit: WorkloadEdit<'_>, findings: &mut Findings) {
    edit.check(set.update.policy, Gate::PreDownloadImageForInPlaceUpdate, findings);
    let Some(Ok(before)) = edit.old.filter(|_| edit.is_in_mid_rollout()).map(CloneSet::resolve) else {
        return;
    };
    let partition = PartitionEdit {
        before: before.update.partition_of(set.replicas),
        after: set.update.partition_of(set.replicas),
        pods: set.replicas,
        updated: edit.reported("updatedReplicas"),
    };
    let nesting = if version_of::<CloneSet>(edit.object) == BETA { ".rollingUpdate" } else { "" };
    let path = format!("spec.updateStrategy{nesting}.partition");
    partition.check(path, Some(Gate::CloneSetPartitionRollback), edit.gates, findings);
}
