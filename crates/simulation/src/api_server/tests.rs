//! Tests of the requests that few or no seeded histories make.

use refit_cache::transport::{self, Reply};
use refit_cache::{Pod, View};
use serde_json::Value;

use super::*;
use crate::{ClusterHistory, SetKind, clock, cluster, kinds, manager, steps};

fn pods_path() -> String {
    Pod::RESOURCE.collection_path(NAMESPACE)
}

/// Starts a CloneSet of two pods, of which a budget lets one be down, and returns a client of the leader's.
async fn settled_cluster() -> (SharedWorld, Client) {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1});
    let budget = json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": {"name": "web"}, "spec": spec});
    let history = ClusterHistory {
        companions: [(kinds::BUDGET, budget)].into(),
        ..ClusterHistory::without_steps(SetKind::CloneSet, &json!({"replicas": 2}))
    };
    clock::start();
    let shared = SharedWorld::new(&history, false);
    steps::set_up(&mut shared.lock(), None);
    tokio::spawn(cluster::run(shared.clone()));
    tokio::spawn(manager::elect(shared.clone()));
    sleep(Duration::from_secs(30)).await;
    (shared.clone(), connect(&shared, 0))
}

async fn send(client: &Client, method: Method, path: &str, body: Value) -> Reply {
    transport::send(client, method, path, "application/json", body.to_string().into()).await.unwrap()
}

fn pod_names(shared: &SharedWorld) -> Vec<String> {
    let world = shared.lock();
    let pods = world.store.all(kinds::POD).filter(|pod| pod.is_selected() && !pod.is_terminating());
    pods.map(|pod| pod.name().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_eviction_deletes_its_pod_unless_a_precondition_or_a_budget_refuses() {
    let (shared, client) = settled_cluster().await;
    let names = pod_names(&shared);
    let evict = async |at: usize, options: Value| {
        let path = format!("{}/{}/eviction", pods_path(), names[at]);
        send(&client, Method::POST, &path, json!({"deleteOptions": options})).await
    };
    assert_eq!(evict(0, json!({"preconditions": {"uid": "other"}})).await.code, 409);
    assert!(evict(0, json!({})).await.is_success());
    let refusal = evict(1, json!({})).await.refusal();
    assert!(refusal.message.starts_with("admission webhook"), "{refusal:?}");
    assert_eq!(refusal.details.causes[0].message, "web");
    assert_eq!([0, 1].map(|at| pod_names(&shared).contains(&names[at])), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_stores_nothing() {
    let (shared, client) = settled_cluster().await;
    let (name, before) = (pod_names(&shared).remove(0), shared.lock().store.sequence());
    let create = async |name: &str| {
        let pod = json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": {}});
        send(&client, Method::POST, &format!("{}?dryRun=All", pods_path()), pod).await
    };
    assert!(create("new").await.is_success());
    assert_eq!(create(&name).await.refusal().reason, "AlreadyExists");
    assert!(
        send(&client, Method::DELETE, &format!("{}/{name}", pods_path()), json!({"dryRun": ["All"]}))
            .await
            .is_success()
    );
    assert_eq!(shared.lock().store.sequence(), before);
}

#[tokio::test(start_paused = true)]
async fn an_orphaning_deletion_leaves_the_pods_without_an_owner() {
    let (shared, client) = settled_cluster().await;
    let (names, path) = (pod_names(&shared), SetKind::CloneSet.resource().object_path(NAMESPACE, "web"));
    assert!(send(&client, Method::DELETE, &path, json!({"propagationPolicy": "Orphan"})).await.is_success());
    sleep(Duration::from_secs(30)).await;
    assert_eq!(pod_names(&shared), names);
    let world = shared.lock();
    assert!(world.store.get(kinds::SET, "web").is_none());
    assert!(world.store.all(kinds::POD).all(|pod| pod.owners().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_live_read_is_not_taken_for_the_list_of_an_informer() {
    let (shared, client) = settled_cluster().await;
    let sent =
        || -> Vec<_> { shared.lock().managers[0].informers.iter().map(|informer| informer.sent).collect() };
    let (before, sets) = (sent(), SetKind::CloneSet.resource().collection_path(NAMESPACE));
    for query in ["limit=1", "labelSelector=&limit=250&continue="] {
        let list: Value =
            transport::get(&client, &format!("{sets}?{query}")).await.unwrap().body.parse().unwrap();
        assert_eq!(list["metadata"]["resourceVersion"], shared.lock().store.sequence().to_string());
    }
    assert_eq!(sent(), before);
}

#[tokio::test(start_paused = true)]
async fn a_list_of_one_name_has_only_that_object_and_the_latest_resource_version() {
    let (shared, client) = settled_cluster().await;
    for (name, count) in [("none".to_owned(), 0), (pod_names(&shared).remove(0), 1)] {
        let path = format!("{}?fieldSelector=metadata.name%3D{name}", pods_path());
        let list: Value = transport::get(&client, &path).await.unwrap().body.parse().unwrap();
        assert_eq!(list["items"].as_array().unwrap().len(), count);
        assert_eq!(list["metadata"]["resourceVersion"], shared.lock().store.sequence().to_string());
    }
}
