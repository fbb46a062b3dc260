//! Calls the planner of a workload's kind, with a snapshot of the model cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use refit_cache::{Custom, Key, Node, Pod, Pvc, Text, View};
use refit_model::Cluster;
use refit_rollout::stages::{AppliedPolicy, StagingInputs};
use refit_runtime::{Failure, Plan, ReconcileContext};
use serde::Deserialize;

use crate::kind::SupportedKind;
use crate::manager::ManagerSettings;
use crate::workload::WorkloadObject;

/// Returns what the workload's controller would do next in `cluster`.
pub(super) fn plan(
    cluster: &Cluster,
    workload: &WorkloadObject,
    settings: ManagerSettings,
    policy: Option<AppliedPolicy>,
    failures: &[Failure],
) -> Result<Plan> {
    let (meta, gates) = (&workload.meta, settings.gates);
    let (all_pods, revisions) = (cluster.list::<Pod>()?, cluster.list()?);
    let (is_own, reconcile) = (
        |pod: &Arc<Pod>| pod.meta.is_controlled_by(meta),
        ReconcileContext { failures, ..cluster.reconcile_context() },
    );
    // A preview assumes that pods become ready, so their nodes are up. A node with no conditions counts as up.
    let node_that_is_up = Arc::new(Node::decode(r#"{"metadata": {}}"#)?);
    let staging = StagingInputs { policy, node: &|_| Some(node_that_is_up.clone()) };
    Ok(match workload.kind {
        SupportedKind::CloneSet => {
            let (pods, others): (_, Vec<_>) = all_pods.into_iter().partition(is_own);
            let mut pvcs = cluster.list::<Pvc>()?;
            pvcs.retain(|pvc| pvc.meta.is_controlled_by(meta));
            let node_label = |node: &str, label: &str| {
                let key = Key { namespace: Text::default(), name: node.into() };
                cluster.get::<Node>(&key).ok()??.meta.labels.get(label).map(Text::from)
            };
            refit_cloneset::plan(&refit_cloneset::Snapshot {
                set: &*stored(cluster, workload)?,
                pods,
                claims: pvcs,
                other_pods: others.clone(),
                other_claims: cluster.list()?,
                other_claim_users: others,
                revisions,
                pull_jobs: None,
                followed: Default::default(),
                staging,
                node_label: &node_label,
                delays: Default::default(),
                gates,
                exclude_preparing_delete: settings.exclude_preparing_delete,
                reconcile,
            })
        }
        SupportedKind::StatefulSet => refit_statefulset::plan(&refit_statefulset::Snapshot {
            set: &*stored(cluster, workload)?,
            pods: all_pods,
            claims: cluster.list()?,
            classes: cluster.list()?,
            delays: Default::default(),
            revisions,
            pull_jobs: None,
            followed: Default::default(),
            staging,
            gates,
            reconcile,
        }),
        SupportedKind::DaemonSet => {
            let (pods, others): (_, Vec<_>) = all_pods.into_iter().partition(is_own);
            let (orphans, of_other_owners) =
                others.into_iter().partition(|pod| pod.meta.controller().is_none());
            refit_daemonset::plan(&refit_daemonset::Snapshot {
                set: &*stored(cluster, workload)?,
                pods,
                orphans,
                similarly_named: of_other_owners,
                revisions,
                pull_jobs: None,
                followed: Default::default(),
                staging,
                nodes: cluster.list()?,
                namespace: cluster.list()?.pop(),
                backoff: &refit_daemonset::Backoff::default(),
                gates,
                assign_pods_by_scheduler: true,
                reconcile,
            })
        }
        SupportedKind::SidecarSet => {
            let annotations_of = |pod: &Pod| {
                let json = cluster.object(Pod::RESOURCE, &pod.meta.key())?;
                BTreeMap::deserialize(&json["metadata"]["annotations"]).ok()
            };
            let set = stored(cluster, workload)?;
            let snapshot = refit_sidecarset::Snapshot::for_preview(
                &set,
                all_pods,
                revisions,
                &annotations_of,
                reconcile,
            );
            refit_sidecarset::plan(&snapshot.with_staging(staging))
        }
        SupportedKind::UnitedDeployment => {
            bail!("{workload} is previewed through the workloads of its subsets")
        }
    })
}

fn stored<K: refit_api::Kind + PartialEq>(
    cluster: &Cluster,
    workload: &WorkloadObject,
) -> Result<Arc<Custom<K>>> {
    cluster.get(&workload.meta.key())?.with_context(|| format!("{workload} has been deleted in the preview"))
}
