//! Keeps a store in step with the API server: list, watch, and list again when the watch cannot resume.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http::Request;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::resource::escape;
use crate::{Store, View, WireMeta, transport};

/// Each page is buffered whole, so this bounds the memory that a list takes.
const PAGE_SIZE: u32 = 250;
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
}

enum Phase {
    List,
    Watch,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    object: &'a RawValue,
}

impl<V: View> Informer<V> {
    pub(crate) async fn run(self) {
        let mut phase = Phase::List;
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let step = match phase {
                Phase::List => self.list().await,
                Phase::Watch => self.watch().await,
            };
            let listed = matches!((&phase, &step), (Phase::List, Ok(_)));
            match step {
                Ok(next) => phase = next,
                Err(error) => warn!(resource = V::RESOURCE.plural, "cannot follow the API server: {error:#}"),
            }
            if listed {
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

    async fn list(&self) -> Result<Phase> {
        let started = Instant::now();
        self.store.begin_list();
        let version = list(&self.client, &self.url, |object| self.store.listed(object)).await?;
        self.store.end_list(version);
        self.listed_at.send_replace(Some(started));
        debug!(resource = V::RESOURCE.plural, took = ?started.elapsed(), "listed");
        Ok(Phase::Watch)
    }

    async fn watch(&self) -> Result<Phase> {
        let url = format!(
            "{}watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
            self.url,
            self.store.complete_to(),
            fastrand::u32(300..600)
        );
        let request = Request::get(url).body(Body::empty())?;
        let response =
            timeout(SILENCE_LIMIT, self.client.send(request)).await.context("no answer to a watch")??;
        match response.status().as_u16() {
            200 => {}
            410 | 504 => return Ok(Phase::List),
            code => bail!("a watch was answered with status {code}"),
        }
        let mut body = response.into_body();
        let mut partial = Vec::new();
        while let Ok(Some(frame)) = timeout(SILENCE_LIMIT, body.frame()).await {
            let Ok(chunk) = frame?.into_data() else { continue };
            let mut rest = &chunk[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                partial.extend_from_slice(&rest[..end]);
                if let Phase::List = self.handle(&partial)? {
                    return Ok(Phase::List);
                }
                partial.clear();
                rest = &rest[end + 1..];
            }
            partial.extend_from_slice(rest);
        }
        Ok(Phase::Watch)
    }

    fn handle(&self, line: &[u8]) -> Result<Phase> {
        let event: Event<'_> = serde_json::from_slice(line).context("a watch sent something unreadable")?;
        let object = event.object.get();
        match event.kind {
            "ADDED" | "MODIFIED" => match decode(object) {
                Some(object) => self.store.watched(object),
                None => self.store.watched_to(WireMeta::of(object)?.version()),
            },
            "DELETED" => self.store.watched_deletion(&WireMeta::of(object)?.view()),
            "BOOKMARK" => self.store.watched_to(WireMeta::of(object)?.version()),
            _ => {
                debug!(resource = V::RESOURCE.plural, status = object, "the watch cannot go on");
                return Ok(Phase::List);
            }
        }
        Ok(Phase::Watch)
    }
}

/// One unreadable object is logged and left out, so that it stops no other.
pub(crate) fn decode<V: View>(json: &str) -> Option<V> {
    V::decode(json)
        .inspect_err(|error| {
            let object = WireMeta::of(json).map(|meta| meta.view().key().to_string()).unwrap_or_default();
            warn!(resource = V::RESOURCE.plural, object, "cannot read an object: {error}");
        })
        .ok()
}

/// Reads a collection page by page, and returns the resourceVersion that it was read at.
pub(crate) async fn list<V: View>(client: &Client, url: &str, mut each: impl FnMut(V)) -> Result<u64> {
    #[derive(Deserialize)]
    struct Page<'a> {
        metadata: PageMeta,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PageMeta {
        resource_version: String,
        #[serde(default, rename = "continue")]
        next: String,
    }

    let mut next = String::new();
    loop {
        let body =
            transport::get(client, &format!("{url}limit={PAGE_SIZE}&continue={}", escape(&next))).await?;
        let body = body.success()?;
        let page: Page<'_> = serde_json::from_str(&body)?;
        page.items.iter().flatten().filter_map(|item| decode(item.get())).for_each(&mut each);
        if page.metadata.next.is_empty() {
            return Ok(page.metadata.resource_version.parse()?);
        }
        next = page.metadata.next;
    }
}
