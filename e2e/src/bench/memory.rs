//! The manager's resident memory with 20,000 pods that it has created and updated in place once.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::{Figure, Size, resident_kib, workload};
use crate::{Object, Test};

/// So that the allocator has returned what is free, as it has in a cluster that has been quiet for a while.
const QUIET: Duration = Duration::from_secs(15);

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (sets, replicas) = size.pick((2, 5), (200, 100));
    let nodes = test.list("nodes", "").await;
    let manager = test.leader().await.process;
    let settled = async || {
        tokio::time::sleep(size.pick(Duration::ZERO, QUIET)).await;
        resident_kib(&manager)
    };
    let (empty, _) = settled().await?;

    let create_and_update = async |at: usize| {
        let name = format!("shop-{at}");
        let mut set = workload::clone_set(&name, replicas, "100%");
        // The scheduler would take longer than all the rest, and changes nothing that the manager keeps.
        set["spec"]["template"]["spec"]["nodeName"] = nodes[at % nodes.len()].name().into();
        test.apply(set).await;
        workload::wait_until_ready(test, &name).await;
        workload::update_image(test, &name).await;
        workload::wait_until_ready(test, &name).await;
    };
    stream::iter(0..sets).for_each_concurrent(2, create_and_update).await;
    let (loaded, peak) = settled().await?;

    let sample = test.api.get(&format!("{}?limit=1", test.path("pods").await)).await?;
    let pods = (sets * replicas) as f64;
    Ok(vec![
        Figure::new("pods, each updated in place once", pods, ""),
        Figure::new("one pod as JSON", sample["items"][0].to_string().len() as f64 / 1000.0, "KB"),
        Figure::new("manager's resident memory with no pods", empty / 1024.0, "MiB"),
        Figure::new("manager's resident memory with the pods", loaded / 1024.0, "MiB"),
        Figure::new("its peak", peak / 1024.0, "MiB"),
        Figure::new("growth for each pod", (loaded - empty) / pods, "KiB").at_most(2.0),
        Figure::new(
            "kube-controller-manager's resident memory",
            resident_kib(&test.cluster.process("kube-controller-manager"))?.0 / 1024.0,
            "MiB",
        ),
    ])
}
