//! Builds the model from the spec, and notes the faults that it finds.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Adaptive, REVISION, SUBSET, Subset, SubsetSettings, UnitedDeployment, WorkloadKind, canonical, share,
    wire,
};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::{self, Faults};
use crate::{Amount, Findings, IntOrString, MAX_REPLICAS, Template, names};

const SUBSETS: &str = "spec.topology.subsets";
pub(super) const PARTITIONS: &str = "spec.updateStrategy.manualUpdate.partitions";
const ADAPTIVE: &str = "spec.topology.scheduleStrategy.adaptive";

/// The revision label, the name and a hash, must fit into 63 characters.
const LONGEST_NAME: usize = 52;

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<UnitedDeployment> {
    if object["metadata"]["name"].as_str().is_some_and(|name| name.len() > LONGEST_NAME) {
        let rule = format!("must be at most {LONGEST_NAME} characters, to fit into the pods' labels");
        faults.minor.error("metadata.name", rule);
    }
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let selector = spec.selector.unwrap_or_default();
    selector.validate("spec.selector", &mut faults.fatal);
    if selector.is_empty() {
        faults.fatal.error("spec.selector", "must not be empty, or it would select every pod");
    }
    let templates = spec.template.unwrap_or_default();
    let [(kind, given)] = templates.given().collect::<Vec<_>>()[..] else {
        let fields = WorkloadKind::ALL.map(WorkloadKind::field).join(", ");
        faults.fatal.error("spec.template", format_args!("must have exactly one of {fields}"));
        return None;
    };
    let topology = spec.topology.unwrap_or_default();
    let mut subsets = read_subsets(topology.subsets, items(&object["spec"]["topology"]["subsets"]), faults);
    read_partitions(spec.update_strategy.unwrap_or_default(), &mut subsets, faults);
    let united = UnitedDeployment {
        replicas: match (spec.replicas, sum_of_counts(&subsets)) {
            (None, Some(sum)) if sum > MAX_REPLICAS => {
                faults.fatal.error(SUBSETS, format_args!("the counts must add up to at most {MAX_REPLICAS}"));
                MAX_REPLICAS
            }
            (None, Some(sum)) => sum,
            (given, _) => workload::read_replicas(given, faults),
        },
        selector,
        kind,
        template: Template::new(&canonical(&object["spec"]["template"])),
        subsets,
        adaptive: read_schedule(topology.schedule_strategy.unwrap_or_default(), kind, faults),
        revision_history_limit: workload::read_history_limit(spec.revision_history_limit, faults),
    };
    check_allocation(&united, &mut faults.minor);
    check_template(&united, given, &mut faults.minor);
    check_pods(&united, faults);
    Some(united)
}

fn sum_of_counts(subsets: &[Subset]) -> Option<u32> {
    subsets.first()?;
    subsets.iter().try_fold(0u32, |sum, subset| match subset.replicas? {
        Amount::Count(count) => Some(sum.saturating_add(count)),
        Amount::Percent(_) => None,
    })
}

fn read_subsets(given: Vec<wire::Subset>, raw: &[Value], faults: &mut Faults) -> Vec<Subset> {
    let mut seen = BTreeSet::new();
    let read = |(index, (subset, raw)): (usize, (wire::Subset, &Value))| {
        let at = |field: &str| format!("{SUBSETS}[{index}].{field}");
        if !names::is_dns_label(&subset.name) {
            faults.fatal.error(at("name"), "must be at most 63 lower-case letters, digits or '-'");
        } else if !seen.insert(subset.name.clone()) {
            faults.fatal.error(at("name"), format_args!("{:?} is used twice", subset.name));
        }
        subset.node_selector_term.unwrap_or_default().validate(&at("nodeSelectorTerm"), &mut faults.minor);
        for (index, toleration) in subset.tolerations.iter().flatten().enumerate() {
            toleration.validate(&at(&format!("tolerations[{index}]")), &mut faults.minor);
        }
        let patch = subset.patch.unwrap_or_default().0;
        for key in patch.as_object().into_iter().flat_map(|fields| fields.keys()) {
            if key != "metadata" && key != "spec" {
                faults.minor.error(
                    at(&format!("patch.{key}")),
                    "is not a field of a pod template: use metadata or spec",
                );
            }
        }
        Subset {
            name: subset.name,
            replicas: read_share(&at("replicas"), subset.replicas, faults),
            min_replicas: read_share(&at("minReplicas"), subset.min_replicas, faults),
            max_replicas: read_share(&at("maxReplicas"), subset.max_replicas, faults),
            partition: 0,
            node_selector_term: raw["nodeSelectorTerm"].clone(),
            tolerations: items(&raw["tolerations"]).to_vec(),
            patch,
        }
    };
    given.into_iter().zip(raw).enumerate().map(read).collect()
}

fn read_share(path: &str, given: Option<IntOrString>, faults: &mut Faults) -> Option<Amount> {
    let amount = faults.fatal.amount(path, given.as_ref())?;
    if amount.exceeds_hundred_percent() || amount.round_down(100) != amount.round_up(100) {
        faults.fatal.error(path, "must be a count, or a whole percentage from 0% to 100%");
    }
    Some(amount)
}

fn read_partitions(update: wire::Update, subsets: &mut [Subset], faults: &mut Faults) {
    faults.minor.choice("spec.updateStrategy.type", update.kind.as_deref(), &[("Manual", ())]);
    for (name, given) in update.manual_update.unwrap_or_default().partitions {
        let path = format!("{PARTITIONS}[{name}]");
        let partition = faults.fatal.count(&path, Some(given)).unwrap_or(0);
        match subsets.iter_mut().find(|subset| subset.name == name) {
            Some(subset) => subset.partition = partition,
            None => faults.minor.error(path, "is not the name of a subset"),
        }
    }
}

fn read_schedule(given: wire::Schedule, kind: WorkloadKind, faults: &mut Faults) -> Option<Adaptive> {
    let types = [("Fixed", false), ("Adaptive", true)];
    let is_adaptive =
        faults.fatal.choice("spec.topology.scheduleStrategy.type", given.kind.as_deref(), &types);
    let given = given.adaptive.unwrap_or_default();
    let mut seconds = |field: &str, given| faults.minor.count(format_args!("{ADAPTIVE}.{field}"), given);
    let critical_seconds =
        seconds("rescheduleCriticalSeconds", given.reschedule_critical_seconds).unwrap_or(30);
    let unschedulable_seconds = seconds("unschedulableDuration", given.unschedulable_duration)
        .or(seconds("unschedulableLastSeconds", given.unschedulable_last_seconds))
        .unwrap_or(300);
    let reserves = given.reserve_unschedulable_pods == Some(true);
    if reserves && kind.is_stateful() {
        faults
            .minor
            .error(format_args!("{ADAPTIVE}.reserveUnschedulablePods"), "cannot be used with StatefulSets");
    }
    let adaptive =
        Adaptive { critical_seconds, unschedulable_seconds, reserves_pods: reserves && !kind.is_stateful() };
    (is_adaptive == Some(true)).then_some(adaptive)
}

/// The messages name no numbers: an object that `/scale` has made impossible must stay editable.
fn check_allocation(united: &UnitedDeployment, findings: &mut Findings) {
    let (subsets, total) = (&united.subsets, united.replicas);
    let has_bounds = subsets.iter().any(Subset::has_bounds);
    for (index, subset) in subsets.iter().enumerate() {
        if subset.replicas.is_some() && (has_bounds || united.adaptive.is_some()) {
            let rule = "cannot be used with Adaptive, or while any subset has minReplicas or maxReplicas";
            findings.error(format_args!("{SUBSETS}[{index}].replicas"), rule);
        }
        if subset
            .min_replicas
            .zip(subset.max_replicas)
            .is_some_and(|(min, max)| share(min, total) > share(max, total))
        {
            findings.error(format_args!("{SUBSETS}[{index}].minReplicas"), "must not exceed maxReplicas");
        }
    }
    let fixed: u64 =
        subsets.iter().filter_map(|subset| Some(u64::from(share(subset.replicas?, total)))).sum();
    if subsets.is_empty() {
        findings.warn(SUBSETS, "is empty, so no pod will run");
    } else if subsets.iter().all(|subset| subset.max_replicas.is_some()) {
        findings.error(SUBSETS, "at least one subset must have no maxReplicas, to take the rest");
    } else if fixed > total.into() {
        findings.error(SUBSETS, "their replicas add up to more than spec.replicas");
    } else if fixed < total.into() && subsets.iter().all(|subset| subset.replicas.is_some()) {
        findings.error(SUBSETS, "their replicas add up to less than spec.replicas, and none takes the rest");
    }
}

fn check_template(united: &UnitedDeployment, given: &wire::Workload, findings: &mut Findings) {
    let (kind, spec) = (united.kind, &given.spec.0);
    let at = |field: &str| format!("spec.template.{}.{field}", kind.field());
    let metadata = given.metadata.as_ref().map_or(&Value::Null, |metadata| &metadata.0);
    check_metadata(metadata, &at("metadata"), findings);
    let strategy = &spec["updateStrategy"];
    let mut overridden = |field: &str, value: &Value, is_refused: bool, source: &str| match value {
        Value::Null => {}
        _ if is_refused => findings.error(at(field), format_args!("must not be set; use {source}")),
        // Ignoring the partition would update the very pods that it is meant to keep old.
        _ if source == PARTITIONS && *value != 0 && *value != "0%" => {
            findings
                .error(at(field), format_args!("{value} would be overwritten for each subset; use {source}"));
        }
        _ => findings.warn(at(field), format_args!("has no effect; use {source}")),
    };
    overridden("spec.replicas", &spec["replicas"], kind != WorkloadKind::CloneSet, "spec.replicas");
    overridden("spec.updateStrategy.partition", &strategy["partition"], false, PARTITIONS);
    let is_refused = kind.is_stateful() && strategy["type"] == "RollingUpdate";
    let partition = &strategy["rollingUpdate"]["partition"];
    overridden("spec.updateStrategy.rollingUpdate.partition", partition, is_refused, PARTITIONS);
    if kind == WorkloadKind::CloneSet {
        check_one_shape(spec, &at("spec"), findings);
        if !items(&spec["scaleStrategy"]["podsToDelete"]).is_empty() {
            let why = "would go to every subset; label the pods apps.kruise.io/specified-delete instead";
            findings.error(at("spec.scaleStrategy.podsToDelete"), why);
        }
    } else if !united.selector.matches(|key| metadata["labels"][key].as_str()) {
        findings.error(at("metadata.labels"), format_args!("must match the selector ({})", united.selector));
    }
    if !united.takes_partition(spec) && united.subsets.iter().any(|subset| subset.partition > 0) {
        findings.warn(PARTITIONS, "has no effect on Deployments, or on StatefulSets that update OnDelete");
    }
}

fn check_metadata(metadata: &Value, path: &str, findings: &mut Findings) {
    for map in ["labels", "annotations"] {
        let path = format!("{path}.{map}");
        if !metadata[map].is_null() && !metadata[map].is_object() {
            findings.error(&path, "must be a map of strings");
        }
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            match value.as_str() {
                None => findings.error(format_args!("{path}[{key}]"), "must be a string"),
                Some(value) if map == "labels" => findings.label_value(&path, value),
                Some(_) => {}
            }
            findings.label_key(&path, &key.to_lowercase());
        }
    }
}

fn check_one_shape(spec: &Value, path: &str, findings: &mut Findings) {
    let (strategy, scale) = (&spec["updateStrategy"], &spec["scaleStrategy"]);
    for (field, value) in strategy["rollingUpdate"].as_object().into_iter().flatten() {
        let is_policy_given =
            !matches!(strategy["type"].as_str(), None | Some("" | "RollingUpdate" | "OnDelete"));
        let flat = if field == "podUpdatePolicy" && is_policy_given { "type" } else { field.as_str() };
        if !strategy[flat].is_null() && strategy[flat] != *value {
            let path = format!("{path}.updateStrategy.rollingUpdate.{field}");
            findings.error(path, format_args!("contradicts updateStrategy.{flat}"));
        }
    }
    if !scale["enablePVCReuse"].is_null() && scale["enablePVCReuse"] == scale["disablePVCReuse"] {
        findings.error(format_args!("{path}.scaleStrategy.enablePVCReuse"), "contradicts disablePVCReuse");
    }
}

/// Checks that each subset's workload selects its own pods, also after the subset's patch.
fn check_pods(united: &UnitedDeployment, faults: &mut Faults) {
    const STAND_IN: &str = "revision";
    let template = united.workload_template();
    let labels = &template["spec"]["template"]["metadata"]["labels"];
    let matches = |labels: &Value| united.selector.matches(|key| labels[key].as_str());
    if !matches(labels) {
        let path = format!("spec.template.{}.spec.template.metadata.labels", united.kind.field());
        return faults.fatal.error(path, format_args!("must match the selector ({})", united.selector));
    }
    for (index, subset) in united.subsets.iter().enumerate().filter(|(_, subset)| !subset.patch.is_null()) {
        let path = format!("{SUBSETS}[{index}].patch");
        match united.render(subset, SubsetSettings { pod_revision: STAND_IN, ..SubsetSettings::default() }) {
            Err(error) => {
                faults.fatal.error(format!("{path}.{}", error.path).trim_end_matches('.'), error.message)
            }
            Ok(workload) => {
                let labels = &workload["spec"]["template"]["metadata"]["labels"];
                if !matches(labels) || labels[SUBSET] != subset.name.as_str() || labels[REVISION] != STAND_IN
                {
                    let rule = format!("must keep the labels of the selector, {SUBSET} and {REVISION}");
                    faults.fatal.error(format_args!("{path}.metadata.labels"), rule);
                }
            }
        }
    }
}
