//! Has the API server validate the spec of a Deployment or native StatefulSet, for which the CRD has no schema.

use anyhow::{Result, bail};
use http::Method;
use kube::core::Status;
use refit_api::uniteddeployment::{UnitedDeployment, WorkloadKind};
use refit_api::{FieldError, Findings};
use refit_cache::transport;
use refit_runtime::Context;
use serde_json::{Value, json};

use crate::workload::resource;

/// Adds what is wrong outside the pod and claim templates, with paths from the workload's root.
pub(super) async fn check(
    context: &Context,
    united: &UnitedDeployment,
    findings: &mut Findings,
) -> Result<()> {
    if !matches!(united.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet) {
        return Ok(());
    }
    let mut refusal = dry_run(context, united, "Strict").await?;
    if let Some((_, fields)) =
        refusal.as_ref().and_then(|it| it.message.split_once("strict decoding error: "))
    {
        let paths = fields.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        findings.errors.extend(paths.map(FieldError::unknown_field));
        refusal = dry_run(context, united, "Ignore").await?;
    }
    let Some(status) = refusal else { return Ok(()) };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let causes: Vec<_> = causes.filter(|cause| cause.field.starts_with("spec")).collect();
    causes.iter().for_each(|cause| findings.error(&cause.field, &cause.message));
    match (status.code, status.message.split_once(" cannot be handled as a ")) {
        _ if !causes.is_empty() => {}
        (_, Some((_, why))) => findings.error("spec", format_args!("is not that of a {why}")),
        // A policy on the manager's namespace says nothing about the user's template.
        (400 | 403 | 422, _) => findings.warnings.push(format!("spec was not checked: {}", status.message)),
        _ => bail!("the dry run of spec.template failed: {}", status.message),
    }
    Ok(())
}

/// Returns the API server's refusal of the workload, if it refuses it.
async fn dry_run(context: &Context, united: &UnitedDeployment, strictness: &str) -> Result<Option<Status>> {
    let Value::Object(mut spec) = united.workload_template()["spec"].take() else { return Ok(None) };
    let labels = json!({"app": "refit-dry-run"});
    let pod = json!({"containers": [{"name": "stand-in", "image": "stand-in"}]});
    spec.insert("selector".into(), json!({"matchLabels": labels}));
    spec.insert("template".into(), json!({"metadata": {"labels": labels}, "spec": pod}));
    if united.kind.is_stateful() {
        spec.remove("volumeClaimTemplates");
    }
    let resource = resource(united.kind);
    let metadata = json!({"name": "refit-dry-run"});
    let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": spec});
    let collection = resource.collection_path(&context.settings.namespace);
    let path = format!("{collection}?dryRun=All&fieldValidation={strictness}");
    let body = object.to_string().into_bytes();
    let reply = transport::send(&context.client, Method::POST, &path, "application/json", body).await?;
    if reply.is_success() { Ok(None) } else { Ok(Some(serde_json::from_str(&reply.body)?)) }
}
