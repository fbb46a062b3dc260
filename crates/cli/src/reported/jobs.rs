//! Reports on the kinds of job, which all say in their status what they wait for.

pub(super) mod broadcast;
pub(super) mod cron;
pub(super) mod ephemeral;

use refit_api::{Wait, WaitReason};
use serde::de::DeserializeOwned;

use super::ReportedObject;
use crate::api::ApiClient;
use crate::commands::why::{CauseSubject, Look, WaitCause};

fn status<S: Default + DeserializeOwned>(job: &ReportedObject) -> S {
    S::deserialize(&job.json["status"]).unwrap_or_default()
}

fn first_wait(waits: &[Wait]) -> String {
    waits.first().map(ToString::to_string).unwrap_or_default()
}

/// Whether only an edit, or the deletion of a failed pod, can end this wait.
fn needs_attention(wait: &Wait) -> bool {
    matches!(
        wait.reason,
        WaitReason::JobPaused | WaitReason::PausedByFailure | WaitReason::ContainerNameTaken
    )
}

/// Explains one wait. `containers` are the arguments that make `kubectl logs` show the job's containers.
fn explain(api: &ApiClient, job: &ReportedObject, wait: &Wait, containers: &[&str]) -> WaitCause {
    use WaitReason::*;
    let named = wait.subjects.iter().filter(|subject| !subject.name.is_empty());
    let subjects = named.map(|it| CauseSubject {
        name: it.name.clone(),
        node: it.node.clone(),
        detail: it.detail.clone(),
    });
    let cause = WaitCause::new(job, wait.reason.as_str(), &wait.to_string()).about(subjects.collect());
    let (cause, namespace) = (cause.advise(wait.reason.advice(), |_| None), &*job.meta.namespace);
    let pod = format!("pod/{}", wait.subjects.first().map_or("", |subject| &subject.name));
    match wait.reason {
        PausedByFailure | ContainerFailing | PodActive => {
            cause.look(api, namespace, Look::Logs, &[&[&*pod], containers].concat())
        }
        ImagePull | Unschedulable | PodTerminating | NameTaken => {
            cause.look(api, namespace, Look::Describe, &[&pod])
        }
        NoFittingNode => cause.look(api, "", Look::Get, &["nodes", "--show-labels"]),
        NoMatchingPod => cause.look(api, namespace, Look::Get, &["pods", "--show-labels"]),
        _ => cause,
    }
}
