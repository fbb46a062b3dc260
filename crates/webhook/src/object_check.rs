//! Has the API server judge an object of one of its own kinds, for which a CRD has no schema.

use anyhow::{Result, bail};
use http::Method;
use kube::Client;
use kube::core::Status;
use refit_api::{FieldError, Findings};
use refit_cache::{Resource, transport};
use serde_json::{Value, json};

/// Returns the findings of a dry run that creates the object in `namespace`, with paths from the object's root.
pub async fn check_object(
    client: &Client,
    resource: Resource,
    namespace: &str,
    mut object: Value,
) -> Result<Findings> {
    (object["apiVersion"], object["kind"]) = (json!(resource.api_version()), json!(resource.kind));
    let collection = resource.collection_path(namespace);
    let mut findings = Findings::default();
    let mut refusal = refusal_of(client, &collection, &object, "Strict").await?;
    if let Some((_, fields)) =
        refusal.as_ref().and_then(|it| it.message.split_once("strict decoding error: "))
    {
        let paths = fields.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        findings.errors.extend(paths.map(FieldError::unknown_field));
        refusal = refusal_of(client, &collection, &object, "Ignore").await?;
    }
    // The name is checked last, so an object whose name is taken has passed everything else.
    let Some(status) = refusal.filter(|status| status.reason != "AlreadyExists") else { return Ok(findings) };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let is_in_object = |field: &str| field.starts_with("spec") || field.starts_with("metadata");
    let causes: Vec<_> = causes.filter(|cause| status.code == 422 && is_in_object(&cause.field)).collect();
    causes.iter().for_each(|cause| findings.error(&cause.field, &cause.message));
    match (status.code, status.message.split_once(" cannot be handled as a ")) {
        _ if !causes.is_empty() => {}
        (_, Some((_, why))) => findings.error("spec", format_args!("is not that of a {why}")),
        // A quota or a policy may have changed by the time the real object is created.
        (400 | 403 | 422, _) => findings.warnings.push(format!("spec was not checked: {}", status.message)),
        _ => bail!("the dry run of spec.template failed: {}", status.message),
    }
    Ok(findings)
}

async fn refusal_of(
    client: &Client,
    collection: &str,
    object: &Value,
    strictness: &str,
) -> Result<Option<Status>> {
    let path = format!("{collection}?dryRun=All&fieldValidation={strictness}");
    let body = object.to_string().into_bytes();
    let reply = transport::send(client, Method::POST, &path, "application/json", body).await?;
    if reply.is_success() { Ok(None) } else { Ok(Some(serde_json::from_str(&reply.body)?)) }
}
