use crate::metrics::METRICS;
use crate::{Request, Verdict};

pub(super) const LABEL: &str = "policy.kruise.io/delete-protection";

/// The refusal, if the workload's label forbids deleting it.
pub(super) fn refusal(request: &Request) -> Option<Verdict> {
    let workload = request.old_object.as_ref().filter(|_| !request.is_terminating())?;
    let policy = workload["metadata"]["labels"][LABEL].as_str()?;
    let remedy = match policy {
        "Always" => "remove the label first",
        "Cascading" if workload["spec"]["replicas"] != 0 => "scale it to 0 or remove the label first",
        _ => return None,
    };
    // The request has no name when a whole collection is deleted.
    let (kind, name) = (request.kind(), workload["metadata"]["name"].as_str().unwrap_or_default());
    if !request.dry_run {
        let series = format!("{kind}_{}_{name}", request.namespace);
        METRICS.protected_deletions.with_label_values(&[&series, request.username()]).inc();
    }
    let message = format!("{kind} {name:?} is protected by the label {LABEL}={policy}: {remedy}");
    tracing::info!(
        kind,
        namespace = request.namespace,
        name,
        user = request.username(),
        "refused a deletion"
    );
    Some(Verdict::Refuse { code: 403, reason: "Forbidden", message })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::review::tests::request;

    fn is_refused(policy: &str, replicas: u32, deletion_timestamp: Option<&str>) -> bool {
        let metadata = json!({ "labels": { LABEL: policy }, "deletionTimestamp": deletion_timestamp });
        let workload = json!({ "metadata": metadata, "spec": { "replicas": replicas } });
        refusal(&request("DELETE", Value::Null, workload)).is_some()
    }

    #[test]
    fn always_protects_until_deletion_has_begun() {
        assert!(is_refused("Always", 0, None));
        assert!(!is_refused("Always", 0, Some("2030-01-01T00:00:00Z")));
    }

    #[test]
    fn cascading_protects_only_while_there_are_replicas() {
        assert!(is_refused("Cascading", 1, None));
        assert!(!is_refused("Cascading", 0, None));
    }
}
