//! A plain-HTTP proxy on loopback, between a manager and the test cluster's API server.
//!
//! A hook sees each request. It forwards it, or answers in the server's place. It loses a reply by returning an
//! error, which closes the connection, and stalls one by never returning.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream::BoxStream};
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

use crate::{Api, Cluster, api::JSON};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Response = http::Response<Body>;

/// Serves on the Tokio runtime that started it, until it is dropped.
pub struct Proxy {
    kubeconfig: PathBuf,
    server: JoinHandle<()>,
}

impl Proxy {
    /// Starts a proxy. With `Call::forward` as the hook, the proxy changes nothing.
    pub async fn start<Hook, Answer>(cluster: &Cluster, hook: Hook) -> anyhow::Result<Self>
    where
        Hook: Fn(Call) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = anyhow::Result<Response>> + Send + 'static,
    {
        let upstream = Api::connect(&cluster.manager_kubeconfig()).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let kubeconfig = cluster.dir().join(format!("proxy-{}.kubeconfig", address.port()));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{address}")}}],
            "users": [{"name": "proxy", "user": {}}],
        });
        std::fs::write(&kubeconfig, serde_yaml::to_string(&config)?)?;

        let hook = Arc::new(hook);
        let service = service_fn(move |request| {
            let (hook, upstream) = (hook.clone(), upstream.clone());
            async move { hook(Call::read(request, upstream).await?).await }
        });
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { kubeconfig, server })
    }

    /// Returns the kubeconfig that [`Manager::through`](crate::cluster::Manager::through) gives to a manager.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
        let _ = std::fs::remove_file(&self.kubeconfig);
    }
}

/// One request that waits for its answer.
#[derive(Clone)]
pub struct Call {
    pub request: Request<Bytes>,
    upstream: Api,
}

impl Call {
    async fn read(request: Request<Incoming>, upstream: Api) -> anyhow::Result<Self> {
        let (head, body) = request.into_parts();
        Ok(Self { request: Request::from_parts(head, body.collect().await?.to_bytes()), upstream })
    }

    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    /// Returns a parameter of the query, still percent-encoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("true" | "1"))
    }

    pub fn is_write(&self) -> bool {
        !self.request.method().is_safe()
    }

    /// Sends the request on with the manager's credentials. The reply's body is streamed.
    pub async fn forward(mut self) -> anyhow::Result<Response> {
        self.request.headers_mut().remove(header::HOST);
        let reply = self.upstream.client().send(self.request.map(Into::into)).await.context("forwarding")?;
        Ok(reply.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }
}

/// Returns a 200 whose body is sent chunk by chunk. An error in `chunks` closes the connection.
pub fn streamed(
    content_type: &'static str,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    typed(content_type, StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

/// Returns the same reply, with its body passed through `edit`.
pub fn edit_body<Edited>(
    reply: Response,
    edit: impl FnOnce(BoxStream<'static, io::Result<Bytes>>) -> Edited,
) -> Response
where
    Edited: Stream<Item = io::Result<Bytes>> + Send + 'static,
{
    let (mut head, body) = reply.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let chunks = edit(Box::pin(body.into_data_stream()));
    Response::from_parts(head, StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

/// Returns a failure in the form that the API server uses.
pub fn failure(code: StatusCode, reason: &str) -> Response {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": "injected by the test proxy",
    });
    let mut reply = typed(JSON, Full::from(status.to_string()).map_err(io::Error::other).boxed_unsync());
    *reply.status_mut() = code;
    reply
}

fn typed(content_type: &'static str, body: Body) -> Response {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    reply
}
