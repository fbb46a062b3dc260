//! Watches, and the ways in which they fail.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::time::{Instant, timeout_at};

use super::{Body, Call};
use crate::history::WatchFault;
use crate::manager::Role;
use crate::store::{Actor, Change, Kind};
use crate::world::{Shared, World};
use crate::{Sabotage, Workload};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

/// How the events of one kind reach one manager.
#[derive(Default)]
pub(crate) struct Feed {
    lag: Duration,
    stalled_until: Option<Instant>,
    /// Watches that were opened under a lower count are silent.
    silences: u32,
    /// The same for watches that have expired.
    compactions: u32,
    drops: u32,
}

impl Feed {
    pub(crate) fn suffer(&mut self, fault: WatchFault) {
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

    /// What was lost stays lost, and a silent watch stays silent.
    pub(crate) fn heal(&mut self) {
        (self.lag, self.drops) = (Duration::ZERO, 0);
    }
}

struct Watch {
    shared: Shared,
    manager: usize,
    kind: Kind,
    is_shared: bool,
    sent: u64,
    silences: u32,
    compactions: u32,
    bookmark_at: Instant,
}

pub(super) fn open(shared: &Shared, call: &Call) -> Response<Body> {
    let Some(kind) = call.kind else {
        return Response::new(StreamBody::new(stream::pending()).boxed_unsync());
    };
    let feed = &shared.lock().managers[call.manager].feeds[kind as usize];
    let watch = Watch {
        shared: shared.clone(),
        manager: call.manager,
        kind,
        is_shared: call.is_of_shared_informer(),
        sent: call.parameter("resourceVersion").and_then(|version| version.parse().ok()).unwrap_or(0),
        silences: feed.silences,
        compactions: feed.compactions,
        bookmark_at: Instant::now() + BOOKMARK_INTERVAL,
    };
    let events = stream::unfold(watch, |mut watch| async move {
        let line = watch.next().await;
        Some((Ok::<_, Infallible>(Frame::data(Bytes::from(line))), watch))
    });
    Response::new(StreamBody::new(events).boxed_unsync())
}

fn event(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn event_of(change: &Change) -> String {
    match (&change.before, &change.after) {
        (None, Some(after)) => event("ADDED", &after.text),
        (_, Some(after)) => event("MODIFIED", &after.text),
        (_, None) => {
            let mut metadata = change.object()["metadata"].clone();
            metadata["resourceVersion"] = change.version.to_string().into();
            event("DELETED", &format!("{{\"metadata\":{metadata}}}"))
        }
    }
}

impl Watch {
    async fn next(&mut self) -> String {
        let (shared, bells) = (self.shared.clone(), self.shared.lock().bells.clone());
        loop {
            let rung = bells.watches[self.kind as usize].notified();
            let next = self.poll(&mut shared.lock());
            match next {
                Ok(line) => return line,
                Err(Some(due)) => _ = timeout_at(due, rung).await,
                Err(None) => std::future::pending().await,
            }
        }
    }

    /// The next line, or when to look again.
    fn poll(&mut self, world: &mut World) -> Result<String, Option<Instant>> {
        world.advance_horizon();
        let (manager, now) = (&mut world.managers[self.manager], Instant::now());
        let feed = &mut manager.feeds[self.kind as usize];
        if manager.role == Role::Dead || feed.silences > self.silences {
            return Err(None);
        } else if feed.stalled_until > Some(now) {
            return Err(feed.stalled_until);
        } else if feed.compactions > self.compactions {
            return Ok(event("ERROR", r#"{"code": 410}"#));
        }
        let loses_edits = world.history.sabotage == Some(Sabotage::LostEdits) && self.kind == Kind::Set;
        for change in world.store.changes_since(self.sent).iter().filter(|change| change.kind == self.kind) {
            if change.at + feed.lag > now {
                return Err(Some(change.at + feed.lag));
            }
            self.sent = change.version;
            manager.informed.insert((self.kind, self.is_shared), self.sent);
            // A real watch skips nothing. Refit makes up for it all the same, but only for pods that it waits for.
            let is_awaited = change.after.is_some() || world.history.workload == Workload::StatefulSet;
            if feed.drops > 0 && change.actor == Actor::Kubelet && is_awaited {
                feed.drops -= 1;
                world.skipped.insert(change.version);
            } else if !loses_edits {
                manager.stays_busy(false);
                return Ok(event_of(change));
            }
        }
        self.sent = world.store.version();
        if now < self.bookmark_at {
            return Err(Some(self.bookmark_at));
        }
        self.bookmark_at = now + BOOKMARK_INTERVAL;
        Ok(event("BOOKMARK", &format!(r#"{{"metadata": {{"resourceVersion": "{}"}}}}"#, self.sent)))
    }
}
