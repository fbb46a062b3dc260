//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::Value;

use super::{Check, OnFailure, PolicyStage, STAGED_KINDS, StagingRules, wire};
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Amount, Findings, IntOrString, Kind, Selector, names};

const MAX_STAGES: usize = 20;
const MAX_CHECKS: usize = 10;
const MAX_QUERY_BYTES: usize = 8192;
const DEFAULT_STAGES: [Amount; 2] = [Amount::Count(1), Amount::percent(25)];
const ALL_PODS: Amount = Amount::percent(100);

/// A fault is fatal if it leaves unclear which workloads the policy selects.
pub(super) fn read<K: Kind>(object: &Value, faults: &mut Faults) -> Option<StagingRules> {
    let Faults { fatal, minor } = faults;
    let spec: wire::Spec = decode_spec(object, fatal)?;
    match &spec.selector {
        Some(selector) => selector.validate("spec.selector", fatal),
        None => fatal.error("spec.selector", "is required; {} selects all workloads"),
    }
    match &spec.namespace_selector {
        Some(_) if K::NAMESPACED => minor.error("spec.namespaceSelector", "needs a ClusterRolloutPolicy"),
        Some(selector) => selector.validate("spec.namespaceSelector", fatal),
        None => {}
    }
    let kinds = read_kinds::<K>(spec.kinds.as_deref(), minor);
    let ready_seconds = minor.count("spec.readySeconds", spec.ready_seconds).unwrap_or(600);
    if ready_seconds == 0 {
        minor.error("spec.readySeconds", "must be at least 1");
    }
    let tolerance = minor.amount("spec.tolerance", spec.tolerance.as_ref()).unwrap_or(Amount::percent(10));
    if tolerance.is_hundred_percent() || tolerance.exceeds_hundred_percent() {
        minor.error("spec.tolerance", "must be under 100%, or no revision could fail");
    }
    let choices = [("Auto", OnFailure::Auto), ("RollBack", OnFailure::RollBack), ("Halt", OnFailure::Halt)];
    Some(StagingRules {
        stages: read_stages(&spec, kinds == ["DaemonSet"], minor),
        kinds,
        ready_seconds,
        max_restarts: minor.count("spec.maxRestarts", spec.max_restarts).unwrap_or(2),
        tolerance,
        on_failure: (minor.choice("spec.onFailure", spec.on_failure.as_deref(), &choices))
            .unwrap_or(OnFailure::Auto),
        checks: read_checks(spec.checks.as_deref().unwrap_or_default(), minor),
        selector: spec.selector.unwrap_or_default(),
        namespace_selector: spec.namespace_selector.filter(|_| !K::NAMESPACED).unwrap_or_default(),
        fault: minor.errors.first().map(ToString::to_string),
    })
}

fn read_kinds<K: Kind>(given: Option<&[String]>, findings: &mut Findings) -> Vec<&'static str> {
    let Some(given) = given.filter(|given| !given.is_empty()) else { return STAGED_KINDS.into() };
    for (index, kind) in given.iter().enumerate() {
        let path = format!("spec.kinds[{index}]");
        if !STAGED_KINDS.contains(&kind.as_str()) {
            findings.error(path, format_args!("{kind:?} is not one of {}", STAGED_KINDS.join(", ")));
        } else if K::NAMESPACED && kind == "SidecarSet" {
            findings.error(path, "a SidecarSet has no namespace, so it needs a ClusterRolloutPolicy");
        }
    }
    STAGED_KINDS.into_iter().filter(|kind| given.iter().any(|listed| listed == kind)).collect()
}

fn read_stages(spec: &wire::Spec, is_for_daemon_sets: bool, findings: &mut Findings) -> Vec<PolicyStage> {
    let bake_seconds = findings.count("spec.bakeSeconds", spec.bake_seconds).unwrap_or(60);
    let plain = |pods| PolicyStage { pods, nodes: Selector::default(), bake_seconds, needs_approval: false };
    let mut stages = if spec.stages.is_none() { DEFAULT_STAGES.map(plain).into() } else { Vec::new() };
    let given = spec.stages.as_deref().unwrap_or_default();
    if given.len() > MAX_STAGES {
        findings.error("spec.stages", format_args!("must list at most {MAX_STAGES} stages"));
    }
    for (index, stage) in given.iter().take(MAX_STAGES).enumerate() {
        let path = |field: &str| format!("spec.stages[{index}].{field}");
        let pods = findings.amount(path("pods"), stage.pods.as_ref()).unwrap_or(ALL_PODS);
        if pods.is_zero() || pods.exceeds_hundred_percent() {
            findings.error(path("pods"), "must be at least 1, or a percentage above 0% and up to 100%");
        }
        match &stage.nodes {
            Some(nodes) if is_for_daemon_sets => nodes.validate(&path("nodes"), findings),
            Some(_) => findings.error(path("nodes"), "needs spec.kinds to be [DaemonSet]"),
            None if stage.pods.is_none() => findings.error(path("pods"), "is required"),
            None => {}
        }
        stages.push(PolicyStage {
            pods,
            nodes: stage.nodes.clone().unwrap_or_default(),
            bake_seconds: findings.count(path("bakeSeconds"), stage.bake_seconds).unwrap_or(bake_seconds),
            needs_approval: stage.approval.unwrap_or(false),
        });
    }
    if !stages.last().is_some_and(|last| last.pods == ALL_PODS && last.nodes.is_empty()) {
        stages.push(plain(ALL_PODS));
    }
    stages
}

fn read_checks(given: &[wire::Check], findings: &mut Findings) -> Vec<Check> {
    if given.len() > MAX_CHECKS {
        findings.error("spec.checks", format_args!("must list at most {MAX_CHECKS} checks"));
    }
    let mut checks: Vec<Check> = Vec::new();
    for (index, check) in given.iter().take(MAX_CHECKS).enumerate() {
        let (path, name) = (|field: &str| format!("spec.checks[{index}].{field}"), &check.name);
        if name.is_empty() || !names::is_label_value(name) {
            let rule = "1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
            findings.error(path("name"), format_args!("must be {rule}"));
        } else if checks.iter().any(|earlier| earlier.name == *name) {
            findings.error(path("name"), format_args!("{name:?} is used twice"));
        }
        if check.query.trim().is_empty() || check.query.len() > MAX_QUERY_BYTES {
            findings.error(path("query"), format_args!("must be a query of at most {MAX_QUERY_BYTES} bytes"));
        }
        let min = read_bound(&path("min"), check.min.as_ref(), findings);
        let max = read_bound(&path("max"), check.max.as_ref(), findings);
        if check.min.is_none() && check.max.is_none() {
            findings.error(path("max"), "is required unless min is set");
        } else if min.zip(max).is_some_and(|(min, max)| min > max) {
            findings.error(path("min"), "must not be above max");
        }
        let delay_seconds = findings.count(path("delaySeconds"), check.delay_seconds).unwrap_or(60);
        checks.push(Check { name: name.clone(), query: check.query.clone(), min, max, delay_seconds });
    }
    checks
}

fn read_bound(path: &str, given: Option<&IntOrString>, findings: &mut Findings) -> Option<f64> {
    let bound = match given? {
        IntOrString::Int(number) => Some(*number as f64),
        IntOrString::String(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
    };
    if bound.is_none() {
        findings.error(path, "must be a number such as 3 or \"0.5\"");
    }
    bound
}
