//! The model cluster's etcd, which holds the objects and every change that was ever made to them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use refit_api::json::items;
use serde_json::Value;
use tokio::time::Instant;

use crate::kinds::ObjectKind;

/// The party that made a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Actor {
    Manager,
    /// A drain or a container restart, which a budget may refuse.
    Evictor,
    /// A step of the history, such as a user's edit or a failure, which no webhook is asked about.
    Outside,
    /// The scheduler, a kubelet, a node daemon or the volume driver.
    Kubelet,
    /// The garbage collector.
    Collector,
    /// The user's controller that serves the lifecycle hooks.
    Hooks,
}

/// One state of an object.
pub(crate) struct StoredObject {
    pub(crate) json: Value,
    /// The JSON that managers are sent. It differs from `json` only under a sabotage.
    pub(crate) text: String,
    /// The sequence number of the change that stored this state.
    pub(crate) sequence: u64,
}

impl Deref for StoredObject {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

/// Returns the string, or an empty string for any other value.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl StoredObject {
    pub(crate) fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub(crate) fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    pub(crate) fn has_finalizers(&self) -> bool {
        !items(&self["metadata"]["finalizers"]).is_empty()
    }

    /// Returns the UID of the object's controller.
    pub(crate) fn controller(&self) -> Option<&str> {
        self.owners().iter().find(|owner| owner["controller"] == true).map(|owner| text(&owner["uid"]))
    }

    /// Whether the object matches the set's selector.
    pub(crate) fn is_selected(&self) -> bool {
        self.label("app") == Some("web")
    }

    /// A bystander is named like one of the set's objects but belongs to someone else, so no manager may write to it.
    pub(crate) fn is_bystander(&self) -> bool {
        self.label("bystander").is_some()
    }
}

/// The creation, update or removal of one object.
pub(crate) struct StoredChange {
    /// Changes of all kinds are numbered together, from 1.
    pub(crate) sequence: u64,
    pub(crate) at: Instant,
    pub(crate) actor: Actor,
    pub(crate) kind: ObjectKind,
    pub(crate) before: Option<Arc<StoredObject>>,
    pub(crate) after: Option<Arc<StoredObject>>,
}

impl StoredChange {
    /// Returns the object after the change, or its last state if the change removed it.
    pub(crate) fn object(&self) -> &Arc<StoredObject> {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a before or an after")
    }

    pub(crate) fn begins_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| !before.is_terminating())
            && self.after.as_ref().is_none_or(|after| after.is_terminating())
    }
}

#[derive(Default)]
pub(crate) struct ObjectStore {
    /// A kind has an entry once an object of it has been stored. No history uses a name in two namespaces.
    objects: BTreeMap<ObjectKind, BTreeMap<String, Arc<StoredObject>>>,
    /// The change at index `n` has the sequence number `n + 1`.
    log: Vec<StoredChange>,
}

impl ObjectStore {
    /// Returns the sequence number of the latest change.
    pub(crate) fn sequence(&self) -> u64 {
        self.log.len() as u64
    }

    /// Returns the kinds of which an object has ever been stored.
    pub(crate) fn kinds(&self) -> Vec<ObjectKind> {
        self.objects.keys().copied().collect()
    }

    pub(crate) fn get(&self, kind: ObjectKind, name: &str) -> Option<Arc<StoredObject>> {
        self.objects.get(&kind)?.get(name).cloned()
    }

    pub(crate) fn all(&self, kind: ObjectKind) -> impl Iterator<Item = &Arc<StoredObject>> + Clone {
        self.objects.get(&kind).map(BTreeMap::values).unwrap_or_default()
    }

    /// Returns the objects of a kind without borrowing the store, so that the caller can change them.
    pub(crate) fn copies(&self, kind: ObjectKind) -> Vec<Arc<StoredObject>> {
        self.all(kind).cloned().collect()
    }

    /// Whether the object that an owner reference names exists.
    pub(crate) fn has_owner(&self, reference: &Value) -> bool {
        let mut of_that_name =
            self.objects.values().filter_map(|objects| objects.get(text(&reference["name"])));
        of_that_name.any(|object| reference["uid"] == object.uid())
    }

    pub(crate) fn changes_since(&self, sequence: u64) -> &[StoredChange] {
        &self.log[sequence as usize..]
    }

    pub(crate) fn put(
        &mut self,
        actor: Actor,
        kind: ObjectKind,
        name: &str,
        after: Option<Arc<StoredObject>>,
    ) {
        let objects = self.objects.entry(kind).or_default();
        let before = match &after {
            Some(after) => objects.insert(name.into(), after.clone()),
            None => objects.remove(name),
        };
        let sequence = self.sequence() + 1;
        self.log.push(StoredChange { sequence, at: Instant::now(), actor, kind, before, after });
    }
}
