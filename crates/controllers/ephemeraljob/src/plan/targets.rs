//! Finds a job's pods, and reads how far the job has come in each.

use refit_api::WaitReason;
use refit_api::ephemeraljob::EphemeralJob;
use refit_cache::Pod;
use refit_cache::pod::{EphemeralContainer, EphemeralState, is_pull_error};
use refit_runtime::{Event, Plan};

use crate::snapshot::{Snapshot, containers_of, is_started_in};

/// The kubelet does not try an ephemeral container again once the runtime has failed to run it.
const CANNOT_RUN: &str = "RunContainerError";

/// The pods of a job. Each list has the oldest pod first.
#[derive(Default)]
pub(super) struct JobTargets<'a> {
    /// These pods have the job's containers. They stay targets, whatever their labels and `replicas` say later.
    pub(super) started: Vec<StartedPod<'a>>,
    /// These pods are yet to get the containers.
    pub(super) unstarted: Vec<&'a Pod>,
    /// These pods match, but one of the job's container names is taken in them.
    left_out: Vec<(&'a Pod, &'a str)>,
}

pub(super) struct StartedPod<'a> {
    pub(super) pod: &'a Pod,
    containers: Vec<&'a EphemeralContainer>,
}

/// How a started pod is counted.
#[derive(PartialEq)]
pub(super) enum PodOutcome {
    Waiting,
    Running,
    Succeeded,
    /// The text says which container has failed, and how.
    Failed(String),
}

impl<'a> JobTargets<'a> {
    pub(super) fn of(snapshot: &'a Snapshot<'_>, spec: &EphemeralJob) -> Self {
        let job = snapshot.job;
        let is_selected = |pod: &Pod| pod.is_active() && pod.meta.labels.matches(&spec.selector);
        let pods = snapshot.pods.iter().map(|pod| &**pod);
        let mut pods: Vec<&Pod> = pods.filter(|pod| is_started_in(job, pod) || is_selected(pod)).collect();
        pods.sort_unstable_by_key(|&pod| (pod.meta.created, &pod.meta.name));

        let mut targets = Self::default();
        for pod in pods {
            if is_started_in(job, pod) {
                targets.started.push(StartedPod { pod, containers: containers_of(job, pod).collect() });
            } else if let Some(other) =
                pod.spec.ephemeral_containers.iter().find(|it| spec.has_container(&it.name))
            {
                targets.left_out.push((pod, &*other.name));
            } else {
                targets.unstarted.push(pod);
            }
        }
        if let Some(replicas) = spec.replicas {
            targets.unstarted.truncate((replicas as usize).saturating_sub(targets.started.len()));
        }
        targets
    }

    pub(super) fn count(&self) -> usize {
        self.started.len() + self.unstarted.len()
    }

    pub(super) fn have_all_finished(&self) -> bool {
        let has_finished =
            |it: &StartedPod<'_>| matches!(it.outcome(), PodOutcome::Succeeded | PodOutcome::Failed(_));
        !self.started.is_empty() && self.unstarted.is_empty() && self.started.iter().all(has_finished)
    }

    /// Notes what the started pods wait for, or why there are no targets.
    pub(super) fn report_waits(&self, plan: &mut Plan) {
        for started in &self.started {
            if let Some((reason, detail)) = started.wait() {
                plan.wait(reason, &started.pod.meta.name, &detail);
            }
        }
        if let Some((pod, name)) = self.left_out.first() {
            let text = format!(
                "Leaving out the pods that already have a container {name}, such as {}",
                pod.meta.name
            );
            plan.events.push(Event::warning("ContainerNameTaken", text));
        }
        if self.count() == 0 {
            self.left_out
                .iter()
                .for_each(|(pod, name)| plan.wait(WaitReason::ContainerNameTaken, &pod.meta.name, name));
            plan.wait(WaitReason::NoMatchingPod, "", "");
        }
    }
}

impl StartedPod<'_> {
    pub(super) fn outcome(&self) -> PodOutcome {
        let mut states = self.containers.iter().map(|container| &container.state);
        if let Some(failure) = self.containers.iter().find_map(|container| self.failure_of(container)) {
            PodOutcome::Failed(failure)
        } else if states.clone().all(|state| *state == EphemeralState::Exited(0)) {
            PodOutcome::Succeeded
        } else if states.any(|state| *state == EphemeralState::Running) {
            PodOutcome::Running
        } else {
            PodOutcome::Waiting
        }
    }

    /// Returns whether the pod counts against `parallelism`. It does so even after one of its containers has failed,
    /// for as long as another may run.
    pub(super) fn is_busy(&self) -> bool {
        self.unfinished().next().is_some()
    }

    fn unfinished(&self) -> impl Iterator<Item = &EphemeralContainer> {
        let containers = self.containers.iter().copied();
        containers.filter(|it| it.state != EphemeralState::Exited(0) && self.failure_of(it).is_none())
    }

    fn failure_of(&self, EphemeralContainer { name, state, .. }: &EphemeralContainer) -> Option<String> {
        match state {
            EphemeralState::Exited(0) => None,
            EphemeralState::Exited(code) => Some(format!("container {name} exited with {code}")),
            EphemeralState::Waiting(Some(reason)) if &**reason == CANNOT_RUN => {
                Some(format!("container {name}: {CANNOT_RUN}"))
            }
            _ => self.pod.is_finished().then(|| format!("the pod ended before container {name} did")),
        }
    }

    /// Returns the most telling of the reasons for which the pod is still busy.
    fn wait(&self) -> Option<(WaitReason, String)> {
        let wait = |EphemeralContainer { name, image, state, .. }: &EphemeralContainer| match state {
            EphemeralState::Waiting(reason) => match reason.as_deref().unwrap_or("ContainerCreating") {
                "ContainerCreating" | "PodInitializing" => {
                    (WaitReason::PodActive, format!("container {name} has not started"))
                }
                reason if is_pull_error(reason) => (WaitReason::ImagePull, image.to_string()),
                reason => (WaitReason::ContainerFailing, format!("container {name}: {reason}")),
            },
            _ => (WaitReason::PodActive, format!("container {name} runs")),
        };
        self.unfinished().map(wait).min()
    }
}
