//! Adds covers to the webhook configurations. Objects that are admitted at the same time share one write, whatever
//! their kinds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use http::Method;
use kube::Client;
use parking_lot::Mutex;
use refit_cache::transport;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::widening::widened;
use super::{CallOrder, Cover, PodHook};
use crate::AdmissionPhase;
use crate::api_servers::ApiServers;
use crate::registration::configuration_url;

/// An API server acts on a configuration a few milliseconds after it has got it.
const TAKES_EFFECT: Duration = Duration::from_millis(50);
/// A request that hangs must leave time for the objects that wait behind it.
const ROUND_TIMEOUT: Duration = Duration::from_secs(15);

/// The pods that one object needs each hook of a phase to be sent.
pub(super) type NeededCovers = Vec<(PodHook, Vec<Cover>)>;

struct WaitingObject {
    needs: NeededCovers,
    reply: oneshot::Sender<Result<()>>,
}

#[derive(Default)]
struct WideningQueue {
    /// This is `Some` for as long as a task serves the queue.
    waiting: Option<Vec<WaitingObject>>,
    /// The API servers are known to act on the configuration that has this resourceVersion.
    in_effect: Option<String>,
}

#[derive(Default)]
pub(crate) struct Widener {
    by_phase: [Mutex<WideningQueue>; 2],
    pub(crate) api_servers: ApiServers,
}

impl Widener {
    /// Returns once the API servers send these pods to their hooks.
    pub(super) async fn widen(
        self: &Arc<Self>,
        client: &Client,
        order: &Arc<CallOrder>,
        phase: AdmissionPhase,
        needs: NeededCovers,
    ) -> Result<()> {
        if needs.is_empty() {
            return Ok(());
        }
        let (reply, answer) = oneshot::channel();
        // The work is a task of its own, so that a client that hangs up does not cancel it for the others.
        let start = || {
            let (widener, client, order) = (self.clone(), client.clone(), order.clone());
            tokio::spawn(WideningTask { widener, client, order, phase }.serve());
            Vec::new()
        };
        self.by_phase[phase as usize]
            .lock()
            .waiting
            .get_or_insert_with(start)
            .push(WaitingObject { needs, reply });
        answer.await?
    }
}

struct WideningTask {
    widener: Arc<Widener>,
    client: Client,
    order: Arc<CallOrder>,
    phase: AdmissionPhase,
}

impl WideningTask {
    fn queue(&self) -> &Mutex<WideningQueue> {
        &self.widener.by_phase[self.phase as usize]
    }

    async fn serve(self) {
        while let Some(batch) = self.gather() {
            let mut parts = vec![batch];
            while let Some(mut part) = parts.pop() {
                let outcome = timeout(ROUND_TIMEOUT, self.round(&part)).await;
                match outcome.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                    // The halves are tried apart, so that an object whose entry is refused fails alone.
                    Err(error) if error.is::<EntriesRefused>() && part.len() > 1 => {
                        parts.extend([part.split_off(part.len() / 2), part]);
                    }
                    outcome => {
                        let answer = || outcome.as_ref().copied().map_err(|error| anyhow!("{error:#}"));
                        part.into_iter().for_each(|object| drop(object.reply.send(answer())));
                    }
                }
            }
        }
    }

    /// Takes the objects whose admission still waits. `None` ends the task.
    fn gather(&self) -> Option<Vec<WaitingObject>> {
        let mut queue = self.queue().lock();
        let mut batch = queue.waiting.take()?;
        batch.retain(|object| !object.reply.is_closed());
        queue.waiting = Some(Vec::new()).filter(|_| !batch.is_empty());
        Some(batch).filter(|batch| !batch.is_empty())
    }

    async fn round(&self, batch: &[WaitingObject]) -> Result<()> {
        let mut by_hook = BTreeMap::new();
        for (hook, covers) in batch.iter().flat_map(|object| &object.needs) {
            by_hook.entry(hook.name()).or_insert((hook, Vec::new())).1.extend(covers.iter().cloned());
        }
        let url = configuration_url(self.phase);
        let stored = self.write(&url, &Vec::from_iter(by_hook.into_values())).await?;
        let resource_version = stored["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        // Even if no write was needed, another replica may have added the covers only a moment ago.
        if self.queue().lock().in_effect.as_deref() != Some(resource_version) {
            self.widener.api_servers.catch_up(&self.client, &url, resource_version).await?;
            sleep(TAKES_EFFECT).await;
            self.queue().lock().in_effect = Some(resource_version.to_owned());
        }
        Ok(())
    }

    /// Returns a stored configuration that has the covers.
    async fn write(&self, url: &str, needs: &[(&PodHook, Vec<Cover>)]) -> Result<Value> {
        loop {
            let configuration = serde_json::from_str(&transport::get(&self.client, url).await?.success()?)?;
            let Some(patch) = widened(&configuration, needs, &self.order)? else { return Ok(configuration) };
            let body = patch.to_string().into_bytes();
            let reply =
                transport::send(&self.client, Method::PATCH, url, "application/merge-patch+json", body)
                    .await?;
            match reply.code {
                409 => {}
                400 | 413 | 422 => return Err(anyhow!(reply.refusal().message).context(EntriesRefused)),
                _ => return Ok(serde_json::from_str(&reply.success()?)?),
            }
        }
    }
}

#[derive(Debug)]
struct EntriesRefused;

impl std::fmt::Display for EntriesRefused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the API server refuses the entries")
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use futures::future::join_all;
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::pods::{CoverageRecord, PodOperation};

    /// Three API servers on one etcd. The second may lag, and the third is dead.
    struct ControlPlane {
        configuration: Value,
        writes: u64,
        second_has: u64,
    }

    fn connect(shared: &Arc<Mutex<ControlPlane>>, server: &str) -> Client {
        let (shared, server) = (shared.clone(), server.to_owned());
        let serve = move |request: http::Request<Body>| {
            let (shared, server) = (shared.clone(), server.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = String::from_utf8(body.collect_bytes().await?.into())?;
                anyhow::ensure!(server != "10.0.0.3", "connection refused");
                let (code, answer) = shared.lock().answer(&server, &head.uri, &body);
                Ok(http::Response::builder()
                    .status(code)
                    .body(Body::from(answer.to_string().into_bytes()))?)
            }
        };
        Client::new(tower::service_fn(serve), "default")
    }

    impl ControlPlane {
        fn answer(&mut self, server: &str, uri: &http::Uri, patch: &str) -> (u16, Value) {
            let wanted = uri.query().and_then(|query| query.strip_prefix("resourceVersion=")?.parse().ok());
            if uri.path().contains("endpointslices") {
                let endpoints = [1, 2, 3].map(|at| json!({"addresses": [format!("10.0.0.{at}")]}));
                return (200, json!({"ports": [{"port": 6443}], "endpoints": endpoints}));
            } else if server == "10.0.0.2" && wanted > Some(self.second_has) {
                return (504, json!({"message": "Too large resource version"}));
            } else if patch.contains("refused-team") {
                return (422, json!({"message": "it is invalid"}));
            } else if !patch.is_empty() {
                json_patch::merge(&mut self.configuration, &serde_json::from_str(patch).unwrap());
                self.writes += 1;
            }
            self.configuration["metadata"]["resourceVersion"] = self.writes.to_string().into();
            (200, self.configuration.clone())
        }
    }

    fn hook() -> PodHook {
        PodHook::new("pods.refit.dev", "/pods", PodOperation::Delete)
    }

    fn start(second_has: u64) -> (Arc<Mutex<ControlPlane>>, impl AsyncFn(&str) -> Result<()>) {
        let configuration = json!({"webhooks": [{"name": "other", "clientConfig": {"service": {}}}]});
        let shared = Arc::new(Mutex::new(ControlPlane { configuration, writes: 0, second_has }));
        let (widener, client, each) = (Arc::new(Widener::default()), connect(&shared, "any"), shared.clone());
        let connector = move |address: SocketAddr| Ok(connect(&each, &address.ip().to_string()));
        assert!(widener.api_servers.connect.set(Box::new(connector)).is_ok());
        let admit = async move |namespace: &str| {
            let needs = vec![(hook(), vec![Cover::namespace(namespace)])];
            widener.widen(&client, &Arc::default(), AdmissionPhase::Validating, needs).await
        };
        (shared, admit)
    }

    #[tokio::test(start_paused = true)]
    async fn objects_that_come_together_share_a_write_and_a_refused_one_fails_alone() {
        let (shared, admit) = start(u64::MAX);
        let teams: Vec<_> = (0..185).map(|at| format!("team-{at}")).collect();
        assert!(join_all(teams.iter().map(|team| admit(team))).await.iter().all(Result::is_ok));
        assert_eq!(shared.lock().writes, 1);

        let outcomes = join_all(["a", "refused-team", "b", "c"].map(|team| admit(team))).await;
        assert_eq!(Vec::from_iter(outcomes.iter().map(Result::is_ok)), [true, false, true, true]);
        let record = CoverageRecord::of(&shared.lock().configuration);
        let mut admitted = teams.iter().map(String::as_str).chain(["a", "b", "c"]);
        assert!(admitted.all(|team| record.includes(&hook(), &Cover::namespace(team))));
    }

    #[tokio::test(start_paused = true)]
    async fn no_object_is_admitted_while_an_api_server_lacks_its_entries() {
        let (shared, admit) = start(0);
        // The second attempt finds the entries stored.
        for _ in 0..2 {
            let message = admit("shop").await.unwrap_err().to_string();
            assert!(message.contains("10.0.0.2:6443 does not have the new entries"), "{message}");
        }
        shared.lock().second_has = 1;
        admit("shop").await.unwrap();
        assert_eq!(shared.lock().writes, 1);
    }
}
