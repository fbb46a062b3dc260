//! Everything that the plan for one SidecarSet depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::sidecarset::SidecarSet;
use refit_cache::{Custom, Pod, Revision, Text};
use refit_rollout::stages::StagingInputs;
use refit_runtime::ReconcileContext;
use refit_webhook::pods::Bypass;

/// A SidecarSet with its metadata and status.
pub(crate) type SidecarSetObject = Custom<SidecarSet>;

/// Gives all of a pod's annotations, or `None` until they have been read. The pod cache keeps only some.
type AnnotationsOf<'a> = &'a dyn Fn(&Pod) -> Option<BTreeMap<String, String>>;

/// The input of [`plan`](crate::plan()).
pub struct Snapshot<'a> {
    pub(crate) set: &'a SidecarSetObject,
    /// The pods that match both the pod selector and the namespace selector.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) revisions: Vec<Arc<Revision>>,
    pub(crate) revision_namespace: Text,
    pub(crate) annotations_of: AnnotationsOf<'a>,
    /// Says whether the SidecarSet with the given name is a canary of `set`.
    pub(crate) is_canary: &'a dyn Fn(&str) -> bool,
    /// Says whether the pods of the given namespace never reach the webhook.
    pub(crate) is_exempt: &'a dyn Fn(&str) -> bool,
    /// The reason why none of the set's new pods would reach the webhook, if there is one.
    pub(crate) bypass: Option<Bypass>,
    /// The lookup of nodes also gives the versions of their kubelets.
    pub(crate) staging: StagingInputs<'a>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

impl<'a> Snapshot<'a> {
    /// Makes a snapshot for a caller that has objects instead of caches. `pods` must match both selectors.
    ///
    /// The snapshot knows nothing of canaries or webhooks, so the plan's report on pods that lack the sidecars is
    /// not reliable.
    pub fn for_preview(
        set: &'a SidecarSetObject,
        pods: Vec<Arc<Pod>>,
        revisions: Vec<Arc<Revision>>,
        annotations_of: AnnotationsOf<'a>,
        reconcile: ReconcileContext<'a>,
    ) -> Self {
        Snapshot {
            set,
            pods,
            revisions,
            revision_namespace: Text::default(),
            annotations_of,
            is_canary: &|_| false,
            is_exempt: &|_| false,
            bypass: None,
            staging: StagingInputs::default(),
            reconcile,
        }
    }

    /// Adds the policy that applies, and the nodes.
    pub fn with_staging(self, staging: StagingInputs<'a>) -> Self {
        Snapshot { staging, ..self }
    }
}
