//! Holds the keys that need a reconcile. A key is queued once, and never has two reconciles at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use refit_cache::{Key, Resource, Store, View};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::metrics::QueueMetrics;

/// A cheap handle to one controller's queue.
#[derive(Clone)]
pub struct Queue(Arc<SharedQueue>);

struct SharedQueue {
    state: Mutex<QueueState>,
    changed: Notify,
    metrics: QueueMetrics,
}

#[derive(Default)]
struct QueueState {
    entries: HashMap<Key, QueueEntry>,
    /// The objects of these keys have changed. They go ahead of the sweep.
    fresh: VecDeque<Key>,
    /// These keys are only being checked. A key that has been reconciled as a fresh key in the meantime is skipped.
    sweep: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
    depth: usize,
    is_open: bool,
}

#[derive(Default)]
struct QueueEntry {
    stage: QueueStage,
    timer: Option<Instant>,
    /// A change before this moment only sets the timer.
    rest_until: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
enum QueueStage {
    #[default]
    Idle,
    Queued {
        since: Instant,
        is_fresh: bool,
    },
    Running {
        since: Instant,
        woken: bool,
    },
}

impl Queue {
    /// Makes a queue that ignores wakes until [`Queue::open`] is called.
    pub fn new(controller: &'static str) -> Self {
        let metrics = QueueMetrics::new(controller);
        Queue(Arc::new(SharedQueue { state: Mutex::default(), changed: Notify::new(), metrics }))
    }

    /// Asks for a reconcile of this object.
    pub fn wake(&self, key: Key) {
        self.edit(|state| {
            if state.is_open {
                state.wake(key, true, Instant::now());
            }
        });
    }

    /// Asks for a reconcile of each of these objects.
    pub fn wake_all(&self, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.wake(key));
    }

    /// Wakes the controller of every object in `store` that changes, if it is of the kind `owner`.
    pub fn wake_owners_of<V: View>(&self, store: &Store<V>, owner: Resource) {
        let queue = self.clone();
        store.subscribe(move |old, new| {
            for meta in old.into_iter().chain(new).map(View::meta) {
                if let Some(controller) = meta.controller().filter(|controller| controller.is(&owner)) {
                    let namespace =
                        if owner.namespaced { meta.namespace.clone() } else { Default::default() };
                    queue.wake(Key { namespace, name: controller.name.clone() });
                }
            }
        });
    }

    /// Queues these objects behind all objects that have changed.
    pub fn sweep(&self, keys: impl IntoIterator<Item = Key>) {
        self.edit(|state| keys.into_iter().for_each(|key| state.wake(key, false, Instant::now())));
    }

    /// Starts accepting wakes. Earlier wakes are dropped, since a standby would only pile them up and a leader
    /// starts with a sweep.
    pub fn open(&self) {
        self.edit(|state| state.is_open = true);
    }

    /// Waits for the next key to reconcile. The caller must call [`Queue::done`] for that key.
    pub async fn next(&self) -> Key {
        loop {
            let changed = self.0.changed.notified();
            let now = Instant::now();
            match self.edit(|state| state.take(now).ok_or_else(|| state.timers.first().map(|(at, _)| *at))) {
                Ok((key, queued_since)) => {
                    self.0.metrics.waited.observe(now.duration_since(queued_since).as_secs_f64());
                    self.0.metrics.adds.inc();
                    return key;
                }
                Err(Some(timer)) => _ = tokio::time::timeout_at(timer, changed).await,
                Err(None) => changed.await,
            }
        }
    }

    /// Ends the reconcile of `key`. The next reconcile starts no sooner than `rest_until`, and otherwise no later
    /// than `again`.
    pub fn done(&self, key: &Key, again: Option<Instant>, rest_until: Instant) {
        self.edit(|state| state.done(key, again, rest_until, Instant::now()));
        // A worker that sleeps must learn of the new timer.
        self.0.changed.notify_one();
    }

    /// Returns when each running reconcile began.
    pub(crate) fn running_since(&self) -> Vec<Instant> {
        let since = |entry: &QueueEntry| {
            if let QueueStage::Running { since, .. } = entry.stage { Some(since) } else { None }
        };
        self.0.state.lock().entries.values().filter_map(since).collect()
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut QueueState) -> T) -> T {
        let mut state = self.0.state.lock();
        let first_timer = |state: &QueueState| state.timers.first().map(|(at, _)| *at);
        let timer_before = first_timer(&state);
        let result = edit(&mut state);
        self.0.metrics.depth.set(state.depth as i64);
        if state.depth > 0 || first_timer(&state) != timer_before {
            self.0.changed.notify_one();
        }
        result
    }
}

impl QueueState {
    fn wake(&mut self, key: Key, is_fresh: bool, now: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        let since = match (&mut entry.stage, entry.rest_until) {
            (QueueStage::Running { woken, .. }, _) => return *woken = true,
            (QueueStage::Idle, Some(rested)) if rested > now => return self.set_timer(&key, Some(rested)),
            (QueueStage::Queued { since, is_fresh: false }, _) if is_fresh => *since,
            (QueueStage::Queued { .. }, _) => return,
            (QueueStage::Idle, _) => {
                self.depth += 1;
                now
            }
        };
        entry.stage = QueueStage::Queued { since, is_fresh };
        if is_fresh { self.fresh.push_back(key) } else { self.sweep.push_back(key) }
    }

    fn take(&mut self, now: Instant) -> Option<(Key, Instant)> {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.set_timer(&key, None);
            self.wake(key, true, now);
        }
        loop {
            let key = self.fresh.pop_front().or_else(|| self.sweep.pop_front())?;
            if let Some(entry) = self.entries.get_mut(&key)
                && let QueueStage::Queued { since, .. } = entry.stage
            {
                entry.stage = QueueStage::Running { since: now, woken: false };
                self.depth -= 1;
                return Some((key, since));
            }
        }
    }

    fn done(&mut self, key: &Key, again: Option<Instant>, rest_until: Instant, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let woken = matches!(entry.stage, QueueStage::Running { woken: true, .. });
        entry.stage = QueueStage::Idle;
        entry.rest_until = Some(rest_until);
        self.set_timer(key, again.map(|at| at.max(rest_until)));
        if woken {
            self.wake(key.clone(), true, now);
        } else if again.is_none() && rest_until <= now {
            self.entries.remove(key);
        }
    }

    fn set_timer(&mut self, key: &Key, at: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        if let Some(old) = std::mem::replace(&mut entry.timer, at) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(at.map(|at| (at, key.clone())));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(name: &str) -> Key {
        Key { namespace: "ns".into(), name: name.into() }
    }

    fn drain(state: &mut QueueState, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| state.take(now)).map(|(key, _)| key.name.into()).collect()
    }

    #[test]
    fn an_edit_goes_ahead_of_the_sweep_and_gets_one_reconcile() {
        let (mut state, now) = (QueueState::default(), Instant::now());
        ["a", "b", "c"].into_iter().for_each(|name| state.wake(key(name), false, now));
        state.wake(key("c"), true, now);
        state.wake(key("c"), true, now);
        assert_eq!(drain(&mut state, now), ["c", "a", "b"]);
        assert_eq!(state.depth, 0);
    }

    #[test]
    fn a_change_during_a_reconcile_causes_another_after_it() {
        let (mut state, now) = (QueueState::default(), Instant::now());
        state.wake(key("a"), true, now);
        state.take(now);
        state.wake(key("a"), true, now);
        assert!(drain(&mut state, now).is_empty());
        state.done(&key("a"), None, now, now);
        assert_eq!(drain(&mut state, now), ["a"]);
        state.done(&key("a"), None, now, now);
        assert!(state.entries.is_empty());
    }

    #[test]
    fn changes_during_the_rest_do_not_put_the_reconcile_off() {
        let (mut state, now) = (QueueState::default(), Instant::now());
        let after = |millis| now + Duration::from_millis(millis);
        state.wake(key("a"), true, now);
        state.take(now);
        state.done(&key("a"), Some(after(5000)), after(10), now);
        state.wake(key("a"), true, after(1));
        state.wake(key("a"), true, after(9));
        assert!(drain(&mut state, after(9)).is_empty());
        assert_eq!(drain(&mut state, after(10)), ["a"]);
    }
}
