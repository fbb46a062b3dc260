//! The model's objects, stored by resource, namespace and name.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use refit_api::{Time, json};
use refit_cache::{Key, Pod, Pvc, Resource, Uid, View};
use refit_runtime::{ApiServerFeatures, ReconcileContext};
use serde_json::{Value, json};

/// The objects of a cluster, and its clock.
pub struct Cluster {
    /// The present time, which moves only when the caller moves it.
    pub now: Time,
    pub(crate) objects: HashMap<Resource, BTreeMap<Key, ModelObject>>,
    /// The resourceVersion of the latest creation or change. All resources share this counter.
    pub(crate) resource_version: u64,
    /// Owners that are not in the model, and that the garbage collector takes to exist.
    pub(crate) outside_owners: HashSet<Uid>,
}

pub(crate) struct ModelObject {
    pub(crate) json: Value,
    pub(crate) resource_version: u64,
    /// The view that was decoded last. The next view inherits from it, as in the manager's cache.
    view: RefCell<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Default for Cluster {
    fn default() -> Self {
        Cluster::at(Time::from_seconds(1_800_000_000))
    }
}

impl Cluster {
    /// Makes an empty cluster whose clock shows `now`.
    pub fn at(now: Time) -> Self {
        Cluster { now, objects: HashMap::new(), resource_version: 0, outside_owners: HashSet::new() }
    }

    /// Returns the context of a reconcile that begins now, with no earlier failures.
    pub fn reconcile_context(&self) -> ReconcileContext<'static> {
        ReconcileContext {
            now: self.now,
            seed: self.resource_version,
            server: ApiServerFeatures { has_resize_subresource: true },
            failures: &[],
            readings: &[],
        }
    }

    /// Moves the clock forward.
    pub fn wait(&mut self, seconds: i64) {
        self.now = self.now.plus_seconds(seconds);
    }

    /// Adds an object under its own namespace and name. The object keeps its UID, generation and status.
    ///
    /// An object that cannot be decoded as a `V` is refused.
    pub fn add<V: View>(&mut self, object: Value) -> Result<()> {
        let unreadable = || format!("cannot read {} {}", V::RESOURCE.kind, object["metadata"]["name"]);
        let key = V::decode(&object.to_string()).with_context(unreadable)?.meta().key();
        self.create(V::RESOURCE, key, object)
    }

    /// Returns an object as JSON, if it exists.
    pub fn object(&self, resource: Resource, key: &Key) -> Option<&Value> {
        self.stored(resource, key).map(|stored| &stored.json)
    }

    /// Returns the view of an object, if the object exists. It fails if a write has made the object unreadable.
    pub fn get<V: View>(&self, key: &Key) -> Result<Option<Arc<V>>> {
        self.stored(V::RESOURCE, key).map(|stored| stored.view(key)).transpose()
    }

    /// Returns the views of all objects of a kind, sorted by namespace and name.
    pub fn list<V: View>(&self) -> Result<Vec<Arc<V>>> {
        self.objects.get(&V::RESOURCE).into_iter().flatten().map(|(key, stored)| stored.view(key)).collect()
    }

    /// Edits an object, and returns whether that changed it. If `edit` fails, the object stays as it was.
    ///
    /// A change gives the object a new resourceVersion, and a change of its spec also raises its generation.
    pub fn update(
        &mut self,
        resource: Resource,
        key: &Key,
        edit: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<bool> {
        let stored = self.objects.get_mut(&resource).and_then(|objects| objects.get_mut(key));
        let stored = stored.with_context(|| format!("{} {key} does not exist", resource.kind))?;
        let mut edited = stored.json.clone();
        edit(&mut edited).with_context(|| format!("cannot change {} {key}", resource.kind))?;
        if edited == stored.json {
            return Ok(false);
        }
        ensure!(edited["metadata"].is_object(), "{} {key} would lose its metadata", resource.kind);
        if edited["spec"] != stored.json["spec"] {
            let generation = edited["metadata"]["generation"].as_i64().unwrap_or(0);
            json::set(&mut edited["metadata"], "generation", generation.saturating_add(1));
        }
        self.resource_version += 1;
        json::set(&mut edited["metadata"], "resourceVersion", self.resource_version.to_string());
        (stored.json, stored.resource_version) = (edited, self.resource_version);
        Ok(true)
    }

    /// Applies a JSON merge patch to an object, and returns whether that changed it.
    pub fn merge_patch(&mut self, resource: Resource, key: &Key, patch: &Value) -> Result<bool> {
        self.update(resource, key, |object| {
            json_patch::merge(object, patch);
            Ok(())
        })
    }

    /// Removes an object at once, whatever its finalizers. Returns whether the object existed.
    pub fn force_delete(&mut self, resource: Resource, key: &Key) -> bool {
        self.objects.get_mut(&resource).and_then(|objects| objects.remove(key)).is_some()
    }

    /// Marks a pod or a PVC as terminating, and removes any other object at once. Returns whether anything changed.
    pub(crate) fn begin_deletion(&mut self, resource: Resource, key: &Key) -> Result<bool> {
        if resource != Pod::RESOURCE && resource != Pvc::RESOURCE {
            return Ok(self.force_delete(resource, key));
        }
        // The time is fixed, so that deleting an object again does not change it.
        self.merge_patch(resource, key, &json!({"metadata": {"deletionTimestamp": Time::from_seconds(0)}}))
    }

    /// Stores an object under `key`, and fills in the metadata that the API server would.
    pub(crate) fn create(&mut self, resource: Resource, key: Key, mut object: Value) -> Result<()> {
        ensure!(object["metadata"].is_object() && !key.name.is_empty(), "a {} has no name", resource.kind);
        self.resource_version += 1;
        let resource_version = self.resource_version;
        let mut metadata =
            json!({"uid": format!("uid-{resource_version}"), "generation": 1, "creationTimestamp": self.now});
        json_patch::merge(&mut metadata, &object["metadata"]);
        json::set(&mut metadata, "namespace", &*key.namespace);
        json::set(&mut metadata, "resourceVersion", resource_version.to_string());
        json::set(&mut object, "metadata", metadata);
        let stored = ModelObject { json: object, resource_version, view: RefCell::default() };
        self.objects.entry(resource).or_default().insert(key, stored);
        Ok(())
    }

    pub(crate) fn stored(&self, resource: Resource, key: &Key) -> Option<&ModelObject> {
        self.objects.get(&resource)?.get(key)
    }
}

impl ModelObject {
    fn view<V: View>(&self, key: &Key) -> Result<Arc<V>> {
        let previous = self.view.take().and_then(|view| view.downcast::<V>().ok());
        let view = match previous {
            Some(view) if view.meta().resource_version == self.resource_version => view,
            previous => {
                let mut view = V::decode(&self.json.to_string())
                    .with_context(|| format!("cannot read {} {key}", V::RESOURCE.kind))?;
                previous.inspect(|previous| view.inherit(previous));
                Arc::new(view)
            }
        };
        self.view.replace(Some(view.clone()));
        Ok(view)
    }
}
