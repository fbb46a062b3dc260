//! Reads from a pod's status why it does not run.

use refit_api::WaitReason;
use refit_cache::Pod;
use refit_cache::pod::is_pull_error;

/// Says what is wrong with the pod, with a detail. A pod that is merely slow to start gives `None`.
pub fn trouble(pod: &Pod) -> Option<(WaitReason, String)> {
    if let Some(cause) = pod.unschedulable.as_ref().filter(|_| pod.node.is_none()) {
        return Some((WaitReason::Unschedulable, cause.to_string()));
    }
    pod.statuses.iter().find_map(|status| match status.waiting.as_deref()? {
        "ContainerCreating" | "PodInitializing" => None,
        "CreateContainerConfigError" if waits_for_its_turn(pod, &status.name) => None,
        reason if is_pull_error(reason) => {
            let image = pod.container(&status.name).map_or(&status.image, |container| &container.image);
            Some((WaitReason::ImagePull, image.to_string()))
        }
        reason => Some((WaitReason::ContainerFailing, format!("container {}: {reason}", status.name))),
    })
}

/// Whether the container waits at its launch barrier, which the kubelet reports as an error.
fn waits_for_its_turn(pod: &Pod, name: &str) -> bool {
    let Some(own) = pod.container(name).and_then(|container| container.launch_priority) else { return false };
    let mut earlier = pod.spec.containers.iter().filter(|other| other.launch_priority > Some(own));
    earlier.any(|other| !pod.status_of(&other.name).is_some_and(|status| status.ready))
}

/// Says why a pod is not ready, where [`trouble`] finds nothing wrong.
pub fn unreadiness(pod: &Pod) -> String {
    let unready = pod
        .spec
        .containers
        .iter()
        .find(|found| pod.status_of(&found.name).is_some_and(|status| !status.ready));
    match (unready, pod.holds().first()) {
        (_, Some(hold)) => format!("held by {} for {}", hold.user_agent, hold.key),
        (Some(container), None) => format!("container {}", container.name),
        (None, None) if pod.containers_ready => "a readiness gate".into(),
        (None, None) => String::new(),
    }
}
