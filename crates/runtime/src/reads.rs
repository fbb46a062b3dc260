//! What a plan needs from the API server, because no cache holds it.
//!
//! A planner asks, and gets [`Unread::NotYet`]. The runtime then throws that plan away, fetches all that was
//! asked for, and plans again. Replies may be Secrets, so nothing here is `Debug`, and a reply is dropped when its
//! reconcile ends.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use refit_cache::{Cache, Key, Resource, Text, View, WireMeta, transport};
use refit_owners::{NotLoaded, Reader};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const READS_AT_ONCE: usize = 16;

/// Why a planner cannot have what it asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Unread {
    /// Whatever the planner returns now is thrown away.
    NotYet,
    /// The read failed. The plan is acted on, and is made again after a backoff.
    Failed(String),
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Unread::NotYet => "it has not been read yet",
            Unread::Failed(cause) => cause,
        })
    }
}

impl std::error::Error for Unread {}

#[derive(Clone, PartialEq, Eq, Hash)]
enum ReadRequest {
    Object(Resource, Key),
    /// A cached object, at this resourceVersion.
    InFull(Resource, Key, u64),
    List(Resource, Text),
}

/// The JSON, `None` if there is no such object, or why it cannot be read.
type ReadReply = Result<Option<Arc<str>>, String>;

type LoadOwners = BoxFuture<'static, Result<Box<Reader>>>;

/// The reads of one reconcile.
#[derive(Default)]
pub struct Reads(Mutex<ReadsState>);

#[derive(Default)]
struct ReadsState {
    replies: HashMap<ReadRequest, ReadReply>,
    /// Everything that the latest plan asked for.
    asked: Vec<ReadRequest>,
    /// Cached objects of which a full copy was fetched in this reconcile, at whichever resourceVersion.
    fetched_in_full: Vec<(Resource, Key)>,
    /// A reader that has loaded what an earlier plan of this reconcile lacked, or why it could not.
    owners: Option<Result<Box<Reader>, String>>,
    loading_owners: Option<LoadOwners>,
    /// The first failure that the latest plan was told of.
    failure: Option<String>,
}

impl Reads {
    /// Returns the JSON of an object as it is now, or `None` if it does not exist. The caches are updated with the
    /// reply.
    pub fn json(&self, resource: Resource, key: &Key) -> Result<Option<Arc<str>>, Unread> {
        self.0.lock().ask(ReadRequest::Object(resource, key.clone()))
    }

    /// Like [`Reads::json`], decoded.
    pub fn get<T: DeserializeOwned>(&self, resource: Resource, key: &Key) -> Result<Option<T>, Unread> {
        self.json(resource, key)?.map(|json| self.decode(&json)).transpose()
    }

    /// All objects of a kind in one namespace.
    pub fn list<T: DeserializeOwned>(&self, resource: Resource, namespace: &Text) -> Result<Vec<T>, Unread> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let json = self.0.lock().ask(ReadRequest::List(resource, namespace.clone()))?;
        let list = json.map(|json| self.decode::<List<T>>(&json)).transpose()?;
        Ok(list.and_then(|list| list.items).unwrap_or_default())
    }

    /// Returns the JSON of a cached object, in exactly the state that the cache shows. The object is fetched only
    /// once for as long as consecutive plans ask for that state.
    pub fn in_full<V: View>(&self, object: &V) -> Result<Arc<str>, Unread> {
        let (mut state, key) = (self.0.lock(), object.meta().key());
        let read = ReadRequest::InFull(V::RESOURCE, key.clone(), object.meta().resource_version);
        // An object that keeps changing must not hold up the rest of the plan.
        if !state.replies.contains_key(&read) && state.fetched_in_full.contains(&(V::RESOURCE, key)) {
            return Err(state.fail("it changed while it was being read".into()));
        }
        state.ask(read)?.ok_or_else(|| state.fail("it no longer exists".into()))
    }

    /// Makes a decision that rests on workloads of any kind. A plan may call this method at most once.
    pub fn with_owners<T>(
        &self,
        unloaded: Reader,
        decide: impl Fn(&Reader) -> Result<T, NotLoaded> + Send + Sync + 'static,
    ) -> Result<T, Unread> {
        let mut state = self.0.lock();
        let mut owners = match state.owners.take().unwrap_or_else(|| Ok(Box::new(unloaded))) {
            Ok(owners) => owners,
            Err(cause) => {
                state.owners = Some(Err(cause.clone()));
                return Err(state.fail(cause));
            }
        };
        if let Ok(decision) = decide(&owners) {
            state.owners = Some(Ok(owners));
            return Ok(decision);
        }
        let load = async move { owners.decide(|owners| decide(owners).map(drop)).await.map(|()| owners) };
        state.loading_owners = Some(load.boxed());
        Err(Unread::NotYet)
    }

    fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T, Unread> {
        // A decoder's message may quote what it read.
        serde_json::from_str(json).map_err(|_| self.0.lock().fail("the reply is unreadable".into()))
    }

    /// Whether the latest plan lacked something.
    pub(crate) fn are_pending(&self) -> bool {
        let state = self.0.lock();
        state.loading_owners.is_some() || state.asked.iter().any(|read| !state.replies.contains_key(read))
    }

    /// Whether the latest plan asked for anything.
    pub(crate) fn were_used(&self) -> bool {
        !self.0.lock().asked.is_empty()
    }

    /// The first failure that the latest plan was told of.
    pub(crate) fn failure(&self) -> Option<String> {
        self.0.lock().failure.clone()
    }

    /// Fetches what the latest plan lacked, for the next plan.
    pub(crate) async fn fetch(&self, client: &kube::Client, cache: &Cache) {
        let (reads, load_owners) = self.0.lock().take_pending();
        let replies = stream::iter(reads).map(|read| fetch(client, cache, read)).buffered(READS_AT_ONCE);
        let replies: Vec<_> = replies.collect().await;
        let owners = OptionFuture::from(load_owners).await;
        let mut state = self.0.lock();
        replies.into_iter().for_each(|(read, reply)| state.keep(read, reply));
        if let Some(owners) = owners {
            state.owners = Some(owners.map_err(|error| format!("{error:#}")));
        }
    }

    /// What the next reconcile starts with: only the full copies of cached objects that are still of use.
    pub(crate) fn into_next(self) -> Reads {
        let ReadsState { mut replies, asked, .. } = self.0.into_inner();
        let full_copies = asked.into_iter().filter(|read| matches!(read, ReadRequest::InFull(..)));
        let kept = full_copies.filter_map(|read| replies.remove_entry(&read));
        let replies = kept.filter(|(_, reply)| matches!(reply, Ok(Some(_)))).collect();
        Reads(Mutex::new(ReadsState { replies, ..ReadsState::default() }))
    }
}

impl ReadsState {
    fn ask(&mut self, read: ReadRequest) -> Result<Option<Arc<str>>, Unread> {
        let reply = self.replies.get(&read).cloned();
        self.asked.push(read);
        reply.ok_or(Unread::NotYet)?.map_err(|cause| self.fail(cause))
    }

    fn fail(&mut self, cause: String) -> Unread {
        self.failure.get_or_insert_with(|| cause.clone());
        Unread::Failed(cause)
    }

    fn take_pending(&mut self) -> (Vec<ReadRequest>, Option<LoadOwners>) {
        self.failure = None;
        let mut seen = std::collections::HashSet::new();
        let mut reads = std::mem::take(&mut self.asked);
        reads.retain(|read| !self.replies.contains_key(read) && seen.insert(read.clone()));
        (reads, self.loading_owners.take())
    }

    fn keep(&mut self, mut read: ReadRequest, reply: ReadReply) {
        if let ReadRequest::InFull(resource, key, resource_version) = &mut read {
            self.fetched_in_full.push((*resource, key.clone()));
            if let Ok(Some(json)) = &reply {
                *resource_version = WireMeta::of(json).map_or(0, |meta| meta.resource_version());
            }
        }
        self.replies.insert(read, reply);
    }
}

async fn fetch(client: &kube::Client, cache: &Cache, read: ReadRequest) -> (ReadRequest, ReadReply) {
    let reply = match &read {
        ReadRequest::Object(resource, key) | ReadRequest::InFull(resource, key, _) => {
            cache.read(resource, key).await
        }
        ReadRequest::List(resource, namespace) => {
            transport::get_if_exists(client, &resource.collection_path(namespace)).await
        }
    };
    (read, reply.map(|json| json.map(Arc::from)).map_err(|error| format!("{error:#}")))
}

#[cfg(test)]
mod tests {
    use refit_cache::Pod;
    use serde_json::{Value, json};

    use super::*;

    const SECRETS: Resource = Resource::built_in("", "Secret", "secrets");

    fn pod(resource_version: u64) -> String {
        let metadata =
            json!({"namespace": "shop", "name": "web", "resourceVersion": resource_version.to_string()});
        json!({"metadata": metadata}).to_string()
    }

    fn view(resource_version: u64) -> Pod {
        Pod::decode(&pod(resource_version)).unwrap()
    }

    /// Returns how many requests that took.
    fn answer(reads: &Reads, reply: Result<&str, &str>) -> usize {
        let mut state = reads.0.lock();
        let (pending, _) = state.take_pending();
        for read in &pending {
            state.keep(read.clone(), reply.map(|json| Some(json.into())).map_err(Into::into));
        }
        pending.len()
    }

    #[test]
    fn a_read_is_fetched_once_and_forgotten_with_its_reconcile() {
        let (reads, key) = (Reads::default(), view(1).meta.key());
        assert_eq!(
            [reads.json(SECRETS, &key), reads.json(SECRETS, &key)],
            [const { Err(Unread::NotYet) }; 2]
        );
        assert!(reads.are_pending());
        assert_eq!(answer(&reads, Ok("{}")), 1);
        assert_eq!(reads.get(SECRETS, &key), Ok(Some(json!({}))));
        assert!(!reads.are_pending() && reads.failure().is_none());
        assert_eq!(reads.into_next().json(SECRETS, &key), Err(Unread::NotYet));
    }

    #[test]
    fn a_failure_reaches_the_plan_and_quotes_nothing_of_the_reply() {
        let key = view(1).meta.key();
        for (reply, cause) in
            [(Err("forbidden"), "forbidden"), (Ok("\"hunter2\""), "the reply is unreadable")]
        {
            let reads = Reads::default();
            _ = reads.json(SECRETS, &key);
            answer(&reads, reply);
            assert_eq!(reads.get::<HashMap<String, Value>>(SECRETS, &key), Err(Unread::Failed(cause.into())));
            assert_eq!((reads.are_pending(), reads.failure().as_deref()), (false, Some(cause)));
        }
    }

    #[test]
    fn a_full_copy_lasts_while_plans_ask_for_that_state() {
        let reads = Reads::default();
        _ = reads.in_full(&view(1));
        answer(&reads, Ok(&pod(2)));
        assert_eq!(reads.in_full(&view(2)), Ok(pod(2).into()));
        assert!(matches!(reads.in_full(&view(3)), Err(Unread::Failed(_))) && !reads.are_pending());
        let next = reads.into_next();
        assert_eq!(next.in_full(&view(2)), Ok(pod(2).into()));
        assert_eq!(next.into_next().into_next().in_full(&view(2)), Err(Unread::NotYet));
    }
}
