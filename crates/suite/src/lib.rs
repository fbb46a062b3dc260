//! The list of Refit's features. The manager, the generated roles, the chart's hooks and the simulator read it.

mod install;
#[cfg(test)]
mod tests;

pub use install::{add_flags, install_always, install_kind, kinds, parse_feature_flags};
pub use refit_feature::{Feature, ServedKind};

/// Every feature. A feature is installed after those that its `after` names, and otherwise in this order.
pub const FEATURES: &[&Feature] = &[
    &refit_rollout_policy::FEATURE,
    &refit_cloneset::FEATURE,
    &refit_statefulset::FEATURE,
    &refit_daemonset::FEATURE,
    &refit_broadcastjob::FEATURE,
    &refit_uniteddeployment::FEATURE,
    &refit_sidecarset::FEATURE,
    &refit_image_pull::FEATURE,
    &refit_workloadspread::FEATURE,
    &refit_podunavailablebudget::FEATURE,
    &refit_container_restart::FEATURE,
    &refit_sidecar_terminator::FEATURE,
    &refit_ephemeraljob::FEATURE,
    &refit_volume_resize::FEATURE,
    &refit_persistentpodstate::FEATURE,
    &refit_advancedcronjob::FEATURE,
    &refit_podprobemarker::FEATURE,
    &refit_pod_readiness::FEATURE,
    &refit_launch_priority::FEATURE,
    &refit_resourcedistribution::FEATURE,
    &refit_deletion_protection::FEATURE,
];
