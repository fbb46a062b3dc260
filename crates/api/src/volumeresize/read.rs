//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::Value;

use super::{ENABLED, FOLLOWS_MANIFEST, NAMESPACE_LABEL, SetKind, Sizes, VolumeResize, wire};
use crate::wire::{Int32, decode_spec};
use crate::{Findings, Quantity, names};

/// An online driver is done well within this time.
const DEFAULT_RESTART_AFTER_SECONDS: u32 = 300;

pub(super) fn read(object: &Value, findings: &mut Findings) -> Option<VolumeResize> {
    let spec: wire::Spec = decode_spec(object, findings)?;
    let (set_kind, set_name) = match &spec.clone_set_name {
        Some(name) => (SetKind::CloneSet, name.clone()),
        None => (SetKind::StatefulSet, spec.stateful_set_name.clone().unwrap_or_default()),
    };
    if !names::is_dns_subdomain(&set_name) {
        findings.error(format_args!("spec.{}", set_kind.field()), format_args!("{set_name:?} is not a name"));
    }
    if set_kind == SetKind::CloneSet {
        check_for_cloneset(object, &spec, findings);
    }
    let restart_after = positive("spec.restartAfterSeconds", spec.restart_after_seconds, findings);
    let template_policies = [("Keep", false), ("Recreate", true)];
    let updates_template =
        findings.choice("spec.templatePolicy", spec.template_policy.as_deref(), &template_policies);
    Some(VolumeResize {
        set_kind,
        set_name,
        sizes: read_sizes(&spec.claims, findings),
        max_concurrent: positive("spec.maxConcurrent", spec.max_concurrent, findings).unwrap_or(1),
        paused: spec.paused.unwrap_or(false),
        may_restart: read_restart_policy(spec.restart_policy.as_deref(), findings)
            .unwrap_or(set_kind == SetKind::StatefulSet),
        restart_after_seconds: restart_after.unwrap_or(DEFAULT_RESTART_AFTER_SECONDS),
        updates_template: updates_template.unwrap_or(false),
    })
}

/// A rollout may delete a CloneSet's claims if they differ from their template, so they grow only along with it.
fn check_for_cloneset(object: &Value, spec: &wire::Spec, findings: &mut Findings) {
    if spec.stateful_set_name.is_some() {
        findings.error("spec.cloneSetName", "cannot be set together with statefulSetName");
    } else if object["metadata"]["labels"][FOLLOWS_MANIFEST].is_null() {
        let how = format!(
            "label the namespace {NAMESPACE_LABEL}={ENABLED}, and edit the size in its claim template"
        );
        findings.error("spec.cloneSetName", format_args!("a CloneSet's claims follow its manifest: {how}"));
    }
    if spec.restart_policy.as_deref() == Some("IfRequired") {
        findings.error(
            "spec.restartPolicy",
            "must be Never for a CloneSet, whose claims may be deleted with their pod",
        );
    }
    if spec.template_policy.as_deref() == Some("Recreate") {
        findings.error(
            "spec.templatePolicy",
            "must be Keep for a CloneSet, whose claim templates have the size already",
        );
    }
}

fn read_sizes(claims: &[wire::ClaimSize], findings: &mut Findings) -> Sizes {
    if claims.is_empty() {
        findings.error("spec.claims", "must name at least one claim template");
    }
    let mut sizes = Sizes::new();
    for (index, wire::ClaimSize { name, size }) in claims.iter().enumerate() {
        let size = Quantity::from_json(&serde_json::json!(size)).filter(|size| *size > Quantity::default());
        if size.is_none() {
            findings.error(format_args!("spec.claims[{index}].size"), "must be a size such as \"20Gi\"");
        }
        let path = format!("spec.claims[{index}].name");
        if !names::is_dns_subdomain(name) {
            findings.error(path, format_args!("{name:?} is not the name of a claim template"));
        } else if sizes.insert(name.clone(), size.unwrap_or_default()).is_some() {
            findings.error(path, format_args!("{name:?} is listed twice"));
        }
    }
    sizes
}

fn read_restart_policy(policy: Option<&str>, findings: &mut Findings) -> Option<bool> {
    const PATH: &str = "spec.restartPolicy";
    if policy == Some("Detach") {
        let advice = "use IfRequired or Never, and scale the set down if the status says DetachRequired";
        findings.error(PATH, format_args!("Detach is not supported: {advice}"));
        return None;
    }
    findings.choice(PATH, policy, &[("IfRequired", true), ("Never", false)])
}

fn positive(path: &str, given: Option<Int32>, findings: &mut Findings) -> Option<u32> {
    let count = findings.count(path, given);
    if count == Some(0) {
        findings.error(path, "must be at least 1");
    }
    count
}
