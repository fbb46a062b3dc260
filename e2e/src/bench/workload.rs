//! Builds a CloneSet of realistic pods (two containers with env, probes and volumes), and times its rollout.

use std::time::Instant;

use anyhow::Context;
use serde_json::{Value, json};

use crate::{Object, Test};

pub(super) fn pod_template(name: &str) -> Value {
    let container = |container: &str, port: u16| {
        let settings =
            (0..6).map(|at| json!({"name": format!("SETTING_{at}"), "value": format!("{name}-value-{at}")}));
        let pod_name = json!({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        json!({
            "name": container,
            "image": format!("registry.example/team/{container}:1"),
            "env": settings.chain([pod_name]).collect::<Value>(),
            "ports": [{"name": container, "containerPort": port}],
            "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": port}},
            "livenessProbe": {"httpGet": {"path": "/live", "port": port}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "scratch", "mountPath": "/tmp"}],
        })
    };
    json!({
        "metadata": {"labels": {"app": name, "team": "shop", "tier": "web"}, "annotations": {"prometheus.io/scrape": "true"}},
        "spec": {
            "containers": [container("app", 8080), container("proxy", 9090)],
            "volumes": [{"name": "config", "configMap": {"name": name, "optional": true}}, {"name": "scratch", "emptyDir": {}}],
        },
    })
}

pub(super) fn clone_set(name: &str, replicas: usize, max_unavailable: &str) -> Value {
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "CloneSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": pod_template(name),
            "updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": max_unavailable},
        },
    })
}

pub(super) fn app_image(version: usize) -> String {
    format!("registry.example/team/app:{version}")
}

pub(super) async fn set_image(test: &Test, resource: &str, name: &str, image: &str) -> Value {
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    test.patch(resource, name, patch).await
}

/// Whether a workload of any kind says that all its pods are updated and ready.
pub(super) fn is_rolled_out(set: &Value) -> bool {
    let counts =
        ["/status/replicas", "/status/updatedReplicas", "/status/readyReplicas"].map(|at| set.int(at));
    set["status"]["observedGeneration"] == set["metadata"]["generation"]
        && counts == [set.int("/spec/replicas"); 3]
        && (set["kind"] != "CloneSet" || set.is_ready())
}

pub(super) async fn wait_until_rolled_out(test: &Test, resource: &str, name: &str) {
    test.wait_for_object(resource, name, "to roll out", is_rolled_out).await;
}

/// Returns the seconds from sending a new image until the workload's status says that it is rolled out.
pub(super) async fn time_rollout(
    test: &Test,
    resource: &str,
    name: &str,
    image: &str,
) -> anyhow::Result<f64> {
    // A watch gives the exact moment, which polling would not.
    let recorder = test.record(resource).await;
    let started = Instant::now();
    let edited = set_image(test, resource, name, image).await;
    wait_until_rolled_out(test, resource, name).await;
    let history = recorder.finish().await;
    let is_the_end = |set: &Value| {
        set.name() == name
            && set["metadata"]["generation"] == edited["metadata"]["generation"]
            && is_rolled_out(set)
    };
    let end = history.changes.iter().find(|change| is_the_end(&change.object)).context("no end was seen")?;
    Ok((end.at - started).as_secs_f64())
}
