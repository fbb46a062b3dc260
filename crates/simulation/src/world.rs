//! The state that all tasks of one history share. Every change to an object goes through it, and is checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use refit_api::json::items;
use refit_model::NAMESPACE;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::api_server::{RegisteredHook, WriteFaults};
use crate::edits::strategic;
use crate::kinds::{self, ObjectKind};
use crate::manager::SimulatedManager;
use crate::staged::Measurements;
use crate::store::{Actor, ObjectStore, StoredObject, text};
use crate::{ClusterHistory, HistoryStep, RefusedStep, Sabotage, Violation, clock, pod, promises};

/// When pods have an etcd of their own, the resourceVersions of all other kinds are higher by this much.
const MAIN_ETCD_LEAD: u64 = 1_000_000;
/// Each restore takes all resourceVersions back by this much, which no history makes up for.
const LOST_IN_RESTORE: u64 = 100_000;
const RESTORE_OUTAGE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct SharedWorld(Arc<Mutex<SimulatedWorld>>);

impl SharedWorld {
    pub(crate) fn new(history: &ClusterHistory, is_traced: bool) -> Self {
        SharedWorld(Arc::new(Mutex::new(SimulatedWorld {
            history: history.clone(),
            rng: Rng::with_seed(history.seed),
            store: ObjectStore::default(),
            notifiers: Arc::default(),
            watch_notifiers: BTreeMap::new(),
            pod_hooks: Arc::new([]),
            managers: Vec::new(),
            faults: WriteFaults::default(),
            outage_until: Instant::now(),
            refusals: Vec::new(),
            restores_ahead: history
                .steps
                .iter()
                .filter(|(_, it)| matches!(it, HistoryStep::Restore(_)))
                .count() as u64,
            failed_nodes: BTreeSet::new(),
            deleted_by_manager: BTreeSet::new(),
            leader_knowledge: LeaderKnowledge { sequence: 0, at: Instant::now() },
            known_at_changes: Vec::new(),
            skipped: BTreeSet::new(),
            clock_jumped_at: None,
            measurements: Measurements::default(),
            writes: 0,
            violation: None,
            trace: is_traced.then(Vec::new),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, SimulatedWorld> {
        self.0.lock()
    }
}

/// Wakes the tasks that model the rest of the cluster.
#[derive(Default)]
pub(crate) struct Notifiers {
    /// Kubelets, the garbage collector or the hook controller may have something to do.
    pub(crate) cluster: Notify,
    pub(crate) leader_died: Notify,
}

/// What the leader had certainly been told before it made any of the plans that it is now carrying out. The checks
/// do not blame it for overlooking what others changed later. Its own writes always count as known.
#[derive(Clone, Copy)]
pub(crate) struct LeaderKnowledge {
    /// The leader knew every change up to this sequence number.
    pub(crate) sequence: u64,
    /// No plan that is being carried out was made before this time.
    pub(crate) at: Instant,
}

pub(crate) struct SimulatedWorld {
    pub(crate) history: ClusterHistory,
    pub(crate) rng: Rng,
    pub(crate) store: ObjectStore,
    pub(crate) notifiers: Arc<Notifiers>,
    /// Each of these wakes the watches of its kind when they may have something to send.
    pub(crate) watch_notifiers: BTreeMap<ObjectKind, Arc<Notify>>,
    pub(crate) managers: Vec<SimulatedManager>,
    /// The pod webhooks in the order of their calls. All managers register the same ones.
    pub(crate) pod_hooks: Arc<[RegisteredHook]>,
    pub(crate) faults: WriteFaults,
    pub(crate) outage_until: Instant,
    /// What the cluster refuses, and until when.
    pub(crate) refusals: Vec<(RefusedStep, Instant)>,
    pub(crate) restores_ahead: u64,
    pub(crate) failed_nodes: BTreeSet<String>,
    /// The names of pods that a manager has deleted while they were active, or found gone when it tried to.
    pub(crate) deleted_by_manager: BTreeSet<String>,
    pub(crate) leader_knowledge: LeaderKnowledge,
    /// For each change, the last change that the leader certainly knew of at that time.
    pub(crate) known_at_changes: Vec<u64>,
    /// The sequence numbers of the changes that a watch has left out.
    pub(crate) skipped: BTreeSet<u64>,
    pub(crate) clock_jumped_at: Option<Instant>,
    pub(crate) measurements: Measurements,
    /// How many writes the managers have attempted, not counting events.
    pub(crate) writes: u64,
    /// The first promise that was broken.
    pub(crate) violation: Option<Violation>,
    pub(crate) trace: Option<Vec<String>>,
}

impl SimulatedWorld {
    /// Returns the resourceVersion that a kind has after the change with this sequence number.
    pub(crate) fn resource_version(&self, kind: ObjectKind, sequence: u64) -> u64 {
        let lead = if self.history.pods_have_own_etcd && kind != kinds::POD { MAIN_ETCD_LEAD } else { 0 };
        sequence + lead + self.restores_ahead * LOST_IN_RESTORE
    }

    /// This is the inverse of [`Self::resource_version`].
    pub(crate) fn sequence_of(&self, kind: ObjectKind, resource_version: u64) -> u64 {
        resource_version.saturating_sub(self.resource_version(kind, 0))
    }

    pub(crate) fn wake_watches(&self, kind: ObjectKind) {
        self.watch_notifiers.get(&kind).into_iter().for_each(|notifier| notifier.notify_waiters());
    }

    /// Adds a line to the trace, if one is kept and no promise has been broken yet.
    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            trace.push(format!("{:>8.3} {}", clock::elapsed_ms() as f64 / 1000.0, line()));
        }
    }

    pub(crate) fn create(&mut self, actor: Actor, kind: ObjectKind, mut json: Value) -> Arc<StoredObject> {
        let metadata = &mut json["metadata"];
        metadata["uid"] = format!("uid-{}", self.store.sequence() + 1).into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = json!(clock::now());
        if kind.resource(self.history.workload).namespaced && metadata["namespace"].is_null() {
            metadata["namespace"] = NAMESPACE.into();
        }
        self.commit(actor, kind, json)
    }

    /// Stores `json` in place of `old`, unless they are the same.
    pub(crate) fn update(
        &mut self,
        actor: Actor,
        kind: ObjectKind,
        old: &Arc<StoredObject>,
        mut json: Value,
    ) -> Arc<StoredObject> {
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
        kind: ObjectKind,
        old: &Arc<StoredObject>,
        edit: impl FnOnce(&mut Value),
    ) {
        let mut json = old.json.clone();
        edit(&mut json);
        self.update(actor, kind, old, json);
    }

    /// Returns the terminating object, unless the object is removed at once.
    pub(crate) fn delete(
        &mut self,
        actor: Actor,
        kind: ObjectKind,
        old: &Arc<StoredObject>,
    ) -> Option<Arc<StoredObject>> {
        if !matches!(kind, kinds::POD | kinds::PVC) && !old.has_finalizers() {
            self.remove(actor, kind, old);
            return None;
        } else if old.is_terminating() {
            return Some(old.clone());
        }
        let mut json = old.json.clone();
        json["metadata"]["deletionTimestamp"] = json!(clock::now());
        let terminating = self.commit(actor, kind, json);
        let needs_no_kubelet = kind == kinds::POD && (!pod::is_bound(old) || pod::is_finished(old));
        if needs_no_kubelet && !old.has_finalizers() {
            self.remove(Actor::Collector, kind, &terminating);
        }
        Some(terminating)
    }

    /// Removes every reference to `owner`, as the garbage collector does before an orphaning deletion.
    pub(crate) fn orphan_dependents(&mut self, owner: &StoredObject) {
        let release = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": owner.uid()}]}});
        for kind in self.store.kinds() {
            for object in self.store.copies(kind).iter().filter(|object| !object.owners().is_empty()) {
                self.edit(Actor::Collector, kind, object, |object| strategic(object, &release));
            }
        }
    }

    /// Puts back the objects as they were `age` ago, at lower resourceVersions than any manager has seen. The log keeps
    /// this as changes from outside, so the checks know what a manager may still believe.
    pub(crate) fn restore(&mut self, age: Duration) {
        let log = self.store.changes_since(0);
        let is_in_snapshot = |at: Instant| at == log[0].at || at.elapsed() >= age;
        let mut snapshot = BTreeMap::new();
        for change in log {
            let state = snapshot.entry((change.kind, change.object().name().to_owned())).or_insert(None);
            if is_in_snapshot(change.at) {
                state.clone_from(&change.after);
            }
        }
        self.restores_ahead -= 1;
        self.outage_until = self.outage_until.max(Instant::now() + RESTORE_OUTAGE);
        // No promise is about what the restore itself changes.
        let violation = self.violation.clone();
        for ((kind, name), state) in snapshot {
            self.store.get(kind, &name).into_iter().for_each(|lost| self.remove(Actor::Outside, kind, &lost));
            state.into_iter().for_each(|object| _ = self.commit(Actor::Outside, kind, object.json.clone()));
            self.violation.clone_from(&violation);
        }
        self.watch_notifiers.values().for_each(|notifier| notifier.notify_waiters());
    }

    pub(crate) fn remove(&mut self, actor: Actor, kind: ObjectKind, old: &StoredObject) {
        self.record(actor, kind, old.name(), None);
    }

    fn commit(&mut self, actor: Actor, kind: ObjectKind, mut json: Value) -> Arc<StoredObject> {
        let sequence = self.store.sequence() + 1;
        json["metadata"]["resourceVersion"] = self.resource_version(kind, sequence).to_string().into();
        let object = Arc::new(StoredObject { text: self.as_managers_see(kind, &json), json, sequence });
        self.record(actor, kind, object.name(), Some(object.clone()));
        object
    }

    fn as_managers_see(&self, kind: ObjectKind, json: &Value) -> String {
        let on_spec =
            |patch| json!({"spec": serde_json::from_str::<Value>(patch).expect("the sabotage is JSON")});
        let misreading = match (self.history.sabotage, kind) {
            (Some(Sabotage::MisreadSpec(misread, patch)), _) if misread == kind => on_spec(patch),
            (Some(Sabotage::MisreadLaterSpec(misread, patch)), _)
                if misread == kind && json["metadata"]["generation"] != 1 =>
            {
                on_spec(patch)
            }
            (Some(Sabotage::MisreadText(misread, from, to)), _) if misread == kind => {
                return json.to_string().replace(from, to);
            }
            (Some(Sabotage::MisreadOwners), kinds::POD)
                if json["metadata"]["labels"]["bystander"].is_string() =>
            {
                json!({"metadata": {"labels": {"app": "web"}, "ownerReferences": null}})
            }
            (Some(Sabotage::MisreadRestartRecords), kinds::POD) => {
                json!({"metadata": {"annotations": {refit_api::restart::RESTARTED_FOR: null}}})
            }
            (Some(Sabotage::MisreadPodLabels), kinds::POD) => json!({"metadata": {"labels": null}}),
            _ => return serde_json::to_string(json).expect("a value can be written"),
        };
        let mut misread = json.clone();
        json_patch::merge(&mut misread, &misreading);
        misread.to_string()
    }

    fn record(&mut self, actor: Actor, kind: ObjectKind, name: &str, after: Option<Arc<StoredObject>>) {
        self.update_leader_knowledge();
        self.known_at_changes.push(self.leader_knowledge.sequence);
        self.store.put(actor, kind, name, after);
        self.wake_watches(kind);
        self.notifiers.cluster.notify_one();
        let change = &self.store.changes_since(self.store.sequence() - 1)[0];
        let verdict = promises::check(self, change);
        let (before, after, sequence) = (change.before.clone(), change.after.clone(), change.sequence);
        self.note(|| format!("#{sequence} {actor:?}: {kind:?} {name} {}", difference(before, after)));
        if let Err(violation) = verdict {
            self.violation.get_or_insert(violation);
        }
    }
}

fn difference(before: Option<Arc<StoredObject>>, after: Option<Arc<StoredObject>>) -> String {
    let Some(after) = after else { return "is gone".into() };
    let Some(before) = before else { return format!("is created: {}", after.json) };
    let operations = json!(json_patch::diff(&before, &after));
    let is_informative = |operation: &&Value| {
        !["resourceVersion", "Time"].iter().any(|noise| text(&operation["path"]).ends_with(noise))
    };
    let show = |operation: &Value| format!("{}={}", text(&operation["path"]), operation["value"]);
    items(&operations).iter().filter(is_informative).map(show).collect::<Vec<_>>().join(" ")
}
