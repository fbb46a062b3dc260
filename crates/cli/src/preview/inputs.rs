//! Reads the objects that a workload's planner needs from the real cluster.

use anyhow::Result;
use refit_cache::{Namespace, Node, Pod, Pvc, Revision, StorageClass, View};
use refit_runtime::Failure;
use serde_json::Value;

use super::staging::PreviewedPolicy;
use crate::Session;
use crate::api::{items, text};
use crate::kind::SupportedKind;
use crate::workload::{WorkloadObject, meta_of};

/// The objects that a preview copies into the model cluster.
#[derive(Clone, Default)]
pub(crate) struct Inputs {
    pub(crate) pods: Vec<Value>,
    pub(crate) pvcs: Vec<Value>,
    pub(crate) revisions: Vec<Value>,
    pub(crate) nodes: Vec<Value>,
    pub(crate) namespace: Option<Value>,
    pub(crate) classes: Vec<Value>,
    pub(crate) policy: Option<PreviewedPolicy>,
    /// The in-place updates that the API server would refuse.
    pub(crate) refusals: Vec<Failure>,
}

impl Inputs {
    /// Reads the inputs of one workload.
    pub(crate) async fn gather(session: &Session, workload: &WorkloadObject) -> Result<Self> {
        let api = &session.api;
        let policy = PreviewedPolicy::find(api, workload).await?;
        if workload.kind == SupportedKind::SidecarSet {
            let pods = workload.selected_pods(api).await?;
            return Ok(Inputs {
                pods,
                revisions: workload.revisions(session).await?,
                policy,
                ..Inputs::default()
            });
        }
        let (meta, json, selector) = (&workload.meta, &workload.json, workload.selector());
        let is_related = |object: &Value, infix: &str| {
            text(object, "/metadata/name").contains(infix)
                || meta_of(object).is_ok_and(|own| own.owners.iter().any(|owner| owner.uid == meta.uid))
        };
        let revisions = api.list(Revision::RESOURCE, &meta.namespace, "").await?;
        let mut inputs = Inputs { revisions, policy, ..Inputs::default() };
        inputs.revisions.retain(|revision| is_related(revision, &format!("{}-", meta.name)));
        if workload.kind != SupportedKind::DaemonSet {
            inputs.pvcs = api.list(Pvc::RESOURCE, &meta.namespace, "").await?;
            inputs.pvcs.retain(|pvc| is_related(pvc, &format!("-{}-", meta.name)));
        }
        // Another workload's pod can keep a PVC from being deleted, so all pods are listed if there are PVCs.
        let labels = if inputs.pvcs.is_empty() { selector.to_string() } else { String::new() };
        inputs.pods = api.list(Pod::RESOURCE, &meta.namespace, &labels).await?;
        inputs.pods.retain(|pod| {
            let mut volumes = items(pod, "/spec/volumes").iter();
            selector.matches(|key| pod["metadata"]["labels"][key].as_str())
                || volumes
                    .any(|volume| text(volume, "/persistentVolumeClaim/claimName").contains(&*meta.name))
        });
        if workload.kind == SupportedKind::DaemonSet {
            inputs.nodes = api.list(Node::RESOURCE, "", "").await?;
            // Few namespaces have a node selector, so a user who may not read the namespace still gets a preview.
            inputs.namespace = api.get(&Namespace::RESOURCE.object_path("", &meta.namespace)).await.ok();
        } else if !items(json, "/spec/template/spec/topologySpreadConstraints").is_empty() {
            // The nodes only affect which pods a scale-down picks, and few users may read them.
            inputs.nodes = api.list(Node::RESOURCE, "", "").await.unwrap_or_default();
        }
        if text(json, "/spec/volumeClaimUpdateStrategy/type") == "OnPodRollingUpdate" {
            inputs.classes = api.list(StorageClass::RESOURCE, "", "").await?;
        }
        Ok(inputs)
    }
}
