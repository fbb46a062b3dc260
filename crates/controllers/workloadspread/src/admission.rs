//! The rules for a WorkloadSpread that need a look at the cluster.

pub(crate) mod pods;
pub(crate) mod reservations;

use std::sync::Arc;

use anyhow::Result;
use refit_api::TargetRef;
use refit_api::json::items;
use refit_api::workloadspread::{SpreadSubset, WorkloadSpread};
use refit_api::{FieldError, Findings, Kind, Selector, merge};
use refit_owners::Freshness;
use refit_runtime::Context;
use refit_webhook::pods::list_live;
use refit_webhook::{Checks, Request, TemplateCheck, check_templates_in_detail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::allow_list::{AllowListCache, CONFIG_MAP, KEY};
use crate::workloads::{at_path, reference};

const TEMPLATE: &str = "spec.template";

pub(crate) struct SpreadChecks {
    pub(crate) context: Context,
    pub(crate) allow_lists: Arc<AllowListCache>,
}

impl Checks for SpreadChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        let mut findings = Findings::default();
        let Ok(spread) = WorkloadSpread::resolve(&request.object) else { return Ok(findings) };
        let old = request.old_object.as_ref().and_then(|old| WorkloadSpread::resolve(old).ok());
        if old.as_ref().is_none_or(|old| !old.target.is_same(&spread.target)) {
            self.check_target(request, &spread.target, &mut findings).await?;
        }
        let is_known = |patch: &Value| {
            old.iter().flat_map(|old| &old.subsets).any(|subset| subset.patch.as_ref() == Some(patch))
        };
        let is_new = |subset: &SpreadSubset| subset.patch.as_ref().is_some_and(|patch| !is_known(patch));
        if spread.subsets.iter().any(is_new) {
            let workload = self.workload_spec(&request.namespace, &spread.target).await?;
            for (index, subset) in spread.subsets.iter().enumerate().filter(|(_, subset)| is_new(subset)) {
                let (path, patch) = (format!("spec.subsets[{index}].patch"), subset.patch.as_ref());
                self.check_patch(workload.as_ref(), patch.unwrap_or(&Value::Null), &path, &mut findings)
                    .await?;
            }
        }
        Ok(findings)
    }
}

impl SpreadChecks {
    async fn check_target(
        &self,
        request: &Request,
        target: &TargetRef,
        findings: &mut Findings,
    ) -> Result<()> {
        if target.built_in().is_none() && !self.allow_lists.read().await?.allows(target) {
            let message = format!("this kind is not listed under {KEY} in the ConfigMap {CONFIG_MAP}");
            findings.error("spec.targetRef.kind", message);
        }
        for other in list_live::<WorkloadSpread>(&self.context, &request.namespace).await? {
            let is_other = other.meta.name != request.name && !other.meta.terminating;
            if is_other && other.spec.as_ref().is_ok_and(|other| other.target.is_same(target)) {
                let message =
                    format!("already has the WorkloadSpread {}, and can have one only", other.meta.name);
                findings.error("spec.targetRef", message);
            }
        }
        Ok(())
    }

    /// Returns the workload's spec, or `None` unless the workload exists and is known to have a pod template.
    async fn workload_spec(&self, namespace: &str, target: &TargetRef) -> Result<Option<Value>> {
        if target.built_in().is_none() {
            return Ok(None);
        }
        let mut owners = self.context.owners.reader(&namespace.into(), Freshness::Live);
        owners.decide(|owners| Ok(owners.json(&reference(target))?.map(|it| it["spec"].clone()))).await
    }

    async fn check_patch(
        &self,
        workload: Option<&Value>,
        patch: &Value,
        path: &str,
        findings: &mut Findings,
    ) -> Result<()> {
        let validate =
            |spec| check_templates_in_detail(&self.context.client, &self.context.settings.namespace, spec);
        let mut patched = workload.cloned().unwrap_or_else(|| stand_in_workload(patch));
        let parts =
            ["metadata", "spec"].into_iter().filter_map(|part| Some((part, patch.get(part)?.clone())));
        if let Err(error) = merge::strategic(&mut patched, &json!({"template": parts.collect::<Value>()})) {
            findings.error(path, error);
            return Ok(());
        }
        let TemplateCheck { findings: Findings { mut errors, warnings }, undecodable } =
            validate(&patched).await?;
        match workload {
            Some(_) if errors.is_empty() => {}
            Some(unpatched) => {
                let own = validate(unpatched).await?.findings.errors;
                errors.retain(|error| !own.iter().any(|own| own.message == error.message));
            }
            None => errors.retain(|error| {
                error.is_unknown_field()
                    || undecodable.as_ref() == Some(error)
                    || is_wrong_in_any_pod(error, &patched)
            }),
        }
        for FieldError { path: field, message } in errors {
            findings
                .error(format_args!("{path}{}", field.strip_prefix(TEMPLATE).unwrap_or_default()), message);
        }
        findings.warnings.extend(warnings.iter().map(|warning| warning.replace(TEMPLATE, path)));
        let labels = &patched["template"]["metadata"]["labels"];
        if Selector::deserialize(&patched["selector"]).is_ok_and(|it| !it.matches(|key| labels[key].as_str()))
        {
            let message =
                "would take pods out of their workload's selector, so it would create them without end";
            findings.error(format_args!("{path}.metadata.labels"), message);
        }
        Ok(())
    }
}

/// Returns a workload spec to try a patch on while the real spec is unknown.
fn stand_in_workload(patch: &Value) -> Value {
    let containers = |list: &str| -> Vec<Value> {
        let named = items(&patch["spec"][list]).iter().filter(|it| it["name"].is_string());
        named.map(|container| json!({"name": container["name"], "image": "stand-in"})).collect()
    };
    let mut regular = containers("containers");
    regular.push(json!({"name": "refit-stand-in", "image": "stand-in"}));
    json!({"template": {"spec": {"containers": regular, "initContainers": containers("initContainers")}}})
}

/// Returns whether an error of the API server is about a value that the patch gives, and not about what a real template might add.
fn is_wrong_in_any_pod(FieldError { path, message }: &FieldError, patched: &Value) -> bool {
    let dotted = path.trim_start_matches("spec.").replace('[', ".").replace(']', "");
    let is_given = at_path(patched, &dotted).is_some_and(|value| !value.is_object() && !value.is_array());
    let is_malformed = ["Invalid value", "Unsupported value"].iter().any(|kind| message.starts_with(kind));
    is_malformed && (is_given || path.starts_with("spec.template.metadata"))
}
