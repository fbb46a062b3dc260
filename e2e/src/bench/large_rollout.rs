//! One CloneSet of 10,000 pods rolls in place: what each pod costs, and what that does to a set of three.

use std::time::Instant;

use anyhow::ensure;

use super::bare_client::BareClient;
use super::meters::{cpu_seconds, median};
use super::workload::{self, app_image};
use super::{Figure, Size};
use crate::Test;

const SETS: &str = "clonesets";

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (pods, small_rollouts) = size.pick((200, 1), (10_000, 7));
    let manager = test.leader().await.process;
    let start = async |name: &str, replicas: usize, max_unavailable: &str| {
        let mut set = workload::clone_set(name, replicas, max_unavailable);
        // The scheduler has no part in an update in place.
        set["spec"]["template"]["spec"]["nodeName"] = "sim-0".into();
        test.apply(set).await;
        workload::wait_until_rolled_out(test, SETS, name).await;
    };
    let roll_out = async |name: &str, replicas: usize| {
        let before = cpu_seconds(&manager)?;
        let seconds = workload::time_rollout(test, SETS, name, &app_image(2)).await?;
        anyhow::Ok((seconds, (cpu_seconds(&manager)? - before) * 1000.0 / replicas as f64))
    };
    start("small", 3, "33%").await;
    start("tenth", pods / 10, "10%").await;
    let (_, tenth_cpu) = roll_out("tenth", pods / 10).await?;

    let client = BareClient::take_pods_of(test, "tenth").await?;
    let beside_bare_client = async {
        let load = async {
            for version in 3.. {
                client.roll_out(version, pods / 10).await?;
            }
            anyhow::bail!("out of versions")
        };
        tokio::select! {
            failure = load => failure,
            small = small_set(test, 100, small_rollouts) => small,
        }
    };
    let alone = client.watching(beside_bare_client).await?;

    start("large", pods, "10%").await;
    let beside_large = async {
        test.wait_for_object(SETS, "large", "to begin", |set| !workload::is_rolled_out(set)).await;
        let small = small_set(test, 200, small_rollouts).await?;
        let has_ended = workload::is_rolled_out(&test.get(SETS, "large").await);
        ensure!(size.pick(true, !has_ended), "the large rollout ended before the small ones");
        Ok(small)
    };
    let ((seconds, cpu), beside) = tokio::try_join!(roll_out("large", pods), beside_large)?;
    Ok(vec![
        Figure::new("pods in one CloneSet", pods as f64, ""),
        Figure::new("time", seconds, "s"),
        Figure::new("manager's CPU for each pod", cpu, "ms"),
        // The ratio is 1 if the cost grows in proportion to the pods, and 10 if it grows with their square.
        Figure::new("  against a set a tenth as large", cpu / tenth_cpu, "times").at_most(2.0),
        Figure::new("3 pods beside it: time", beside.seconds, "s"),
        Figure::new("  API server's load", beside.server_cores, "cores"),
        Figure::new("3 pods beside a bare client's rollouts: time", alone.seconds, "s"),
        Figure::new("  API server's load", alone.server_cores, "cores"),
        Figure::new("beside the large rollout, as a multiple", beside.seconds / alone.seconds, "times")
            .at_most(2.0),
    ])
}

struct Small {
    /// The median time of the small set's rollouts.
    seconds: f64,
    server_cores: f64,
}

async fn small_set(test: &Test, first_version: usize, rollouts: usize) -> anyhow::Result<Small> {
    let server = test.cluster.process("kube-apiserver");
    let (started, before, mut times) = (Instant::now(), cpu_seconds(&server)?, Vec::new());
    for version in (first_version..).take(rollouts) {
        times.push(workload::time_rollout(test, SETS, "small", &app_image(version)).await?);
    }
    let server_cores = (cpu_seconds(&server)? - before) / started.elapsed().as_secs_f64();
    Ok(Small { seconds: median(times), server_cores })
}
