//! Kubernetes' rules for node selector terms and tolerations.

use super::wire::{PreferredTerm, Requirement, Term, Toleration};
use crate::Findings;

impl Term {
    pub(super) fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub(crate) fn validate(&self, path: &str, findings: &mut Findings) {
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            requirement.validate_on_label(&format!("{path}.matchExpressions[{index}]"), findings);
        }
        for (index, requirement) in self.match_fields.iter().enumerate() {
            requirement.validate_on_field(&format!("{path}.matchFields[{index}]"), findings);
        }
    }
}

impl Requirement {
    fn validate_on_label(&self, path: &str, findings: &mut Findings) {
        findings.label_key(format_args!("{path}.key"), &self.key);
        let values = format!("{path}.values");
        match (self.operator.as_str(), self.values.as_slice()) {
            ("In" | "NotIn", []) => findings.error(values, "must list a value for In and NotIn"),
            ("In" | "NotIn", listed) => listed.iter().for_each(|value| findings.label_value(&values, value)),
            ("Exists" | "DoesNotExist", []) => {}
            ("Exists" | "DoesNotExist", _) => findings.error(values, "must be empty for this operator"),
            ("Gt" | "Lt", [bound]) if bound.parse::<i64>().is_ok() => {}
            ("Gt" | "Lt", _) => findings.error(values, "must be one integer for Gt and Lt"),
            _ => findings
                .error(format_args!("{path}.operator"), "must be In, NotIn, Exists, DoesNotExist, Gt or Lt"),
        }
    }

    fn validate_on_field(&self, path: &str, findings: &mut Findings) {
        if self.key != "metadata.name" {
            findings.error(format_args!("{path}.key"), "must be metadata.name");
        }
        if !["In", "NotIn"].contains(&self.operator.as_str()) {
            findings.error(format_args!("{path}.operator"), "must be In or NotIn");
        }
        if !matches!(self.values.as_slice(), [name] if crate::names::is_dns_subdomain(name)) {
            findings.error(format_args!("{path}.values"), "must be the name of one node");
        }
    }
}

impl PreferredTerm {
    pub(super) fn validate(&self, path: &str, findings: &mut Findings) {
        if !(1..=100).contains(&i64::from(self.weight)) {
            findings.error(format_args!("{path}.weight"), "must be from 1 to 100");
        }
        self.preference.validate(&format!("{path}.preference"), findings);
    }
}

impl Toleration {
    pub(crate) fn validate(&self, path: &str, findings: &mut Findings) {
        let at = |field: &str| format!("{path}.{field}");
        let operators = [("Equal", false), ("Exists", true)];
        let is_exists = findings.choice(at("operator"), Some(&self.operator), &operators) == Some(true);
        if !self.key.is_empty() {
            findings.label_key(at("key"), &self.key);
        } else if !is_exists {
            findings.error(at("key"), "is required unless the operator is Exists");
        }
        if is_exists && !self.value.is_empty() {
            findings.error(at("value"), "must be empty when the operator is Exists");
        } else {
            findings.label_value(at("value"), &self.value);
        }
        let effects = [("NoSchedule", false), ("PreferNoSchedule", false), ("NoExecute", true)];
        let evicts = findings.choice(at("effect"), Some(&self.effect), &effects) == Some(true);
        if self.toleration_seconds.is_some() && !evicts {
            findings.error(at("tolerationSeconds"), "needs the effect NoExecute");
        }
    }
}
