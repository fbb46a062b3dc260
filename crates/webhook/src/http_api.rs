//! Takes an HTTP request to its handler, within limits on time and memory.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use prometheus::IntGauge;
use tokio::time::timeout;

use crate::capacity::{Capacity, Share};
use crate::metrics::METRICS;
use crate::registry::Handler;
use crate::review::{AdmissionReview, refuse_unreadable_object};
use crate::{Verdict, Webhooks, conversion};

const MIB: usize = 1 << 20;
/// A review carries an object and its previous state, each within the API server's own limit of 3 MiB.
const MAX_ADMISSION_BYTES: usize = 8 * MIB;
/// A conversion carries a whole list.
const MAX_CONVERSION_BYTES: usize = 64 * MIB;
const MAX_BYTES_OF_ALL_REQUESTS: usize = 128 * MIB;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// This is shorter than the API server's timeout, so that the user gets Refit's message.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(25);

type HttpError = (StatusCode, String);

/// Answers the HTTP requests of one server, whether they arrive over TLS or from the simulator.
pub struct HttpApi {
    webhooks: Arc<Webhooks>,
    body_bytes: Capacity,
}

impl HttpApi {
    /// Returns an API that answers with the handlers of `webhooks`.
    pub fn new(webhooks: Arc<Webhooks>) -> Self {
        Self { webhooks, body_bytes: Capacity::new(MAX_BYTES_OF_ALL_REQUESTS) }
    }

    /// Answers one request. A panic in a handler becomes the status 500.
    pub async fn respond(&self, request: http::Request<impl Body<Data = Bytes>>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let handler = self.webhooks.handlers.get(path);
        if path == "/healthz" {
            return response(StatusCode::OK, "text/plain", "ok");
        } else if handler.is_none() && path != conversion::PATH {
            return response(StatusCode::NOT_FOUND, "text/plain", "no webhook has this path");
        } else if head.method != Method::POST {
            return response(StatusCode::METHOD_NOT_ALLOWED, "text/plain", "webhooks take POST");
        }

        let _in_flight = InFlight::enter(path);
        let _timer = METRICS.latency.with_label_values(&[path]).start_timer();
        let response = match AssertUnwindSafe(self.answer(handler, body)).catch_unwind().await {
            Ok(Ok(json)) => response(StatusCode::OK, "application/json", json),
            Ok(Err((status, message))) => response(status, "text/plain", message),
            Err(_) => {
                METRICS.panics.inc();
                response(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "text/plain",
                    "a bug in Refit; see the manager's log",
                )
            }
        };
        METRICS.requests.with_label_values(&[path, response.status().as_str()]).inc();
        response
    }

    /// Answers a client that lacks a trusted certificate. Its admission reviews are neither read nor allowed.
    pub(crate) async fn respond_to_stranger(
        &self,
        request: http::Request<impl Body<Data = Bytes>>,
    ) -> Response<Full<Bytes>> {
        let path = request.uri().path();
        if !self.webhooks.handlers.contains_key(path) {
            return self.respond(request).await;
        }
        METRICS.requests.with_label_values(&[path, StatusCode::FORBIDDEN.as_str()]).inc();
        let message = "Refit takes reviews only with a client certificate that WEBHOOK_CLIENT_CA_FILE and \
                       WEBHOOK_CLIENT_NAMES allow";
        response(StatusCode::FORBIDDEN, "text/plain", message)
    }

    async fn answer(
        &self,
        handler: Option<&Handler>,
        body: impl Body<Data = Bytes>,
    ) -> Result<Vec<u8>, HttpError> {
        let limit = if handler.is_some() { MAX_ADMISSION_BYTES } else { MAX_CONVERSION_BYTES };
        let (body, _share) = timeout(BODY_TIMEOUT, self.read(body, limit))
            .await
            .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned()))??;
        let answer = match handler {
            Some(handler) => admit(handler, &body).await,
            None => conversion::answer(&self.webhooks.converters, &body),
        };
        answer.map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the review: {error}")))
    }

    async fn read(
        &self,
        body: impl Body<Data = Bytes>,
        limit: usize,
    ) -> Result<(Vec<u8>, Share<'_>), HttpError> {
        let crowded = || (StatusCode::SERVICE_UNAVAILABLE, "too many large requests at once".to_owned());
        let (mut body, mut bytes, mut share) = (pin!(body), Vec::new(), self.body_bytes.enter());
        loop {
            let frame = tokio::select! {
                biased;
                () = share.evicted() => return Err(crowded()),
                frame = body.frame() => frame,
            };
            let Some(frame) = frame else { break };
            let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut short".to_owned()))?;
            let Some(data) = frame.data_ref() else { continue };
            if bytes.len() + data.len() > limit {
                return Err((StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {} MiB", limit / MIB)));
            }
            if !share.grow(data.len()) {
                return Err(crowded());
            }
            bytes.extend_from_slice(data);
        }
        share.secure();
        Ok((bytes, share))
    }
}

async fn admit(handler: &Handler, body: &[u8]) -> serde_json::Result<Vec<u8>> {
    let AdmissionReview { api_version, request } = match serde_json::from_slice(body) {
        Ok(review) => review,
        Err(error) => return serde_json::to_vec(&refuse_unreadable_object(body).ok_or(error)?),
    };
    let request = Arc::new(request);
    let outcome = timeout(HANDLER_TIMEOUT, handler(request.clone())).await;
    let verdict = outcome.unwrap_or_else(|elapsed| Err(elapsed.into())).unwrap_or_else(|error| {
        let message = format!("the request could not be checked: {error:#}");
        tracing::warn!(
            kind = request.kind(),
            namespace = request.namespace,
            name = request.name,
            error = message
        );
        Verdict::Refuse { code: 500, reason: "InternalError", message }
    });
    serde_json::to_vec(&verdict.into_review(&api_version, &request))
}

fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Decrements the gauge on drop, since a client that hangs up cancels its request.
struct InFlight(IntGauge);

impl InFlight {
    fn enter(path: &str) -> Self {
        let gauge = METRICS.in_flight.with_label_values(&[path]);
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use refit_api::Gates;

    use super::*;

    const REVIEW: &str = r#"{"apiVersion": "admission.k8s.io/v1",
        "request": {"uid": "u", "kind": {"group": "", "kind": "Pod"}, "operation": "CREATE"}}"#;

    fn api() -> HttpApi {
        let mut webhooks = Webhooks::new(Gates::parse(&[]).unwrap());
        webhooks.mount(["/allow"], |_| async { Ok(Verdict::Allow) });
        webhooks.mount(["/panic"], |_| async { panic!("a bug") });
        HttpApi::new(Arc::new(webhooks))
    }

    async fn post(api: &HttpApi, path: &str, body: impl Into<Bytes>) -> StatusCode {
        api.respond(http::Request::post(path).body(Full::new(body.into())).unwrap()).await.status()
    }

    #[tokio::test]
    async fn a_bad_request_or_a_panic_fails_alone() {
        let api = api();
        assert_eq!(post(&api, "/panic", REVIEW).await, StatusCode::INTERNAL_SERVER_ERROR);
        assert_eq!(post(&api, "/allow", "{").await, StatusCode::BAD_REQUEST);
        assert_eq!(post(&api, "/convert", "[".repeat(100_000)).await, StatusCode::BAD_REQUEST);
        assert_eq!(post(&api, "/allow", vec![b' '; 9 * MIB]).await, StatusCode::PAYLOAD_TOO_LARGE);
        assert_eq!(post(&api, "/elsewhere", REVIEW).await, StatusCode::NOT_FOUND);
        assert_eq!(post(&api, "/allow", REVIEW).await, StatusCode::OK);
        assert!(api.body_bytes.enter().grow(MAX_BYTES_OF_ALL_REQUESTS));
    }

    #[tokio::test]
    async fn a_stalled_body_gives_up_its_memory_to_a_later_request() {
        let api = HttpApi { body_bytes: Capacity::new(1000), ..api() };
        let start = futures::stream::iter([Ok::<_, ()>(Frame::data(Bytes::from(vec![b' '; 1000])))]);
        let stalled = StreamBody::new(futures::StreamExt::chain(start, futures::stream::pending()));
        let stalled = api.respond(http::Request::post("/allow").body(stalled).unwrap());
        let (stalled, later) = futures::future::join(stalled, post(&api, "/allow", REVIEW)).await;
        assert_eq!((stalled.status(), later), (StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK));
    }

    #[tokio::test]
    async fn an_object_that_is_nested_too_deeply_is_refused_by_its_path() {
        let deep =
            format!(r#""object": {{"spec": {{"odd": {}{}}}}}, "uid""#, "[".repeat(9000), "]".repeat(9000));
        let request = http::Request::post("/allow").body(Full::new(REVIEW.replace(r#""uid""#, &deep).into()));
        let answer = api().respond(request.unwrap()).await.into_body().collect().await.unwrap().to_bytes();
        let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
        let message = answer["response"]["status"]["message"].as_str().unwrap();
        assert_eq!(answer["response"]["allowed"], false);
        assert!(message.contains(": spec.odd[0]") && message.ends_with("nested too deeply"), "{message}");
    }

    #[tokio::test]
    async fn a_stalled_body_holds_up_no_other_request() {
        let api = api();
        let stalled = StreamBody::new(futures::stream::pending::<Result<Frame<Bytes>, ()>>());
        tokio::select! {
            biased;
            _ = api.respond(http::Request::post("/allow").body(stalled).unwrap()) => panic!("it has no body yet"),
            status = post(&api, "/allow", REVIEW) => assert_eq!(status, StatusCode::OK),
        }
    }
}
