//! Gives launch barriers, and on request the `KruisePodReady` gate, to pods that Refit does not create.

use refit_api::{FieldError, Findings, Gate, keys};
use refit_rollout::barriers;
use refit_runtime::Context;
use refit_webhook::pods::{PodHook, PodOperation};
use refit_webhook::{Verdict, Webhooks};
use serde_json::{Value, json};

use crate::items;

const PATH: &str = "/mutate-pod-launch";
/// On the API server's copy of a static pod, which the kubelet runs from a file whatever that copy says.
const MIRROR: &str = "kubernetes.io/config.mirror";

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    if !context.gates.is_on(Gate::PodWebhook) {
        return;
    }
    let (adds_gate, cache) = (context.gates.is_on(Gate::KruisePodReadinessGate), context.cache.clone());
    webhooks.mount([PATH], move |request| {
        // Nothing would open the barriers or the gate of a pod that is not watched.
        let is_served = cache.watches(&request.namespace);
        std::future::ready(Ok(if is_served { admit(&request.object, adds_gate) } else { Verdict::Allow }))
    });
    let hook = PodHook::new("mpod-launch.kb.io", PATH, PodOperation::Create);
    webhooks.add_pod_hook(
        context,
        if adds_gate { hook } else { hook.only_if("asks-for-order", &asks_for_order()) },
    );
}

/// In CEL. Refit's workloads have given their pods barriers already.
fn asks_for_order() -> String {
    let has_variable =
        |name: &str| format!("has(c.env) && c.env.exists(e, has(e.name) && e.name == '{name}')");
    format!(
        "has(object.spec.containers) && object.spec.containers != null && size(object.spec.containers) > 1 \
         && (has(object.metadata.annotations) && '{annotation}' in object.metadata.annotations \
         || object.spec.containers.exists(c, {priority})) \
         && !(has(object.metadata.ownerReferences) \
         && object.metadata.ownerReferences.exists(o, o.apiVersion.startsWith('apps.kruise.io/')) \
         && object.spec.containers.all(c, {barrier}))",
        annotation = keys::LAUNCH_PRIORITY,
        priority = has_variable(keys::PRIORITY_ENV),
        barrier = has_variable(keys::BARRIER_ENV),
    )
}

fn admit(pod: &Value, adds_gate: bool) -> Verdict {
    let metadata = &pod["metadata"];
    if !pod["spec"].is_object() || !metadata.is_object() || metadata["annotations"].get(MIRROR).is_some() {
        return Verdict::Allow;
    }
    let mut pod = pod.clone();
    if let Err(error) = add_barriers(&mut pod) {
        return Verdict::Judged(Findings { errors: vec![error], warnings: Vec::new() });
    }
    let gates = items(&pod["spec"]["readinessGates"]);
    if adds_gate && !gates.iter().any(|gate| gate["conditionType"] == keys::KRUISE_POD_READY) {
        let gates = gates.iter().cloned().chain([json!({"conditionType": keys::KRUISE_POD_READY})]).collect();
        pod["spec"]["readinessGates"] = gates;
    }
    Verdict::Mutate(pod)
}

/// The barrier is named after the pod, so a pod with only a `generateName` is named here.
fn add_barriers(pod: &mut Value) -> Result<(), FieldError> {
    let text = |field: &str| pod["metadata"][field].as_str().filter(|text| !text.is_empty());
    let name = text("name").map(str::to_owned).or_else(|| text("generateName").map(generate_name));
    let (Some(name), Some(_)) = (name, barriers::priorities(pod)?) else { return Ok(()) };
    pod["metadata"]["name"] = name.as_str().into();
    barriers::add(pod, &name)
}

/// As the API server would.
fn generate_name(prefix: &str) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())]));
    prefix.chars().take(58).chain(suffix).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(annotations: Value) -> Value {
        json!({
            "metadata": {"generateName": "web-", "annotations": annotations},
            "spec": {"containers": [{"name": "proxy"}, {"name": "app"}]},
        })
    }

    fn admitted(pod: &Value, adds_gate: bool) -> Value {
        match admit(pod, adds_gate) {
            Verdict::Mutate(pod) => pod,
            Verdict::Allow => pod.clone(),
            refusal => panic!("{refusal:?}"),
        }
    }

    #[test]
    fn an_ordered_pod_is_named_so_that_its_barrier_can_be() {
        let pod = admitted(&pod(json!({keys::LAUNCH_PRIORITY: "Ordered"})), false);
        let name = pod["metadata"]["name"].as_str().unwrap();
        assert!(name.starts_with("web-") && name.len() == 9, "{name}");
        let source = &pod["spec"]["containers"][1]["env"][0]["valueFrom"]["configMapKeyRef"];
        assert_eq!(*source, json!({"name": format!("{name}-barrier"), "key": "p_-1"}));
    }

    #[test]
    fn other_pods_and_static_ones_stay_as_they_are() {
        assert_eq!(admitted(&pod(json!({})), false), pod(json!({})));
        let mirror = pod(json!({keys::LAUNCH_PRIORITY: "Ordered", MIRROR: "hash"}));
        assert_eq!(admitted(&mirror, true), mirror);
    }

    #[test]
    fn the_readiness_gate_is_added_once() {
        let pod = admitted(&admitted(&pod(json!({})), true), true);
        assert_eq!(pod["spec"]["readinessGates"], json!([{"conditionType": "KruisePodReady"}]));
    }
}
