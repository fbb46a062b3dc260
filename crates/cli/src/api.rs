//! Requests to the API server. Objects stay JSON, so fields that the plugin does not know survive its edits.

mod field_owners;

use std::time::Duration;

use anyhow::{Context, Result};
use field_owners::{FIELD_MANAGER, may_be_applied_later};
use http::{Method, Request, header};
use kube::Client;
use kube::client::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use refit_cache::Resource;
use serde_json::Value;

use crate::{connection, output};

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
const JSON: &str = "application/json";
const PAGE: usize = 500;

/// A connection to the API server, with the namespace that the command works in.
#[derive(Clone)]
pub(crate) struct ApiClient {
    pub(crate) client: Client,
    pub(crate) server: String,
    pub(crate) namespace: String,
    pub(crate) flags: connection::ConnectionFlags,
    pub(crate) shows_warnings: bool,
}

/// The API server said no, and stored nothing.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ErrorResponse {
    pub(crate) code: u16,
    pub(crate) message: String,
    /// The fields at fault, each with what is wrong with it.
    pub(crate) causes: Vec<(String, String)>,
}

/// There was no answer, so a write may or may not have been carried out.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach {server}: {cause}")]
pub(crate) struct Unreachable {
    server: String,
    cause: String,
}

/// Returns the status code, if the error is a [`ErrorResponse`].
pub(crate) fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<ErrorResponse>().map(|refusal| refusal.code)
}

impl ApiClient {
    /// Returns a client that hides warnings, for writes whose warnings are about what the command does next.
    pub(crate) fn without_warnings(&self) -> ApiClient {
        ApiClient { shows_warnings: false, ..self.clone() }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, JSON, None).await
    }

    /// Reads an object, or returns `None` if the object or its kind does not exist.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Lists objects page by page. An empty `namespace` or `selector` matches every object.
    pub(crate) async fn list(
        &self,
        resource: Resource,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>> {
        let escape = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let path = format!(
            "{}?limit={PAGE}&labelSelector={}",
            resource.collection_path(namespace),
            escape(selector)
        );
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}&continue={}", escape(&token))).await;
            let mut page = page.with_context(|| format!("cannot list {}", resource.plural))?;
            if let Value::Array(items) = page["items"].take() {
                objects.extend(items.into_iter().map(without_managed_fields));
            }
            token = text(&page, "/metadata/continue").to_owned();
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// Creates an object, and leaves the plugin the owner of none of its fields.
    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        let created = self.send(Method::POST, &as_plugin(path), JSON, Some(object)).await?;
        if may_be_applied_later(path) && !created["metadata"]["uid"].is_null() {
            let path = format!("{}/{}", without_query(path), text(&created, "/metadata/name"));
            self.release_written_fields(&path, &[]).await;
        }
        Ok(created)
    }

    /// Patches an object, and leaves the plugin the owner of none of its fields.
    pub(crate) async fn patch(&self, path: &str, content_type: &str, patch: &Value) -> Result<Value> {
        let former = match may_be_applied_later(path) {
            true => Some(self.field_owners(without_query(path)).await?),
            false => None,
        };
        let patched = self.send(Method::PATCH, &as_plugin(path), content_type, Some(patch)).await?;
        if let Some(former) = former {
            self.release_written_fields(without_query(path), &former).await;
        }
        Ok(patched)
    }

    /// A failure is only a warning. The write is stored, and a user who ran `undo` again would undo that too.
    async fn release_written_fields(&self, path: &str, former: &[Value]) {
        if let Err(error) = self.release_fields(path, former).await
            && code(&error) != Some(404)
        {
            output::warning(&format!(
                "the change is stored, but the next server-side apply may need --force-conflicts: {error:#}"
            ));
        }
    }

    pub(crate) async fn delete(&self, path: &str, options: &Value) -> Result<Value> {
        self.send(Method::DELETE, path, JSON, Some(options)).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        self.exchange(method, path, content_type, body).await.map(without_managed_fields)
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let body = Body::from(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let exchange = async {
            let (head, body) = self.client.send(request.body(body)?).await?.into_parts();
            anyhow::Ok((head, body.collect_bytes().await?))
        };
        let limit = Some(self.flags.request_timeout).filter(|limit| !limit.is_zero());
        let reply = tokio::time::timeout(limit.unwrap_or(Duration::MAX), exchange).await;
        let unreachable = |cause: String| Unreachable { server: self.server.clone(), cause };
        let (head, body) = reply
            .map_err(|_| unreachable("it did not answer in time".into()))?
            // Each layer of the client repeats the error below it.
            .map_err(|error| unreachable(error.root_cause().to_string()))?;
        for warning in head.headers.get_all(header::WARNING).iter().filter(|_| self.shows_warnings) {
            output::warning(&warning_text(&String::from_utf8_lossy(warning.as_bytes())));
        }
        let body = serde_json::from_slice(&body);
        if head.status.is_success() {
            return body.context("the API server's answer is not JSON");
        }
        Err(ErrorResponse::new(head.status, &body.unwrap_or_default()).into())
    }
}

impl ErrorResponse {
    fn new(code: http::StatusCode, status: &Value) -> Self {
        let message = match text(status, "/message") {
            "" => format!("the API server answered {code}"),
            message => message.to_owned(),
        };
        let cause = |cause: &Value| {
            (text(cause, "/field").trim_start_matches('.').to_owned(), text(cause, "/message").to_owned())
        };
        let causes = items(status, "/details/causes").iter().map(cause);
        ErrorResponse {
            code: code.as_u16(),
            message,
            causes: causes.filter(|(field, _)| !field.is_empty()).collect(),
        }
    }
}

fn without_query(path: &str) -> &str {
    path.split_once('?').map_or(path, |(path, _)| path)
}

/// Names the plugin as the writer, unless the path names another.
fn as_plugin(path: &str) -> String {
    match path.split_once('?') {
        Some((_, query)) if query.contains("fieldManager=") => path.to_owned(),
        Some(_) => format!("{path}&fieldManager={FIELD_MANAGER}"),
        None => format!("{path}?fieldManager={FIELD_MANAGER}"),
    }
}

/// Returns the text of a Warning header, which has the form `299 - "text"`.
fn warning_text(header: &str) -> String {
    let quoted = header.find('"').map_or(header, |at| &header[at..]);
    serde_json::from_str(quoted).unwrap_or_else(|_| header.to_owned())
}

fn without_managed_fields(mut object: Value) -> Value {
    remove(&mut object, "/metadata", "managedFields");
    object
}

/// Removes `key` from the map at a JSON pointer.
pub(crate) fn remove(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    refit_api::json::take(object.pointer_mut(pointer)?, key)
}

/// Returns the string at a JSON pointer, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Returns the integer at a JSON pointer, or 0.
pub(crate) fn number(object: &Value, pointer: &str) -> i64 {
    object.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
}

/// Returns the list at a JSON pointer, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).map_or(&[], refit_api::json::items)
}

/// Returns a merge patch that sets the field at a JSON pointer.
pub(crate) fn nested(pointer: &str, value: Value) -> Value {
    pointer
        .split('/')
        .skip(1)
        .collect::<Vec<_>>()
        .into_iter()
        .rfold(value, |inner, key| serde_json::json!({key: inner}))
}

/// Whether the object's controller has reported on its present spec.
pub(crate) fn is_observed(object: &Value) -> bool {
    number(object, "/status/observedGeneration") >= number(object, "/metadata/generation")
}
