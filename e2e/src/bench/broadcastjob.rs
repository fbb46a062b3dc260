//! Measures BroadcastJobs in a large cluster: the reconciles that node heartbeats cause, and the time of one plan.

use serde_json::{Value, json};

use super::{Figure, Size, per_node};
use crate::harness::{Nodes, image};
use crate::{Object, Test};

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (nodes, jobs) = size.pick((50, 2), (5000, 10));
    start_jobs(test, jobs).await;
    let mut figures = vec![per_node::heartbeats(test, "broadcastjob-controller", jobs, "jobs").await];
    figures.extend(per_node::plans(test, "broadcastjob-pass", nodes, jobs, "jobs")?);
    Ok(figures)
}

/// Each job runs one pod at a time, and pods on simulated nodes never finish.
async fn start_jobs(test: &Test, jobs: usize) {
    for name in (0..jobs).map(|at| format!("sweep-{at}")) {
        let container = json!({"name": "sweep", "image": image("1")});
        let pod = json!({"restartPolicy": "Never", "nodeSelector": Nodes::Simulated.selector(), "containers": [container]});
        test.apply(json!({
            "apiVersion": "apps.kruise.io/v1beta1",
            "kind": "BroadcastJob",
            "metadata": {"name": name},
            "spec": {"parallelism": 1, "template": {"spec": pod}},
        }))
        .await;
        test.wait_for_object("broadcastjobs", &name, "to run", |job: &Value| job.int("/status/active") == 1)
            .await;
    }
    test.ready_pods(jobs).await;
}
