//! Keeps markers and NodePodProbes from lending anyone the rights of the manager or the daemon.

pub(crate) mod serverless;

use refit_api::json::items;
use refit_api::podprobe::{NodePodProbe, PodProbeMarker};
use refit_api::{Findings, Gate, Kind};
use refit_feature::rights::role;
use refit_runtime::Context;
use refit_webhook::{Access, AdmissionPhase, Author, Checks, Entry, Request, Verdict, Webhooks};
use serde_json::{Value, json};

const NODE_PATH: &str = "/validate-apps-kruise-io-nodepodprobe";

pub(crate) fn register_markers(context: &Context, webhooks: &mut Webhooks) {
    let checks = ProbeAuthorChecks(context.clone());
    if context.gates.is_on(Gate::EnablePodProbeMarkerOnServerless) {
        let hook = serverless::mount(context, webhooks);
        webhooks.add_kind_with_pods::<PodProbeMarker>(context, checks, vec![hook], serverless::covers);
    } else {
        webhooks.add_kind::<PodProbeMarker>(checks);
    }
}

struct ProbeAuthorChecks(Context);

impl Checks for ProbeAuthorChecks {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        if !request.changes("/spec") {
            return Ok(Findings::default());
        }
        let needs = rights_for(&request.object, &request.namespace);
        Author::of(&self.0.client, request).require("spec.probes", &needs).await
    }
}

/// Returns what someone would need in order to do by hand what the marker does.
pub(crate) fn rights_for<'a>(marker: &Value, namespace: &'a str) -> Vec<Access<'a>> {
    let probes = items(&marker["spec"]["probes"]);
    let uses = |handler: &str| probes.iter().any(|probe| !probe["probe"][handler].is_null());
    let rights = [
        ("patch", "pods", true),
        ("create", "pods/exec", uses("exec")),
        ("get", "pods/proxy", uses("httpGet") || uses("tcpSocket")),
    ];
    let needed = rights.into_iter().filter(|(_, _, is_needed)| *is_needed);
    needed
        .map(|(verb, resource, _)| Access { verb, group: "", resource, namespace: Some(namespace) })
        .collect()
}

/// This guard stands whatever the gate, or a spec could be planted that a daemon runs once the gate is turned on.
pub(crate) fn guard_node_specs(context: &Context, webhooks: &mut Webhooks) {
    let manager = format!("system:serviceaccount:{}:{}", context.settings.namespace, role::MANAGER);
    let entry = Entry::new(AdmissionPhase::Validating, "vnodepodprobe.kb.io", NODE_PATH);
    let mut entry =
        entry.on(&["CREATE", "UPDATE"], NodePodProbe::GROUP, NodePodProbe::VERSIONS, NodePodProbe::PLURAL);
    let expression = format!("request.userInfo.username != {}", json!(manager));
    entry
        .match_conditions
        .extend(serde_json::from_value(json!({"name": "others", "expression": expression})).ok());
    webhooks.add_entry(entry);
    webhooks.mount([NODE_PATH], move |request| std::future::ready(Ok(judge_node_spec(&request, &manager))));
}

pub(crate) fn judge_node_spec(request: &Request, manager: &str) -> Verdict {
    if request.username() == manager || !request.changes("/spec/podProbes") {
        return Verdict::Allow;
    }
    let message = "only the manager writes spec.podProbes, since they run in any container of the node; \
        create a PodProbeMarker instead";
    Verdict::Refuse { code: 403, reason: "Forbidden", message: message.into() }
}
