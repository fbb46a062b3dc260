//! Refuses checks that could not run.

use refit_api::Findings;
use refit_api::json::items;
use refit_rollout::QueryTemplate;
use refit_webhook::{Checks, Request};
use serde_json::Value;

/// The admission of one kind of policy.
pub(crate) struct CheckAdmission {
    /// Why this manager runs no check of such a policy.
    pub(crate) obstacle: Option<&'static str>,
}

impl Checks for CheckAdmission {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        Ok(self.judge(&request.object, request.old_object.as_ref()))
    }
}

impl CheckAdmission {
    fn judge(&self, policy: &Value, old: Option<&Value>) -> Findings {
        let (mut findings, checks) = (Findings::default(), items(&policy["spec"]["checks"]));
        let stored = old.map_or(&[][..], |old| items(&old["spec"]["checks"]));
        for (index, check) in checks.iter().enumerate().filter(|(_, check)| !stored.contains(check)) {
            if let Err(fault) = QueryTemplate::parse(check["query"].as_str().unwrap_or_default()) {
                findings.error(format_args!("spec.checks[{index}].query"), fault);
            }
        }
        match self.obstacle.filter(|_| !checks.is_empty()) {
            // Checks that are stored already must not block other edits.
            Some(obstacle) if checks.iter().all(|check| stored.contains(check)) => {
                findings.warn("spec.checks", format_args!("these hold every rollout: {obstacle}"))
            }
            Some(obstacle) => findings.error("spec.checks", format_args!("cannot run: {obstacle}")),
            None => {}
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn checks_that_cannot_run_are_refused_unless_they_are_stored_already() {
        let policy = |queries: &[&str]| json!({"spec": {"checks": queries.iter().map(|it| json!({"query": it})).collect::<Value>()}});
        let judged = |obstacle, new: &[&str], old: &[&str]| {
            let findings = CheckAdmission { obstacle }.judge(&policy(new), Some(&policy(old)));
            (findings.errors.iter().map(ToString::to_string).collect::<String>(), findings.warnings.len())
        };
        assert_eq!(judged(None, &["up"], &[]), (String::new(), 0));
        assert!(judged(None, &["up", "'$workload'"], &[]).0.starts_with("spec.checks[1].query: "));
        assert_eq!(judged(Some("no URL"), &["up"], &[]).0, "spec.checks: cannot run: no URL");
        assert_eq!(judged(Some("no URL"), &["up"], &["up", "down"]), (String::new(), 1));
        assert_eq!(judged(Some("no URL"), &[], &["up"]), (String::new(), 0));
    }
}
