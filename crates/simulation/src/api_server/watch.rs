//! Watches, and the ways in which they fail.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::time::{Instant, timeout_at};

use super::request::RequestScope;
use super::{ApiRequest, ResponseBody};
use crate::history::WatchFault;
use crate::kinds::{self, ObjectKind};
use crate::manager::Role;
use crate::store::{Actor, StoredChange, StoredObject};
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{Sabotage, SetKind};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

/// The faults that affect one manager's watches of one kind.
#[derive(Clone, Copy, Default)]
pub(crate) struct WatchFaults {
    lag: Duration,
    stalled_until: Option<Instant>,
    /// A watch is silent if it was opened while this count was lower.
    silences: u32,
    /// A watch has expired if it was opened while this count was lower.
    compactions: u32,
    drops: u32,
}

impl WatchFaults {
    pub(crate) fn add(&mut self, fault: WatchFault) {
        match fault {
            WatchFault::Lags(millis) => self.lag = Duration::from_millis(millis),
            WatchFault::FallsSilent => self.silences += 1,
            WatchFault::Drops(count) => self.drops += count,
            WatchFault::Stalls(seconds) | WatchFault::Compacted(seconds) => {
                self.stalled_until = Some(Instant::now() + Duration::from_secs(seconds));
                self.compactions += u32::from(matches!(fault, WatchFault::Compacted(_)));
            }
        }
    }

    /// Ends the lag and the dropping. Events that were dropped stay lost, and a silent watch stays silent.
    pub(crate) fn heal(&mut self) {
        (self.lag, self.drops) = (Duration::ZERO, 0);
    }
}

/// How far one of a manager's informers has been told of the changes to its kind.
///
/// The model learns this from watches alone, because an informer's list looks like a controller's live read. Only
/// an informer follows its list with a watch, and that watch names the resourceVersion of the list.
pub(crate) struct InformerProgress {
    pub(crate) kind: ObjectKind,
    /// The selectors in the query tell a manager's informers of one kind apart.
    selectors: String,
    /// The informer has been sent every change up to this sequence number.
    pub(crate) sent: u64,
    open_watches: u32,
    /// The time at which the informer last asked for a watch or closed one.
    last_active: Instant,
}

impl InformerProgress {
    /// Whether the informer has had no watch open, and has asked for none, for this long.
    pub(crate) fn has_been_stopped_for(&self, duration: Duration) -> bool {
        self.open_watches == 0 && self.last_active.elapsed() > duration
    }
}

/// Records what a request for a watch says of its informer, and returns that informer's index. The request counts
/// even if it then fails.
pub(super) fn note_informer(world: &mut SimulatedWorld, request: &ApiRequest) -> Option<usize> {
    let kind = request.kind?;
    let (selectors, _) = request.uri.query()?.split_once("watch=")?;
    let resource_version = request.parameter("resourceVersion").and_then(|text| text.parse().ok());
    let (sent, last_active) = (world.sequence_of(kind, resource_version.unwrap_or(0)), Instant::now());
    // A watch from a resourceVersion that a restore has taken back is accepted, and stays silent.
    if sent > world.store.sequence() {
        return None;
    }
    let informers = &mut world.managers[request.manager].informers;
    let known = informers.iter().position(|it| it.kind == kind && it.selectors == selectors);
    let index = known.unwrap_or_else(|| {
        informers.push(InformerProgress {
            kind,
            selectors: selectors.into(),
            sent,
            open_watches: 0,
            last_active,
        });
        informers.len() - 1
    });
    (informers[index].sent, informers[index].last_active) = (sent, last_active);
    Some(index)
}

struct OpenWatch {
    shared: SharedWorld,
    manager: usize,
    informer: usize,
    kind: ObjectKind,
    scope: RequestScope,
    sent: u64,
    faults_when_opened: WatchFaults,
    bookmark_at: Instant,
    restores_ahead: u64,
}

/// `informer` is the result of [`note_informer`]. The watch of a kind that the model does not store sends nothing.
pub(super) fn open(
    shared: &SharedWorld,
    request: &ApiRequest,
    informer: Option<usize>,
) -> Response<ResponseBody> {
    let Some(informer) = informer else {
        return Response::new(StreamBody::new(stream::pending()).boxed_unsync());
    };
    let (scope, mut world) = (request.scope(), shared.lock());
    let restores_ahead = world.restores_ahead;
    let manager = &mut world.managers[request.manager];
    let progress = &mut manager.informers[informer];
    progress.open_watches += 1;
    let watch = OpenWatch {
        shared: shared.clone(),
        manager: request.manager,
        informer,
        kind: progress.kind,
        scope,
        sent: progress.sent,
        faults_when_opened: *manager.watch_faults.entry(progress.kind).or_default(),
        bookmark_at: Instant::now() + BOOKMARK_INTERVAL,
        restores_ahead,
    };
    let events = stream::unfold(watch, |mut watch| async move {
        let line = watch.next().await?;
        Some((Ok::<_, Infallible>(Frame::data(Bytes::from(line))), watch))
    });
    Response::new(StreamBody::new(events).boxed_unsync())
}

fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

impl OpenWatch {
    /// Returns `None` once the API server has been stopped for a restore.
    async fn next(&mut self) -> Option<String> {
        let shared = self.shared.clone();
        let notifier = shared.lock().watch_notifiers.entry(self.kind).or_default().clone();
        loop {
            let notified = notifier.notified();
            if shared.lock().restores_ahead != self.restores_ahead {
                return None;
            }
            let next = self.poll(&mut shared.lock());
            match next {
                Ok(line) => return Some(line),
                Err(Some(due)) => _ = timeout_at(due, notified).await,
                Err(None) => std::future::pending().await,
            }
        }
    }

    /// Returns the next line, or else the time at which to poll again, if the watch will ever send more.
    fn poll(&mut self, world: &mut SimulatedWorld) -> Result<String, Option<Instant>> {
        world.update_leader_knowledge();
        let first_resource_version = world.resource_version(self.kind, 0);
        let (manager, now) = (&mut world.managers[self.manager], Instant::now());
        let faults = manager.watch_faults.entry(self.kind).or_default();
        if manager.role == Role::Dead || faults.silences > self.faults_when_opened.silences {
            return Err(None);
        } else if faults.stalled_until > Some(now) {
            return Err(faults.stalled_until);
        } else if faults.compactions > self.faults_when_opened.compactions {
            return Ok(event("ERROR", r#"{"code": 410}"#));
        }
        let loses_edits = world.history.sabotage == Some(Sabotage::LostEdits) && self.kind == kinds::SET;
        for change in world.store.changes_since(self.sent).iter().filter(|change| change.kind == self.kind) {
            if change.at + faults.lag > now {
                return Err(Some(change.at + faults.lag));
            }
            self.sent = change.sequence;
            manager.informers[self.informer].sent = self.sent;
            // A real watch skips nothing. Refit recovers from a skipped event anyway, but only for pods that it waits for.
            let is_awaited = change.after.is_some() || world.history.workload == SetKind::StatefulSet;
            if faults.drops > 0 && change.actor == Actor::Kubelet && is_awaited {
                faults.drops -= 1;
                world.skipped.insert(change.sequence);
            } else if !loses_edits
                && let Some(line) = self.event_of(change, first_resource_version + change.sequence)
            {
                manager.stays_busy(false);
                return Ok(line);
            }
        }
        self.sent = world.store.sequence();
        if now < self.bookmark_at {
            return Err(Some(self.bookmark_at));
        }
        self.bookmark_at = now + BOOKMARK_INTERVAL;
        let resource_version = first_resource_version + self.sent;
        Ok(event("BOOKMARK", &format!(r#"{{"metadata": {{"resourceVersion": "{resource_version}"}}}}"#)))
    }

    /// An object that enters or leaves the watch's selector is reported as added or deleted.
    fn event_of(&self, change: &StoredChange, resource_version: u64) -> Option<String> {
        let is_visible = |object: &&Arc<StoredObject>| self.scope.contains(object);
        match (change.before.as_ref().filter(is_visible), change.after.as_ref().filter(is_visible)) {
            (None, None) => None,
            (None, Some(after)) => Some(event("ADDED", &after.text)),
            (Some(_), Some(after)) => Some(event("MODIFIED", &after.text)),
            (Some(before), None) => {
                let mut metadata = before["metadata"].clone();
                metadata["resourceVersion"] = resource_version.to_string().into();
                Some(event("DELETED", &format!("{{\"metadata\":{metadata}}}")))
            }
        }
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        let informer = &mut self.shared.lock().managers[self.manager].informers[self.informer];
        informer.open_watches -= 1;
        informer.last_active = Instant::now();
    }
}
