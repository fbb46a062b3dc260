//! Adds the `KruisePodReady` gate to every new pod while `KruisePodReadinessGate` is on.

use refit_api::json::items;
use refit_api::{Gate, keys};
use refit_runtime::Context;
use refit_webhook::Webhooks;
use serde_json::{Value, json};

/// The hook of launch-priority is shared, so that a new pod costs one call. It leaves out static pods and the pods
/// of namespaces that the manager does not watch.
const SHARED_PATH: &str = "/mutate-pod-launch";

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    if context.gates.is_on(Gate::PodWebhook) && context.gates.is_on(Gate::KruisePodReadinessGate) {
        webhooks.amend_mutations(SHARED_PATH, add_gate);
    }
}

pub(crate) fn add_gate(pod: &mut Value) {
    let gates = items(&pod["spec"]["readinessGates"]);
    if !gates.iter().any(|gate| gate["conditionType"] == keys::KRUISE_POD_READY) {
        let gates = gates.iter().cloned().chain([json!({"conditionType": keys::KRUISE_POD_READY})]).collect();
        pod["spec"]["readinessGates"] = gates;
    }
}
