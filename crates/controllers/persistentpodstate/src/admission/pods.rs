//! Gives a new pod the placement in its record.

use std::sync::Arc;

use anyhow::Result;
use refit_api::TargetRef;
use refit_api::json::items;
use refit_api::persistentpodstate::PersistentPodState;
use refit_cache::{Owner, Store, Text, View};
use refit_runtime::Context;
use refit_webhook::pods::{Cover, PodHook, PodOperation, list_live};
use refit_webhook::{Request, Verdict, Webhooks};
use serde::Deserialize;

use crate::metrics;
use crate::pin::pin;
use crate::snapshot::{StateObject, in_force};

const PATH: &str = "/mutate-pod-persistentpodstate";
/// This hook fails closed, because a pod that starts on another node may lose its data.
const REQUIRED_HOOK: &str = "mpod-persistentpodstate.kb.io";
/// This hook fails open. It gets the pods of the objects that have only preferences.
const PREFERRED_HOOK: &str = "mpod-persistentpodstate-preferred.kb.io";
/// The record is applied after a WorkloadSpread's patch, which could otherwise replace it.
const ORDER: u8 = 5;

struct PodStateAdmission {
    context: Context,
    states: Store<StateObject>,
}

/// Mounts the handler, and returns the hooks that lead to it.
pub(crate) fn mount(context: &Context, webhooks: &mut Webhooks) -> Vec<PodHook> {
    let admission = Arc::new(PodStateAdmission { context: context.clone(), states: context.cache.store() });
    webhooks.mount([PATH], move |request| admission.clone().admit(request));
    let hook = |name| PodHook::new(name, PATH, PodOperation::Create).with_order(ORDER);
    vec![hook(REQUIRED_HOOK), hook(PREFERRED_HOOK).ignoring_failure()]
}

pub(crate) fn covers(namespace: &str, state: &PersistentPodState, hook: &PodHook) -> Vec<Cover> {
    let own_hook = if state.required.is_empty() { PREFERRED_HOOK } else { REQUIRED_HOOK };
    let cover = Cover::namespace(namespace).controlled_by(&state.target.kind, &state.target.name);
    Vec::from_iter((hook.name() == own_hook).then_some(cover))
}

impl PodStateAdmission {
    async fn admit(self: Arc<Self>, request: Arc<Request>) -> Result<Verdict> {
        let metadata = &request.object["metadata"];
        let mut owners =
            items(&metadata["ownerReferences"]).iter().filter_map(|it| Owner::deserialize(it).ok());
        // A pod whose name is yet to be generated has no record.
        let name = metadata["name"].as_str().filter(|name| !name.is_empty());
        let Some((name, controller)) = name.zip(owners.find(|owner| owner.controller)) else {
            return Ok(Verdict::Allow);
        };
        let Some(state) = self.state_of(&request.namespace.as_str().into(), &controller).await? else {
            return Ok(Verdict::Allow);
        };
        let (Ok(spec), Some(record)) = (&state.spec, state.status.pod_states.get(name)) else {
            return Ok(Verdict::Allow);
        };
        let mut pod = request.object.clone();
        pin(&mut pod, &state.meta.name, spec, record);
        if pod != request.object && !request.dry_run {
            metrics::count_pinned_pod();
        }
        Ok(Verdict::Mutate(pod))
    }

    /// Reads the controller's PersistentPodState live, since this replica's cache may lack the latest record.
    async fn state_of(&self, namespace: &Text, controller: &Owner) -> Result<Option<Arc<StateObject>>> {
        let is_it =
            |target: &TargetRef| target.is(&controller.api_version, &controller.kind, &controller.name);
        let cached = || in_force(&self.states.in_namespace(namespace), is_it).cloned();
        if let Some(known) = cached() {
            let refreshed = self.context.cache.refresh(&StateObject::RESOURCE, &known.meta.key()).await;
            // A preference is no reason to refuse a pod.
            if known.spec.as_ref().is_ok_and(|spec| !spec.required.is_empty()) {
                refreshed?;
            }
            if let Some(state) = cached() {
                return Ok(Some(state));
            }
        }
        Ok(in_force(&list_live(&self.context, namespace).await?, is_it).cloned())
    }
}
