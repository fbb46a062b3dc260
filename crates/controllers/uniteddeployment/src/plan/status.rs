//! The status that describes the snapshot.

use refit_api::uniteddeployment::{RESERVED, REVISION, Status, SubsetStatus, UpdateStatus};
use refit_api::{Condition, WaitReason};
use refit_cache::Pod;
use refit_rollout::{ConditionReport, Reported, RolloutStage, current, stages, trouble, waiting};
use refit_runtime::{Event, Intent, Plan, Progress};

use super::stages::{UnitedStages, repeat_stage_waits};
use super::write::is_rendered_from;
use super::{Planner, SubsetPlan};
use crate::snapshot::Snapshot;

const PROVISIONING: &[Intent] = &[Intent::Create, Intent::Delete];
const UPDATING: &[Intent] = &[Intent::Maintain, Intent::Recreate];
const ADJUSTED: &str = "AllocationAdjusted";

/// Plans the status of a UnitedDeployment whose spec is invalid. The workloads and the counts stay as they are.
pub(super) fn invalid(snapshot: &Snapshot<'_>, error: &str) -> Plan {
    let (united, mut plan) = (snapshot.united, Plan::default());
    let before = &united.status;
    let Reported { conditions, waiting, .. } =
        refit_rollout::invalid_spec(error, &before.conditions, &snapshot.reconcile, &mut plan);
    // A current `observedGeneration` would claim that the recorded revision matches this spec, which is not known.
    let update_status =
        before.update_status.clone().filter(|_| before.observed_generation == united.meta.generation);
    let status = Status {
        observed_generation: united.meta.generation,
        conditions,
        waiting,
        update_status,
        ..before.clone()
    };
    plan.set_status(united, before, &status, true);
    plan
}

/// How many of a subset's pods have the present template and patch, and how many of those are ready.
fn updated(planned: &SubsetPlan<'_>) -> (u32, u32) {
    let Some(workload) = planned.workload.filter(|workload| is_rendered_from(planned.subset, &workload.meta))
    else {
        return (0, 0);
    };
    // A new patch changes no label, so only the workload knows how many pods still lack it.
    let labelled = planned.count(|pod| planned.is_updated(pod));
    let unpatched = labelled.saturating_sub(workload.status.updated);
    (
        labelled - unpatched,
        planned.count(|pod| planned.is_updated(pod) && pod.is_ready()).saturating_sub(unpatched),
    )
}

impl Planner<'_> {
    pub(super) fn report(
        &self,
        subset_plans: &[SubsetPlan<'_>],
        adjustment: Option<String>,
        plan: &mut Plan,
    ) {
        let (united, reconcile) = (self.snapshot.united, &self.snapshot.reconcile);
        let before = &united.status;
        let mut status = self.counts(subset_plans, plan);
        let unfinished = subset_plans.iter().filter(|planned| self.awaits(planned, plan)).count();
        let stage = match unfinished == 0 && self.leaving.is_empty() {
            true if status.updated_replicas >= status.replicas => RolloutStage::Complete,
            true => RolloutStage::AtPartition,
            false => RolloutStage::Underway,
        };
        let stage = self.stages.as_ref().map_or(stage, |stages| stages.progress(stage));
        status.rollout = self.stages.as_ref().and_then(UnitedStages::status).map(Box::new);
        let mut report = ConditionReport::new(&before.conditions, stage, reconcile, plan);
        if let Some((workload, failure)) = subset_plans.iter().find_map(|planned| self.failure(planned)) {
            report.stall(&failure.reason, &format!("{workload}: {}", failure.message));
        }
        if let Some((reason, message)) = status.rollout.as_deref().and_then(stages::failure) {
            report.stall(reason, &message);
        }
        report.failures("FailedScale", PROVISIONING, reconcile);
        report.failures("FailedUpdate", UPDATING, reconcile);
        for (kind, intents) in [("SubsetProvisioned", PROVISIONING), ("SubsetUpdated", UPDATING)] {
            let mut faults = reconcile.failures.iter().filter(|failure| failure.budget().is_none());
            if let Some(failure) = faults.find(|failure| intents.contains(&failure.intent)) {
                let message = format!("{}: {}", failure.subject, failure.error.message);
                report.set(kind, false, "Error", &message);
                plan.events.push(Event::warning("FailedUpdateSubset", message));
            } else if subset_plans.iter().any(|planned| planned.workload.is_some()) {
                report.set(kind, true, "", "");
            }
        }
        let update = &self.revisions.update().name;
        let is_updated = status.current_revision == *update || self.spec.replicas == 0;
        let (reason, message) = match is_updated {
            true => ("UnitedDeploymentRevisionUpdated", format!("updated to revision {update}")),
            false => ("UnitedDeploymentRevisionUpdating", format!("updating to revision {update}")),
        };
        report.set("UnitedDeploymentUpdated", is_updated, reason, &message);
        if let Some(adjustment) = adjustment {
            report.set(ADJUSTED, true, ADJUSTED, &adjustment);
            plan.events
                .push(Event::warning(ADJUSTED, format!("The total does not fit the subsets: {adjustment}")));
        }
        let Reported { conditions, waiting, is_urgent: conditions_changed } = report.finish();
        (status.conditions, status.waiting) = (conditions, waiting);

        let subset_conditions = |status: &Status| -> Vec<_> {
            status.subset_statuses.iter().map(|subset| subset.conditions.clone()).collect()
        };
        let is_urgent = conditions_changed
            || status.observed_generation != before.observed_generation
            || status.rollout != before.rollout
            || subset_conditions(&status) != subset_conditions(before);
        plan.set_status(united, before, &status, is_urgent);
        plan.progress = Some(Progress {
            desired: self.spec.replicas,
            current: status.replicas,
            available: sum(subset_plans.iter().map(SubsetPlan::available)),
            updated: status.updated_replicas,
        });
    }

    fn counts(&self, subset_plans: &[SubsetPlan<'_>], plan: &mut Plan) -> Status {
        let (united, update) = (self.snapshot.united, self.revisions.update().name.to_string());
        let before = &united.status;
        let kept = || subset_plans.iter().filter_map(|planned| planned.workload);
        let all = || kept().chain(self.leaving.iter().map(|member| &member.workload));
        let reserved_pods = sum(subset_plans.iter().map(|planned| planned.observed.reserved));
        let replicas = sum(all().map(|workload| workload.status.replicas)).saturating_sub(reserved_pods);
        let updated: Vec<_> = subset_plans.iter().map(|planned| self.with_the_template(planned)).collect();
        let mut updated_replicas = sum(updated.iter().map(|counts| counts.0));
        let mut updated_ready_replicas = sum(updated.iter().map(|counts| counts.1));
        // A workload that has not seen its new patch yet still calls all its pods updated.
        if kept().any(|workload| !workload.status.is_current) {
            updated_replicas = updated_replicas.min(before.updated_replicas);
            updated_ready_replicas = updated_ready_replicas.min(before.updated_ready_replicas);
        }
        let has_worked = !united.meta.terminating
            && self.stages.as_ref().is_none_or(UnitedStages::is_free)
            && updated_replicas >= replicas
            && subset_plans.iter().all(|planned| {
                planned.workload.is_some_and(|it| it.status.is_current && self.is_as_wanted(planned, it))
            })
            && current::has_worked(self.spec.replicas, sum(subset_plans.iter().map(SubsetPlan::available)));
        let current_revision = self.revisions.current_name(&before.current_revision, has_worked, plan);
        let by_name = |count: fn(&SubsetPlan<'_>) -> u32| {
            subset_plans.iter().map(|planned| (planned.subset.name.clone(), count(planned))).collect()
        };
        let subset_status = |planned: &SubsetPlan<'_>| SubsetStatus {
            name: planned.subset.name.clone(),
            replicas: planned.replicas,
            ready_replicas: planned.workload.map_or(0, |workload| workload.status.ready),
            partition: planned.partition,
            reserved_pods: planned.observed.reserved,
            conditions: self.schedulable(planned, plan).into_iter().collect(),
        };
        let reserves = self.spec.adaptive.is_some_and(|adaptive| adaptive.reserves_pods);
        let unreserved = if reserves { format!(",{RESERVED}=false") } else { String::new() };
        Status {
            observed_generation: united.meta.generation,
            replicas,
            ready_replicas: sum(all().map(|workload| workload.status.ready)),
            updated_replicas,
            updated_ready_replicas,
            reserved_pods,
            current_revision,
            label_selector: format!("{}{unreserved}", self.spec.selector),
            collision_count: self.revisions.collision_count(),
            subset_replicas: by_name(|planned| planned.replicas),
            subset_statuses: subset_plans.iter().map(subset_status).collect(),
            update_status: Some(UpdateStatus {
                updated_revision: update,
                current_partitions: by_name(|planned| planned.partition),
            }),
            ..Status::default()
        }
    }

    /// How many of a subset's pods have the present template, even if the subset is to have another revision, and how
    /// many of those are ready.
    fn with_the_template(&self, planned: &SubsetPlan<'_>) -> (u32, u32) {
        if self.is_update(planned.order.revision) {
            return updated(planned);
        }
        let has_it = |pod: &Pod| pod.meta.labels.get(REVISION) == Some(&self.revisions.update().label);
        (planned.count(has_it), planned.count(|pod| has_it(pod) && pod.is_ready()))
    }

    /// Whether the subset is unfinished. If so, the plan says why.
    fn awaits(&self, planned: &SubsetPlan<'_>, plan: &mut Plan) -> bool {
        let Some(detail) = self.shortfall(planned) else { return false };
        plan.wait(WaitReason::Subset, &planned.subset.name, &detail);
        planned.workload.inspect(|workload| repeat_stage_waits(&planned.subset.name, workload, plan));
        for pod in planned.pods.iter().filter(|pod| !pod.is_ready()) {
            let (reason, detail) =
                trouble(pod).unwrap_or_else(|| (WaitReason::PodNotReady, waiting::unreadiness(pod)));
            plan.wait(reason, &pod.meta.name, &detail);
        }
        true
    }

    /// The name of the subset's workload and its failure, unless that is about a spec which has been replaced since.
    fn failure<'p>(&self, planned: &'p SubsetPlan<'_>) -> Option<(&'p str, &'p Condition)> {
        let workload = planned.workload?;
        let failure = workload.status.failure.as_ref()?;
        (workload.status.is_current && self.is_as_wanted(planned, workload))
            .then_some((&*workload.meta.name, failure))
    }

    fn shortfall(&self, planned: &SubsetPlan<'_>) -> Option<String> {
        let Some(workload) = planned.workload else { return Some("it has no workload yet".into()) };
        let (name, status, wanted) = (&workload.meta.name, &workload.status, planned.replicas);
        if !self.is_as_wanted(planned, workload) || !status.is_current {
            return Some(format!("{name} has yet to take up a change"));
        }
        let (available, (updated, _)) = (planned.available(), updated(planned));
        let lacks_update = updated < wanted - planned.partition;
        let present = status.replicas.max(planned.pods.len() as u32);
        let why = match &status.unready_message {
            Some(unready_message) if !unready_message.is_empty() => unready_message.clone(),
            _ if lacks_update && workload.is_paused => "the rollout is paused".into(),
            _ if lacks_update && workload.on_delete => "pods are updated only when they are deleted".into(),
            unready_message
                if unready_message.is_some() || lacks_update || available < wanted || present != wanted =>
            {
                format!("{present} of {wanted} pods exist, {updated} are updated and {available} available")
            }
            _ if planned.observed.reserved > 0 => {
                "stand-ins run until its pods have been ready for long enough".into()
            }
            _ => return None,
        };
        Some(format!("{name}: {why}"))
    }
}

fn sum(counts: impl Iterator<Item = u32>) -> u32 {
    counts.fold(0, u32::saturating_add)
}
