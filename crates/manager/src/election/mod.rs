//! Leader election on a Lease, which OpenKruise's managers contend for in the same way.

mod candidate;

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use candidate::{LeaseCandidate, LeaseRecord, Move};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus::{IntGauge, register_int_gauge, register_int_gauge_vec};
use refit_installation::Leader;
use refit_runtime::Leadership;
use refit_runtime::client::signal_changes;
use refit_runtime::process::parse_duration;
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout, timeout_at};

const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args, Clone)]
pub(crate) struct ElectionFlags {
    /// Act only while holding the Lease; turn off only with a single replica
    #[arg(long = "enable-leader-election", default_value_t = true)]
    enabled: bool,
    /// The Lease's name
    #[arg(long = "leader-election-id", default_value = "kruise-manager")]
    lease_name: String,
    /// The Lease's namespace
    #[arg(long = "leader-election-namespace", default_value = "kruise-system")]
    lease_namespace: String,
    /// The kind of lock
    #[arg(long = "leader-election-resource-lock", default_value = "leases", value_parser = ["leases"])]
    lock: String,
    /// How long a standby waits for a Lease that is not renewed
    #[arg(long = "leader-election-lease-duration", default_value = "15s", value_parser = parse_duration)]
    lease_duration: Duration,
    /// How long the leader acts without a renewal
    #[arg(long = "leader-election-renew-deadline", default_value = "10s", value_parser = parse_duration)]
    renew_deadline: Duration,
    /// How often the Lease is renewed
    #[arg(long = "leader-election-retry-period", default_value = "2s", value_parser = parse_duration)]
    retry_period: Duration,
}

impl ElectionFlags {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        crate::namespace::check_namespace("--leader-election-namespace", &self.lease_namespace)?;
        ensure!(
            refit_api::names::is_dns_subdomain(&self.lease_name),
            "--leader-election-id must be usable as the name of a Lease"
        );
        ensure!(
            self.lease_duration > self.renew_deadline,
            "--leader-election-lease-duration must be longer than --leader-election-renew-deadline"
        );
        ensure!(
            self.renew_deadline > self.retry_period && !self.retry_period.is_zero(),
            "--leader-election-retry-period must be above 0 and below --leader-election-renew-deadline"
        );
        Ok(())
    }
}

pub(crate) struct Election {
    client: Client,
    leases: Api<Lease>,
    flags: ElectionFlags,
    identity: String,
    /// The value of [`Leader::ANNOTATION`].
    description: String,
    candidate: LeaseCandidate,
    /// This replica's last write, which spares the next renewal a read.
    written: Option<Lease>,
    /// The resourceVersion of a Lease that was found released, and the time of that read.
    vacancy: Option<(String, Instant)>,
    leadership: Leadership,
    gauges: [IntGauge; 2],
}

impl Election {
    pub(crate) fn new(
        client: Client,
        flags: &ElectionFlags,
        leadership: Leadership,
        about: Leader,
    ) -> anyhow::Result<Self> {
        let identity = format!("{}_{}", nix::unistd::gethostname()?.to_string_lossy(), random_uuid());
        let help = "1 while this replica is the leader";
        let by_lease = register_int_gauge_vec!("leader_election_master_status", help, &["name"])?;
        Ok(Self {
            leases: Api::namespaced(client.clone(), &flags.lease_namespace),
            client,
            flags: flags.clone(),
            candidate: LeaseCandidate::new(identity.clone(), flags.renew_deadline),
            description: serde_json::to_string(&Leader { identity: identity.clone(), ..about })?,
            identity,
            written: None,
            vacancy: None,
            leadership,
            gauges: [
                register_int_gauge!("kruise_manager_is_leader", help)?,
                by_lease.with_label_values(&[&flags.lease_name]),
            ],
        })
    }

    /// Call this before the caches begin to fill. If nobody holds the Lease from now until this replica does, the
    /// caches lack no write of an earlier leader, and pods need not be read again.
    pub(crate) async fn note_vacancy(&mut self) {
        if self.flags.enabled
            && let Ok(Ok(Some(lease))) =
                timeout(self.flags.retry_period, self.leases.get_opt(&self.flags.lease_name)).await
        {
            let record = self.record_of(&lease);
            self.vacancy = record.holder.is_empty().then(|| (record.resource_version, Instant::now()));
        }
    }

    /// Waits for the Lease, and then holds the leadership for as long as the Lease can be renewed. Returns why the
    /// renewal failed.
    pub(crate) async fn lead(&mut self) -> anyhow::Error {
        if !self.flags.enabled {
            return self.lead_unopposed().await;
        }
        self.acquire().await;
        tracing::info!(identity = self.identity, "this replica is now the leader");
        let mut next = Instant::now() + self.flags.retry_period;
        while let Some(until) = self.candidate.leads_until().filter(|until| next < *until) {
            sleep_until(next.into()).await;
            next = match self.attempt_before(until).await {
                Some(Move::Stop) => break,
                Some(_) => Instant::now() + self.flags.retry_period,
                None => Instant::now() + self.flags.retry_period / 4,
            };
        }
        anyhow!(
            "lost the Lease {}: it could not be renewed in time, or has another holder",
            self.flags.lease_name
        )
    }

    async fn lead_unopposed(&self) -> anyhow::Error {
        self.show_leading(true);
        loop {
            self.leadership.hold_until(Instant::now() + Duration::from_secs(24 * 3600));
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    }

    async fn acquire(&mut self) {
        let (client, changed) = (self.client.clone(), Notify::new());
        let (collection, name) = (self.leases.resource_url().to_owned(), self.flags.lease_name.clone());
        let attempts = async {
            loop {
                let outcome = self.attempt_before(Instant::now() + self.flags.renew_deadline).await;
                let soon = Instant::now() + self.flags.retry_period;
                let next = match outcome {
                    Some(Move::Acquire) => return,
                    Some(Move::WaitUntil(expiry)) => expiry.min(soon),
                    _ => soon,
                };
                let _ = timeout_at(next.into(), changed.notified()).await;
            }
        };
        tokio::select! {
            () = signal_changes(&client, &collection, &name, &changed) => {}
            () = attempts => {}
        }
    }

    /// Returns the move that was made, or `None` if the attempt failed.
    async fn attempt_before(&mut self, deadline: Instant) -> Option<Move> {
        // One request that hangs must leave time for another.
        let deadline = deadline.min(Instant::now() + self.flags.renew_deadline / 2);
        match timeout_at(deadline.into(), self.attempt()).await {
            Ok(Ok(made)) => return Some(made),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!("cannot use the Lease: {error}"),
            Err(_) => tracing::warn!("cannot use the Lease: the API server did not answer in time"),
        }
        None
    }

    async fn attempt(&mut self) -> kube::Result<Move> {
        let lease = match self.written.take() {
            Some(lease) => Some(lease),
            None => self.leases.get_opt(&self.flags.lease_name).await?,
        };
        let record = lease.as_ref().map(|lease| self.record_of(lease));
        let next = self.candidate.observe(record.as_ref(), Instant::now());
        if next == Move::Acquire {
            let sent = Instant::now();
            self.written = Some(self.write(self.claim_on(lease.unwrap_or_default())).await?);
            if let Some((resource_version, since)) = self.vacancy.take()
                && record.is_some_and(|record| record.resource_version == resource_version)
            {
                self.leadership.set_unopposed_since(since);
            }
            self.leadership.hold_until(self.candidate.acquired(sent));
            self.show_leading(true);
        }
        Ok(next)
    }

    fn record_of(&self, lease: &Lease) -> LeaseRecord {
        let spec = lease.spec.clone().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        LeaseRecord {
            holder: spec.holder_identity.unwrap_or_default(),
            duration: seconds.map_or(self.flags.lease_duration, Duration::from_secs),
            resource_version: lease.metadata.resource_version.clone().unwrap_or_default(),
        }
    }

    fn claim_on(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.flags.lease_name.clone());
        let annotations = lease.metadata.annotations.get_or_insert_default();
        annotations.insert(Leader::ANNOTATION.into(), self.description.clone());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.flags.lease_duration.as_secs_f64().ceil() as i32);
        lease
    }

    /// Fails with a conflict if the Lease is no longer as it was read.
    async fn write(&self, lease: Lease) -> kube::Result<Lease> {
        match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.flags.lease_name, &PostParams::default(), &lease).await,
            None => self.leases.create(&PostParams::default(), &lease).await,
        }
    }

    /// Lets a standby take over at once. The caller has stopped writing.
    pub(crate) async fn resign(&mut self) {
        self.show_leading(false);
        if !self.flags.enabled {
            return;
        }
        match timeout(RESIGN_TIMEOUT, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("the Lease is left to expire: {error}"),
            Err(_) => tracing::warn!("the Lease is left to expire: the API server did not answer in time"),
        }
    }

    async fn release(&self) -> kube::Result<()> {
        // The Lease is read again, since a write may have been under way when the election was interrupted.
        let is_ours = |lease: &Lease| self.record_of(lease).holder == self.identity;
        while let Some(mut lease) = self.leases.get_opt(&self.flags.lease_name).await?.filter(is_ours) {
            let spec = lease.spec.get_or_insert_default();
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            match self.write(lease).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                written => return written.map(|_| tracing::info!("released the Lease")),
            }
        }
        Ok(())
    }

    fn show_leading(&self, is_leading: bool) {
        self.gauges.iter().for_each(|gauge| gauge.set(is_leading.into()));
    }
}

fn random_uuid() -> String {
    // The standard hasher is keyed by the system, unlike the default seed, which replicas could share.
    let mut random = fastrand::Rng::with_seed(RandomState::new().hash_one(()));
    let mut digits = |count| (0..count).map(|_| random.digit(16)).collect::<String>();
    format!("{}-{}-4{}-a{}-{}", digits(8), digits(4), digits(3), digits(3), digits(12))
}
