//! Around an uninstall: nothing that stays behind may wait for a manager.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use kube::core::Version;
use refit_api::containerrecreaterequest::{ContainerRecreateRequest, UNREADY_ACQUIRED};
use refit_api::volumeresize::VolumeResize;
use refit_api::{CustomResourceDefinition as Crd, Gates, Kind};
use refit_cache::Cache;
use refit_installation::cluster::{Cluster, crd_path, is_served, object_path, persist, stored_version};
use refit_node_tasks::Release;
use refit_runtime::{Context, Leadership, Settings};
use refit_volume_resize::RECREATING;
use serde_json::{Value, json};

/// Has the next manager restore a CRD. Helm does not: it adopts a kept CRD without comparing it.
/// The value lists the versions that were served, with commas; `true` stands for all.
pub(crate) const UNINSTALLED: &str = "refit.dev/uninstalled";

/// What Refit's and OpenKruise's controllers put on their own kinds. A user's finalizers stay.
const FINALIZERS: [&str; 2] = ["apps.kruise.io/deletion-protection", UNREADY_ACQUIRED];

/// Only a manager can bring back a StatefulSet that it has deleted in order to create it again.
pub(super) async fn prepare(cluster: &Cluster) -> Result<()> {
    persist(async || expect_no_recreation(cluster).await).await
}

async fn expect_no_recreation(cluster: &Cluster) -> Result<()> {
    for resize in cluster.objects(&VolumeResize::definition()).await? {
        ensure!(
            resize.finalizers().iter().all(|finalizer| finalizer != RECREATING),
            "the VolumeResize {}/{} needs a manager to finish recreating its StatefulSet",
            resize.namespace().unwrap_or_default(),
            resize.name_any()
        );
    }
    Ok(())
}

pub(super) async fn run(cluster: &Cluster) -> Result<()> {
    persist(async || {
        // A manager that is still there would put its finalizers back.
        cluster.expect_no_managers(&[]).await?;
        for crd in cluster.crds().await? {
            if let Some(patch) = without_conversion(&crd) {
                cluster.patch(&crd_path(&crd), &patch).await?;
            }
            if is_served(&crd) {
                // The fields go back to their owners, or a server-side apply could not restore them.
                let owners = &crd.metadata.managed_fields;
                let mark = json!({ "metadata": { "annotations": { UNINSTALLED: served_before(&crd) }, "managedFields": owners } });
                cluster.patch(&crd_path(&crd), &mark).await?;
            }
            release_objects(cluster, &crd).await?;
        }
        Ok(())
    })
    .await?;
    release_pods(cluster).await?;
    expect_no_recreation(cluster).await?;
    tracing::info!("nothing depends on a manager any more");
    Ok(())
}

/// Opens the readiness gates and launch barriers that only a manager would open.
async fn release_pods(cluster: &Cluster) -> Result<()> {
    let has_requests = cluster.exists(&crd_path(&ContainerRecreateRequest::definition())).await?;
    // No manager is left, so this needs no Lease.
    let leadership = Leadership::new();
    leadership.hold_until(Instant::now() + Duration::from_secs(3600));
    let cache = Cache::new(cluster.client.clone(), None);
    let context =
        Context::new(cluster.client.clone(), cache, Gates::default(), leadership, Settings::default());
    let release = Release::new(context, has_requests).await;
    persist(async || release.attempt().await).await
}

/// The value of [`UNINSTALLED`]. A repeated clean-up keeps it, since the first has withdrawn versions.
fn served_before(crd: &Crd) -> String {
    let served =
        crd.spec.versions.iter().filter(|version| version.served).map(|version| version.name.as_str());
    crd.annotations().get(UNINSTALLED).cloned().unwrap_or_else(|| served.collect::<Vec<_>>().join(","))
}

/// Versions newer than the stored one are withdrawn: kubectl would prefer them, and lose fields unconverted.
/// Older ones stay, since owner references may name them.
fn without_conversion(crd: &Crd) -> Option<Value> {
    crd.spec.conversion.as_ref()?.webhook.as_ref()?;
    let stored = Version::parse(stored_version(crd)).priority();
    let mut versions = crd.spec.versions.clone();
    versions
        .iter_mut()
        .for_each(|version| version.served &= Version::parse(&version.name).priority() <= stored);
    Some(json!({
        "metadata": { "resourceVersion": crd.resource_version(), "annotations": { UNINSTALLED: served_before(crd) } },
        "spec": { "conversion": { "strategy": "None", "webhook": null }, "versions": versions },
    }))
}

async fn release_objects(cluster: &Cluster, crd: &Crd) -> Result<()> {
    for object in cluster.objects(crd).await? {
        let kept: Vec<_> =
            object.finalizers().iter().filter(|it| !FINALIZERS.contains(&it.as_str())).collect();
        if kept.len() < object.finalizers().len() {
            let metadata = json!({ "resourceVersion": object.resource_version(), "finalizers": kept });
            cluster.patch(&object_path(crd, &object), &json!({ "metadata": metadata })).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use refit_api::cloneset::CloneSet;
    use refit_api::statefulset::StatefulSet;

    use super::*;

    #[test]
    fn only_versions_newer_than_the_stored_one_are_withdrawn() {
        let withdrawn = |mut crd: Crd| {
            crd.spec.versions.iter_mut().for_each(|version| version.served = true);
            let versions = without_conversion(&crd).unwrap()["spec"]["versions"].take();
            let unserved = versions.as_array().unwrap().iter().filter(|version| version["served"] == false);
            unserved.map(|version| version["name"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(withdrawn(CloneSet::definition()), ["v1beta1"]);
        assert!(withdrawn(StatefulSet::definition()).is_empty());
    }

    #[test]
    fn the_versions_that_were_served_are_remembered_through_a_repeated_clean_up() {
        let mut crd = CloneSet::definition();
        assert_eq!(served_before(&crd), "v1alpha1");
        crd.spec.versions[1].served = true;
        let mut patch = without_conversion(&crd).unwrap();
        crd.spec.versions = serde_json::from_value(patch["spec"]["versions"].take()).unwrap();
        crd.metadata = serde_json::from_value(patch["metadata"].take()).unwrap();
        assert_eq!(served_before(&crd), "v1alpha1,v1beta1");
    }
}
