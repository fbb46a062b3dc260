//! Checks that the author could write every copy without Refit, and that the API server would accept a copy.

use std::collections::BTreeSet;

use http::Method;
use refit_api::resourcedistribution::{ResourceDistribution, SourceKind, SourceObject};
use refit_api::{Findings, Kind};
use refit_cache::transport;
use refit_runtime::Context;
use refit_webhook::{Access, Author, Checks, Request, Webhooks};
use serde_json::Value;

use crate::plan::copy;

const VERBS: [&str; 3] = ["create", "update", "delete"];
/// Each listed namespace costs three access reviews, which must all end within the request.
const MAX_REVIEWED_NAMESPACES: usize = 250;

struct DistributionChecks(Context);

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_kind::<ResourceDistribution>(DistributionChecks(context.clone()));
}

impl Checks for DistributionChecks {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        if !request.changes("/spec") {
            return Ok(findings);
        }
        // Nothing is done for a spec that does not resolve, and its repair is checked again.
        let Ok(new) = ResourceDistribution::resolve(&request.object) else { return Ok(findings) };
        let old = request.old_object.as_ref().map(ResourceDistribution::resolve);
        findings = self.check_author(request, &new, old.as_ref().map(|old| old.as_ref().ok())).await?;
        if findings.errors.is_empty() && request.changes("/spec/resource") {
            self.check_copy(&new.source, &mut findings).await?;
        }
        if new.source.kind == SourceKind::Secret
            && new.targets.is_open_ended()
            && request.changes("/spec/targets")
        {
            findings.warn(
                "spec.targets",
                "whoever can create or label a namespace can draw a copy of the Secret",
            );
        }
        Ok(findings)
    }
}

impl DistributionChecks {
    /// `old` is `Some(None)` if the stored spec does not resolve, so that its copies may be anywhere.
    async fn check_author(
        &self,
        request: &Request,
        new: &ResourceDistribution,
        old: Option<Option<&ResourceDistribution>>,
    ) -> anyhow::Result<Findings> {
        let author = Author::of(&self.0.client, request);
        let resource = copy::resource(&new.source).plural;
        let needs = |namespace| VERBS.map(|verb| Access { verb, group: "", resource, namespace });
        let mut everywhere = author.require("spec.targets", &needs(None)).await?;
        // The copies in the old targets are deleted or rewritten too.
        let specs = || [Some(new), old.flatten()].into_iter().flatten();
        let reaches_unlisted = old == Some(None) || specs().any(|spec| spec.targets.is_open_ended());
        if everywhere.errors.is_empty() || reaches_unlisted {
            return Ok(everywhere);
        }
        let listed: BTreeSet<_> = specs().flat_map(|spec| &spec.targets.listed).collect();
        if listed.len() > MAX_REVIEWED_NAMESPACES {
            let limit = format!(", and without that may list at most {MAX_REVIEWED_NAMESPACES} namespaces");
            everywhere.errors.iter_mut().for_each(|error| error.message += &limit);
            return Ok(everywhere);
        }
        let needs: Vec<_> = listed.into_iter().flat_map(|name| needs(Some(name.as_str()))).collect();
        author.require("spec.targets.includedNamespaces", &needs).await
    }

    /// Makes a dry run in the manager's namespace. A quota or a policy of that namespace says nothing about the
    /// targets, so only an invalid object counts.
    async fn check_copy(&self, source: &SourceObject, findings: &mut Findings) -> anyhow::Result<()> {
        let client = &self.0.client;
        let path =
            format!("{}?dryRun=All", copy::resource(source).collection_path(client.default_namespace()));
        let body = copy::manifest(source).to_string().into_bytes();
        let reply = transport::send(client, Method::POST, &path, "application/json", body).await?;
        if reply.code == 422 {
            let status: Value = serde_json::from_str(&reply.body)?;
            for cause in refit_api::json::items(&status["details"]["causes"]) {
                if let (Some(field), Some(message)) = (cause["field"].as_str(), cause["message"].as_str()) {
                    // An error about the whole object, such as its size, has this in place of a field.
                    let field = if field == "[]" { "data" } else { field };
                    findings.error(format_args!("spec.resource.{field}"), message);
                }
            }
        }
        anyhow::ensure!(reply.code < 500 && reply.code != 429, "a dry run was answered with {}", reply.code);
        Ok(())
    }
}
