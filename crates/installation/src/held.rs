//! The workloads whose template only Refit keeps from reaching all pods.

use anyhow::Result;
use kube::ResourceExt;
use kube::core::DynamicObject;
use refit_api::rolloutpolicy::{STAGED_KINDS, StagedStatus};
use refit_api::text::listed;
use serde::Deserialize;

use crate::cluster::InstalledCluster;

const NAMED: usize = 20;

/// Returns a message that names such workloads, if there are any.
pub async fn find(cluster: &InstalledCluster) -> Result<Option<String>> {
    let mut names = Vec::new();
    for crd in refit_api::definitions().iter().filter(|crd| STAGED_KINDS.contains(&&*crd.spec.names.kind)) {
        names.extend(cluster.objects_reduced(crd, |object| held(&crd.spec.names.kind, &object)).await?);
    }
    let text = "without Refit, a revision that is on trial or has failed could go to all pods of";
    let remedy = "first end each rollout with kubectl refit undo or promote --full";
    Ok((!names.is_empty()).then(|| format!("{text} {}; {remedy}", listed(names, NAMED))))
}

fn held(kind: &str, workload: &DynamicObject) -> Option<String> {
    let phase = StagedStatus::deserialize(workload.data.pointer("/status/rollout")?).ok()?.phase;
    let namespace = workload.namespace().map(|namespace| namespace + "/").unwrap_or_default();
    let is_held = phase.holds_pods() && workload.metadata.deletion_timestamp.is_none();
    is_held.then(|| format!("{kind} {namespace}{} ({})", workload.name_any(), phase.as_str()))
}
