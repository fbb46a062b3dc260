//! Names of the labels, annotations and pod conditions that Refit reads and writes.

/// Pod label: the revision that the pod is at, by name or by hash.
pub const REVISION: &str = "controller-revision-hash";
/// CloneSet pod label: the bare hash of the pod's revision.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// ControllerRevision label: its hash.
pub const REVISION_HASH: &str = "controller.kubernetes.io/hash";
/// ControllerRevision annotation: a hash of the CloneSet's `volumeClaimTemplates`.
pub const CLAIM_TEMPLATES_HASH: &str = "kruise.io/cloneset-volumeclaimtemplate-hash";
/// ControllerRevision annotation: the [normalized hash](crate::Template::normalized_hash) of the template that the
/// revision stands for.
pub const NORMALIZED_TEMPLATE_HASH: &str = "refit.dev/template-hash";
/// ControllerRevision annotation: the number that the revision had when it last worked on all pods.
pub const WORKED_AT: &str = "refit.dev/worked-at-revision";
/// ControllerRevision annotation: the number that the current revision got when the template was set back to it.
pub const ROLLED_BACK_AT: &str = "refit.dev/rolled-back-at-revision";
/// ControllerRevision annotation: how many nodes a DaemonSet's rollout may reach under its present partition.
pub const ROLLOUT_NODES: &str = "refit.dev/rollout-nodes";
/// ControllerRevision annotation: the ordinals that a StatefulSet's paused rollout has reached.
pub const UPDATED_ORDINALS: &str = "refit.dev/updated-ordinals";

/// This label ties a CloneSet's pod to its PVCs.
pub const INSTANCE_ID: &str = "apps.kruise.io/cloneset-instance-id";
/// Workload annotation: `kubectl refit migrate` has begun to move pods to this workload, and has not finished.
pub const MIGRATING: &str = "refit.dev/migrating";
/// Pod annotation: the name of the CloneSet that may adopt this pod of a Deployment.
pub const MIGRATED_TO: &str = "refit.dev/migrated-to";
/// StatefulSet pod label: the pod's own name.
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
/// StatefulSet pod label: the pod's ordinal.
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
/// Pod label, with any value: asks the workload to delete the pod.
pub const SPECIFIED_DELETE: &str = "apps.kruise.io/specified-delete";
/// Pod annotation: a rollout set [`SPECIFIED_DELETE`], and so may take it back.
pub const MARKED_BY_ROLLOUT: &str = "refit.dev/marked-by-rollout";
/// Pod annotation: pods with a lower cost go first when scaling down.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Pod label: the lifecycle state.
pub const LIFECYCLE_STATE: &str = "lifecycle.apps.kruise.io/state";
/// Pod annotation: when the lifecycle state last changed.
pub const LIFECYCLE_TIMESTAMP: &str = "lifecycle.apps.kruise.io/timestamp";

/// Pod annotation holding an [`UpdateState`](crate::inplace::UpdateState).
pub const UPDATE_STATE: &str = "apps.kruise.io/inplace-update-state";
/// What early OpenKruise releases called [`UPDATE_STATE`].
pub const UPDATE_STATE_OLD: &str = "inplace-update-state";
/// Pod annotation holding a [`Grace`](crate::inplace::Grace).
pub const UPDATE_GRACE: &str = "apps.kruise.io/inplace-update-grace";
/// What early OpenKruise releases called [`UPDATE_GRACE`].
pub const UPDATE_GRACE_OLD: &str = "inplace-update-grace";
/// Pod annotation holding a [`Baseline`](crate::inplace::Baseline).
pub const UPDATE_BASELINE: &str = "refit.dev/inplace-update-baseline";
/// Pod annotation holding the node daemon's [`RuntimeMeta`](crate::inplace::RuntimeMeta).
pub const RUNTIME_META: &str = "apps.kruise.io/runtime-containers-meta";

/// Readiness gate that is false while containers restart in place.
pub const IN_PLACE_UPDATE_READY: &str = "InPlaceUpdateReady";
/// Readiness gate that is false while anyone has a [`Hold`](crate::inplace::Hold) on the pod.
pub const KRUISE_POD_READY: &str = "KruisePodReady";

/// Environment variable whose ConfigMap key, `p_<n>`, gives a container's launch priority.
pub const BARRIER_ENV: &str = "KRUISE_CONTAINER_BARRIER";
/// Environment variable in which a container asks for a launch priority. Higher starts first.
pub const PRIORITY_ENV: &str = "KRUISE_CONTAINER_PRIORITY";
/// Pod annotation: `Ordered` starts the containers in the order in which they are listed.
pub const LAUNCH_PRIORITY: &str = "apps.kruise.io/container-launch-priority";
/// Pod annotation: every container has been let through its barrier.
pub const LAUNCH_COMPLETED: &str = "apps.kruise.io/container-launch-priority-completed";
