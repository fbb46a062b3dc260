//! Many objects that all change one: the images of a list job on one NodeImage, and the policies of 185 namespaces in
//! the webhook configurations.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::meters::{self, WRITES};
use super::{Figure, Size};
use crate::Test;

const NODE: &str = "sim-0";
const CLIENTS: usize = 32;

pub(super) async fn run(test: &Test, size: Size) -> Result<Vec<Figure>> {
    let (few, many) = size.pick((2, 4), (25, 255));
    test.wait_for_object("nodeimages", NODE, "to exist", |_| true).await;
    let (_, few_writes) = list_images(test, few).await?;
    test.delete("imagelistpulljobs", "images").await;
    test.wait_for_object("nodeimages", NODE, "to be empty", |it| listed(it) == 0).await;
    let (seconds, writes) = list_images(test, many).await?;
    let mut figures = vec![
        Figure::new(format!("time until one node lists {many} images"), seconds, "s").at_most(5.0),
        Figure::new(format!("writes to the NodeImage for {few} images"), few_writes, ""),
        Figure::new(format!("writes to the NodeImage for {many} images"), writes, "")
            .at_most(few_writes + 2.0),
    ];
    figures.extend(cover_namespaces(test, size.pick(2, 185)).await?);
    Ok(figures)
}

fn listed(node_image: &Value) -> usize {
    node_image["spec"]["images"].as_object().map_or(0, |images| images.len())
}

/// Counts the manager's writes to these resources, once it has come to rest.
async fn writes_to(test: &Test, resources: &[&str], labels: &[(&str, &str)]) -> Result<f64> {
    meters::until_idle(&test.leader().await.process).await?;
    let metrics = test.metrics().await;
    let count = |resource: &&str| metrics.value(WRITES, &[&[("resource", *resource)], labels].concat());
    Ok(resources.iter().filter_map(count).fold(0.0, |sum, count| sum + count))
}

/// Returns the seconds until the NodeImage lists all images, and the writes to it, including those that conflicted.
async fn list_images(test: &Test, count: usize) -> Result<(f64, f64)> {
    let (before, started) = (writes_to(test, &["nodeimages"], &[]).await?, Instant::now());
    let images: Vec<_> = (0..count).map(|at| format!("registry.example/team/app-{at}:1")).collect();
    test.create(json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "ImageListPullJob", "metadata": {"name": "images"},
        "spec": {"images": images, "selector": {"names": [NODE]}},
    }))
    .await;
    test.wait_for("the node to list all images", async || {
        let listed = listed(&test.get("nodeimages", NODE).await);
        ensure!(listed == count, "it lists {listed}");
        Ok(())
    })
    .await;
    let seconds = started.elapsed().as_secs_f64();
    Ok((seconds, writes_to(test, &["nodeimages"], &[]).await? - before))
}

async fn cover_namespaces(test: &Test, namespaces: usize) -> Result<[Figure; 3]> {
    const CONFIGURATIONS: &[&str] = &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    let names: Vec<_> = (0..namespaces).map(|at| format!("team-{at}")).collect();
    for name in &names {
        test.api.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
    }
    let counts = async || {
        let conflicts = writes_to(test, CONFIGURATIONS, &[("code", "409")]).await?;
        anyhow::Ok((writes_to(test, CONFIGURATIONS, &[("code", "200")]).await?, conflicts))
    };
    let (before, started) = (counts().await?, Instant::now());
    let create = async |(path, object): (String, Value)| test.api.post(&path, &object).await.map(drop);
    let objects = stream::iter(names.iter().flat_map(|name| policies(name)));
    objects.map(create).buffer_unordered(CLIENTS).try_collect::<()>().await?;
    let (seconds, after) = (started.elapsed().as_secs_f64(), counts().await?);
    Ok([
        Figure::new(
            format!("{CLIENTS} clients create 3 policies in each of {namespaces} namespaces"),
            seconds,
            "s",
        ),
        Figure::new("  rewrites of the webhook configurations", after.0 - before.0, ""),
        Figure::new("  conflicts", after.1 - before.1, ""),
    ])
}

/// Returns a budget, a spread and a SidecarSet, each with the path of its collection.
fn policies(namespace: &str) -> [(String, Value); 3] {
    let selector = json!({"matchLabels": {"app": "web"}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let containers = json!([{"name": "agent", "image": "registry.example/team/agent:1"}]);
    let scope = format!("/namespaces/{namespace}");
    [
        (
            "policy",
            "PodUnavailableBudget",
            scope.as_str(),
            json!({"selector": selector, "maxUnavailable": 1}),
        ),
        (
            "apps",
            "WorkloadSpread",
            scope.as_str(),
            json!({"targetRef": target, "subsets": [{"name": "all"}]}),
        ),
        (
            "apps",
            "SidecarSet",
            "",
            json!({"namespace": namespace, "selector": selector, "containers": containers}),
        ),
    ]
    .map(|(group, kind, scope, spec)| {
        let api_version = format!("{group}.kruise.io/v1alpha1");
        let path = format!("/apis/{api_version}{scope}/{}s", kind.to_lowercase());
        (
            path,
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": namespace}, "spec": spec}),
        )
    })
}
