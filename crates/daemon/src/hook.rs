//! A container's preStop hook, run as the kubelet would run it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::header::{ACCEPT, HOST, USER_AGENT};
use http::{HeaderName, HeaderValue, Request};
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use refit_api::IntOrString;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::cri::{ContainerId, Runtime};

const NOT_IN_A_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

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
        let request = self.request(host, port)?;
        let stream = TcpStream::connect((host, port)).await.context("cannot connect")?;
        if self.scheme != "HTTPS" {
            return exchange(stream, request).await;
        }
        let config = ClientConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate))
            .with_no_client_auth();
        let handshake = TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into()?, stream);
        exchange(handshake.await.context("the TLS handshake failed")?, request).await
    }

    fn request(&self, host: &str, port: u16) -> Result<Request<Empty<Bytes>>> {
        let path = utf8_percent_encode(self.path.strip_prefix('/').unwrap_or(&self.path), NOT_IN_A_URL);
        let mut request = Request::get(format!("/{path}")).body(Empty::new()).context("the path is bad")?;
        let headers = request.headers_mut();
        for Header { name, value } in &self.http_headers {
            headers.append(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        }
        let authority =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        for (name, default) in [(HOST, &*authority), (USER_AGENT, "kube-lifecycle/refit"), (ACCEPT, "*/*")] {
            headers.entry(name).or_insert(default.try_into()?);
        }
        Ok(request)
    }
}

#[allow(deprecated, reason = "it is the provider that the API client links")]
fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<Empty<Bytes>>) -> Result<()> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // Dropping the sender and the response closes the connection.
    let send = async move { sender.send_request(request).await.map(drop) };
    tokio::join!(send, connection).0.context("no answer")
}

/// Accepts any certificate, as the kubelet's hooks and probes do, since no certificate names a pod's IP.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rustls::ServerConfig;
    use serde_json::{Value, json};
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;

    use super::*;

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
