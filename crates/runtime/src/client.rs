//! The connection to the API server.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use futures::future::BoxFuture;
use http::header::{ACCEPT, USER_AGENT};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::sync::Notify;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder};

/// What [`http_service`] returns.
pub type HttpService = BoxService<Request<Body>, Response<hyper::body::Incoming>, BoxError>;

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Requests to the API server";
    register_int_counter_vec!("rest_client_requests_total", help, &["code", "method", "host"])
        .expect("the metric is registered once")
});

static WRITES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Writes to the API server, dry runs left out";
    register_int_counter_vec!("refit_api_writes_total", help, &["resource", "method", "code"])
        .expect("the metric is registered once")
});

/// Connects with the given kubeconfig, else that of the environment, else the pod's service account.
///
/// The client never retries and sets no deadline: only the caller knows whether a request is safe to
/// repeat, and how long it may take.
pub async fn connect(kubeconfig: Option<&Path>, user_agent: &str) -> anyhow::Result<Client> {
    let config = load_config(kubeconfig).await?;
    if config.proxy_url.is_some() {
        tracing::warn!("a proxy is configured, but the API server is always reached directly");
    }
    let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    client_for(config, user_agent, host)
}

/// Returns a function that connects to one of the API servers behind the Service `kubernetes`, with the credentials
/// of [`connect`].
pub async fn connector(
    kubeconfig: Option<&Path>,
    user_agent: &'static str,
) -> anyhow::Result<impl Fn(SocketAddr) -> anyhow::Result<Client> + Send + Sync + use<>> {
    const SERVICE: &str = "kubernetes.default.svc";
    let config = load_config(kubeconfig).await?;
    Ok(move |address: SocketAddr| {
        let mut config = config.clone();
        config.cluster_url = format!("https://{address}").parse()?;
        config.tls_server_name = Some(SERVICE.into());
        client_for(config, user_agent, SERVICE.into())
    })
}

/// `host` labels the client's requests in the metrics.
fn client_for(mut config: Config, user_agent: &str, host: String) -> anyhow::Result<Client> {
    config.headers.push((USER_AGENT, user_agent.parse()?));
    Ok(Client::new(Counted { inner: http_service(&config)?, host }, config.default_namespace))
}

/// Makes the service that sends requests to the server of `config`, with its credentials. The server need not be an
/// API server. The service follows no redirect and uses no proxy.
pub fn http_service(config: &Config) -> anyhow::Result<HttpService> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    // A watch on a dead peer would otherwise stay silent for good.
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let transport = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(Duration::from_secs(30))
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport);
    Ok(BoxService::new(service))
}

async fn load_config(kubeconfig: Option<&Path>) -> anyhow::Result<Config> {
    let Some(path) = kubeconfig else {
        return Config::infer().await.context("found no cluster: pass --kubeconfig or set KUBECONFIG");
    };
    let load = async {
        Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await
    };
    load.await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
}

/// Signals `changed` whenever the object `name` of `collection` (a URL path) may have changed. Never ends.
///
/// A hint only: a deletion between two watches is missed, so callers also look now and then.
pub async fn signal_changes(client: &Client, collection: &str, name: &str, changed: &Notify) {
    const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    // With no resourceVersion, the server waits for its cache to be current, and for a quiet kind may give up
    // every time.
    let from_any_state = "watch=true&resourceVersion=0&timeoutSeconds=600";
    let url = format!("{collection}?{from_any_state}&fieldSelector=metadata.name%3D{name}");
    loop {
        let watch = async {
            let request = Request::get(&url).header(ACCEPT, METADATA_ONLY).body(Body::empty())?;
            let response = client.send(request).await?;
            anyhow::ensure!(response.status().is_success(), "the server answered {}", response.status());
            let mut events = response.into_body();
            while events.frame().await.transpose()?.is_some() {
                changed.notify_one();
            }
            Ok(())
        };
        if let Ok(Err(error)) = tokio::time::timeout(Duration::from_secs(630), watch).await {
            tracing::debug!(collection, name, "watch failed: {error:#}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

struct Counted<S> {
    inner: S,
    host: String,
}

impl<S, B> Service<Request<Body>> for Counted<S>
where
    S: Service<Request<Body>, Response = Response<B>>,
    S::Future: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (method, host) = (request.method().clone(), self.host.clone());
        let is_dry_run = request.uri().query().is_some_and(|query| query.contains("dryRun="));
        let written = (method != Method::GET && !is_dry_run).then(|| resource_of(request.uri().path()));
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await;
            let status = response.as_ref().ok().map(Response::status);
            let code = status.as_ref().map_or("<error>", |status| status.as_str());
            REQUESTS.with_label_values(&[code, method.as_str(), &host]).inc();
            if let Some(resource) = written {
                WRITES.with_label_values(&[&resource, method.as_str(), code]).inc();
            }
            response
        })
    }
}

/// Returns `pods` or `pods/status`, for example. A namespace or a name would make the number of series unbounded.
fn resource_of(path: &str) -> String {
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let (["api", _, scoped @ ..] | ["apis", _, _, scoped @ ..]) = segments.as_slice() else {
        return "other".to_owned();
    };
    let unscoped = match scoped {
        ["namespaces", _, "status" | "finalize"] => scoped,
        ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
        _ => scoped,
    };
    match unscoped {
        [] => "other".to_owned(),
        [resource] | [resource, _] => (*resource).to_owned(),
        [resource, _, subresource, ..] => format!("{resource}/{subresource}"),
    }
}

#[cfg(test)]
mod tests {
    use super::resource_of;

    #[test]
    fn a_write_is_counted_by_resource_and_never_by_name() {
        for (path, resource) in [
            ("/api/v1/namespaces/shop/pods", "pods"),
            ("/api/v1/namespaces/shop/pods/web-1", "pods"),
            ("/api/v1/namespaces/shop/pods/web-1/status", "pods/status"),
            ("/api/v1/namespaces/shop", "namespaces"),
            ("/api/v1/namespaces/shop/finalize", "namespaces/finalize"),
            ("/api/v1/nodes/a/status", "nodes/status"),
            ("/apis/coordination.k8s.io/v1/namespaces/a/leases/b", "leases"),
            ("/version", "other"),
        ] {
            assert_eq!(resource_of(path), resource, "{path}");
        }
    }
}
