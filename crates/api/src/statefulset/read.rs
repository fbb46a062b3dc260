//! Builds the model from the spec, and notes the faults that it finds.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::{Ordinals, Retention, StatefulSet, UpdateStrategy, wire};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::warnings::{PartitionEdit, WorkloadEdit};
use crate::workload::{self, Faults, STRATEGY_TYPES};
use crate::{Amount, Findings, Gate, Gates, IntOrString, PodUpdatePolicy, Template, names};

const ROLLING: &str = "spec.updateStrategy.rollingUpdate";
const RETENTION: &str = "spec.persistentVolumeClaimRetentionPolicy";

/// The revision label, the set's name and a hash, must fit into 63 characters.
const LONGEST_NAME: usize = 52;

/// This many reserved ordinals fit into the annotation that carries them through v1alpha1.
const MOST_RESERVED: usize = 5000;

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<StatefulSet> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let selector = spec.selector.unwrap_or_default();
    let template = spec.template.unwrap_or_default().0;
    let claim_templates = spec.volume_claim_templates.unwrap_or_default().0;
    let service_name = spec.service_name.unwrap_or_default();
    let lifecycle = spec.lifecycle.unwrap_or_default();
    check_names(object, &service_name, &mut faults.minor);
    workload::check_pods(&selector, &template, faults);
    workload::check_claim_templates(&claim_templates, faults);
    lifecycle.validate(&mut faults.minor);

    let policies = [("OrderedReady", false), ("Parallel", true)];
    let parallel =
        faults.fatal.choice("spec.podManagementPolicy", spec.pod_management_policy.as_deref(), &policies)
            == Some(true);
    let (update, rolling_min_ready) =
        read_update(spec.update_strategy.unwrap_or_default(), parallel, object, faults);
    let scale_limit = spec.scale_strategy.and_then(|scale| scale.max_unavailable);
    let growth = spec.volume_claim_update_strategy.and_then(|strategy| strategy.kind);
    let growths = [("OnDelete", false), ("OnPodRollingUpdate", true)];
    Some(StatefulSet {
        replicas: workload::read_replicas(spec.replicas, faults),
        selector,
        template: Template::new(&template),
        claim_templates,
        service_name,
        parallel,
        min_ready_seconds: faults
            .minor
            .count("spec.minReadySeconds", spec.min_ready_seconds)
            .unwrap_or(0)
            .max(rolling_min_ready),
        revision_history_limit: workload::read_history_limit(spec.revision_history_limit, faults),
        lifecycle,
        ordinals: Ordinals {
            start: faults
                .fatal
                .count("spec.ordinals.start", spec.ordinals.and_then(|it| it.start))
                .unwrap_or(0),
            reserved: read_reserved(&spec.reserve_ordinals.unwrap_or_default(), faults),
        },
        scale_max_unavailable: read_scale_limit(scale_limit, parallel, faults),
        retention: read_retention(spec.persistent_volume_claim_retention_policy.unwrap_or_default(), faults),
        grow_claims: faults.minor.choice("spec.volumeClaimUpdateStrategy.type", growth.as_deref(), &growths)
            == Some(true),
        update,
    })
}

fn check_names(object: &Value, service_name: &str, findings: &mut Findings) {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if name.len() > LONGEST_NAME {
        findings.error(
            "metadata.name",
            format_args!("must be at most {LONGEST_NAME} characters, to fit into the pods' labels"),
        );
    } else if !name.is_empty() && !names::is_dns_label(name) {
        findings.error(
            "metadata.name",
            "must be lower-case letters, digits or '-', since it starts the pods' host names",
        );
    }
    if !service_name.is_empty() && !names::is_dns_label(service_name) {
        findings.error("spec.serviceName", format_args!("{service_name:?} is not the name of a Service"));
    }
}

/// Returns the strategy, and the rolling update's `minReadySeconds`.
fn read_update(
    update: wire::Update,
    parallel: bool,
    object: &Value,
    faults: &mut Faults,
) -> (UpdateStrategy, u32) {
    let on_delete = faults.fatal.choice("spec.updateStrategy.type", update.kind.as_deref(), &STRATEGY_TYPES)
        == Some(true);
    if on_delete && update.rolling_update.is_some() {
        faults.minor.error(ROLLING, "must not be set with type OnDelete");
    }
    let rolling = update.rolling_update.filter(|_| !on_delete).unwrap_or_default();
    let path = |field: &str| format!("{ROLLING}.{field}");

    let min_ready_seconds =
        faults.minor.count(path("minReadySeconds"), rolling.min_ready_seconds).unwrap_or(0);
    if min_ready_seconds > 300 {
        faults
            .minor
            .error(path("minReadySeconds"), "must be at most 300; spec.minReadySeconds has no such limit");
    }
    let unordered = rolling.unordered_update.map(|unordered| unordered.priority_strategy.unwrap_or_default());
    if let Some(priority) = &unordered {
        priority.validate(&path("unorderedUpdate.priorityStrategy"), &mut faults.minor);
        if !parallel {
            faults.minor.error(path("unorderedUpdate"), "needs podManagementPolicy Parallel");
        }
    }
    let (grace_seconds, pre_download) =
        workload::read_in_place(rolling.in_place_update_strategy, ROLLING, object, &mut faults.minor);
    let policy = rolling.pod_update_policy.as_deref();
    let strategy = UpdateStrategy {
        on_delete,
        policy: faults
            .fatal
            .choice(path("podUpdatePolicy"), policy, &PodUpdatePolicy::CHOICES)
            .unwrap_or_default(),
        partition: faults.fatal.count(path("partition"), rolling.partition).unwrap_or(0),
        max_unavailable: read_budget(&path("maxUnavailable"), rolling.max_unavailable, faults)
            .unwrap_or(Amount::Count(1)),
        paused: rolling.paused == Some(true),
        unordered: unordered.filter(|_| parallel),
        grace_seconds,
        pre_download,
    };
    (strategy, min_ready_seconds)
}

fn read_budget(path: &str, given: Option<IntOrString>, faults: &mut Faults) -> Option<Amount> {
    let budget = faults.fatal.amount(path, given.as_ref())?;
    if budget.is_zero() {
        faults.minor.error(path, "must be above 0");
    }
    Some(budget)
}

fn read_scale_limit(given: Option<IntOrString>, parallel: bool, faults: &mut Faults) -> Option<Amount> {
    const PATH: &str = "spec.scaleStrategy.maxUnavailable";
    let limit = read_budget(PATH, given, faults)?;
    if !parallel && !limit.is_zero() && limit != Amount::Count(1) {
        faults.minor.error(PATH, "must be 1 unless podManagementPolicy is Parallel");
    }
    Some(if parallel { limit } else { Amount::Count(1) })
}

fn read_retention(given: wire::Retention, faults: &mut Faults) -> Retention {
    // A policy that is not understood keeps the PVCs.
    let mut deletes = |field: &str, word: Option<String>| {
        let words = [("Retain", false), ("Delete", true)];
        faults.minor.choice(format_args!("{RETENTION}.{field}"), word.as_deref(), &words) == Some(true)
    };
    Retention {
        delete_when_deleted: deletes("whenDeleted", given.when_deleted),
        delete_when_scaled: deletes("whenScaled", given.when_scaled),
    }
}

fn read_reserved(entries: &[IntOrString], faults: &mut Faults) -> Vec<RangeInclusive<u32>> {
    if entries.len() > MOST_RESERVED {
        let advice = "use ranges such as \"3-5\"";
        faults.minor.error(
            "spec.reserveOrdinals",
            format_args!("must have at most {MOST_RESERVED} entries; {advice}"),
        );
    }
    let read = |(index, entry)| {
        let range = reserved_range(entry);
        if range.is_none() {
            let rule = "must be an integer from 0 to 2147483647, or a range of them from low to high such as \"3-5\"";
            faults.fatal.error(format_args!("spec.reserveOrdinals[{index}]"), rule);
        }
        range
    };
    entries.iter().enumerate().filter_map(read).collect()
}

fn reserved_range(entry: &IntOrString) -> Option<RangeInclusive<u32>> {
    let (first, last): (i64, i64) = match entry {
        IntOrString::Int(ordinal) => (*ordinal, *ordinal),
        IntOrString::String(range) => {
            let (first, last) = range.split_once('-')?;
            (first.trim().parse().ok()?, last.trim().parse().ok()?)
        }
    };
    (0 <= first && first <= last && last <= i32::MAX.into()).then_some(first as u32..=last as u32)
}

pub(super) fn check_gates(set: &StatefulSet, gates: &Gates, findings: &mut Findings) {
    let start = set.ordinals.start;
    // Ignoring the start ordinal would delete the pods of an adopted set.
    if start != 0 && !gates.is_on(Gate::StatefulSetStartOrdinal) {
        findings.error(
            "spec.ordinals.start",
            format_args!("{start} needs feature gate {}", Gate::StatefulSetStartOrdinal),
        );
    }
    if set.retention != Retention::default() {
        findings.warn_unless_on(RETENTION, Gate::StatefulSetAutoDeletePVC, gates);
    }
    if set.grow_claims {
        findings.warn_unless_on(
            "spec.volumeClaimUpdateStrategy.type",
            Gate::StatefulSetAutoResizePVCGate,
            gates,
        );
    }
}

pub(super) fn warn_of_edit(set: &StatefulSet, edit: WorkloadEdit<'_>, findings: &mut Findings) {
    edit.check(set.update.policy, Gate::PreDownloadImageForInPlaceUpdate, findings);
    let Some(before) = edit.old.and_then(|old| workload::resolve(old, read).ok()) else { return };
    // A new start is refused, but one that was stored while the gate was on stays.
    let keeps_start = set.ordinals.start != 0 && set.ordinals.start == before.ordinals.start;
    if keeps_start && (set.replicas, &set.ordinals) != (before.replicas, &before.ordinals) {
        findings.warn_unless_on("spec.ordinals.start", Gate::StatefulSetStartOrdinal, edit.gates);
    }
    if edit.is_in_mid_rollout() {
        let partition = PartitionEdit {
            before: before.update.partition,
            after: set.update.partition,
            pods: set.replicas,
            updated: edit.reported("updatedReplicas"),
        };
        partition.check(format_args!("{ROLLING}.partition"), None, edit.gates, findings);
    }
}

pub(super) fn check_update(
    set: &StatefulSet,
    object: &Value,
    old: &Value,
    gates: &Gates,
    findings: &mut Findings,
) {
    workload::check_selector_is_kept(object, old, findings);
    if set.service_name != old["spec"]["serviceName"].as_str().unwrap_or_default() {
        findings.error("spec.serviceName", "is immutable");
    }
    let old_claims = items(&old["spec"]["volumeClaimTemplates"]);
    if set.grows_claims(gates) {
        check_claims_only_grow(&set.claim_templates, old_claims, findings);
    }
    if set.update.policy == PodUpdatePolicy::InPlaceOnly {
        workload::check_change_is_in_place(object, old, gates, findings);
        for (index, _) in set
            .claim_templates
            .iter()
            .enumerate()
            .filter(|(_, claim)| find_by_name(claim, old_claims).is_none())
        {
            let why = "cannot be added to running pods, and the update policy is InPlaceOnly";
            findings.error(format_args!("spec.volumeClaimTemplates[{index}]"), why);
        }
    }
}

fn find_by_name<'a>(claim: &Value, among: &'a [Value]) -> Option<&'a Value> {
    among.iter().find(|other| other["metadata"]["name"] == claim["metadata"]["name"])
}

fn check_claims_only_grow(claims: &[Value], old_claims: &[Value], findings: &mut Findings) {
    const WHILE: &str = "while volumeClaimUpdateStrategy.type is OnPodRollingUpdate";
    fn modes(claim: &Value) -> BTreeSet<Option<&str>> {
        items(&claim["spec"]["accessModes"]).iter().map(Value::as_str).collect()
    }
    if old_claims.iter().any(|old| find_by_name(old, claims).is_none()) {
        findings.error("spec.volumeClaimTemplates", format_args!("none can be removed or renamed {WHILE}"));
    }
    for (index, claim) in claims.iter().enumerate() {
        let path = format!("spec.volumeClaimTemplates[{index}]");
        let Some(old) = find_by_name(claim, old_claims) else {
            findings.error(path, format_args!("cannot be added {WHILE}"));
            continue;
        };
        if modes(claim) != modes(old) {
            findings.error(format_args!("{path}.spec.accessModes"), format_args!("cannot change {WHILE}"));
        }
        let classes = [claim, old].map(|claim| claim["spec"]["storageClassName"].as_str());
        if matches!(classes, [Some(new), Some(old)] if new != old) {
            findings
                .error(format_args!("{path}.spec.storageClassName"), format_args!("cannot change {WHILE}"));
        }
    }
}
