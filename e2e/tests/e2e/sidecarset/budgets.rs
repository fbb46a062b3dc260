//! One budget under several kinds of disruption at once, each of which alone would take it below its minimum.

use refit_e2e::harness::{Nodes, Recorder, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{set, set_images, upgraded};
use crate::budget::{allowing, budget, deployment, fewest_ready};
use crate::cloneset::{rolled_out, set_container, web};

const REPLICAS: u32 = 9;
const MINIMUM: usize = 6;

/// Returns once the workload runs, with a sidecar and under a budget.
async fn guarded(test: &Test, mut workload: Value) -> Recorder<'_> {
    test.create(budget("web", json!({"minAvailable": MINIMUM}))).await;
    test.create(set(test, json!({"updateStrategy": {"maxUnavailable": "100%"}}))).await;
    let template = &mut workload["spec"]["template"];
    template["metadata"]["labels"]["start-ms"] = json!("600");
    template["metadata"]["labels"]["test"] = json!(test.namespace);
    template["spec"]["nodeSelector"] = Nodes::Simulated.selector();
    test.create(workload).await;
    allowing(test, "web", i64::from(REPLICAS) - MINIMUM as i64).await;
    test.record_pods().await
}

fn eager_clone_set() -> Value {
    let mut workload = web(REPLICAS);
    workload["spec"]["updateStrategy"]["maxUnavailable"] = json!("100%");
    workload
}

/// Drains the node of the first pod, with `disrupt` running as soon as the first eviction has passed.
async fn drain_during(test: &Test, disrupt: impl Future) {
    let node = test.pods().await[0].text("/spec/nodeName").to_owned();
    let selector = format!("--pod-selector=test={}", test.namespace);
    let before = test.pods().await;
    let has_begun = async || {
        let now = test.pods().await;
        before.iter().any(|old| now.iter().all(|pod| pod.uid() != old.uid() || pod.is_terminating()))
    };
    let arguments = ["drain", &node, &selector, "--timeout=120s"];
    tokio::join!(test.kubectl(&arguments), async {
        test.wait_until("the drain to begin", has_begun).await;
        disrupt.await;
    });
}

async fn expect(test: &Test, recorder: Recorder<'_>, pods: usize, [proxy, app]: [&str; 2]) {
    for pod in test.ready_pods(pods).await {
        let images = [pod.text("/spec/containers/0/image"), pod.text("/spec/containers/1/image")];
        assert_eq!(images, [image(proxy), image(app)]);
    }
    let fewest = fewest_ready(&recorder.finish().await);
    assert!((MINIMUM..REPLICAS as usize).contains(&fewest), "{fewest} were ready");
}

#[tokio::test]
async fn it_holds_under_a_rollout_a_sidecar_upgrade_and_a_drain() {
    let test = Test::exclusive().await;
    let recorder = guarded(&test, eager_clone_set()).await;

    drain_during(&test, async {
        set_container(&test, "web", "image", json!(image("2"))).await;
        set_images(&test, &test.namespace, &["containers/0"], &image("2")).await;
    })
    .await;

    rolled_out(&test, "web").await;
    upgraded(&test, &test.namespace, REPLICAS.into()).await;
    expect(&test, recorder, REPLICAS as usize, ["2", "2"]).await;
}

#[tokio::test]
async fn it_holds_under_a_native_deployments_rollout_and_a_drain() {
    let test = Test::exclusive().await;
    let mut workload = deployment(REPLICAS);
    workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": "100%", "maxSurge": 3}});
    let recorder = guarded(&test, workload).await;

    let new_image = format!("app={}", image("2"));
    drain_during(&test, test.kubectl(&["set", "image", "deployment/web", &new_image])).await;

    test.kubectl(&["rollout", "status", "deployment/web", "--timeout=120s"]).await;
    expect(&test, recorder, REPLICAS as usize, ["1", "2"]).await;
}

#[tokio::test]
async fn it_holds_under_a_sidecar_upgrade_and_a_scale_down() {
    let test = Test::exclusive().await;
    let recorder = guarded(&test, eager_clone_set()).await;

    set_images(&test, &test.namespace, &["containers/0"], &image("2")).await;
    test.patch("clonesets", "web/scale", json!({"spec": {"replicas": MINIMUM + 1}})).await;

    rolled_out(&test, "web").await;
    upgraded(&test, &test.namespace, MINIMUM as i64 + 1).await;
    expect(&test, recorder, MINIMUM + 1, ["2", "1"]).await;
}
