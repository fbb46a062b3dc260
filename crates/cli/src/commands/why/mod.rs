//! `why`: what a workload, a budget or another object waits for.

mod advice;
mod cause;
mod remedy;
mod sidecars;

pub(crate) use advice::Remedy;
use anyhow::Result;
pub(crate) use cause::{CauseSubject, Look, WaitCause};
use refit_api::rolloutpolicy::StagedStatus;
use refit_api::{Wait, WaitReason, WaitSubject};
use refit_cache::{Node, Pod, View};
use remedy::Adviser;
use serde::Serialize;

use crate::Session;
use crate::api::ApiClient;
use crate::kind::{SupportedKind, WorkloadReference};
use crate::members::decode;
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, line};
use crate::reported::{AnyReference, ReportedObject, Standing};
use crate::staged::position;
use crate::waiting::ReportedWait;
use crate::workload::WorkloadObject;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// KIND/NAME, or KIND NAME
    #[arg(required = true, num_args = 1..=2, value_name = "OBJECT")]
    words: Vec<String>,
}

#[derive(Serialize)]
struct WhyResult {
    workload: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<StagedStatus>,
    /// The root cause comes first. The list is empty if the object waits for nothing.
    causes: Vec<WaitCause>,
    /// What is said if there is no cause.
    #[serde(skip)]
    state: String,
    #[serde(skip)]
    has_failed: bool,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let api = &session.api;
    let result = match AnyReference::read(&args.words)? {
        AnyReference::Workload(reference) => {
            let workload = WorkloadObject::get_observed(api, &reference).await?;
            let (causes, state) =
                (all_causes(session, &workload).await?, "all pods are updated and available".into());
            let (rollout, has_failed) = (workload.staged(), workload.failed_rollout().is_some());
            WhyResult { workload: workload.to_string(), rollout, causes, state, has_failed }
        }
        AnyReference::Reported(kind, name) => {
            let object = ReportedObject::get_observed(api, kind, &name).await?;
            let summary = object.summary();
            let state = format!("{}; {}", summary.state, summary.progress);
            WhyResult {
                workload: object.to_string(),
                rollout: None,
                causes: object.causes(api).await?,
                state,
                has_failed: summary.outcome == Standing::Failed,
            }
        }
    };
    session.out.report(&result);
    Ok(())
}

async fn all_causes(session: &Session, workload: &WorkloadObject) -> Result<Vec<WaitCause>> {
    let united = united_deployment_of(&session.api, workload).await;
    let mut causes = causes_of(session, workload, united.as_ref().unwrap_or(workload)).await?;
    if workload.kind == SupportedKind::UnitedDeployment && workload.condition("Ready", false).is_some() {
        let mut deeper = Vec::new();
        for subset in workload.subsets(&session.api).await?.unwrap_or_default() {
            if subset.condition("Ready", true).is_none() {
                deeper.extend(causes_of(session, &subset, workload).await?);
            }
        }
        let at = causes.iter().position(|cause| cause.reason == WaitReason::Subset.as_str());
        let at = at.unwrap_or(causes.len());
        causes.splice(at..at, deeper);
    }
    if workload.kind == SupportedKind::SidecarSet {
        causes.extend(sidecars::causes(session, workload).await);
    }
    Ok(causes)
}

async fn united_deployment_of(api: &ApiClient, workload: &WorkloadObject) -> Option<WorkloadObject> {
    let kind = SupportedKind::UnitedDeployment;
    let name = workload.meta.controller().filter(|owner| owner.is(&kind.resource()))?.name.to_string();
    WorkloadObject::get(api, &WorkloadReference { kind, name, is_native: false }).await.ok()
}

/// Explains one workload's waits. `edited` is what a remedy has to change: that workload, or its UnitedDeployment.
async fn causes_of(
    session: &Session,
    workload: &WorkloadObject,
    edited: &WorkloadObject,
) -> Result<Vec<WaitCause>> {
    let (api, namespace, name) = (&session.api, &*workload.meta.namespace, edited.to_string());
    if !workload.is_observed() {
        return Ok(vec![WaitCause::not_observed(api, workload, namespace)]);
    }
    if let Some(ready) = workload.reached_partition() {
        let promote = |flags: &[&str]| {
            Some(api.flags.kubectl(namespace, &[&["refit", "promote", &name], flags].concat()))
        };
        return Ok(vec![match workload.has_update_selector() {
            true => WaitCause::new(
                workload,
                "SelectorReached",
                "all pods are available, and updated as far as the selector and the partition allow",
            )
            .advise(
                "The other pods keep their revision until the update strategy's selector covers them.",
                |_| promote(&["--drop-selector"]),
            ),
            false => WaitCause::new(workload, &ready.reason, &ready.message)
                .advise("The other pods keep their revision until the partition is lowered.", |_| {
                    promote(&[])
                }),
        }]);
    }
    if workload.condition("Ready", true).is_some() {
        return Ok(Vec::new());
    }
    let can_undo = edited.revisions(session).await.is_ok_and(|revisions| revisions.len() > 1);
    let adviser = Adviser { api, workload, edited, can_undo };
    let mut causes = Vec::new();
    for reported in workload.waits() {
        causes.push(explain(&adviser, reported).await);
    }
    if causes.is_empty() {
        let cause = WaitCause::new(workload, "InProgress", "the controller reports nothing that holds it up");
        causes.push(cause.look(api, namespace, Look::Status, &[&name, "--watch"]));
    }
    Ok(causes)
}

async fn explain(adviser: &Adviser<'_>, reported: ReportedWait) -> WaitCause {
    let (api, wait) = (adviser.api, &reported.wait);
    let (mut subjects, mut pods) = (Vec::new(), Vec::new());
    for subject in wait.subjects.iter().filter(|subject| !subject.name.is_empty()) {
        let pod = find_pod(api, adviser.workload, subject).await;
        let node =
            pod.as_ref().and_then(|pod| pod.node.as_ref()).map(ToString::to_string).unwrap_or_default();
        subjects.push(CauseSubject { name: subject.full_name(), node, detail: subject.detail.clone() });
        pods.extend(pod);
    }
    let cause = WaitCause::new(adviser.workload, wait.reason.as_str(), &reported.message);
    let cause = match unready_node(api, wait, &subjects).await {
        Some(node) => cause.advise(&format!("Node {node} is not ready."), |_| None).look(
            api,
            "",
            Look::Describe,
            &["node", node],
        ),
        None => adviser.advise(cause, wait, &pods).await,
    };
    cause.about(subjects)
}

/// Reads the pod that a subject names. Returns `None` if it names no pod, or if the user may not read the pod.
async fn find_pod(api: &ApiClient, workload: &WorkloadObject, subject: &WaitSubject) -> Option<Pod> {
    let namespace = if subject.namespace.is_empty() { &*workload.meta.namespace } else { &subject.namespace };
    let name = &subject.name;
    if !(refit_api::names::is_dns_label(namespace) && refit_api::names::is_dns_subdomain(name)) {
        return None;
    }
    decode(&api.get(&Pod::RESOURCE.object_path(namespace, name)).await.ok()?).ok()
}

/// Returns a subject's node that is not ready, if the wait is one that a kubelet has to end.
async fn unready_node<'a>(api: &ApiClient, wait: &Wait, subjects: &'a [CauseSubject]) -> Option<&'a str> {
    use WaitReason::{InPlaceUpdate, NodeDaemon, PodNotReady, PodTerminating};
    if !matches!(wait.reason, InPlaceUpdate | NodeDaemon | PodNotReady | PodTerminating) {
        return None;
    }
    for name in subjects.iter().map(|subject| &subject.node).filter(|node| !node.is_empty()) {
        let node =
            api.get(&Node::RESOURCE.object_path("", name)).await.and_then(|json| decode::<Node>(&json));
        if node.is_ok_and(|node| !node.is_ready) {
            return Some(name);
        }
    }
    None
}

impl CommandResult for WhyResult {
    fn lines(&self) -> Vec<Line> {
        let name = line(Tone::Bold, &self.workload);
        if self.causes.is_empty() {
            return vec![name.add(Tone::Good, format!(" waits for nothing: {}.", self.state))];
        }
        let held = self.rollout.as_ref().filter(|staged| staged.phase.holds_pods());
        let headline = match (held.map(position), self.has_failed) {
            (Some(position), true) => format!(" has {position}."),
            (Some(position), false) => format!(" is waiting {position}."),
            (None, true) => " has failed.".into(),
            (None, false) => " is waiting.".into(),
        };
        let mut lines = vec![name.add(Tone::Plain, headline)];
        for (at, cause) in self.causes.iter().enumerate() {
            lines.push(Line::default());
            lines.extend(cause.lines(&self.workload, if at == 0 { Tone::Bad } else { Tone::Busy }));
        }
        lines
    }
}
