//! Puts an object's pods under their hooks before the object is admitted.

use std::sync::Arc;

use anyhow::{Context, bail};
use kube::Client;
use refit_api::{Findings, Kind};
use serde_json::{Value, json};

use super::widener::{NeededCovers, Widener};
use super::{ANNOTATION, CallOrder, Cover, CoverageRecord, Covers, PodHook};
use crate::{AdmissionPhase, Checks, Request, Verdict};

pub(super) struct Widening<K, C> {
    pub(super) client: Client,
    pub(super) own: C,
    pub(super) hooks: Vec<PodHook>,
    pub(super) covers: Covers<K>,
    pub(super) order: Arc<CallOrder>,
    pub(super) widener: Arc<Widener>,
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
        let widen = |phase| {
            self.widener.widen(&self.client, &self.order, phase, self.needs(phase, &request.namespace, &spec))
        };
        futures::try_join!(widen(AdmissionPhase::Mutating), widen(AdmissionPhase::Validating))
            .context("cannot put its pods under Refit's webhooks")?;
        Ok(())
    }
}

impl<K: Kind, C> Widening<K, C> {
    fn needs(&self, phase: AdmissionPhase, namespace: &str, spec: &K) -> NeededCovers {
        let hooks = self.hooks.iter().filter(|hook| hook.base.phase == phase);
        let needs = hooks.map(|hook| (hook.clone(), (self.covers)(namespace, spec, hook)));
        needs.filter(|(_, covers)| !covers.is_empty()).collect()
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
    // Entries that fail open have less than the configured time.
    let timeout =
        webhooks.iter().filter_map(|webhook| webhook["timeoutSeconds"].as_u64()).max().unwrap_or(30);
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
