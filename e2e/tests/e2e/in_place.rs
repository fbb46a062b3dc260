//! In-place updates of a CloneSet, on simulated nodes and on the real kubelet.

mod requests;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use refit_api::Time;
use refit_e2e::harness::{Nodes, SteadyRequests, image};
use refit_e2e::{Object, Test, on_both_nodes};
use serde_json::{Value, json};

use crate::cloneset::{identities, rolled_out, set_container, waiting_for, web};

on_both_nodes!(
    five_pods_take_a_new_image_another_tag_a_missing_image_and_go_back,
    a_label_change_never_makes_a_pod_unready
);

fn web_on(nodes: Nodes, replicas: u32) -> Value {
    let mut set = web(replicas);
    set["spec"]["template"]["spec"]["nodeSelector"] = nodes.selector();
    set
}

fn restarts(pods: &[Value], container: &str) -> Vec<i64> {
    pods.iter().map(|pod| pod.container_status(container).int("/restartCount")).collect()
}

async fn set_image(test: &Test, tag: &str) {
    set_container(test, "web", "image", json!(image(tag))).await;
}

async fn five_pods_take_a_new_image_another_tag_a_missing_image_and_go_back(test: &Test, nodes: Nodes) {
    let mut set = web_on(nodes, 5);
    set["spec"]["updateStrategy"]["maxUnavailable"] = json!(2);
    test.apply(set).await;
    let first = rolled_out(test, "web").await;
    let recorder = test.record_pods().await;

    set_image(test, "2").await;
    let second = rolled_out(test, "web").await;
    assert_eq!(restarts(&second, "app"), [1; 5]);
    assert_ne!(second[0].container_status("app")["imageID"], first[0].container_status("app")["imageID"]);

    set_image(test, "2-alias").await;
    let alias = rolled_out(test, "web").await;
    assert_eq!(restarts(&alias, "app"), [2; 5]);
    assert_eq!(alias[0].container_status("app")["imageID"], second[0].container_status("app")["imageID"]);

    set_image(test, "missing").await;
    assert!(waiting_for(test, "ImagePull").await.contains(&image("missing")));
    test.wait_until("two pods to have stopped", async || {
        test.pods()
            .await
            .iter()
            .filter(|pod| pod.container_status("app")["state"]["waiting"].is_object())
            .count()
            == 2
    })
    .await;

    set_image(test, "2-alias").await;
    let last = rolled_out(test, "web").await;
    let mut counts = restarts(&last, "app");
    counts.sort();
    assert_eq!((counts, identities(&last)), (vec![2, 2, 2, 3, 3], identities(&first)));
    recorder
        .finish()
        .await
        .replay(|_, pods| assert!(pods.values().filter(|pod| pod.is_ready()).count() >= 3));
}

async fn a_label_change_never_makes_a_pod_unready(test: &Test, nodes: Nodes) {
    test.apply(web_on(nodes, 2)).await;
    rolled_out(test, "web").await;
    let recorder = test.record_pods().await;

    let metadata = json!({"labels": {"tier": "gold"}, "annotations": {"note": "two\nlines"}});
    test.patch("clonesets", "web", json!({"spec": {"template": {"metadata": metadata}}})).await;

    let pods = rolled_out(test, "web").await;
    assert!(pods.iter().all(|pod| pod.text("/metadata/labels/tier") == "gold"));
    assert!(pods.iter().all(|pod| pod.text("/metadata/annotations/note") == "two\nlines"));
    assert!(recorder.finish().await.changes.iter().all(|change| change.object.is_ready()));
}

#[tokio::test]
async fn a_resize_restarts_nothing_on_either_kind_of_node() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=InPlaceWorkloadVerticalScaling=true"]).await;
    let size = |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": "1", "memory": memory}});
    for nodes in [Some(Nodes::Simulated), Test::has_real_node().then_some(Nodes::Real)].into_iter().flatten()
    {
        let mut set = web_on(nodes, 5);
        set["spec"]["updateStrategy"]["maxUnavailable"] = json!(3);
        set["spec"]["template"]["spec"]["containers"][0]["resources"] = size("10m", "32Mi");
        test.apply(set).await;
        let before = rolled_out(&test, "web").await;
        let recorder = test.record_pods().await;

        set_container(&test, "web", "resources", size("20m", "64Mi")).await;

        let after = rolled_out(&test, "web").await;
        assert_eq!((identities(&after), restarts(&after, "app")), (identities(&before), vec![0; 5]));
        assert!(after.iter().all(|pod| pod.container_status("app")["resources"] == size("20m", "64Mi")));
        assert!(recorder.finish().await.changes.iter().all(|change| change.object.is_ready()));
        test.delete("clonesets", "web").await;
        test.wait_until("the pods to go", async || test.pods().await.is_empty()).await;
    }
}

const GRACE: Duration = Duration::from_secs(5);
/// Refit waits this much longer, for the endpoints to follow.
const ENDPOINTS_MARGIN: Duration = Duration::from_secs(1);

/// Two pods behind a Service, each with a second container and a volume, and a client that never stops asking.
pub(crate) async fn serve_a_client(
    test: &Test,
    edit: impl FnOnce(&mut Value),
) -> (Vec<Value>, SteadyRequests<'_>) {
    let mut set = web_on(Nodes::Real, 2);
    set["spec"]["updateStrategy"]["inPlaceUpdateStrategy"] = json!({"gracePeriodSeconds": GRACE.as_secs()});
    let idle = json!(["sh", "-c", "trap 'exit 0' TERM; sleep 9999 & wait"]);
    let pod = &mut set["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5});
    pod["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "sidecar", "image": image("1"), "command": idle}));
    edit(&mut set);
    test.apply(set).await;
    let requests = test.steady_requests("web").await;
    (rolled_out(test, "web").await, requests)
}

#[tokio::test]
async fn a_pod_leaves_its_service_a_grace_period_before_its_container_stops() {
    if !Test::has_real_node() {
        return;
    }
    // Alone, because kube-proxy and the endpoints controller must keep up for requests to succeed.
    let test = Test::exclusive().await;
    let (before, requests) = serve_a_client(&test, |_| {}).await;
    for pod in &before {
        test.exec(pod.name(), "app", "echo kept >/data/file").await;
    }
    let (pods, slices) = (test.record_pods().await, test.record("endpointslices").await);

    set_image(&test, "2").await;

    let after = rolled_out(&test, "web").await;
    requests.none_failed_until("2").await;
    assert_eq!(identities(&after), identities(&before));
    assert_eq!((restarts(&after, "app"), restarts(&after, "sidecar")), (vec![1; 2], vec![0; 2]));
    let (pods, slices) = (pods.finish().await, slices.finish().await);
    for name in after.iter().map(Object::name) {
        assert_eq!(test.exec(name, "app", "cat /data/file /www/index.html").await.trim(), "kept\n2");
        let is_out = |endpoint: &Value| {
            endpoint["targetRef"]["name"] == name && endpoint["conditions"]["ready"] == false
        };
        let left = slices
            .changes
            .iter()
            .find(|change| change.object.items("/endpoints").iter().any(is_out))
            .unwrap();
        // The container cannot stop before its image is changed.
        let is_changed =
            |pod: &Value| pod.name() == name && pod.text("/spec/containers/0/image") == image("2");
        let changed = pods.changes.iter().find(|change| is_changed(&change.object)).unwrap();
        assert!(left.at < changed.at, "{name} was changed while it was in its Service");
        // A busy endpoints controller follows late, so the period is measured from the write that it follows.
        let unready = pods.states_of(name).find(|pod| !pod.is_ready()).unwrap();
        let closed =
            Time::parse(unready.condition("InPlaceUpdateReady").text("/lastTransitionTime")).unwrap();
        let changed_at = (SystemTime::now() - changed.at.elapsed()).duration_since(UNIX_EPOCH).unwrap();
        let waited = changed_at.saturating_sub(Duration::from_millis(closed.millis() as u64));
        assert!(waited >= GRACE + ENDPOINTS_MARGIN, "{waited:?}");
    }
}
