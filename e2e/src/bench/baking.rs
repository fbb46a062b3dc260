//! 1,000 CloneSets whose first stage is baking: what they cost, with a check each and with none.

use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Figure, Size, meters, workload};
use crate::Test;

const POLICIES: &str = "clusterrolloutpolicies";
/// Events are summed up, and written some seconds after their cause.
const QUIET: Duration = Duration::from_secs(15);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, time) = (size.pick(3, 1000), size.pick(Duration::from_secs(1), Duration::from_secs(60)));
    let quiet = size.pick(Duration::ZERO, QUIET);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("--prometheus-url=http://{}", listener.local_addr()?);
    let prometheus = tokio::spawn(answer_every_query(listener));
    test.restart_managers(&[&url]).await;

    let query = "sum(rate(errors_total{namespace=$namespace,pod=~$newPods}[1m]))";
    let spec = json!({
        "selector": {},
        "stages": [{"pods": 1, "bakeSeconds": 3600}],
        "checks": [{"name": "errors", "query": query, "max": "1", "delaySeconds": 0}],
    });
    test.create(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "ClusterRolloutPolicy", "metadata": {"name": "slow"}, "spec": spec}))
        .await;
    let names = || stream::iter((0..sets).map(|at| format!("web-{at}")));
    names()
        .for_each_concurrent(8, async |name| drop(test.create(workload::clone_set(&name, 2, "50%")).await))
        .await;
    let update = async |name: String| {
        workload::wait_until_rolled_out(test, "clonesets", &name).await;
        workload::set_image(test, "clonesets", &name, &workload::app_image(2)).await;
    };
    names().for_each_concurrent(8, update).await;
    let all_bake = async || {
        let baking = test.metrics().await.value("refit_workload_waiting", &[("reason", "Baking")]);
        ensure!(baking == Some(sets as f64), "{baking:?} of {sets} workloads bake");
        Ok(())
    };
    test.wait_for("every workload to bake", all_bake).await;
    let queries = async || test.metrics().await.value("refit_check_queries_total", &[("result", "within")]);
    test.wait_until("the checks to run", async || queries().await >= Some(sets as f64)).await;
    meters::until_no_writes(test, quiet).await;

    let earlier = queries().await.unwrap_or_default();
    let checked = meters::at_rest(test, time).await?;
    let queries = queries().await.unwrap_or_default() - earlier;
    test.patch(POLICIES, "slow", json!({"spec": {"checks": null}})).await;
    meters::until_no_writes(test, quiet).await;
    let plain = meters::at_rest(test, time).await?;
    all_bake().await?;
    prometheus.abort();
    Ok(vec![
        Figure::new("baking workloads", sets as f64, ""),
        Figure::new("writes but the Lease", plain.writes, "").at_most(0.0),
        Figure::new("share of a core", plain.percent_of_core, "%").at_most(1.0),
        Figure::new("with a check each: queries", queries, ""),
        Figure::new("with a check each: writes but the Lease", checked.writes, "").at_most(0.0),
        Figure::new("with a check each: share of a core", checked.percent_of_core, "%").at_most(1.0),
    ])
}

/// Stands in for Prometheus, whose own cost is not what is measured.
async fn answer_every_query(listener: TcpListener) {
    const ANSWER: &str =
        r#"{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[0,"0"]}]}}"#;
    let answer = |request: http::Request<Incoming>| async move {
        request.into_body().collect().await.map(|_| http::Response::new(Full::new(Bytes::from(ANSWER))))
    };
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)));
    }
}
