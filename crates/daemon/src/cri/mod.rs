//! A small client for version 1 of the Container Runtime Interface.

mod containers;
mod discovery;
mod probing;
mod wire;

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) use containers::{ContainerId, ContainerRun, CriContainer, RunState};
pub(crate) use discovery::Runtimes;
pub(crate) use probing::ProbedContainer;
use prometheus::{IntCounterVec, register_int_counter_vec};
use prost::Message;
use refit_cache::Text;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

/// Calls that only read have this time limit.
const QUICK: Duration = Duration::from_secs(10);
/// This is the kubelet's limit. The default, 4 MiB, is too little for the lists of a full node.
const MAX_REPLY: usize = 16 << 20;

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Calls to the container runtime";
    register_int_counter_vec!("refit_daemon_runtime_calls_total", help, &["method", "code"])
        .expect("the metric is registered once")
});

/// A cheap handle to one container runtime. It connects again whenever it has to.
#[derive(Clone)]
pub(crate) struct Runtime {
    /// What the kubelet puts before `://` in the IDs of this runtime's containers.
    name: Text,
    channel: Channel,
}

impl Runtime {
    /// Succeeds only if the socket serves both containers and images.
    async fn connect(socket: &Path) -> Result<Self, Status> {
        let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()))
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let mut runtime = Runtime { name: Text::default(), channel: endpoint.connect_lazy() };
        runtime.name = runtime.version().await?.runtime_name.as_str().into();
        runtime.call::<(), ()>("ImageService/ImageFsInfo", (), QUICK).await?;
        Ok(runtime)
    }

    async fn version(&self) -> Result<wire::VersionResponse, Status> {
        self.call("RuntimeService/Version", (), QUICK).await
    }

    /// Calls `method`, such as `ImageService/PullImage`. Dropping the future cancels the call.
    pub(crate) async fn call<Q, A>(
        &self,
        method: &'static str,
        request: Q,
        deadline: Duration,
    ) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        self.call_within(method, request, deadline, MAX_REPLY).await
    }

    /// Like [`Runtime::call`], but a reply of more than `max_reply` bytes gives `OutOfRange`.
    async fn call_within<Q, A>(
        &self,
        method: &'static str,
        request: Q,
        deadline: Duration,
        max_reply: usize,
    ) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let exchange = async {
            let path = format!("/runtime.v1.{method}").parse().map_err(|_| Status::internal(method))?;
            let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(max_reply);
            grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            let reply = grpc.unary(Request::new(request), path, ProstCodec::default()).await;
            reply.map(tonic::Response::into_inner).map_err(name_broken_connection)
        };
        let late = |_| Err(Status::deadline_exceeded(format!("no answer within {deadline:?}")));
        let reply = tokio::time::timeout(deadline, exchange).await.unwrap_or_else(late);
        let code = reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        CALLS.with_label_values(&[method, &format!("{code:?}")]).inc();
        reply
    }
}

/// A status with a source was made on this side, when the connection broke, whatever its code says.
fn name_broken_connection(status: Status) -> Status {
    match std::error::Error::source(&status) {
        Some(_) => Status::unavailable(format!("cannot reach the container runtime: {}", status.message())),
        None => status,
    }
}

/// Whether the runtime is down or slow, as opposed to having refused the call.
pub(crate) fn is_outage(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled)
}
