//! Checks that the author could add the containers without Refit, and has the API server judge them.

use std::collections::BTreeSet;

use anyhow::Result;
use refit_api::ephemeraljob::{CONTAINERS_PATH, EphemeralJob};
use refit_api::json::{items, take};
use refit_api::{Findings, Kind};
use refit_runtime::Context;
use refit_webhook::{Access, Author, Checks, Request, check_templates};
use serde_json::{Value, json};

pub(crate) struct EphemeralJobChecks(pub(crate) Context);

impl Checks for EphemeralJobChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        if !request.changes("/spec") {
            return Ok(Findings::default());
        }
        let (client, settings) = (&self.0.client, &self.0.settings);
        let namespace = Some(&*request.namespace);
        let access = Access { verb: "patch", group: "", resource: "pods/ephemeralcontainers", namespace };
        let findings = Author::of(client, request).require("spec", &[access]).await?;
        match EphemeralJob::resolve(&request.object) {
            Ok(job) if findings.errors.is_empty() && request.changes("/spec/template") => {
                Ok(rerooted(check_templates(client, &settings.namespace, &stand_in(job.containers)).await?))
            }
            _ => Ok(findings),
        }
    }
}

/// Returns a spec whose pod template has the job's containers as regular ones, since a template cannot have ephemeral
/// containers. It has every volume that they name, because only each target can tell whether those exist.
fn stand_in(mut containers: Vec<Value>) -> Value {
    containers.iter_mut().for_each(|container| drop(take(container, "targetContainerName")));
    let uses = |list| containers.iter().flat_map(move |container| items(&container[list]));
    let names: BTreeSet<_> =
        uses("volumeMounts").chain(uses("volumeDevices")).filter_map(|it| it["name"].as_str()).collect();
    let volume = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": "stand-in"}});
    let volumes: Vec<_> = names.into_iter().map(volume).collect();
    json!({"template": {"spec": {"containers": containers, "volumes": volumes}}})
}

fn rerooted(mut findings: Findings) -> Findings {
    // A volume name that is not valid is reported at its mount too.
    findings.errors.retain(|error| !error.path.starts_with("spec.template.spec.volumes"));
    let paths = findings.errors.iter_mut().map(|error| &mut error.path);
    for text in paths.chain(&mut findings.warnings) {
        *text = text.replacen("spec.template.spec.containers", CONTAINERS_PATH, 1);
    }
    findings
}
