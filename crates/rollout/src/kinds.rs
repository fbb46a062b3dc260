//! Reads the fields that CloneSet, StatefulSet and DaemonSet have in common from their specs and statuses.

use refit_api::rolloutpolicy::StagedStatus;
use refit_api::{Amount, Condition, Kind, PreDownload, Wait, cloneset, daemonset, statefulset};
use refit_cache::{Custom, View};

use crate::{DeadlineCounts, PodUpdateStrategy, Recorded, Reported, TemplateRevision, Workload};

/// The spec of a kind that rolls a template out to pods.
pub trait WorkloadSpec: Kind + PartialEq {
    /// The fields that all workloads have. `self` must be the spec of `set`.
    fn workload<'a>(&'a self, set: &'a Custom<Self>) -> Workload<'a>;

    /// What the spec asks of a rollout.
    fn rollout_settings(&self) -> RolloutSettings;

    /// What the status says about revisions.
    fn recorded(status: &Self::Status) -> Recorded<'_>;

    /// The conditions in the status.
    fn conditions(status: &Self::Status) -> &[Condition];

    /// Completes a status with the observed generation, the conditions and the reasons for waiting.
    fn observed(status: Self::Status, generation: i64, reported: Reported) -> Self::Status;

    /// What the status waits for.
    fn waiting(status: &Self::Status) -> &[Wait];

    /// The part of the status that reports a staged rollout.
    fn staged_mut(status: &mut Self::Status) -> &mut Option<Box<StagedStatus>>;

    /// Makes the status describe the template's revision as the updated one, although the pods are leaving it.
    fn describe_failed(status: &mut Self::Status, failed: &TemplateRevision, counts: TargetCounts);

    /// The counts that a deadline is judged by. A kind without a deadline has `None`.
    fn deadline_counts(_: &Self::Status) -> Option<DeadlineCounts> {
        None
    }
}

/// Counts the active pods that have the template's revision.
#[derive(Clone, Copy)]
pub struct TargetCounts {
    pub(crate) pods: u32,
    pub(crate) ready: u32,
    pub(crate) available: u32,
}

/// What a spec asks of a rollout. Only the frame reads this; planners get a [`Pace`](crate::Pace).
pub struct RolloutSettings {
    pub(crate) is_paused: bool,
    pub(crate) is_on_delete: bool,
    pub(crate) has_claims: bool,
    pub(crate) partition: Amount,
    pub(crate) deadline_seconds: Option<u32>,
    pub(crate) pod_updates: PodUpdateStrategy,
    pub(crate) pre_download: PreDownload,
}

/// Implements the methods whose fields have the same names in all three kinds.
macro_rules! common_fields {
    (current_revision: $current_revision:expr) => {
        fn workload<'a>(&'a self, set: &'a Custom<Self>) -> Workload<'a> {
            Workload {
                resource: Custom::<Self>::RESOURCE,
                meta: &set.meta,
                annotations: &set.annotations,
                selector: &self.selector,
                template: &self.template,
                lifecycle: &self.lifecycle,
                min_ready_seconds: self.min_ready_seconds,
                revision_history_limit: self.revision_history_limit,
                restart_causes: crate::RestartCauses::NONE,
            }
        }

        fn recorded(status: &Self::Status) -> Recorded<'_> {
            let current_revision: fn(&Self::Status) -> &str = $current_revision;
            Recorded {
                current_revision: current_revision(status),
                observed_generation: status.observed_generation,
                update_revision: &status.update_revision,
                collision_count: status.collision_count,
            }
        }

        fn conditions(status: &Self::Status) -> &[Condition] {
            &status.conditions
        }

        fn waiting(status: &Self::Status) -> &[Wait] {
            &status.waiting
        }

        fn staged_mut(status: &mut Self::Status) -> &mut Option<Box<StagedStatus>> {
            &mut status.rollout
        }

        fn observed(mut status: Self::Status, generation: i64, reported: Reported) -> Self::Status {
            status.observed_generation = generation;
            (status.conditions, status.waiting) = (reported.conditions, reported.waiting);
            status
        }
    };
}

impl WorkloadSpec for cloneset::CloneSet {
    common_fields!(current_revision: |status| &status.current_revision);

    fn describe_failed(status: &mut Self::Status, failed: &TemplateRevision, counts: TargetCounts) {
        status.update_revision = failed.name.to_string();
        status.updated_replicas = counts.pods;
        status.updated_ready_replicas = counts.ready;
        status.updated_available_replicas = counts.available;
        status.expected_updated_replicas = 0;
    }

    fn rollout_settings(&self) -> RolloutSettings {
        let cloneset::UpdateStrategy { paused, policy, grace_seconds, pre_download, .. } = self.update;
        RolloutSettings {
            is_paused: paused,
            is_on_delete: self.update.on_delete,
            has_claims: !self.claim_templates.is_empty(),
            partition: Amount::Count(self.update.partition_of(self.replicas)),
            deadline_seconds: self.progress_deadline_seconds,
            pod_updates: PodUpdateStrategy { policy, grace_seconds, tracks_state: true },
            pre_download,
        }
    }

    fn deadline_counts(status: &cloneset::Status) -> Option<DeadlineCounts> {
        Some(DeadlineCounts {
            old: status.replicas.saturating_sub(status.updated_replicas),
            updated: status.updated_replicas,
            updated_available: status.updated_available_replicas,
            expected_updated: status.expected_updated_replicas,
        })
    }
}

impl WorkloadSpec for statefulset::StatefulSet {
    common_fields!(current_revision: |status| &status.current_revision);

    fn describe_failed(status: &mut Self::Status, failed: &TemplateRevision, counts: TargetCounts) {
        status.update_revision = failed.name.to_string();
        status.updated_replicas = counts.pods;
        status.updated_ready_replicas = counts.ready;
        status.updated_available_replicas = counts.available;
    }

    fn rollout_settings(&self) -> RolloutSettings {
        let statefulset::UpdateStrategy { paused, partition, policy, grace_seconds, pre_download, .. } =
            self.update;
        RolloutSettings {
            is_paused: paused,
            is_on_delete: self.update.on_delete,
            has_claims: !self.claim_templates.is_empty(),
            partition: Amount::Count(partition),
            deadline_seconds: None,
            pod_updates: PodUpdateStrategy { policy, grace_seconds, tracks_state: true },
            pre_download,
        }
    }
}

impl WorkloadSpec for daemonset::DaemonSet {
    common_fields!(current_revision: |_| "");

    fn describe_failed(status: &mut Self::Status, failed: &TemplateRevision, counts: TargetCounts) {
        status.update_revision = failed.label.to_string();
        status.updated_number_scheduled = counts.pods;
    }

    fn rollout_settings(&self) -> RolloutSettings {
        let daemonset::UpdateStrategy { paused, partition, policy, pre_download, .. } = self.update;
        RolloutSettings {
            is_paused: paused,
            is_on_delete: self.update.on_delete,
            has_claims: false,
            partition,
            deadline_seconds: None,
            pod_updates: PodUpdateStrategy { policy, grace_seconds: 0, tracks_state: false },
            pre_download,
        }
    }
}
