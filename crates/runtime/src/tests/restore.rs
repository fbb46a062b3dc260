//! Each sign of a restored etcd, and each false alarm, against a mock whose watches stay silent.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::*;

const LIST_LATENCY: Duration = Duration::from_secs(1);

/// Has the pod `web`, and no PVC.
#[derive(Default)]
struct RestorableServer {
    /// The resourceVersion of lists.
    etcd: AtomicU64,
    /// The resourceVersion of the pod, also in the replies to writes.
    pod: AtomicU64,
    lists: AtomicU64,
    writes: AtomicU64,
}

impl RestorableServer {
    async fn answer(&self, request: Request<Body>) -> Value {
        let uri = request.uri().to_string();
        let pod = object("u", self.pod.load(Relaxed), json!({}));
        if uri.contains("watch=true") {
            std::future::pending::<()>().await;
        } else if request.method() != Method::GET {
            self.writes.fetch_add(1, Relaxed);
            return pod;
        } else if uri.ends_with("/web") {
            return pod;
        } else if uri.contains("continue=") {
            self.lists.fetch_add(1, Relaxed);
            sleep(LIST_LATENCY).await;
        }
        let items = if uri.contains("/pods?") { vec![pod] } else { Vec::new() };
        json!({"metadata": {"resourceVersion": self.etcd.load(Relaxed).to_string()}, "items": items})
    }

    fn set(&self, etcd: u64, pod: u64) {
        self.etcd.store(etcd, Relaxed);
        self.pod.store(pod, Relaxed);
    }
}

/// Returns a leader that has listed both kinds at 100, and the pod at 90.
async fn start() -> (Context, Arc<RestorableServer>) {
    let server = Arc::new(RestorableServer::default());
    server.set(100, 90);
    let serving = server.clone();
    let serve = move |request: Request<Body>| {
        let server = serving.clone();
        async move {
            let body = server.answer(request).await.to_string().into_bytes();
            Ok::<_, Infallible>(Response::new(Body::from(body)))
        }
    };
    let client = kube::Client::new(tower::service_fn(serve), "shop");
    let cache = Cache::new(client.clone(), None);
    let context = Context::new(client, cache, Gates::default(), Leadership::new(), Settings::default());
    let _stores = (context.cache.store::<Pod>(), context.cache.store::<Pvc>());
    context.cache.synced().await;
    context.leadership.set_unopposed_since(Instant::now().into_std());
    lead(&context);
    (context, server)
}

fn patch() -> [Write; 1] {
    [Write::patch(target(Pod::RESOURCE), json!({}))]
}

async fn assert_recovers(context: &Context, server: &RestorableServer) {
    let (cache, writes) = (&context.cache, server.writes.load(Relaxed));
    assert!(cache.is_refilling() && !cache.is_synced());
    assert_eq!(context.write(&patch()).await, Outcome::Abandoned);
    assert_eq!(server.writes.load(Relaxed), writes);
    cache.synced().await;
    assert_eq!(cache.store::<Pod>().get(&key().namespace, "web").unwrap().meta.resource_version, 40);
    assert_eq!(context.write(&patch()).await, Outcome::Applied);
    sleep(Duration::from_secs(1000)).await;
    assert_eq!((cache.rewinds(), server.lists.load(Relaxed)), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_reveals_a_restore() {
    let (context, server) = start().await;
    server.set(50, 40);
    timeout(Duration::from_secs(91), context.cache.rewound_after(0)).await.unwrap();
    assert_recovers(&context, &server).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_term_reveals_a_restore_and_forgets_its_resource_versions() {
    let (context, server) = start().await;
    server.set(50, 40);
    let term = context.term().await;
    assert_recovers(&context, &server).await;
    assert_eq!([0, 1].map(|rewinds| term.after(rewinds).resource_version(&Pod::RESOURCE)), [50, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_old_reply_to_a_read_or_a_patch_reveals_a_restore() {
    for is_read in [true, false] {
        let (context, server) = start().await;
        server.set(50, 40);
        if is_read {
            context.cache.read(&Pod::RESOURCE, &key()).await.unwrap();
        } else {
            assert_eq!(context.write(&patch()).await, Outcome::Applied);
        }
        assert_recovers(&context, &server).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_reply_to_a_creation_reveals_a_restore_even_if_etcd_has_moved_on() {
    let (context, server) = start().await;
    server.set(150, 40);
    assert_eq!(context.write(&[Write::create(Pod::RESOURCE, key(), json!({}))]).await, Outcome::Applied);
    assert_recovers(&context, &server).await;
}

#[tokio::test(start_paused = true)]
async fn idle_kinds_writes_without_effect_and_stale_replies_list_nothing_again() {
    let (context, server) = start().await;
    context.term().await;
    for pod in [90, 80] {
        server.set(100, pod);
        assert_eq!(context.write(&patch()).await, Outcome::Applied);
        context.cache.read(&Pod::RESOURCE, &key()).await.unwrap();
        sleep(Duration::from_secs(1000)).await;
    }
    assert_eq!((context.cache.rewinds(), server.lists.load(Relaxed)), (0, 2));
}
