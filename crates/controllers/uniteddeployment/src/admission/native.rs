//! Has the API server validate the spec of a Deployment or native StatefulSet, for which the CRD has no schema.

use anyhow::Result;
use refit_api::Findings;
use refit_api::uniteddeployment::{UnitedDeployment, WorkloadKind};
use refit_runtime::Context;
use refit_webhook::check_object;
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
    let Value::Object(mut spec) = united.workload_template()["spec"].take() else { return Ok(()) };
    let labels = json!({"app": "refit-dry-run"});
    let pod = json!({"containers": [{"name": "stand-in", "image": "stand-in"}]});
    spec.insert("selector".into(), json!({"matchLabels": labels}));
    spec.insert("template".into(), json!({"metadata": {"labels": labels}, "spec": pod}));
    if united.kind.is_stateful() {
        spec.remove("volumeClaimTemplates");
    }
    let object = json!({"metadata": {"name": "refit-dry-run"}, "spec": spec});
    let found =
        check_object(&context.client, resource(united.kind), &context.settings.namespace, object).await?;
    findings.errors.extend(found.errors);
    findings.warnings.extend(found.warnings);
    Ok(())
}
