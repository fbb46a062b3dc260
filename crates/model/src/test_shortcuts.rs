//! Short calls for the planners' tests. Product code must not use them.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_cache::{Key, Pod, View};
use refit_runtime::{Action, Plan};
use serde_json::Value;

use crate::{Cluster, kubelet};

/// The namespace in which the shortcuts for tests store and find objects.
pub const NAMESPACE: &str = "ns";

fn key_of<V: View>(name: &str) -> Key {
    Key { namespace: if V::RESOURCE.namespaced { NAMESPACE } else { "" }.into(), name: name.into() }
}

/// Shortcuts for tests. They name an object in [`NAMESPACE`] by its name alone, and they panic on any error, since
/// that is a fault in the test or in the planner that it tests.
impl Cluster {
    /// Adds an object, which keeps its UID, generation and status.
    #[track_caller]
    pub fn insert<V: View>(&mut self, object: Value) {
        let key = key_of::<V>(object["metadata"]["name"].as_str().unwrap_or_default());
        self.create(V::RESOURCE, key, object).unwrap();
    }

    /// Returns an object that must exist, as JSON.
    #[track_caller]
    pub fn json<V: View>(&self, name: &str) -> &Value {
        let Some(object) = self.object(V::RESOURCE, &key_of::<V>(name)) else {
            panic!("{name} does not exist")
        };
        object
    }

    /// Applies a JSON merge patch, as a user would.
    #[track_caller]
    pub fn patch<V: View>(&mut self, name: &str, patch: Value) {
        self.merge_patch(V::RESOURCE, &key_of::<V>(name), &patch).unwrap();
    }

    /// Edits an object that must exist.
    #[track_caller]
    pub fn edit<V: View>(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        let edit = |object: &mut Value| {
            edit(object);
            Ok(())
        };
        self.update(V::RESOURCE, &key_of::<V>(name), edit).unwrap();
    }

    /// Marks a pod or a PVC as terminating, and removes any other object at once.
    #[track_caller]
    pub fn delete<V: View>(&mut self, name: &str) {
        self.begin_deletion(V::RESOURCE, &key_of::<V>(name)).unwrap();
    }

    /// Removes an object at once, whatever its finalizers.
    pub fn remove<V: View>(&mut self, name: &str) {
        self.force_delete(V::RESOURCE, &key_of::<V>(name));
    }

    /// Returns the view of an object, if the object exists.
    #[track_caller]
    pub fn view<V: View>(&self, name: &str) -> Option<Arc<V>> {
        self.get(&key_of::<V>(name)).unwrap()
    }

    /// Returns the views of all objects of a kind, sorted by name.
    #[track_caller]
    pub fn views<V: View>(&self) -> Vec<Arc<V>> {
        self.list().unwrap()
    }

    /// Carries out the whole plan, and returns whether anything changed.
    pub fn carry_out(&mut self, plan: &Plan) -> bool {
        let state = |cluster: &Cluster| {
            (cluster.resource_version, cluster.objects.values().map(BTreeMap::len).sum::<usize>())
        };
        let before = state(self);
        plan.actions.iter().for_each(|action| self.run(action, usize::MAX));
        self.write_status(plan);
        state(self) != before
    }

    /// Makes only the plan's status write.
    #[track_caller]
    pub fn write_status(&mut self, plan: &Plan) {
        self.apply_status(plan).unwrap();
    }

    /// Makes the first `limit` writes of an action, as a manager does that dies after them.
    #[track_caller]
    pub fn run(&mut self, action: &Action, limit: usize) {
        self.apply(action, limit).unwrap();
    }

    /// Lets the scheduler or the [`kubelet`] take the next step for one pod. Returns whether there was a step.
    pub fn step_pod(&mut self, name: &str) -> bool {
        let Some(pod) = self.view::<Pod>(name) else { return false };
        if pod.meta.terminating {
            return pod.meta.finalizers.is_empty() && self.force_delete(Pod::RESOURCE, &pod.meta.key());
        }
        let (before, now) = (self.resource_version, self.now);
        if pod.node.is_none() {
            let node =
                pod.pinned_to.as_ref().map_or_else(|| format!("node-{}", before % 3), ToString::to_string);
            self.edit::<Pod>(name, |pod| pod["spec"]["nodeName"] = node.into());
        } else if !pod.is_finished() {
            self.edit::<Pod>(name, |pod| kubelet::step(pod, now));
        }
        self.resource_version != before
    }

    /// Takes one step for every pod, and then collects garbage. Returns whether anything changed.
    pub fn step(&mut self) -> bool {
        let stepped = self.views::<Pod>().iter().filter(|pod| self.step_pod(&pod.meta.name)).count();
        self.collect_garbage() || stepped > 0
    }

    /// Runs the garbage collector once, and returns whether anything changed.
    #[track_caller]
    pub fn collect_garbage(&mut self) -> bool {
        self.run_garbage_collector().unwrap()
    }
}
