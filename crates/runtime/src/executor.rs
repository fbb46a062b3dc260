//! Carries writes out, and records their results in the cache.

use std::time::Duration;

use futures::future::BoxFuture;
use refit_cache::{Answer, Cache, Key, Pod, Resource, View, WriteEffect};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::bucket::Bucket;
use crate::{Cause, Leadership, Settings, Target, Verb, Write, WriteError, budget, request};

const FIRST_RESEND: Duration = Duration::from_millis(50);
const LAST_RESEND: Duration = Duration::from_secs(5);
/// A server error that repeats this often is reported instead of resent.
const SERVER_ERROR_ATTEMPTS: u32 = 4;
/// An attempt that got no answer is given this long to be stored, if the refusal of its resend does not rule that out.
const LATE_WRITE: Duration = Duration::from_secs(1);
/// A budget is asked again after this long, which is well before its reservation for the disruption expires.
const CONSENT_HOLDS: Duration = Duration::from_secs(1);
/// A patch to a pod may hold the time of its plan, from which grace periods and other waits count. It is planned again
/// rather than resent after this long, since it would cut them short.
pub(crate) const PLAN_TIME_HOLDS: Duration = Duration::from_secs(2);

/// The party on whose behalf writes are made, which may change its mind while they are delayed.
pub(crate) trait Writer: Sync {
    /// Asks for the consent of budgets. Returns the outcome of the writes if they may not go ahead.
    fn objection(&self) -> BoxFuture<'_, Option<Outcome>> {
        Box::pin(async { None })
    }

    /// Whether the object for which the writes were planned is gone or going.
    fn is_owner_gone(&self) -> bool {
        false
    }

    /// Is told of each write that was made, even if a later one fails.
    fn succeeded(&self, _: &Write) {}
}

impl Writer for () {}

/// What became of some writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    /// The plan rested on a state that is gone. The cache has the present state.
    Stale,
    Failed(WriteError),
    /// The write was not attempted, because this manager no longer leads, the spec has changed, or etcd was restored.
    Abandoned,
}

impl Outcome {
    pub(crate) fn refused(target: &Target, message: String) -> Self {
        Outcome::Failed(WriteError::new(target, Cause::Refused, message))
    }

    fn unanswered(target: &Target, message: String) -> Self {
        Outcome::Failed(WriteError::new(target, Cause::NoAnswer, message))
    }
}

pub(crate) struct Executor {
    cache: Cache,
    leadership: Leadership,
    /// Permits are given in the order of asking, which shares them fairly between workloads.
    in_flight: Semaphore,
    max_in_flight: u32,
    rate: Option<Bucket>,
    write_timeout: Duration,
}

impl Executor {
    pub(crate) fn new(cache: Cache, leadership: Leadership, settings: &Settings) -> Self {
        let max_in_flight = settings.max_in_flight.clamp(1, 10_000);
        Executor {
            cache,
            leadership,
            in_flight: Semaphore::new(max_in_flight),
            max_in_flight: max_in_flight as u32,
            rate: settings.qps.map(|qps| Bucket::new(qps, settings.burst)),
            write_timeout: settings.write_timeout,
        }
    }

    /// Returns how many actions of one reconcile run at a time.
    pub(crate) fn share(&self) -> usize {
        self.max_in_flight.div_ceil(2) as usize
    }

    pub(crate) async fn drain(&self) {
        _ = self.in_flight.acquire_many(self.max_in_flight).await;
    }

    /// Makes the writes in order, up to the first that does not succeed.
    pub(crate) async fn run(&self, writes: &[Write]) -> Outcome {
        self.run_for(&(), writes).await
    }

    /// Like [`Executor::run`], but asks `writer` for objections after any delay, since a budget's consent expires.
    pub(crate) async fn run_for(&self, writer: &dyn Writer, writes: &[Write]) -> Outcome {
        let mut written: Option<(Resource, &Key, u64)> = None;
        let (started, mut has_written_pod) = (Instant::now(), false);
        let rewinds = self.cache.rewinds();
        for write in writes {
            if !has_written_pod
                && started.elapsed() > CONSENT_HOLDS
                && let Some(objection) = writer.objection().await
            {
                return objection;
            }
            has_written_pod |= write.changes_a_pod();
            let mut target = write.target.clone();
            if let Some((resource, key, resource_version)) = written
                && (resource, key) == (target.resource, &target.key)
            {
                target.resource_version = target.resource_version.and(Some(resource_version));
            }
            match self.write(&target, &write.verb, writer, rewinds).await {
                Ok(None) => {}
                Ok(Some(resource_version)) => {
                    written = Some((target.resource, &write.target.key, resource_version))
                }
                Err(outcome) => return outcome,
            }
            writer.succeeded(write);
        }
        Outcome::Applied
    }

    /// Sends one event, once, whether or not this replica leads.
    pub(crate) async fn send_event_without_leading(&self, event: &Write) -> anyhow::Result<()> {
        let request = request::of(&event.target, &event.verb)?;
        match self.cache.write(&event.target.resource, request, WriteEffect::NotInReply).await? {
            Answer::Stored { .. } => Ok(()),
            Answer::Failed { refusal, .. } => Err(anyhow::anyhow!(refusal.message)),
        }
    }

    /// Returns the object's new resourceVersion, if the reply tells it.
    async fn write(
        &self,
        target: &Target,
        verb: &Verb,
        writer: &dyn Writer,
        rewinds: u32,
    ) -> Result<Option<u64>, Outcome> {
        let (answer, may_have_landed) = self.send_until_answered(target, verb, writer, rewinds).await?;
        let read_again = async || {
            let live = self.cache.refresh(&target.resource, &target.key).await;
            live.map_err(|error| Outcome::unanswered(target, format!("{error:#}")))
        };
        let (code, refusal) = match (answer, verb) {
            (Answer::Stored { .. }, Verb::DryRun(_)) => return Ok(None),
            // The reply to an eviction does not show the pod.
            (Answer::Stored { .. }, Verb::Evict) => return read_again().await.map(|_| None),
            (Answer::Stored { resource_version }, _) => return Ok(Some(resource_version)),
            // The name is checked last, after authorization, admission and validation.
            (Answer::Failed { refusal, .. }, Verb::DryRun(_)) if refusal.reason == "AlreadyExists" => {
                return Ok(None);
            }
            (Answer::Failed { code, refusal, .. }, _) => (code, refusal),
        };
        let is_stale = is_stale(verb, code, &refusal.message);
        let cause = budget::refusing(&refusal).map_or(Cause::Refused, Cause::Budget);
        let refused = Outcome::Failed(WriteError::new(target, cause, refusal.message));
        // A quota or a webhook can refuse a resent write because the first attempt is stored, or is about to be.
        if !is_stale {
            if !may_have_landed || matches!(verb, Verb::DryRun(_)) {
                return Err(refused);
            }
            sleep(LATE_WRITE).await;
        }
        match read_again().await? {
            None if *verb == Verb::Delete && code == 404 => Ok(None),
            // The first attempt may yet be stored. A refused creation is tried again under the same name.
            None if matches!(verb, Verb::Create(_)) && !is_stale => Err(refused),
            // The object is as it was, so the refusal has another cause, such as a missing subresource.
            Some(meta) if Some(meta.resource_version) == target.resource_version => Err(refused),
            _ => Err(Outcome::Stale),
        }
    }

    /// Returns the answer, and whether an earlier copy of the write may have been stored.
    async fn send_until_answered(
        &self,
        target: &Target,
        verb: &Verb,
        writer: &dyn Writer,
        rewinds: u32,
    ) -> Result<(Answer, bool), Outcome> {
        let started = Instant::now();
        let mut backoff = FIRST_RESEND;
        let (mut server_errors, mut is_reply_lost) = (0, false);
        loop {
            let (delay, problem) = match self.send(target, verb, rewinds).await.ok_or(Outcome::Abandoned)? {
                Err(error) => {
                    is_reply_lost = true;
                    (backoff, format!("{error:#}"))
                }
                Ok(Answer::Failed { code: code @ (429 | 500..), retry_after, refusal })
                    // A webhook's verdict is final. So is the answer to an eviction, which is 429 if a
                    // PodDisruptionBudget refuses it, and 500 if the pod has two of them.
                    if !(refusal.message.contains("webhook \"") || *verb == Verb::Evict) =>
                {
                    server_errors += u32::from(code >= 500);
                    (retry_after.unwrap_or(backoff), refusal.message)
                }
                Ok(answer) => return Ok((answer, is_reply_lost || server_errors > 0)),
            };
            if server_errors >= SERVER_ERROR_ATTEMPTS
                || started.elapsed().saturating_add(delay) > self.write_timeout
            {
                return Err(Outcome::unanswered(target, problem));
            }
            sleep(delay).await;
            // The first copy may have been stored and collected with its owner, so another would be a second creation.
            if matches!(verb, Verb::Create(_)) && writer.is_owner_gone() {
                return Err(Outcome::Abandoned);
            }
            if started.elapsed() > PLAN_TIME_HOLDS && is_conditional_pod_patch(target, verb) {
                return Err(self.read_until_answered(target, started).await);
            }
            if started.elapsed() > CONSENT_HOLDS
                && let Some(Outcome::Failed(objection)) = writer.objection().await
            {
                return Err(Outcome::unanswered(target, objection.message));
            }
            backoff = (backoff * 2).min(LAST_RESEND);
        }
    }

    /// Finds out what became of a write that is not sent again.
    async fn read_until_answered(&self, target: &Target, started: Instant) -> Outcome {
        let mut delay = LATE_WRITE;
        loop {
            sleep(delay).await;
            if !self.leadership.is_held() {
                return Outcome::Abandoned;
            }
            delay = (delay * 2).min(LAST_RESEND);
            match self.cache.refresh(&target.resource, &target.key).await {
                Ok(_) => return Outcome::Stale,
                Err(error) if started.elapsed() + delay > self.write_timeout => {
                    return Outcome::unanswered(target, format!("{error:#}"));
                }
                Err(_) => {}
            }
        }
    }

    /// Sends the write once. Returns `None` if this manager no longer leads, or if the write may rest on a state that a
    /// restore has undone. `rewinds` is the cache's count from when the write was handed in.
    async fn send(&self, target: &Target, verb: &Verb, rewinds: u32) -> Option<anyhow::Result<Answer>> {
        if let Some(rate) = &self.rate {
            sleep(rate.reserve(Instant::now())).await;
        }
        let _permit = self.in_flight.acquire().await.ok()?;
        if !self.leadership.is_held() || self.cache.is_refilling() || self.cache.rewinds() != rewinds {
            return None;
        }
        let effect = match (verb, &target.uid) {
            (Verb::DryRun(_) | Verb::Evict, _) => WriteEffect::NotInReply,
            (Verb::Delete | Verb::Orphan, Some(uid)) => WriteEffect::Deletes(&target.key, uid),
            _ => WriteEffect::Stores,
        };
        Some(match request::of(target, verb) {
            Ok(request) => self.cache.write(&target.resource, request, effect).await,
            Err(error) => Err(error.into()),
        })
    }
}

pub(crate) fn is_conditional_pod_patch(target: &Target, verb: &Verb) -> bool {
    match verb {
        Verb::DryRun(verb) => is_conditional_pod_patch(target, verb),
        Verb::Patch { .. } | Verb::JsonPatch(_) => {
            target.resource == Pod::RESOURCE && target.resource_version.is_some()
        }
        _ => false,
    }
}

fn is_stale(verb: &Verb, code: u16, message: &str) -> bool {
    match code {
        409 => true,
        404 => match verb {
            Verb::DryRun(verb) => is_stale(verb, code, message),
            verb => !matches!(verb, Verb::Create(_)),
        },
        // A patch that names another UID is refused as an attempt to change it.
        422 => message.contains("metadata.uid"),
        _ => false,
    }
}
