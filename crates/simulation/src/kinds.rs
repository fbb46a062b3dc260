//! The kinds of object in a simulated cluster.
//!
//! The model API server serves every kind of `refit_suite` without being told of it. A new kind needs one entry in
//! this file: in [`NOT_SIMULATED`], or in `COMPANIONS`, with a module that makes its objects and edits.

pub(crate) mod broadcast;
mod budget;
pub(crate) mod ephemeral;
mod pod_state;
mod policy;
pub(crate) mod probes;
mod pulls;
mod resize;
pub(crate) mod schedules;
pub(crate) mod sidecars;
mod spread;

use std::cmp::Ordering;
use std::fmt;

use refit_api::advancedcronjob::AdvancedCronJob;
use refit_api::broadcastjob::BroadcastJob;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_api::ephemeraljob::EphemeralJob;
use refit_api::images::{ImageListPullJob, ImagePullJob, NodeImage};
use refit_api::persistentpodstate::PersistentPodState;
use refit_api::podprobe::{NodePodProbe, PodProbeMarker};
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::resourcedistribution::ResourceDistribution;
use refit_api::rolloutpolicy::{ClusterRolloutPolicy, RolloutPolicy};
use refit_api::sidecarset::SidecarSet;
use refit_api::uniteddeployment::UnitedDeployment;
use refit_api::volumeresize::VolumeResize;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::{Node, Pod, Pvc, Resource, Revision, StorageClass, View};

use self::ObjectKind::Other;
use crate::SetKind;
use crate::companions::Companion;

/// Refit's kinds that no history of `ClusterHistory::from_seed` has, each with the reason.
pub const NOT_SIMULATED: &[(Resource, &str)] = &[
    (
        Resource::of::<ResourceDistribution>(),
        "the model has one namespace, and a distribution touches no pod",
    ),
    (Resource::of::<RolloutPolicy>(), "it has the histories of ClusterHistory::staged"),
    (Resource::of::<ClusterRolloutPolicy>(), "it has the histories of ClusterHistory::staged"),
];

/// The kinds of which a seeded history may have one object beside its set.
pub(crate) const COMPANIONS: &[Companion] = &[
    budget::COMPANION,
    spread::COMPANION,
    sidecars::COMPANION,
    resize::COMPANION,
    pulls::JOB_COMPANION,
    pulls::LIST_JOB_COMPANION,
    broadcast::COMPANION,
    pod_state::COMPANION,
    ephemeral::COMPANION,
    schedules::COMPANION,
    probes::COMPANION,
    policy::COMPANION,
    policy::CLUSTER_COMPANION,
];

const JOBS: Resource = Resource::built_in("batch", "Job", "jobs");

/// The kinds of Kubernetes itself that the model stores. Every other collection of Kubernetes stays empty.
const BUILT_IN: &[&Resource] = &[
    &Pod::RESOURCE,
    &Pvc::RESOURCE,
    &Revision::RESOURCE,
    &Node::RESOURCE,
    &StorageClass::RESOURCE,
    &Resource::NAMESPACES,
    &Resource::CONFIG_MAPS,
    &Resource::SECRETS,
    &JOBS,
];

/// The history's CloneSet, StatefulSet or DaemonSet, or the workloads of its UnitedDeployment.
pub const SET: ObjectKind = ObjectKind::Set;
/// Pods.
pub const POD: ObjectKind = Other(&Pod::RESOURCE);
/// PersistentVolumeClaims.
pub const PVC: ObjectKind = Other(&Pvc::RESOURCE);
/// ControllerRevisions.
pub const REVISION: ObjectKind = Other(&Revision::RESOURCE);
/// Nodes.
pub const NODE: ObjectKind = Other(&Node::RESOURCE);
/// StorageClasses.
pub const STORAGE_CLASS: ObjectKind = Other(&StorageClass::RESOURCE);
/// Namespaces.
pub const NAMESPACE: ObjectKind = Other(&Resource::NAMESPACES);
/// SidecarSets.
pub const SIDECAR_SET: ObjectKind = Other(&Resource::of::<SidecarSet>());
/// VolumeResizes.
pub const VOLUME_RESIZE: ObjectKind = Other(&Resource::of::<VolumeResize>());
/// PodUnavailableBudgets.
pub const BUDGET: ObjectKind = Other(&Resource::of::<PodUnavailableBudget>());
/// WorkloadSpreads.
pub const SPREAD: ObjectKind = Other(&Resource::of::<WorkloadSpread>());
/// PersistentPodStates.
pub const POD_STATE: ObjectKind = Other(&Resource::of::<PersistentPodState>());
/// PodProbeMarkers.
pub const MARKER: ObjectKind = Other(&Resource::of::<PodProbeMarker>());
/// NodePodProbes.
pub const NODE_PROBES: ObjectKind = Other(&Resource::of::<NodePodProbe>());
/// UnitedDeployments.
pub const UNITED: ObjectKind = Other(&Resource::of::<UnitedDeployment>());
/// The user's ImagePullJob, and the jobs of an ImageListPullJob or a pre-download.
pub const PULL_JOB: ObjectKind = Other(&Resource::of::<ImagePullJob>());
/// ImageListPullJobs.
pub const LIST_PULL_JOB: ObjectKind = Other(&Resource::of::<ImageListPullJob>());
/// BroadcastJobs.
pub const BROADCAST_JOB: ObjectKind = Other(&Resource::of::<BroadcastJob>());
/// NodeImages.
pub const NODE_IMAGE: ObjectKind = Other(&Resource::of::<NodeImage>());
/// EphemeralJobs.
pub const EPHEMERAL_JOB: ObjectKind = Other(&Resource::of::<EphemeralJob>());
/// AdvancedCronJobs.
pub const CRON_JOB: ObjectKind = Other(&Resource::of::<AdvancedCronJob>());
/// The Jobs of an AdvancedCronJob.
pub const JOB: ObjectKind = Other(&JOBS);
/// RolloutPolicies.
pub const POLICY: ObjectKind = Other(&Resource::of::<RolloutPolicy>());
/// ClusterRolloutPolicies.
pub const CLUSTER_POLICY: ObjectKind = Other(&Resource::of::<ClusterRolloutPolicy>());
/// ContainerRecreateRequests.
pub const RECREATE_REQUEST: ObjectKind = Other(&Resource::of::<ContainerRecreateRequest>());

/// The resource of an object. Steps and checks apply to all three kinds of set, so they name that one by its role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    /// The resource of the history's [`SetKind`].
    Set,
    /// Any other resource.
    Other(&'static Resource),
}

impl ObjectKind {
    /// Finds a resource among those that the model stores.
    pub(crate) fn find(workload: SetKind, is_wanted: impl Fn(&Resource) -> bool) -> Option<Self> {
        let served =
            refit_suite::FEATURES.iter().flat_map(|feature| feature.kinds).map(|kind| &kind.resource);
        let mut stored = BUILT_IN.iter().copied().chain(served);
        let found = stored.find(|resource| is_wanted(resource))?;
        Some(if *found == workload.resource() { SET } else { Other(found) })
    }

    pub(crate) fn resource(self, workload: SetKind) -> Resource {
        match self {
            Self::Set => workload.resource(),
            Other(resource) => *resource,
        }
    }
}

/// Maps of kinds are ordered, because the order of a hash map would make a run differ from its replay.
impl Ord for ObjectKind {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Other(this), Other(that)) => (this.plural, this.group).cmp(&(that.plural, that.group)),
            _ => matches!(self, Other(_)).cmp(&matches!(other, Other(_))),
        }
    }
}

impl PartialOrd for ObjectKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Other(resource) = self { resource.kind } else { "Set" })
    }
}
