//! The steps before and after the upgrade that replaces OpenKruise's managers.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use refit_api::json::items;
use refit_api::{CustomResourceDefinition as Crd, Gate, Gates, KEEP_ANNOTATIONS};
use refit_cache::transport;
use refit_deletion_protection::LABEL_ENTRY;
use refit_installation::cluster::{InstalledCluster, crd_path, object_path, persist, stored_version};
use refit_installation::configuration_paths;
use refit_installation::{liveness, obstacles, silenced};
use refit_webhook::{AdmissionPhase, configuration_url};
use serde_json::{Value, json};

use super::adoption::adopt_ephemeral_jobs;

/// What the chart is about to install.
#[derive(clap::Args)]
pub(crate) struct PrepareFlags {
    /// Go on even if the cluster uses something that Refit does not serve
    #[arg(long)]
    ignore_unserved: bool,
    /// A further API group whose workloads the manager may read; may be repeated
    #[arg(long)]
    readable_group: Vec<String>,
    /// A CRD that the chart will have stored as v1beta1; may be repeated
    #[arg(long, value_name = "NAME")]
    stored_as_beta: Vec<String>,
}

async fn is_under_way(cluster: &InstalledCluster) -> Result<bool> {
    let [_, sign] = configuration_paths();
    let exists = cluster.exists(&sign).await?;
    if !exists {
        tracing::info!("OpenKruise is not installed, so there is nothing to do");
    }
    Ok(exists)
}

pub(super) async fn prepare(cluster: &InstalledCluster, flags: &PrepareFlags, gates: &Gates) -> Result<()> {
    if !is_under_way(cluster).await? {
        return Ok(());
    }
    let crds = cluster.crds().await?;
    expect_same_stored_versions(&crds, &flags.stored_as_beta)?;
    let [_, mutating] = configuration_paths();
    let configuration = transport::get(&cluster.client, &mutating).await?.success()?;
    expect_same_authority(&serde_json::from_str(&configuration)?, gates)?;
    let causes = obstacles::find(cluster, &crds, &flags.readable_group, gates).await?;
    causes.iter().for_each(|cause| tracing::warn!("{cause}"));
    ensure!(
        causes.is_empty() || flags.ignore_unserved,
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

/// OpenKruise's managers cannot convert to a version that their release lacks, and a rollback could not remove it.
fn expect_same_stored_versions(crds: &[Crd], stored_as_beta: &[String]) -> Result<()> {
    let moved = crds
        .iter()
        .filter(|crd| stored_as_beta.contains(&crd.name_any()) && stored_version(crd) != "v1beta1");
    let moved: Vec<_> = moved.map(|crd| crd.spec.names.kind.as_str()).collect();
    ensure!(
        moved.is_empty(),
        "nothing was changed, because the takeover would move these kinds to v1beta1: {}. Leave crds.upgradeVersions \
         off for now, and give `helm template` the cluster's --api-versions",
        moved.join(", ")
    );
    Ok(())
}

/// OpenKruise fills the annotation `template` only if it issues its own certificates. Its entries then trust no other
/// authority.
fn expect_same_authority(configuration: &Value, gates: &Gates) -> Result<()> {
    let template = configuration["metadata"]["annotations"]["template"].as_str().unwrap_or_default();
    ensure!(
        template.is_empty() || !gates.is_on(Gate::EnableExternalCerts),
        "nothing was changed, because OpenKruise issues its own certificates; set gates.{}=false for the takeover",
        Gate::EnableExternalCerts
    );
    Ok(())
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

#[cfg(test)]
mod tests {
    use refit_api::Kind;
    use refit_api::sidecarset::SidecarSet;

    use super::*;

    #[test]
    fn a_takeover_may_not_change_the_stored_version() {
        let mut crds = [SidecarSet::definition()];
        let as_beta = [crds[0].name_any()];
        assert!(expect_same_stored_versions(&crds, &as_beta).is_ok());
        crds[0].spec.versions.truncate(1);
        crds[0].spec.versions[0].storage = true;
        assert!(expect_same_stored_versions(&crds, &[]).is_ok());
        assert!(expect_same_stored_versions(&crds, &as_beta).unwrap_err().to_string().contains("SidecarSet"));
    }

    #[test]
    fn a_takeover_may_not_replace_the_authority_that_the_old_entries_trust() {
        let is_allowed = |template: &str, gates: &str| {
            let configuration = json!({"metadata": {"annotations": {"template": template}}});
            expect_same_authority(&configuration, &Gates::parse(&[gates.into()]).unwrap()).is_ok()
        };
        assert!(is_allowed("[]", "") && is_allowed("", "EnableExternalCerts=true"));
        assert!(!is_allowed("[]", "AllAlpha=true"));
    }
}
