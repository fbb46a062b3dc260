//! Builds the model from either API version of the spec, and notes the faults that it finds.

use serde_json::{Value, json};

use super::{
    BUILT_IN, LEAVE_ADOPTED_METADATA, SpreadSubset, UNSCHEDULABLE_SECONDS, WorkloadSpread, convert, wire,
};
use crate::conversion::{BETA, version_of};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::{Faults, annotation};
use crate::{Amount, Findings, TargetRef, merge, names};

const STRATEGY: &str = "spec.scheduleStrategy";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<WorkloadSpread> {
    if version_of::<WorkloadSpread>(object) != BETA {
        return read_alpha(object, faults);
    }
    let mut object = object.clone();
    convert::to_alpha(&mut object);
    let spread = read_alpha(&object, faults);
    for error in faults.fatal.errors.iter_mut().chain(&mut faults.minor.errors) {
        error.path = convert::path_to_beta(&error.path);
    }
    spread
}

fn read_alpha(object: &Value, faults: &mut Faults) -> Option<WorkloadSpread> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let target = read_target(spec.target_ref.unwrap_or_default(), faults);
    let filter = spec.target_filter.unwrap_or_default();
    let selector = filter.selector.unwrap_or_default();
    selector.validate("spec.targetFilter.selector", &mut faults.fatal);
    for (index, path) in filter.replicas_path_list.iter().enumerate() {
        if path.split('.').any(str::is_empty) {
            let at = format!("spec.targetFilter.replicasPathList[{index}]");
            faults.minor.error(at, "must be a path such as spec.replicas");
        }
    }
    let subsets = spec.subsets.into_iter().zip(items(&object["spec"]["subsets"])).enumerate();
    let subsets: Vec<_> = subsets
        .map(|(index, (subset, raw))| read_subset(subset, raw, &format!("spec.subsets[{index}]"), faults))
        .collect();
    check_names(&subsets, &mut faults.fatal);
    check_limits(&subsets, &target, faults);
    Some(WorkloadSpread {
        reschedule_after: read_strategy(spec.schedule_strategy.unwrap_or_default(), &subsets, faults),
        patches_adopted_metadata: !annotation(object, LEAVE_ADOPTED_METADATA)
            .is_some_and(|value| value.eq_ignore_ascii_case("true")),
        replicas_paths: filter.replicas_path_list,
        target,
        selector,
        subsets,
    })
}

fn read_target(given: wire::TargetRef, faults: &mut Faults) -> TargetRef {
    let target = TargetRef { api_version: given.api_version, kind: given.kind, name: given.name };
    let groups: Vec<_> = BUILT_IN.iter().filter(|row| row.1 == target.kind).map(|row| row.0).collect();
    if !target.api_version.splitn(2, '/').all(names::is_dns_subdomain) {
        faults.fatal.error("spec.targetRef.apiVersion", "must be a group and version, such as apps/v1");
    } else if target.built_in().is_none() && !groups.is_empty() {
        let message = format!("a {} must be of the group {}", target.kind, groups.join(" or "));
        faults.fatal.error("spec.targetRef.apiVersion", message);
    }
    if !names::is_dns_label(&target.kind.to_ascii_lowercase()) {
        faults.fatal.error("spec.targetRef.kind", "must be a kind, such as Deployment");
    }
    if !names::is_dns_subdomain(&target.name) {
        faults.fatal.error("spec.targetRef.name", "must be the name of a workload");
    }
    target
}

fn read_subset(subset: wire::Subset, raw: &Value, path: &str, faults: &mut Faults) -> SpreadSubset {
    let required = subset.required_node_selector_term.filter(|term| !term.is_empty());
    if let Some(term) = &required {
        term.validate(&format!("{path}.requiredNodeSelectorTerm"), &mut faults.minor);
    }
    for (index, term) in subset.preferred_node_selector_terms.iter().enumerate() {
        term.validate(&format!("{path}.preferredNodeSelectorTerms[{index}]"), &mut faults.minor);
    }
    for (index, toleration) in subset.tolerations.iter().enumerate() {
        toleration.validate(&format!("{path}.tolerations[{index}]"), &mut faults.minor);
    }
    let patch = subset.patch.map(|patch| patch.0).filter(|patch| *patch != json!({}));
    if let Some(patch) = &patch {
        check_patch(patch, &format!("{path}.patch"), faults);
    }
    SpreadSubset {
        name: subset.name,
        max_replicas: faults.fatal.amount(format_args!("{path}.maxReplicas"), subset.max_replicas.as_ref()),
        required: required.map(|_| raw["requiredNodeSelectorTerm"].clone()),
        preferred: items(&raw["preferredNodeSelectorTerms"]).to_vec(),
        tolerations: items(&raw["tolerations"]).to_vec(),
        patch,
    }
}

fn check_patch(patch: &Value, path: &str, faults: &mut Faults) {
    if let Err(error) = merge::strategic(&mut json!({}), patch) {
        faults.fatal.error(format!("{path}.{}", error.path).trim_end_matches('.'), error.message);
    }
    for (key, part) in patch.as_object().into_iter().flatten() {
        if !["metadata", "spec", "apiVersion", "kind"].contains(&key.as_str()) {
            faults.minor.error(format_args!("{path}.{key}"), "is not in a pod: begin with metadata or spec");
        } else if ["metadata", "spec"].contains(&key.as_str()) && !part.is_object() {
            faults.fatal.error(format_args!("{path}.{key}"), "must be an object");
        }
    }
    for field in ["name", "namespace", "uid", "resourceVersion"] {
        if patch["metadata"].get(field).is_some() {
            faults.minor.error(format_args!("{path}.metadata.{field}"), "cannot be set by a subset");
        }
    }
}

fn check_names(subsets: &[SpreadSubset], findings: &mut Findings) {
    if subsets.is_empty() {
        findings.error("spec.subsets", "must list at least one subset");
    }
    let mut seen = std::collections::HashSet::new();
    for (index, SpreadSubset { name, .. }) in subsets.iter().enumerate() {
        if name.is_empty() {
            findings.error(format_args!("spec.subsets[{index}].name"), "is required");
        } else if !seen.insert(name) {
            findings
                .error(format_args!("spec.subsets[{index}].name"), format_args!("{name:?} is used twice"));
        }
    }
}

fn check_limits(subsets: &[SpreadSubset], target: &TargetRef, faults: &mut Faults) {
    /// Percentages are added up as shares of this number, which makes them exact to a hundred-thousandth of a
    /// percent.
    const WHOLE: u32 = 10_000_000;
    let limits = subsets.iter().enumerate().filter_map(|(index, subset)| Some((index, subset.max_replicas?)));
    let limits: Vec<(usize, Amount)> = limits.collect();
    let at = |index: usize| format!("spec.subsets[{index}].maxReplicas");
    let (Some(&(first, form)), Some(&(last, _))) = (limits.first(), limits.last()) else { return };
    if let Some((odd, _)) = limits.iter().find(|(_, limit)| limit.is_percent() != form.is_percent()) {
        faults.minor.error(at(*odd), "limits must be all counts or all percentages");
    } else if form.is_percent() && target.has_ordinals() {
        faults.minor.error(at(first), "must be a count for a StatefulSet, whose pods are spread by ordinal");
    } else if form.is_percent() {
        let total: u64 = limits.iter().map(|(_, limit)| u64::from(limit.round_up(WHOLE))).sum();
        if total > WHOLE.into() {
            faults.minor.error(at(last), "the percentages add up to more than 100%");
        } else if total < WHOLE.into() && last + 1 == subsets.len() {
            faults.minor.error(at(last), "the percentages must add up to 100% if the last subset has one");
        }
    }
}

fn read_strategy(strategy: wire::Strategy, subsets: &[SpreadSubset], faults: &mut Faults) -> Option<u32> {
    let types = [("Fixed", false), ("Adaptive", true)];
    let is_adaptive =
        faults.fatal.choice(format_args!("{STRATEGY}.type"), strategy.kind.as_deref(), &types) == Some(true);
    let (findings, last) = (&mut faults.minor, subsets.len().saturating_sub(1));
    if strategy.adaptive.is_some() && !is_adaptive {
        findings.error(format_args!("{STRATEGY}.type"), "must be Adaptive when there are adaptive settings");
    }
    if strategy.adaptive.is_some() && last > 0 && subsets[last].max_replicas.is_some() {
        let why = "must be unset with Adaptive, so that the last subset can take the pods that are moved";
        findings.error(format_args!("spec.subsets[{last}].maxReplicas"), why);
    }
    let adaptive = strategy.adaptive.unwrap_or_default();
    if adaptive.disable_simulation_schedule == Some(false) {
        findings.warn(
            format_args!("{STRATEGY}.adaptive.disableSimulationSchedule"),
            "scheduling is never simulated; pods move after rescheduleCriticalSeconds",
        );
    }
    let path = format!("{STRATEGY}.adaptive.rescheduleCriticalSeconds");
    let seconds = findings.count(&path, adaptive.reschedule_critical_seconds).filter(|seconds| *seconds > 0);
    // A pod must be able to try every subset before the first subset is offered again. For example, with 3 subsets
    // a pod is moved twice within 295 seconds, so it may wait for at most 147 seconds in each.
    let most = (UNSCHEDULABLE_SECONDS as usize - 5).checked_div(last);
    match (seconds, most) {
        (Some(seconds), Some(most)) if seconds as usize > most => {
            findings.error(path, format_args!("must be at most {most} with {} subsets", subsets.len()));
        }
        (None, _) if is_adaptive => findings.warn(path, "is not above 0, so no pod is ever moved"),
        _ => {}
    }
    seconds.filter(|_| is_adaptive)
}
