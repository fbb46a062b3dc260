//! A thin JSON client for the API server, addressed by path.

use std::{fmt, path::Path, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use futures::{AsyncBufRead, AsyncBufReadExt};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::{
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);

/// What the server answered to a request that it accepted.
#[derive(Debug, Clone)]
pub struct Reply<T = Value> {
    pub object: T,
    pub warnings: Vec<String>,
}

/// A refused request. `code` is 0 when there was no usable answer.
#[derive(Debug, Clone)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    pub warnings: Vec<String>,
}

impl ApiError {
    pub(crate) fn local(cause: impl fmt::Display) -> Self {
        Self { code: 0, message: cause.to_string(), warnings: Vec::new() }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.message, self.code)
    }
}

impl std::error::Error for ApiError {}

/// A change to a watched collection.
pub enum Change<T> {
    /// The whole collection. It is reported first, and again whenever the watch has to list anew.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The URL, which tells one cluster from another.
    pub(crate) server: String,
}

impl Api {
    /// The client belongs to the Tokio runtime that it is made on.
    pub async fn connect(kubeconfig: &Path) -> anyhow::Result<Self> {
        Self::connect_as(kubeconfig, None).await
    }

    pub(crate) async fn connect_as(kubeconfig: &Path, user: Option<&str>) -> anyhow::Result<Self> {
        let file =
            Kubeconfig::read_from(kubeconfig).with_context(|| format!("reading {}", kubeconfig.display()))?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        // Retries are off, because a test must see a budget's 429 instead of waiting until the budget allows the
        // request.
        config.default_retry = false;
        config.proxy_url = None;
        config.auth_info.impersonate = user.map(Into::into);
        Ok(Self { server: config.cluster_url.to_string(), client: config.try_into()? })
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Connects to a server that takes JSON over plain HTTP, such as etcd.
    pub(crate) fn plain(url: &str) -> anyhow::Result<Self> {
        Ok(Self { server: url.to_owned(), client: kube::Config::new(url.parse()?).try_into()? })
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        Ok(self.send(Method::GET, path, JSON, JSON, None).await?.object)
    }

    /// Returns an answer that is not JSON, such as a log or metrics.
    pub async fn get_text(&self, path: &str) -> anyhow::Result<String> {
        Ok(self.client.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    /// Passes the answer on as it arrives, undecoded.
    pub async fn get_bytes(
        &self,
        path: &str,
        accept: &str,
        mut each: impl FnMut(Bytes),
    ) -> anyhow::Result<()> {
        let reply =
            self.client.send(Request::get(path).header(header::ACCEPT, accept).body(Body::empty())?).await?;
        anyhow::ensure!(reply.status().is_success(), "GET {path}: {}", reply.status());
        let mut body = reply.into_body();
        while let Some(frame) = body.frame().await {
            frame?.into_data().into_iter().for_each(&mut each);
        }
        Ok(())
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Reply, ApiError> {
        self.send(Method::POST, path, JSON, JSON, Some(body)).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<Reply, ApiError> {
        self.send(Method::PUT, path, JSON, JSON, Some(body)).await
    }

    pub async fn patch(&self, path: &str, content_type: &str, body: &Value) -> Result<Reply, ApiError> {
        self.send(Method::PATCH, path, content_type, JSON, Some(body)).await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<Reply, ApiError> {
        self.send(Method::DELETE, path, JSON, JSON, Some(options)).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        accept: &str,
        body: Option<&Value>,
    ) -> Result<Reply<T>, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::ACCEPT, accept)
            .body(Body::from(body.map(|body| body.to_string().into_bytes()).unwrap_or_default()))
            .map_err(ApiError::local)?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let (head, body) = tokio::time::timeout(REQUEST_TIMEOUT, exchange)
            .await
            .map_err(ApiError::local)?
            .map_err(ApiError::local)?;
        let warnings = head.headers.get_all(header::WARNING).iter().map(warning_text).collect();
        if head.status.is_success() {
            return Ok(Reply { object: serde_json::from_slice(&body).map_err(ApiError::local)?, warnings });
        }
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = status["message"].as_str().map_or_else(|| String::from_utf8_lossy(&body), Into::into);
        Err(ApiError { code: head.status.as_u16(), message: message.into_owned(), warnings })
    }

    /// Lists the collection at `path`, then reports each change to it, for ever.
    pub async fn watch<T: DeserializeOwned>(&self, path: &str, mut report: impl FnMut(Change<T>)) {
        loop {
            if let Err(error) = self.list_and_follow(path, &mut report).await {
                tracing::warn!("watch of {path} starts again: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn list_and_follow<T: DeserializeOwned>(
        &self,
        path: &str,
        report: &mut impl FnMut(Change<T>),
    ) -> anyhow::Result<()> {
        let list: List<T> = self.send(Method::GET, path, JSON, JSON, None).await?.object;
        let mut resource_version = list.metadata.resource_version;
        report(Change::Listed(list.items));
        let mut last = String::new();
        loop {
            let query = format!("{path}?watch=1&allowWatchBookmarks=true&resourceVersion={resource_version}");
            let followed = async {
                let stream = self.client.request_stream(Request::get(query).body(Vec::new())?).await?;
                follow(Box::pin(stream), &mut last, report).await
            };
            match followed.await {
                Ok(()) => {}
                Err(error) if error.downcast_ref::<ApiError>().is_some_and(|error| error.code == 410) => {
                    return Err(error);
                }
                // The server may be restarting. Resuming from the same resourceVersion misses no event.
                Err(error) => {
                    tracing::warn!("watch of {path} resumes: {error:#}");
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            }
            // Only the last event's resourceVersion matters, so the other events are not decoded twice.
            if !last.is_empty() {
                let event: WatchEvent = serde_json::from_str(&last)?;
                resource_version = serde_json::from_str::<WithResourceVersion>(event.object.get())?
                    .metadata
                    .resource_version;
            }
        }
    }
}

async fn follow<T: DeserializeOwned>(
    mut stream: impl AsyncBufRead + Unpin,
    last: &mut String,
    report: &mut impl FnMut(Change<T>),
) -> anyhow::Result<()> {
    let mut line = String::new();
    while stream.read_line(&mut line).await? > 0 {
        let event: WatchEvent = serde_json::from_str(&line)?;
        match event.r#type {
            "ADDED" | "MODIFIED" => report(Change::Applied(serde_json::from_str(event.object.get())?)),
            "DELETED" => report(Change::Deleted(serde_json::from_str(event.object.get())?)),
            "BOOKMARK" => {}
            _ => {
                let status: Value = serde_json::from_str(event.object.get())?;
                let code = status["code"].as_u64().unwrap_or_default() as u16;
                return Err(ApiError { code, ..ApiError::local(status) }.into());
            }
        }
        std::mem::swap(last, &mut line);
        line.clear();
    }
    Ok(())
}

/// The header reads `299 - "text"`.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.find('"').and_then(|start| serde_json::from_str(&header[start..]).ok());
    quoted.unwrap_or_else(|| header.into_owned())
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct List<T> {
    metadata: ResourceVersionMeta,
    items: Vec<T>,
}

#[derive(Deserialize)]
pub(crate) struct WithResourceVersion {
    pub(crate) metadata: ResourceVersionMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResourceVersionMeta {
    pub(crate) resource_version: String,
}
