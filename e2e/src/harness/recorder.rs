//! Records every change to a collection, so that a test can check invariants that must hold at each moment.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::ensure;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::Test;
use crate::{Object, api::Change};

#[derive(Debug, Clone)]
pub struct Record {
    /// When the change reached the test.
    pub at: Instant,
    pub object: Value,
    pub deleted: bool,
}

#[derive(Debug, Default)]
pub struct History {
    /// The objects that existed when the recording began.
    pub initial: Vec<Value>,
    pub changes: Vec<Record>,
    lists: usize,
}

impl History {
    /// Calls `check` after each change, with all objects by name as they then were.
    pub fn replay<'a>(&'a self, mut check: impl FnMut(&'a Record, &BTreeMap<&'a str, &'a Value>)) {
        let mut by_name: BTreeMap<_, _> = self.initial.iter().map(|object| (object.name(), object)).collect();
        for change in &self.changes {
            match change.deleted {
                true => by_name.remove(change.object.name()),
                false => by_name.insert(change.object.name(), &change.object),
            };
            check(change, &by_name);
        }
    }

    /// Returns each state that the object of this name went through after the recording began.
    pub fn states_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.changes.iter().map(|change| &change.object).filter(move |object| object.name() == name)
    }

    fn has_reached(&self, present: &[Value]) -> bool {
        let resource_version =
            |object: &Value| object.text("/metadata/resourceVersion").parse::<u64>().unwrap_or_default();
        let initial = self.initial.iter().map(|object| (object, false));
        let all = initial.chain(self.changes.iter().map(|change| (&change.object, change.deleted)));
        let latest: BTreeMap<_, _> =
            all.map(|(object, deleted)| (object.uid(), (resource_version(object), deleted))).collect();
        present
            .iter()
            .all(|object| latest.get(object.uid()).is_some_and(|(seen, _)| *seen >= resource_version(object)))
            && latest
                .iter()
                .all(|(uid, (_, deleted))| *deleted || present.iter().any(|object| object.uid() == *uid))
    }
}

pub struct Recorder<'a> {
    test: &'a Test,
    resource: String,
    history: Arc<Mutex<History>>,
    watch: JoinHandle<()>,
}

impl Test {
    pub async fn record_pods(&self) -> Recorder<'_> {
        self.record("pods").await
    }

    /// Starts a recording, which includes every change that is made after this method returns.
    pub async fn record(&self, resource: &str) -> Recorder<'_> {
        let history = Arc::new(Mutex::new(History::default()));
        let (api, path, shared) = (self.api.clone(), self.path(resource).await, history.clone());
        let note = move |change| {
            let (mut history, at) = (shared.lock(), Instant::now());
            match change {
                Change::Listed(objects) => (history.initial, history.lists) = (objects, history.lists + 1),
                Change::Applied(object) => history.changes.push(Record { at, object, deleted: false }),
                Change::Deleted(object) => history.changes.push(Record { at, object, deleted: true }),
            }
        };
        let watch = tokio::spawn(async move { api.watch(&path, note).await });
        self.wait_until("the recording to begin", async || history.lock().lists > 0).await;
        Recorder { test: self, resource: resource.to_owned(), history, watch }
    }
}

impl Recorder<'_> {
    /// Waits until the recording has caught up with the server.
    pub async fn catch_up(&self) {
        self.test
            .wait_for("the recording to catch up", async || {
                let present = self.test.list(&self.resource, "").await;
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                ensure!(self.history.lock().has_reached(&present), "the watch is behind");
                Ok(())
            })
            .await;
    }

    /// Catches up, and ends the recording.
    pub async fn finish(self) -> History {
        self.catch_up().await;
        let history = std::mem::take(&mut *self.history.lock());
        assert_eq!(history.lists, 1, "the watch broke off, so the recording has a gap");
        history
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
