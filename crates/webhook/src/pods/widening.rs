//! Puts an object's pods under their hooks before the object is admitted.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use http::Method;
use kube::Client;
use refit_api::{Findings, Kind};
use refit_cache::transport;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{ANNOTATION, CallOrder, Cover, CoverageRecord, Covers, PodHook};
use crate::registration::configuration_url;
use crate::{AdmissionPhase, Checks, Request, Verdict};

/// An API server acts on a configuration a few milliseconds after it has stored it.
const TAKES_EFFECT: Duration = Duration::from_millis(50);

pub(super) struct Widening<K, C> {
    client: Client,
    own: C,
    hooks: Vec<PodHook>,
    covers: Covers<K>,
    order: Arc<CallOrder>,
    /// Objects that are applied together take turns instead of conflicting.
    turn: Mutex<()>,
}

impl<K: Kind, C: Checks> Checks for Widening<K, C> {
    async fn mutate(&self, request: &Request, object: &mut Value) -> anyhow::Result<()> {
        self.own.mutate(request, object).await
    }

    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        self.own.validate(request).await
    }

    fn judge_deletion(&self, request: &Request) -> Verdict {
        self.own.judge_deletion(request)
    }

    async fn prepare(&self, request: &Request) -> anyhow::Result<()> {
        self.own.prepare(request).await?;
        let Ok(spec) = K::resolve(&K::convert(request.object.clone(), K::STORED_VERSION)?) else {
            return Ok(());
        };
        let turn = self.turn.lock().await;
        let widen = |phase| self.widen(phase, &request.namespace, &spec);
        let written = futures::try_join!(widen(AdmissionPhase::Mutating), widen(AdmissionPhase::Validating))
            .context("cannot put its pods under Refit's webhooks")?;
        drop(turn);
        if written != (false, false) {
            tokio::time::sleep(TAKES_EFFECT).await;
        }
        Ok(())
    }
}

impl<K: Kind, C> Widening<K, C> {
    pub(super) fn new(
        client: Client,
        own: C,
        hooks: Vec<PodHook>,
        covers: Covers<K>,
        order: Arc<CallOrder>,
    ) -> Self {
        Self { client, own, hooks, covers, order, turn: Mutex::default() }
    }

    /// Adds the object's pods to the hooks of one phase, and returns whether that took a write.
    async fn widen(&self, phase: AdmissionPhase, namespace: &str, spec: &K) -> anyhow::Result<bool> {
        let hooks = self.hooks.iter().filter(|hook| hook.base.phase == phase);
        let needs = hooks.map(|hook| (hook, (self.covers)(namespace, spec, hook)));
        let needs: Vec<_> = needs.filter(|(_, covers)| !covers.is_empty()).collect();
        if needs.is_empty() {
            return Ok(false);
        }
        let url = configuration_url(phase);
        loop {
            let configuration = serde_json::from_str(&transport::get(&self.client, &url).await?.success()?)?;
            let Some(patch) = widened(&configuration, &needs, &self.order)? else { return Ok(false) };
            let body = patch.to_string().into_bytes();
            let reply =
                transport::send(&self.client, Method::PATCH, &url, "application/merge-patch+json", body)
                    .await?;
            if reply.code != 409 {
                return reply.success().map(|_| true);
            }
        }
    }
}

/// Returns the conditional patch, if a patch is needed. The patch leaves all other entries alone, and takes the
/// endpoint from them, since this replica does not choose the endpoint.
pub(super) fn widened(
    configuration: &Value,
    needs: &[(&PodHook, Vec<Cover>)],
    order: &CallOrder,
) -> anyhow::Result<Option<Value>> {
    let stored = CoverageRecord::of(configuration);
    let mut record = stored.clone();
    let mut webhooks = configuration["webhooks"].as_array().cloned().unwrap_or_default();
    let Some(endpoint) = webhooks.first().map(|webhook| webhook["clientConfig"].clone()) else {
        bail!("they are not registered yet");
    };
    let timeout = webhooks[0]["timeoutSeconds"].as_u64().unwrap_or(30);
    let count = webhooks.len();
    for (hook, covers) in needs {
        let coverage = record.0.entry(hook.base.name.clone()).or_default();
        covers.iter().for_each(|cover| coverage.widen(&hook.discernible(cover.clone())));
        let webhook =
            hook.entry(&coverage.in_force()).to_webhook(with_path(&endpoint, &hook.base.path), timeout);
        match webhooks.iter_mut().find(|known| known["name"] == hook.base.name) {
            Some(known) => *known = webhook,
            None => webhooks.push(webhook),
        }
    }
    order.sort(&mut webhooks);
    let resource_version = &configuration["metadata"]["resourceVersion"];
    let metadata =
        json!({ "resourceVersion": resource_version, "annotations": { ANNOTATION: record.to_patch() } });
    Ok((record != stored || webhooks.len() != count)
        .then(|| json!({ "metadata": metadata, "webhooks": webhooks })))
}

fn with_path(client_config: &Value, path: &str) -> Value {
    let mut changed = client_config.clone();
    if let Some((origin, _)) = client_config["url"].as_str().and_then(|url| url.rsplit_once('/')) {
        changed["url"] = format!("{origin}{path}").into();
    } else if client_config["service"].is_object() {
        changed["service"]["path"] = path.into();
    }
    changed
}
