use std::convert::Infallible;

use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::{Cache, Meta, Node, Resource};

#[derive(PartialEq)]
struct CachedNode(Node);

impl View for CachedNode {
    const RESOURCE: Resource = Node::RESOURCE;
    const MAY_LIST_FROM_WATCH_CACHE: bool = true;

    fn decode(json: &str) -> serde_json::Result<Self> {
        Node::decode(json).map(Self)
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut Meta {
        self.0.meta_mut()
    }
}

/// Returns the queries of the first `count` lists of a view. On this server every watch and every second page has
/// expired, and all nodes fit a page of 4,000.
async fn queries_of_lists<V: View>(count: usize) -> (Vec<String>, Cache) {
    let queries = Arc::new(Mutex::new(Vec::new()));
    let seen = queries.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let query = request.uri().query().unwrap().trim_start_matches("fieldSelector=&").to_owned();
        let (is_watch, is_probe) = (query.contains("watch=true"), query.contains("metadata.name"));
        let next = if query.contains("limit=") && !query.contains("limit=4000") { "more" } else { "" };
        let body = json!({"metadata": {"resourceVersion": "7", "continue": next}, "items": []}).to_string();
        let code = if is_watch || query.ends_with("more") { 410 } else { 200 };
        seen.lock().extend((!is_watch && !is_probe).then_some(query));
        let response = http::Response::builder().status(code).body(Body::from(body.into_bytes())).unwrap();
        async { Ok::<_, Infallible>(response) }
    });
    let cache = Cache::new(Client::new(server, "default"), None);
    cache.store::<V>();
    while queries.lock().len() < count {
        sleep(FIRST_RETRY).await;
    }
    let first = queries.lock()[..count].to_vec();
    (first, cache)
}

#[tokio::test(start_paused = true)]
async fn a_list_that_outlasts_the_history_starts_again_with_larger_pages() {
    let (queries, cache) = queries_of_lists::<Node>(5).await;
    let expected = [(250, ""), (250, "more"), (1000, ""), (1000, "more"), (4000, "")];
    assert_eq!(queries, expected.map(|(limit, next)| format!("limit={limit}&continue={next}")));
    cache.synced().await;
}

#[tokio::test(start_paused = true)]
async fn a_store_is_given_time_for_as_long_as_its_pages_arrive() {
    let (_, cache) = queries_of_lists::<Node>(0).await;
    assert!(cache.fills_without_stalling(FIRST_RETRY.mul_f64(2.5)).await);

    let mute = tower::service_fn(|_| std::future::pending::<Result<http::Response<Body>, Infallible>>());
    let cache = Cache::new(Client::new(mute, "default"), None);
    cache.store::<Node>();
    assert!(!cache.fills_without_stalling(SILENCE_LIMIT).await);
}

#[tokio::test(start_paused = true)]
async fn lists_from_the_watch_cache_never_go_back_in_time() {
    assert_eq!(queries_of_lists::<CachedNode>(2).await.0, ["resourceVersion=0", "resourceVersion=7"]);
}
