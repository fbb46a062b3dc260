//! 10,000 SidecarSets over 500 namespaces: what admitting a pod costs, and how soon an edit counts after a restart.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Figure, Size, meters, workload};
use crate::api::JSON_PATCH;
use crate::{Object, Test};

const SETS: &str = "/apis/apps.kruise.io/v1beta1/sidecarsets";
const FEW: usize = 10;
const NEW_IMAGE: &str = "registry.example/mesh/sidecar:2";
const POLL: Duration = Duration::from_millis(10);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, namespaces, pods) = size.pick((100, 10, 20), (10_000, 500, 500));
    for at in 0..namespaces {
        test.api.post("/api/v1/namespaces", &json!({"metadata": {"name": format!("team-{at}")}})).await?;
    }
    let account = format!("/api/v1/namespaces/team-{}/serviceaccounts/default", namespaces - 1);
    test.wait_until("the namespaces to be set up", async || test.api.get(&account).await.is_ok()).await;

    create_sets(test, 0..FEW, namespaces).await?;
    // This round is not measured, so that neither measured round pays for warming the API server up.
    admit(test, pods).await?;
    let few = admit(test, pods).await?;
    create_sets(test, FEW..sets, namespaces).await?;
    let many = admit(test, pods).await?;
    let memory = meters::resident(&test.leader().await.process)?.mib;
    // This set is the last in the order in which a new leader reconciles the sets.
    let delay = edit_after_restart(test, sets - 1, namespaces).await?;

    Ok(vec![
        Figure::new(format!("creating a pod with {FEW} sets, median"), few.whole, "ms"),
        Figure::new(format!("creating a pod with {sets} sets, median"), many.whole, "ms"),
        Figure::new("as a multiple", many.whole / few.whole, "").at_most(2.0),
        Figure::new(format!("the manager's part with {FEW} sets, mean"), few.in_manager, "ms"),
        Figure::new(format!("the manager's part with {sets} sets, mean"), many.in_manager, "ms"),
        Figure::new("the manager's part, as a multiple", many.in_manager / few.in_manager, "").at_most(2.0),
        Figure::new("from filled caches until an edit has reached its pod", delay, "s").at_most(5.0),
        Figure::new(format!("the manager's memory with {sets} sets"), memory, "MiB"),
    ])
}

fn name(at: usize) -> String {
    format!("mesh-{at:05}")
}

/// Returns once each SidecarSet has its status and the manager is at rest.
async fn create_sets(test: &Test, range: Range<usize>, namespaces: usize) -> anyhow::Result<()> {
    let create = async |at: usize| {
        let spec = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": format!("team-{}", at % namespaces)}},
            "selector": {"matchLabels": {"app": name(at)}},
            "containers": [{"name": "sidecar", "image": "registry.example/mesh/sidecar:1", "shareVolumePolicy": {"type": "enabled"}}],
        });
        let set = json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "SidecarSet", "metadata": {"name": name(at)}, "spec": spec});
        test.api.post(SETS, &set).await.map(drop)
    };
    stream::iter(range).map(create).buffer_unordered(16).try_collect::<()>().await?;
    let manager = test.leader().await.process;
    test.wait_for("every set to be ready", async || {
        meters::until_idle(&manager).await?;
        ensure!(test.api.get(SETS).await?.items("/items").iter().all(Value::is_ready), "some are not");
        Ok(())
    })
    .await;
    Ok(())
}

fn pod_of(set: usize) -> Value {
    let mut pod = workload::pod_template(&name(set));
    pod["metadata"]["name"] = json!("app");
    pod
}

/// The result is in milliseconds.
struct Cost {
    whole: f64,
    in_manager: f64,
}

/// The creations are dry runs, one at a time, so that neither etcd nor the scheduler hides the cost of admission.
async fn admit(test: &Test, pods: usize) -> anyhow::Result<Cost> {
    let spent = async || {
        let labels = [("webhook", "/mutate-pod-sidecarset")];
        test.metrics().await.value("controller_runtime_webhook_latency_seconds_sum", &labels).unwrap_or(0.0)
    };
    let (before, mut times) = (spent().await, Vec::new());
    for set in (0..FEW).cycle().take(pods) {
        let (path, pod) = (format!("/api/v1/namespaces/team-{set}/pods?dryRun=All"), pod_of(set));
        let started = Instant::now();
        let admitted = test.api.post(&path, &pod).await?.object;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
        ensure!(admitted.text("/spec/containers/0/name") == "sidecar", "a pod was not injected");
    }
    Ok(Cost { whole: meters::median(times), in_manager: (spent().await - before) * 1000.0 / pods as f64 })
}

/// The result is in seconds.
async fn edit_after_restart(test: &Test, set: usize, namespaces: usize) -> anyhow::Result<f64> {
    let (pods, set_path) =
        (format!("/api/v1/namespaces/team-{}/pods", set % namespaces), format!("{SETS}/{}", name(set)));
    test.api.post(&pods, &pod_of(set)).await?;
    let has_pod = async || test.api.get(&set_path).await.is_ok_and(|set| set.int("/status/readyPods") == 1);
    test.wait_until("the pod to be ready", has_pod).await;
    let manager = test.leader().await.process;
    test.stop_managers().await;

    let fills = || meters::cache_fills(&manager);
    let (fills_before, deadline) = (fills(), Instant::now() + Duration::from_secs(600));
    let filled = async {
        while fills() == fills_before && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        Instant::now()
    };
    let acted = async {
        test.start_managers(&[]).await;
        let edit = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": NEW_IMAGE}]);
        test.api.patch(&set_path, JSON_PATCH, &edit).await.context("the edit was refused")?;
        while test.api.get(&format!("{pods}/app")).await?.text("/spec/containers/0/image") != NEW_IMAGE {
            ensure!(Instant::now() < deadline, "the edit never reached its pod");
            tokio::time::sleep(POLL).await;
        }
        Ok(Instant::now())
    };
    let (filled, acted) = tokio::join!(filled, acted);
    Ok(acted?.duration_since(filled).as_secs_f64())
}
