//! Decides which pods a job gets, and when the job ends.

mod create;
mod ended;
mod fit;
mod status;
mod survey;

use refit_api::broadcastjob::{BroadcastJob, OnPodFailure};
use refit_api::{Time, WaitReason};
use refit_cache::Pod;
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};

use self::fit::NodeFilter;
use self::status::{BroadcastEnding, JobHold};
use self::survey::{NodeResult, NodeSurvey};
use crate::Snapshot;

/// Plans one reconcile of a BroadcastJob.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    if snapshot.job.status.has_ended() {
        return ended::plan(snapshot);
    }
    let spec = snapshot.job.spec.as_ref().map_err(String::clone);
    match spec.and_then(|spec| Ok((spec, NodeFilter::of(&spec.template, snapshot.namespace.clone())?))) {
        Ok((spec, filter)) => {
            let started = snapshot.job.status.start_time.unwrap_or(snapshot.reconcile.now.whole_second());
            Planner { snapshot, spec, started, survey: NodeSurvey::of(snapshot, spec, &filter), filter }
                .plan()
        }
        Err(error) => status::invalid_spec(snapshot, &error),
    }
}

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a BroadcastJob,
    started: Time,
    filter: NodeFilter,
    survey: NodeSurvey<'a>,
}

impl Planner<'_> {
    fn plan(&self) -> Plan {
        let (mut plan, hold) = (Plan::default(), self.hold());
        if hold.is_none() {
            if let Some(ending) = self.ending(&mut plan) {
                return self.end(ending);
            }
            plan.actions.extend(
                self.survey
                    .stranded
                    .iter()
                    .take(Plan::MAX_ACTIONS)
                    .map(|pod| deletion(pod, "it has not started, and its node is gone or no longer fits")),
            );
            self.create(&mut plan);
        }
        self.note_waits(hold, &mut plan);
        if let Some(node) = self.survey.doubled {
            let text = format!("More than one pod of this job is on node {}", node.meta.name);
            plan.events.push(Event::warning("DuplicatePodCreatedOnSameNode", text));
        }
        self.report_progress(hold, &mut plan);
        plan
    }

    fn hold(&self) -> Option<JobHold> {
        match self.spec.on_failure {
            _ if self.spec.paused => Some(JobHold::Spec),
            OnPodFailure::Pause if self.survey.failed() > 0 => Some(JobHold::FailedPod),
            _ => None,
        }
    }

    fn ending(&self, plan: &mut Plan) -> Option<BroadcastEnding> {
        let (survey, now) = (&self.survey, self.snapshot.reconcile.now);
        let deadline = self.spec.deadline_seconds.map(|seconds| self.started.plus_seconds(seconds.into()));
        if self.spec.on_failure == OnPodFailure::FailFast && survey.failed() > 0 {
            Some(BroadcastEnding::FailedPod)
        } else if deadline.is_some_and(|deadline| plan.has_passed(deadline, now)) {
            Some(BroadcastEnding::Deadline)
        } else {
            (self.spec.completes && survey.desired > 0 && survey.is_done())
                .then_some(BroadcastEnding::Complete)
        }
    }

    fn note_waits(&self, hold: Option<JobHold>, plan: &mut Plan) {
        for failure in self.snapshot.reconcile.failures {
            plan.wait_for_retry(failure);
        }
        if hold == Some(JobHold::Spec) {
            plan.wait(WaitReason::JobPaused, "", "");
        }
        if self.survey.desired == 0 {
            plan.wait(WaitReason::NoFittingNode, "", &self.filter.explain_misfits(&self.snapshot.nodes));
        }
        for placed in &self.survey.pods {
            match placed.outcome {
                NodeResult::Failed(_) if hold == Some(JobHold::FailedPod) => {
                    plan.wait(WaitReason::PausedByFailure, placed, "");
                }
                NodeResult::Active if !placed.node.is_ready && placed.node.ready_changed.is_some() => {
                    plan.wait(WaitReason::PodActive, placed, "the node is not ready");
                }
                NodeResult::Active => {
                    let (reason, detail) =
                        refit_rollout::trouble(placed.pod).unwrap_or((WaitReason::PodActive, String::new()));
                    plan.wait(reason, placed, &detail);
                }
                NodeResult::Succeeded | NodeResult::Failed(_) => {}
            }
        }
        for placed in &self.survey.leaving {
            plan.wait(WaitReason::PodTerminating, placed, "");
        }
    }
}

/// Deletes a pod unless it has changed, as it does when it is bound or finishes.
fn deletion(pod: &Pod, why: &'static str) -> Action {
    let delete = Action::new(Intent::Delete, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
    Action { disruption: Some(Disruption::Delete), ..delete }
        .because(why)
        .announced("SuccessfulDelete", "Deleted pod")
}
