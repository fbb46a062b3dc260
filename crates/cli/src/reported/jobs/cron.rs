//! Reports on an AdvancedCronJob: when it runs next, and how its runs went.

use anyhow::Result;
use refit_api::advancedcronjob::{AdvancedCronJob, ChildKind, Status};
use refit_api::images::ImageListPullJob;
use refit_api::{Condition, WaitReason};
use refit_cache::{Meta, Resource};
use serde_json::Value;

use super::{broadcast, explain, first_wait, needs_attention, status};
use crate::api::{ApiClient, items, number, text};
use crate::commands::why::{Look, WaitCause};
use crate::output::text::few;
use crate::reported::{OneLineStatus, ReportedKind, ReportedObject, Standing, Table};
use crate::workload::{condition, meta_of};

/// A child of the schedule.
struct ListedRun {
    kind: ChildKind,
    meta: Meta,
    json: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum RunResult {
    Running,
    Succeeded,
    Failed,
}

pub(in crate::reported) fn summary(cron_job: &ReportedObject) -> OneLineStatus {
    let status: Status = status(cron_job);
    let (outcome, state) = match status.waiting.first() {
        _ if cron_job.condition(Condition::STALLED, true).is_some() => (Standing::Failed, "stalled"),
        _ if status.waiting.iter().any(needs_attention) => (Standing::NeedsAttention, "paused"),
        Some(_) => (Standing::Underway, "held back"),
        None => (Standing::Settled, "scheduled"),
    };
    let times = [("last run", status.last_schedule_time), ("next", status.next_schedule_time)];
    let times = times.into_iter().filter_map(|(which, time)| Some(format!(", {which} {}", time?)));
    let progress = format!("{} active{}", status.active.len(), times.collect::<String>());
    OneLineStatus { outcome, state: state.into(), progress, note: first_wait(&status.waiting) }
}

fn resource(kind: ChildKind) -> Resource {
    match kind {
        ChildKind::Job => Resource::built_in("batch", "Job", "jobs"),
        ChildKind::BroadcastJob => ReportedKind::BroadcastJob.resource(),
        ChildKind::ImageListPullJob => Resource::of::<ImageListPullJob>(),
    }
}

/// Returns the schedule's children, the newest first.
async fn runs(api: &ApiClient, cron_job: &ReportedObject) -> Result<Vec<ListedRun>> {
    let Ok(AdvancedCronJob { child_kind: kind, .. }) = cron_job.spec() else { return Ok(Vec::new()) };
    let mut runs = Vec::new();
    for json in api.list(resource(kind), &cron_job.meta.namespace, "").await? {
        runs.push(ListedRun { kind, meta: meta_of(&json)?, json });
    }
    runs.retain(|run| run.meta.is_controlled_by(&cron_job.meta));
    // A name ends in the scheduled time.
    runs.sort_by(|one, other| other.meta.name.cmp(&one.meta.name));
    Ok(runs)
}

impl ListedRun {
    /// A BroadcastJob that completed with failed nodes counts as failed, as it does for its own `status`.
    fn result(&self) -> RunResult {
        let holds = |kind| condition(&self.json, kind).is_some_and(|found| found.status == "True");
        let count = |field: &str| number(&self.json, &format!("/status/{field}"));
        let (has_ended, is_whole) = match self.kind {
            ChildKind::Job => (holds("Complete") || holds("Failed"), holds("Complete")),
            ChildKind::BroadcastJob => {
                (holds("Complete") || holds("Failed"), holds("Complete") && count("failed") == 0)
            }
            ChildKind::ImageListPullJob => (
                !text(&self.json, "/status/completionTime").is_empty(),
                count("succeeded") == count("desired"),
            ),
        };
        match (has_ended, is_whole) {
            (false, _) => RunResult::Running,
            (true, true) => RunResult::Succeeded,
            (true, false) => RunResult::Failed,
        }
    }

    fn as_broadcast_job(&self) -> Option<ReportedObject> {
        let (kind, meta) = (ReportedKind::BroadcastJob, self.meta.clone());
        (self.kind == ChildKind::BroadcastJob).then(|| ReportedObject { kind, meta, json: self.json.clone() })
    }

    /// Names the failed nodes or images.
    async fn failures(&self, api: &ApiClient) -> Result<String> {
        let names: Vec<_> = match self.as_broadcast_job() {
            Some(job) => {
                broadcast::failed_nodes(api, &job).await?.into_iter().map(|node| node.name).collect()
            }
            None => items(&self.json, "/status/failedImageStatuses")
                .iter()
                .map(|it| text(it, "/name").into())
                .collect(),
        };
        Ok(few(&names))
    }

    async fn causes(&self, api: &ApiClient, cron_job: &ReportedObject) -> Result<Vec<WaitCause>> {
        if let Some(job) = self.as_broadcast_job() {
            return broadcast::causes(api, &job).await;
        }
        let name = format!("{}/{}", resource(self.kind).kind.to_ascii_lowercase(), self.meta.name);
        let cause = match self.result() {
            RunResult::Failed => WaitCause::new(cron_job, "LastRunFailed", &format!("{name} has failed")),
            RunResult::Running | RunResult::Succeeded => {
                WaitCause::new(&name, "InProgress", "it has not finished")
            }
        };
        Ok(vec![cause.look(api, &self.meta.namespace, Look::Describe, &[&name])])
    }
}

pub(in crate::reported) async fn details(api: &ApiClient, cron_job: &ReportedObject) -> Result<Table> {
    let mut rows = Vec::new();
    for run in runs(api, cron_job).await? {
        let result = match run.result() {
            RunResult::Running => "running",
            RunResult::Succeeded => "succeeded",
            RunResult::Failed => "failed",
        };
        rows.push(vec![run.meta.name.to_string(), result.into(), run.failures(api).await?]);
    }
    Ok(Table { headings: &["RUN", "STATE", "FAILURES"], rows })
}

/// Returns the schedule's own waits, and then the causes of the run that holds it back or that has just failed.
pub(in crate::reported) async fn causes(
    api: &ApiClient,
    cron_job: &ReportedObject,
) -> Result<Vec<WaitCause>> {
    let waits = status::<Status>(cron_job).waiting;
    let mut causes: Vec<_> = waits.iter().map(|wait| explain(api, cron_job, wait, &[])).collect();
    let runs = runs(api, cron_job).await?;
    let telling = match waits.iter().any(|wait| wait.reason == WaitReason::EarlierRun) {
        true => runs.iter().find(|run| run.result() == RunResult::Running),
        false => runs.first().filter(|run| run.result() == RunResult::Failed),
    };
    if let Some(run) = telling {
        causes.extend(run.causes(api, cron_job).await?);
    }
    Ok(causes)
}
