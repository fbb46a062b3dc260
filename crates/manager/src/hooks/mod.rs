//! The steps that the chart runs as Jobs, around an installation, a takeover and an uninstall. Each step can be repeated.

mod adoption;
mod clean_up;
mod takeover;

use std::path::Path;

use clap::Subcommand;
use refit_api::Gates;
use refit_installation::cluster::{InstalledCluster, persist};
use refit_runtime::client;
use refit_webhook::round_trip;

use crate::namespace::own_namespace;

/// The name of the managers' Deployment.
pub(crate) const MANAGERS: &str = "kruise-controller-manager";

#[derive(Subcommand)]
pub(crate) enum ChartHook {
    /// Check that Refit can replace OpenKruise here, and keep the CRDs from being deleted
    PrepareTakeover(takeover::PrepareFlags),
    /// Delete OpenKruise's webhook configurations, once none of its managers is left
    FinishTakeover,
    /// Wait until the API server reaches the webhooks
    CheckWebhooks,
    /// Check that no policy holds a rollout, and wait until no StatefulSet is being recreated for a VolumeResize
    PrepareUninstall,
    /// Once no manager is left, remove the conversion webhooks and finalizers that need one, and release held pods
    CleanUp,
}

pub(crate) async fn run(
    hook: &ChartHook,
    feature_gates: &[String],
    kubeconfig: Option<&Path>,
) -> anyhow::Result<()> {
    // A misspelt gate must stop an upgrade before the managers are replaced.
    let gates = Gates::parse(feature_gates)?;
    let client = client::connect(kubeconfig, "kruise-manager").await?;
    let cluster = InstalledCluster { client, namespace: own_namespace()? };
    match hook {
        ChartHook::PrepareTakeover(flags) => takeover::prepare(&cluster, flags, &gates).await,
        ChartHook::FinishTakeover => takeover::finish(&cluster).await,
        ChartHook::CheckWebhooks => {
            persist(async || round_trip(&cluster.client, &cluster.namespace).await).await
        }
        ChartHook::PrepareUninstall => clean_up::prepare(&cluster).await,
        ChartHook::CleanUp => clean_up::run(&cluster).await,
    }
}
