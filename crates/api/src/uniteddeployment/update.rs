//! Checks that rest on the rules of the workloads' kinds, or on the object being replaced.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{UnitedDeployment, WorkloadKind};
use crate::cloneset::CloneSet;
use crate::statefulset::StatefulSet;
use crate::template::{claim_templates_hash, normalize};
use crate::tree::{items, set};
use crate::workload::{self, Faults};
use crate::{Findings, Gate, Gates, Kind, PodUpdatePolicy};

pub(super) fn check(new: &UnitedDeployment, old: &UnitedDeployment, gates: &Gates, findings: &mut Findings) {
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
    }
    if new.kind == old.kind && new.template != old.template {
        check_fixed_fields(new, old, findings);
        check_workload(new, Some(old), gates, findings);
    }
}

/// Without what Go's types add or leave out.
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
            "volumeClaimTemplates" => claim_templates_hash(items(now)) == claim_templates_hash(items(before)),
            _ => now == before,
        };
        if !is_same {
            findings.error(format_args!("spec.template.{}.spec.{field}", new.kind.field()), "is immutable");
        }
    }
}

/// Judges the template as a workload of its kind, so that none is refused later.
pub(super) fn check_workload(
    united: &UnitedDeployment,
    old: Option<&UnitedDeployment>,
    gates: &Gates,
    findings: &mut Findings,
) {
    let as_workload = |united: &UnitedDeployment| {
        let mut spec = united.workload_template()["spec"].clone();
        set(&mut spec, "selector", json!(united.selector));
        set(&mut spec, "replicas", 1);
        json!({"metadata": {}, "spec": spec})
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
    if old.is_none() {
        findings.warnings.extend(found.warnings.iter().map(|warning| format!("{root}.{warning}")));
    }
}
