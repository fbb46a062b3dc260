//! Finds what a deletion would take along. Everything is read live, since a cache may lack a new object.

use std::fmt::Debug;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{Api, ListParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectList};
use kube::{Client, Resource, ResourceExt};
use refit_api::{CustomResourceDefinition, Gate, Gates};
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::Dependents;

const PAGE_SIZE: u32 = 50;

/// Returns what the user can do to end the protection of `object` by `Cascading`, or `None` if the object is not
/// protected now.
pub(crate) async fn obstacle(
    client: &Client,
    gates: Gates,
    dependents: Dependents,
    object: &Value,
) -> Result<Option<String>> {
    Ok(match dependents {
        Dependents::Nothing => None,
        Dependents::Replicas => (object["spec"]["replicas"] != 0).then(|| "scale it to 0".into()),
        Dependents::DaemonPods => {
            (object["status"]["desiredNumberScheduled"] != 0).then(|| "make it select no node".into())
        }
        Dependents::PodsAndPvcs => {
            in_namespace(client, object["metadata"]["name"].as_str().unwrap_or_default()).await?
        }
        Dependents::CustomResources if gates.is_on(Gate::DeletionProtectionForCRDCascadingGate) => {
            of_definition(client, &CustomResourceDefinition::deserialize(object)?).await?
        }
        Dependents::CustomResources => Some(format!(
            "turn on the feature gate {}, without which Refit does not look for its objects,",
            Gate::DeletionProtectionForCRDCascadingGate
        )),
    })
}

async fn in_namespace(client: &Client, namespace: &str) -> Result<Option<String>> {
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let list_pods = |page: ListParams| {
        let (pods, page) = (pods.clone(), page.fields("status.phase!=Succeeded,status.phase!=Failed"));
        async move { pods.list_metadata(&page).await }
    };
    if let Some(pod) = find(list_pods, |_| true).await.context("cannot list its pods")? {
        return Ok(Some(format!("delete its active pods, such as {},", pod.name_any())));
    }
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    let list_claims = |page| {
        let claims = claims.clone();
        async move { claims.list(&page).await }
    };
    let is_bound = |claim: &PersistentVolumeClaim| {
        claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
    };
    let claim = find(list_claims, is_bound).await.context("cannot list its claims")?;
    Ok(claim.map(|claim| format!("delete its bound claims, such as {},", claim.name_any())))
}

async fn of_definition(client: &Client, crd: &CustomResourceDefinition) -> Result<Option<String>> {
    let (group, names) = (&crd.spec.group, &crd.spec.names);
    // The stored version can be read without a conversion webhook.
    let served = crd.spec.versions.iter().filter(|version| version.served);
    let Some(version) = served.max_by_key(|version| version.storage) else {
        return Ok(Some("serve one of its versions, so that Refit can look for its objects,".into()));
    };
    let kind = GroupVersionKind::gvk(group, &version.name, &names.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &names.plural);
    let objects = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let list = |page| {
        let objects = objects.clone();
        async move { objects.list_metadata(&page).await }
    };
    match find(list, |_| true).await {
        // The object is not named, since the caller may have no right to read it.
        Ok(found) => Ok(found.map(|_| "delete its objects".into())),
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(Some(format!(
            "add {group} to installation.roleListGroups, so that Refit can look for its objects,"
        ))),
        Err(error) => Err(error).context("cannot list its objects"),
    }
}

/// Returns the first object that is not terminating and that `counts`. Later pages are not read.
async fn find<K: Resource + Clone + Debug, Page: Future<Output = kube::Result<ObjectList<K>>>>(
    list: impl Fn(ListParams) -> Page,
    counts: impl Fn(&K) -> bool,
) -> kube::Result<Option<K>> {
    let mut page = ListParams::default().limit(PAGE_SIZE);
    loop {
        let ObjectList { items, metadata, .. } = list(page.clone()).await?;
        let found = items.into_iter().find(|item| item.meta().deletion_timestamp.is_none() && counts(item));
        match metadata.continue_.filter(|token| found.is_none() && !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(found),
        }
    }
}
