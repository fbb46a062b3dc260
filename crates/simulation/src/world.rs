//! Everything that one history's tasks share, and the one way to change an object.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use refit_model::NAMESPACE;
use refit_model::patch::items;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::api_server::WriteFaults;
use crate::manager::Manager;
use crate::store::{Actor, KINDS, Kind, Object, Store, text};
use crate::{History, Sabotage, Violation, clock, pod, promises};

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub(crate) fn new(history: &History, is_traced: bool) -> Self {
        Shared(Arc::new(Mutex::new(World {
            history: history.clone(),
            rng: Rng::with_seed(history.seed),
            store: Store::default(),
            bells: Arc::default(),
            managers: Vec::new(),
            faults: WriteFaults::default(),
            outage_until: Instant::now(),
            failed_nodes: BTreeSet::new(),
            dismissed: BTreeSet::new(),
            horizon: Horizon { version: 0, at: Instant::now() },
            skipped: BTreeSet::new(),
            clock_jumped_at: None,
            writes: 0,
            violation: None,
            trace: is_traced.then(Vec::new),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }
}

#[derive(Default)]
pub(crate) struct Bells {
    /// By kind: a watch may have something to send.
    pub(crate) watches: [Notify; KINDS],
    /// Kubelets, the collector or the hooks may have something to do.
    pub(crate) cluster: Notify,
    pub(crate) leader_died: Notify,
}

/// What a leader is known to have seen, before it made any of the plans that are now being carried out.
/// It cannot be blamed for overlooking what others changed later. Its own writes always count.
#[derive(Clone, Copy)]
pub(crate) struct Horizon {
    pub(crate) version: u64,
    /// No such plan is older than this.
    pub(crate) at: Instant,
}

pub(crate) struct World {
    pub(crate) history: History,
    pub(crate) rng: Rng,
    pub(crate) store: Store,
    pub(crate) bells: Arc<Bells>,
    pub(crate) managers: Vec<Manager>,
    pub(crate) faults: WriteFaults,
    pub(crate) outage_until: Instant,
    pub(crate) failed_nodes: BTreeSet<String>,
    /// The names of pods that a manager has deleted while they were active, or found gone when it tried to.
    pub(crate) dismissed: BTreeSet<String>,
    pub(crate) horizon: Horizon,
    /// The versions of changes that a watch has left out.
    pub(crate) skipped: BTreeSet<u64>,
    pub(crate) clock_jumped_at: Option<Instant>,
    /// The managers' attempts, events aside.
    pub(crate) writes: u64,
    /// The first one.
    pub(crate) violation: Option<Violation>,
    pub(crate) trace: Option<Vec<String>>,
}

impl World {
    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            trace.push(format!("{:>8.3} {}", clock::elapsed_ms() as f64 / 1000.0, line()));
        }
    }

    pub(crate) fn create(&mut self, actor: Actor, kind: Kind, mut json: Value) -> Arc<Object> {
        let metadata = &mut json["metadata"];
        metadata["uid"] = format!("uid-{}", self.store.version() + 1).into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = json!(clock::now());
        if !matches!(kind, Kind::Node | Kind::Class | Kind::Namespace | Kind::Sidecars | Kind::NodeImage)
            && metadata["namespace"].is_null()
        {
            metadata["namespace"] = NAMESPACE.into();
        }
        self.commit(actor, kind, json)
    }

    /// Stores `json` in place of `old`, unless they are the same.
    pub(crate) fn update(
        &mut self,
        actor: Actor,
        kind: Kind,
        old: &Arc<Object>,
        mut json: Value,
    ) -> Arc<Object> {
        if json == old.json {
            return old.clone();
        }
        if json["spec"] != old["spec"] {
            json["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().map(|last| last + 1));
        }
        self.commit(actor, kind, json)
    }

    pub(crate) fn edit(
        &mut self,
        actor: Actor,
        kind: Kind,
        old: &Arc<Object>,
        edit: impl FnOnce(&mut Value),
    ) {
        let mut json = old.json.clone();
        edit(&mut json);
        self.update(actor, kind, old, json);
    }

    /// Returns the terminating object, for the kinds that linger.
    pub(crate) fn delete(&mut self, actor: Actor, kind: Kind, old: &Arc<Object>) -> Option<Arc<Object>> {
        if !matches!(kind, Kind::Pod | Kind::Claim) && !old.has_finalizers() {
            self.remove(actor, kind, old);
            return None;
        } else if old.is_terminating() {
            return Some(old.clone());
        }
        let mut json = old.json.clone();
        json["metadata"]["deletionTimestamp"] = json!(clock::now());
        let terminating = self.commit(actor, kind, json);
        let needs_no_kubelet = kind == Kind::Pod && (!pod::is_bound(old) || pod::is_finished(old));
        if needs_no_kubelet && !old.has_finalizers() {
            self.remove(Actor::Collector, kind, &terminating);
        }
        Some(terminating)
    }

    pub(crate) fn remove(&mut self, actor: Actor, kind: Kind, old: &Object) {
        self.record(actor, kind, old.name(), None);
    }

    fn commit(&mut self, actor: Actor, kind: Kind, mut json: Value) -> Arc<Object> {
        let version = self.store.version() + 1;
        json["metadata"]["resourceVersion"] = version.to_string().into();
        let object = Arc::new(Object { text: self.as_managers_see(kind, &json), json, version });
        self.record(actor, kind, object.name(), Some(object.clone()));
        object
    }

    fn as_managers_see(&self, kind: Kind, json: &Value) -> String {
        let on_spec =
            |patch| json!({"spec": serde_json::from_str::<Value>(patch).expect("the sabotage is JSON")});
        let misreading = match (self.history.sabotage, kind) {
            (Some(Sabotage::MisreadSpec(misread, patch)), _) if misread == kind => on_spec(patch),
            (Some(Sabotage::MisreadLaterSpec(misread, patch)), _)
                if misread == kind && json["metadata"]["generation"] != 1 =>
            {
                on_spec(patch)
            }
            (Some(Sabotage::MisreadOwners), Kind::Pod)
                if json["metadata"]["labels"]["bystander"].is_string() =>
            {
                json!({"metadata": {"labels": {"app": "web"}, "ownerReferences": null}})
            }
            _ => return serde_json::to_string(json).expect("a value can be written"),
        };
        let mut misread = json.clone();
        json_patch::merge(&mut misread, &misreading);
        misread.to_string()
    }

    fn record(&mut self, actor: Actor, kind: Kind, name: &str, after: Option<Arc<Object>>) {
        self.advance_horizon();
        self.store.put(actor, kind, name, after);
        self.bells.watches[kind as usize].notify_waiters();
        self.bells.cluster.notify_one();
        let change = &self.store.changes_since(self.store.version() - 1)[0];
        let verdict = promises::check(self, change);
        let (before, after, version) = (change.before.clone(), change.after.clone(), change.version);
        self.note(|| format!("#{version} {actor:?}: {kind:?} {name} {}", difference(before, after)));
        if let Err(violation) = verdict {
            self.violation.get_or_insert(violation);
        }
    }
}

fn difference(before: Option<Arc<Object>>, after: Option<Arc<Object>>) -> String {
    let Some(after) = after else { return "is gone".into() };
    let Some(before) = before else { return format!("is created: {}", after.json) };
    let operations = json!(json_patch::diff(&before, &after));
    let is_telling = |operation: &&Value| {
        !["resourceVersion", "Time"].iter().any(|noise| text(&operation["path"]).ends_with(noise))
    };
    let show = |operation: &Value| format!("{}={}", text(&operation["path"]), operation["value"]);
    items(&operations).iter().filter(is_telling).map(show).collect::<Vec<_>>().join(" ")
}
