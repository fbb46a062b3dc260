//! Tests of the runtime and the cache together, against a mock API server.

mod outage;
mod restore;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use refit_api::Gates;
use refit_cache::{Cache, Key, Meta, Pod, Pvc, Resource, Store, View, WireMeta};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Action, Basis, Context, Controller, Event, Intent, Leadership, Outcome, Plan, Reads, ReconcileContext,
    Settings, Singleton, StatusRole, Target, Verb, Write,
};

/// The mock takes this long to answer a write. The tests' clock is paused, so they do not really wait.
const WRITE_LATENCY: Duration = Duration::from_millis(10);

/// The paths of the writes that the mock has answered.
type AnsweredWrites = Arc<Mutex<Vec<String>>>;

/// Connects a manager that does not lead yet. Watches stay silent, an informer's lists are empty, and every write
/// succeeds. `get` answers all other reads, by their path and query; `None` stands for 404.
fn connect(get: impl Fn(&str) -> Option<Value> + Send + Sync + 'static) -> (Context, AnsweredWrites) {
    let (get, writes) = (Arc::new(get), AnsweredWrites::default());
    let answered = writes.clone();
    let serve = move |request: Request<Body>| {
        let (get, answered) = (get.clone(), answered.clone());
        let (is_write, uri) = (request.method() != Method::GET, request.uri().to_string());
        async move {
            let found = if is_write {
                sleep(WRITE_LATENCY).await;
                answered.lock().push(uri);
                Some(json!({"metadata": {}}))
            } else if uri.contains("watch=true") {
                std::future::pending().await
            } else if uri.contains("continue=") || uri == "/api/v1" {
                Some(json!({"metadata": {"resourceVersion": "1"}}))
            } else {
                get(&uri)
            };
            let (code, body) = found.map_or((404, json!({"reason": "NotFound"})), |body| (200, body));
            let body = Body::from(body.to_string().into_bytes());
            Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap())
        }
    };
    let client = kube::Client::new(tower::service_fn(serve), "shop");
    let cache = Cache::new(client.clone(), None);
    (Context::new(client, cache, Gates::default(), Leadership::new(), Settings::default()), writes)
}

fn lead(context: &Context) {
    context.leadership.hold_until(std::time::Instant::now() + Duration::from_secs(3600));
}

fn key() -> Key {
    Key { namespace: "shop".into(), name: "web".into() }
}

fn object(uid: &str, resource_version: u64, labels: Value) -> Value {
    let resource_version = resource_version.to_string();
    json!({"metadata": {
        "namespace": "shop", "name": "web", "uid": uid, "resourceVersion": resource_version, "labels": labels,
    }})
}

fn target(resource: Resource) -> Target {
    Target { resource, key: key(), uid: Some("u".into()), resource_version: None }
}

/// A view whose watch covers only the objects that have the label `subset`.
#[derive(PartialEq)]
struct Labelled(Meta);

impl View for Labelled {
    const RESOURCE: Resource = Resource::CONFIG_MAPS;

    fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Labelled(WireMeta::of(json)?.view()))
    }

    fn meta(&self) -> &Meta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.0
    }

    fn is_watched(&self) -> bool {
        self.0.labels.has("subset")
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_lets_no_unwatched_object_into_a_filtered_store() {
    let live = Arc::new(Mutex::new(Value::Null));
    let served = live.clone();
    let (context, _) = connect(move |_| Some(served.lock().clone()));
    let store = context.cache.store_labelled::<Labelled>("subset");
    context.cache.synced().await;
    let cached_after_reading = async |object: Value| {
        *live.lock() = object;
        assert!(context.cache.read(&Labelled::RESOURCE, &key()).await.unwrap().is_some());
        store.get(&key().namespace, "web").map(|cached| cached.0.resource_version)
    };
    assert_eq!(cached_after_reading(object("a", 2, json!({}))).await, None);
    assert_eq!(cached_after_reading(object("a", 3, json!({"subset": "x"}))).await, Some(3));
    // The watch will report that this object has left it, so the store may follow the change.
    assert_eq!(cached_after_reading(object("a", 4, json!({}))).await, Some(4));
    // The watch will never report on an unlabelled object that has taken over the name.
    assert_eq!(cached_after_reading(object("b", 5, json!({}))).await, Some(4));
}

#[tokio::test(start_paused = true)]
async fn a_hand_over_waits_for_an_eviction_or_an_orphaning_in_flight() {
    for (verb, path) in [(Verb::Evict, "pods/web/eviction"), (Verb::Orphan, "pods/web")] {
        let (context, answered) = connect(|_| None);
        lead(&context);
        let writes = [Write { target: target(Pod::RESOURCE), verb }];
        let hand_over = async {
            sleep(WRITE_LATENCY / 2).await;
            context.leadership.release();
            assert!(answered.lock().is_empty());
            context.drain().await;
            assert_eq!(*answered.lock(), [format!("/api/v1/namespaces/shop/{path}")]);
        };
        assert_eq!(tokio::join!(context.write(&writes), hand_over).0, Outcome::Applied);
        assert_eq!(context.write(&writes).await, Outcome::Abandoned);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_no_longer_served_does_not_keep_a_new_leader_from_starting() {
    let latest = json!({"metadata": {"resourceVersion": "1"}});
    let (context, _) = connect(move |uri| uri.contains("/pods?").then(|| latest.clone()));
    let (pods, pvcs) = (context.cache.store::<Pod>(), context.cache.store::<Pvc>());
    context.cache.synced().await;
    context.leadership.set_unopposed_since((Instant::now() + Duration::from_secs(1)).into_std());
    lead(&context);
    let term = timeout(Duration::from_secs(10), context.term()).await.unwrap();
    assert_eq!([Basis::whole(&pods).lags(term), Basis::whole(&pvcs).lags(term)], [false, true]);
}

/// A controller that reads a Secret and always finds it in need of a patch.
struct NeverContent;

impl Controller for NeverContent {
    type Object = Singleton;

    const NAME: &'static str = "never-content";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, _: &Singleton, _: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let patch = Write::patch(target(Resource::SECRETS), json!({}));
        let action = |_| Action::new(Intent::Maintain, "web", vec![patch]).into();
        reads.json(Resource::SECRETS, &key()).map(action).unwrap_or_default()
    }

    fn rests_on(&self, _: &Singleton) -> Vec<Basis> {
        Vec::new()
    }

    fn objects(_: &Cache) -> Store<Singleton> {
        Singleton::store()
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_rests_on_a_read_is_followed_up_and_backs_off_if_it_has_no_effect() {
    let (context, answered) = connect(|_| Some(object("u", 2, json!({}))));
    lead(&context);
    crate::spawn(&context, 1, |_| NeverContent);
    // Without backoff, 10 seconds have room for 1000 writes.
    sleep(Duration::from_secs(10)).await;
    let writes = answered.lock().len();
    assert!((10..30).contains(&writes), "{writes}");
}

#[tokio::test(start_paused = true)]
async fn a_standby_publishes_only_the_events_of_its_webhooks() {
    let (context, answered) = connect(|_| None);
    let pod = Pod::decode(&object("u", 2, json!({})).to_string()).unwrap();
    context.record("controller", Pod::RESOURCE, &pod.meta, Event::warning("Failed", "Cannot"));
    sleep(Duration::from_secs(10)).await;
    assert!(answered.lock().is_empty());
    context.record_on_any_replica("webhook", Pod::RESOURCE, &pod.meta, Event::warning("Refused", "No"));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(*answered.lock(), ["/api/v1/namespaces/shop/events"]);
}
