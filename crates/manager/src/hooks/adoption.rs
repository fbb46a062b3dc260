//! Hands the CRD of EphemeralJob to the Helm release. OpenKruise's chart lacks that CRD, so its users applied it by
//! hand, and Helm refuses to manage an object that does not name the release.

use anyhow::Result;
use kube::ResourceExt;
use refit_api::cloneset::CloneSet;
use refit_api::ephemeraljob::EphemeralJob;
use refit_api::{CustomResourceDefinition as Crd, Kind};
use refit_installation::cluster::{InstalledCluster, crd_path};
use serde_json::json;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// Gives the CRD the release of the CloneSets' CRD, unless it has a release already.
pub(super) async fn adopt_ephemeral_jobs(cluster: &InstalledCluster, crds: &[Crd]) -> Result<()> {
    let find = |kind: &str| crds.iter().find(|crd| crd.spec.names.kind == kind);
    let has_release = |crd: &&Crd| crd.annotations().contains_key(RELEASE_NAME);
    let (by_hand, sibling) = (find(EphemeralJob::KIND), find(CloneSet::KIND));
    let Some((by_hand, sibling)) = by_hand.filter(|crd| !has_release(crd)).zip(sibling.filter(has_release))
    else {
        return Ok(());
    };
    let release = |key: &str| sibling.annotations().get(key);
    let metadata = json!({
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {RELEASE_NAME: release(RELEASE_NAME), RELEASE_NAMESPACE: release(RELEASE_NAMESPACE)},
    });
    // Helm takes an object that it adopts to be up to date already. OpenKruise can work with Refit's schema.
    let patch = json!({"metadata": metadata, "spec": EphemeralJob::definition().spec});
    cluster.patch(&crd_path(by_hand), &patch).await?;
    tracing::info!("added the CRD {} to the Helm release", by_hand.name_any());
    Ok(())
}
