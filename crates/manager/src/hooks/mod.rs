//! The steps that the chart runs as Jobs, around a takeover and an uninstall. Each step can be repeated.

mod adoption;
mod clean_up;
mod takeover;

use std::path::Path;

use clap::Subcommand;
use refit_api::Gates;
use refit_installation::cluster::InstalledCluster;
use refit_runtime::client;

use crate::namespace::own_namespace;

#[derive(Subcommand)]
pub(crate) enum ChartHook {
    /// Check that Refit can replace OpenKruise here, and keep the CRDs from being deleted
    PrepareTakeover(takeover::PrepareFlags),
    /// Delete OpenKruise's webhook configurations, once none of its managers is left
    FinishTakeover,
    /// Wait until no StatefulSet is being recreated for a VolumeResize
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
        ChartHook::PrepareUninstall => clean_up::prepare(&cluster).await,
        ChartHook::CleanUp => clean_up::run(&cluster).await,
    }
}
