//! The steps that the plans of CloneSet, StatefulSet and DaemonSet have in common, in their order.

use std::sync::Arc;

use refit_api::{Gates, Kind};
use refit_cache::{Custom, Pod, Revision};
use refit_runtime::{Plan, Progress, ReconcileContext};

use crate::deadline::Deadline;
use crate::predownload::{Job, PreDownloadPlanner, PreDownloadReach};
use crate::restarts::{self, FollowedSources, RestartCauses, RestartScope};
use crate::{
    ConditionReport, History, Labelling, Pace, PodSteps, RolloutSettings, RolloutStage, TemplateRevision,
    Workload, WorkloadSpec, current, invalid_spec, native, ownership,
};

/// The part of a snapshot that every kind of workload has.
pub struct FrameInputs<'a, K: WorkloadSpec> {
    pub set: &'a Custom<K>,
    /// The pods that the workload controls or may adopt. Pods of other controllers are ignored.
    pub pods: &'a [Arc<Pod>],
    /// Further pods that the workload may adopt.
    pub orphans: &'a [Arc<Pod>],
    pub revisions: &'a [Arc<Revision>],
    /// This is `None` while pre-download is turned off.
    pub pull_jobs: Option<&'a [Arc<Job>]>,
    pub followed: &'a FollowedSources,
    pub gates: &'a Gates,
    pub reconcile: &'a ReconcileContext<'a>,
}

/// One workload with a valid spec. It answers what [`plan`] needs to know before there is a [`Frame`].
pub trait Rollout {
    type Spec: WorkloadSpec;
    type Planner<'f>: PodPlanner<Self::Spec>
    where
        Self: 'f;

    /// The pods that a native workload of the same name may still control. A kind that Kubernetes lacks has `None`.
    fn pods_of_native_owner(&self) -> Option<&[Arc<Pod>]> {
        None
    }

    /// The status to report while a native workload controls the pods.
    fn status_under_native_owner(&self, stored: &StatusOf<Self::Spec>) -> StatusOf<Self::Spec> {
        stored.clone()
    }

    /// Says how pods are labelled with their revision.
    fn labelling(&self) -> Labelling;

    /// The annotations that a revision gets when it becomes the newest.
    fn revision_annotations(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether a pod that matches the selector can belong to the workload.
    fn can_own(&self, _: &Pod) -> bool {
        true
    }

    /// Finds the current revision of a workload whose status names none.
    fn infer_current<'h>(
        &self,
        history: &'h History,
        pods: &[&Pod],
        steps: &PodSteps<'_>,
    ) -> Option<&'h TemplateRevision>;

    /// Makes the kind's planner. It is called even if the workload may not act, since the status is always reported.
    fn planner<'f>(&'f self, frame: &'f Frame<'f>) -> Self::Planner<'f>;
}

/// The decisions that differ between the kinds. [`plan`] calls the methods in the order in which they are listed.
pub trait PodPlanner<K: WorkloadSpec> {
    /// Plans the writes that are due even while the workload is terminating or is still adopting pods.
    fn prepare(&mut self, _: &mut Plan) {}

    /// Says which updates are worth pulling images for in advance.
    fn pre_download_reach(&self) -> PreDownloadReach;

    /// Adds the creations, updates and deletions that the [`Pace`] and the kind's own budgets allow.
    fn act(&self, plan: Plan) -> Plan;

    /// Says which pods a restart may take down. It is called only if the workload asks for restarts.
    fn restart_scope(&self) -> RestartScope<'_>;

    /// Counts the pods as the snapshot has them.
    fn summarize(&self, plan: &mut Plan) -> StatusSummary<K>;

    /// Adds the kind's own conditions and events for writes that fail.
    fn report_failures(&self, report: &mut ConditionReport<'_>, plan: &mut Plan);

    /// Plans the writes that the status must not count as unfinished work. It is called only if `act` was.
    fn clean_up(&self, _: &mut Plan) {}
}

type StatusOf<K> = <K as Kind>::Status;

/// What a kind's planner reports. The frame adds the conditions and the observed generation.
pub struct StatusSummary<K: WorkloadSpec> {
    pub status: K::Status,
    pub stage: RolloutStage,
    pub progress: Progress,
}

/// What has been decided for a workload before its kind's planner runs.
pub struct Frame<'a> {
    pub workload: Workload<'a>,
    pub history: &'a History,
    /// The workload's pods, including those that are finished, terminating or being adopted.
    pub pods: Vec<&'a Pod>,
    pub steps: PodSteps<'a>,
    pub pace: Pace,
    /// The revision that last worked. It is `None` if that revision is unknown or has been deleted.
    pub current: Option<&'a TemplateRevision>,
    /// The name in `status.currentRevision`, which may be empty.
    recorded_current: &'a str,
}

/// Plans one workload. `begin` makes the kind's [`Rollout`], or says why the spec cannot be acted on.
pub fn plan<'a, R: Rollout>(
    inputs: FrameInputs<'a, R::Spec>,
    begin: impl FnOnce(&'a R::Spec) -> Result<R, String>,
) -> Plan {
    let (set, mut plan) = (inputs.set, Plan::default());
    let spec = match &set.spec {
        Ok(spec) => &**spec,
        Err(error) => return inputs.invalid(error),
    };
    let rollout = match begin(spec) {
        Ok(rollout) => rollout,
        Err(error) => return inputs.invalid(&error),
    };
    let (workload, settings) = (spec.workload(set), spec.rollout_settings());
    let restart_causes = &RestartCauses::new(&set.meta, inputs.followed);
    let workload = Workload { restart_causes, ..workload };
    if let Some(pods) = rollout.pods_of_native_owner()
        && native::holds_back(workload.resource, workload.meta, pods, inputs.revisions, &mut plan)
    {
        let report = inputs.conditions(RolloutStage::Underway, &mut plan);
        inputs.write_status(rollout.status_under_native_owner(&set.status), report, true, &mut plan);
        return plan;
    }

    let (recorded, annotations) = (R::Spec::recorded(&set.status), rollout.revision_annotations());
    let source = workload.history_source();
    let history =
        History::resolve(source, inputs.revisions, recorded, rollout.labelling(), &annotations, &mut plan);
    let candidates = inputs.pods.iter().chain(inputs.orphans);
    let (pods, owns_all) = ownership::members(&workload, candidates, |pod| rollout.can_own(pod), &mut plan);
    let steps =
        PodSteps::new(workload, &history, settings.pod_updates, &pods, inputs.gates, inputs.reconcile);
    let recorded_current = recorded.current_revision;
    let current = match recorded_current {
        "" => rollout.infer_current(&history, &pods, &steps),
        name => history.named(name),
    };
    let pace = Pace::decide(&settings, &workload, &history);
    let frame = Frame { workload, history: &history, pods, steps, pace, current, recorded_current };

    let mut planner = rollout.planner(&frame);
    planner.prepare(&mut plan);
    let may_act = owns_all && !set.meta.terminating;
    if may_act {
        if let Some(jobs) = inputs.pull_jobs {
            let (gates, reach) = (inputs.gates, planner.pre_download_reach());
            PreDownloadPlanner { frame: &frame, jobs, gates, settings: settings.pre_download, reach }
                .plan(&mut plan);
        }
        plan = planner.act(plan);
        frame.steps.remember_lasting_refusals(&mut plan);
        restarts::plan(&frame, || planner.restart_scope(), &mut plan);
    }
    inputs.report(&planner, &settings, pace, &mut plan);
    if may_act {
        planner.clean_up(&mut plan);
    }
    plan
}

impl<'a, K: WorkloadSpec> FrameInputs<'a, K> {
    /// The whole plan for a spec that cannot be acted on. The stored counts stay, since they depend on the spec.
    fn invalid(&self, error: &str) -> Plan {
        let (set, mut plan) = (self.set, Plan::default());
        let reported = invalid_spec(error, K::conditions(&set.status), self.reconcile, &mut plan);
        plan.set_status(
            set,
            &set.status,
            &K::observed(set.status.clone(), set.meta.generation, reported),
            true,
        );
        plan
    }

    fn report(&self, planner: &impl PodPlanner<K>, settings: &RolloutSettings, pace: Pace, plan: &mut Plan) {
        let stored = &self.set.status;
        let StatusSummary { status, stage, progress } = planner.summarize(plan);
        let mut report = self.conditions(stage, plan);
        planner.report_failures(&mut report, plan);
        restarts::report(self.followed, &mut report, plan);
        let deadline =
            settings.deadline_seconds.and_then(|seconds| Deadline::new::<K>(seconds, stored, &status));
        if let Some(deadline) = deadline {
            deadline.report(stage, pace, &mut report, plan);
        }
        plan.progress = Some(progress);
        let has_finished = K::recorded(&status).current_revision != K::recorded(stored).current_revision;
        self.write_status(status, report, has_finished, plan);
    }

    fn conditions(&self, stage: RolloutStage, plan: &mut Plan) -> ConditionReport<'a> {
        let is_restarting = plan.waits.iter().any(|wait| wait.reason == refit_api::WaitReason::Restarting);
        let stage = if is_restarting { RolloutStage::Underway } else { stage };
        ConditionReport::new(K::conditions(&self.set.status), stage, self.reconcile, plan)
    }

    /// Plans to write the status. If only counts have changed, the write may be delayed, unless it `is_urgent`.
    fn write_status(&self, status: K::Status, report: ConditionReport<'_>, is_urgent: bool, plan: &mut Plan) {
        let (set, reported) = (self.set, report.finish());
        let is_new_spec = K::recorded(&set.status).observed_generation != set.meta.generation;
        let is_urgent = is_urgent || reported.is_urgent || is_new_spec;
        plan.set_status(set, &set.status, &K::observed(status, set.meta.generation, reported), is_urgent);
    }
}

impl<'a> Frame<'a> {
    /// The current revision, or the update revision if there is no current one.
    pub fn current_or_update(&self) -> &'a TemplateRevision {
        self.current.unwrap_or(self.history.update())
    }

    /// The revision that pods are made from where the pause or the partition keeps the update revision away.
    pub fn held(&self) -> &'a TemplateRevision {
        self.history.held(self.current_or_update(), &self.pods)
    }

    /// Returns the name for `status.currentRevision`. If the update revision `has_worked`, it becomes the current
    /// revision, and the plan records that on the ControllerRevision.
    pub fn advance_current(&self, has_worked: bool, plan: &mut Plan) -> String {
        self.history.current_name(self.recorded_current, self.current_or_update(), has_worked, plan)
    }

    /// Does what [`Frame::advance_current`] does, for a kind whose status has no `currentRevision`. A current
    /// revision that was only inferred from the pods is recorded too, because the rollout will replace those pods.
    pub fn record_current(&self, has_worked: bool, plan: &mut Plan) {
        let update = self.history.update();
        let inferred =
            self.current.filter(|it| !it.is_equivalent_to(update) && self.history.last_worked().is_none());
        let worked = if has_worked { Some(update) } else { inferred };
        if let Some(revision) = worked.and_then(|revision| revision.stored.as_deref()) {
            current::record_worked(revision, plan);
        }
    }

    /// Plans to delete the revisions beyond the history limit, apart from the current one and those of `pods`.
    pub fn prune_history(&self, pods: &[&Pod], plan: &mut Plan) {
        self.history.prune(self.workload.history_source(), self.current_or_update(), pods, plan);
    }
}
