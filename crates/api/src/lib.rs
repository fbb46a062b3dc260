//! Refit's custom resources: types, wire names, defaults, validation and conversion. No I/O.

mod amount;
pub mod cloneset;
mod condition;
pub mod containerrecreaterequest;
mod conversion;
mod crd;
pub mod daemonset;
mod findings;
mod gates;
pub mod go;
pub mod images;
pub mod inplace;
pub mod keys;
mod kind;
mod lifecycle;
pub mod merge;
pub mod names;
pub mod podunavailablebudget;
mod quantity;
mod selector;
pub mod sidecarset;
pub mod statefulset;
mod strategy;
pub mod template;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod time;
mod tree;
pub mod uniteddeployment;
pub mod volumeresize;
mod wire;
mod workload;
pub mod workloadspread;

pub use amount::{Amount, AmountError, IntOrString, Percent};
pub use condition::Condition;
pub use findings::{FieldError, Findings};
pub use gates::{Gate, GateError, GateOverride, Gates, Stage};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use kind::Kind;
pub use lifecycle::{Hook, Lifecycle};
pub use quantity::{Quantity, QuantityError};
pub use selector::{Requirement, Selector};
pub use strategy::{OrderTerm, PodUpdatePolicy, PreDownload, Priority, ScatterTerm, WeightTerm};
pub use template::{InPlaceDifference, Template};
pub use time::Time;
pub use workload::MAX_REPLICAS;

/// The definitions of all of Refit's custom resources.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        cloneset::CloneSet::definition(),
        statefulset::StatefulSet::definition(),
        daemonset::DaemonSet::definition(),
        podunavailablebudget::PodUnavailableBudget::definition(),
        workloadspread::WorkloadSpread::definition(),
        uniteddeployment::UnitedDeployment::definition(),
        sidecarset::SidecarSet::definition(),
        containerrecreaterequest::ContainerRecreateRequest::definition(),
        images::NodeImage::definition(),
        images::ImagePullJob::definition(),
        images::ImageListPullJob::definition(),
        volumeresize::VolumeResize::definition(),
    ]
}
