//! Empties the mutating configuration of releases that gave it another name, once the present one does its work.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use kube::Client;
use refit_api::json::items;
use refit_cache::transport;
use refit_runtime::Leadership;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{ANNOTATION, CoverageRecord, NarrowHook};
use crate::registration::configuration_url;
use crate::{AdmissionPhase, Webhooks};

/// The former name of the mutating configuration. The object is emptied and not deleted, because it belongs to an
/// installer, which would bring it back.
pub const FORMER_CONFIGURATION: &str = "refit-mutating-webhook-configuration";

/// How long API servers get to learn of the present configuration.
const TAKES_EFFECT: Duration = Duration::from_secs(3);
/// A manager of an earlier release may fill the former configuration again.
const RESYNC: Duration = Duration::from_secs(60);

enum FormerState {
    Absent,
    Empty,
    InUse,
}

/// Returns once the former configuration is gone.
pub(crate) async fn retire(client: Client, webhooks: Arc<Webhooks>, leader: Leadership) {
    loop {
        leader.held().await;
        match try_to_empty(&client, &webhooks).await {
            Ok(FormerState::Absent) => return,
            Ok(FormerState::Empty) => sleep(RESYNC).await,
            Ok(FormerState::InUse) => sleep(Duration::from_secs(1)).await,
            Err(error) => {
                tracing::warn!(
                    name = FORMER_CONFIGURATION,
                    "cannot empty a webhook configuration: {error:#}"
                );
                sleep(RESYNC).await;
            }
        }
    }
}

async fn try_to_empty(client: &Client, webhooks: &Webhooks) -> Result<FormerState> {
    let url =
        format!("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{FORMER_CONFIGURATION}");
    let Some(former) = transport::get_if_exists(client, &url).await? else { return Ok(FormerState::Absent) };
    let former: Value = serde_json::from_str(&former)?;
    if items(&former["webhooks"]).is_empty() {
        return Ok(FormerState::Empty);
    }
    let present = transport::get(client, &configuration_url(AdmissionPhase::Mutating)).await?.success()?;
    if !is_filled(&serde_json::from_str(&present)?, &webhooks.narrow_hooks) {
        return Ok(FormerState::InUse);
    }
    sleep(TAKES_EFFECT).await;
    // A manager of the earlier release may have widened the entries since, for an object that was not counted.
    let metadata =
        json!({"resourceVersion": former["metadata"]["resourceVersion"], "annotations": {ANNOTATION: null}});
    let patch = json!({"metadata": metadata, "webhooks": null}).to_string();
    let reply =
        transport::send(client, Method::PATCH, &url, "application/merge-patch+json", patch.into()).await?;
    if reply.code == 409 {
        return Ok(FormerState::InUse);
    }
    reply.success()?;
    tracing::info!(name = FORMER_CONFIGURATION, "emptied the webhook configuration of an earlier release");
    Ok(FormerState::Empty)
}

/// Returns whether the configuration has its entries, and they reach the pods of every object.
fn is_filled(configuration: &Value, hooks: &[NarrowHook]) -> bool {
    let record = CoverageRecord::of(configuration);
    let is_covered = |NarrowHook { hook, wanted, .. }: &NarrowHook| {
        let (covers, is_complete) = wanted();
        is_complete && covers.iter().all(|cover| record.includes(hook, cover))
    };
    !items(&configuration["webhooks"]).is_empty()
        && hooks.iter().filter(|narrow| narrow.hook.phase() == AdmissionPhase::Mutating).all(is_covered)
}

#[cfg(test)]
mod tests {
    use refit_cache::Resource;

    use super::*;
    use crate::pods::{Cover, PodHook, PodOperation};

    #[test]
    fn the_present_configuration_counts_as_filled_only_once_it_covers_every_known_object() {
        let hook = PodHook::new("mpod-sidecar.kb.io", "/mutate-pod-sidecar", PodOperation::Create);
        let mut record = CoverageRecord::default();
        record.0.entry(hook.name().to_owned()).or_default().widen(&Cover::default());
        let entries = json!([{"name": "mcloneset.kb.io"}]);
        let covering =
            json!({"metadata": {"annotations": {ANNOTATION: record.to_patch()}}, "webhooks": entries});
        for (configuration, is_cache_filled, expected) in [
            (json!({}), true, false),
            (json!({"webhooks": entries}), true, false),
            (covering.clone(), false, false),
            (covering, true, true),
        ] {
            let wanted = Box::new(move || ([Cover::default()].into(), is_cache_filled));
            let hooks = [NarrowHook { kind: Resource::SECRETS, hook: hook.clone(), wanted }];
            assert_eq!(is_filled(&configuration, &hooks), expected, "{configuration} {is_cache_filled}");
        }
    }
}
