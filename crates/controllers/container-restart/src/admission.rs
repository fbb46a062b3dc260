//! Records in a new request the pod's current UID, node and container IDs.

use anyhow::Result;
use refit_api::containerrecreaterequest::{
    ACTIVE, DEFAULT_UNREADY_GRACE, NO_READINESS_GATE, NODE_NAME, POD_UID, SNAPSHOT, UNREADY_ACQUIRED,
};
use refit_api::json::{each, fill, items};
use refit_api::{Findings, keys, names};
use refit_cache::{Node, Pod, View};
use refit_runtime::Context;
use refit_webhook::{AdmissionOperation, Checks, Request};
use serde_json::{Value, json};

use crate::snapshot::{container_of, read_live, status_of};

const POD_NAME: &str = "spec.podName";
const FILLED_IN: [&str; 3] = ["statusContext", "preStop", "ports"];
const VIRTUAL: &str = "virtual-kubelet";

pub(crate) struct AgainstPod(pub(crate) Context);

/// A request's pod and node. `Null` stands for an object that does not exist.
#[derive(Default)]
pub(crate) struct PodAndNode {
    pub(crate) pod: Value,
    pub(crate) node: Value,
}

impl AgainstPod {
    async fn read(&self, request: &Request) -> Result<PodAndNode> {
        let mut found = PodAndNode::default();
        if let Some(name) =
            request.object["spec"]["podName"].as_str().filter(|it| names::is_dns_subdomain(it))
        {
            found.pod =
                read_live(&self.0, Pod::RESOURCE, &request.namespace, name).await?.unwrap_or_default();
        }
        if let Some(name) = found.pod["spec"]["nodeName"].as_str() {
            found.node = read_live(&self.0, Node::RESOURCE, "", name).await?.unwrap_or_default();
        }
        Ok(found)
    }
}

/// Only validation can refuse, but only mutation sees what the user wrote. So mutation leaves a faulty request
/// as it is, without the label [`POD_UID`], and validation then names the faults.
impl Checks for AgainstPod {
    async fn mutate(&self, request: &Request, object: &mut Value) -> Result<()> {
        if request.operation == AdmissionOperation::Create {
            self.read(request).await?.bind(object);
        } else if let Some(old) = &request.old_object {
            keep_filled_in(object, old);
        }
        Ok(())
    }

    async fn validate(&self, request: &Request) -> Result<Findings> {
        match request.operation {
            AdmissionOperation::Create => Ok(self.read(request).await?.judge(&request.object)),
            _ => Ok(Findings::default()),
        }
    }
}

/// Applying a manifest again replaces the whole list of containers. Without what was copied from the pod, that would
/// count as a change to the spec, and fail the deploy.
fn keep_filled_in(request: &mut Value, old: &Value) {
    each(request, "spec.containers", &mut |listed| {
        let before = items(&old["spec"]["containers"]).iter().find(|it| it["name"] == listed["name"]);
        for field in FILLED_IN {
            if let Some(value) = before.and_then(|before| before.get(field)) {
                fill(listed, field, value.clone());
            }
        }
    });
}

impl PodAndNode {
    pub(crate) fn bind(&self, request: &mut Value) {
        let stale =
            [("labels", &[POD_UID][..]), ("annotations", &[SNAPSHOT, UNREADY_ACQUIRED, NO_READINESS_GATE])];
        for (map, keys) in stale {
            if let Some(Value::Object(entries)) = request.pointer_mut(&format!("/metadata/{map}")) {
                entries.retain(|key, _| !keys.contains(&key.as_str()));
            }
        }
        // The schema is enforced only after mutation, and its faults are then the API server's to name.
        let is_map = |value: &Value| value.is_object() || value.is_null();
        let is_well_formed = is_map(&request["spec"]["strategy"]) && request["spec"]["containers"].is_array();
        if !is_well_formed || !self.faults(request).errors.is_empty() {
            return;
        }
        let labels = &mut request["metadata"]["labels"];
        labels[POD_UID] = self.pod["metadata"]["uid"].clone();
        labels[NODE_NAME] = self.pod["spec"]["nodeName"].clone();
        labels[ACTIVE] = "true".into();
        if self.node["metadata"]["labels"]["type"] == VIRTUAL {
            labels["type"] = VIRTUAL.into();
        }
        let grace = &mut request["spec"]["strategy"]["terminationGracePeriodSeconds"];
        if grace.is_null() {
            *grace = self.pod["spec"]["terminationGracePeriodSeconds"].clone();
        }
        // With this field set, even to 0, a daemon that has not been upgraded yet waits for the go-ahead too.
        let unready = &mut request["spec"]["strategy"]["unreadyGracePeriodSeconds"];
        if unready.is_null() {
            *unready = if self.has_readiness_gate() { DEFAULT_UNREADY_GRACE } else { 0 }.into();
        }
        request["spec"]["containers"].as_array_mut().into_iter().flatten().for_each(|it| self.describe(it));
    }

    fn describe(&self, listed: &mut Value) {
        let name = listed["name"].as_str().unwrap_or_default();
        let (Some(container), Some(status)) = (container_of(&self.pod, name), status_of(&self.pod, name))
        else {
            return;
        };
        listed["statusContext"] =
            json!({"containerID": status["containerID"], "restartCount": status["restartCount"]});
        for kind in ["exec", "httpGet", "tcpSocket"] {
            if let Some(hook) = container["lifecycle"]["preStop"].get(kind) {
                listed["preStop"][kind] = hook.clone();
            }
        }
        if let Some(ports) = container.get("ports").filter(|_| listed["preStop"].get("httpGet").is_some()) {
            listed["ports"] = ports.clone();
        }
    }

    pub(crate) fn judge(&self, request: &Value) -> Findings {
        if request["metadata"]["labels"].get(POD_UID).is_some() {
            return self.warnings(request);
        }
        let mut findings = self.faults(request);
        if findings.errors.is_empty() {
            findings.error(POD_NAME, "the pod changed while the request was being checked; try again");
        }
        findings
    }

    fn faults(&self, request: &Value) -> Findings {
        let mut findings = Findings::default();
        if let Some(fault) = self.fault_of_pod() {
            findings.error(POD_NAME, fault);
            return findings;
        }
        for (at, listed) in items(&request["spec"]["containers"]).iter().enumerate() {
            let path = |field: &str| format!("spec.containers[{at}].{field}");
            for field in FILLED_IN.into_iter().filter(|field| !listed[field].is_null()) {
                findings.error(path(field), "is copied from the pod; leave it out");
            }
            let name = listed["name"].as_str().unwrap_or_default();
            let id = status_of(&self.pod, name).and_then(|status| status["containerID"].as_str());
            if container_of(&self.pod, name).is_none() {
                findings.error(path("name"), format_args!("the pod has no container or sidecar {name:?}"));
            } else if id.is_none_or(str::is_empty) {
                findings.error(path("name"), format_args!("container {name:?} has not started yet"));
            }
        }
        findings
    }

    fn fault_of_pod(&self) -> Option<&'static str> {
        let (pod, node) = (&self.pod, self.pod["spec"]["nodeName"].as_str());
        let is_ending = !pod["metadata"]["deletionTimestamp"].is_null()
            || matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let ends_sidecars =
            items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "SidecarTerminated");
        Some(match node {
            _ if pod.is_null() => "there is no such pod in this namespace",
            _ if is_ending && !ends_sidecars => "the pod has finished or is being deleted",
            None => "the pod has not been scheduled yet",
            Some(_) if self.node.is_null() => "the pod's node does not exist",
            Some(node) if !names::is_label_value(node) => {
                "the name of the pod's node is too long for a label"
            }
            Some(_) => return None,
        })
    }

    fn warnings(&self, request: &Value) -> Findings {
        let (mut findings, spec) = (Findings::default(), &self.pod["spec"]);
        for (at, listed) in items(&request["spec"]["containers"]).iter().enumerate() {
            let container = container_of(&self.pod, listed["name"].as_str().unwrap_or_default());
            let policy = container.map(|it| it.get("restartPolicy").unwrap_or(&spec["restartPolicy"]));
            if let Some(policy @ ("Never" | "OnFailure")) = policy.and_then(Value::as_str) {
                let text = format!("with restartPolicy {policy}, the container may not start again");
                findings.warn(format_args!("spec.containers[{at}]"), text);
            }
        }
        if !self.has_readiness_gate() {
            let text = "the pod has no KruisePodReady readiness gate, so it stays in its Services while it restarts, \
                        and may lose requests; list that gate in the pod's spec.readinessGates";
            findings.warn(POD_NAME, text);
        }
        findings
    }

    fn has_readiness_gate(&self) -> bool {
        let mut gates = items(&self.pod["spec"]["readinessGates"]).iter().map(|gate| &gate["conditionType"]);
        gates.any(|gate| gate == keys::KRUISE_POD_READY || gate == keys::IN_PLACE_UPDATE_READY)
    }
}
