//! Keeps the serving certificate and the registration in step, on every replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::{join, join_all, join3};
use kube::Client;
use refit_runtime::Leadership;
use refit_runtime::client::signal_changes;
use rustls::sign::CertifiedKey;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::certificates::{self, CertificateStore, Certificates};
use crate::registration::{Endpoint, Registered, Registrar, RegistrationTarget};
use crate::{WebhookOptions, Webhooks, probe};

const RESYNC: Duration = Duration::from_secs(60);
const PASS_TIMEOUT: Duration = Duration::from_secs(20);
const READ_ATTEMPTS: u32 = 4;
/// The pause between two reconciles lies within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const PEER_CHECK: Duration = Duration::from_millis(500);
/// How long a replaced authority stays trusted, for replicas that have not switched yet.
const AUTHORITY_OVERLAP: Duration = Duration::from_secs(10 * 60);
/// How long API servers get to learn of a new authority before it is used.
const TRUST_DELAY: Duration = Duration::from_secs(3);

/// This is `Ok` from the moment that the webhooks are first ready. Until then the error says what is in the way.
pub(crate) type StartupResult = Result<(), String>;

pub(crate) struct Keeper {
    client: Client,
    webhooks: Arc<Webhooks>,
    options: WebhookOptions,
    leader: Leadership,
    store: CertificateStore,
    registrar: Registrar,
    serving: watch::Sender<Option<Arc<CertifiedKey>>>,
    serving_authority: Option<String>,
    retiring: Vec<(String, Instant)>,
    has_registered: bool,
    /// The CRDs' parts, and when they were read. The CRDs are large, and change far less often than the configurations.
    crds: Option<(Vec<Registered>, Instant)>,
}

/// The state in which a reconcile left the registration.
enum RegistrationState {
    Leading,
    Following,
    /// The registration names another replica's URL, so this replica checks that the other replica stays alive.
    BehindPeer(Endpoint),
}

impl Keeper {
    pub(crate) fn new(
        client: Client,
        webhooks: Arc<Webhooks>,
        options: WebhookOptions,
        leader: Leadership,
        serving: watch::Sender<Option<Arc<CertifiedKey>>>,
    ) -> Self {
        Self {
            store: CertificateStore::new(&client, &options),
            registrar: Registrar::new(client.clone(), options.clone()),
            client,
            webhooks,
            options,
            leader,
            serving,
            serving_authority: None,
            retiring: Vec::new(),
            has_registered: false,
            crds: None,
        }
    }

    pub(crate) async fn run(mut self, progress: watch::Sender<StartupResult>) {
        let (client, store, changed) =
            (self.client.clone(), self.store.clone(), self.webhooks.change_signal());
        let targets = RegistrationTarget::all(&self.webhooks);
        let (crd_changed, are_crds_outdated) = (Notify::new(), AtomicBool::new(false));
        let watches = targets.iter().map(|it| {
            let signal: &Notify = if it.is_crd() { &crd_changed } else { &changed };
            signal_changes(&client, &it.collection, &it.name, signal)
        });
        let crd_changes = async {
            loop {
                crd_changed.notified().await;
                are_crds_outdated.store(true, Ordering::Relaxed);
                changed.notify_one();
            }
        };
        let watches = join3(join_all(watches), crd_changes, store.signal_changes(&client, &changed));
        let reconciles = async {
            let mut failures = 0;
            loop {
                if are_crds_outdated.swap(false, Ordering::Relaxed) || failures > 0 {
                    self.crds = None;
                }
                let (is_ready, started) = (progress.borrow().is_ok(), Instant::now());
                let reconcile = timeout(PASS_TIMEOUT, self.reconcile(&targets, is_ready)).await;
                match reconcile.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                    Ok(state) => {
                        failures = 0;
                        let _ = progress.send(Ok(()));
                        // While the registration keeps changing, many changes share one reconcile.
                        let pause = (started.elapsed() * 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                        tokio::select! {
                            _ = join(changed.notified(), sleep(pause)) => {}
                            () = self.outdates(&state) => are_crds_outdated.store(true, Ordering::Relaxed),
                            () = sleep(RESYNC) => {}
                        }
                    }
                    Err(error) => {
                        // The first few failures usually come from two replicas that race, or from an API server that
                        // is catching up.
                        if failures >= 3 {
                            tracing::warn!("cannot maintain the webhooks: {error:#}");
                        }
                        if !is_ready {
                            let _ = progress.send(Err(format!("{error:#}")));
                        }
                        sleep(Duration::from_millis(50 << failures)).await;
                        failures = (failures + 1).min(6);
                    }
                }
            }
        };
        tokio::select! {
            _ = watches => {}
            () = reconciles => {}
        }
    }

    async fn reconcile(
        &mut self,
        targets: &[RegistrationTarget],
        is_ready: bool,
    ) -> anyhow::Result<RegistrationState> {
        let certificates = certificates::load(&self.store, &self.options).await?;
        let is_new_authority =
            self.serving_authority.as_ref().is_some_and(|old| *old != certificates.authority);
        let authorities = self.authorities_to_trust(&certificates);
        if !is_new_authority {
            self.serve(&certificates);
        }
        let state = self.register(targets, &certificates.authority, &authorities).await?;
        if is_new_authority {
            sleep(TRUST_DELAY).await;
            self.serve(&certificates);
            tracing::info!("now serving a certificate from the new authority");
        }
        // A Service has no endpoints until a replica is ready, so a round trip is tried only for a registered URL.
        if !is_ready && self.options.host.is_some() {
            probe::round_trip(&self.client, &self.options.namespace).await?;
        }
        Ok(state)
    }

    fn serve(&mut self, certificates: &Certificates) {
        self.serving.send_replace(Some(certificates.key.clone()));
        self.serving_authority = Some(certificates.authority.clone());
    }

    /// Returns the current authority, followed by the authorities that a replica may still be using.
    fn authorities_to_trust(&mut self, certificates: &Certificates) -> String {
        let current = &certificates.authority;
        self.retiring.retain(|(old, since)| old != current && since.elapsed() < AUTHORITY_OVERLAP);
        for old in self.serving_authority.iter().chain(&certificates.replaced_authority) {
            if old != current && self.retiring.iter().all(|(known, _)| known != old) {
                self.retiring.push((old.clone(), Instant::now()));
            }
        }
        self.retiring.iter().fold(current.clone(), |bundle, (old, _)| bundle + "\n" + old)
    }

    /// Only the leader rewrites every difference. Another replica writes once as it starts, and after that only to
    /// repair what cannot work, so replicas with different ports, gates or releases never undo each other's writes.
    async fn register(
        &mut self,
        targets: &[RegistrationTarget],
        authority: &str,
        bundle: &str,
    ) -> anyhow::Result<RegistrationState> {
        let (crds, configurations) = targets.iter().partition(|target| target.is_crd());
        let (crds, read_at) = match self.crds.take().filter(|(_, read_at)| read_at.elapsed() < RESYNC) {
            Some(known) => known,
            None => (self.read_each(crds).await?, Instant::now()),
        };
        // The configurations are read last and written first, because admission widens them meanwhile.
        let mut registered = self.read_each(configurations).await?;
        registered.extend(crds.iter().cloned());
        self.crds = Some((crds, read_at));
        let is_leader = self.leader.is_held();
        if !is_leader && let Some(state) = self.leave_alone(&registered, authority).await {
            return Ok(state);
        }
        self.registrar.register(registered, &self.webhooks, bundle, is_leader).await?;
        self.has_registered = true;
        Ok(if is_leader { RegistrationState::Leading } else { RegistrationState::Following })
    }

    /// Reads one at a time. Reading all at once would take a dozen TLS handshakes, and megabytes for the CRDs' schemas.
    async fn read_each(&self, targets: Vec<&RegistrationTarget>) -> anyhow::Result<Vec<Registered>> {
        let mut registered = Vec::new();
        for target in targets {
            registered.extend(self.read(target).await?);
        }
        Ok(registered)
    }

    /// Reads with retries, because a reconcile needs a dozen reads, and a server that sheds load rarely answers them
    /// all at the first try.
    async fn read(&self, target: &RegistrationTarget) -> anyhow::Result<Option<Registered>> {
        for attempt in 1..READ_ATTEMPTS {
            match target.read(&self.client).await {
                Err(_) => sleep(Duration::from_millis(100) * attempt).await,
                read => return read,
            }
        }
        target.read(&self.client).await
    }

    /// Returns `None` if some part of the registration cannot work. The parts may differ from each other, as they do
    /// while the leader rewrites them one by one.
    async fn leave_alone(&self, registered: &[Registered], authority: &str) -> Option<RegistrationState> {
        let mut state = RegistrationState::Following;
        for endpoint in Endpoint::all_in(registered)? {
            if endpoint.origin != self.options.origin() {
                state = probe::answers(&endpoint).await.then_some(RegistrationState::BehindPeer(endpoint))?;
            } else if !self.has_registered || !endpoint.authorities.contains(authority) {
                return None;
            }
        }
        Some(state)
    }

    /// Resolves when entries are due to narrow, this replica has become the leader, or the registered peer
    /// has died.
    async fn outdates(&self, state: &RegistrationState) {
        match state {
            RegistrationState::Leading => match self.registrar.narrower.next_step() {
                Some(due) => sleep(due.saturating_duration_since(Instant::now()).max(PEER_CHECK)).await,
                None => std::future::pending().await,
            },
            RegistrationState::Following => self.leader.held().await,
            RegistrationState::BehindPeer(peer) => {
                while timeout(PEER_CHECK, self.leader.held()).await.is_err() && probe::answers(peer).await {}
            }
        }
    }
}
