//! A CloneSet of realistic pods: two containers with env, probes and volumes.

use anyhow::ensure;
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

pub(super) async fn update_image(test: &Test, name: &str) {
    let image = "registry.example/team/app:2";
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    test.patch("clonesets", name, patch).await;
}

pub(super) async fn wait_until_ready(test: &Test, name: &str) {
    let path = format!("/apis/apps.kruise.io/v1alpha1/namespaces/{}/clonesets/{name}", test.namespace);
    test.wait_for(&format!("{name} to be ready"), async || {
        let set = test.api.get(&path).await?;
        let is_current = set["status"]["observedGeneration"] == set["metadata"]["generation"];
        ensure!(is_current && set.is_ready(), "{}", set["status"]);
        Ok(())
    })
    .await;
}
