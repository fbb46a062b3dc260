//! Before and after the upgrade that replaces OpenKruise's managers.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use refit_api::Gates;
use serde_json::json;

use super::cluster::{Cluster, crd_path, is_served, object_path, persist};
use super::unserved;

/// Plurals and names. The mutating one is the chart's sign that a takeover is unfinished, so it goes last.
pub(crate) const OPENKRUISE_CONFIGURATIONS: [(&str, &str); 2] = [
    ("validatingwebhookconfigurations", "kruise-validating-webhook-configuration"),
    ("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration"),
];

/// The kinds whose objects have pods sent to a webhook.
const POD_POLICIES: [&str; 3] = ["SidecarSet", "WorkloadSpread", "PodUnavailableBudget"];

fn configuration_paths() -> [String; 2] {
    OPENKRUISE_CONFIGURATIONS
        .map(|(plural, name)| format!("/apis/admissionregistration.k8s.io/v1/{plural}/{name}"))
}

async fn is_under_way(cluster: &Cluster) -> Result<bool> {
    let [_, sign] = configuration_paths();
    let exists = cluster.exists(&sign).await?;
    if !exists {
        tracing::info!("OpenKruise is not installed, so there is nothing to do");
    }
    Ok(exists)
}

pub(super) async fn prepare(cluster: &Cluster, gates: Gates, groups: &[String], go_on: bool) -> Result<()> {
    if !is_under_way(cluster).await? {
        return Ok(());
    }
    let crds = cluster.crds().await?;
    let causes = unserved::find(cluster, &crds, gates, groups).await?;
    causes.iter().for_each(|cause| tracing::warn!("{cause}"));
    ensure!(
        causes.is_empty() || go_on,
        "nothing was changed, for the reasons above; set takeover.ignoreUnserved=true to go on regardless"
    );
    let keep = json!({ "metadata": { "annotations": {
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    }}});
    for path in crds.iter().map(crd_path).chain(configuration_paths()) {
        cluster.patch(&path, &keep).await?;
    }
    tracing::info!("marked {} CRDs to be kept", crds.len());
    Ok(())
}

pub(super) async fn finish(cluster: &Cluster) -> Result<()> {
    if !is_under_way(cluster).await? {
        return Ok(());
    }
    persist(async || {
        cluster.expect_no_managers(&["app.kubernetes.io/name!=refit"]).await?;
        cover_pods(cluster).await
    })
    .await?;
    for path in configuration_paths() {
        cluster.delete(&path).await?;
    }
    tracing::info!("deleted OpenKruise's webhook configurations");
    Ok(())
}

/// Refit admits a write to a policy, even an empty one, only once its own entries reach the policy's pods.
async fn cover_pods(cluster: &Cluster) -> Result<()> {
    for crd in cluster.crds().await? {
        if is_served(&crd) && POD_POLICIES.contains(&crd.spec.names.kind.as_str()) {
            for policy in cluster.objects(&crd).await? {
                cluster.patch(&object_path(&crd, &policy), &json!({})).await?;
                tracing::info!("Refit now guards the pods of {} {}", crd.spec.names.kind, policy.name_any());
            }
        }
    }
    Ok(())
}
