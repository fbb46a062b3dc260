use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::Time;
use refit_cache::{Pod, Pvc, Resource, View};
use refit_runtime::{Action, ApiServerFeatures, Plan, ReconcileContext, Verb, Write};
use serde_json::{Value, json};

use crate::kubelet;
use crate::patch::{self, items};

/// The one namespace of the model.
pub const NAMESPACE: &str = "ns";

pub struct Cluster {
    pub now: Time,
    objects: BTreeMap<(&'static str, String), Stored>,
    version: u64,
}

struct Stored {
    json: Value,
    version: u64,
    /// The view that was last asked for, which a cache would compare the next one with.
    view: RefCell<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Default for Cluster {
    fn default() -> Self {
        Cluster { now: Time::from_seconds(1_800_000_000), objects: BTreeMap::new(), version: 0 }
    }
}

impl Cluster {
    /// The circumstances of a pass that begins now.
    pub fn reconcile_context(&self) -> ReconcileContext<'static> {
        ReconcileContext {
            now: self.now,
            seed: self.version,
            server: ApiServerFeatures { has_resize_subresource: true },
            failures: &[],
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now = self.now.plus_seconds(seconds);
    }

    /// Adds an object. It keeps the UID, generation and status that it has.
    pub fn insert<V: View>(&mut self, object: Value) {
        self.create(V::RESOURCE, object);
    }

    pub fn json<V: View>(&self, name: &str) -> &Value {
        &self
            .objects
            .get(&(V::RESOURCE.plural, name.into()))
            .unwrap_or_else(|| panic!("{name} does not exist"))
            .json
    }

    /// Applies a JSON merge patch, as a user would.
    pub fn patch<V: View>(&mut self, name: &str, patch: Value) {
        self.edit::<V>(name, |object| json_patch::merge(object, &patch));
    }

    pub fn edit<V: View>(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        self.change(V::RESOURCE, name, edit);
    }

    /// Marks a pod or claim as terminating, and removes anything else at once.
    pub fn delete<V: View>(&mut self, name: &str) {
        self.begin_deletion(V::RESOURCE, name);
    }

    /// Removes an object at once, whatever its finalizers.
    pub fn remove<V: View>(&mut self, name: &str) {
        self.objects.remove(&(V::RESOURCE.plural, name.into()));
    }

    pub fn view<V: View>(&self, name: &str) -> Option<Arc<V>> {
        self.objects.get(&(V::RESOURCE.plural, name.into())).map(Stored::view)
    }

    /// Sorted by name.
    pub fn views<V: View>(&self) -> Vec<Arc<V>> {
        let of_kind = self.objects.iter().filter(|((plural, _), _)| *plural == V::RESOURCE.plural);
        of_kind.map(|(_, stored)| stored.view()).collect()
    }

    /// Carries out the whole plan, and says whether anything changed.
    pub fn carry_out(&mut self, plan: &Plan) -> bool {
        let before = (self.version, self.objects.len());
        plan.actions.iter().for_each(|action| self.run(action, usize::MAX));
        self.write_status(plan);
        before != (self.version, self.objects.len())
    }

    pub fn write_status(&mut self, plan: &Plan) {
        if let Some(status) = &plan.status {
            self.write(&status.write, status.write.target.resource_version);
        }
    }

    /// Makes the action's writes in order, but at most `limit`: a manager may die after any of them.
    pub fn run(&mut self, action: &Action, limit: usize) {
        let mut last: Option<(&Write, u64)> = None;
        for write in action.writes.iter().take(limit) {
            let same = |last: &Write| {
                (last.target.resource, &last.target.key) == (write.target.resource, &write.target.key)
            };
            let follows = last.filter(|(last, _)| same(last)).map(|(_, version)| version);
            match self.write(write, write.target.resource_version.map(|planned| follows.unwrap_or(planned))) {
                Some(version) => last = Some((write, version)),
                None => return,
            }
        }
    }

    /// Lets the scheduler or the kubelet do the next thing for one pod. Returns whether there was one.
    ///
    /// The image tag `broken` never becomes ready, `missing` cannot be pulled, `X-alias` is the same image as
    /// `X`, and more than 100 cores are infeasible.
    pub fn step_pod(&mut self, name: &str) -> bool {
        let Some(pod) = self.view::<Pod>(name) else { return false };
        if pod.meta.terminating {
            return pod.meta.finalizers.is_empty()
                && self.objects.remove(&(Pod::RESOURCE.plural, name.into())).is_some();
        }
        let (before, now) = (self.version, self.now);
        if pod.node.is_none() {
            let node =
                pod.pinned_to.as_ref().map_or_else(|| format!("node-{}", before % 3), ToString::to_string);
            self.edit::<Pod>(name, |pod| pod["spec"]["nodeName"] = node.into());
        } else if !pod.is_finished() {
            self.edit::<Pod>(name, |pod| kubelet::step(pod, now));
        }
        self.version != before
    }

    /// One step for every pod, then garbage collection. Returns whether anything changed.
    pub fn step(&mut self) -> bool {
        let stepped = self.views::<Pod>().iter().filter(|pod| self.step_pod(&pod.meta.name)).count();
        self.collect_garbage() || stepped > 0
    }

    /// Deletes objects whose owners are all gone, and lets go of terminating claims that no pod mounts.
    pub fn collect_garbage(&mut self) -> bool {
        let before = (self.version, self.objects.len());
        let exists =
            |owner: &Value| self.objects.values().any(|found| found.json["metadata"]["uid"] == owner["uid"]);
        let ownerless = |resource: Resource| -> Vec<(Resource, String)> {
            let abandoned = self.objects.iter().filter(|((plural, _), stored)| {
                let owners = items(&stored.json["metadata"]["ownerReferences"]);
                *plural == resource.plural && !owners.is_empty() && !owners.iter().any(exists)
            });
            abandoned.map(|((_, name), _)| (resource, name.clone())).collect()
        };
        for (resource, name) in [ownerless(Pod::RESOURCE), ownerless(Pvc::RESOURCE)].concat() {
            self.begin_deletion(resource, &name);
        }
        let pods = self.views::<Pod>();
        for claim in self.views::<Pvc>().iter().filter(|claim| claim.meta.terminating) {
            if !pods.iter().any(|pod| pod.claims.contains(&claim.meta.name)) {
                self.objects.remove(&(Pvc::RESOURCE.plural, claim.meta.name.to_string()));
            }
        }
        before != (self.version, self.objects.len())
    }

    /// The object's version afterwards, or `None` if a precondition failed.
    fn write(&mut self, write: &Write, version: Option<u64>) -> Option<u64> {
        let (resource, name) = (write.target.resource, write.target.key.name.as_str());
        let stored = self.objects.get(&(resource.plural, name.into()));
        let is_as_planned = stored.is_some_and(|stored| {
            version.is_none_or(|version| version == stored.version)
                && write
                    .target
                    .uid
                    .as_ref()
                    .is_none_or(|uid| stored.json["metadata"]["uid"] == uid.to_string())
        });
        match &write.verb {
            Verb::Create(object) if stored.is_none() => {
                self.create(resource, serde_json::from_str(object).expect("a creation holds JSON"));
            }
            Verb::Patch { patch, .. } if is_as_planned && resource.is_custom => {
                self.change(resource, name, |o| json_patch::merge(o, patch))
            }
            Verb::Patch { patch, .. } if is_as_planned => {
                self.change(resource, name, |o| patch::strategic(o, patch))
            }
            Verb::JsonPatch(operations) if is_as_planned => {
                let patch: json_patch::Patch = serde_json::from_value(json!(operations)).expect("a patch");
                self.change(resource, name, |o| json_patch::patch(o, &patch).expect("the patch applies"))
            }
            Verb::ReplaceStatus(status) if is_as_planned => {
                self.change(resource, name, |o| o["status"] = status.clone())
            }
            Verb::Delete | Verb::Evict if is_as_planned => self.begin_deletion(resource, name),
            Verb::Orphan if is_as_planned => {
                let terminating =
                    json!({"metadata": {"deletionTimestamp": self.now, "finalizers": ["orphan"]}});
                self.change(resource, name, |o| json_patch::merge(o, &terminating))
            }
            Verb::DryRun(_) => {}
            _ => return None,
        }
        Some(self.objects.get(&(resource.plural, name.into())).map_or(0, |stored| stored.version))
    }

    fn create(&mut self, resource: Resource, mut json: Value) {
        self.version += 1;
        let mut metadata =
            json!({"uid": format!("uid-{}", self.version), "generation": 1, "creationTimestamp": self.now});
        json_patch::merge(&mut metadata, &json["metadata"]);
        metadata["namespace"] = if resource.namespaced { NAMESPACE } else { "" }.into();
        metadata["resourceVersion"] = self.version.to_string().into();
        let name = metadata["name"].as_str().expect("an object has a name").to_owned();
        json["metadata"] = metadata;
        self.objects.insert(
            (resource.plural, name),
            Stored { json, version: self.version, view: RefCell::default() },
        );
    }

    fn change(&mut self, resource: Resource, name: &str, edit: impl FnOnce(&mut Value)) {
        let stored = self.objects.get_mut(&(resource.plural, name.into()));
        let stored = stored.unwrap_or_else(|| panic!("{name} does not exist"));
        let mut json = stored.json.clone();
        edit(&mut json);
        if json == stored.json {
            return;
        }
        if json["spec"] != stored.json["spec"] {
            json["metadata"]["generation"] =
                (json["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        }
        self.version += 1;
        json["metadata"]["resourceVersion"] = self.version.to_string().into();
        (stored.json, stored.version) = (json, self.version);
    }

    fn begin_deletion(&mut self, resource: Resource, name: &str) {
        if resource == Pod::RESOURCE || resource == Pvc::RESOURCE {
            let since = json!(Time::from_seconds(0));
            self.change(resource, name, |object| object["metadata"]["deletionTimestamp"] = since);
        } else {
            self.objects.remove(&(resource.plural, name.into()));
        }
    }
}

impl Stored {
    fn view<V: View>(&self) -> Arc<V> {
        let previous = self.view.take().and_then(|view| view.downcast::<V>().ok());
        let view = match previous {
            Some(view) if view.meta().resource_version == self.version => view,
            previous => {
                let mut view = V::decode(&self.json.to_string()).expect("a stored object can be decoded");
                previous.inspect(|previous| view.inherit(previous));
                Arc::new(view)
            }
        };
        self.view.replace(Some(view.clone()));
        view
    }
}
