//! Carries writes out, and leaves the cache knowing what became of them.

use std::time::Duration;

use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use refit_cache::{Answer, Cache, Key, Resource};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::bucket::Bucket;
use crate::{Fence, Settings, Target, Verb, Write};

const FIRST_RESEND: Duration = Duration::from_millis(50);
const LAST_RESEND: Duration = Duration::from_secs(5);
/// A server error that repeats this often is reported instead of resent.
const SERVER_ERROR_ATTEMPTS: u32 = 4;
/// Well within the time for which a budget books a disruption.
const CONSENT_HOLDS: Duration = Duration::from_secs(1);

type Ask<'a> = dyn Fn() -> BoxFuture<'a, Option<Outcome>> + Sync + 'a;

/// What became of some writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    /// The plan rested on a state that is gone. The cache has the present one.
    Stale,
    /// The API server said no, and stored nothing.
    Refused(String),
    /// It may have been stored. Nothing more may be decided until the objects have been read again.
    Unknown(String),
    /// Not attempted, because the lead or the plan is no longer ours.
    Abandoned,
}

pub(crate) struct Executor {
    cache: Cache,
    fence: Fence,
    /// First come, first served, which shares it fairly between workloads.
    in_flight: Semaphore,
    max_in_flight: u32,
    rate: Option<Bucket>,
    write_timeout: Duration,
}

impl Executor {
    pub(crate) fn new(cache: Cache, fence: Fence, settings: &Settings) -> Self {
        let max_in_flight = settings.max_in_flight.clamp(1, 10_000);
        Executor {
            cache,
            fence,
            in_flight: Semaphore::new(max_in_flight),
            max_in_flight: max_in_flight as u32,
            rate: settings.qps.map(|qps| Bucket::new(qps, settings.burst)),
            write_timeout: settings.write_timeout,
        }
    }

    /// How many actions of one pass run at a time.
    pub(crate) fn share(&self) -> usize {
        self.max_in_flight.div_ceil(2) as usize
    }

    pub(crate) async fn drain(&self) {
        _ = self.in_flight.acquire_many(self.max_in_flight).await;
    }

    /// Makes the writes in order, up to the first that does not succeed.
    pub(crate) async fn run(&self, writes: &[Write]) -> Outcome {
        self.run_asking(writes, &|| Box::pin(async { None })).await
    }

    /// The same, but a write is sent again only if `ask` does not refuse: a budget's consent expires.
    pub(crate) async fn run_asking(&self, writes: &[Write], ask: &Ask<'_>) -> Outcome {
        let mut written: Option<(Resource, &Key, u64)> = None;
        for write in writes {
            let mut target = write.target.clone();
            if let Some((resource, key, version)) = written
                && (resource, key) == (target.resource, &target.key)
            {
                target.version = target.version.and(Some(version));
            }
            match self.write(&target, &write.verb, ask).await {
                Ok(version) => written = Some((target.resource, &write.target.key, version)),
                Err(outcome) => return outcome,
            }
        }
        Outcome::Applied
    }

    /// Returns the object's new resourceVersion.
    async fn write(&self, target: &Target, verb: &Verb, ask: &Ask<'_>) -> Result<u64, Outcome> {
        let (answer, may_have_landed) = self.send_until_answered(target, verb, ask).await?;
        let (code, refusal) = match answer {
            Answer::Stored { version } => return Ok(version),
            Answer::Failed { code, refusal, .. } => (code, refusal),
        };
        let is_stale = is_stale(verb, code, &refusal.message);
        // A quota or a webhook can refuse a copy because the first was stored.
        if !may_have_landed && !is_stale {
            return Err(Outcome::Refused(refusal.message));
        }
        match self.cache.refresh(&target.resource, &target.key).await {
            Ok(None) if *verb == Verb::Delete && code == 404 => Ok(0),
            // The first copy may yet be stored. A refused creation is tried again under the same name.
            Ok(None) if matches!(verb, Verb::Create(_)) && !is_stale => {
                Err(Outcome::Refused(refusal.message))
            }
            // The object is as it was, so the refusal has another cause, such as a missing subresource.
            Ok(Some(meta)) if Some(meta.version) == target.version => Err(Outcome::Refused(refusal.message)),
            Ok(_) => Err(Outcome::Stale),
            Err(error) => Err(Outcome::Unknown(format!("{error:#}"))),
        }
    }

    /// Returns the answer, and whether an earlier copy of the write may have been stored.
    async fn send_until_answered(
        &self,
        target: &Target,
        verb: &Verb,
        ask: &Ask<'_>,
    ) -> Result<(Answer, bool), Outcome> {
        let started = Instant::now();
        let mut backoff = FIRST_RESEND;
        let (mut server_errors, mut is_reply_lost) = (0, false);
        loop {
            let (delay, problem) = match self.send(target, verb).await.ok_or(Outcome::Abandoned)? {
                Err(error) => {
                    is_reply_lost = true;
                    (backoff, format!("{error:#}"))
                }
                Ok(Answer::Failed { code: code @ (429 | 500..), retry_after, refusal })
                    if !refusal.message.contains("webhook \"") =>
                {
                    server_errors += u32::from(code >= 500);
                    (retry_after.unwrap_or(backoff), refusal.message)
                }
                Ok(answer) => return Ok((answer, is_reply_lost || server_errors > 0)),
            };
            if server_errors >= SERVER_ERROR_ATTEMPTS
                || started.elapsed().saturating_add(delay) > self.write_timeout
            {
                return Err(Outcome::Unknown(problem));
            }
            sleep(delay).await;
            if started.elapsed() > CONSENT_HOLDS
                && let Some(Outcome::Refused(objection)) = ask().await
            {
                return Err(Outcome::Unknown(objection));
            }
            backoff = (backoff * 2).min(LAST_RESEND);
        }
    }

    /// `None` if the fence is no longer held.
    async fn send(&self, target: &Target, verb: &Verb) -> Option<anyhow::Result<Answer>> {
        if let Some(rate) = &self.rate {
            sleep(rate.reserve(Instant::now())).await;
        }
        let _permit = self.in_flight.acquire().await.ok()?;
        if !self.fence.is_held() {
            return None;
        }
        let (method, path, content_type, body) = request(target, verb);
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let deleted = target.uid.as_ref().filter(|_| *verb == Verb::Delete).map(|uid| (&target.key, uid));
        Some(match request.body(body.into_bytes()) {
            Ok(request) => self.cache.write(&target.resource, request, deleted).await,
            Err(error) => Err(error.into()),
        })
    }
}

fn is_stale(verb: &Verb, code: u16, message: &str) -> bool {
    match code {
        409 => true,
        404 => !matches!(verb, Verb::Create(_)),
        // A patch that names another UID is refused as an attempt to change it.
        422 => message.contains("metadata.uid"),
        _ => false,
    }
}

fn guarded(preconditions: impl Iterator<Item = (&'static str, String)>, operations: &[Value]) -> String {
    let guards = preconditions
        .map(|(field, value)| json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value}));
    guards.chain(operations.iter().cloned()).collect::<Value>().to_string()
}

fn request(target: &Target, verb: &Verb) -> (Method, String, &'static str, String) {
    const JSON: &str = "application/json";
    const JSON_PATCH: &str = "application/json-patch+json";
    let path = target.resource.object_path(&target.key.namespace, &target.key.name);
    let uid = target.uid.iter().map(|uid| ("uid", uid.to_string()));
    let preconditions = uid.chain(target.version.map(|version| ("resourceVersion", version.to_string())));
    match verb {
        Verb::Create(object) => {
            (Method::POST, target.resource.collection_path(&target.key.namespace), JSON, object.clone())
        }
        Verb::Patch { subresource, patch } => {
            let mut patch = patch.clone();
            preconditions.for_each(|(field, value)| patch["metadata"][field] = value.into());
            let is_custom =
                target.resource.group.contains('.') && !target.resource.group.ends_with(".k8s.io");
            let content_type = if is_custom {
                "application/merge-patch+json"
            } else {
                "application/strategic-merge-patch+json"
            };
            let path =
                subresource.map_or_else(|| path.clone(), |subresource| format!("{path}/{subresource}"));
            (Method::PATCH, path, content_type, patch.to_string())
        }
        Verb::JsonPatch(operations) => (Method::PATCH, path, JSON_PATCH, guarded(preconditions, operations)),
        Verb::ReplaceStatus(status) => {
            let operation = json!({"op": "add", "path": "/status", "value": status});
            (Method::PATCH, format!("{path}/status"), JSON_PATCH, guarded(preconditions, &[operation]))
        }
        Verb::Delete => {
            let options =
                json!({"preconditions": preconditions.collect::<Value>(), "propagationPolicy": "Background"});
            (Method::DELETE, path, JSON, options.to_string())
        }
    }
}
