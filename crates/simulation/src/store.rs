//! The model cluster's etcd: the objects of one namespace, and every change that was ever made to them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use refit_model::patch::items;
use serde_json::Value;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    Claim,
    Revision,
    Node,
    Class,
    Namespace,
    /// The history's CloneSet, StatefulSet or DaemonSet, or the workloads of its UnitedDeployment.
    Set,
    Sidecars,
    Resize,
    Budget,
    Spread,
    United,
    /// The user's ImagePullJob, and those of a list job or a pre-download.
    PullJob,
    PullList,
    NodeImage,
    /// A ContainerRecreateRequest.
    Restart,
}

pub(crate) const KINDS: usize = Kind::Restart as usize + 1;

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Actor {
    Manager,
    /// A drain, which the budget may refuse.
    Evictor,
    /// The history: users, failures and whatever else asks nobody.
    Outside,
    /// The scheduler, a kubelet, a node daemon or the volume driver, carrying out what was asked of it.
    Kubelet,
    Collector,
    /// The user's controller at the lifecycle hooks.
    Hooks,
}

/// One state of an object.
pub(crate) struct Object {
    pub(crate) json: Value,
    /// What managers are sent.
    pub(crate) text: String,
    pub(crate) version: u64,
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Object {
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

    /// The UID of its controller.
    pub(crate) fn controller(&self) -> Option<&str> {
        self.owners().iter().find(|owner| owner["controller"] == true).map(|owner| text(&owner["uid"]))
    }

    pub(crate) fn is_selected(&self) -> bool {
        self.label("app") == Some("web")
    }

    /// Put there to look like the set's own, which it is not.
    pub(crate) fn is_bystander(&self) -> bool {
        self.label("bystander").is_some()
    }
}

pub(crate) struct Change {
    pub(crate) version: u64,
    pub(crate) at: Instant,
    pub(crate) actor: Actor,
    pub(crate) kind: Kind,
    pub(crate) before: Option<Arc<Object>>,
    pub(crate) after: Option<Arc<Object>>,
}

impl Change {
    /// Its latest state, also if it was deleted.
    pub(crate) fn object(&self) -> &Arc<Object> {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a before or an after")
    }

    pub(crate) fn begins_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| !before.is_terminating())
            && self.after.as_ref().is_none_or(|after| after.is_terminating())
    }
}

#[derive(Default)]
pub(crate) struct Store {
    objects: [BTreeMap<String, Arc<Object>>; KINDS],
    /// The change at index `n` has version `n + 1`.
    log: Vec<Change>,
}

impl Store {
    pub(crate) fn version(&self) -> u64 {
        self.log.len() as u64
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        self.objects[kind as usize].get(name).cloned()
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> + Clone {
        self.objects[kind as usize].values()
    }

    /// The same, for a caller that goes on to change them.
    pub(crate) fn copies(&self, kind: Kind) -> Vec<Arc<Object>> {
        self.all(kind).cloned().collect()
    }

    pub(crate) fn changes_since(&self, version: u64) -> &[Change] {
        &self.log[version as usize..]
    }

    pub(crate) fn put(&mut self, actor: Actor, kind: Kind, name: &str, after: Option<Arc<Object>>) {
        let objects = &mut self.objects[kind as usize];
        let before = match &after {
            Some(after) => objects.insert(name.into(), after.clone()),
            None => objects.remove(name),
        };
        self.log.push(Change { version: self.version() + 1, at: Instant::now(), actor, kind, before, after });
    }
}
