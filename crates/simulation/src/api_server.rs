//! The model API server, as a manager's client reaches it: late, unreliably, and through admission.

mod admission;
mod reads;
mod watch;
mod writes;

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::time::Duration;

pub(crate) use admission::evict;
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use kube::Client;
use refit_model::NAMESPACE;
use serde_json::json;
use tokio::time::{Instant, sleep};
pub(crate) use watch::Feed;

use crate::history::Fault;
use crate::manager::Role;
use crate::store::Kind;
use crate::world::{Shared, World};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// The faults that await the leader's writes.
#[derive(Default)]
pub(crate) struct WriteFaults(Vec<Armed>);

struct Armed {
    after: u32,
    times: u32,
    fault: Fault,
}

impl WriteFaults {
    pub(crate) fn arm(&mut self, after: u32, times: u32, fault: Fault) {
        self.0.push(Armed { after, times, fault });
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

/// One request of a manager's.
#[derive(Clone)]
struct Call {
    manager: usize,
    method: Method,
    uri: http::Uri,
    /// `None` for a collection that the model keeps empty.
    kind: Option<Kind>,
    plural: String,
    name: String,
    subresource: String,
    content_type: String,
    body: Bytes,
    /// The store's version when it was sent.
    sent_at: u64,
}

impl Call {
    fn new(world: &World, manager: usize, head: http::request::Parts, body: Bytes) -> Self {
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let scoped = match segments.as_slice() {
            ["api", _, scoped @ ..] | ["apis", _, _, scoped @ ..] => scoped,
            _ => &[],
        };
        let rest = match scoped {
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            _ => scoped,
        };
        let [plural, name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or("").to_owned());
        let set = world.history.workload.resource();
        let kind = match plural.as_str() {
            "pods" => Some(Kind::Pod),
            "persistentvolumeclaims" => Some(Kind::Claim),
            "controllerrevisions" => Some(Kind::Revision),
            "namespaces" => Some(Kind::Namespace),
            "sidecarsets" => Some(Kind::Sidecars),
            "volumeresizes" => Some(Kind::Resize),
            "nodes" => Some(Kind::Node),
            "storageclasses" => Some(Kind::Class),
            "podunavailablebudgets" => Some(Kind::Budget),
            "uniteddeployments" => Some(Kind::United),
            "workloadspreads" => Some(Kind::Spread),
            "imagepulljobs" => Some(Kind::PullJob),
            "imagelistpulljobs" => Some(Kind::PullList),
            "nodeimages" => Some(Kind::NodeImage),
            "containerrecreaterequests" => Some(Kind::Restart),
            other => (other == set.plural && segments[1] == set.group).then_some(Kind::Set),
        };
        let content_type = head.headers.get("content-type").and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_owned();
        Call {
            manager,
            method: head.method,
            uri: head.uri,
            kind,
            plural,
            name,
            subresource,
            content_type,
            body,
            sent_at: world.store.version(),
        }
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Tells a kind's shared informer from the one that a budget or UnitedDeployment starts.
    fn is_of_shared_informer(&self) -> bool {
        self.parameter("fieldSelector").is_some()
    }

    fn is_informers_list(&self) -> bool {
        self.parameter("continue").is_some()
            && (self.parameter("labelSelector").is_none() || self.kind == Some(Kind::Set))
    }
}

struct Reply {
    code: u16,
    body: String,
}

impl Reply {
    fn ok(body: impl Into<String>) -> Self {
        Reply { code: 200, body: body.into() }
    }

    fn failure(code: u16, reason: &str, message: &str) -> Self {
        Reply { code, body: json!({"kind": "Status", "reason": reason, "message": message}).to_string() }
    }

    fn not_found() -> Self {
        Reply::failure(404, "NotFound", "not found")
    }

    fn into_response(self) -> Response<Body> {
        let response = Response::builder().status(self.code).body(Full::from(self.body).boxed_unsync());
        response.expect("the status code is valid")
    }
}

pub(crate) fn connect(shared: &Shared, manager: usize) -> Client {
    let shared = shared.clone();
    Client::new(tower::service_fn(move |request| serve(shared.clone(), manager, request)), NAMESPACE)
}

async fn serve(
    shared: Shared,
    manager: usize,
    request: Request<kube::client::Body>,
) -> io::Result<Response<Body>> {
    stop_if_dead(&shared, manager).await;
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await.map_err(io::Error::other)?;
    let call = Call::new(&shared.lock(), manager, head, body);
    if call.plural == "events" {
        return Ok(Reply::ok("{}").into_response());
    }
    let mut flight = Flight::begin(&shared, &call);
    let reply = match flight.fault {
        None if call.parameter("watch").is_some() => return Ok(watch::open(&shared, &call)),
        _ => exchange(&shared, &call, &mut flight).await,
    };
    stop_if_dead(&shared, manager).await;
    if call.method != Method::GET || !call.name.is_empty() || call.parameter("labelSelector").is_some() {
        let (code, fault) = (reply.as_ref().map(|reply| reply.code), flight.fault);
        shared
            .lock()
            .note(|| format!("    manager {manager}: {} {}: {code:?} {fault:?}", call.method, call.uri));
    }
    reply.map(Reply::into_response).ok_or_else(|| io::ErrorKind::ConnectionReset.into())
}

async fn stop_if_dead(shared: &Shared, manager: usize) {
    if shared.lock().managers[manager].role == Role::Dead {
        pending::<()>().await;
    }
}

/// `None` if the connection breaks.
async fn exchange(shared: &Shared, call: &Call, flight: &mut Flight) -> Option<Reply> {
    let [there, back] = [(); 2].map(|()| shared.lock().rng.u64(1..=8));
    let elapse = |millis| sleep(Duration::from_millis(millis));
    elapse(there).await;
    let reply = match flight.fault {
        None => answer(shared, call, flight).await,
        Some(Fault::SlowRequest(millis)) => {
            elapse(millis).await;
            answer(shared, call, flight).await
        }
        Some(Fault::SlowReply(millis)) => {
            let reply = answer(shared, call, flight).await;
            elapse(millis).await;
            reply
        }
        Some(Fault::Late(millis)) => {
            let (shared, call, delay) = (shared.clone(), call.clone(), elapse(millis));
            tokio::spawn(async move {
                delay.await;
                writes::carry_out(&shared, &call).await
            });
            return None;
        }
        Some(Fault::Throttled) => Reply::failure(429, "TooManyRequests", "try again later"),
        Some(Fault::Forbidden) => Reply::failure(403, "Forbidden", "exceeded quota"),
        Some(
            fault @ (Fault::Crash { stored }
            | Fault::Reset { stored }
            | Fault::Hang { stored }
            | Fault::ServerError { stored }),
        ) => {
            if stored {
                answer(shared, call, flight).await;
            }
            match fault {
                Fault::ServerError { .. } => Reply::failure(500, "InternalError", "etcd timed out"),
                Fault::Reset { .. } => return None,
                Fault::Crash { .. } if shared.lock().managers[call.manager].role == Role::Leader => {
                    shared.lock().kill(call.manager);
                    return None;
                }
                _ => pending().await,
            }
        }
    };
    elapse(back).await;
    Some(reply)
}

async fn answer(shared: &Shared, call: &Call, flight: &mut Flight) -> Reply {
    if call.method != Method::GET {
        let reply = writes::carry_out(shared, call).await;
        flight.went_wrong |= reply.code >= 500;
        return reply;
    }
    let world = shared.lock();
    flight.listed = flight.listed.map(|(informer, _)| (informer, world.store.version()));
    reads::answer(&world, call)
}

/// A request that keeps its manager busy, until it is answered or given up.
struct Flight {
    shared: Shared,
    manager: usize,
    fault: Option<Fault>,
    went_wrong: bool,
    /// The informer that is listing, and the version that it gets.
    listed: Option<((Kind, bool), u64)>,
}

impl Flight {
    fn begin(shared: &Shared, call: &Call) -> Self {
        let (mut world, is_write) = (shared.lock(), call.method != Method::GET);
        world.advance_horizon();
        world.writes += u64::from(is_write);
        let fault = match world.managers[call.manager].role {
            _ if world.outage_until > Instant::now() => Some(Fault::Reset { stored: false }),
            Role::Leader if is_write => world.faults.next(),
            _ => None,
        };
        let informer = call.kind.filter(|_| call.is_informers_list());
        let listed = informer.map(|kind| ((kind, call.is_of_shared_informer()), 0));
        let manager = &mut world.managers[call.manager];
        manager.in_flight += 1;
        listed.inspect(|(informer, _)| _ = manager.informed.entry(*informer).or_default());
        Flight { shared: shared.clone(), manager: call.manager, fault, went_wrong: fault.is_some(), listed }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let manager = &mut self.shared.lock().managers[self.manager];
        manager.in_flight -= 1;
        manager.stays_busy(self.went_wrong);
        manager.informed.extend(self.listed.filter(|_| !self.went_wrong));
    }
}
