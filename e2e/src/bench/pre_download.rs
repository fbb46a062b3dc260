//! A new image for pods that are costly to replace: a native Deployment against a CloneSet that updates in place with
//! pre-download, on the real node.
//!
//! The pod is constructed. It has an init container of 5 s and a sidecar that is ready after 3 s. Each rollout brings a
//! layer that the node has never seen, and the clock starts at the template's change, so both pay for the pull.

use anyhow::ensure;
use serde_json::{Value, json};

use super::real_rollout::{RealWorkload, app, new_images};
use super::{Figure, Size};
use crate::Test;
use crate::harness::image;

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (replicas, layer_mib) = size.pick((4, 1), (8, 32));
    let pod = size.pick(json!({"containers": [app()]}), costly_pod());
    test.restart_managers(&["--feature-gates=PreDownloadImageForInPlaceUpdate=true"]).await;
    test.leader().await;

    let images = new_images(test, "replaced", size, layer_mib * 1024).await?;
    let deployment = RealWorkload::deployment(test, &pod, replicas).await;
    let native = deployment.roll_out(&images, size).await?;
    deployment.delete().await;

    let images = new_images(test, "updated", size, layer_mib * 1024).await?;
    let (set, jobs) =
        (RealWorkload::clone_set(test, &pod, replicas).await, test.record("imagepulljobs").await);
    let in_place = set.roll_out(&images, size).await?;
    ensure!(!jobs.finish().await.changes.is_empty(), "nothing was pre-downloaded");

    let mut figures = vec![
        Figure::new("pods", replicas as f64, ""),
        Figure::new("new layer, from a registry on the node itself", layer_mib.into(), "MiB"),
    ];
    figures.extend(in_place.beside("in place", native, |what, ratio| {
        Figure::new(format!("{what} less by"), 100.0 * (1.0 - ratio), "%").at_least(80.0)
    }));
    Ok(figures)
}

fn costly_pod() -> Value {
    let running = |name: &str, script: &str| json!({"name": name, "image": image("1"), "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", script]});
    let mut sidecar =
        running("sidecar", "trap 'exit 0' TERM; sleep 3; httpd -p 81 -h /www; sleep 9999 & wait");
    sidecar["readinessProbe"] = json!({"httpGet": {"path": "/", "port": 81}, "periodSeconds": 1});
    json!({"initContainers": [running("init", "sleep 5")], "containers": [app(), sidecar]})
}
