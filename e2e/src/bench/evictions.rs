//! A burst of 200 evictions from 50 clients: against a budget of 50, and with no budget.

use std::time::Instant;

use anyhow::{bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{Figure, Size, workload};
use crate::{Object, Test};

const BUDGETS: &str = "podunavailablebudgets";

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (pods, allowed) = size.pick((8, 2), (200, 50));
    // The first burst is not measured, so that neither measured burst pays for warming the API server up.
    fill(test, "warm", pods).await;
    burst(test, "warm", pods, allowed).await?;
    fill(test, "free", pods).await;
    let (free, _) = burst(test, "free", pods, allowed).await?;

    test.create(json!({
        "apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget",
        "metadata": {"name": "shop", "annotations": {"pub.kruise.io/protect-total-replicas": pods.to_string()}},
        "spec": {"selector": {"matchLabels": {"app": "guarded"}}, "maxUnavailable": allowed},
    }))
    .await;
    fill(test, "guarded", pods).await;
    let has_counted = |budget: &serde_json::Value| budget.int("/status/unavailableAllowed") == allowed as i64;
    test.wait_for_object(BUDGETS, "shop", "to count its pods", has_counted).await;
    let (guarded, passed) = burst(test, "guarded", pods, allowed).await?;
    ensure!(passed == allowed, "{passed} evictions passed a budget of {allowed}");
    Ok(vec![
        Figure::new("evictions that passed the budget", passed as f64, ""),
        Figure::new("p99 with no budget", free, "ms"),
        Figure::new("p99 against the budget", guarded, "ms"),
        Figure::new("p99 against the budget, as a multiple", guarded / free, "").at_most(1.5),
    ])
}

/// Creates pods that nothing replaces, so that the budget does not refill during the burst.
async fn fill(test: &Test, app: &str, pods: usize) {
    let create = async |at| {
        let mut pod = workload::pod_template(app);
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["name"] = json!(format!("{app}-{at}"));
        test.create(pod).await;
    };
    stream::iter(0..pods).for_each_concurrent(16, create).await;
    test.ready_pods(pods).await;
}

/// Returns the p99 latency in milliseconds, and how many evictions were admitted.
async fn burst(test: &Test, app: &str, pods: usize, clients: usize) -> anyhow::Result<(f64, usize)> {
    let evict = async |at| {
        let started = Instant::now();
        match test.try_evict(&format!("{app}-{at}")).await {
            Err(error) if error.code != 429 => bail!("an eviction failed: {error}"),
            answer => Ok((started.elapsed(), answer.is_ok())),
        }
    };
    let mut answers: Vec<_> =
        stream::iter(0..pods).map(evict).buffer_unordered(clients).try_collect().await?;
    answers.sort();
    let (p99, _) = answers[(pods * 99).div_ceil(100) - 1];
    Ok((p99.as_secs_f64() * 1000.0, answers.iter().filter(|(_, passed)| *passed).count()))
}
