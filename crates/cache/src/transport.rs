//! Plain HTTP calls to the API server, without decoding and without retries.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::response::Parts;
use http::{Method, Request, header};
use kube::Client;
use kube::client::Body;
use serde::Deserialize;

use crate::encoding::Encoding;

/// The deadline is longer than the API server's own limit on a request, so that the server gives up before Refit
/// does.
const DEADLINE: Duration = Duration::from_secs(65);

/// The API server's whole answer, whatever its status code.
pub struct Reply {
    pub code: u16,
    pub body: String,
}

/// The `Status` object in which the API server explains an error.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub reason: String,
    pub message: String,
    pub details: RefusalDetails,
}

/// The `details` of a refusal.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RefusalDetails {
    pub causes: Vec<RefusalCause>,
}

/// One cause of a refusal, for programs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RefusalCause {
    pub reason: String,
    pub message: String,
}

impl Reply {
    /// Returns whether the status code is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Reads the body as the `Status` of an error.
    pub fn refusal(&self) -> Refusal {
        Encoding::Json.refusal(self.code, self.body.as_bytes())
    }

    /// The body of a successful reply.
    pub fn success(self) -> Result<String> {
        if !self.is_success() {
            bail!("{}", self.refusal().message);
        }
        Ok(self.body)
    }
}

/// Sends one request. After an error, the request may or may not have been carried out.
pub async fn send(
    client: &Client,
    method: Method,
    path: &str,
    content_type: &str,
    body: Vec<u8>,
) -> Result<Reply> {
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
    let (head, body) = exchange(client, request.body(Body::from(body))?).await?;
    Ok(Reply { code: head.status.as_u16(), body: String::from_utf8(body)? })
}

pub(crate) async fn exchange(client: &Client, request: Request<Body>) -> Result<(Parts, Vec<u8>)> {
    let exchange = async {
        let (head, body) = client.send(request).await?.into_parts();
        Ok((head, body.collect_bytes().await?.into()))
    };
    tokio::time::timeout(DEADLINE, exchange).await.context("the API server did not answer in time")?
}

/// Sends one GET request.
pub async fn get(client: &Client, path: &str) -> Result<Reply> {
    send(client, Method::GET, path, "application/json", Vec::new()).await
}

/// The body of the object at `path`, or `None` if the API server says that there is none.
pub async fn get_if_exists(client: &Client, path: &str) -> Result<Option<String>> {
    let reply = get(client, path).await?;
    if reply.code == 404 && reply.refusal().reason == "NotFound" {
        Ok(None)
    } else {
        reply.success().map(Some)
    }
}
