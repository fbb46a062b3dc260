//! Runs the kubelet model for every pod on a simulated node.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Simulator,
    kubelet::{self, Surroundings, Timers, Write},
    pod::{KeyReference, Pod},
};
use crate::api::{ApiError, Change, JSON, STRATEGIC_PATCH, WithResourceVersion};

const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const RETRY: Duration = Duration::from_millis(500);
static WRITES_IN_FLIGHT: Semaphore = Semaphore::const_new(32);

#[derive(Default)]
pub(super) struct Pods {
    by_uid: HashMap<String, Entry>,
    addresses_given: u32,
}

struct Entry {
    pod: Pod,
    address: Ipv4Addr,
    timers: Timers,
    /// The resourceVersion of the simulator's last write. An older state from the watch is ignored.
    written: u64,
    /// A task is queued or writing; it steps again if `changed` is set meanwhile.
    busy: bool,
    changed: bool,
}

impl Pods {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.by_uid.values().map(|entry| &entry.pod)
    }

    fn store(&mut self, pod: Pod) {
        if let Some(entry) = self.by_uid.get_mut(&pod.metadata.uid) {
            entry.pod = pod;
            return;
        }
        let address = Ipv4Addr::from(FIRST_POD_IP.to_bits() + self.addresses_given % (1 << 22));
        self.addresses_given += 1;
        let entry =
            Entry { pod, address, timers: Timers::default(), written: 0, busy: false, changed: false };
        self.by_uid.insert(entry.pod.metadata.uid.clone(), entry);
    }
}

impl Simulator {
    pub(super) fn on_pod(self: &Arc<Self>, change: Change<Pod>) {
        match change {
            Change::Listed(pods) => {
                let present: HashSet<_> = pods.iter().map(|pod| &pod.metadata.uid).collect();
                self.pods.lock().by_uid.retain(|uid, _| present.contains(uid));
                pods.into_iter().for_each(|pod| self.on_pod(Change::Applied(pod)));
            }
            Change::Applied(pod) => {
                self.note_claims(&pod);
                let (uid, is_bound) = (pod.metadata.uid.clone(), !pod.spec.node_name.is_empty());
                self.pods.lock().store(pod);
                if is_bound {
                    self.wake(uid);
                }
            }
            Change::Deleted(pod) => {
                self.note_claims(&pod);
                self.pods.lock().by_uid.remove(&pod.metadata.uid);
            }
        }
    }

    fn note_claims(&self, pod: &Pod) {
        if pod.claims().next().is_some() {
            self.storage_changed.notify_one();
        }
    }

    pub(super) fn wake_where(self: &Arc<Self>, wanted: impl Fn(&Pod) -> bool) {
        let uids: Vec<_> =
            self.pods.lock().iter().filter(|pod| wanted(pod)).map(|pod| pod.metadata.uid.clone()).collect();
        uids.into_iter().for_each(|uid| self.wake(uid));
    }

    fn wake(self: &Arc<Self>, uid: String) {
        let mut pods = self.pods.lock();
        let Some(entry) = pods.by_uid.get_mut(&uid) else { return };
        entry.changed = true;
        if !std::mem::replace(&mut entry.busy, true) {
            tokio::spawn(self.clone().work(uid));
        }
    }

    fn wake_at(self: &Arc<Self>, uid: &str, time: Instant) {
        let (this, uid) = (self.clone(), uid.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep_until(time).await;
            this.wake(uid);
        });
    }

    async fn work(self: Arc<Self>, uid: String) {
        // The permit is taken before the step is computed, so that the pod cannot change while a write is queued.
        let _permit = WRITES_IN_FLIGHT.acquire().await;
        while let Some((path, write)) = self.next_write(&uid) {
            match self.write(&path, &uid, write).await {
                Ok(resource_version) => {
                    if let Some(entry) = self.pods.lock().by_uid.get_mut(&uid) {
                        entry.written = resource_version;
                    }
                }
                // The pod has changed or gone, and the watch will say so.
                Err(error) if matches!(error.code, 404 | 409) => {}
                Err(error) => {
                    tracing::warn!("writing {path}: {error}");
                    self.wake_at(&uid, Instant::now() + RETRY);
                }
            }
        }
    }

    /// Computes the pod's next write. If there is none, the pod is marked as no longer busy.
    fn next_write(self: &Arc<Self>, uid: &str) -> Option<(String, Write)> {
        let mut pods = self.pods.lock();
        let entry = pods.by_uid.get_mut(uid)?;
        let is_fresh = entry.pod.metadata.resource_version.parse().unwrap_or(u64::MAX) >= entry.written;
        let write = (std::mem::take(&mut entry.changed) && is_fresh).then(|| self.step(entry)).flatten();
        entry.busy = write.is_some();
        let (write, metadata) = (write?, &entry.pod.metadata);
        Some((format!("/api/v1/namespaces/{}/pods/{}", metadata.namespace, metadata.name), write))
    }

    fn step(self: &Arc<Self>, entry: &mut Entry) -> Option<Write> {
        let nodes = self.nodes.lock();
        let has_key = |namespace: &str, wanted: &KeyReference| {
            let maps = self.config_keys.lock();
            maps.get(&(namespace.to_owned(), wanted.name.clone()))
                .is_some_and(|keys| keys.contains(&wanted.key))
        };
        let around = Surroundings {
            node: nodes.get(&entry.pod.spec.node_name)?,
            pod_ip: &entry.address.to_string(),
            has_key: &has_key,
            now: self.started.elapsed(),
            timestamp: &super::timestamp(),
        };
        let already_set = entry.timers.wake_at;
        let write = kubelet::step(&entry.pod, &around, &mut entry.timers);
        if let Some(time) = entry.timers.wake_at.filter(|time| Some(*time) != already_set) {
            self.wake_at(&entry.pod.metadata.uid, self.started + time);
        }
        write
    }

    /// Sends a write, and returns the resourceVersion that the watch must reach before the next step.
    async fn write(&self, path: &str, uid: &str, write: Write) -> Result<u64, ApiError> {
        match write {
            Write::Status(patch) => {
                let path = format!("{path}/status?fieldManager=kubelet");
                let reply = self.api.send::<WithResourceVersion>(
                    Method::PATCH,
                    &path,
                    STRATEGIC_PATCH,
                    METADATA_ONLY,
                    Some(&patch),
                );
                Ok(reply.await?.object.metadata.resource_version.parse().unwrap_or_default())
            }
            Write::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.api.send::<IgnoredAny>(Method::DELETE, path, JSON, JSON, Some(&options)).await.map(|_| 0)
            }
        }
    }
}
