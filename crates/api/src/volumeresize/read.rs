//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::Value;

use super::{Sizes, VolumeResize, wire};
use crate::wire::{Int32, decode_spec};
use crate::{Findings, Quantity, names};

/// An online driver is done well within this time.
const DEFAULT_RESTART_AFTER_SECONDS: u32 = 300;

pub(super) fn read(object: &Value, findings: &mut Findings) -> Option<VolumeResize> {
    let spec: wire::Spec = decode_spec(object, findings)?;
    if !names::is_dns_subdomain(&spec.stateful_set_name) {
        findings.error("spec.statefulSetName", format_args!("{:?} is not a name", spec.stateful_set_name));
    }
    let restart_after = positive("spec.restartAfterSeconds", spec.restart_after_seconds, findings);
    let template_policies = [("Keep", false), ("Recreate", true)];
    let updates_template =
        findings.choice("spec.templatePolicy", spec.template_policy.as_deref(), &template_policies);
    Some(VolumeResize {
        set_name: spec.stateful_set_name,
        sizes: read_sizes(&spec.claims, findings),
        max_concurrent: positive("spec.maxConcurrent", spec.max_concurrent, findings).unwrap_or(1),
        paused: spec.paused.unwrap_or(false),
        may_restart: read_restart_policy(spec.restart_policy.as_deref(), findings).unwrap_or(true),
        restart_after_seconds: restart_after.unwrap_or(DEFAULT_RESTART_AFTER_SECONDS),
        updates_template: updates_template.unwrap_or(false),
    })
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
