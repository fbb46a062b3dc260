//! One webhook of a webhook configuration.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};

/// The configuration that an entry belongs to. The API server calls mutating webhooks first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AdmissionPhase {
    Mutating,
    Validating,
}

/// One webhook in a configuration: which requests the API server sends to which path.
#[derive(Clone, Debug)]
pub struct Entry {
    pub phase: AdmissionPhase,
    /// A domain name of at least three parts, unique within its phase.
    pub name: String,
    pub path: String,
    pub rules: Vec<RuleWithOperations>,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
    /// Admit requests while no manager answers.
    pub ignore_failure: bool,
    /// The handler writes to the cluster, except on a dry run.
    pub has_side_effects: bool,
}

impl Entry {
    /// An entry that fails closed and as yet matches nothing.
    pub fn new(phase: AdmissionPhase, name: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            phase,
            name: name.into(),
            path: path.into(),
            rules: Vec::new(),
            namespace_selector: LabelSelector::default(),
            object_selector: LabelSelector::default(),
            match_conditions: Vec::new(),
            ignore_failure: false,
            has_side_effects: false,
        }
    }

    /// Adds a rule that sends these operations on a resource.
    pub fn on(mut self, operations: &[&str], group: &str, versions: &[&str], resource: &str) -> Self {
        let list = |items: &[&str]| Some(items.iter().map(ToString::to_string).collect());
        self.rules.push(RuleWithOperations {
            operations: list(operations),
            api_groups: list(&[group]),
            api_versions: list(versions),
            resources: list(&[resource]),
            scope: Some("*".to_owned()),
        });
        self
    }

    /// Narrows the entry to the objects that have this label.
    pub fn only_with_label(mut self, key: &str) -> Self {
        let exists = LabelSelectorRequirement { key: key.into(), operator: "Exists".into(), values: None };
        self.object_selector.match_expressions.get_or_insert_default().push(exists);
        self
    }

    /// The API server gives a whole request 34 seconds, so entries that fail open must all give up within that time if
    /// packets are dropped. It calls the mutating entries in turn, and then the validating ones at once.
    fn longest_timeout_seconds(&self) -> u64 {
        match self.phase {
            _ if !self.ignore_failure => u64::MAX,
            AdmissionPhase::Mutating => 5,
            AdmissionPhase::Validating => 10,
        }
    }

    /// Spells out every default, so that the result equals what the API server stores.
    pub(crate) fn to_webhook(&self, client_config: Value, timeout_seconds: u64) -> Value {
        let mut webhook = json!({
            "name": self.name,
            "clientConfig": client_config,
            "rules": self.rules,
            "namespaceSelector": self.namespace_selector,
            "objectSelector": self.object_selector,
            "matchPolicy": "Equivalent",
            "failurePolicy": if self.ignore_failure { "Ignore" } else { "Fail" },
            "sideEffects": if self.has_side_effects { "NoneOnDryRun" } else { "None" },
            "timeoutSeconds": timeout_seconds.min(self.longest_timeout_seconds()),
            "admissionReviewVersions": ["v1", "v1beta1"],
        });
        if self.phase == AdmissionPhase::Mutating {
            webhook["reinvocationPolicy"] = "Never".into();
        }
        if !self.match_conditions.is_empty() {
            webhook["matchConditions"] = json!(self.match_conditions);
        }
        webhook
    }
}

#[cfg(test)]
mod tests {
    use super::AdmissionPhase::{Mutating, Validating};
    use super::*;

    #[test]
    fn only_an_entry_that_fails_open_gives_up_early() {
        let timeout = |(phase, ignore_failure, configured)| {
            let entry = Entry { ignore_failure, ..Entry::new(phase, "a.refit.dev", "/a") };
            entry.to_webhook(Value::Null, configured)["timeoutSeconds"].take()
        };
        let entries =
            [(Mutating, false, 30), (Mutating, true, 30), (Validating, true, 30), (Mutating, true, 2)];
        assert_eq!(entries.map(timeout), [30, 5, 10, 2]);
    }
}
