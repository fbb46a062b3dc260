//! Builds the model from the spec, and notes the faults that it finds.

use serde_json::{Value, json};

use super::convert::{self, ALPHA_KEYS, BETA_KEYS};
use super::{MAX_ENTRIES, MAX_WEIGHT, PersistentPodState, PreferredTopology, wire};
use crate::conversion::{BETA, version_of};
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Findings, TargetRef, names};

/// The values of `persistentPodStateRetentionPolicy`, and whether each keeps the records of pods that are scaled away.
pub(super) const RETENTION_POLICIES: [(&str, bool); 2] = [("WhenScaled", false), ("WhenDeleted", true)];

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<PersistentPodState> {
    let is_beta = version_of::<PersistentPodState>(object) == BETA;
    let mut in_alpha = json!({"spec": object["spec"]});
    if is_beta {
        convert::to_alpha(&mut in_alpha);
    }
    let spec: wire::Spec = decode_spec(&in_alpha, &mut faults.fatal)?;
    check_target(&spec.target_ref, &mut faults.fatal);

    // OpenKruise admits all of the following faults, and the records of such an object must stay in use.
    let (findings, keys) = (&mut faults.minor, if is_beta { BETA_KEYS } else { ALPHA_KEYS });
    let preferences = spec.preferred_persistent_topology.unwrap_or_default();
    if spec.required_persistent_topology.is_none() && preferences.is_empty() {
        findings.error("spec.requiredPersistentTopology", "is required without preferredPersistentTopology");
    }
    let required = (spec.required_persistent_topology)
        .map(|it| read_topology(&format!("spec.requiredPersistentTopology.{keys}"), it, findings));
    let policy = spec.persistent_pod_state_retention_policy.as_deref();
    let retention = findings.choice("spec.persistentPodStateRetentionPolicy", policy, &RETENTION_POLICIES);
    Some(PersistentPodState {
        target: spec.target_ref,
        required: required.unwrap_or_default(),
        preferred: read_preferences(preferences, keys, findings),
        annotation_keys: read_annotations(spec.persistent_pod_annotations.unwrap_or_default(), findings),
        keeps_scaled_away: retention.unwrap_or(false),
    })
}

fn check_target(TargetRef { api_version, kind, name }: &TargetRef, findings: &mut Findings) {
    if !api_version
        .split_once('/')
        .is_some_and(|(group, version)| names::is_dns_subdomain(group) && names::is_dns_label(version))
    {
        findings.error("spec.targetRef.apiVersion", "must be a group and version such as apps/v1");
    }
    if !names::is_dns_label(&kind.to_ascii_lowercase()) {
        findings.error("spec.targetRef.kind", "must be a kind such as StatefulSet");
    }
    if !names::is_dns_subdomain(name) {
        findings.error("spec.targetRef.name", "must be the name of a workload");
    }
}

fn read_preferences(
    preferences: Vec<wire::Preference>,
    keys_field: &str,
    findings: &mut Findings,
) -> Vec<PreferredTopology> {
    const PATH: &str = "spec.preferredPersistentTopology";
    check_length(PATH, preferences.len(), findings);
    let read = |(index, wire::Preference { weight, preference }): (usize, wire::Preference)| {
        let given = weight.map_or(0, i64::from);
        let weight = given.clamp(0, MAX_WEIGHT.into()) as u32;
        if weight == 0 || given != i64::from(weight) {
            findings.error(
                format_args!("{PATH}[{index}].weight"),
                format_args!("must be from 1 to {MAX_WEIGHT}"),
            );
        }
        let keys = read_topology(&format!("{PATH}[{index}].preference.{keys_field}"), preference, findings);
        (weight > 0).then_some(PreferredTopology { weight, keys })
    };
    preferences.into_iter().enumerate().filter_map(read).collect()
}

fn read_topology(path: &str, topology: wire::Topology, findings: &mut Findings) -> Vec<String> {
    let keys = topology.node_topology_keys.unwrap_or_default();
    if keys.is_empty() {
        findings.error(path, "must list at least one node label, such as kubernetes.io/hostname");
    }
    check_length(path, keys.len(), findings);
    for (index, key) in keys.iter().enumerate() {
        findings.label_key(format_args!("{path}[{index}]"), key);
    }
    keys
}

fn read_annotations(annotations: Vec<wire::PodAnnotation>, findings: &mut Findings) -> Vec<String> {
    const PATH: &str = "spec.persistentPodAnnotations";
    check_length(PATH, annotations.len(), findings);
    for (index, annotation) in annotations.iter().enumerate() {
        // Unlike a label's key, an annotation's key may have capitals in its prefix.
        findings.label_key(format_args!("{PATH}[{index}].key"), &annotation.key.to_ascii_lowercase());
    }
    annotations.into_iter().map(|annotation| annotation.key).collect()
}

fn check_length(path: &str, length: usize, findings: &mut Findings) {
    if length > MAX_ENTRIES {
        findings.error(path, format_args!("must have at most {MAX_ENTRIES} entries"));
    }
}
