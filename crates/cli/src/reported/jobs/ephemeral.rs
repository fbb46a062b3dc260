//! Reports on an EphemeralJob: how far it has come, and in which pods it has failed.

use refit_api::Condition;
use refit_api::ephemeraljob::{Status, condition, phase};
use refit_api::names::is_dns_subdomain;
use refit_cache::{Pod, View};

use super::{explain, first_wait, needs_attention, status};
use crate::api::{ApiClient, text};
use crate::commands::why::{CauseSubject, Look, WaitCause};
use crate::output::text::{counted, few};
use crate::reported::{OneLineStatus, ReportedObject, Standing, Table};

fn failure(job: &ReportedObject) -> Option<Condition> {
    job.condition(Condition::STALLED, true).or_else(|| job.condition(condition::FAILED, true))
}

pub(in crate::reported) fn summary(job: &ReportedObject) -> OneLineStatus {
    let status: Status = status(job);
    let outcome = match status.phase.as_str() {
        phase::SUCCEEDED => Standing::Settled,
        phase::FAILED | phase::ERROR => Standing::Failed,
        _ if status.waiting_for.first().is_some_and(needs_attention) => Standing::NeedsAttention,
        _ => Standing::Underway,
    };
    let Status { matched, running, waiting, succeeded, failed, .. } = status;
    let progress = format!(
        "{succeeded} of {matched} pods succeeded, {failed} failed, {running} running, {waiting} starting"
    );
    let note = match failure(job) {
        Some(failure) if outcome == Standing::Failed => failure.message,
        _ => first_wait(&status.waiting_for),
    };
    OneLineStatus { outcome, state: status.phase.to_lowercase(), progress, note }
}

/// A pod's node is left empty if the pod has gone, or if the user may not read it.
async fn failed_pods(api: &ApiClient, job: &ReportedObject) -> Vec<CauseSubject> {
    let mut failed = Vec::new();
    for target in
        status::<Status>(job).failed_pods.into_iter().filter(|target| is_dns_subdomain(&target.name))
    {
        let pod =
            api.get(&Pod::RESOURCE.object_path(&job.meta.namespace, &target.name)).await.unwrap_or_default();
        failed.push(CauseSubject {
            name: target.name,
            node: text(&pod, "/spec/nodeName").into(),
            detail: target.message,
        });
    }
    failed
}

pub(in crate::reported) async fn details(api: &ApiClient, job: &ReportedObject) -> Table {
    let rows = failed_pods(api, job).await.into_iter().map(|pod| vec![pod.node, pod.name, pod.detail]);
    Table { headings: &["NODE", "POD", "FAILURE"], rows: rows.collect() }
}

pub(in crate::reported) async fn causes(api: &ApiClient, job: &ReportedObject) -> Vec<WaitCause> {
    let (status, namespace) = (status::<Status>(job), &*job.meta.namespace);
    let container = ["-c", text(&job.json, "/spec/template/ephemeralContainers/0/name")];
    let mut causes = Vec::new();
    if let Some(failure) = failure(job).filter(|_| status.phase == phase::FAILED) {
        causes.push(WaitCause::new(job, "JobFailed", &failure.message));
    }
    causes.extend(status.waiting_for.iter().map(|wait| explain(api, job, wait, &container)));
    let failed = failed_pods(api, job).await;
    if let Some(first) = failed.first() {
        let names: Vec<_> = failed.iter().map(|pod| pod.name.clone()).collect();
        let message = format!("it has failed in {}: {}", counted(status.failed as usize, "pod"), few(&names));
        let pod = format!("pod/{}", first.name);
        let cause = WaitCause::new(job, "FailedPods", &message).look(
            api,
            namespace,
            Look::Logs,
            &[&[&*pod], &container[..]].concat(),
        );
        causes.push(cause.about(failed.into_iter().take(refit_api::Wait::NAMED).collect()));
    }
    causes
}
