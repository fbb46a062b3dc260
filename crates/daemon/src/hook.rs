//! A container's preStop hook, run as the kubelet would run it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use refit_api::IntOrString;
use serde::Deserialize;

use crate::cri::{ContainerId, Runtime};
use crate::http_get::GetRequest;

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PreStopHook {
    exec: Option<Exec>,
    pub(crate) http_get: Option<HttpGet>,
    sleep: Option<Sleep>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Exec {
    command: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: i64,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HttpGet {
    host: String,
    pub(crate) port: Port,
    path: String,
    scheme: String,
    http_headers: Vec<Header>,
}

/// A port, given as a number or a name.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "IntOrString")]
pub(crate) struct Port(pub(crate) String);

impl From<IntOrString> for Port {
    fn from(port: IntOrString) -> Self {
        Port(match port {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(name) => name,
        })
    }
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Header {
    name: String,
    value: String,
}

impl PreStopHook {
    /// Runs the hook. Errors never quote the hook's output or headers, which may hold secrets.
    pub(crate) async fn run(
        &self,
        runtime: &Runtime,
        container: ContainerId<'_>,
        pod_ip: &str,
        limit: Duration,
    ) -> Result<()> {
        let run = async {
            if let Some(Exec { command }) = &self.exec {
                let code = runtime.exec(container, command, limit).await;
                let code = code.map_err(|status| anyhow::anyhow!("{}", status.message()))?;
                ensure!(code == 0, "the command exited with {code}");
            } else if let Some(request) = &self.http_get {
                request.send(pod_ip).await?;
            } else if let Some(Sleep { seconds }) = self.sleep {
                tokio::time::sleep(limit.min(Duration::from_secs(seconds.try_into()?))).await;
            } else {
                bail!("only exec, httpGet and sleep hooks can be run");
            }
            Ok(())
        };
        tokio::time::timeout(limit, run).await.context("it outlasted the grace period")?
    }
}

impl HttpGet {
    /// Sends the request. Any answer counts as success, and a redirect is not followed.
    async fn send(&self, pod_ip: &str) -> Result<()> {
        let host = if self.host.is_empty() { pod_ip } else { &self.host };
        ensure!(!host.is_empty(), "the pod has no IP");
        let port: u16 = self.port.0.parse().ok().context("the container has no port of that name")?;
        let request = GetRequest {
            host,
            port,
            is_tls: self.scheme == "HTTPS",
            path: &self.path,
            headers: self.http_headers.iter().map(|header| (&*header.name, &*header.value)).collect(),
            user_agent: "kube-lifecycle/refit",
            body_bytes: 0,
        };
        request.send().await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::ServerConfig;
    use serde_json::{Value, json};
    use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;

    use super::*;
    use crate::http_get::crypto;

    /// Answers one request with an error, and returns its head.
    async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin) -> String {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        stream.write_all(b"HTTP/1.1 500 No\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        stream.flush().await.unwrap();
        head
    }

    async fn listening(mut hook: Value) -> (HttpGet, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        hook["port"] = listener.local_addr().unwrap().port().into();
        (serde_json::from_value(hook).unwrap(), listener)
    }

    #[tokio::test]
    async fn an_http_hook_goes_to_the_pods_ip_and_any_answer_will_do() {
        let headers = json!([{"name": "Host", "value": "shop"}, {"name": "X-Why", "value": "stop"}]);
        let (hook, listener) = listening(json!({"path": "quit now\r\n?a=1", "httpHeaders": headers})).await;
        let serve = async { answer(listener.accept().await.unwrap().0).await };
        let (sent, head) = tokio::join!(hook.send("127.0.0.1"), serve);
        sent.unwrap();
        assert!(head.starts_with("GET /quit%20now%0D%0A?a=1 HTTP/1.1\r\n"), "{head}");
        assert!(head.contains("host: shop\r\n") && head.contains("x-why: stop\r\n"), "{head}");
    }

    #[tokio::test]
    async fn an_https_hook_takes_a_self_signed_certificate() {
        let (hook, listener) = listening(json!({"scheme": "HTTPS"})).await;
        let issued = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap();
        let config = ServerConfig::builder_with_provider(crypto().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![issued.cert.into()], issued.signing_key.into()).unwrap();
        let serve = async {
            let stream = listener.accept().await.unwrap().0;
            answer(TlsAcceptor::from(Arc::new(config)).accept(stream).await.unwrap()).await
        };
        let (sent, head) = tokio::join!(hook.send("127.0.0.1"), serve);
        sent.unwrap();
        assert!(head.starts_with("GET / "), "{head}");
    }
}
