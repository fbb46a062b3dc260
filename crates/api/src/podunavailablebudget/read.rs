//! Builds the model from either API version of the spec, and notes the faults that it finds.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::convert::{IGNORED, OPERATIONS, Spelling, TOTAL};
use super::{Limit, Operation, PodUnavailableBudget, Scope, wire};
use crate::TargetRef;
use crate::wire::{Int32, decode_spec};
use crate::workload::{Faults, annotation};
use crate::{Amount, Findings, Gate, Gates, IntOrString, Selector, names};

const WORDS: [(&str, Operation); 4] = [
    ("DELETE", Operation::Delete),
    ("EVICT", Operation::Evict),
    ("UPDATE", Operation::Update),
    ("RESIZE", Operation::Resize),
];

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<PodUnavailableBudget> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let scope = read_scope(spec.selector, spec.target_ref, &mut faults.fatal);
    let limit = read_limit(spec.max_unavailable, spec.min_available, faults);
    let minor = &mut faults.minor;
    let operations = either(&OPERATIONS, spec.protect_operations, object, minor, "a list of operations");
    let total = either(&TOTAL, spec.protect_total_replicas, object, minor, "an integer");
    let ignored = either(&IGNORED, spec.ignored_pod_selector, object, minor, "a label selector in JSON");
    let operations = operations.and_then(|(path, words)| read_operations(&path, &words, minor));
    let total_replicas = total.and_then(|(path, total)| read_total(&path, total, minor));
    let ignored_pods = ignored.and_then(|(path, selector)| read_selector(&path, selector, minor));
    Some(PodUnavailableBudget {
        scope: scope?,
        limit: limit?,
        operations: operations
            .unwrap_or_else(|| vec![Operation::Delete, Operation::Evict, Operation::Update]),
        total_replicas,
        ignored_pods,
    })
}

/// A setting from its field, or else from its annotation, with the path that it came from.
fn either<T: DeserializeOwned>(
    spelling: &Spelling,
    field: Option<T>,
    object: &Value,
    findings: &mut Findings,
    expected: &str,
) -> Option<(String, T)> {
    let (field_path, path) =
        (format!("spec.{}", spelling.field), format!("metadata.annotations[{}]", spelling.annotation));
    let annotated = spelling.annotated(object);
    if annotated.is_none() && annotation(object, spelling.annotation).is_some() {
        findings.error(&path, format_args!("must be {expected}"));
    }
    let Some(field) = field else { return Some((path, serde_json::from_value(annotated?).ok()?)) };
    if annotated.is_some_and(|annotated| annotated != object["spec"][spelling.field]) {
        findings.error(&path, format_args!("must agree with {field_path}"));
    }
    Some((field_path, field))
}

fn read_scope(
    selector: Option<Selector>,
    target: Option<TargetRef>,
    findings: &mut Findings,
) -> Option<Scope> {
    match (selector, target) {
        (Some(selector), None) => {
            return read_selector("spec.selector", selector, findings).map(Scope::Selector);
        }
        (None, Some(target)) => return Some(Scope::Target(read_target(target, findings))),
        (None, None) => findings.error("spec.selector", "either this or spec.targetRef is required"),
        (Some(_), Some(_)) => findings.error("spec.targetRef", "must not be set together with spec.selector"),
    }
    None
}

fn read_selector(path: &str, selector: Selector, findings: &mut Findings) -> Option<Selector> {
    let errors_before = findings.errors.len();
    selector.validate(path, findings);
    if selector.is_empty() {
        findings.error(path, "must not be empty, or it would select every pod");
    }
    (findings.errors.len() == errors_before).then_some(selector)
}

fn read_target(target: TargetRef, findings: &mut Findings) -> TargetRef {
    for (field, value) in
        [("apiVersion", &target.api_version), ("kind", &target.kind), ("name", &target.name)]
    {
        if value.is_empty() {
            findings.error(format_args!("spec.targetRef.{field}"), "is required");
        }
    }
    let is_api_version = target.api_version.splitn(2, '/').all(names::is_dns_subdomain);
    if !is_api_version && !target.api_version.is_empty() {
        findings.error("spec.targetRef.apiVersion", "must be a group and version such as apps/v1");
    }
    target
}

fn read_limit(most: Option<IntOrString>, least: Option<IntOrString>, faults: &mut Faults) -> Option<Limit> {
    let (path, given, limit): (_, _, fn(Amount) -> Limit) = match (most, least) {
        (Some(most), None) => ("spec.maxUnavailable", most, Limit::MaxUnavailable),
        (None, Some(least)) => ("spec.minAvailable", least, Limit::MinAvailable),
        (None, None) => {
            faults.fatal.error("spec.maxUnavailable", "either this or spec.minAvailable is required");
            return None;
        }
        (Some(_), Some(_)) => {
            faults.fatal.error("spec.minAvailable", "must not be set together with spec.maxUnavailable");
            return None;
        }
    };
    let amount = faults.fatal.amount(path, Some(&given))?;
    if amount.exceeds_hundred_percent() {
        faults.minor.error(path, "must be at most 100%");
    }
    Some(limit(amount))
}

/// Returns `None`, so that the default applies, if the list is empty or has an unknown word.
fn read_operations(path: &str, words: &[String], findings: &mut Findings) -> Option<Vec<Operation>> {
    let operations: Option<Vec<_>> =
        words.iter().map(|word| findings.choice(path, Some(word), &WORDS)).collect();
    operations.filter(|operations| !operations.is_empty())
}

fn read_total(path: &str, total: Int32, findings: &mut Findings) -> Option<u32> {
    let total = findings.count(path, Some(total))?;
    if total == 0 {
        findings.error(path, "must be at least 1");
    }
    (total > 0).then_some(total)
}

/// Warns of the operations that this write adds to the budget while their gate is off.
pub(super) fn warn_of_unguarded(
    new: &PodUnavailableBudget,
    old: Option<&PodUnavailableBudget>,
    gates: &Gates,
    findings: &mut Findings,
) {
    let is_added = |operation| {
        new.operations.contains(operation) && old.is_none_or(|old| !old.operations.contains(operation))
    };
    let (deletions, updates) = WORDS.split_at(2);
    for (gate, operations) in
        [(Gate::PodUnavailableBudgetDeleteGate, deletions), (Gate::PodUnavailableBudgetUpdateGate, updates)]
    {
        let added: Vec<_> = operations.iter().filter(|(_, it)| is_added(it)).map(|(word, _)| *word).collect();
        if !added.is_empty() && !gates.is_on(gate) {
            let added = added.join(" or ");
            findings.warn("spec", format_args!("does not guard {added} until feature gate {gate} is on"));
        }
    }
}
