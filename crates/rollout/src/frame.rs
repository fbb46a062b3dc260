//! The steps that the plans of CloneSet, StatefulSet and DaemonSet have in common, in their order.

use std::cell::OnceCell;
use std::sync::Arc;

use refit_api::rolloutpolicy::{PolicyStage, RolloutPhase};
use refit_api::{Gates, Kind, Time};
use refit_cache::{Custom, Pod, Revision};
use refit_runtime::{Plan, Progress, ReconcileContext};

use crate::deadline::{Deadline, PROGRESSING};
use crate::predownload::{Downloads, Job, PreDownloadPlanner, PreDownloadReach};
use crate::restarts::{self, FollowedSources, RestartCauses, RestartScope};
use crate::stages::workload::WorkloadStages;
use crate::stages::{Course, StageWindow, StagingInputs, TrialRank};
use crate::{
    ConditionReport, History, Labelling, Pace, PodSteps, RolloutSettings, RolloutStage, TargetCounts,
    TemplateRevision, Workload, WorkloadSpec, current, invalid_spec, native, ownership,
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
    pub staging: &'a StagingInputs<'a>,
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

    /// The window of the last of a policy's `stages`, which began at the time `began`.
    fn stage_window(&self, stages: &[PolicyStage], began: Time, pods: &[(&Pod, TrialRank)]) -> StageWindow;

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
    /// Whether the adoption of every pod is complete.
    owns_all: bool,
    stages: Option<&'a WorkloadStages<'a>>,
    downloads: OnceCell<Downloads>,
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
    let may_act = owns_all && !set.meta.terminating;
    let steps_by = |history| {
        PodSteps::new(workload, history, settings.pod_updates, &pods, inputs.gates, inputs.reconcile)
    };
    let (mut steps, planned) = (steps_by(&history), plan.actions.len());
    let stages = WorkloadStages::decide(&inputs, &rollout, &settings, &history, &pods, &steps, &mut plan);
    if !may_act {
        plan.actions.truncate(planned);
    }
    let stages = stages.as_ref();
    let pace = Pace::decide(&settings, &workload, &history, course_of(stages));
    let has_passed =
        |it: &&WorkloadStages<'_>| it.status().is_some_and(|it| it.phase == RolloutPhase::Passed);
    let good = stages.filter(|it| !has_passed(it)).and_then(|stages| stages.good);
    let (current, recorded_current) = match (good, recorded.current_revision) {
        (Some(good), _) => (Some(good), good.name.as_str()),
        (None, "") => (rollout.infer_current(&history, &pods, &steps), ""),
        (None, name) => (history.named(name), name),
    };
    let returning =
        good.filter(|_| *course_of(stages) == Course::Back).and_then(|it| history.returning_to(it));
    if let Some(returning) = &returning {
        steps = steps_by(returning);
    }
    steps.notes_trials = pace.window.is_some();
    let history = returning.as_ref().unwrap_or(&history);
    let frame = Frame {
        workload,
        history,
        pods,
        steps,
        pace,
        current,
        recorded_current,
        owns_all,
        stages,
        downloads: OnceCell::new(),
    };

    let mut planner = rollout.planner(&frame);
    planner.prepare(&mut plan);
    if may_act {
        if let Some(jobs) = inputs.pull_jobs {
            let (gates, reach) = (inputs.gates, planner.pre_download_reach());
            let pre_download =
                PreDownloadPlanner { frame: &frame, jobs, gates, settings: settings.pre_download, reach };
            frame.downloads.get_or_init(|| pre_download.plan(inputs.reconcile, &mut plan));
        }
        plan = planner.act(plan);
        frame.steps.remember_lasting_refusals(&mut plan);
        restarts::plan(&frame, || planner.restart_scope(), &mut plan);
    }
    inputs.report(&planner, &settings, &frame, &mut plan);
    if may_act {
        planner.clean_up(&mut plan);
        stages.inspect(|stages| stages.store_notes(&mut plan));
    }
    plan
}

fn course_of<'a>(stages: Option<&'a WorkloadStages<'_>>) -> &'a Course {
    stages.map_or(&Course::Free, |stages| &stages.staged.course)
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

    fn report(
        &self,
        planner: &impl PodPlanner<K>,
        settings: &RolloutSettings,
        frame: &Frame<'_>,
        plan: &mut Plan,
    ) {
        let stored = &self.set.status;
        let StatusSummary { mut status, stage, mut progress } = planner.summarize(plan);
        // Deleting a workload that is `Ready` must delete its pods.
        let stage = if frame.owns_all { stage } else { RolloutStage::Underway };
        let staged = frame.stages.map(|stages| &stages.staged);
        *K::staged_mut(&mut status) = staged.and_then(|staged| staged.status.clone()).map(Box::new);
        if let Some(failed) = frame.history.failed() {
            let counts = frame.count_pods_at(failed);
            K::describe_failed(&mut status, failed, counts);
            progress.updated = counts.pods;
        }
        let mut report = self.conditions(staged.map_or(stage, |staged| staged.progress(stage)), plan);
        planner.report_failures(&mut report, plan);
        restarts::report(self.followed, &mut report, plan);
        let deadline =
            settings.deadline_seconds.and_then(|seconds| Deadline::new::<K>(seconds, stored, &status));
        match (deadline, staged.and_then(|staged| staged.failure())) {
            (Some(_), Some((reason, message))) => report.set(PROGRESSING, false, reason, &message),
            (Some(deadline), None) => {
                let is_resting = stage == RolloutStage::Underway && staged.is_some_and(|it| it.is_resting);
                let stage = if is_resting { RolloutStage::AtPartition } else { stage };
                deadline.report(stage, frame.pace, &mut report, plan);
            }
            (None, _) => {}
        }
        staged.inspect(|staged| staged.stall(&mut report));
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
    /// The pulls that updates to the update revision wait for. They are known from [`PodPlanner::act`] on.
    pub fn downloads(&self) -> &Downloads {
        self.downloads.get_or_init(Downloads::default)
    }

    /// The current revision, or the update revision if there is no current one.
    pub fn current_or_update(&self) -> &'a TemplateRevision {
        self.current.unwrap_or(self.history.update())
    }

    /// The revision that pods are made from where the pause or the partition keeps the update revision away.
    pub fn held(&self) -> &'a TemplateRevision {
        match self.pace.window {
            Some(_) => self.current_or_update(),
            None => self.history.held(self.current_or_update(), &self.pods),
        }
    }

    /// What a staged rollout lets the pods do. Without one, the course is `Free`.
    pub fn course(&self) -> &'a Course {
        course_of(self.stages)
    }

    /// The pod's turn in a staged rollout. Without one, all pods have the same.
    pub fn trial_rank(&self, pod: &Pod) -> TrialRank {
        self.stages.map_or(TrialRank::Good, |stages| stages.rank_of(pod))
    }

    /// The ordinals or instance ids whose volumes a staged rollout has reached. A pod of theirs is always created with
    /// the update revision.
    pub fn reached_suffixes(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.stages.into_iter().flat_map(|stages| &stages.reached).map(String::as_str)
    }

    /// Whether this is one of the [`Frame::reached_suffixes`].
    pub fn has_reached(&self, suffix: &str) -> bool {
        self.stages.is_some_and(|stages| stages.reached.contains(suffix))
    }

    fn count_pods_at(&self, revision: &TemplateRevision) -> TargetCounts {
        let pods = || self.pods.iter().filter(|pod| pod.is_active() && self.history.is_at(pod, revision));
        TargetCounts {
            pods: pods().count() as u32,
            ready: pods().filter(|pod| pod.is_ready()).count() as u32,
            available: pods().filter(|pod| self.steps.is_available(pod)).count() as u32,
        }
    }

    /// Returns the name for `status.currentRevision`. If the update revision `has_worked`, it becomes the current
    /// revision, and the plan records that on the ControllerRevision. A revision that is on trial must pass first.
    pub fn advance_current(&self, has_worked: bool, plan: &mut Plan) -> String {
        let has_worked = has_worked && self.pace.window.is_none();
        self.history.current_name(self.recorded_current, self.current_or_update(), has_worked, plan)
    }

    /// Does what [`Frame::advance_current`] does, for a kind whose status has no `currentRevision`. A current
    /// revision that was only inferred from the pods is recorded too, because the rollout will replace those pods.
    pub fn record_current(&self, has_worked: bool, plan: &mut Plan) {
        let update = self.history.update();
        let inferred =
            self.current.filter(|it| !it.is_equivalent_to(update) && self.history.last_worked().is_none());
        let worked = if has_worked && self.pace.window.is_none() { Some(update) } else { inferred };
        if let Some(revision) = worked.and_then(|revision| revision.stored.as_deref()) {
            current::record_worked(revision, plan);
        }
    }

    /// Plans to delete the revisions beyond the history limit, apart from the current one and those of `pods`.
    pub fn prune_history(&self, pods: &[&Pod], plan: &mut Plan) {
        self.history.prune(self.workload.history_source(), self.current_or_update(), pods, plan);
    }
}
