//! Builds the model from either API version of the spec, and notes the faults that it finds.

use std::collections::BTreeSet;

use serde_json::Value;

use super::wire::{AlphaSpec, BetaSpec, Rolling, Scale, Spec};
use super::{CloneSet, DEFAULT_MAX_UNAVAILABLE, EXCLUDE_PREPARING_DELETE, ScaleStrategy, UpdateStrategy};
use crate::conversion::{BETA, version_of};
use crate::wire::decode_spec;
use crate::workload::{self, Faults, STRATEGY_TYPES};
use crate::{Findings, PodUpdatePolicy, ScatterTerm, Template};

/// A pod's name has six characters more than its set's, and at most 253.
const LONGEST_NAME: usize = 247;

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<CloneSet> {
    if object["metadata"]["name"].as_str().is_some_and(|name| name.len() > LONGEST_NAME) {
        faults.minor.error(
            "metadata.name",
            format_args!("must be at most {LONGEST_NAME} characters, to fit into pod names"),
        );
    }
    if version_of::<CloneSet>(object) == BETA {
        read_beta(object, faults)
    } else {
        read_alpha(object, faults)
    }
}

fn read_alpha(object: &Value, faults: &mut Faults) -> Option<CloneSet> {
    const PATH: &str = "spec.updateStrategy";
    let mut spec: AlphaSpec = decode_spec(object, &mut faults.fatal)?;
    let scale = spec.scale_strategy.take().unwrap_or_default();
    let scale = ScaleStrategy {
        reuse_claims: scale.disable_pvc_reuse != Some(true),
        exclude_preparing_delete: object["metadata"]["labels"][EXCLUDE_PREPARING_DELETE] == "true",
        ..read_scale(scale.common, faults)
    };
    let update = spec.update_strategy.take().unwrap_or_default();
    let mut types = PodUpdatePolicy::CHOICES.map(|(word, policy)| (word, Some(policy))).to_vec();
    types.push(("OnDelete", None));
    let policy = faults.fatal.choice("spec.updateStrategy.type", update.kind.as_deref(), &types);
    let update =
        read_update(update.rolling, policy.unwrap_or(Some(PodUpdatePolicy::ReCreate)), PATH, object, faults);
    let set = read_spec(spec, scale, update, faults);
    check_budget(&set, PATH, &mut faults.minor);
    Some(set)
}

fn read_beta(object: &Value, faults: &mut Faults) -> Option<CloneSet> {
    const PATH: &str = "spec.updateStrategy.rollingUpdate";
    let mut spec: BetaSpec = decode_spec(object, &mut faults.fatal)?;
    let scale = spec.scale_strategy.take().unwrap_or_default();
    let scale = ScaleStrategy {
        reuse_claims: scale.enable_pvc_reuse == Some(true),
        exclude_preparing_delete: scale.exclude_preparing_delete == Some(true),
        ..read_scale(scale.common, faults)
    };
    let update = spec.update_strategy.take().unwrap_or_default();
    let rolling = update.rolling_update.unwrap_or_default();
    let on_delete = faults.fatal.choice("spec.updateStrategy.type", update.kind.as_deref(), &STRATEGY_TYPES);
    let policy = rolling.pod_update_policy.as_deref();
    let policy =
        faults.fatal.choice(format_args!("{PATH}.podUpdatePolicy"), policy, &PodUpdatePolicy::CHOICES);
    let policy = (on_delete != Some(true)).then(|| policy.unwrap_or_default());
    let update = read_update(rolling.rolling, policy, PATH, object, faults);
    let set = read_spec(spec, scale, update, faults);
    check_budget(&set, PATH, &mut faults.minor);
    warn_of_alpha_habits(&set, object, &mut faults.minor);
    Some(set)
}

fn read_spec<S, U>(
    spec: Spec<S, U>,
    scale: ScaleStrategy,
    update: UpdateStrategy,
    faults: &mut Faults,
) -> CloneSet {
    let selector = spec.selector.unwrap_or_default();
    let template = spec.template.unwrap_or_default().0;
    let claim_templates = spec.volume_claim_templates.unwrap_or_default().0;
    let lifecycle = spec.lifecycle.unwrap_or_default();
    workload::check_pods(&selector, &template, faults);
    workload::check_claim_templates(&claim_templates, faults);
    lifecycle.validate(&mut faults.minor);

    let min_ready_seconds = faults.minor.count("spec.minReadySeconds", spec.min_ready_seconds).unwrap_or(0);
    let deadline = faults.minor.count("spec.progressDeadlineSeconds", spec.progress_deadline_seconds);
    let progress_deadline_seconds = deadline.filter(|seconds| *seconds != i32::MAX.unsigned_abs());
    if progress_deadline_seconds.is_some_and(|seconds| seconds <= min_ready_seconds) {
        faults.minor.error("spec.progressDeadlineSeconds", "must be greater than minReadySeconds");
    }
    CloneSet {
        replicas: workload::read_replicas(spec.replicas, faults),
        selector,
        template: Template::new(&template),
        claim_templates,
        min_ready_seconds,
        revision_history_limit: workload::read_history_limit(spec.revision_history_limit, faults),
        progress_deadline_seconds,
        lifecycle,
        scale,
        update,
    }
}

fn read_scale(scale: Scale, faults: &mut Faults) -> ScaleStrategy {
    let mut pods_to_delete = scale.pods_to_delete.unwrap_or_default();
    let mut seen = BTreeSet::new();
    pods_to_delete.retain(|name| {
        let is_first = seen.insert(name.clone());
        if !is_first {
            faults.minor.error("spec.scaleStrategy.podsToDelete", format_args!("{name:?} is listed twice"));
        }
        is_first
    });
    let path = "spec.scaleStrategy.maxUnavailable";
    let max_unavailable = faults.fatal.amount(path, scale.max_unavailable.as_ref());
    if max_unavailable.is_some_and(|limit| limit.is_zero()) {
        faults.minor.warn(path, "is 0, so no pod will be created; leave it out for no limit");
    }
    ScaleStrategy { pods_to_delete, max_unavailable, ..ScaleStrategy::default() }
}

/// A `policy` of `None` stands for `OnDelete`.
fn read_update(
    rolling: Rolling,
    policy: Option<PodUpdatePolicy>,
    path: &str,
    object: &Value,
    faults: &mut Faults,
) -> UpdateStrategy {
    let priority = rolling.priority_strategy.unwrap_or_default();
    priority.validate(&format!("{path}.priorityStrategy"), &mut faults.minor);
    let scatter = rolling.scatter_strategy.unwrap_or_default();
    check_scatter(&scatter, path, &mut faults.minor);
    let (grace_seconds, pre_download) =
        workload::read_in_place(rolling.in_place_update_strategy, path, object, &mut faults.minor);
    let mut amount =
        |field: &str, given: Option<_>| faults.fatal.amount(format_args!("{path}.{field}"), given.as_ref());
    UpdateStrategy {
        on_delete: policy.is_none(),
        policy: policy.unwrap_or_default(),
        partition: amount("partition", rolling.partition).unwrap_or_default(),
        max_unavailable: amount("maxUnavailable", rolling.max_unavailable).unwrap_or(DEFAULT_MAX_UNAVAILABLE),
        max_surge: amount("maxSurge", rolling.max_surge).unwrap_or_default(),
        paused: rolling.paused == Some(true),
        priority,
        scatter,
        grace_seconds,
        pre_download,
    }
}

fn check_budget(set: &CloneSet, path: &str, findings: &mut Findings) {
    let update = &set.update;
    if update.policy == PodUpdatePolicy::InPlaceOnly && !update.max_surge.is_zero() {
        findings.error(
            format_args!("{path}.maxSurge"),
            "must be 0 with InPlaceOnly, since surging replaces pods",
        );
    }
    if set.replicas > 0 && update.max_unavailable.is_zero() && update.max_surge.is_zero() {
        findings.error(
            format_args!("{path}.maxUnavailable"),
            "must not be 0 while maxSurge is 0: no pod could be updated",
        );
    }
}

fn check_scatter(terms: &[ScatterTerm], path: &str, findings: &mut Findings) {
    let mut seen = BTreeSet::new();
    for (index, term) in terms.iter().enumerate() {
        findings.label_key(format_args!("{path}.scatterStrategy[{index}].key"), &term.key);
        if !seen.insert((&term.key, &term.value)) {
            findings.error(format_args!("{path}.scatterStrategy[{index}]"), "repeats an earlier term");
        }
    }
}

/// These warnings are for v1alpha1 manifests in which only `apiVersion` was changed.
fn warn_of_alpha_habits(set: &CloneSet, object: &Value, findings: &mut Findings) {
    if !set.claim_templates.is_empty() && !set.scale.reuse_claims {
        findings.warn(
            "spec.scaleStrategy.enablePVCReuse",
            "is off, unlike the default of v1alpha1: the claims of an evicted or deleted pod will be deleted",
        );
    }
    if object["metadata"]["labels"][EXCLUDE_PREPARING_DELETE] == "true" && !set.scale.exclude_preparing_delete
    {
        findings.warn(
            format_args!("metadata.labels[{EXCLUDE_PREPARING_DELETE}]"),
            "has no effect in v1beta1; use spec.scaleStrategy.excludePreparingDelete",
        );
    }
}
