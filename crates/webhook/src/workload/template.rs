//! Has the cluster judge a workload's templates, by a dry run that creates a `PodTemplate`.
//!
//! The rules are therefore those of the cluster's own release, and neither pod admission nor a quota applies.

use std::time::Duration;

use http::header::{CONTENT_TYPE, WARNING};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use refit_api::json::{items, take};
use refit_api::{FieldError, Findings, Quantity};
use serde_json::{Value, json};

use crate::Request;

const ATTEMPTS: u32 = 4;
/// The API server puts these words before the reason why it could not decode the template.
const UNDECODABLE: &str = "cannot be handled as a PodTemplate: ";
/// The fields of `ObjectMeta`, apart from labels and annotations.
const METADATA_NOT_EMBEDDED: [&str; 14] = [
    "name",
    "generateName",
    "namespace",
    "selfLink",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "clusterName",
    "managedFields",
];

pub(crate) struct DryRunResult {
    pub(crate) refusal: Option<Status>,
    warnings: Vec<String>,
}

pub(crate) async fn dry_run(
    client: &Client,
    namespace: &str,
    labels: Value,
    template: Value,
) -> anyhow::Result<DryRunResult> {
    let metadata = json!({ "name": "refit-dry-run", "labels": labels });
    let object =
        json!({ "apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template });
    let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/podtemplates?dryRun=All"))
        .header(CONTENT_TYPE, "application/json")
        .body(Body::from(object.to_string().into_bytes()))?;
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.collect_bytes().await?;
    let warnings = head.headers.get_all(WARNING).iter();
    Ok(DryRunResult {
        warnings: warnings.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect(),
        refusal: (!head.status.is_success()).then(|| {
            let bare = || Status::failure(head.status.as_str(), "").with_code(head.status.as_u16());
            serde_json::from_slice(&body).unwrap_or_else(|_| bare())
        }),
    })
}

pub(super) async fn validate(
    client: &Client,
    namespace: &str,
    request: &Request,
) -> anyhow::Result<Findings> {
    let is_changed = request.changes("/spec/template") || request.changes("/spec/volumeClaimTemplates");
    if !is_changed || request.is_terminating() {
        return Ok(Findings::default());
    }
    check_templates(client, namespace, &request.object["spec"]).await
}

/// Returns the cluster's findings on the `template` and `volumeClaimTemplates` of `spec`, from a dry run in
/// `namespace`. Fields that the cluster does not know are among the errors; see [`FieldError::unknown_field`].
pub async fn check_templates(client: &Client, namespace: &str, spec: &Value) -> anyhow::Result<Findings> {
    Ok(check_templates_in_detail(client, namespace, spec).await?.findings)
}

/// The result of [`check_templates_in_detail`].
#[derive(Default)]
pub struct TemplateCheck {
    /// The same findings as those of [`check_templates`].
    pub findings: Findings,
    /// The error among them that names a field whose value the API server could not decode.
    pub undecodable: Option<FieldError>,
}

/// Does the same as [`check_templates`], and also tells a value of the wrong type from the other errors.
pub async fn check_templates_in_detail(
    client: &Client,
    namespace: &str,
    spec: &Value,
) -> anyhow::Result<TemplateCheck> {
    let Some(trial) = DryRunTemplate::of(spec) else { return Ok(TemplateCheck::default()) };
    let mut attempt = 1;
    loop {
        let outcome = dry_run(client, namespace, json!({}), trial.template.clone()).await;
        match outcome.and_then(|outcome| trial.check(outcome)) {
            Err(_) if attempt < ATTEMPTS => tokio::time::sleep(Duration::from_millis(200) * attempt).await,
            check => return check,
        }
        attempt += 1;
    }
}

/// The pod template, with a stand-in volume for each claim template after its own volumes. As in a real pod,
/// a claim template replaces the template's volume of the same name.
struct DryRunTemplate {
    template: Value,
    /// This says, for each volume of the dry run, where the user wrote that volume.
    origins: Vec<Origin>,
}

/// An index into the pod template's volumes, or into the claim templates.
#[derive(Clone, Copy)]
enum Origin {
    Volume(usize),
    ClaimTemplate(usize),
}

impl DryRunTemplate {
    /// Returns `None` if `spec` has no usable template, which the kind's own validation reports.
    fn of(spec: &Value) -> Option<Self> {
        let mut template = spec.get("template")?.clone();
        let volumes = template.get_mut("spec")?.as_object_mut()?.entry("volumes").or_insert(Value::Null);
        if volumes.is_null() {
            *volumes = json!([]);
        }
        let mut origins = Vec::new();
        if let Some(volumes) = volumes.as_array_mut() {
            let claims = items(&spec["volumeClaimTemplates"]);
            let is_replaced = |volume: &Value| {
                volume["name"].is_string()
                    && claims.iter().any(|claim| claim["metadata"]["name"] == volume["name"])
            };
            let own =
                std::mem::take(volumes).into_iter().enumerate().filter(|(_, volume)| !is_replaced(volume));
            let own = own.map(|(index, volume)| (Origin::Volume(index), volume));
            let stand_ins =
                claims.iter().enumerate().map(|(index, it)| (Origin::ClaimTemplate(index), stand_in(it)));
            (origins, *volumes) = own.chain(stand_ins).unzip();
        }
        Some(Self { template, origins })
    }

    fn check(&self, outcome: DryRunResult) -> anyhow::Result<TemplateCheck> {
        let error = outcome.refusal.as_ref().and_then(|status| status.message.split_once(UNDECODABLE));
        let undecodable =
            error.map(|(_, why)| self.decoding_error(why)).filter(|it| it.path != "spec.template");
        Ok(TemplateCheck { findings: self.findings(outcome)?, undecodable })
    }

    fn findings(&self, outcome: DryRunResult) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        // Other warnings are about the manager's namespace, such as its pod security level.
        let unknown = outcome.warnings.iter().filter_map(|warning| unknown_field(warning));
        findings.errors.extend(unknown.map(|path| FieldError::unknown_field(&self.reroot(path))));
        let Some(status) = outcome.refusal else { return Ok(findings) };
        let unknown_fields = findings.errors.len();
        let causes = status.details.iter().flat_map(|details| &details.causes);
        for cause in causes.filter(|cause| cause.field.starts_with("template")) {
            findings.error(self.reroot(&cause.field), &cause.message);
        }
        if let Some((_, why)) = status.message.split_once(UNDECODABLE) {
            findings.errors.push(self.decoding_error(why));
        }
        match status.code {
            _ if findings.errors.len() > unknown_fields => {}
            // A policy on the manager's namespace says nothing about the user's template.
            400 | 403 | 422 => {
                findings.warnings.push(format!("spec.template was not checked: {}", status.message))
            }
            _ => anyhow::bail!("the dry run of spec.template failed: {}", status.message),
        }
        Ok(findings)
    }

    /// The server names the field of a value with the wrong type only in its prose, and without indexes.
    fn decoding_error(&self, why: &str) -> FieldError {
        let located = why.split_once(" into Go struct field ").and_then(|(found, rest)| {
            let (field, expected) = rest.split_once(" of type ")?;
            let path = &field[field.find(".template.")? + 1..];
            Some((path, found.rsplit_once("unmarshal ")?.1, expected))
        });
        match located {
            Some((path, found, expected)) => FieldError {
                path: self.reroot(path),
                message: format!("must be of type {expected}, not {found}"),
            },
            None => match bad_quantity(&self.template, "template").filter(|_| why.contains("quantit")) {
                Some(path) => {
                    FieldError::new(self.reroot(&path), "must be a quantity, such as \"250m\" or \"1Gi\"")
                }
                None => FieldError::new("spec.template", why),
            },
        }
    }

    /// Translates a path in the `PodTemplate` to the path that the user wrote.
    fn reroot(&self, path: &str) -> String {
        match self.origin_of(path) {
            Some((Origin::Volume(index), rest)) => {
                return format!("spec.template.spec.volumes[{index}]{rest}");
            }
            Some((Origin::ClaimTemplate(index), rest)) => {
                let rest = rest.strip_prefix(".ephemeral.volumeClaimTemplate").unwrap_or(".metadata.name");
                return format!("spec.volumeClaimTemplates[{index}]{rest}");
            }
            None => {}
        }
        match path.strip_prefix("template.") {
            Some(rest) if rest.starts_with("labels") || rest.starts_with("annotations") => {
                format!("spec.template.metadata.{rest}")
            }
            _ => format!("spec.{path}"),
        }
    }

    fn origin_of<'a>(&self, path: &'a str) -> Option<(Origin, &'a str)> {
        let (index, rest) = path.strip_prefix("template.spec.volumes[")?.split_once(']')?;
        Some((*self.origins.get(index.parse::<usize>().ok()?)?, rest))
    }
}

/// An ephemeral volume embeds a PVC's spec, so the same dry run validates the claim template too.
fn stand_in(claim: &Value) -> Value {
    // Only what a PVC may have and an embedded one may not is left out, so that a misspelt field is still found.
    let mut embedded = claim.clone();
    for field in ["apiVersion", "kind", "status"] {
        take(&mut embedded, field);
    }
    if let Some(Value::Object(metadata)) = embedded.get_mut("metadata") {
        metadata.retain(|field, _| !METADATA_NOT_EMBEDDED.contains(&field.as_str()));
    }
    json!({ "name": claim["metadata"]["name"], "ephemeral": { "volumeClaimTemplate": embedded } })
}

/// Returns the path of the first malformed quantity, which the server refuses without saying where the quantity is.
fn bad_quantity(value: &Value, path: &str) -> Option<String> {
    let holds_quantities = [".limits", ".requests", ".overhead"].iter().any(|map| path.ends_with(map));
    match value {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| bad_quantity(item, &format!("{path}[{index}]")))
        }
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let path = format!("{path}.{key}");
            if holds_quantities || key == "sizeLimit" || key == "divisor" {
                return (!field.is_null() && Quantity::from_json(field).is_none()).then_some(path);
            }
            bad_quantity(field, &path)
        }),
        _ => None,
    }
}

/// Returns the path in a header such as `299 - "unknown field \"template.spec.x\""`.
fn unknown_field(warning: &str) -> Option<&str> {
    warning.split_once(r#""unknown field \""#)?.1.strip_suffix(r#"\"""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial() -> DryRunTemplate {
        let template = json!({ "spec": { "volumes": [{ "name": "own" }] } });
        let claims = json!([{ "metadata": { "name": "data" }, "spec": {} }]);
        DryRunTemplate::of(&json!({ "template": template, "volumeClaimTemplates": claims })).unwrap()
    }

    fn refused(code: u16, message: &str) -> anyhow::Result<Findings> {
        trial().findings(DryRunResult {
            refusal: Some(Status::failure(message, "").with_code(code)),
            warnings: vec![],
        })
    }

    #[test]
    fn paths_lead_to_what_the_user_wrote() {
        for (from, to) in [
            ("template.labels", "spec.template.metadata.labels"),
            ("template.spec.volumes[0].name", "spec.template.spec.volumes[0].name"),
            ("template.spec.volumes[1].name", "spec.volumeClaimTemplates[0].metadata.name"),
            (
                "template.spec.volumes[1].ephemeral.volumeClaimTemplate.spec.accessModes",
                "spec.volumeClaimTemplates[0].spec.accessModes",
            ),
        ] {
            assert_eq!(trial().reroot(from), to);
        }
    }

    #[test]
    fn a_claim_template_replaces_the_volume_of_its_name_and_later_volumes_keep_their_paths() {
        let template = json!({ "spec": { "volumes": [{ "name": "data" }, { "name": "own" }] } });
        let claims = json!([{ "metadata": { "name": "data" }, "spec": {} }]);
        let trial =
            DryRunTemplate::of(&json!({ "template": template, "volumeClaimTemplates": claims })).unwrap();
        assert_eq!(trial.template["spec"]["volumes"], json!([{ "name": "own" }, stand_in(&claims[0])]));
        assert_eq!(trial.reroot("template.spec.volumes[0].nfs"), "spec.template.spec.volumes[1].nfs");
        assert_eq!(
            trial.reroot("template.spec.volumes[1].name"),
            "spec.volumeClaimTemplates[0].metadata.name"
        );
    }

    #[test]
    fn only_warnings_about_unknown_fields_are_passed_on() {
        let warnings =
            [r#"299 - "unknown field \"template.spec.x\"""#, r#"299 - "would violate PodSecurity""#];
        let findings =
            trial().findings(DryRunResult { refusal: None, warnings: warnings.map(Into::into).into() });
        let errors = vec![FieldError::unknown_field("spec.template.spec.x")];
        assert_eq!(findings.unwrap(), Findings { errors, warnings: vec![] });
    }

    #[test]
    fn a_policy_in_the_way_warns_but_an_outage_fails() {
        let findings = refused(403, "denied by policy").unwrap();
        assert_eq!((findings.errors.len(), findings.warnings.len()), (0, 1));
        assert!(refused(503, "unavailable").is_err());
    }
}
