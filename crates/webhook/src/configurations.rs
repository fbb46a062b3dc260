//! Follows the two webhook configurations as the API server has them, and restores one that has been deleted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures::future::join;
use http::Method;
use kube::Client;
use parking_lot::{Mutex, RwLock};
use refit_api::json::items;
use refit_cache::transport;
use refit_runtime::client::signal_changes;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::AdmissionPhase;
use crate::pods::{Bypass, Cover, CoverageRecord, PodHook};
use crate::registration::{configuration_name, configuration_url, empty_configuration};

/// The ClusterRole that lets the manager create the configurations. The role owns a restored configuration, so that the
/// configuration is deleted with the installation, even if it was restored during an uninstall.
pub const RESTORING_ROLE: &str = "refit-webhook-restore-role";

/// How long an installer gets to create a configuration itself, or to finish removing Refit.
const RESTORE_AFTER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const RESYNC: Duration = Duration::from_secs(60);

#[derive(Default, PartialEq)]
enum ConfigurationState {
    #[default]
    Unread,
    Missing,
    Present {
        entries: BTreeSet<String>,
        covered: CoverageRecord,
    },
}

/// What was last read of both configurations.
#[derive(Default)]
pub(crate) struct Configurations {
    by_phase: RwLock<[ConfigurationState; 2]>,
    subscribers: Mutex<Vec<Arc<Notify>>>,
}

impl Configurations {
    pub(crate) fn subscribe(&self, changed: Arc<Notify>) {
        self.subscribers.lock().push(changed);
    }

    /// Returns why the pods of `cover` are not sent to `hook`. Nothing is reported before the first read.
    pub(crate) fn bypass(&self, hook: &PodHook, cover: &Cover) -> Option<Bypass> {
        match &self.by_phase.read()[hook.phase() as usize] {
            ConfigurationState::Unread => None,
            ConfigurationState::Missing => {
                Some(Bypass::ConfigurationMissing(configuration_name(hook.phase())))
            }
            ConfigurationState::Present { entries, covered } => {
                let is_sent = entries.contains(hook.name()) && covered.includes(hook, cover);
                (!is_sent).then(|| Bypass::EntryMissing(hook.name().into()))
            }
        }
    }

    pub(crate) fn note(&self, phase: AdmissionPhase, configuration: Option<&Value>) {
        let state = configuration.map_or(ConfigurationState::Missing, |configuration| {
            let webhooks = items(&configuration["webhooks"]).iter();
            let entries = webhooks.filter_map(|webhook| Some(webhook["name"].as_str()?.to_owned())).collect();
            ConfigurationState::Present { entries, covered: CoverageRecord::of(configuration) }
        });
        let known = &mut self.by_phase.write()[phase as usize];
        if *known != state {
            *known = state;
            self.subscribers.lock().iter().for_each(|changed| changed.notify_one());
        }
    }

    /// Follows both configurations, and never returns. This runs apart from the registration, so that bypasses are
    /// still reported while the registration fails.
    pub(crate) async fn follow(&self, client: &Client) {
        join(
            self.follow_one(client, AdmissionPhase::Mutating),
            self.follow_one(client, AdmissionPhase::Validating),
        )
        .await;
    }

    async fn follow_one(&self, client: &Client, phase: AdmissionPhase) {
        let (url, name, changed) = (configuration_url(phase), configuration_name(phase), Notify::new());
        let reads = async {
            let mut restore_at = None;
            loop {
                let exists = self.read(client, phase).await;
                match exists {
                    Ok(true) => restore_at = None,
                    Ok(false)
                        if *restore_at.get_or_insert(Instant::now() + RESTORE_AFTER) <= Instant::now() =>
                    {
                        restore_at = None;
                        match restore(client, phase).await {
                            Ok(()) => {
                                tracing::warn!(name, "restored a webhook configuration that had been deleted")
                            }
                            Err(error) => {
                                tracing::warn!(name, "cannot restore a webhook configuration: {error:#}")
                            }
                        }
                    }
                    Ok(false) => {}
                    Err(ref error) => tracing::debug!(name, "cannot read a webhook configuration: {error:#}"),
                }
                let pause = if exists.unwrap_or(false) { RESYNC } else { RETRY };
                _ = timeout(pause, changed.notified()).await;
            }
        };
        let collection = url.trim_end_matches(name).trim_end_matches('/');
        join(signal_changes(client, collection, name, &changed), reads).await;
    }

    /// Returns whether the configuration exists.
    async fn read(&self, client: &Client, phase: AdmissionPhase) -> Result<bool> {
        let json = transport::get_if_exists(client, &configuration_url(phase)).await?;
        let configuration: Option<Value> = json.map(|json| serde_json::from_str(&json)).transpose()?;
        self.note(phase, configuration.as_ref());
        Ok(configuration.is_some())
    }
}

/// Creates the configuration empty, for the registration to fill. Unlike a POST, a server-side apply has the name
/// in its URL, so the right to create can be limited to these two objects.
async fn restore(client: &Client, phase: AdmissionPhase) -> Result<()> {
    let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{RESTORING_ROLE}");
    let role = transport::get(client, &path).await?.success().context("cannot read its owner")?;
    let uid = &serde_json::from_str::<Value>(&role)?["metadata"]["uid"];
    let mut configuration = empty_configuration(phase);
    // The chart sets this too. Without it, AKS adds selectors, which the leader would remove again, without end.
    configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] = "true".into();
    configuration["metadata"]["ownerReferences"] = json!([
        { "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": RESTORING_ROLE, "uid": uid },
    ]);
    let (url, body) =
        (format!("{}?fieldManager=refit-restore", configuration_url(phase)), configuration.to_string());
    transport::send(client, Method::PATCH, &url, "application/apply-patch+yaml", body.into())
        .await?
        .success()?;
    Ok(())
}
