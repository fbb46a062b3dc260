//! `why`: what a workload waits for.

mod remedy;

use anyhow::Result;
use refit_api::{Wait, WaitReason, WaitSubject};
use refit_cache::{Node, Pod, View};
use remedy::Adviser;
use serde::Serialize;

use crate::Session;
use crate::api::ApiClient;
use crate::kind::{SupportedKind, WorkloadArgument};
use crate::members::decode;
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, indented, line, plain};
use crate::waiting::ReportedWait;
use crate::workload::WorkloadObject;

#[derive(Serialize)]
struct WhyResult {
    workload: String,
    /// The root cause comes first. The list is empty if the rollout is complete.
    causes: Vec<WaitCause>,
}

#[derive(Default, Serialize)]
struct WaitCause {
    /// The workload that waits, which for a UnitedDeployment may be that of a subset.
    workload: String,
    reason: String,
    message: String,
    subjects: Vec<CauseSubject>,
    advice: String,
    /// Any one of these commands would resolve the wait, or tell more about it.
    commands: Vec<String>,
}

#[derive(Serialize)]
struct CauseSubject {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    node: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    detail: String,
}

pub(crate) async fn run(session: &Session, target: &WorkloadArgument) -> Result<()> {
    let workload = WorkloadObject::get_observed(&session.api, &target.reference()?).await?;
    let mut causes = causes_of(session, &workload, &workload).await?;
    if workload.kind == SupportedKind::UnitedDeployment && workload.condition("Ready", false).is_some() {
        let mut deeper = Vec::new();
        for subset in workload.subsets(&session.api).await?.unwrap_or_default() {
            if subset.condition("Ready", true).is_none() {
                deeper.extend(causes_of(session, &subset, &workload).await?);
            }
        }
        let at = causes.iter().position(|cause| cause.reason == WaitReason::Subset.as_str());
        let at = at.unwrap_or(causes.len());
        causes.splice(at..at, deeper);
    }
    session.out.report(&WhyResult { workload: workload.to_string(), causes });
    Ok(())
}

/// Explains one workload's waits. `edited` is what a remedy has to change: that workload, or its UnitedDeployment.
async fn causes_of(
    session: &Session,
    workload: &WorkloadObject,
    edited: &WorkloadObject,
) -> Result<Vec<WaitCause>> {
    let api = &session.api;
    let own = |reason: &str, message: &str, advice: &str, words: &[&str]| WaitCause {
        workload: workload.to_string(),
        reason: reason.into(),
        message: message.into(),
        advice: advice.into(),
        commands: vec![api.flags.kubectl(&workload.meta.namespace, words)],
        ..WaitCause::default()
    };
    if !workload.is_observed() {
        let advice = "No manager leads, or this kind's controller is off.";
        return Ok(vec![own(
            "NotObserved",
            "no controller has seen its present spec",
            advice,
            &["refit", "doctor"],
        )]);
    }
    let name = edited.to_string();
    if let Some(ready) = workload.reached_partition() {
        let advice = "The other pods keep their revision until the partition is lowered.";
        return Ok(vec![own(&ready.reason, &ready.message, advice, &["refit", "promote", &name])]);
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
        let message = "the controller reports nothing that holds it up";
        causes.push(own("InProgress", message, "", &["refit", "status", &name, "--watch"]));
    }
    Ok(causes)
}

async fn explain(adviser: &Adviser<'_>, reported: ReportedWait) -> WaitCause {
    let wait = &reported.wait;
    let (mut subjects, mut pods) = (Vec::new(), Vec::new());
    for subject in wait.subjects.iter().filter(|subject| !subject.name.is_empty()) {
        let pod = find_pod(adviser.api, adviser.workload, subject).await;
        let node =
            pod.as_ref().and_then(|pod| pod.node.as_ref()).map(ToString::to_string).unwrap_or_default();
        subjects.push(CauseSubject { name: subject.full_name(), node, detail: subject.detail.clone() });
        pods.extend(pod);
    }
    let (advice, commands) = match unready_node(adviser.api, wait, &subjects).await {
        Some(node) => (
            format!("Node {node} is not ready."),
            vec![adviser.api.flags.kubectl("", &["describe", "node", node])],
        ),
        None => adviser.advise(wait, &pods).await,
    };
    let (workload, reason) = (adviser.workload.to_string(), wait.reason.as_str().into());
    WaitCause { workload, reason, message: reported.message, subjects, advice, commands }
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
        if self.causes.is_empty() {
            let verdict = " waits for nothing: all pods are updated and available.";
            return vec![line(Tone::Bold, &self.workload).add(Tone::Good, verdict)];
        }
        let mut lines = vec![line(Tone::Bold, &self.workload).add(Tone::Plain, " is waiting.")];
        for (at, cause) in self.causes.iter().enumerate() {
            let within = if cause.workload == self.workload {
                String::new()
            } else {
                format!(" in {}", cause.workload)
            };
            let reason = line(if at == 0 { Tone::Bad } else { Tone::Busy }, &cause.reason);
            lines.extend([Line::default(), reason.add(Tone::Plain, format!("{within}: {}", cause.message))]);
            let placed =
                cause.subjects.iter().filter(|pod| !pod.node.is_empty() && !cause.commands.is_empty());
            let placed: Vec<_> = placed.map(|pod| format!("{} is on node {}", pod.name, pod.node)).collect();
            let places = (!placed.is_empty()).then(|| line(Tone::Dim, placed.join(", ")));
            let advice = (!cause.advice.is_empty()).then(|| plain(&cause.advice));
            let commands = indented(cause.commands.iter().map(|command| line(Tone::Accent, command)));
            lines.extend(indented(places.into_iter().chain(advice).chain(commands)));
        }
        lines
    }
}
