//! The model API server. It delays a manager's requests, injects faults into them, and calls the pod webhooks.

mod admission;
mod reads;
mod request;
#[cfg(test)]
mod tests;
mod watch;
mod writes;

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::time::Duration;

pub(crate) use admission::{RegisteredHook, evict};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use kube::Client;
use refit_model::NAMESPACE;
use serde_json::json;
use tokio::time::{Instant, sleep};
pub(crate) use watch::{InformerProgress, WatchFaults};

use self::request::ApiRequest;
use crate::history::Fault;
use crate::manager::Role;
use crate::world::SharedWorld;

type ResponseBody = UnsyncBoxBody<Bytes, Infallible>;

/// The faults that the leader's next writes will meet.
#[derive(Default)]
pub(crate) struct WriteFaults(Vec<ArmedFault>);

/// After `after` more writes, the next `times` writes meet `fault`.
struct ArmedFault {
    after: u32,
    times: u32,
    fault: Fault,
}

impl WriteFaults {
    pub(crate) fn arm(&mut self, after: u32, times: u32, fault: Fault) {
        self.0.push(ArmedFault { after, times, fault });
    }

    fn next(&mut self) -> Option<Fault> {
        let due = self.0.iter_mut().find(|armed| armed.after == 0 && armed.times > 0).map(|armed| {
            armed.times -= 1;
            armed.fault
        });
        self.0.iter_mut().for_each(|armed| armed.after = armed.after.saturating_sub(1));
        due
    }
}

struct ApiReply {
    code: u16,
    body: String,
}

impl ApiReply {
    fn ok(body: impl Into<String>) -> Self {
        ApiReply { code: 200, body: body.into() }
    }

    fn failure(code: u16, reason: &str, message: &str) -> Self {
        ApiReply { code, body: json!({"kind": "Status", "reason": reason, "message": message}).to_string() }
    }

    fn not_found() -> Self {
        ApiReply::failure(404, "NotFound", "not found")
    }

    fn into_response(self) -> Response<ResponseBody> {
        let response = Response::builder().status(self.code).body(Full::from(self.body).boxed_unsync());
        response.expect("the status code is valid")
    }
}

pub(crate) fn connect(shared: &SharedWorld, manager: usize) -> Client {
    let shared = shared.clone();
    Client::new(tower::service_fn(move |request| serve(shared.clone(), manager, request)), NAMESPACE)
}

async fn serve(
    shared: SharedWorld,
    manager: usize,
    request: Request<kube::client::Body>,
) -> io::Result<Response<ResponseBody>> {
    stop_if_dead(&shared, manager).await;
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await.map_err(io::Error::other)?;
    let request = ApiRequest::new(&shared.lock(), manager, head, body);
    if request.plural == "events" {
        return Ok(ApiReply::ok("{}").into_response());
    }
    let mut in_flight = InFlightRequest::begin(&shared, &request);
    let informer = watch::note_informer(&mut shared.lock(), &request);
    let reply = match in_flight.fault {
        None if request.parameter("watch").is_some() => return Ok(watch::open(&shared, &request, informer)),
        _ => exchange(&shared, &request, &mut in_flight).await,
    };
    stop_if_dead(&shared, manager).await;
    if request.method != Method::GET
        || !request.name.is_empty()
        || request.parameter("labelSelector").is_some()
    {
        let (code, fault) = (reply.as_ref().map(|reply| reply.code), in_flight.fault);
        shared.lock().note(|| {
            format!("    manager {manager}: {} {}: {code:?} {fault:?}", request.method, request.uri)
        });
    }
    reply.map(ApiReply::into_response).ok_or_else(|| io::ErrorKind::ConnectionReset.into())
}

async fn stop_if_dead(shared: &SharedWorld, manager: usize) {
    if shared.lock().managers[manager].role == Role::Dead {
        pending::<()>().await;
    }
}

/// Returns `None` if the connection breaks.
async fn exchange(
    shared: &SharedWorld,
    request: &ApiRequest,
    in_flight: &mut InFlightRequest,
) -> Option<ApiReply> {
    let [there, back] = [(); 2].map(|()| shared.lock().rng.u64(1..=8));
    let elapse = |millis| sleep(Duration::from_millis(millis));
    elapse(there).await;
    let reply = match in_flight.fault {
        None => answer(shared, request, in_flight).await,
        Some(Fault::SlowRequest(millis)) => {
            elapse(millis).await;
            answer(shared, request, in_flight).await
        }
        Some(Fault::SlowReply(millis)) => {
            let reply = answer(shared, request, in_flight).await;
            elapse(millis).await;
            reply
        }
        Some(Fault::Late(millis)) => {
            let (shared, request, delay) = (shared.clone(), request.clone(), elapse(millis));
            tokio::spawn(async move {
                delay.await;
                writes::carry_out(&shared, &request).await
            });
            return None;
        }
        Some(Fault::Throttled) => ApiReply::failure(429, "TooManyRequests", "try again later"),
        Some(Fault::Forbidden) => ApiReply::failure(403, "Forbidden", "exceeded quota"),
        Some(
            fault @ (Fault::Crash { stored }
            | Fault::Reset { stored }
            | Fault::Hang { stored }
            | Fault::ServerError { stored }),
        ) => {
            if stored {
                answer(shared, request, in_flight).await;
            }
            match fault {
                Fault::ServerError { .. } => ApiReply::failure(500, "InternalError", "etcd timed out"),
                Fault::Reset { .. } => return None,
                Fault::Crash { .. } if shared.lock().managers[request.manager].role == Role::Leader => {
                    shared.lock().kill(request.manager);
                    return None;
                }
                _ => pending().await,
            }
        }
    };
    elapse(back).await;
    Some(reply)
}

async fn answer(shared: &SharedWorld, request: &ApiRequest, in_flight: &mut InFlightRequest) -> ApiReply {
    if request.method == Method::GET {
        return reads::answer(&shared.lock(), request);
    }
    let reply = writes::carry_out(shared, request).await;
    in_flight.went_wrong |= reply.code >= 500;
    reply
}

/// A request keeps its manager busy until it is answered or given up.
struct InFlightRequest {
    shared: SharedWorld,
    manager: usize,
    fault: Option<Fault>,
    went_wrong: bool,
}

impl InFlightRequest {
    fn begin(shared: &SharedWorld, request: &ApiRequest) -> Self {
        let (mut world, is_write) = (shared.lock(), request.method != Method::GET);
        world.update_leader_knowledge();
        world.writes += u64::from(is_write);
        let fault = match world.managers[request.manager].role {
            _ if world.outage_until > Instant::now() => Some(Fault::Reset { stored: false }),
            Role::Leader if is_write => world.faults.next(),
            _ => None,
        };
        world.managers[request.manager].in_flight += 1;
        InFlightRequest {
            shared: shared.clone(),
            manager: request.manager,
            fault,
            went_wrong: fault.is_some(),
        }
    }
}

impl Drop for InFlightRequest {
    fn drop(&mut self) {
        let manager = &mut self.shared.lock().managers[self.manager];
        manager.in_flight -= 1;
        manager.stays_busy(self.went_wrong);
    }
}
