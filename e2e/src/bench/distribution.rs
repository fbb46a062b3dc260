//! One Secret for 1,000 namespaces, by a ResourceDistribution and by a bare client.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Figure, Size, meters};
use crate::{Object, Test};

const DISTRIBUTIONS: &str = "/apis/apps.kruise.io/v1alpha1/resourcedistributions";
/// One reconcile has as many writes under way, with the default `--max-requests-in-flight`.
const AT_ONCE: usize = 32;

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (namespaces, rounds) = size.pick((10, 1), (1000, 3));
    let create = async |at: usize| {
        let namespace = json!({"metadata": {"name": format!("team-{at}"), "labels": {"team": ""}}});
        test.api.post("/api/v1/namespaces", &namespace).await.map(drop)
    };
    stream::iter(0..namespaces).map(create).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    // The controller manager gives each namespace these two, and would otherwise load the first round.
    for (resource, name) in [("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")] {
        let path = format!("/api/v1/{resource}?fieldSelector=metadata.name%3D{name}");
        let has_all =
            async || test.api.get(&path).await.is_ok_and(|it| it.items("/items").len() > namespaces);
        test.wait_until("the namespaces to be set up", has_all).await;
    }
    test.restart_managers(&["--feature-gates=ResourceDistributionGate=true"]).await;

    let (mut bare, mut distributed) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        bare.push(by_bare_client(test, &secret(&format!("bare-{round}")), namespaces).await?);
        distributed.push(by_distribution(test, &secret(&format!("copy-{round}")), namespaces).await?);
    }
    let (bare, distributed) = (meters::median(bare), meters::median(distributed));
    Ok(vec![
        Figure::new(format!("a bare client creates {namespaces} Secrets, median"), bare, "s"),
        Figure::new("a distribution reports as many copies, median", distributed, "s"),
        Figure::new("as a multiple", distributed / bare, "").at_most(1.5),
    ])
}

fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": "k".repeat(1024)}})
}

/// The result is in seconds.
async fn by_bare_client(test: &Test, secret: &Value, namespaces: usize) -> anyhow::Result<f64> {
    let create =
        async |at| test.api.post(&format!("/api/v1/namespaces/team-{at}/secrets"), secret).await.map(drop);
    let started = Instant::now();
    stream::iter(0..namespaces).map(create).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    Ok(started.elapsed().as_secs_f64())
}

/// The result is in seconds.
async fn by_distribution(test: &Test, secret: &Value, namespaces: usize) -> anyhow::Result<f64> {
    let targets = json!({"namespaceLabelSelector": {"matchLabels": {"team": ""}}});
    let distribution = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "ResourceDistribution",
        "metadata": {"name": secret.name()}, "spec": {"resource": secret, "targets": targets},
    });
    let (started, path) = (Instant::now(), format!("{DISTRIBUTIONS}/{}", secret.name()));
    test.api.post(DISTRIBUTIONS, &distribution).await?;
    while test.api.get(&path).await?.int("/status/succeeded") < namespaces as i64 {
        ensure!(started.elapsed() < Duration::from_secs(600), "the copies were never all made");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let seconds = started.elapsed().as_secs_f64();
    let copies =
        test.api.get(&format!("/api/v1/secrets?fieldSelector=metadata.name%3D{}", secret.name())).await?;
    ensure!(copies.items("/items").len() == namespaces, "the status counts copies that do not exist");
    Ok(seconds)
}
