//! Measures DaemonSets in a large cluster: the reconciles that node heartbeats cause, and the time of one plan.

use serde_json::json;

use super::{Figure, Size, per_node};
use crate::harness::{Nodes, image};
use crate::{Object, Test};

pub(super) async fn run(test: &Test, size: Size) -> anyhow::Result<Vec<Figure>> {
    let (nodes, sets) = size.pick((50, 2), (5000, 10));
    create_sets(test, sets).await;
    let mut figures = vec![per_node::heartbeats(test, "daemonset-controller", sets, "sets").await];
    figures.extend(per_node::plans(test, "daemonset-pass", nodes, sets, "sets")?);
    Ok(figures)
}

async fn create_sets(test: &Test, sets: usize) {
    for name in (0..sets).map(|at| format!("agent-{at}")) {
        let pod = json!({"nodeSelector": Nodes::Simulated.selector(), "containers": [{"name": "agent", "image": image("1")}]});
        test.apply(json!({
            "apiVersion": "apps.kruise.io/v1beta1",
            "kind": "DaemonSet",
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        }))
        .await;
        test.wait_for_object("daemonsets.apps.kruise.io", &name, "to be ready", Object::is_ready).await;
    }
}
