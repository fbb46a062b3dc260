//! Opens the readiness gates that Refit keeps closed, during an uninstall.
//!
//! A pod is ready only if its containers are too, so an open gate sends no traffic to a broken container. The
//! records of updates and the lifecycle states stay, and a later manager carries on from them.

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_api::inplace::Hold;
use refit_api::{Kind, Time};
use refit_cache::Pod;
use refit_feature::{Release, Uninstall};
use refit_inplace_update::{PodEdit, check_image};
use refit_runtime::{Write, now};

/// The holds on `KruisePodReady` with these user agents are Refit's. Other controllers release their own holds.
const USER_AGENTS: [&str; 2] = [Hold::OF_HOOKS, ContainerRecreateRequest::KIND];

pub(crate) struct OpenGates;

impl Release for OpenGates {
    fn release_pod<'a>(&'a self, pod: &'a Pod, uninstall: &'a Uninstall) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(write) = open_gates(pod, now()) else { return Ok(()) };
            if uninstall.is_patient() {
                let is_ending = awaits_kubelet(pod, now()) || uninstall.is_stopping_container(pod).await?;
                ensure!(!is_ending, "a container is about to stop");
            }
            uninstall.context.apply(&[write]).await
        })
    }
}

pub(crate) fn open_gates(pod: &Pod, now: Time) -> Option<Write> {
    let mut edit = PodEdit::default();
    edit.open_unset_kruise_gate(pod);
    for hold in pod.holds().iter().filter(|hold| USER_AGENTS.contains(&hold.user_agent.as_str())) {
        edit.set_hold_on_any_pod(pod, &hold.user_agent, &hold.key, false);
    }
    edit.open_in_place_gate(pod);
    (!edit.is_empty()).then(|| edit.into_write(pod, now))
}

/// Returns whether a container that still runs has been given a new image, so that the kubelet is about to stop it.
pub(crate) fn awaits_kubelet(pod: &Pod, now: Time) -> bool {
    let Some(update) = &pod.update else { return false };
    let mut changed = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    changed.any(|name| {
        pod.status_of(name).is_some_and(|status| status.running_since.is_some())
            && check_image(pod, update, name, now).is_err()
    })
}
