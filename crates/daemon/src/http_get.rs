//! One GET request to a pod, sent as the kubelet sends those of hooks and probes.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::{HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const NOT_IN_A_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// This bounds the head of a reply, and the memory that a request takes.
const BUFFER_BYTES: usize = 64 * 1024;

pub(crate) struct GetRequest<'a> {
    pub(crate) host: &'a str,
    pub(crate) port: u16,
    pub(crate) is_tls: bool,
    pub(crate) path: &'a str,
    pub(crate) headers: Vec<(&'a str, &'a str)>,
    pub(crate) user_agent: &'static str,
    /// The reply's body is read only until this many bytes have come.
    pub(crate) body_bytes: usize,
}

pub(crate) struct GetReply {
    pub(crate) status: StatusCode,
    pub(crate) location: Option<String>,
    pub(crate) body: Vec<u8>,
}

impl GetRequest<'_> {
    /// Sends the request on a connection of its own, without a proxy. A redirect is not followed.
    pub(crate) async fn send(&self) -> Result<GetReply> {
        let request = self.request()?;
        let stream = TcpStream::connect((self.host, self.port)).await.context("cannot connect")?;
        if !self.is_tls {
            return self.exchange(stream, request).await;
        }
        let config = ClientConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate))
            .with_no_client_auth();
        let handshake =
            TlsConnector::from(Arc::new(config)).connect(self.host.to_owned().try_into()?, stream);
        // The state of TLS is large, and most requests need none.
        Box::pin(async { self.exchange(handshake.await.context("the TLS handshake failed")?, request).await })
            .await
    }

    fn request(&self) -> Result<Request<Empty<Bytes>>> {
        let GetRequest { host, port, .. } = self;
        let path = utf8_percent_encode(self.path.strip_prefix('/').unwrap_or(self.path), NOT_IN_A_URL);
        let mut request = Request::get(format!("/{path}")).body(Empty::new()).context("the path is bad")?;
        let headers = request.headers_mut();
        for (name, value) in &self.headers {
            headers.append(HeaderName::try_from(*name)?, HeaderValue::try_from(*value)?);
        }
        let authority =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let defaults =
            [(HOST, &*authority), (USER_AGENT, self.user_agent), (ACCEPT, "*/*"), (CONNECTION, "close")];
        for (name, default) in defaults {
            headers.entry(name).or_insert(default.try_into()?);
        }
        if headers.get(ACCEPT).is_some_and(HeaderValue::is_empty) {
            headers.remove(ACCEPT);
        }
        Ok(request)
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        request: Request<Empty<Bytes>>,
    ) -> Result<GetReply> {
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) =
            client.max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
        // Dropping the sender and the response closes the connection.
        let send = async move {
            let (head, mut rest) = sender.send_request(request).await.context("no answer")?.into_parts();
            let mut body = Vec::new();
            while body.len() < self.body_bytes
                && let Some(frame) = rest.frame().await
            {
                body.extend(frame.context("the answer broke off")?.into_data().unwrap_or_default());
            }
            let location =
                head.headers.get(LOCATION).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
            Ok(GetReply { status: head.status, location, body })
        };
        tokio::join!(send, connection).0
    }
}

#[allow(deprecated, reason = "it is the provider that the API client links")]
pub(crate) fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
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
