//! Checks that rest on the rules of the workloads' kinds, or on the object being replaced.

mod claims;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::read::PARTITIONS;
use super::{Subset, SubsetSettings, UnitedDeployment, WorkloadKind};
use crate::cloneset::CloneSet;
use crate::json::{items, set};
use crate::statefulset::StatefulSet;
use crate::template::{claim_templates_hash, normalize};
use crate::workload::warnings::{PartitionEdit, WorkloadEdit, check_template_change};
use crate::workload::{self, Faults};
use crate::{Findings, Gate, Gates, Kind, PodUpdatePolicy};

pub(super) fn check(new: &UnitedDeployment, old: &UnitedDeployment, gates: &Gates, findings: &mut Findings) {
    claims::warn_of_losses(new, old, gates, findings);
    for (index, subset) in new.subsets.iter().enumerate() {
        let Some(before) = old.subsets.iter().find(|before| before.name == subset.name) else { continue };
        let fields = [
            ("nodeSelectorTerm", json!([subset.node_selector_term]), json!([before.node_selector_term])),
            ("tolerations", json!(subset.tolerations), json!(before.tolerations)),
        ];
        for (field, now, before) in fields {
            if tidied(&now) != tidied(&before) {
                let rule = "is immutable; add a subset with another name, and remove this one";
                findings.error(format_args!("spec.topology.subsets[{index}].{field}"), rule);
            }
        }
        if new.kind == old.kind && subset.patch != before.patch {
            warn_of_patch(index, [(old, before), (new, subset)], gates, findings);
        }
    }
    if new.kind == old.kind && new.template != old.template {
        check_fixed_fields(new, old, findings);
        check_workload(new, Some(old), gates, findings);
    }
}

/// `subsets` has the subset before and after the edit.
fn warn_of_patch(
    index: usize,
    subsets: [(&UnitedDeployment, &Subset); 2],
    gates: &Gates,
    findings: &mut Findings,
) {
    let [Ok(from), Ok(to)] = subsets.map(|(united, subset)| united.render(subset, SubsetSettings::default()))
    else {
        return;
    };
    let policy = match subsets[1].0.kind {
        WorkloadKind::CloneSet => CloneSet::resolve(&to).map(|set| set.update.policy),
        WorkloadKind::AdvancedStatefulSet => StatefulSet::resolve(&to).map(|set| set.update.policy),
        WorkloadKind::StatefulSet | WorkloadKind::Deployment => return,
    };
    let path = format!("spec.topology.subsets[{index}].patch");
    let (from, to) = (&from["spec"]["template"], &to["spec"]["template"]);
    check_template_change(&path, from, to, policy.unwrap_or_default(), gates, findings);
}

pub(super) fn warn_of_partitions(
    new: &UnitedDeployment,
    old: &UnitedDeployment,
    edit: WorkloadEdit<'_>,
    findings: &mut Findings,
) {
    let Some(status) = edit.old.map(|old| &old["status"]) else { return };
    let updated_revision =
        status.get("updatedRevision").unwrap_or(&status["updateStatus"]["updatedRevision"]);
    if status["currentRevision"] == *updated_revision
        || new.template != old.template
        || !new.takes_partition(&new.workload_template()["spec"])
    {
        return;
    }
    let rollback = (new.kind == WorkloadKind::CloneSet).then_some(Gate::CloneSetPartitionRollback);
    for reported in items(&status["subsetStatuses"]) {
        let name = reported["name"].as_str().unwrap_or_default();
        let partitions =
            [old, new].map(|united| Some(united.subsets.iter().find(|it| it.name == name)?.partition));
        let [Some(before), Some(after)] = partitions else { continue };
        let pods = reported["replicas"].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0);
        // The status counts updated pods only in total, so this is the most that the subset can have.
        let updated = edit.reported("updatedReplicas").min(pods.saturating_sub(before));
        let partition = PartitionEdit { before, after, pods, updated };
        partition.check(format_args!("{PARTITIONS}[{name}]"), rollback, edit.gates, findings);
    }
}

/// Returns the list without the differences that a trip through Go's types makes.
fn tidied(list: &Value) -> Value {
    let filled = |item: &Value| if item.is_null() { json!({}) } else { item.clone() };
    normalize(&json!({"list": items(list).iter().map(filled).collect::<Value>()}))
}

fn check_fixed_fields(new: &UnitedDeployment, old: &UnitedDeployment, findings: &mut Findings) {
    let may_change: &[&str] = match new.kind {
        WorkloadKind::StatefulSet => &[
            "template",
            "updateStrategy",
            "minReadySeconds",
            "ordinals",
            "persistentVolumeClaimRetentionPolicy",
        ],
        WorkloadKind::AdvancedStatefulSet => &["template", "updateStrategy"],
        _ => return,
    };
    let specs = [new, old].map(|united| united.workload_template()["spec"].clone());
    let fields: BTreeSet<_> =
        specs.iter().filter_map(Value::as_object).flat_map(|spec| spec.keys()).collect();
    for field in fields.into_iter().filter(|field| !may_change.contains(&field.as_str())) {
        let [now, before] = [&specs[0][field], &specs[1][field]];
        let is_same = match field.as_str() {
            "volumeClaimTemplates" => claims_of(now) == claims_of(before),
            _ => now == before,
        };
        if !is_same {
            findings.error(format_args!("spec.template.{}.spec.{field}", new.kind.field()), "is immutable");
        }
    }
}

/// Returns what decides the PVCs that these templates give. The hash leaves out labels and annotations.
fn claims_of(templates: &Value) -> (String, BTreeSet<String>) {
    let metadata = items(templates).iter().flat_map(|claim| {
        let metadata = &claim["metadata"];
        ["labels", "annotations"].into_iter().flat_map(move |map| {
            let entries = metadata[map].as_object().into_iter().flatten();
            entries.map(move |(key, value)| format!("{} {map} {key} {value}", metadata["name"]))
        })
    });
    (claim_templates_hash(items(templates)), metadata.collect())
}

/// Validates the template as a workload of its kind, so that no subset's workload is refused later.
pub(super) fn check_workload(
    united: &UnitedDeployment,
    old: Option<&UnitedDeployment>,
    gates: &Gates,
    findings: &mut Findings,
) {
    let as_workload = |united: &UnitedDeployment| {
        let template = united.workload_template();
        let (metadata, mut spec) = (&template["metadata"], template["spec"].clone());
        set(&mut spec, "selector", json!(united.selector));
        set(&mut spec, "replicas", 1);
        json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": spec})
    };
    let (object, old) = (as_workload(united), old.map(as_workload));
    let found = match united.kind {
        WorkloadKind::CloneSet => CloneSet::validate(&object, old.as_ref(), gates),
        WorkloadKind::AdvancedStatefulSet => StatefulSet::validate(&object, old.as_ref(), gates),
        // The native spec is a part of the advanced one.
        WorkloadKind::StatefulSet => {
            let gates =
                gates.with(Gate::StatefulSetStartOrdinal, true).with(Gate::StatefulSetAutoDeletePVC, true);
            let mut found = StatefulSet::validate(&object, old.as_ref(), &gates);
            if StatefulSet::resolve(&object).is_ok_and(|set| set.update.policy != PodUpdatePolicy::ReCreate) {
                found.error(
                    "spec.updateStrategy.rollingUpdate.podUpdatePolicy",
                    "needs advancedStatefulSetTemplate",
                );
            }
            found
        }
        WorkloadKind::Deployment if old.is_some() => return,
        WorkloadKind::Deployment => {
            let mut faults = Faults::default();
            workload::check_pods(&united.selector, &object["spec"]["template"], &mut faults);
            faults.fatal.errors.append(&mut faults.minor.errors);
            faults.fatal
        }
    };
    let root = format!("spec.template.{}", united.kind.field());
    for error in found.errors.iter().filter(|error| !error.path.starts_with("spec.selector")) {
        findings.error(format_args!("{root}.{}", error.path), &error.message);
    }
    for warning in found.warnings.iter().map(|warning| format!("{root}.{warning}")) {
        if !findings.warnings.contains(&warning) {
            findings.warnings.push(warning);
        }
    }
}
