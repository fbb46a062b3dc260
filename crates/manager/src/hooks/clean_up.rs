//! The steps around an uninstall, which make sure that nothing that stays behind waits for a manager.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use kube::core::Version;
use refit_api::{CustomResourceDefinition as Crd, Gates};
use refit_cache::Cache;
use refit_feature::{Finalizer, Uninstall};
use refit_installation::cluster::{
    InstalledCluster, crd_path, is_served, object_path, persist, stored_version,
};
use refit_runtime::{Context, Leadership, Settings};
use serde_json::{Value, json};

use super::MANAGERS;
use crate::crds::UNINSTALLED;

/// Waits until the managers have finished the work that nothing else can finish. A rollout that a policy holds may
/// need a person, so it fails the step at once.
pub(super) async fn prepare(cluster: &InstalledCluster) -> Result<()> {
    if let Some(held) = refit_installation::held::find(cluster).await? {
        bail!(held);
    }
    persist(async || expect_no_awaited_work(cluster).await).await
}

async fn expect_no_awaited_work(cluster: &InstalledCluster) -> Result<()> {
    for kind in refit_suite::kinds() {
        for finalizer in kind.finalizers {
            let Finalizer::Awaited { name, work } = finalizer else { continue };
            for object in cluster.objects(&(kind.definition)()).await? {
                ensure!(
                    object.finalizers().iter().all(|finalizer| finalizer != name),
                    "the {} {}/{} needs a manager to finish {work}",
                    kind.resource.kind,
                    object.namespace().unwrap_or_default(),
                    object.name_any()
                );
            }
        }
    }
    Ok(())
}

pub(super) async fn run(cluster: &InstalledCluster) -> Result<()> {
    persist(async || {
        // Tools that know no hooks create this Job with the installation, before the first manager has started.
        let deployment = format!("/apis/apps/v1/namespaces/{}/deployments/{MANAGERS}", cluster.namespace);
        ensure!(!cluster.exists(&deployment).await?, "Refit is installed: the Deployment {MANAGERS} exists");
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
    expect_no_awaited_work(cluster).await?;
    tracing::info!("nothing depends on a manager any more");
    Ok(())
}

/// Opens the readiness gates and launch barriers that only a manager would open.
async fn release_pods(cluster: &InstalledCluster) -> Result<()> {
    persist(async || refit_cache::discover_versions(&cluster.client).await).await?;
    let mut features = Vec::new();
    for feature in refit_suite::FEATURES.iter().filter(|feature| feature.release.is_some()) {
        let mut has_crds = true;
        for kind in feature.kinds {
            has_crds &= cluster.exists(&crd_path(&(kind.definition)())).await?;
        }
        features.extend(has_crds.then_some(*feature));
    }
    // No manager is left, so this needs no Lease.
    let leadership = Leadership::new();
    leadership.hold_until(Instant::now() + Duration::from_secs(3600));
    let cache = Cache::new(cluster.client.clone(), None);
    let context =
        Context::new(cluster.client.clone(), cache, Gates::default(), leadership, Settings::default());
    let uninstall = Uninstall::start(context, &features).await;
    persist(async || uninstall.attempt().await).await
}

/// Returns the value of [`UNINSTALLED`]. A repeated clean-up keeps the value, since the first clean-up has withdrawn versions.
fn served_before(crd: &Crd) -> String {
    let served =
        crd.spec.versions.iter().filter(|version| version.served).map(|version| version.name.as_str());
    crd.annotations().get(UNINSTALLED).cloned().unwrap_or_else(|| served.collect::<Vec<_>>().join(","))
}

/// Versions newer than the stored one are withdrawn: kubectl would prefer them, and lose fields unconverted.
/// Older versions stay, since owner references may name them.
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

fn is_removed(finalizer: &str) -> bool {
    let mut declared = refit_suite::kinds().flat_map(|kind| kind.finalizers);
    declared.any(|declared| matches!(declared, Finalizer::Removed(name) if *name == finalizer))
}

/// Removes the controllers' finalizers. A user's finalizers stay.
async fn release_objects(cluster: &InstalledCluster, crd: &Crd) -> Result<()> {
    for object in cluster.objects(crd).await? {
        let kept: Vec<_> = object.finalizers().iter().filter(|it| !is_removed(it)).collect();
        if kept.len() < object.finalizers().len() {
            let metadata = json!({ "resourceVersion": object.resource_version(), "finalizers": kept });
            cluster.patch(&object_path(crd, &object), &json!({ "metadata": metadata })).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use refit_api::Kind;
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
