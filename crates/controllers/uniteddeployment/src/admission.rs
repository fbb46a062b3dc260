//! The checks on a UnitedDeployment that need the cluster: each subset's workload must be acceptable.

mod native;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use refit_api::cloneset::CloneSet;
use refit_api::statefulset::StatefulSet;
use refit_api::uniteddeployment::{Subset, SubsetSettings, UnitedDeployment, WorkloadKind};
use refit_api::{FieldError, Findings, Kind};
use refit_runtime::Context;
use refit_webhook::{Checks, Request, Webhooks, check_templates};
use serde_json::{Value, json};

use crate::workload::why_unserved;

const TEMPLATE: &str = "spec.template";
const DRY_RUNS_AT_ONCE: usize = 8;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_workload::<UnitedDeployment>(context, SubsetChecks { context: context.clone() });
}

struct SubsetChecks {
    context: Context,
}

impl Checks for SubsetChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        let mut findings = Findings::default();
        let Ok(new) = UnitedDeployment::resolve(&request.object) else { return Ok(findings) };
        let old = request.old_object.as_ref().and_then(|old| UnitedDeployment::resolve(old).ok());
        let old = old.as_ref().filter(|old| old.kind == new.kind);
        let is_new_template = old.is_none_or(|old| old.template != new.template);
        let patch_before =
            |subset: &Subset| Some(&old?.subsets.iter().find(|before| before.name == subset.name)?.patch);
        // The other subsets need no dry run: they get the bare template, or keep the workload that they have.
        let is_to_be_tried = |subset: &Subset| {
            *patch_before(subset).unwrap_or(&Value::Null) != subset.patch
                || (is_new_template && !subset.patch.is_null())
        };
        let tried: Vec<_> = new.subsets.iter().enumerate().filter(|(_, it)| is_to_be_tried(it)).collect();
        if request.is_terminating() || (!is_new_template && tried.is_empty()) {
            return Ok(findings);
        }
        findings.warnings.extend(why_unserved(new.kind, &self.context.cache));

        let before = |patch: Option<&Value>| patched(old?, patch?);
        let mut bare = self.validate_subset(&new, &Value::Null, before(Some(&Value::Null))).await?;
        let results: Vec<_> = tried
            .iter()
            .map(|(_, it)| self.validate_subset(&new, &it.patch, before(patch_before(it))))
            .collect();
        let results: Vec<_> = stream::iter(results).buffered(DRY_RUNS_AT_ONCE).try_collect().await?;
        for ((index, _), result) in tried.iter().zip(&results) {
            let patch = format!("spec.topology.subsets[{index}].patch");
            for error in result.errors.iter().filter(|error| !has_like(&bare, error)) {
                let field = error.path.strip_prefix(TEMPLATE).unwrap_or_default();
                findings.error(format_args!("{patch}{field}"), &error.message);
            }
            let warnings = result.warnings.iter().filter(|warning| !bare.warnings.contains(warning));
            findings.warnings.extend(warnings.map(|warning| warning.replacen(TEMPLATE, &patch, 1)));
        }
        if is_new_template {
            // A template may leave out what every subset's patch supplies.
            if !tried.is_empty() && tried.len() == new.subsets.len() {
                bare.errors.retain(|error| results.iter().any(|result| has_like(result, error)));
            }
            native::check(&self.context, &new, &mut bare).await?;
            let root = format!("{TEMPLATE}.{}.spec", new.kind.field());
            let reroot = |text: &str| text.replacen("spec", &root, 1);
            bare.errors.iter().for_each(|error| findings.error(reroot(&error.path), &error.message));
            findings.warnings.extend(bare.warnings.iter().map(|warning| reroot(warning)));
        }
        Ok(findings)
    }
}

impl SubsetChecks {
    /// Validates the pods that a subset with this patch gets, by a dry run and by the rules of the workload's kind.
    async fn validate_subset(
        &self,
        united: &UnitedDeployment,
        patch: &Value,
        old: Option<Value>,
    ) -> Result<Findings> {
        let Some(workload) = patched(united, patch) else { return Ok(Findings::default()) };
        let (client, gates) = (&self.context.client, &self.context.gates);
        let mut findings =
            check_templates(client, &self.context.settings.namespace, &workload["spec"]).await?;
        let of_kind = match united.kind {
            WorkloadKind::CloneSet => CloneSet::validate(&workload, old.as_ref(), gates),
            WorkloadKind::AdvancedStatefulSet => StatefulSet::validate(&workload, old.as_ref(), gates),
            // The native kinds have no rule for pods that a plain CloneSet lacks.
            WorkloadKind::StatefulSet | WorkloadKind::Deployment => {
                let spec = json!({"selector": united.selector, "template": workload["spec"]["template"]});
                CloneSet::validate(&json!({"spec": spec}), None, gates)
            }
        };
        findings.errors.extend(of_kind.errors.into_iter().filter(|error| error.path.starts_with(TEMPLATE)));
        Ok(findings)
    }
}

/// The workload of a subset that has only this patch.
fn patched(united: &UnitedDeployment, patch: &Value) -> Option<Value> {
    let subset = Subset { name: "subset".into(), patch: patch.clone(), ..Subset::default() };
    united.render(&subset, SubsetSettings { replicas: 1, ..SubsetSettings::default() }).ok()
}

/// Returns whether `findings` has the same error. Indexes in paths are ignored, since a patch can reorder lists.
fn has_like(findings: &Findings, error: &FieldError) -> bool {
    let outline = |path: &str| path.replace(|letter: char| letter.is_ascii_digit(), "");
    findings.errors.iter().any(|it| it.message == error.message && outline(&it.path) == outline(&error.path))
}
