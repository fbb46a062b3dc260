//! One probe, in the form that markers and NodePodProbes share.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Findings, IntOrString, names};

/// What is run, and how often. Exactly one of exec, httpGet and tcpSocket must be set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exec: Option<ExecHandler>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_get: Option<HttpHandler>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp_socket: Option<TcpHandler>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grpc: Option<GrpcHandler>,
    /// How long after the container's start the first run is. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_delay_seconds: Option<i64>,
    /// How long a run may take before it counts as failed. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<i64>,
    /// The time from one run to the next. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    period_seconds: Option<i64>,
    /// How many successes in a row make the state Succeeded. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    success_threshold: Option<i64>,
    /// How many failures in a row make the state Failed. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_threshold: Option<i64>,
    /// Has no effect, since these probes stop no container.
    #[serde(skip_serializing_if = "Option::is_none")]
    termination_grace_period_seconds: Option<i64>,
}

/// Runs a command in the container. Exit code 0 is a success.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExecHandler {
    /// The program and its arguments. No shell is involved.
    pub command: Vec<String>,
}

/// Sends a GET request to the pod's IP. A status from 200 to 399 is a success.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpHandler {
    /// A number, or the name of one of the container's ports.
    pub port: IntOrString,
    /// The path and query. Defaults to /.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// HTTP (the default) or HTTPS. Certificates are not verified.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scheme: String,
    /// Further headers of the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http_headers: Vec<HttpHeader>,
    /// Must not be set: a probe reaches only its own pod.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    host: String,
}

/// One header of a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct HttpHeader {
    /// The header's name.
    pub name: String,
    /// The header's value.
    pub value: String,
}

/// Connects to the pod's IP. An accepted connection is a success.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TcpHandler {
    /// A number, or the name of one of the container's ports.
    pub port: IntOrString,
    /// Must not be set: a probe reaches only its own pod.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    host: String,
}

/// Not supported. It is here so that stored objects stay valid.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
struct GrpcHandler {
    /// Unused.
    port: i64,
    /// Unused.
    #[serde(default)]
    service: String,
}

fn at_least_one(given: Option<i64>) -> u32 {
    given.unwrap_or(1).clamp(1, i32::MAX.into()).try_into().unwrap_or(1)
}

impl ProbeSpec {
    /// Returns how many seconds after the container's start the first run is.
    pub fn initial_delay_seconds(&self) -> u32 {
        at_least_one(self.initial_delay_seconds)
    }

    /// Returns how long one run may take.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(at_least_one(self.timeout_seconds).into())
    }

    /// Returns the time from one run to the next.
    pub fn period(&self) -> Duration {
        Duration::from_secs(at_least_one(self.period_seconds).into())
    }

    /// Returns how many successes, or failures, in a row change the state.
    pub fn threshold(&self, of_success: bool) -> u32 {
        at_least_one(if of_success { self.success_threshold } else { self.failure_threshold })
    }

    /// Returns the port of a probe that uses the network.
    pub fn port_mut(&mut self) -> Option<&mut IntOrString> {
        self.http_get
            .as_mut()
            .map(|http| &mut http.port)
            .or(self.tcp_socket.as_mut().map(|tcp| &mut tcp.port))
    }

    /// Reports and removes what is never acted on, and fills in the defaults of a request.
    pub(super) fn remove_unsupported(&mut self, path: &str, findings: &mut Findings) {
        if self.grpc.take().is_some() {
            findings.error(format_args!("{path}.grpc"), "is not supported; use exec, httpGet or tcpSocket");
        }
        if self.termination_grace_period_seconds.is_some() {
            let field = format!("{path}.terminationGracePeriodSeconds");
            findings.warn(field, "has no effect, since these probes stop no container");
        }
        let http = self.http_get.iter_mut().map(|http| ("httpGet", &mut http.host));
        for (handler, host) in http.chain(self.tcp_socket.iter_mut().map(|tcp| ("tcpSocket", &mut tcp.host)))
        {
            if !std::mem::take(host).is_empty() {
                let field = format!("{path}.{handler}.host");
                findings.error(field, "must not be set: a probe reaches only its own pod");
            }
        }
        if let Some(http) = &mut self.http_get {
            for (field, default) in [(&mut http.path, "/"), (&mut http.scheme, "HTTP")] {
                if field.is_empty() {
                    *field = default.into();
                }
            }
        }
    }

    /// Reports the faults with which the probe cannot be run.
    pub(super) fn validate(&self, path: &str, findings: &mut Findings) {
        let handlers = [self.exec.is_some(), self.http_get.is_some(), self.tcp_socket.is_some()];
        if handlers.into_iter().filter(|is_set| *is_set).count() != 1 {
            findings.error(path, "must have exactly one of exec, httpGet and tcpSocket");
        }
        if self.exec.as_ref().is_some_and(|exec| exec.command.is_empty()) {
            findings.error(format_args!("{path}.exec.command"), "must not be empty");
        }
        if let Some(http) = &self.http_get {
            http.validate(&format!("{path}.httpGet"), findings);
        }
        if let Some(tcp) = &self.tcp_socket {
            check_port(&format!("{path}.tcpSocket.port"), &tcp.port, findings);
        }
        for (field, number) in [
            ("initialDelaySeconds", self.initial_delay_seconds),
            ("timeoutSeconds", self.timeout_seconds),
            ("periodSeconds", self.period_seconds),
            ("successThreshold", self.success_threshold),
            ("failureThreshold", self.failure_threshold),
        ] {
            findings.count(format_args!("{path}.{field}"), number);
        }
    }
}

impl HttpHandler {
    fn validate(&self, path: &str, findings: &mut Findings) {
        check_port(&format!("{path}.port"), &self.port, findings);
        findings.choice(format_args!("{path}.scheme"), Some(&self.scheme), &[("HTTP", ()), ("HTTPS", ())]);
        let before_query = self.path.split('?').next().unwrap_or_default();
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        if self.path.contains(char::is_control)
            || (before_query.contains("://") && !before_query.starts_with('/'))
            || !before_query.split('%').skip(1).all(is_escape)
        {
            findings.error(format_args!("{path}.path"), "must be a path such as /healthz?full=1");
        }
        for (index, HttpHeader { name, value }) in self.http_headers.iter().enumerate() {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
                let field = format!("{path}.httpHeaders[{index}].name");
                findings.error(field, "must consist of letters, digits and '-'");
            }
            if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
                let field = format!("{path}.httpHeaders[{index}].value");
                findings.error(field, "must not contain control characters");
            }
        }
    }
}

fn check_port(path: &str, port: &IntOrString, findings: &mut Findings) {
    let is_valid = match port {
        IntOrString::Int(number) => (1..=65535).contains(number),
        IntOrString::String(name) => {
            names::is_dns_label(name)
                && name.len() <= 15
                && !name.contains("--")
                && name.contains(|c: char| c.is_ascii_lowercase())
        }
    };
    if !is_valid {
        findings.error(path, "must be a number from 1 to 65535, or the name of a port");
    }
}
