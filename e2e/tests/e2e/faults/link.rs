//! What lies between the managers and the API server, and the ways in which it fails.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::{HeaderValue, RETRY_AFTER};
use http_body_util::BodyExt;
use parking_lot::{Mutex, MutexGuard};
use refit_e2e::proxy::{self, Call, Response};
use tokio::sync::watch;
use tokio::time::sleep;

use super::fleet::WORKLOADS;

/// Fewer than any one workload needs for a rollout, so that each has one left to be held.
const POD_WRITES_BEFORE_HOLD: usize = 7;
/// Long enough for a controller to act on what it has got so far.
const LATENCY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Default)]
pub(super) enum Mode {
    #[default]
    Healthy,
    /// After a few writes to pods, the next are carried out, but their replies wait for the end of this mode.
    HoldingReplies,
    /// The pod watches that are open deliver nothing more, and stay open. New ones work.
    SilencingPodWatches,
    /// Pod watches are closed, and new ones are refused.
    RefusingPodWatches,
    /// Pods are listed one at a time, and slowly.
    ListingSlowly,
    /// Some of all requests meet a [`Mishap`], and watches lag and break.
    Unreliable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mishap {
    Throttled,
    FailedBefore,
    FailedAfter,
    ReplyLost,
    /// As by a quota that the first copy has used up.
    ResendRefused,
}

/// What has passed through since the mode was last set. Managers are known by their index.
#[derive(Default)]
pub(super) struct Traffic {
    /// All but dry runs, events and the Lease.
    pub(super) writes: Vec<(usize, String)>,
    pub(super) lease_writes: usize,
    pub(super) held_workloads: BTreeSet<&'static str>,
    pub(super) opened_pod_watches: BTreeSet<usize>,
    pub(super) expired_pod_watches: BTreeSet<usize>,
    pub(super) mishaps_of_pod_writes: BTreeSet<Mishap>,
    /// Writes to pods that were carried out without their sender learning so.
    unanswered: BTreeSet<(String, Bytes)>,
    pod_writes: usize,
    other_requests: usize,
}

#[derive(Clone, Default)]
pub(super) struct Link {
    mode: watch::Sender<Mode>,
    traffic: Arc<Mutex<Traffic>>,
}

impl Link {
    pub(super) fn set(&self, mode: Mode) {
        *self.traffic() = Traffic::default();
        self.mode.send_replace(mode);
    }

    pub(super) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock()
    }

    /// The hook of a manager's proxy.
    pub(super) async fn carry(self, manager: usize, mut call: Call) -> anyhow::Result<Response> {
        let mode = *self.mode.borrow();
        let turn = self.note(manager, &call);
        let is_pod_read = call.path() == "/api/v1/pods";
        match mode {
            Mode::Unreliable => self.carry_badly(call, turn).await,
            Mode::RefusingPodWatches if is_pod_read => {
                Ok(proxy::failure(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"))
            }
            _ if is_pod_read && call.is_watch() => self.watch_pods(manager, call).await,
            Mode::ListingSlowly if is_pod_read => {
                let page = call.parameter("continue").unwrap_or_default();
                *call.request.uri_mut() = format!("/api/v1/pods?limit=1&continue={page}").parse()?;
                sleep(LATENCY).await;
                call.forward().await
            }
            Mode::HoldingReplies if is_pod_write(&call) && turn > POD_WRITES_BEFORE_HOLD => {
                let workload = workload_of(&call);
                let reply = call.forward().await;
                self.traffic().held_workloads.extend(workload);
                self.mode.subscribe().wait_for(|mode| *mode != Mode::HoldingReplies).await?;
                reply
            }
            _ => call.forward().await,
        }
    }

    /// Returns the call's number, among writes to pods or among all others.
    fn note(&self, manager: usize, call: &Call) -> usize {
        let traffic = &mut *self.traffic();
        if call.is_write() && call.path().contains("/leases") {
            traffic.lease_writes += 1;
        } else if call.is_write() && call.parameter("dryRun").is_none() && !call.path().ends_with("/events") {
            traffic.writes.push((manager, format!("{} {}", call.request.method(), call.path())));
        }
        let count = if is_pod_write(call) { &mut traffic.pod_writes } else { &mut traffic.other_requests };
        *count += 1;
        *count
    }

    async fn watch_pods(self, manager: usize, call: Call) -> anyhow::Result<Response> {
        let mut mode = self.mode.subscribe();
        let reply = call.forward().await?;
        self.traffic().opened_pod_watches.insert(manager);
        let fault = async move {
            let breaks = [Mode::SilencingPodWatches, Mode::RefusingPodWatches, Mode::Unreliable];
            while mode.changed().await.is_ok() && !breaks.contains(&mode.borrow()) {}
            if *mode.borrow() == Mode::SilencingPodWatches { Ending::Silence } else { Ending::Reset }
        };
        Ok(proxy::edit_body(reply, |events| {
            let events = events.take_until(Box::pin(fault));
            stream::unfold(Some((self, events)), move |open| async move {
                let (link, mut events) = open?;
                let Some(chunk) = events.next().await else {
                    return match events.take_result()? {
                        Ending::Silence => std::future::pending().await,
                        Ending::Reset => Some((Err(io::ErrorKind::ConnectionReset.into()), None)),
                    };
                };
                if chunk.as_ref().is_ok_and(|chunk| String::from_utf8_lossy(chunk).contains("Expired")) {
                    link.traffic().expired_pod_watches.insert(manager);
                }
                Some((chunk, Some((link, events))))
            })
        }))
    }

    async fn carry_badly(self, call: Call, turn: usize) -> anyhow::Result<Response> {
        let write = (call.path().to_owned(), call.request.body().clone());
        let is_resend = self.traffic().unanswered.remove(&write);
        // Fixed turns, so that every rollout meets all of them.
        let turn = turn % if is_pod_write(&call) { 11 } else { 23 };
        let mishap = match turn {
            _ if is_resend => Mishap::ResendRefused,
            1 | 9 => Mishap::ReplyLost,
            4 => Mishap::Throttled,
            6 => Mishap::FailedAfter,
            7 => Mishap::FailedBefore,
            _ if call.is_watch() => return Ok(lagging_and_short(call.forward().await?)),
            _ => return call.forward().await,
        };
        if is_pod_write(&call) {
            let mut traffic = self.traffic();
            traffic.mishaps_of_pod_writes.insert(mishap);
            traffic.unanswered.extend((mishap == Mishap::ReplyLost && turn == 9).then_some(write));
        }
        if matches!(mishap, Mishap::ReplyLost | Mishap::FailedAfter) && !call.is_watch() {
            call.forward().await?.into_body().collect().await?;
        }
        match mishap {
            Mishap::ReplyLost => bail!("the reply is lost"),
            Mishap::ResendRefused => Ok(proxy::failure(StatusCode::FORBIDDEN, "Forbidden")),
            Mishap::Throttled => {
                let mut reply = proxy::failure(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests");
                reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
                Ok(reply)
            }
            _ => Ok(proxy::failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError")),
        }
    }
}

enum Ending {
    Silence,
    Reset,
}

fn lagging_and_short(watch: Response) -> Response {
    proxy::edit_body(watch, |events| {
        let late = events.take(150).map(async |chunk| {
            sleep(LATENCY).await;
            chunk
        });
        late.buffered(150).chain(stream::iter([Err(io::ErrorKind::ConnectionReset.into())]))
    })
}

fn is_pod_write(call: &Call) -> bool {
    call.is_write()
        && call.parameter("dryRun").is_none()
        && call.path().split('/').any(|segment| segment == "pods")
}

fn workload_of(call: &Call) -> Option<&'static str> {
    let body = String::from_utf8_lossy(call.request.body());
    let is_named = |name: &&str| {
        call.path().contains(&format!("/pods/{name}-")) || body.contains(&format!("\"name\":\"{name}-"))
    };
    WORKLOADS.iter().map(|workload| workload.name).find(is_named)
}
