//! Runs the probes that this node's NodePodProbe lists, and reports in its status.

mod metrics;
mod network;
mod report;
mod slots;
#[cfg(test)]
mod tests;
mod track;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use refit_api::podprobe::{NodePodProbe, NodePodProbeStatus};
use refit_cache::{Custom, Key, Meta, Text};
use refit_runtime::{Outcome, Target, Verb, Write};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use self::report::StatusChange;
use self::slots::ProbeSlots;
use self::track::ProbeTrack;
use self::worker::ProbeWorker;
use crate::Daemon;

/// Changes within this time of each other go into one write.
const PAUSE: Duration = Duration::from_millis(100);
/// Output that differs in every run is published this often.
const MESSAGE_INTERVAL: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(10);

/// A probe whose task ends when this is dropped.
struct RunningProbe {
    worker: Arc<ProbeWorker>,
    task: JoinHandle<()>,
}

impl Drop for RunningProbe {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Prober {
    daemon: Daemon,
    changed: Arc<Notify>,
    slots: ProbeSlots,
    /// The probes by the UID of their pod, and then by their name.
    running: HashMap<String, BTreeMap<String, RunningProbe>>,
}

pub(crate) async fn run(daemon: Daemon, shared_slots: usize) {
    let (context, node) = (daemon.context.clone(), daemon.node_name.clone());
    let store = context.cache.store_where::<Custom<NodePodProbe>>(&format!("metadata.name={node}"));
    let changed = Arc::new(Notify::new());
    let signal = changed.clone();
    store.subscribe(move |_, _| signal.notify_one());

    let slots = ProbeSlots::new(shared_slots);
    let mut prober = Prober { daemon, changed: changed.clone(), slots, running: HashMap::new() };
    let (mut followed, mut last_sent) = (None, NodePodProbeStatus::default());
    let (mut messages_due, mut pause) = (Instant::now(), PAUSE);
    loop {
        let object = store.get(&Text::default(), &node);
        let Some((object, spec)) = object.as_deref().and_then(|it| Some((it, it.spec.as_ref().ok()?))) else {
            (followed, prober.running) = (None, HashMap::new());
            metrics::PROBES.set(0);
            changed.notified().await;
            continue;
        };
        let version = Some((object.meta.uid.clone(), object.meta.generation));
        if followed != version {
            prober.follow(&object.meta, spec, &object.status);
            followed = version;
        }
        let status = report::status(spec, |pod, probe| {
            Some(prober.running.get(pod)?.get(probe)?.worker.track.lock().clone())
        });
        match report::compare(&status, &object.status, &last_sent) {
            StatusChange::None => changed.notified().await,
            StatusChange::Messages if Instant::now() < messages_due => {
                sleep(PAUSE).await;
                _ = timeout_at(messages_due, changed.notified()).await;
            }
            StatusChange::Messages | StatusChange::States => {
                let verb = Verb::ReplaceStatus(serde_json::json!(status));
                match context.write(&[Write { target: Target::any_state(object), verb }]).await {
                    Outcome::Failed(error) => {
                        warn!("cannot write the status of the NodePodProbe: {error}");
                        pause = (pause * 2).min(LAST_RETRY);
                    }
                    _ => {
                        (last_sent, messages_due, pause) = (status, Instant::now() + MESSAGE_INTERVAL, PAUSE)
                    }
                }
                sleep(pause).await;
            }
        }
    }
}

impl Prober {
    /// Starts, restarts and stops workers so that they are those of `spec`.
    fn follow(&mut self, node: &Meta, spec: &NodePodProbe, published: &NodePodProbeStatus) {
        let (mut before, node) = (std::mem::take(&mut self.running), Arc::new(node.clone()));
        for pod in &spec.pod_probes {
            let mut earlier = before.remove(&pod.uid).unwrap_or_default();
            let results = published.pod_probe_statuses.iter().find(|results| results.uid == pod.uid);
            for probe in &pod.probes {
                let (track, delay) = match earlier.remove(&probe.name) {
                    Some(running) if running.worker.probe == *probe => {
                        self.running.entry(pod.uid.clone()).or_default().insert(probe.name.clone(), running);
                        continue;
                    }
                    Some(edited) => (edited.worker.track.lock().clone().after_edit(), Duration::ZERO),
                    None => {
                        let result =
                            results.and_then(|it| it.probe_states.iter().find(|it| it.name == probe.name));
                        // A new daemon spreads the runs out, unless a pod waits for its first result.
                        let share = if result.is_some() { fastrand::f64() } else { 0.0 };
                        let problem =
                            results.and_then(|it| it.problems.iter().find(|it| it.name == probe.name));
                        (
                            ProbeTrack::resumed(&probe.name, result, problem),
                            probe.probe.period().mul_f64(share),
                        )
                    }
                };
                let worker = Arc::new(ProbeWorker {
                    daemon: self.daemon.clone(),
                    node: node.clone(),
                    pod: Key { namespace: pod.namespace.as_str().into(), name: pod.name.as_str().into() },
                    uid: pod.uid.as_str().into(),
                    probe: probe.clone(),
                    slots: self.slots.of(&pod.namespace),
                    track: Mutex::new(track),
                    changed: self.changed.clone(),
                });
                let running = RunningProbe { task: tokio::spawn(worker.clone().run(delay)), worker };
                self.running.entry(pod.uid.clone()).or_default().insert(probe.name.clone(), running);
            }
        }
        self.slots.keep_only(spec.pod_probes.iter().map(|pod| &*pod.namespace).collect());
        metrics::PROBES.set(self.running.values().map(|probes| probes.len() as i64).sum());
    }
}
