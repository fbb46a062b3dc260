//! Builds a marker's model. A faulty probe or key is left out, so that the rest of a stored marker keeps working.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{MAX_PROBE_BYTES, MAX_PROBES, MarkerPolicy, MarkerProbe, PodProbeMarker, reserved, wire};
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Findings, Selector, go, names};

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<PodProbeMarker> {
    let wire::Spec { selector, probes } = decode_spec(object, &mut faults.fatal)?;
    selector.validate("spec.selector", &mut faults.fatal);
    if selector.is_empty() {
        faults.fatal.error("spec.selector", "must not be empty, or it would select every pod");
    }
    if probes.is_empty() {
        faults.fatal.error("spec.probes", "must list at least one probe");
    }
    let mut reader = ProbeReader {
        selected_by: keys_of(&selector),
        names: BTreeSet::new(),
        condition_types: BTreeSet::new(),
        findings: &mut faults.minor,
    };
    let count = probes.len();
    let probes = probes.into_iter().take(MAX_PROBES).enumerate();
    let probes =
        probes.filter_map(|(at, probe)| reader.probe(&format!("spec.probes[{at}]"), probe)).collect();
    if count > MAX_PROBES {
        faults.minor.error("spec.probes", format_args!("must list at most {MAX_PROBES} probes"));
    }
    let ignored = faults.minor.errors.iter().map(ToString::to_string).collect();
    if go::json(&object["spec"]["probes"]).len() > MAX_PROBE_BYTES {
        faults.minor.error("spec.probes", format_args!("must take at most {MAX_PROBE_BYTES} bytes as JSON"));
    }
    Some(PodProbeMarker { selector, probes, ignored })
}

fn keys_of(selector: &Selector) -> BTreeSet<&str> {
    let expressions = selector.match_expressions.iter().map(|requirement| &requirement.key);
    selector.match_labels.keys().chain(expressions).map(String::as_str).collect()
}

struct ProbeReader<'a> {
    selected_by: BTreeSet<&'a str>,
    names: BTreeSet<String>,
    condition_types: BTreeSet<String>,
    findings: &'a mut Findings,
}

impl ProbeReader<'_> {
    fn probe(&mut self, path: &str, given: wire::Probe) -> Option<MarkerProbe> {
        let wire::Probe { name, container_name, mut probe, pod_condition_type, marker_policy } = given;
        probe.remove_unsupported(&format!("{path}.probe"), self.findings);
        let errors_before = self.findings.errors.len();
        probe.validate(&format!("{path}.probe"), self.findings);
        if name.is_empty() || name.contains('#') {
            self.findings.error(format_args!("{path}.name"), "must not be empty or contain '#'");
        } else if !self.names.insert(name.clone()) {
            self.findings.error(format_args!("{path}.name"), format_args!("{name:?} is used twice"));
        }
        if !names::is_dns_label(&container_name) {
            self.findings.error(format_args!("{path}.containerName"), "must be the name of a container");
        }
        if pod_condition_type.is_empty() && marker_policy.is_empty() {
            self.findings.error(path, "must have a podConditionType or a markerPolicy");
        }
        let can_run = self.findings.errors.len() == errors_before;
        let condition_type = self.condition_type(&format!("{path}.podConditionType"), pod_condition_type);
        let [on_success, on_failure] = self.policies(&format!("{path}.markerPolicy"), marker_policy);
        can_run.then(|| MarkerProbe {
            bytes: go::json(&json!(probe)).len(),
            name,
            container: container_name,
            probe,
            condition_type,
            on_success,
            on_failure,
        })
    }

    fn condition_type(&mut self, path: &str, given: String) -> Option<String> {
        if given.is_empty() {
        } else if !names::is_label_key(&given) {
            self.findings.label_key(path, &given);
        } else if reserved::is_condition_type(&given) {
            self.findings.error(path, format_args!("{given:?} is set by Kubernetes or Refit"));
        } else if !self.condition_types.insert(given.clone()) {
            self.findings.error(path, format_args!("{given:?} is used twice"));
        } else {
            return Some(given);
        }
        None
    }

    /// Returns the policies for success and for failure.
    fn policies(&mut self, path: &str, given: Vec<wire::Policy>) -> [MarkerPolicy; 2] {
        let mut policies = [None, None];
        for (index, wire::Policy { state, labels, annotations }) in given.into_iter().enumerate() {
            let path = format!("{path}[{index}]");
            let Some(at) = ["Succeeded", "Failed"].iter().position(|known| *known == state) else {
                self.findings.error(format_args!("{path}.state"), "must be Succeeded or Failed");
                continue;
            };
            if policies[at].is_some() {
                self.findings.error(format_args!("{path}.state"), format_args!("{state:?} is used twice"));
                continue;
            }
            if labels.is_empty() && annotations.is_empty() {
                self.findings.error(&path, "must have at least one label or annotation");
            }
            policies[at] = Some(MarkerPolicy {
                labels: self.writable(&format!("{path}.labels"), labels, true),
                annotations: self.writable(&format!("{path}.annotations"), annotations, false),
            });
        }
        policies.map(Option::unwrap_or_default)
    }

    fn writable(
        &mut self,
        path: &str,
        mut entries: BTreeMap<String, String>,
        are_labels: bool,
    ) -> BTreeMap<String, String> {
        entries.retain(|key, value| {
            let errors_before = self.findings.errors.len();
            if are_labels {
                self.findings.label_key(path, key);
                self.findings.label_value(path, value);
            } else {
                // Unlike a label's key, an annotation's may have capitals in its prefix.
                self.findings.label_key(path, &key.to_ascii_lowercase());
            }
            if reserved::is_key(key) {
                self.findings.error(path, format_args!("{key:?} holds the state of a controller"));
            } else if are_labels && self.selected_by.contains(key.as_str()) {
                self.findings.error(path, format_args!("{key:?} is a key of the marker's own selector"));
            }
            self.findings.errors.len() == errors_before
        });
        entries
    }
}
