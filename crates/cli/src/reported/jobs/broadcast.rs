//! Reports on a BroadcastJob: how far it has come, and on which nodes it has failed.

use anyhow::Result;
use refit_api::Condition;
use refit_api::broadcastjob::{FailedNode, NodeFailure, Status, UID_LABEL, phase};
use refit_cache::pod::PodPhase;
use refit_cache::{Pod, View};

use super::{explain, first_wait, needs_attention, status};
use crate::api::ApiClient;
use crate::commands::why::{CauseSubject, Look, WaitCause};
use crate::members::decode;
use crate::output::text::{counted, few};
use crate::reported::{OneLineStatus, ReportedObject, Standing, Table};

const ALL_CONTAINERS: &str = "--all-containers";

pub(in crate::reported) fn summary(job: &ReportedObject) -> OneLineStatus {
    let status: Status = status(job);
    let (outcome, state) = match status.phase.as_str() {
        phase::FAILED => (Standing::Failed, "failed"),
        phase::COMPLETED if status.failed > 0 => (Standing::Failed, "completed with failures"),
        phase::COMPLETED => (Standing::Settled, "completed"),
        _ if status.waiting.iter().any(needs_attention) => (Standing::NeedsAttention, "paused"),
        _ if job.condition(Condition::STALLED, true).is_some() => (Standing::Failed, "invalid"),
        _ if job.condition(Condition::READY, true).is_none() => (Standing::Underway, "running"),
        _ if status.failed > 0 => (Standing::NeedsAttention, "waiting for new nodes"),
        _ => (Standing::Settled, "waiting for new nodes"),
    };
    let Status { desired, active, succeeded, failed, .. } = status;
    let progress = format!("{succeeded} of {desired} nodes succeeded, {failed} failed, {active} active");
    let note = match status.ending() {
        Some(ending) if outcome == Standing::Failed => ending.message.clone(),
        _ => first_wait(&status.waiting),
    };
    OneLineStatus { outcome, state: state.into(), progress, note }
}

/// The status lists only the first failed nodes, and none if OpenKruise ended the job. The pods tell the others.
pub(super) async fn failed_nodes(api: &ApiClient, job: &ReportedObject) -> Result<Vec<FailedNode>> {
    let Status { failed, mut failed_nodes, .. } = status(job);
    if failed_nodes.len() >= failed as usize {
        return Ok(failed_nodes);
    }
    let listed = failed_nodes.len();
    for json in api.list(Pod::RESOURCE, &job.meta.namespace, &format!("{UID_LABEL}={}", job.meta.uid)).await?
    {
        let pod: Pod = decode(&json)?;
        let is_new = failed_nodes[..listed].iter().all(|known| known.pod != pod.meta.name);
        if pod.phase == PodPhase::Failed && pod.meta.is_controlled_by(&job.meta) && is_new {
            let name = pod.node.as_ref().map(ToString::to_string).unwrap_or_default();
            failed_nodes.push(FailedNode { name, pod: pod.meta.name.into(), reason: NodeFailure::PodFailed });
        }
    }
    Ok(failed_nodes)
}

fn in_words(failure: NodeFailure) -> &'static str {
    match failure {
        NodeFailure::PodFailed => "the pod failed",
        NodeFailure::RestartLimit => "restarted more often than restartLimit",
        NodeFailure::Stopped => "stopped because the job failed",
    }
}

pub(in crate::reported) async fn details(api: &ApiClient, job: &ReportedObject) -> Result<Table> {
    let row = |node: FailedNode| vec![node.name, node.pod, in_words(node.reason).into()];
    let rows = failed_nodes(api, job).await?.into_iter().map(row).collect();
    Ok(Table { headings: &["NODE", "POD", "FAILURE"], rows })
}

pub(in crate::reported) async fn causes(api: &ApiClient, job: &ReportedObject) -> Result<Vec<WaitCause>> {
    let (status, namespace, name) = (status::<Status>(job), &*job.meta.namespace, job.to_string());
    let mut causes = Vec::new();
    if let Some(ending) = status.ending().filter(|_| status.phase == phase::FAILED) {
        let advice = "A job that has ended does not run again. Create a new one.";
        causes.push(WaitCause::new(job, "JobFailed", &ending.message).advise(advice, |_| None));
    }
    causes.extend(status.waiting.iter().map(|wait| explain(api, job, wait, &[ALL_CONTAINERS])));
    let failed = failed_nodes(api, job).await?;
    if !failed.is_empty() {
        let nodes: Vec<_> = failed.iter().map(|node| node.name.clone()).collect();
        let message = format!("it has failed on {}: {}", counted(nodes.len(), "node"), few(&nodes));
        let mut cause = WaitCause::new(job, "FailedNodes", &message);
        // The other pods are deleted when the job ends.
        if let Some(kept) =
            failed.iter().find(|node| node.reason == NodeFailure::PodFailed || !status.has_ended())
        {
            cause = cause.look(api, namespace, Look::Logs, &[&format!("pod/{}", kept.pod), ALL_CONTAINERS]);
        }
        let subject = |node: FailedNode| CauseSubject {
            name: node.pod,
            node: node.name,
            detail: in_words(node.reason).into(),
        };
        let subjects = failed.into_iter().take(refit_api::Wait::NAMED).map(subject).collect();
        causes.push(cause.look(api, namespace, Look::Status, &[&name]).about(subjects));
    }
    Ok(causes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reported::ReportedKind;

    #[test]
    fn a_watch_ends_when_nothing_more_will_happen_and_fails_if_a_node_did() {
        let holds = |kind| json!([{"type": kind, "status": "True"}]);
        for (status, outcome) in [
            (
                json!({"phase": "running", "failed": 1, "waiting": [{"reason": "PodActive"}]}),
                Standing::Underway,
            ),
            (json!({"phase": "running", "conditions": holds("Ready")}), Standing::Settled),
            (
                json!({"phase": "running", "failed": 1, "conditions": holds("Ready")}),
                Standing::NeedsAttention,
            ),
            (
                json!({"phase": "paused", "waiting": [{"reason": "PausedByFailure"}], "conditions": holds("Stalled")}),
                Standing::NeedsAttention,
            ),
            (json!({"conditions": holds("Stalled")}), Standing::Failed),
            (json!({"phase": "completed", "conditions": holds("Complete")}), Standing::Settled),
            (json!({"phase": "completed", "failed": 1, "conditions": holds("Complete")}), Standing::Failed),
            (json!({"phase": "failed", "conditions": holds("Failed")}), Standing::Failed),
        ] {
            let job = json!({"metadata": {"name": "sweep"}, "status": status});
            let job = ReportedObject::new(ReportedKind::BroadcastJob, job).unwrap();
            assert_eq!(summary(&job).outcome, outcome, "{status}");
        }
    }
}
