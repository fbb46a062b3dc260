//! Keeps a store in step with the API server: list, watch, and list again when the watch cannot resume.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{debug, info, warn};

use crate::encoding::{Encoded, Encoding, WatchEvent};
use crate::paging::Paging;
use crate::resource::escape;
use crate::rewinds::Rewinds;
use crate::{Store, View, transport};

/// A healthy watch sends a bookmark about every minute; one that stays silent longer is opened anew.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Informer<V> {
    pub(crate) client: Client,
    pub(crate) store: Store<V>,
    /// The collection's path with its query, up to and including the `?` or `&` for the next parameter.
    pub(crate) url: String,
    /// When the latest finished list began.
    pub(crate) listed_at: watch::Sender<Option<Instant>>,
    pub(crate) rewinds: Arc<Rewinds>,
    /// The URL that tells which resourceVersion the kind has reached.
    pub(crate) probe: String,
}

enum InformerStep {
    List,
    /// A watch from a resourceVersion that the API server has not reached is accepted and stays silent, so each watch
    /// but the first after a list is preceded by a check.
    Check,
    Watch,
}

impl<V: View> Informer<V> {
    pub(crate) async fn run(self) {
        loop {
            let rewinds = self.rewinds.count();
            tokio::select! {
                biased;
                () = self.rewinds.after(rewinds) => {}
                () = self.follow(rewinds) => {}
            }
        }
    }

    /// Follows the API server for good. `rewinds` is the number of rewinds so far.
    async fn follow(&self, rewinds: u32) {
        if let Some(moment) = self.rewinds.lists_from() {
            self.store.outdate();
            sleep_until(moment).await;
        }
        let mut current = InformerStep::List;
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let step = match current {
                InformerStep::List => self.list(rewinds).await,
                InformerStep::Check => self.check().await,
                InformerStep::Watch => self.watch().await,
            };
            let goes_on = matches!(step, Ok(InformerStep::Watch));
            if let InformerStep::Watch = current {
                current = InformerStep::Check;
            }
            match step {
                Ok(next) => current = next,
                Err(error) => warn!(resource = V::RESOURCE.plural, "cannot follow the API server: {error:#}"),
            }
            if goes_on {
                continue;
            }
            if started.elapsed() > LAST_RETRY {
                delay = FIRST_RETRY;
            } else {
                sleep(delay.mul_f64(1.0 + fastrand::f64() / 2.0)).await;
                delay = (delay * 2).min(LAST_RETRY);
            }
        }
    }

    async fn check(&self) -> Result<InformerStep> {
        let (rewinds, known) = self.store.position();
        self.rewinds.check(&self.client, &self.probe, rewinds, known).await?;
        Ok(InformerStep::Watch)
    }

    async fn list(&self, rewinds: u32) -> Result<InformerStep> {
        let (started, (_, known)) = (Instant::now(), self.store.position());
        let no_older_than = V::MAY_LIST_FROM_WATCH_CACHE.then_some(known);
        if no_older_than.is_some_and(|known| known > 0) {
            // After a rewind, the API server would refuse such a list for good.
            self.check().await?;
        }
        self.store.begin_list();
        let each = |object| self.store.listed(object);
        let resource_version =
            list(&self.client, &self.url, self.store.paging(), no_older_than, each).await?;
        if (1..known).contains(&resource_version) {
            self.rewinds.notice(rewinds, known, resource_version);
        }
        self.store.end_list(resource_version);
        self.store.recovered_from(rewinds);
        self.rewinds.refilled.notify_waiters();
        let (resource, took) = (V::RESOURCE.plural, started.elapsed());
        match self.listed_at.send_replace(Some(started)) {
            None => debug!(resource, ?took, "listed"),
            Some(_) => info!(resource, ?took, "listed again, since the watch could not resume"),
        }
        Ok(InformerStep::Watch)
    }

    async fn watch(&self) -> Result<InformerStep> {
        let url = format!(
            "{}watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
            self.url,
            self.store.complete_to(),
            fastrand::u32(300..600)
        );
        let request = request::<V>(&url)?;
        let response =
            timeout(SILENCE_LIMIT, self.client.send(request)).await.context("no answer to a watch")??;
        match response.status().as_u16() {
            200 => {}
            410 | 504 => return Ok(InformerStep::List),
            code => bail!("a watch was answered with status {code}"),
        }
        let encoding = Encoding::of(response.headers());
        let mut body = response.into_body();
        let mut received = Vec::new();
        while let Ok(frame) = timeout(SILENCE_LIMIT, body.frame()).await {
            let Some(frame) = frame else { return Ok(InformerStep::Check) };
            let Ok(chunk) = frame?.into_data() else { continue };
            received.extend_from_slice(&chunk);
            let mut unread = &received[..];
            while let Some(event) = encoding.next_event(&mut unread)? {
                if let InformerStep::List = self.handle(event)? {
                    return Ok(InformerStep::List);
                }
            }
            received.drain(..received.len() - unread.len());
        }
        debug!(resource = V::RESOURCE.plural, "a watch has gone silent");
        Ok(InformerStep::Check)
    }

    fn handle(&self, WatchEvent { kind, object }: WatchEvent<'_>) -> Result<InformerStep> {
        match &*kind {
            "ADDED" | "MODIFIED" if self.store.is_ahead() && self.store.watched_known(&object.meta()?) => {}
            "ADDED" | "MODIFIED" => match object.view() {
                Some(object) => self.store.watched(object),
                None => self.store.watched_to(object.meta()?.resource_version()),
            },
            "DELETED" => self.store.watched_deletion(&object.meta()?.view()),
            "BOOKMARK" => self.store.watched_to(object.meta()?.resource_version()),
            _ => {
                debug!(resource = V::RESOURCE.plural, why = object.refusal().message, "a watch cannot go on");
                return Ok(InformerStep::List);
            }
        }
        Ok(InformerStep::Watch)
    }
}

/// Reads a collection, and returns the resourceVersion that it was read at. Without `no_older_than`, the list is as new
/// as etcd. With it, the list comes in one piece, because a page size would send the request to etcd.
pub(crate) async fn list<V: View>(
    client: &Client,
    url: &str,
    paging: &Paging,
    no_older_than: Option<u64>,
    mut each: impl FnMut(V),
) -> Result<u64> {
    let mut next = String::new();
    loop {
        let request = request::<V>(&match no_older_than {
            Some(resource_version) => format!("{url}resourceVersion={resource_version}"),
            None => format!("{url}limit={}&continue={}", paging.size(), escape(&next)),
        })?;
        let (head, body) = transport::exchange(client, request).await?;
        let encoding = Encoding::of(&head.headers);
        if head.status == StatusCode::GONE {
            paging.enlarge();
        }
        if !head.status.is_success() {
            bail!("a list was refused: {}", encoding.refusal(head.status.as_u16(), &body).message);
        }
        let page = encoding.page(&body)?;
        paging.count_page();
        page.items.into_iter().filter_map(Encoded::view).for_each(&mut each);
        if page.next.is_empty() {
            return Ok(page.resource_version);
        }
        next = page.next;
    }
}

fn request<V: View>(url: &str) -> Result<Request<Body>> {
    let accepted = Encoding::accepted(V::FROM_PROTOBUF.is_some());
    Ok(Request::get(url).header(header::ACCEPT, accepted).body(Body::empty())?)
}

#[cfg(test)]
mod tests;
