//! What the API server is told: the webhook entries, and the policy that needs no manager.

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use refit_api::protection::{LABEL, Policy};
use refit_webhook::{AdmissionPhase, Entry};
use serde_json::{Value, json};

use crate::kinds::{Dependents, KINDS, UNPROTECTED};
use crate::refusal::FORBIDDEN;

pub(crate) const MUTATE: &str = "/mutate-deletion";
pub(crate) const VALIDATE: &str = "/validate-deletion";
pub(crate) const WARN: &str = "/validate-protection-label";

/// The validating entry that warns of the label. It is registered whatever the gates, in one write with the others.
pub const LABEL_ENTRY: &str = "label.deletion-protection.refit.dev";
const ALWAYS_ENTRY: &str = "always.deletion-protection.refit.dev";
const CASCADING_ENTRY: &str = "cascading.deletion-protection.refit.dev";

const NOT_TERMINATING: &str = "!has(oldObject.metadata.deletionTimestamp)";
/// This expression also holds for a kind that has no such field. `dyn` spares the policy the type check against each
/// kind.
const NOT_SCALED_TO_ZERO: &str =
    "!(has(dyn(oldObject).spec) && has(dyn(oldObject).spec.replicas) && dyn(oldObject).spec.replicas == 0)";

/// The match conditions keep deletions that would pass from depending on a manager. Servers before 1.28 drop them.
pub(crate) fn deletion_entries() -> Vec<Entry> {
    let mut entries = Vec::new();
    for (phase, path) in [(AdmissionPhase::Mutating, MUTATE), (AdmissionPhase::Validating, VALIDATE)] {
        let entry = |name| Entry {
            ignore_failure: phase == AdmissionPhase::Mutating,
            ..Entry::new(phase, name, path)
        };
        entries.push(on_deletions(entry(ALWAYS_ENTRY), Policy::Always, |_| true));
        entries.push(on_deletions(entry(CASCADING_ENTRY), Policy::Cascading, |it| it != Dependents::Nothing));
    }
    entries
}

fn on_deletions(entry: Entry, policy: Policy, is_meant: fn(Dependents) -> bool) -> Entry {
    let kinds = KINDS.iter().filter(|kind| is_meant(kind.dependents));
    let mut entry = kinds.fold(entry, |entry, kind| entry.on(&["DELETE"], kind.group, &["*"], kind.plural));
    entry.object_selector.match_labels = Some([(LABEL.into(), policy.as_str().into())].into());
    entry.match_conditions.push(condition("not-terminating", NOT_TERMINATING));
    if policy == Policy::Cascading {
        entry.match_conditions.push(condition("not-scaled-to-zero", NOT_SCALED_TO_ZERO));
    }
    entry
}

/// This entry fails open, so that the label can be removed while no manager runs.
pub(crate) fn warning_entry() -> Entry {
    let entry = Entry::new(AdmissionPhase::Validating, LABEL_ENTRY, WARN);
    let resources = KINDS.iter().map(|kind| (kind.group, kind.plural)).chain(UNPROTECTED);
    let entry = resources
        .fold(entry, |entry, (group, plural)| entry.on(&["CREATE", "UPDATE"], group, &["*"], plural));
    let has_label =
        |object| format!("has({object}.metadata.labels) && '{LABEL}' in {object}.metadata.labels");
    let is_written = format!(
        "{} && !(oldObject != null && {} && oldObject.metadata.labels['{LABEL}'] == object.metadata.labels['{LABEL}'])",
        has_label("object"),
        has_label("oldObject"),
    );
    let match_conditions = vec![condition("label-is-written", &is_written)];
    Entry { ignore_failure: true, match_conditions, ..entry.only_with_label(LABEL) }
}

fn condition(name: &str, expression: &str) -> MatchCondition {
    MatchCondition { name: name.into(), expression: expression.into() }
}

/// Returns the ValidatingAdmissionPolicies and their bindings, which the chart installs where the server has that kind.
pub fn admission_policies() -> Vec<Value> {
    let always = policy(Policy::Always, |_| true, "remove the label first");
    let cascading =
        policy(Policy::Cascading, |it| it == Dependents::Replicas, "scale it to 0 or remove the label first");
    always.into_iter().chain(cascading).collect()
}

/// Refuses every request that the entry for the same kinds would send to a manager.
fn policy(policy: Policy, is_meant: fn(Dependents) -> bool, remedy: &str) -> [Value; 2] {
    let entry = on_deletions(Entry::new(AdmissionPhase::Validating, "", ""), policy, is_meant);
    let name = format!("refit-deletion-protection-{}", policy.as_str().to_lowercase());
    let object = |kind: &str, spec: Value| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec,
        })
    };
    let message = format!("{FORBIDDEN}: it has the label {LABEL}={}; {remedy}", policy.as_str());
    let rules = json!({
        "failurePolicy": "Fail",
        "matchConstraints": { "resourceRules": entry.rules, "objectSelector": entry.object_selector },
        "matchConditions": entry.match_conditions,
        "validations": [{ "expression": "false", "reason": "Forbidden", "message": message }],
    });
    [
        object("ValidatingAdmissionPolicy", rules),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({ "policyName": name, "validationActions": ["Deny"] }),
        ),
    ]
}
