//! The steps before and after the upgrade that replaces OpenKruise's managers.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use refit_api::json::items;
use refit_api::{Gates, KEEP_ANNOTATIONS};
use refit_cache::transport;
use refit_deletion_protection::LABEL_ENTRY;
use refit_installation::cluster::{InstalledCluster, crd_path, object_path, persist};
use refit_installation::configuration_paths;
use refit_installation::{liveness, obstacles, silenced};
use refit_webhook::{AdmissionPhase, configuration_url};
use serde_json::{Value, json};

use super::adoption::adopt_ephemeral_jobs;

async fn is_under_way(cluster: &InstalledCluster) -> Result<bool> {
    let [_, sign] = configuration_paths();
    let exists = cluster.exists(&sign).await?;
    if !exists {
        tracing::info!("OpenKruise is not installed, so there is nothing to do");
    }
    Ok(exists)
}

pub(super) async fn prepare(
    cluster: &InstalledCluster,
    groups: &[String],
    gates: &Gates,
    go_on: bool,
) -> Result<()> {
    if !is_under_way(cluster).await? {
        return Ok(());
    }
    let crds = cluster.crds().await?;
    let causes = obstacles::find(cluster, &crds, groups, gates).await?;
    causes.iter().for_each(|cause| tracing::warn!("{cause}"));
    ensure!(
        causes.is_empty() || go_on,
        "nothing was changed, for the reasons above; set takeover.ignoreUnserved=true to go on regardless"
    );
    if let Some(warning) = silenced::find(cluster, &crds, refit_runtime::now()).await? {
        tracing::warn!("{warning}");
    }
    if let Some(warning) = liveness::find(cluster).await? {
        tracing::warn!("{warning}");
    }
    let keep = json!({ "metadata": { "annotations": BTreeMap::from(KEEP_ANNOTATIONS) } });
    for path in crds.iter().map(crd_path).chain(configuration_paths()) {
        cluster.patch(&path, &keep).await?;
    }
    tracing::info!("marked {} CRDs to be kept", crds.len());
    adopt_ephemeral_jobs(cluster, &crds).await
}

pub(super) async fn finish(cluster: &InstalledCluster) -> Result<()> {
    if !is_under_way(cluster).await? {
        return Ok(());
    }
    persist(async || {
        cluster.expect_no_managers(&["app.kubernetes.io/name!=refit"]).await?;
        expect_deletion_protection(cluster).await?;
        cover_pods(cluster).await
    })
    .await?;
    for path in configuration_paths() {
        cluster.delete(&path).await?;
    }
    tracing::info!("deleted OpenKruise's webhook configurations");
    Ok(())
}

/// OpenKruise's entries may protect labelled objects, so they stay until Refit's do.
async fn expect_deletion_protection(cluster: &InstalledCluster) -> Result<()> {
    let configuration =
        transport::get(&cluster.client, &configuration_url(AdmissionPhase::Validating)).await?.success()?;
    let configuration: Value = serde_json::from_str(&configuration)?;
    let mut entries = items(&configuration["webhooks"]).iter();
    ensure!(
        entries.any(|entry| entry["name"] == LABEL_ENTRY),
        "no manager has registered deletion protection"
    );
    Ok(())
}

/// Refit admits a write to a policy, even an empty patch, only once its own entries reach the policy's pods.
async fn cover_pods(cluster: &InstalledCluster) -> Result<()> {
    for crd in cluster.crds().await? {
        if refit_suite::kinds().any(|kind| kind.covers_pods && kind.crd_name() == crd.name_any()) {
            for policy in cluster.objects(&crd).await? {
                cluster.patch(&object_path(&crd, &policy), &json!({})).await?;
                tracing::info!("Refit now guards the pods of {} {}", crd.spec.names.kind, policy.name_any());
            }
        }
    }
    Ok(())
}
