//! The few requests that the hooks make.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Client, ResourceExt};
use refit_api::CustomResourceDefinition as Crd;
use refit_cache::transport;
use serde_json::Value;

/// This is shorter than Helm's default timeout, so that the user sees the cause.
const PATIENCE: Duration = Duration::from_secs(270);
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A cluster in which Refit or OpenKruise is installed.
pub struct InstalledCluster {
    pub client: Client,
    /// The namespace in which the managers run.
    pub namespace: String,
}

impl InstalledCluster {
    /// Returns the CRDs of Refit and OpenKruise. The CRDs of OpenKruise's sister projects, such as Rollouts, are not
    /// among them.
    pub async fn crds(&self) -> Result<Vec<Crd>> {
        let mut crds = Api::<Crd>::all(self.client.clone()).list(&ListParams::default()).await?.items;
        let own: Vec<_> = refit_api::definitions().into_iter().map(|crd| crd.spec.group).collect();
        crds.retain(|crd| own.contains(&crd.spec.group));
        Ok(crds)
    }

    /// Returns all objects of a kind. They are read at the stored version, which needs no manager.
    pub async fn objects(&self, crd: &Crd) -> Result<Vec<DynamicObject>> {
        self.objects_reduced(crd, |object| Some(without_bulk(object))).await
    }

    /// Like [`Self::objects`], but keeps what `reduce` makes of each whole object.
    pub(crate) async fn objects_reduced<T>(
        &self,
        crd: &Crd,
        reduce: impl Fn(DynamicObject) -> Option<T>,
    ) -> Result<Vec<T>> {
        let kind = GroupVersionKind::gvk(&crd.spec.group, stored_version(crd), &crd.spec.names.kind);
        self.list_reduced(&ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural), "", reduce).await
    }

    /// Lists the objects that match `labels`. A resource that the server does not have has no objects.
    pub async fn list(&self, resource: &ApiResource, labels: &str) -> Result<Vec<DynamicObject>> {
        self.list_reduced(resource, labels, |object| Some(without_bulk(object))).await
    }

    async fn list_reduced<T>(
        &self,
        resource: &ApiResource,
        labels: &str,
        reduce: impl Fn(DynamicObject) -> Option<T>,
    ) -> Result<Vec<T>> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), resource);
        let mut page = ListParams::default().labels(labels).limit(200);
        let mut objects = Vec::new();
        loop {
            let list = match api.list(&page).await {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(objects),
                list => list.with_context(|| format!("cannot list {}", resource.plural))?,
            };
            objects.extend(list.items.into_iter().filter_map(&reduce));
            match list.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(objects),
            }
        }
    }

    /// Returns whether there is an object at this URL path.
    pub async fn exists(&self, path: &str) -> Result<bool> {
        Ok(transport::get_if_exists(&self.client, path).await?.is_some())
    }

    /// Sends a merge patch. It is no error if the object has gone.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch.to_string()).await
    }

    /// Deletes an object. It is no error if the object has gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, "application/json", String::new()).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: String) -> Result<()> {
        let reply = transport::send(&self.client, method, path, content_type, body.into_bytes()).await?;
        if reply.code != 404 {
            reply.success().with_context(|| format!("cannot change {path}"))?;
        }
        Ok(())
    }

    /// Fails while a manager runs that also matches `labels`.
    pub async fn expect_no_managers(&self, labels: &[&str]) -> Result<()> {
        let labels = [&["control-plane=controller-manager"], labels].concat().join(",");
        let running =
            ListParams::default().labels(&labels).fields("status.phase!=Failed,status.phase!=Succeeded");
        let pods =
            Api::<Pod>::namespaced(self.client.clone(), &self.namespace).list_metadata(&running).await?;
        let names: Vec<_> = pods.iter().map(ResourceExt::name_any).collect();
        ensure!(names.is_empty(), "these managers still run in {}: {}", self.namespace, names.join(", "));
        Ok(())
    }
}

/// Only metadata and a policy's target matter here, and a cluster may have a large object for every node.
fn without_bulk(mut object: DynamicObject) -> DynamicObject {
    let spec = object.data["spec"].take();
    object.data = serde_json::json!({ "target": spec.get("targetRef") });
    object.metadata.managed_fields = None;
    object.metadata.annotations = None;
    object
}

/// Repeats `step` until it succeeds. After 270 seconds, fails with the step's last error.
pub async fn persist(mut step: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let (start, mut reported) = (Instant::now(), String::new());
    loop {
        match step().await {
            Err(error) if start.elapsed() < PATIENCE => {
                let cause = format!("{error:#}");
                if cause != reported {
                    tracing::info!("waiting: {cause}");
                    reported = cause;
                }
            }
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Returns the API version in which a CRD's objects are stored.
pub fn stored_version(crd: &Crd) -> &str {
    crd.spec.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
}

/// Returns whether Refit has a CRD of this name.
pub fn is_served(crd: &Crd) -> bool {
    refit_api::definitions().iter().any(|own| own.metadata.name == crd.metadata.name)
}

/// Returns the URL path of a CRD.
pub fn crd_path(crd: &Crd) -> String {
    format!("{CRDS}/{}", crd.name_any())
}

/// Returns the URL path of an object at its CRD's stored version.
pub fn object_path(crd: &Crd, object: &DynamicObject) -> String {
    let scope = object.namespace().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let (group, plural) = (&crd.spec.group, &crd.spec.names.plural);
    format!("/apis/{group}/{}{scope}/{plural}/{}", stored_version(crd), object.name_any())
}
