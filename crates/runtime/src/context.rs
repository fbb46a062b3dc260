//! What the controllers of one manager share.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kube::Client;
use refit_api::Gates;
use refit_cache::{Cache, Meta, Resource};
use refit_owners::Owners;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tracing::warn;

use crate::budget::Budget;
use crate::events::{Publisher, Recorder};
use crate::executor::{Executor, Outcome};
use crate::retry_turns::RetryTurns;
use crate::term::LeaderTerm;
use crate::{Event, Leadership, MetricSource, Write};

/// The manager's flags, as far as controllers depend on them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The manager's own namespace.
    pub namespace: String,
    /// Further namespaces whose pods reach no webhook.
    pub exempt_namespaces: Vec<String>,
    /// The bound on controllers' requests. One workload may use half of it.
    pub max_in_flight: usize,
    pub qps: Option<f64>,
    pub burst: u32,
    pub retry_base_delay: Duration,
    pub retry_max_delay: Duration,
    pub retry_qps: f64,
    pub retry_burst: u32,
    /// Every object is reconciled this often, even if nothing has changed.
    pub sync_period: Option<Duration>,
    /// How long a write that got no answer is sent again.
    pub write_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            namespace: "kruise-system".into(),
            exempt_namespaces: Vec::new(),
            max_in_flight: 64,
            qps: None,
            burst: 50,
            retry_base_delay: Duration::from_millis(5),
            retry_max_delay: Duration::from_secs(30),
            retry_qps: 10.0,
            retry_burst: 100,
            sync_period: None,
            write_timeout: Duration::from_secs(300),
        }
    }
}

/// A cheap handle to everything that controllers share.
#[derive(Clone)]
pub struct Context(Arc<SharedContext>);

/// Holds everything that the controllers of one process share.
pub struct SharedContext {
    pub client: Client,
    pub cache: Cache,
    pub owners: Owners,
    pub gates: Gates,
    pub leadership: Leadership,
    pub settings: Settings,
    pub(crate) executor: Arc<Executor>,
    pub(crate) recorder: Recorder,
    admission_recorder: Recorder,
    pub(crate) retries: RetryTurns,
    pub(crate) budget: OnceLock<Box<dyn Budget>>,
    pub(crate) metric_source: OnceLock<Arc<dyn MetricSource>>,
    term: OnceCell<Arc<LeaderTerm>>,
}

impl Deref for Context {
    type Target = SharedContext;

    fn deref(&self) -> &SharedContext {
        &self.0
    }
}

impl Context {
    /// Makes the context, and starts the tasks that publish events.
    pub fn new(
        client: Client,
        cache: Cache,
        gates: Gates,
        leadership: Leadership,
        settings: Settings,
    ) -> Self {
        let executor = Arc::new(Executor::new(cache.clone(), leadership.clone(), &settings));
        let recorder = Recorder::start(executor.clone(), Publisher::Leader);
        let admission_recorder = Recorder::start(executor.clone(), Publisher::AnyReplica);
        let retries = RetryTurns::new(&settings);
        let (budget, term) = (OnceLock::new(), OnceCell::new());
        let owners = Owners::new(client.clone(), cache.clone());
        tokio::spawn(forget_owners_at_rewinds(cache.clone(), owners.clone()));
        Context(Arc::new(SharedContext {
            owners,
            client,
            cache,
            gates,
            leadership,
            settings,
            executor,
            recorder,
            admission_recorder,
            retries,
            budget,
            metric_source: OnceLock::new(),
            term,
        }))
    }

    /// Makes writes in order, up to the first that does not succeed. This is for work that is not a
    /// [`Plan`](crate::Plan).
    pub async fn write(&self, writes: &[Write]) -> Outcome {
        self.executor.run(writes).await
    }

    /// Records an event on an object, in the background.
    pub fn record(&self, source: &'static str, resource: Resource, object: &Meta, event: Event) {
        self.recorder.record(source, resource, object, event);
    }

    /// Records an event for a webhook, which also answers on replicas that do not lead.
    pub fn record_on_any_replica(
        &self,
        source: &'static str,
        resource: Resource,
        object: &Meta,
        event: Event,
    ) {
        self.admission_recorder.record(source, resource, object, event);
    }

    /// Makes every controller ask `budget` before it disrupts a pod. Only the first call has an effect.
    pub fn set_budget(&self, budget: impl Budget) {
        self.budget.get_or_init(|| Box::new(budget));
    }

    /// Says where the queries of plans go. Only the first call has an effect.
    pub fn set_metric_source(&self, source: impl MetricSource) {
        self.metric_source.get_or_init(|| Arc::new(source));
    }

    /// Waits for the requests in flight. Release the leadership first, or new requests follow.
    pub async fn drain(&self) {
        self.executor.drain().await;
    }

    /// Waits until this manager leads and its caches are filled.
    pub(crate) async fn term(&self) -> &Arc<LeaderTerm> {
        let begin = async {
            self.leadership.held().await;
            let since = self.leadership.unopposed_since().map_or_else(Instant::now, Instant::from_std);
            self.cache.synced().await;
            loop {
                match LeaderTerm::read(&self.client, &self.cache, since).await {
                    Ok(term) => {
                        self.owners.forget_watches();
                        return Arc::new(term);
                    }
                    Err(error) => warn!("cannot start the controllers yet: {error:#}"),
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        self.term.get_or_init(|| begin).await
    }
}

/// What is known of workloads is kept by generation and resourceVersion, which a restore of etcd takes back.
async fn forget_owners_at_rewinds(cache: Cache, owners: Owners) {
    let mut rewinds = 0;
    loop {
        cache.rewound_after(rewinds).await;
        rewinds = cache.rewinds();
        owners.forget_watches();
    }
}
