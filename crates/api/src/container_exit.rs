//! Tells whether the kubelet will start a container again.

use serde_json::Value;

use crate::json::items;

/// Returns the exit code of a container that has ended and will not start again. `container` and `status` are its
/// entries in the spec and the status of `pod`.
pub fn final_exit_code(pod: &Value, container: &Value, status: &Value) -> Option<i64> {
    let code = status["state"]["terminated"]["exitCode"].as_i64()?;
    // Every action that a rule can have restarts the container.
    let matches = |rule: &Value| {
        let is_listed = items(&rule["exitCodes"]["values"]).iter().any(|value| *value == code);
        is_listed == (rule["exitCodes"]["operator"] == "In")
    };
    let policy = container.get("restartPolicy").unwrap_or(&pod["spec"]["restartPolicy"]);
    let is_final = policy == "Never" || (policy == "OnFailure" && code == 0);
    (is_final && !items(&container["restartPolicyRules"]).iter().any(matches)).then_some(code)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_containers_rules_come_before_its_own_policy_and_that_before_the_pods() {
        let rule = |operator: &str| {
            let rules = json!([{"action": "Restart", "exitCodes": {"operator": operator, "values": [42]}}]);
            json!({"restartPolicy": "Never", "restartPolicyRules": rules})
        };
        for (policy, container, code, is_final) in [
            ("Never", json!({}), 1, true),
            ("OnFailure", json!({}), 0, true),
            ("OnFailure", json!({}), 1, false),
            ("Always", json!({}), 0, false),
            ("Never", json!({"restartPolicy": "Always"}), 0, false),
            ("Always", rule("In"), 1, true),
            ("Never", rule("In"), 42, false),
            ("Never", rule("NotIn"), 1, false),
        ] {
            let (pod, status) = (
                json!({"spec": {"restartPolicy": policy}}),
                json!({"state": {"terminated": {"exitCode": code}}}),
            );
            assert_eq!(
                final_exit_code(&pod, &container, &status),
                is_final.then_some(code),
                "{policy} {container}"
            );
        }
    }
}
