//! Reading and writing objects of any kind, in the test's namespace.
//!
//! `resource` is named as for kubectl. `name` may go on with a subresource or a query, as in
//! `web/scale` or `web?dryRun=All`. Methods panic on a refusal; those called `try_…` return it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Test, kinds::Kind};
use crate::{
    ApiError, Object, Reply,
    api::{APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH},
};

/// One object, as JSON or as YAML text.
pub trait Manifest {
    fn into_json(self) -> Value;
}

impl Manifest for Value {
    fn into_json(self) -> Value {
        self
    }
}

impl Manifest for &Value {
    fn into_json(self) -> Value {
        self.clone()
    }
}

impl Manifest for &str {
    fn into_json(self) -> Value {
        serde_yaml::from_str(self).unwrap_or_else(|error| panic!("bad YAML: {error}\n{self}"))
    }
}

impl Manifest for String {
    fn into_json(self) -> Value {
        self.as_str().into_json()
    }
}

fn accepted<T>(what: &str, result: Result<T, ApiError>) -> T {
    result.unwrap_or_else(|error| panic!("could not {what}: {error}"))
}

impl Test {
    /// Makes a forced server-side apply. The test's namespace replaces the manifest's.
    pub async fn try_apply(&self, manifest: impl Manifest) -> Result<Reply, ApiError> {
        let (collection, object) = self.place(manifest).await?;
        let path = format!("{collection}/{}?fieldManager=e2e&force=true", object.name());
        self.api.patch(&path, APPLY_PATCH, &object).await
    }

    pub async fn apply(&self, manifest: impl Manifest) -> Value {
        accepted("apply", self.try_apply(manifest).await).object
    }

    /// Applies every document of a YAML file's text.
    pub async fn apply_all(&self, yaml: &str) -> Vec<Value> {
        let documents: Result<Vec<_>, _> =
            serde_yaml::Deserializer::from_str(yaml).map(Value::deserialize).collect();
        let mut applied = Vec::new();
        for document in documents.expect("bad YAML").into_iter().filter(|document| !document.is_null()) {
            applied.push(self.apply(document).await);
        }
        applied
    }

    pub async fn try_create(&self, manifest: impl Manifest) -> Result<Reply, ApiError> {
        let (collection, object) = self.place(manifest).await?;
        self.api.post(&collection, &object).await
    }

    pub async fn create(&self, manifest: impl Manifest) -> Value {
        accepted("create", self.try_create(manifest).await).object
    }

    /// Returns the path of a collection, for use with [`Test::api`].
    pub async fn path(&self, resource: &str) -> String {
        accepted("find the resource", Kind::named(&self.api, resource).await).collection(&self.namespace)
    }

    async fn object_path(&self, resource: &str, name: &str) -> String {
        format!("{}/{name}", self.path(resource).await)
    }

    pub async fn try_get(&self, resource: &str, name: &str) -> Result<Value, ApiError> {
        self.api.get(&self.object_path(resource, name).await).await
    }

    pub async fn get(&self, resource: &str, name: &str) -> Value {
        accepted("get", self.try_get(resource, name).await)
    }

    /// Returns the objects that match a label selector, in order of name. The selector may be empty.
    pub async fn list(&self, resource: &str, selector: &str) -> Vec<Value> {
        let selector: String = selector.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let list = self.api.get(&format!("{}?labelSelector={selector}", self.path(resource).await)).await;
        serde_json::from_value(accepted("list", list)["items"].take()).unwrap_or_default()
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.list("pods", "").await
    }

    /// An array is a JSON patch. An object is a strategic merge patch for pods, whose lists merge by key,
    /// and a plain merge patch for all other kinds.
    pub async fn try_patch(&self, resource: &str, name: &str, patch: Value) -> Result<Reply, ApiError> {
        let content_type = match resource {
            _ if patch.is_array() => JSON_PATCH,
            "pods" => STRATEGIC_PATCH,
            _ => MERGE_PATCH,
        };
        self.api.patch(&self.object_path(resource, name).await, content_type, &patch).await
    }

    pub async fn patch(&self, resource: &str, name: &str, patch: Value) -> Value {
        accepted("patch", self.try_patch(resource, name, patch).await).object
    }

    pub async fn try_delete(&self, resource: &str, name: &str) -> Result<Reply, ApiError> {
        self.api.delete(&self.object_path(resource, name).await, &json!({})).await
    }

    pub async fn delete(&self, resource: &str, name: &str) {
        accepted("delete", self.try_delete(resource, name).await);
    }

    pub async fn try_evict(&self, pod: &str) -> Result<Reply, ApiError> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.api.post(&format!("{}/eviction", self.object_path("pods", pod).await), &eviction).await
    }

    /// Returns the events about an object, as core `v1` events.
    pub async fn events(&self, object: &Value) -> Vec<Value> {
        let path = format!("/api/v1/events?fieldSelector=involvedObject.uid%3D{}", object.uid());
        let events = self.api.get(&path);
        accepted("list events", events.await).items("/items").to_vec()
    }

    /// Returns the manifest's collection and object. Notes a new cluster-wide object, so that the test can delete
    /// it.
    pub(super) async fn place(&self, manifest: impl Manifest) -> Result<(String, Value), ApiError> {
        let mut object = manifest.into_json();
        let kind = Kind::of(&self.api, &object).await?;
        let collection = kind.collection(&self.namespace);
        let path = format!("{collection}/{}", object.name());
        self.collections.lock().insert(collection.clone());
        if kind.is_namespaced {
            object["metadata"]["namespace"] = json!(self.namespace);
        } else if !object.name().is_empty() && self.api.get(&path).await.is_err_and(|error| error.code == 404)
        {
            self.cluster_wide.lock().push(path);
        }
        Ok((collection, object))
    }
}
