//! Starts the manager, serves and leads, and hands over at the end.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use refit_api::Gate;
use refit_cache::Cache;
use refit_installation::Leader;
use refit_runtime::process::{self, Readiness, variable};
use refit_runtime::{Context, Leadership, client};
use refit_webhook::{Server, WebhookOptions};
use tokio::time::{sleep, timeout};

use crate::election::Election;
use crate::flags::Flags;
use crate::namespace::{check_namespace, own_namespace};
use crate::{controllers, gates};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// API servers go on sending requests until they learn that this replica is leaving.
const LINGER: Duration = Duration::from_secs(2);
/// Behind a Service, API servers learn that only after the endpoints, and often kube-proxy, have caught up.
const LINGER_BEHIND_SERVICE: Duration = Duration::from_secs(5);

struct RunningManager {
    context: Context,
    server: Server,
    election: Election,
    readiness: Readiness,
}

pub(crate) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let mut termination = pin!(process::termination()?);
    let mut manager = tokio::select! {
        started = RunningManager::start(flags) => started?,
        () = &mut termination => return Ok(()),
    };
    let outcome = tokio::select! {
        error = manager.election.lead() => {
            manager.context.leadership.release();
            return Err(error);
        }
        error = overdue_caches(&manager.context.cache, flags.controller_cache_sync_timeout) => Err(error),
        () = termination => Ok(()),
    };
    manager.hand_over().await;
    outcome
}

impl RunningManager {
    /// Returns once admission works, so that no controller writes before its own webhook can answer.
    async fn start(flags: &Flags) -> anyhow::Result<Self> {
        let gates = gates::parse(&flags.feature_gates, variable("CUSTOM_RESOURCE_ENABLE").as_deref())?;
        let namespace = own_namespace()?;
        let watched = flags.namespace.clone().filter(|namespace| !namespace.is_empty());
        watched.iter().try_for_each(|watched| check_namespace("--namespace", watched))?;
        flags.exempt_namespaces.iter().try_for_each(|name| check_namespace("--exempt-namespaces", name))?;
        let options = WebhookOptions::from_env(&namespace, gates.is_on(Gate::EnableExternalCerts), variable)?;
        flags.election.check()?;

        tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting refit-manager");
        flags.log_inert();
        gates::report(gates)?;
        raise_open_file_limit();
        let readiness = serve_probes(flags).await?;

        let client = client::connect(flags.kubeconfig.as_deref(), "kruise-manager").await?;
        let (cache, leadership) = (Cache::new(client.clone(), watched), Leadership::new());
        let context =
            Context::new(client.clone(), cache, gates, leadership.clone(), flags.settings(namespace));
        let mut election =
            Election::new(client.clone(), &flags.election, leadership.clone(), describe(&context, flags))?;
        election.note_vacancy().await;
        let patience = flags.webhook_initialize_timeout;
        let mut webhooks = timeout(patience, controllers::install(&context, flags))
            .await
            .context("the API server does not answer")??;
        webhooks.reach_api_servers(client::connector(flags.kubeconfig.as_deref(), "kruise-manager").await?);
        let server = Server::start(client, webhooks, options, leadership).await?;
        server.ready_within(patience).await?;
        readiness.set(true);
        tracing::info!("the webhooks are ready");
        Ok(Self { context, server, election, readiness })
    }

    async fn hand_over(mut self) {
        tracing::info!("shutting down");
        self.readiness.set(false);
        self.server.begin_to_leave();
        self.context.leadership.release();
        // A write still under way must not land after the next leader has begun.
        match timeout(DRAIN_TIMEOUT, self.context.drain()).await {
            Ok(()) => self.election.resign().await,
            Err(_) => tracing::warn!("writes are still under way, so the Lease is left to expire"),
        }
        sleep(if variable("WEBHOOK_HOST").is_some() { LINGER } else { LINGER_BEHIND_SERVICE }).await;
        self.server.shut_down().await;
    }
}

/// Returns what this manager publishes on the Lease while it leads.
fn describe(context: &Context, flags: &Flags) -> Leader {
    let changed = context.gates.iter().filter(|(gate, on)| *on != gate.is_on_by_default());
    let mut leader = Leader {
        version: env!("CARGO_PKG_VERSION").into(),
        feature_gates: changed.map(|(gate, on)| format!("{gate}={on}")).collect(),
        ..Leader::default()
    };
    refit_suite::FEATURES.iter().for_each(|feature| (feature.publish_flags)(&flags.matches, &mut leader));
    leader
}

/// Container runtimes often start a process with a limit of 1,024 files. Webhook connections alone could use those up,
/// and the Lease could then not be renewed.
fn raise_open_file_limit() {
    let files = Resource::RLIMIT_NOFILE;
    if let Err(error) = getrlimit(files).and_then(|(_, most)| setrlimit(files, most, most)) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

async fn serve_probes(flags: &Flags) -> anyhow::Result<Readiness> {
    let readiness = Readiness::default();
    if let Some(address) = &flags.metrics_addr {
        process::serve(address, process::metrics_routes()).await.context("--metrics-addr")?;
    }
    if let Some(address) = &flags.health_probe_addr {
        let routes = process::health_routes(readiness.clone());
        process::serve(address, routes).await.context("--health-probe-addr")?;
    }
    Ok(readiness)
}

/// Resolves only if the caches stop filling.
async fn overdue_caches(cache: &Cache, limit: Duration) -> anyhow::Error {
    if !cache.fills_without_stalling(limit).await {
        return anyhow!(
            "the caches did not fill, and made no progress for {limit:?} (--controller-cache-sync-timeout)"
        );
    }
    tracing::info!("the caches are filled");
    std::future::pending().await
}
