//! Gives launch barriers to pods that Refit does not create.

use refit_api::{FieldError, Findings, Gate, keys, names};
use refit_pods::barriers;
use refit_runtime::Context;
use refit_webhook::pods::{PodHook, PodOperation};
use refit_webhook::{Verdict, Webhooks};
use serde_json::Value;

const PATH: &str = "/mutate-pod-launch";
/// This annotation marks the API server's copy of a static pod. The kubelet runs that pod from a file, whatever the
/// copy says.
const MIRROR: &str = "kubernetes.io/config.mirror";

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    if !context.gates.is_on(Gate::PodWebhook) {
        return;
    }
    let cache = context.cache.clone();
    webhooks.mount([PATH], move |request| {
        // Nothing would open the barriers or the gate of a pod that is not watched.
        let is_served = cache.watches(&request.namespace);
        std::future::ready(Ok(if is_served { admit(&request.object) } else { Verdict::Allow }))
    });
    // The barriers must include the sidecars, so this hook is called after the hook that injects them.
    let hook = PodHook::new("mpod-launch.kb.io", PATH, PodOperation::Create).with_order(20);
    // The feature pod-readiness shares this hook, and needs to see every pod while this gate is on.
    let needs_all_pods = context.gates.is_on(Gate::KruisePodReadinessGate);
    webhooks.add_pod_hook(
        context,
        if needs_all_pods { hook } else { hook.only_if("asks-for-order", &asks_for_order()) },
    );
}

/// Returns a CEL expression that holds for a pod that asks for an order and has no barriers from a Refit workload.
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

fn admit(pod: &Value) -> Verdict {
    let metadata = &pod["metadata"];
    if !pod["spec"].is_object() || !metadata.is_object() || metadata["annotations"].get(MIRROR).is_some() {
        return Verdict::Allow;
    }
    let mut pod = pod.clone();
    if let Err(error) = add_barriers(&mut pod) {
        return Verdict::Judged(Findings { errors: vec![error], warnings: Vec::new() });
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

/// Makes a name as the API server does, which shortens the prefix so that the name has at most 63 characters.
fn generate_name(prefix: &str) -> String {
    let prefix: String = prefix.chars().take(63 - names::SUFFIX_LENGTH).collect();
    prefix + &names::suffix(|size| fastrand::usize(..size))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(annotations: Value) -> Value {
        json!({
            "metadata": {"generateName": "web-", "annotations": annotations},
            "spec": {"containers": [{"name": "proxy"}, {"name": "app"}]},
        })
    }

    fn admitted(pod: &Value) -> Value {
        match admit(pod) {
            Verdict::Mutate(pod) => pod,
            Verdict::Allow => pod.clone(),
            refusal => panic!("{refusal:?}"),
        }
    }

    #[test]
    fn an_ordered_pod_is_named_so_that_its_barrier_can_be() {
        let pod = admitted(&pod(json!({keys::LAUNCH_PRIORITY: "Ordered"})));
        let name = pod["metadata"]["name"].as_str().unwrap();
        assert!(name.starts_with("web-") && name.len() == 9, "{name}");
        let source = &pod["spec"]["containers"][1]["env"][0]["valueFrom"]["configMapKeyRef"];
        assert_eq!(*source, json!({"name": format!("{name}-barrier"), "key": "p_-1"}));
    }

    #[test]
    fn other_pods_and_static_ones_stay_as_they_are() {
        assert_eq!(admitted(&pod(json!({}))), pod(json!({})));
        let mirror = pod(json!({keys::LAUNCH_PRIORITY: "Ordered", MIRROR: "hash"}));
        assert_eq!(admitted(&mirror), mirror);
        assert_eq!(admit(&mirror), Verdict::Allow, "no other feature amends a static pod");
    }
}
