//! Reports on a PodUnavailableBudget: what it allows, and which pods use it up.

use anyhow::Result;
use refit_api::TargetRef;
use refit_api::podunavailablebudget::{PodUnavailableBudget, RELATED_BUDGET, Scope, Status};
use refit_cache::{Pod, View};
use refit_podunavailablebudget::{is_available, is_marked_unavailable};
use serde::Deserialize;
use serde_json::json;

use super::{OneLineStatus, ReportedObject, Standing, Table};
use crate::api::ApiClient;
use crate::commands::why::{CauseSubject, Look, Remedy, WaitCause};
use crate::members::{decode, deployment_of};
use crate::output::text::counted;

fn status(budget: &ReportedObject) -> Status {
    Status::deserialize(&budget.json["status"]).unwrap_or_default()
}

pub(super) fn summary(budget: &ReportedObject) -> OneLineStatus {
    let Status { current_available, total_replicas, desired_available, unavailable_allowed, .. } =
        status(budget);
    let allowed = usize::try_from(unavailable_allowed).unwrap_or(0);
    let (outcome, state, note) = match budget.condition("Protecting", false) {
        Some(idle) => (Standing::NeedsAttention, "not protecting".into(), idle.message),
        None if allowed == 0 => (Standing::Underway, "allows no disruption".into(), String::new()),
        None => (Standing::Settled, format!("allows {}", counted(allowed, "disruption")), String::new()),
    };
    let progress = format!("{current_available} of {total_replicas} available, {desired_available} needed");
    OneLineStatus { outcome, state, progress, note }
}

pub(super) async fn details(api: &ApiClient, budget: &ReportedObject) -> Result<Table> {
    let pods = unavailable_pods(api, budget).await?;
    let rows = pods.into_iter().map(|pod| vec![pod.name, pod.node, pod.detail]).collect();
    Ok(Table { headings: &["POD", "NODE", "UNAVAILABLE"], rows })
}

pub(super) async fn causes(api: &ApiClient, budget: &ReportedObject) -> Result<Vec<WaitCause>> {
    let (namespace, status) = (&budget.meta.namespace, status(budget));
    if let Some(idle) = budget.condition("Protecting", false) {
        let cause = WaitCause::new(budget, &idle.reason, &idle.message);
        return Ok(vec![cause.advise("The budget does not protect its pods until that changes.", |_| None)]);
    }
    if status.unavailable_allowed > 0 {
        return Ok(Vec::new());
    }
    let Status { current_available: available, total_replicas: total, desired_available: needed, .. } =
        status;
    let mut pods = unavailable_pods(api, budget).await?;
    let mut down: Vec<_> = pods.iter().map(|pod| format!("{} ({})", pod.name, pod.detail)).collect();
    let missing = usize::try_from(total - available).unwrap_or(0).saturating_sub(pods.len());
    down.extend((missing > 0).then(|| format!("{} yet to be created", counted(missing, "pod"))));
    let mut message = format!("it needs {needed} of {total} pods available, and has {available}");
    if !down.is_empty() {
        message += &format!("; unavailable: {}", crate::output::text::few(&down));
    }
    let advice = match down.is_empty() {
        true => "Even with all pods available it allows no disruption. Add replicas, or allow one:",
        false => "Bring back the pods that are down, or allow one more disruption:",
    };
    pods.truncate(refit_api::Wait::NAMED);
    let mut cause = WaitCause::new(budget, "BudgetSpent", &message)
        .advise(advice, |remedy| (remedy == Remedy::RaiseBudget).then(|| one_more_disruption(api, budget)));
    if let Some(pod) = pods.first() {
        cause = cause.look(api, namespace, Look::Describe, &["pod", &pod.name]);
    }
    Ok(vec![cause.about(pods)])
}

/// Returns the command that makes the budget allow one more disruption than its pods have now.
pub(crate) fn one_more_disruption(api: &ApiClient, budget: &ReportedObject) -> String {
    let status = status(budget);
    let down = (status.total_replicas - status.current_available).max(0);
    let patch = json!({"spec": {"minAvailable": null, "maxUnavailable": down + 1}}).to_string();
    let words = ["patch", "podunavailablebudget", &budget.meta.name, "--type=merge", "-p", &patch];
    api.flags.kubectl(&budget.meta.namespace, &words)
}

/// Lists the budget's pods that it does not count as available, each with the reason.
async fn unavailable_pods(api: &ApiClient, budget: &ReportedObject) -> Result<Vec<CauseSubject>> {
    // The budget's condition says what is wrong with its spec.
    let Ok(PodUnavailableBudget { scope, .. }) = budget.spec() else { return Ok(Vec::new()) };
    let (selector, target) = match &scope {
        Scope::Selector(selector) => (selector.to_string(), None),
        Scope::Target(target) => (String::new(), Some(target)),
    };
    let (status, mut unavailable) = (status(budget), Vec::new());
    for json in api.list(Pod::RESOURCE, &budget.meta.namespace, &selector).await? {
        let pod: Pod = decode(&json)?;
        if pod.is_active()
            && target.is_none_or(|target| belongs_to(&pod, target, &budget.meta.name))
            && let Some(detail) = unavailability(&pod, &status)
        {
            let node = pod.node.as_ref().map(ToString::to_string).unwrap_or_default();
            unavailable.push(CauseSubject { name: pod.meta.name.to_string(), node, detail });
        }
    }
    Ok(unavailable)
}

/// The controller's annotation also finds the pods of a target that owns them through another workload.
fn belongs_to(pod: &Pod, target: &TargetRef, budget: &str) -> bool {
    pod.meta.controller().is_some_and(|owner| target.is(&owner.api_version, &owner.kind, &owner.name))
        || deployment_of(pod).is_some_and(|name| target.is("apps/v1", "Deployment", name))
        || RELATED_BUDGET.iter().any(|key| pod.meta.annotations.get(key) == Some(budget))
}

fn unavailability(pod: &Pod, status: &Status) -> Option<String> {
    let name = pod.meta.name.as_str();
    Some(match refit_rollout::trouble(pod) {
        _ if status.disrupted_pods.contains_key(name) => "about to be deleted".into(),
        _ if status.unavailable_pods.contains_key(name) => "about to be updated".into(),
        _ if is_available(pod) => return None,
        Some((reason, detail)) => format!("{}: {detail}", reason.as_str()),
        None if is_marked_unavailable(pod) => "labelled as unavailable".into(),
        None if pod.update.is_some() => "being updated in place".into(),
        None if !pod.is_ready() => match refit_rollout::waiting::unreadiness(pod) {
            detail if detail.is_empty() => "not ready".into(),
            detail => format!("not ready: {detail}"),
        },
        None => "being disrupted".into(),
    })
}
