//! Refit's custom resources: types, wire names, defaults, validation and conversion. No I/O.

pub mod advancedcronjob;
mod amount;
pub mod broadcastjob;
pub mod cloneset;
mod condition;
mod container_exit;
pub mod containerrecreaterequest;
mod conversion;
mod crd;
pub mod daemonset;
pub mod ephemeraljob;
mod findings;
mod gates;
pub mod go;
pub mod images;
pub mod inplace;
pub mod job_sidecars;
pub mod json;
pub mod keys;
mod kind;
mod lifecycle;
pub mod merge;
pub mod names;
mod other_version;
pub mod persistentpodstate;
pub mod podprobe;
pub mod podunavailablebudget;
pub mod protection;
mod quantity;
pub mod resourcedistribution;
pub mod restart;
pub mod rolloutpolicy;
mod selector;
pub mod sidecarset;
pub mod statefulset;
mod strategy;
mod target_ref;
pub mod template;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub mod text;
mod time;
pub mod uniteddeployment;
pub mod volumeresize;
mod wait;
mod wire;
mod workload;
pub mod workloadspread;

pub use amount::{Amount, AmountError, IntOrString, Percent};
pub use condition::{Condition, Health};
pub use container_exit::final_exit_code;
pub use crd::KEEP_ANNOTATIONS;
pub use findings::{FieldError, Findings};
pub use gates::{Gate, GateError, GateOverride, Gates, Stage};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use kind::Kind;
pub use lifecycle::{Hook, Lifecycle};
pub use other_version::refuse_other_versions_fields;
pub use quantity::{Quantity, QuantityError};
pub use selector::{Requirement, Selector};
pub use strategy::{OrderTerm, PodUpdatePolicy, PreDownload, Priority, ScatterTerm, WeightTerm};
pub use target_ref::TargetRef;
pub use template::{InPlaceDifference, Template};
pub use time::Time;
pub use wait::{Wait, WaitReason, WaitSubject};
pub use workload::MAX_REPLICAS;

/// The groups and names of Refit's kinds that are the controllers in their pods' owner references.
pub const POD_OWNERS: &[(&str, &str)] = &[
    (cloneset::CloneSet::GROUP, cloneset::CloneSet::KIND),
    (statefulset::StatefulSet::GROUP, statefulset::StatefulSet::KIND),
    (daemonset::DaemonSet::GROUP, daemonset::DaemonSet::KIND),
    (broadcastjob::BroadcastJob::GROUP, broadcastjob::BroadcastJob::KIND),
];

/// The definitions of all of Refit's custom resources, as they are installed.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        other_version::definition::<cloneset::CloneSet>(),
        other_version::definition::<statefulset::StatefulSet>(),
        other_version::definition::<daemonset::DaemonSet>(),
        other_version::definition::<podunavailablebudget::PodUnavailableBudget>(),
        other_version::definition::<workloadspread::WorkloadSpread>(),
        other_version::definition::<persistentpodstate::PersistentPodState>(),
        other_version::definition::<uniteddeployment::UnitedDeployment>(),
        other_version::definition::<sidecarset::SidecarSet>(),
        other_version::definition::<containerrecreaterequest::ContainerRecreateRequest>(),
        other_version::definition::<images::NodeImage>(),
        other_version::definition::<images::ImagePullJob>(),
        other_version::definition::<images::ImageListPullJob>(),
        other_version::definition::<broadcastjob::BroadcastJob>(),
        other_version::definition::<ephemeraljob::EphemeralJob>(),
        other_version::definition::<advancedcronjob::AdvancedCronJob>(),
        other_version::definition::<podprobe::PodProbeMarker>(),
        other_version::definition::<podprobe::NodePodProbe>(),
        other_version::definition::<resourcedistribution::ResourceDistribution>(),
        other_version::definition::<volumeresize::VolumeResize>(),
        other_version::definition::<rolloutpolicy::RolloutPolicy>(),
        other_version::definition::<rolloutpolicy::ClusterRolloutPolicy>(),
    ]
}
