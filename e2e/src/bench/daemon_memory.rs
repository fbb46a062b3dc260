//! The daemon's resident memory on a real node with 100 pods, each restarted once for its environment, and then
//! each with two probes.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::{Figure, Size, meters, workload};
use crate::harness::{Metrics, Nodes, image};
use crate::{Object, Test};

/// A small machine can start this many pods within one wait's deadline.
const PODS_IN_A_SET: usize = 20;
const INSTANCE_ID: &str = "apps.kruise.io/cloneset-instance-id";
/// This pause is long enough for idle connections to close.
const QUIET: Duration = Duration::from_secs(35);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, replicas) = size.pick((1, 2), (5, PODS_IN_A_SET));
    let daemon = test.cluster.daemon().context("the cluster has no daemon")?;
    let resident = async |quiet| {
        tokio::time::sleep(size.pick(Duration::ZERO, quiet)).await;
        let metrics = Metrics::scrape(&daemon.url("/metrics")).await?;
        let bytes = metrics.value("process_resident_memory_bytes", &[]).context("no memory figure")?;
        anyhow::Ok(bytes / 1024.0 / 1024.0)
    };
    let empty = resident(Duration::ZERO).await?;

    for name in (0..sets).map(|at| format!("shop-{at}")) {
        test.apply(clone_set(&name, replicas)).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {"mode": "green"}}}}});
        test.patch("clonesets", &name, patch).await;
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
    }
    let busy = resident(Duration::ZERO).await?;
    let settled = resident(QUIET).await?;
    daemon.process.stop().await?;
    daemon.start(&[]).await?;
    let restarted = resident(Duration::from_secs(5)).await?;

    let probing = probe(test, size).await?;
    let with_probes = resident(Duration::ZERO).await?;
    let flip = slowest_flip(test, size).await?;

    let mut figures = vec![
        Figure::new("pods, each restarted once by the daemon", (sets * replicas) as f64, ""),
        Figure::new("daemon's resident memory with no pods", empty, "MiB"),
        Figure::new("right after the last restart", busy, "MiB").at_most(15.0),
        Figure::new("once the node is quiet", settled, "MiB").at_most(15.0),
        Figure::new("a new daemon's, after it has listed the pods", restarted, "MiB").at_most(15.0),
    ];
    figures.extend(probing);
    figures.push(Figure::new("daemon's resident memory with those probes", with_probes, "MiB").at_most(20.0));
    figures.push(
        Figure::new("slowest flip of a label and a condition, under that load", flip, "periods").at_most(2.0),
    );
    Ok(figures)
}

/// Gives every pod two probes, and measures what they cost while their results stay the same.
async fn probe(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (daemon, manager) =
        (test.cluster.daemon().context("the cluster has no daemon")?, test.leader().await);
    // A command is far dearer for the runtime than a request, and a small machine cannot start 100 of them a second.
    let exec =
        json!({"exec": {"command": ["cat", "/www/index.html"]}, "periodSeconds": 30, "timeoutSeconds": 30});
    let http = json!({"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 30});
    test.apply(marker("steady", json!({"team": "shop"}), [("command", exec), ("page", http)])).await;
    let have_results = |pod: &Value| ["command", "page"].iter().all(|name| is_in_state(pod, name, true));
    test.wait_until("every probe to succeed", async || test.pods().await.iter().all(have_results)).await;
    test.wait_for_object("podprobemarkers", "steady", "to be ready", Value::is_ready).await;
    // The events of the first results are written after them.
    tokio::time::sleep(size.pick(Duration::from_secs(1), QUIET)).await;

    let sample = async || {
        let own = Metrics::scrape(&daemon.url("/metrics")).await?;
        let writes = meters::writes(&own) + meters::writes(&Metrics::scrape(&manager.metrics_url()).await?);
        let value = |name| own.value(name, &[]).with_context(|| format!("the daemon has no {name}"));
        let (probes, runs) = (value("refit_daemon_probes")?, value("refit_daemon_probe_runs_total")?);
        anyhow::Ok([probes, runs, writes, value("process_cpu_seconds_total")?])
    };
    let ([_, runs, writes, cpu], window) =
        (sample().await?, size.pick(Duration::from_secs(1), Duration::from_secs(60)));
    tokio::time::sleep(window).await;
    let [probes, later_runs, later_writes, later_cpu] = sample().await?;
    Ok(vec![
        Figure::new("probes", probes, ""),
        Figure::new("runs of probes a second", (later_runs - runs) / window.as_secs_f64(), ""),
        Figure::new("daemon's use of a core", 100.0 * (later_cpu - cpu) / window.as_secs_f64(), "%"),
        Figure::new("writes of daemon and manager while results stay the same", later_writes - writes, "")
            .at_most(0.0),
    ])
}

/// Returns the longest time, in periods of one second, that probes of all three types take to show a change in their
/// container. The time includes the `kubectl exec` that makes the change.
async fn slowest_flip(test: &Test, size: Size) -> anyhow::Result<f64> {
    let pod = test.pods().await.remove(0);
    let (name, id) = (pod.name(), &pod["metadata"]["labels"][INSTANCE_ID]);
    let probes = [
        ("exec", json!({"exec": {"command": ["cat", "/www/up"]}})),
        ("http", json!({"httpGet": {"port": 81, "path": "/up"}})),
        ("tcp", json!({"tcpSocket": {"port": 81}})),
    ];
    test.apply(marker("flip", json!({INSTANCE_ID: id}), probes)).await;
    let reaches = async |is_up: bool| {
        let has_flipped =
            |pod: &Value| ["exec", "http", "tcp"].iter().all(|probe| is_in_state(pod, probe, is_up));
        test.wait_for_object("pods", name, "to flip", has_flipped).await
    };
    reaches(false).await;
    let mut slowest = Duration::ZERO;
    for is_up in [true, false].into_iter().cycle().take(size.pick(1, 10)) {
        let up = "touch /www/up; httpd -f -p 81 -h /www > /dev/null 2>&1 & echo $! > /tmp/pid";
        let started = Instant::now();
        test.try_exec(name, "app", if is_up { up } else { "rm /www/up; kill $(cat /tmp/pid)" }).await?;
        reaches(is_up).await;
        slowest = slowest.max(started.elapsed());
    }
    Ok(slowest.as_secs_f64())
}

/// Each probe sets a condition of its own name, and while it succeeds a label too.
fn marker<const N: usize>(name: &str, labels: Value, probes: [(&str, Value); N]) -> Value {
    let probes = probes.map(|(name, probe)| {
        let policy = json!([{"state": "Succeeded", "labels": {name: "up"}}]);
        json!({"name": name, "containerName": "app", "probe": probe, "podConditionType": name, "markerPolicy": policy})
    });
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "PodProbeMarker", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "probes": probes.as_slice()},
    })
}

fn is_in_state(pod: &Value, probe: &str, is_up: bool) -> bool {
    pod.condition(probe)["status"] == if is_up { "True" } else { "False" }
        && pod["metadata"]["labels"][probe].is_string() == is_up
}

/// The usual pods, with an image that exists and without the probes that it would fail.
fn clone_set(name: &str, replicas: usize) -> Value {
    let mut set = workload::clone_set(name, replicas, "100%");
    let spec = &mut set["spec"]["template"]["spec"];
    spec["nodeSelector"] = Nodes::Real.selector();
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        container["image"] = image("1").into();
        for field in ["readinessProbe", "livenessProbe", "resources"] {
            container[field].take();
        }
    }
    let mode =
        json!({"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['mode']"}}});
    spec["containers"][0]["env"][0] = mode;
    set
}
