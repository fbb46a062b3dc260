//! Records reservations in an object's status. The count is exact whichever replica is asked, and many reservations
//! share one write.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use http::Method;
use parking_lot::Mutex;
use refit_api::{Kind, Time};
use refit_cache::{Custom, Key, View, transport};
use refit_runtime::Context;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;

/// A write that fails this often, other than by a conflict, fails its reservations.
const ATTEMPTS: u32 = 4;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Whether a repeated request must renew the reservation that was made `at` that time. It could otherwise expire during
/// the request that relies on it.
pub fn needs_renewal(at: Time, now: Time) -> bool {
    now >= at.plus_seconds(5)
}

/// The rules by which reservations on one kind of object are granted.
pub trait Ledger: Send + Sync + 'static {
    type Kind: Kind + PartialEq;
    type Reservation: Send + Sync + 'static;
    type Answer: Send + 'static;

    /// Answers each reservation in order, and records the granted reservations in `status`, a copy of the object's
    /// status.
    ///
    /// After a conflict or a lost reply this runs again on the live object, so a reservation may be recorded already. A
    /// dry run must record nothing.
    fn settle(
        &self,
        object: &Custom<Self::Kind>,
        status: &mut <Self::Kind as Kind>::Status,
        reservations: &[Self::Reservation],
    ) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type AnswerSender<L> = oneshot::Sender<Result<Option<<L as Ledger>::Answer>>>;
type Waiting<L> = Vec<(<L as Ledger>::Reservation, AnswerSender<L>)>;

/// Keeps one write under way for each object. The reservations that arrive meanwhile share the next write.
pub struct Reservations<L: Ledger>(Arc<ReservationQueue<L>>);

struct ReservationQueue<L: Ledger> {
    context: Context,
    ledger: L,
    /// An object is listed for as long as a task serves it.
    waiting: Mutex<HashMap<Key, Waiting<L>>>,
}

enum Round<A> {
    Settled(Vec<A>),
    Gone,
    /// The object may have been out of date.
    Stale,
    Failed(anyhow::Error),
}

impl<L: Ledger> Clone for Reservations<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L: Ledger> Reservations<L> {
    /// Returns reservations that are granted by the rules of `ledger`.
    pub fn new(context: &Context, ledger: L) -> Self {
        Self(Arc::new(ReservationQueue { context: context.clone(), ledger, waiting: Mutex::default() }))
    }

    /// Returns `None` if the object does not exist. Conflicts are retried for as long as the caller waits.
    pub async fn reserve(&self, object: Key, reservation: L::Reservation) -> Result<Option<L::Answer>> {
        let (reply, answer) = oneshot::channel();
        match self.0.waiting.lock().entry(object.clone()) {
            Entry::Occupied(mut served) => served.get_mut().push((reservation, reply)),
            Entry::Vacant(idle) => {
                idle.insert(vec![(reservation, reply)]);
                tokio::spawn(self.0.clone().serve(object));
            }
        }
        answer.await?
    }
}

impl<L: Ledger> ReservationQueue<L> {
    async fn serve(self: Arc<Self>, key: Key) {
        let (mut batch, mut failures) = (Vec::new(), 0);
        loop {
            let reads_live = !batch.is_empty();
            let Some(gathered) = self.gather(&key, batch) else { return };
            let (reservations, replies): (Vec<_>, Vec<_>) = gathered.into_iter().unzip();
            let round = AssertUnwindSafe(self.round(&key, &reservations, reads_live)).catch_unwind().await;
            batch = Vec::new();
            match round.unwrap_or_else(|_| Err(anyhow!("a bug in Refit; see the manager's log"))) {
                Ok(Round::Settled(answers)) => {
                    replies
                        .into_iter()
                        .zip(answers)
                        .for_each(|(reply, answer)| drop(reply.send(Ok(Some(answer)))));
                }
                Ok(Round::Gone) => replies.into_iter().for_each(|reply| drop(reply.send(Ok(None)))),
                Ok(Round::Stale) => batch.extend(reservations.into_iter().zip(replies)),
                Ok(Round::Failed(_)) if failures + 1 < ATTEMPTS => {
                    sleep(RETRY_DELAY * (1 << failures)).await;
                    failures += 1;
                    batch.extend(reservations.into_iter().zip(replies));
                }
                Ok(Round::Failed(error)) | Err(error) => {
                    replies.into_iter().for_each(|reply| drop(reply.send(Err(anyhow!("{error:#}")))));
                }
            }
            if batch.is_empty() {
                failures = 0;
            }
        }
    }

    /// Adds the new reservations, and drops those that nobody waits for. `None` ends the task.
    fn gather(&self, key: &Key, mut batch: Waiting<L>) -> Option<Waiting<L>> {
        let mut waiting = self.waiting.lock();
        batch.append(waiting.get_mut(key)?);
        batch.retain(|(_, reply)| !reply.is_closed());
        if batch.is_empty() {
            waiting.remove(key);
            return None;
        }
        Some(batch)
    }

    async fn round(
        &self,
        key: &Key,
        reservations: &[L::Reservation],
        reads_live: bool,
    ) -> Result<Round<L::Answer>> {
        let (client, cache, resource) =
            (&self.context.client, &self.context.cache, Custom::<L::Kind>::RESOURCE);
        let path = resource.object_path(&key.namespace, &key.name);
        let object: Arc<Custom<L::Kind>> = if reads_live {
            match transport::get_if_exists(client, &path).await {
                Ok(Some(json)) => Arc::new(Custom::decode(&json)?),
                Ok(None) => return Ok(Round::Gone),
                Err(error) => return Ok(Round::Failed(error)),
            }
        } else {
            let Some(cached) = cache.store().get(&key.namespace, &key.name) else { return Ok(Round::Stale) };
            cached
        };
        let mut status = object.status.clone();
        let answers = self.ledger.settle(&object, &mut status, reservations).await?;
        if status == object.status {
            // Only a write or a live read shows that the answers rest on the present state.
            return Ok(if reads_live { Round::Settled(answers) } else { Round::Stale });
        }
        let patch = json!([
            { "op": "replace", "path": "/metadata/resourceVersion", "value": object.meta.resource_version.to_string() },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let (url, body) = (format!("{path}/status"), patch.to_string().into_bytes());
        let written =
            match transport::send(client, Method::PATCH, &url, "application/json-patch+json", body).await {
                Ok(reply) if reply.code == 409 => return Ok(Round::Stale),
                reply => reply.and_then(transport::Reply::success),
            };
        Ok(written.map_or_else(Round::Failed, |json| {
            cache.absorb(&resource, &json);
            Round::Settled(answers)
        }))
    }
}
