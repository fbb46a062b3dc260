//! Runs one probe again and again, never twice at a time.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use refit_api::IntOrString;
use refit_api::podprobe::{NodeProbe, ProbeResult, ProbeState};
use refit_cache::{Key, Meta, Pod, Uid, View, transport};
use refit_runtime::{Event, Target, now};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::{Code, Status};

use super::slots::NamespaceSlots;
use super::track::{ProbeRun, ProbeTrack};
use super::{metrics, network};
use crate::Daemon;
use crate::cri::{CriContainer, ProbedContainer, RunState};

/// A container that does not run is looked for this often, however long the period is.
const LOOK_FOR_CONTAINER: Duration = Duration::from_secs(2);
/// A probe whose address cannot be found asks the API server again no sooner than this.
const ASK_FOR_ADDRESS: Duration = Duration::from_secs(10);

pub(super) struct ProbeWorker {
    pub(super) daemon: Daemon,
    /// The metadata of the NodePodProbe.
    pub(super) node: Arc<Meta>,
    pub(super) pod: Key,
    pub(super) uid: Uid,
    pub(super) probe: NodeProbe,
    pub(super) slots: NamespaceSlots,
    pub(super) track: Mutex<ProbeTrack>,
    /// This is told of every change to what `track` would publish.
    pub(super) changed: Arc<Notify>,
}

/// The container that is being probed. Its address stays the same for as long as it runs.
struct ProbeTarget {
    container: ProbedContainer,
    ip: Option<(Result<IpAddr, Status>, Instant)>,
}

impl ProbeWorker {
    pub(super) async fn run(self: Arc<Self>, delay: Duration) {
        sleep(delay).await;
        let (period, mut target) = (self.probe.probe.period(), None);
        // The probes of one marker all begin at once. Their first pauses differ, or they would stay in step for ever.
        let mut next_period = period.mul_f64(0.5 + fastrand::f64());
        loop {
            let due = Instant::now();
            let slot = self.slots.take().await;
            let started = Instant::now();
            metrics::WAITED.inc_by((started - due).as_secs_f64());
            // A worker mostly sleeps, and should not hold the memory for a run meanwhile.
            let pause = Box::pin(self.run_once(&mut target)).await.unwrap_or_else(|error| {
                self.count_run("error");
                self.update(|track| track.note_problem(&error));
                period
            });
            drop(slot);
            let pause = match pause {
                Duration::MAX => std::mem::replace(&mut next_period, period),
                pause => pause.min(period),
            };
            sleep_until(started + pause).await;
        }
    }

    /// Returns how long after the start of this run the next one is due at the latest, which is `Duration::MAX` if the
    /// handler has run.
    async fn run_once(&self, target: &mut Option<ProbeTarget>) -> Result<Duration, Status> {
        let (status, target) = match (self.find_container(target).await?, target) {
            (Some(status), Some(target)) => (status, target),
            _ => {
                self.update(ProbeTrack::clear_problem);
                return Ok(LOOK_FOR_CONTAINER);
            }
        };
        let Some(due) = self.update(|track| track.observe(&self.probe, &status, now())) else {
            return Ok(LOOK_FOR_CONTAINER);
        };
        if let Ok(millis @ 1..) = u64::try_from(due.millis().saturating_sub(now().millis())) {
            return Ok(Duration::from_millis(millis));
        }
        let run = self.run_handler(target).await?;
        self.count_run(if run.is_success { "success" } else { "failure" });
        self.update(|track| track.count(&self.probe, run, now()));
        Ok(Duration::MAX)
    }

    /// Returns the state of the container's latest run, and makes that run the target.
    async fn find_container(&self, target: &mut Option<ProbeTarget>) -> Result<Option<CriContainer>, Status> {
        if let Some(known) = target
            && let Some(status) = known.container.status().await?.filter(|it| it.state == RunState::Running)
        {
            return Ok(Some(status));
        }
        for runtime in self.daemon.runtimes.known().await? {
            if let Some(container) = runtime.latest_container(&self.uid, &self.probe.container_name).await? {
                return target.insert(ProbeTarget { container, ip: None }).container.status().await;
            }
        }
        Ok(None)
    }

    async fn run_handler(&self, target: &mut ProbeTarget) -> Result<ProbeRun, Status> {
        let (spec, limit) = (&self.probe.probe, self.probe.probe.timeout());
        let run = if let Some(exec) = &spec.exec {
            match target.container.exec(&exec.command, limit).await {
                Ok((0, output)) => Some(ProbeRun::new(true, output)),
                Ok((code, output)) if output.is_empty() => {
                    Some(ProbeRun::new(false, format!("the command exited with {code}")))
                }
                Ok((_, output)) => Some(ProbeRun::new(false, output)),
                Err(status) if status.code() == Code::DeadlineExceeded => None,
                Err(status) => return Err(status),
            }
        } else if let Some(http) = &spec.http_get {
            timeout(limit, network::get(self.address(target, &http.port).await?, http)).await.ok()
        } else if let Some(tcp) = &spec.tcp_socket {
            timeout(limit, network::connect(self.address(target, &tcp.port).await?)).await.ok()
        } else {
            return Err(Status::unimplemented("only exec, httpGet and tcpSocket probes can be run"));
        };
        Ok(run.unwrap_or_else(|| ProbeRun::new(false, format!("timed out after {limit:?}"))))
    }

    /// The NodePodProbe's `IP` and a handler's `host` are never used, since they could name any address.
    async fn address(&self, target: &mut ProbeTarget, port: &IntOrString) -> Result<SocketAddr, Status> {
        let port = network::port_number(port)?;
        let known = target.ip.take().filter(|(ip, found)| ip.is_ok() || found.elapsed() < ASK_FOR_ADDRESS);
        let found = match known {
            Some(known) => known,
            None => match target.container.own_ip().await? {
                Some(ip) => (Ok(ip), Instant::now()),
                None => (self.ip_by_status(port).await, Instant::now()),
            },
        };
        target.ip.insert(found).0.clone().map(|ip| SocketAddr::new(ip, port))
    }

    async fn ip_by_status(&self, port: u16) -> Result<IpAddr, Status> {
        let path = Pod::RESOURCE.object_path(&self.pod.namespace, &self.pod.name);
        let json = transport::get_if_exists(&self.daemon.context.client, &path).await;
        let json = json.map_err(|error| Status::unavailable(format!("cannot read the pod: {error:#}")))?;
        let pod = json.and_then(|json| Pod::decode(&json).ok()).filter(|pod| pod.meta.uid == self.uid);
        let pod = pod.ok_or_else(|| Status::not_found("the pod no longer exists"))?;
        network::ip_by_status(&pod, &self.probe.container_name, port)
    }

    /// Changes the track, and tells of what that has changed.
    fn update<T>(&self, change: impl FnOnce(&mut ProbeTrack) -> T) -> T {
        let mut track = self.track.lock();
        let (result, problem) = (track.result.clone(), track.problem.clone());
        let outcome = change(&mut track);
        if (&result, &problem) != (&track.result, &track.problem) {
            self.changed.notify_one();
        }
        if let Some(new) = track.result.as_ref().filter(|new| result.map(|old| old.state) != Some(new.state))
        {
            self.announce(new);
        }
        outcome
    }

    fn announce(&self, ProbeResult { name, state, message, .. }: &ProbeResult) {
        let event = match state {
            ProbeState::Succeeded => Event::normal("KruiseProbeSucceeded", format!("Probe {name} succeeded")),
            ProbeState::Failed => Event::warning("KruiseProbeFailed", format!("Probe {name} failed")),
            ProbeState::Unknown => Event::normal(
                "KruiseProbeFailed",
                format!("Probe {name} has no result for this container yet"),
            ),
        };
        let (key, uid) = (self.pod.clone(), Some(self.uid.clone()));
        let on = Some(Target { resource: Pod::RESOURCE, key, uid, resource_version: None });
        let cause = (!message.trim().is_empty()).then(|| message.trim().to_owned());
        self.daemon.context.record("kruise-daemon", Pod::RESOURCE, &self.node, Event { on, cause, ..event });
    }

    fn count_run(&self, result: &str) {
        let spec = &self.probe.probe;
        let network = if spec.http_get.is_some() { "httpGet" } else { "tcpSocket" };
        metrics::RUNS.with_label_values(&[if spec.exec.is_some() { "exec" } else { network }, result]).inc();
    }
}
