//! Warnings about edits of a workload that are accepted, but do less than they say. Each compares the object with
//! the one that it replaces, so a later write that leaves the field alone is not warned again.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use serde_json::Value;

use super::{PRE_DOWNLOAD_SETTINGS, new_annotation};
use crate::json::items;
use crate::podprobe::ENHANCED_LIVENESS;
use crate::{Findings, Gate, Gates, PodUpdatePolicy, template};

/// Where the kinds and their versions have `inPlaceUpdateStrategy`.
const IN_PLACE_PATHS: [&str; 2] =
    ["spec.updateStrategy.inPlaceUpdateStrategy", "spec.updateStrategy.rollingUpdate.inPlaceUpdateStrategy"];

/// One write of a workload.
#[derive(Clone, Copy)]
pub(crate) struct WorkloadEdit<'a> {
    pub(crate) object: &'a Value,
    pub(crate) old: Option<&'a Value>,
    pub(crate) gates: &'a Gates,
}

/// Holds a partition before and after an edit, and how far the rollout has come. All fields count pods.
pub(crate) struct PartitionEdit {
    pub(crate) before: u32,
    pub(crate) after: u32,
    pub(crate) pods: u32,
    pub(crate) updated: u32,
}

impl WorkloadEdit<'_> {
    /// The warnings that all kinds share. `pre_download` is the kind's gate for that feature.
    pub(crate) fn check(self, policy: PodUpdatePolicy, pre_download: Gate, findings: &mut Findings) {
        self.check_pre_download(pre_download, findings);
        self.check_enhanced_liveness(findings);
        if let Some(old) = self.old {
            let [from, to] = [old, self.object].map(|object| &object["spec"]["template"]);
            check_template_change("spec.template", from, to, policy, self.gates, findings);
        }
    }

    fn check_enhanced_liveness(self, findings: &mut Findings) {
        let old = self.old.map(|old| &old["spec"]["template"]);
        if new_annotation(&self.object["spec"]["template"], old, ENHANCED_LIVENESS) == Some("true") {
            let path = format!("spec.template.metadata.annotations[{ENHANCED_LIVENESS}]");
            findings.warn(path, "has no effect: liveness probes stay with the kubelet");
        }
    }

    fn check_pre_download(self, gate: Gate, findings: &mut Findings) {
        for (field, key) in PRE_DOWNLOAD_SETTINGS {
            let given = IN_PLACE_PATHS.iter().find_map(|parent| {
                let path = format!("{parent}.{field}");
                let pointer = format!("/{}", path.replace('.', "/"));
                let value = self.object.pointer(&pointer).filter(|value| !value.is_null())?;
                let is_new = self.old.and_then(|old| old.pointer(&pointer)) != Some(value);
                Some((path, value.as_str().map_or_else(|| value.to_string(), String::from), is_new))
            });
            let annotation_path = format!("metadata.annotations[{key}]");
            match (new_annotation(self.object, self.old, key), given) {
                (Some(annotated), Some((path, value, _))) if annotated != value => {
                    findings
                        .error(annotation_path, format_args!("must agree with {path}, which overrides it"));
                }
                (Some(_), _) => findings.warn_unless_on(annotation_path, gate, self.gates),
                (None, Some((path, _, true))) => findings.warn_unless_on(path, gate, self.gates),
                (None, _) => {}
            }
        }
    }

    /// A count in the status of the object that is being replaced.
    pub(crate) fn reported(self, field: &str) -> u32 {
        let count = self.old.and_then(|old| old["status"][field].as_u64());
        count.and_then(|count| count.try_into().ok()).unwrap_or(0)
    }

    /// Whether the status shows a rollout under way, and this write does not begin another.
    pub(crate) fn is_in_mid_rollout(self) -> bool {
        self.keeps_template()
            && self.old.is_some_and(|old| old["status"]["currentRevision"] != old["status"]["updateRevision"])
    }

    pub(crate) fn keeps_template(self) -> bool {
        let normalized = |object: &Value| template::normalize(&object["spec"]["template"]);
        self.old.is_some_and(|old| normalized(old) == normalized(self.object))
    }
}

impl PartitionEdit {
    /// Warns if the partition now covers pods that are updated already. `rollback` is the gate with which the
    /// kind takes them back, if it has one.
    pub(crate) fn check(
        &self,
        path: impl Display,
        rollback: Option<Gate>,
        gates: &Gates,
        findings: &mut Findings,
    ) {
        let covers_updated_pods = self.updated > self.pods.saturating_sub(self.after);
        if self.after <= self.before || !covers_updated_pods || rollback.is_some_and(|gate| gates.is_on(gate))
        {
            return;
        }
        let unless = rollback.map(|gate| format!(" unless feature gate {gate} is on")).unwrap_or_default();
        findings.warn(
            path,
            format_args!(
                "raising it takes no updated pod back{unless}; to roll back, restore the earlier template"
            ),
        );
    }
}

/// Warns where a gate that is off changes how running pods follow a new pod template, which is at `path`.
pub(crate) fn check_template_change(
    path: &str,
    from: &Value,
    to: &Value,
    policy: PodUpdatePolicy,
    gates: &Gates,
    findings: &mut Findings,
) {
    if !policy.is_in_place() || from == to {
        return;
    }
    match template::in_place_difference(from, to, gates) {
        Ok(difference) => {
            let needed = [Gate::InPlaceUpdateEnvFromMetadata, Gate::DaemonWatchingPod];
            let Some(gate) = needed.into_iter().find(|gate| !gates.is_on(*gate)) else { return };
            for (map, keys) in [("labels", &difference.labels), ("annotations", &difference.annotations)] {
                for key in keys.iter().filter(|key| is_read_as_env(to, &format!("metadata.{map}['{key}']"))) {
                    findings.warn(
                        format_args!("{path}.metadata.{map}[{key}]"),
                        format_args!("reaches the env of running containers only with feature gate {gate}"),
                    );
                }
            }
        }
        // Under InPlaceOnly the edit is refused, and the refusal names the gate.
        Err(field) if policy == PodUpdatePolicy::InPlaceIfPossible => {
            if let Some(gate) = template::gate_for_in_place(from, to, gates) {
                findings.warn(
                    format_args!("{path}.{field}"),
                    format_args!(
                        "this change recreates the pods; with feature gate {gate} they are resized in place"
                    ),
                );
            }
        }
        Err(_) => {}
    }
}

fn is_read_as_env(template: &Value, field_path: &str) -> bool {
    let mut variables = items(&template["spec"]["containers"]).iter().flat_map(|it| items(&it["env"]));
    variables.any(|variable| variable["valueFrom"]["fieldRef"]["fieldPath"] == field_path)
}
