//! The spec as it is stored. Doc comments here become the descriptions in the CRD.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::IntOrString;
use crate::wire::Int32;

/// Which containers to restart, and how. It cannot be changed.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["podName", "containers"]))]
pub(super) struct Spec {
    /// A pod in the request's namespace.
    pub(super) pod_name: Option<String>,
    /// The containers to restart, in the order in which they are stopped.
    pub(super) containers: Option<Vec<Container>>,
    pub(super) strategy: Option<Strategy>,
    /// The request is given up this long after its creation. At least 3.
    pub(super) active_deadline_seconds: Option<i64>,
    /// The request is deleted this long after it has completed.
    pub(super) ttl_seconds_after_finished: Option<Int32>,
}

/// How the containers are restarted.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Strategy {
    /// Fail (the default) gives up when a container cannot be stopped. Ignore goes on with the next.
    pub(super) failure_policy: Option<String>,
    /// Waits for each container to be ready again before it stops the next.
    pub(super) ordered_recreate: Option<bool>,
    /// Also stops a container that has restarted by itself since the request was made.
    pub(super) force_recreate: Option<bool>,
    /// How long the preStop hook and the container together may take to end. Defaults to the pod's.
    pub(super) termination_grace_period_seconds: Option<i64>,
    /// How long the pod is out of its Services before the first stop. Defaults to 1, or to 0 for a pod that has
    /// neither the KruisePodReady nor the InPlaceUpdateReady readiness gate, and so stays in them.
    pub(super) unready_grace_period_seconds: Option<i64>,
    /// How long a new container must have run before it counts as a success.
    pub(super) min_started_seconds: Option<Int32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    /// A container of the pod, or an init container with restartPolicy Always.
    pub(super) name: String,
    pub(super) status_context: Option<StatusContext>,
    #[expect(dead_code, reason = "the daemon reads the pod's own hook")]
    pre_stop: Option<Hook>,
    /// The container's ports, copied from the pod for an httpGet hook. Leave it out.
    #[expect(dead_code, reason = "the daemon reads the pod's own ports")]
    ports: Option<Vec<Port>>,
}

/// The container as it was when the request was made. Leave it out.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct StatusContext {
    /// Its ID in the container runtime.
    #[serde(rename = "containerID")]
    pub(super) container_id: String,
    /// How often it had restarted.
    pub(super) restart_count: Int32,
}

/// The container's preStop hook, copied from the pod. Leave it out.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the daemon reads the pod's own hook")]
struct Hook {
    exec: Option<Exec>,
    http_get: Option<HttpGet>,
    tcp_socket: Option<TcpSocket>,
}

/// Runs a command in the container.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the daemon reads the pod's own hook")]
struct Exec {
    /// The program and its arguments.
    command: Option<Vec<String>>,
}

/// Sends an HTTP request.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the daemon reads the pod's own hook")]
struct HttpGet {
    /// Defaults to the pod's IP.
    host: Option<String>,
    /// A number, or the name of one of the container's ports.
    port: IntOrString,
    /// The path and query.
    path: Option<String>,
    /// HTTP or HTTPS.
    scheme: Option<String>,
    /// Further headers.
    http_headers: Option<Vec<Header>>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the daemon reads the pod's own hook")]
struct Header {
    /// The header's name.
    name: String,
    /// Its value.
    value: String,
}

/// Kubernetes accepts this kind of hook, but it always fails.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the daemon reads the pod's own hook")]
struct TcpSocket {
    /// Defaults to the pod's IP.
    host: Option<String>,
    /// A number, or the name of one of the container's ports.
    port: IntOrString,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the daemon reads the pod's own ports")]
struct Port {
    /// What a hook may call the port.
    name: Option<String>,
    /// The port on the pod's IP.
    container_port: Int32,
    /// The port on the node.
    host_port: Option<Int32>,
    /// The node's address that hostPort is bound to.
    #[serde(rename = "hostIP")]
    host_ip: Option<String>,
    /// TCP, UDP or SCTP.
    protocol: Option<String>,
}
