//! Writes the status of a job that runs, and the final status of a job that ends.

use refit_api::broadcastjob::{FailedNode, NodeFailure, Status, condition, phase};
use refit_api::{Condition, Health, WaitReason};
use refit_runtime::{Action, Event, Intent, JobCounts, Plan, Write};

use super::Planner;
use super::survey::{NodeResult, PlacedPod};
use crate::Snapshot;

/// Says why a job is in the phase `paused`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobHold {
    Spec,
    FailedPod,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BroadcastEnding {
    Complete,
    FailedPod,
    Deadline,
}

impl Planner<'_> {
    pub(super) fn report_progress(&self, hold: Option<JobHold>, plan: &mut Plan) {
        let (job, now) = (self.snapshot.job, self.snapshot.reconcile.now);
        let old = &job.status;
        let waiting = Condition::waiting(&plan.waits, &old.conditions, now);
        let (health, reason, message) = match hold {
            Some(JobHold::Spec) => (Health::Underway, "Paused", waiting.message.as_str()),
            Some(JobHold::FailedPod) => {
                (Health::Stalled, WaitReason::PausedByFailure.as_str(), waiting.message.as_str())
            }
            None if !self.spec.completes && self.survey.is_done() => {
                (Health::Ready, "AllNodesServed", "the pod has run on every node that it fits")
            }
            None if plan.waits.is_empty() => (Health::Underway, "InProgress", ""),
            None => (Health::Underway, waiting.reason.as_str(), waiting.message.as_str()),
        };
        let health = health.conditions(reason, message, &old.conditions, now);
        let status = Status {
            phase: if hold.is_some() { phase::PAUSED } else { phase::RUNNING }.into(),
            conditions: health.into_iter().chain([waiting]).collect(),
            waiting: plan.waits.clone(),
            ..self.counted(false)
        };
        let was_held_by_failure = old.waiting.iter().any(|wait| wait.reason == WaitReason::PausedByFailure);
        if hold == Some(JobHold::FailedPod) && !was_held_by_failure {
            plan.events.push(Event::warning("Paused", "The job is paused because a pod has failed"));
        } else if hold.is_none() && old.phase == phase::PAUSED {
            plan.events.push(Event::normal("Continue", "The job goes on"));
        }
        plan.job_counts = Some(counts(&status));
        let is_urgent = (&status.phase, status.observed_generation) != (&old.phase, old.observed_generation);
        plan.set_status(job, old, &status, is_urgent);
    }

    /// The final status is an action, so that its event is recorded only if it is stored. The next plan stops the
    /// pods: if they went first, a manager that died in between would replace them.
    pub(super) fn end(&self, ending: BroadcastEnding) -> Plan {
        let (job, now) = (self.snapshot.job, self.snapshot.reconcile.now);
        let (previous, status) = (&job.status.conditions, self.counted(true));
        let results = format!("{} of its pods succeeded and {} failed", status.succeeded, status.failed);
        let (reason, event) = match ending {
            BroadcastEnding::Complete => {
                ("Complete", Event::normal("JobComplete", format!("The job is complete: {results}")))
            }
            BroadcastEnding::FailedPod => {
                let text = format!("A pod has failed, and the failure policy is FailFast: {results}");
                ("PodFailed", Event::warning("failed pod is found", text))
            }
            BroadcastEnding::Deadline => {
                let text = format!("The job has run for longer than activeDeadlineSeconds: {results}");
                ("DeadlineExceeded", Event::warning("DeadlineExceeded", text))
            }
        };
        let (phase, kind, health) = match ending {
            BroadcastEnding::Complete => (phase::COMPLETED, condition::COMPLETE, Health::Ready),
            BroadcastEnding::FailedPod | BroadcastEnding::Deadline => {
                (phase::FAILED, condition::FAILED, Health::Stalled)
            }
        };
        let mut conditions = vec![Condition::new(kind, true, kind, event.text.clone(), previous, now)];
        conditions.extend(health.conditions(reason, &event.text, previous, now));
        conditions.push(Condition::waiting(&[], previous, now));
        let status = Status { phase: phase.into(), completion_time: Some(now), conditions, ..status };
        let write = Action::new(Intent::Maintain, &job.meta.name, vec![Write::status(job, &status)]);
        // A missed deadline stops the pods that seem not to have finished, which no precondition can check.
        Plan {
            needs_live_state: ending == BroadcastEnding::Deadline,
            ..Action { events: vec![event], ..write }.into()
        }
    }

    /// Returns a status with the counts and the failed nodes. In a job that `ends`, the active pods count as failed.
    fn counted(&self, ends: bool) -> Status {
        let survey = &self.survey;
        let active = survey.count(NodeResult::Active);
        let failed = survey.pods.iter().filter_map(|placed| match placed.outcome {
            NodeResult::Failed(reason) => Some(failed_node(placed, reason)),
            NodeResult::Active | NodeResult::Succeeded => None,
        });
        let stopped = survey.pods.iter().filter(|placed| ends && placed.outcome == NodeResult::Active);
        let stopped = stopped.map(|placed| failed_node(placed, NodeFailure::Stopped));
        Status {
            observed_generation: self.snapshot.job.meta.generation,
            start_time: Some(self.started),
            desired: survey.desired,
            active: if ends { 0 } else { active },
            succeeded: survey.count(NodeResult::Succeeded),
            failed: survey.failed() + if ends { active } else { 0 },
            failed_nodes: failed.chain(stopped).take(Status::MAX_FAILED_NODES).collect(),
            ..Status::default()
        }
    }
}

fn failed_node(placed: &PlacedPod<'_>, reason: NodeFailure) -> FailedNode {
    FailedNode { name: placed.node.meta.name.to_string(), pod: placed.pod.meta.name.to_string(), reason }
}

pub(super) fn counts(status: &Status) -> JobCounts {
    JobCounts {
        desired: status.desired,
        active: status.active,
        succeeded: status.succeeded,
        failed: status.failed,
    }
}

/// Reports a spec that cannot be acted on. The job's pods and counts are left as they are.
pub(super) fn invalid_spec(snapshot: &Snapshot<'_>, error: &str) -> Plan {
    let (job, mut plan) = (snapshot.job, Plan::default());
    let report = refit_rollout::invalid_spec(error, &job.status.conditions, &snapshot.reconcile, &mut plan);
    let status = Status {
        observed_generation: job.meta.generation,
        conditions: report.conditions,
        waiting: report.waiting,
        ..job.status.clone()
    };
    plan.set_status(job, &job.status, &status, true);
    plan
}
