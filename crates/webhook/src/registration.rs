//! What the API server is told: the two webhook configurations, and where CRDs are converted.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::{Value, json};

use crate::pods::{self, CoverageRecord, Narrower};
use crate::{AdmissionPhase, WebhookOptions, Webhooks, conversion};

/// The API server calls mutating configurations in order of name. This name sorts where OpenKruise's did, so other
/// projects' injectors still run before or after Refit as they did before a takeover.
const MUTATING: &str = "kruise-mutating-webhook-configuration-refit";

const CONFIGURATIONS: [(AdmissionPhase, &str, &str); 2] = [
    (AdmissionPhase::Mutating, "MutatingWebhookConfiguration", MUTATING),
    (AdmissionPhase::Validating, "ValidatingWebhookConfiguration", "refit-validating-webhook-configuration"),
];

/// Returns the configurations as they are installed. They have no `webhooks` key, so applying them again undoes
/// nothing.
pub fn empty_configurations() -> [Value; 2] {
    [AdmissionPhase::Mutating, AdmissionPhase::Validating].map(empty_configuration)
}

pub(crate) fn empty_configuration(phase: AdmissionPhase) -> Value {
    let (_, kind, name) = CONFIGURATIONS[phase as usize];
    json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name } })
}

pub(crate) fn configuration_name(phase: AdmissionPhase) -> &'static str {
    CONFIGURATIONS[phase as usize].2
}

/// The URL path of the configuration that holds the entries of this phase.
pub fn configuration_url(phase: AdmissionPhase) -> String {
    let (_, kind, name) = CONFIGURATIONS[phase as usize];
    format!("{}/{name}", collection_of(kind))
}

fn collection_of(kind: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase())
}

/// An object with a part that Refit fills in. The installation creates it.
#[derive(Clone)]
pub(crate) struct RegistrationTarget {
    pub(crate) collection: String,
    pub(crate) name: String,
    /// The phase is `None` for a CRD.
    phase: Option<AdmissionPhase>,
}

/// A target's part, as read.
#[derive(Clone)]
pub(crate) struct Registered {
    target: RegistrationTarget,
    resource_version: Value,
    part: Value,
    covered: CoverageRecord,
}

impl RegistrationTarget {
    pub(crate) fn all(webhooks: &Webhooks) -> Vec<Self> {
        let configurations = CONFIGURATIONS.map(|(phase, kind, name)| Self {
            collection: collection_of(kind),
            name: name.to_owned(),
            phase: Some(phase),
        });
        let crds = webhooks.converters.iter().map(|converter| Self {
            collection: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".to_owned(),
            name: converter.crd.clone(),
            phase: None,
        });
        configurations.into_iter().chain(crds).collect()
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.phase.is_none()
    }

    fn url(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    /// Returns `None` for a CRD that is absent or not converted by a webhook.
    pub(crate) async fn read(&self, client: &Client) -> anyhow::Result<Option<Registered>> {
        match client.request(http::Request::get(self.url()).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => match self.phase {
                Some(_) => anyhow::bail!("{} is not installed: apply deploy/webhooks.yaml", self.name),
                None => Ok(None),
            },
            object => Ok(self.part_of(&object.with_context(|| format!("cannot read {}", self.name))?)),
        }
    }

    fn part_of(&self, object: &Value) -> Option<Registered> {
        let part = match self.phase {
            Some(_) => object.get("webhooks").cloned().unwrap_or(json!([])),
            None => object.pointer("/spec/conversion/webhook/clientConfig")?.clone(),
        };
        let resource_version = object["metadata"]["resourceVersion"].clone();
        Some(Registered { target: self.clone(), resource_version, part, covered: CoverageRecord::of(object) })
    }

    fn patch(&self, mut part: Value) -> Value {
        if self.phase.is_some() {
            return json!({ "webhooks": part });
        }
        // A merge patch removes only what it sets to null.
        let unused = if part.get("url").is_some() { "service" } else { "url" };
        part[unused] = Value::Null;
        json!({ "spec": { "conversion": { "webhook": { "clientConfig": part } } } })
    }
}

/// Where the API server sends requests, and whom it trusts there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    /// The origin is `None` for a Service.
    pub(crate) origin: Option<String>,
    /// The trusted authorities' certificates, as PEM.
    pub(crate) authorities: String,
}

impl Endpoint {
    /// Returns the different endpoints that are registered, or `None` if a part has no endpoint.
    pub(crate) fn all_in(registered: &[Registered]) -> Option<Vec<Self>> {
        let endpoints = registered
            .iter()
            .flat_map(|registered| match &registered.part {
                Value::Array(webhooks) => webhooks.iter().map(|webhook| &webhook["clientConfig"]).collect(),
                client_config => vec![client_config],
            })
            .map(Self::parse);
        let mut endpoints: Vec<_> = endpoints.collect::<Option<_>>()?;
        endpoints.sort();
        endpoints.dedup();
        (!endpoints.is_empty()).then_some(endpoints)
    }

    fn parse(client_config: &Value) -> Option<Self> {
        let authorities = BASE64_STANDARD.decode(client_config["caBundle"].as_str()?).ok()?;
        let origin = client_config["url"].as_str().and_then(|url| Some(url.rsplit_once('/')?.0.to_owned()));
        Some(Self { origin, authorities: String::from_utf8(authorities).ok()? })
    }
}

pub(crate) struct Registrar {
    client: Client,
    options: WebhookOptions,
    /// This holds, for each target, what was last written and what the server stored. Old servers drop fields, and some
    /// providers add selectors; neither is an edit to repair.
    written: HashMap<String, (Value, Value)>,
    pub(crate) narrower: Narrower,
}

impl Registrar {
    pub(crate) fn new(client: Client, options: WebhookOptions) -> Self {
        Self { client, options, written: HashMap::new(), narrower: Narrower::default() }
    }

    /// Points everything at this replica, writing only what differs.
    pub(crate) async fn register(
        &mut self,
        registered: Vec<Registered>,
        webhooks: &Webhooks,
        authorities: &str,
        is_leader: bool,
    ) -> anyhow::Result<()> {
        let entries = webhooks.entries();
        for Registered { target, resource_version, part, covered } in registered {
            let hooks: Vec<_> =
                webhooks.narrow_hooks.iter().filter(|it| Some(it.hook.phase()) == target.phase).collect();
            let to_cover = self.narrower.next(&covered, &hooks, is_leader, Instant::now());
            let pod_entries: Vec<_> = hooks.iter().filter_map(|it| to_cover.entry(&it.hook)).collect();
            let client_config = |path: &str| client_config(&self.options, path, authorities);
            let mut wanted: Value = match target.phase {
                Some(phase) => (entries.iter().filter(|entry| entry.phase == phase).chain(&pod_entries))
                    .map(|entry| entry.to_webhook(client_config(&entry.path), self.options.timeout_seconds))
                    .collect(),
                None => client_config(conversion::PATH),
            };
            if let Value::Array(wanted) = &mut wanted {
                webhooks.call_order.sort(wanted);
            }
            let written = self.written.get(&target.name);
            let is_current =
                part == wanted || written.is_some_and(|(sent, stored)| *sent == wanted && *stored == part);
            if is_current && to_cover == covered {
                continue;
            }
            let mut patch = target.patch(wanted.clone());
            patch["metadata"] = json!({ "resourceVersion": resource_version });
            if to_cover != covered {
                patch["metadata"]["annotations"] = json!({ pods::ANNOTATION: to_cover.to_patch() });
            }
            let request = http::Request::patch(target.url())
                .header(CONTENT_TYPE, "application/merge-patch+json")
                .body(patch.to_string().into_bytes())?;
            let object = self
                .client
                .request(request)
                .await
                .with_context(|| format!("cannot update {}", target.name))?;
            tracing::info!(name = target.name, "registered the webhooks");
            self.written.extend(target.part_of(&object).map(|stored| (target.name, (wanted, stored.part))));
        }
        Ok(())
    }
}

fn client_config(options: &WebhookOptions, path: &str, authorities: &str) -> Value {
    let ca_bundle = BASE64_STANDARD.encode(authorities);
    match options.origin() {
        Some(origin) => json!({ "caBundle": ca_bundle, "url": format!("{origin}{path}") }),
        None => json!({
            "caBundle": ca_bundle,
            "service": { "namespace": options.namespace, "name": options.service, "path": path, "port": 443 },
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::options;

    fn crd_converted_at(env: &[(&str, &str)]) -> Registered {
        let target = RegistrationTarget { collection: String::new(), name: String::new(), phase: None };
        target.part_of(&target.patch(client_config(&options(env).unwrap(), "/convert", "pem"))).unwrap()
    }

    #[test]
    fn each_registered_endpoint_is_found_once() {
        let url = [("WEBHOOK_HOST", "::1")];
        let endpoint =
            |origin: Option<&str>| Endpoint { origin: origin.map(Into::into), authorities: "pem".into() };
        let half_moved = [crd_converted_at(&url), crd_converted_at(&[]), crd_converted_at(&url)];
        assert_eq!(
            Endpoint::all_in(&half_moved),
            Some(vec![endpoint(None), endpoint(Some("https://[::1]:9876"))])
        );
        assert_eq!(Endpoint::all_in(&[]), None);
    }
}
