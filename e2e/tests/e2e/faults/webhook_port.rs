//! Clients that misbehave on a manager's webhook port.

use std::sync::Arc;

use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use refit_e2e::cluster::Manager;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub(super) const MIB: usize = 1 << 20;

pub(super) struct WebhookPort {
    address: String,
    name: &'static str,
    tls: TlsConnector,
}

impl WebhookPort {
    pub(super) fn of(manager: &Manager<'_>, authority: &[u8]) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority).unwrap()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is linked")]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Self {
            address: manager.webhook_address(),
            name: manager.webhook_server_name(),
            tls: Arc::new(tls).into(),
        }
    }

    /// Connections that finish the handshake and half a request head, and then say nothing.
    pub(super) async fn idle_connections(&self, count: usize) -> Vec<TlsStream<TcpStream>> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let mut connections = Vec::new();
        while connections.len() < count {
            connections
                .extend(join_all((0..20).map(|_| self.send(b"POST /convert HTTP/1.1\r\nHost:"))).await);
        }
        connections
    }

    pub(super) async fn connection_without_handshake(&self) -> TcpStream {
        TcpStream::connect(&self.address).await.unwrap()
    }

    /// Announces a body of `length` bytes, and sends `sent` of them unless the server hangs up first.
    pub(super) async fn post(&self, path: &str, length: usize, sent: usize) -> TlsStream<TcpStream> {
        let head = format!("POST {path} HTTP/1.1\r\nHost: refit\r\nContent-Length: {length}\r\n\r\n");
        let mut stream = self.send(head.as_bytes()).await;
        _ = stream.write_all(&vec![b' '; sent]).await;
        _ = stream.flush().await;
        stream
    }

    /// Posts `body`, and returns the start of the answer's status line.
    pub(super) async fn status_of(&self, path: &str, body: &str) -> String {
        let request =
            format!("POST {path} HTTP/1.1\r\nHost: refit\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut status = [0; 12];
        self.send(request.as_bytes()).await.read_exact(&mut status).await.unwrap();
        String::from_utf8_lossy(&status).into_owned()
    }

    async fn send(&self, bytes: &[u8]) -> TlsStream<TcpStream> {
        let name = ServerName::try_from(self.name).unwrap();
        let mut stream = self.tls.connect(name, self.connection_without_handshake().await).await.unwrap();
        stream.write_all(bytes).await.unwrap();
        stream
    }
}

/// Waits until the server ends the connection.
pub(super) async fn closed(mut stream: impl AsyncReadExt + Unpin) {
    let mut answer = Vec::new();
    let ended = tokio::time::timeout(refit_e2e::wait::DEADLINE / 2, stream.read_to_end(&mut answer)).await;
    assert!(ended.is_ok(), "the connection is still open");
}
