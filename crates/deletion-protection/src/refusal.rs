//! Decides one deletion.

use anyhow::Result;
use kube::Client;
use refit_api::protection::{LABEL, Policy};
use refit_api::{Gate, Gates};
use refit_webhook::{Request, Verdict};

use crate::kinds::ProtectedKind;
use crate::{dependents, metrics};

/// Every refusal begins with this. Clients of OpenKruise look for it.
pub(crate) const FORBIDDEN: &str = "forbidden by ResourcesProtectionDeletion";

pub(crate) async fn judge(client: &Client, gates: Gates, request: &Request) -> Result<Verdict> {
    let (Some(protected), Some(object)) = (ProtectedKind::of(request), &request.old_object) else {
        return Ok(Verdict::Allow);
    };
    let policy = object["metadata"]["labels"][LABEL].as_str().and_then(Policy::parse);
    let is_enforced = gates.is_on(Gate::ResourcesDeletionProtection) && !request.is_terminating();
    let Some(policy) = policy.filter(|_| is_enforced) else { return Ok(Verdict::Allow) };
    let remedy = match policy {
        Policy::Always => "remove the label first".to_owned(),
        Policy::Cascading => match dependents::obstacle(client, gates, protected.dependents, object).await? {
            Some(remedy) => format!("{remedy} or remove the label first"),
            None => return Ok(Verdict::Allow),
        },
    };
    // The request has no name when a whole collection is deleted.
    let (kind, name) = (protected.kind, object["metadata"]["name"].as_str().unwrap_or_default());
    if !request.dry_run {
        let (namespace, user) = (&request.namespace, request.username());
        metrics::count_refusal(protected, namespace, name, user);
        tracing::info!(kind, namespace, name, user, "refused a deletion");
    }
    let message = format!("{FORBIDDEN}: {kind} {name:?} has the label {LABEL}={}; {remedy}", policy.as_str());
    Ok(Verdict::Refuse { code: 403, reason: "Forbidden", message })
}
