//! The TLS listener and its connections.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use refit_runtime::Leadership;
use refit_runtime::process::accept;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::callers::TrustedCallers;
use crate::capacity::Capacity;
use crate::http_api::HttpApi;
use crate::keeper::{Keeper, StartupResult};
use crate::{WebhookOptions, Webhooks, certificates, pods, probe};

/// Beyond this number, the connection that has gone longest without a request is closed.
const MAX_CONNECTIONS: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// This is longer than the API server keeps an idle connection, so that the API server never sends a request on a
/// connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const LAST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A running webhook server.
pub struct Server {
    keeper: AbortOnDropHandle<()>,
    progress: watch::Receiver<StartupResult>,
    connections: Connections,
}

impl Server {
    /// Listens, and from then on keeps its certificates and its registration in order. The replica that
    /// holds `leader` has the last word on the registration.
    pub async fn start(
        client: kube::Client,
        mut webhooks: Webhooks,
        options: WebhookOptions,
        leader: Leadership,
    ) -> anyhow::Result<Self> {
        let listener = options.listen_address().bind().await?;
        probe::add_to(&mut webhooks);
        pods::detect_namespace_names(&client).await;
        let webhooks = Arc::new(webhooks);
        let (key_sender, key) = watch::channel(None);
        let (progress_sender, progress) = watch::channel(Err("no answer from the API server".to_owned()));

        let tls =
            TlsSettings { certificate: Arc::new(CurrentCertificate(key)), callers: options.callers.clone() };
        // An authority that cannot be read stops the start.
        tls.acceptor().await?;
        let connections = Connections {
            tls: Arc::new(tls),
            api: Arc::new(HttpApi::new(webhooks.clone())),
            capacity: Arc::new(Capacity::new(MAX_CONNECTIONS)),
            leaving: CancellationToken::new(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        tokio::spawn(connections.clone().accept_all(listener));
        let configurations = webhooks.configurations.clone();
        let former = pods::former::retire(client.clone(), webhooks.clone(), leader.clone());
        let monitor = probe::monitor(client.clone(), options.clone(), progress.clone());
        let keeper = Keeper::new(client.clone(), webhooks, options, leader, key_sender).run(progress_sender);
        let keeper = async move { _ = tokio::join!(keeper, monitor, former, configurations.follow(&client)) };
        Ok(Self { keeper: AbortOnDropHandle::new(tokio::spawn(keeper)), progress, connections })
    }

    /// Waits until the API server can use the webhooks, or says what is still in the way.
    pub async fn ready_within(&self, limit: Duration) -> anyhow::Result<()> {
        let _ = timeout(limit, self.progress.clone().wait_for(Result::is_ok)).await;
        let progress = self.progress.borrow().clone();
        progress.map_err(|why| anyhow::anyhow!("the webhooks were not ready within {limit:?}: {why}"))
    }

    /// Leaves the registration to the other replicas, but goes on answering. Each answer over HTTP/1.1 now ends its
    /// connection, so that the API server is not about to reuse one when [`Server::shut_down`] closes it.
    pub fn begin_to_leave(&self) {
        self.connections.leaving.cancel();
        self.keeper.abort();
    }

    /// Takes no new connections, and finishes the requests under way.
    pub async fn shut_down(self) {
        self.begin_to_leave();
        self.connections.closing.cancel();
        self.connections.tasks.close();
        self.connections.tasks.wait().await;
    }
}

#[derive(Debug)]
struct CurrentCertificate(watch::Receiver<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}

struct TlsSettings {
    certificate: Arc<CurrentCertificate>,
    callers: Option<TrustedCallers>,
}

impl TlsSettings {
    /// Each connection gets an acceptor of its own, so that no resumed session outlives the authority that it was
    /// verified with.
    async fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let builder = rustls::ServerConfig::builder_with_provider(certificates::crypto())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.callers {
            Some(callers) => builder.with_client_cert_verifier(callers.verifier().await?),
            None => builder.with_no_client_auth(),
        };
        let mut tls = builder.with_cert_resolver(self.certificate.clone());
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        tls.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(TlsAcceptor::from(Arc::new(tls)))
    }
}

#[derive(Clone)]
struct Connections {
    tls: Arc<TlsSettings>,
    api: Arc<HttpApi>,
    capacity: Arc<Capacity>,
    leaving: CancellationToken,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Connections {
    async fn accept_all(self, listener: TcpListener) {
        while let Some(stream) = self.closing.run_until_cancelled(accept(&listener)).await {
            self.tasks.spawn(self.clone().serve(stream));
        }
    }

    async fn serve(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let take_share = || {
            let share = self.capacity.enter();
            share.grow(1);
            share
        };
        let mut share = take_share();
        let acceptor = match self.tls.acceptor().await {
            Ok(acceptor) => acceptor,
            Err(error) => return tracing::warn!("cannot accept a connection to the webhooks: {error:#}"),
        };
        let handshake = tokio::select! {
            handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)) => handshake,
            () = share.evicted() => return,
        };
        let Ok(Ok(stream)) = handshake else { return };
        let chain = stream.get_ref().1.peer_certificates();
        let is_trusted = self.tls.callers.as_ref().is_none_or(|callers| callers.includes(chain));
        let active = Arc::new(Notify::new());
        let service = service_fn(|request: http::Request<_>| {
            active.notify_one();
            let (api, leaving, version) = (self.api.clone(), self.leaving.clone(), request.version());
            async move {
                let mut response = if is_trusted {
                    api.respond(request).await
                } else {
                    api.respond_to_stranger(request).await
                };
                if leaving.is_cancelled() && version == http::Version::HTTP_11 {
                    response
                        .headers_mut()
                        .insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(64 * 1024);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        loop {
            tokio::select! {
                _ = connection.as_mut() => return,
                () = share.evicted() => return,
                () = active.notified() => {}
                () = sleep(IDLE_TIMEOUT) => break,
                () = self.closing.cancelled() => break,
            }
            drop(share);
            share = take_share();
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LAST_REQUEST_TIMEOUT, connection).await;
    }
}
