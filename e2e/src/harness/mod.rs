//! The harness of the end-to-end tests.

mod cleanup;
mod heartbeats;
mod kinds;
mod managers;
mod objects;
mod prometheus;
mod recorder;
mod requests;
mod shared;
mod user;

use std::{collections::BTreeSet, io::Write, sync::atomic::AtomicBool, time::Duration};

use anyhow::{bail, ensure};
pub use managers::Metrics;
pub use objects::Manifest;
use parking_lot::Mutex;
pub use prometheus::PrometheusServer;
pub use recorder::{History, Record, Recorder};
pub use requests::SteadyRequests;
use serde_json::{Value, json};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore, SemaphorePermit};
pub use user::{Bound, User};

use crate::{
    Api, Cluster, Object,
    cluster::{self, REAL_NODE, RealNode},
    sim, wait,
};

static USERS: RwLock<()> = RwLock::const_new(());
static ALL_VERSIONS_USERS: RwLock<()> = RwLock::const_new(());
static BARE_USERS: RwLock<()> = RwLock::const_new(());

// hack/test starts all tests at once, so that none waits for a thread that another holds while it waits for a cluster.
// These two limit the load instead. The exclusive tests then come first, and overlap with those on other clusters.
static SHARED_TESTS: Semaphore = Semaphore::const_new(6);
static OWN_CLUSTERS: Semaphore = Semaphore::const_new(2);

async fn turn(limit: &'static Semaphore) -> SemaphorePermit<'static> {
    limit.acquire().await.expect("the semaphore is never closed")
}

enum Access {
    Shared {
        _turn: SemaphorePermit<'static>,
        _guard: RwLockReadGuard<'static, ()>,
    },
    Exclusive {
        _guard: RwLockWriteGuard<'static, ()>,
    },
    /// The cluster ends with the test, so nothing is restored.
    Sole,
    /// The test has a cluster to itself, and stops it.
    Own {
        _turn: SemaphorePermit<'static>,
    },
    /// The test itself leaves the cluster as it found it.
    Bare {
        _guard: RwLockWriteGuard<'static, ()>,
    },
}

/// One test's use of the shared cluster, with a namespace of its own. A test holds only one at a time.
pub struct Test {
    pub cluster: &'static Cluster,
    pub api: Api,
    pub namespace: String,
    /// The paths of the cluster-wide objects that the test has made.
    cluster_wide: Mutex<Vec<String>>,
    /// The collections that the test has written to, for the report of a failure.
    collections: Mutex<BTreeSet<String>>,
    original_nodes: Vec<Value>,
    has_changed_flags: AtomicBool,
    log_mark: u64,
    access: Access,
}

impl Test {
    /// Begins a test that runs beside other tests on the shared cluster.
    pub async fn new() -> Self {
        let access = Access::Shared { _turn: turn(&SHARED_TESTS).await, _guard: USERS.read().await };
        Self::begin(shared::cluster(), access).await
    }

    /// Like [`Test::new`], on a cluster that also serves the versions of `crds.serveAllVersions`. There a resource
    /// without a version means `v1beta1`, as it does for kubectl.
    pub async fn with_all_versions() -> Self {
        let access =
            Access::Shared { _turn: turn(&SHARED_TESTS).await, _guard: ALL_VERSIONS_USERS.read().await };
        Self::begin(shared::all_versions_cluster(), access).await
    }

    /// Runs alone, so it may disturb managers and nodes. Both are restored afterwards.
    pub async fn exclusive() -> Self {
        let mut test =
            Self::begin(shared::cluster(), Access::Exclusive { _guard: USERS.write().await }).await;
        test.original_nodes = test.list("nodes", "").await;
        test
    }

    /// Runs alone on a second cluster, which has only the real node and no Refit. `None` without a real node.
    pub async fn without_refit() -> Option<Self> {
        if let Err(why) = RealNode::check_machine() {
            report_skip(&why.to_string());
            return None;
        }
        let access = Access::Bare { _guard: BARE_USERS.write().await };
        Some(Self::begin(shared::bare_cluster(), access).await)
    }

    /// Runs beside other tests on a new cluster, so it may disturb the control plane.
    pub async fn on_own_cluster(simulated_nodes: usize, api_server_flags: &[&str]) -> Self {
        let access = Access::Own { _turn: turn(&OWN_CLUSTERS).await };
        let cluster = shared::own_cluster(simulated_nodes, api_server_flags).await;
        let cluster = cluster.unwrap_or_else(|error| panic!("the cluster did not start: {error:#}"));
        Self::begin(Box::leak(Box::new(cluster)), access).await
    }

    pub(crate) async fn alone_on(cluster: &'static Cluster) -> Self {
        Self::begin(cluster, Access::Sole).await
    }

    /// Like [`Test::new`], or `None` if the test has to be skipped for lack of a real node.
    pub async fn with_real_node() -> Option<Self> {
        if Self::has_real_node() { Some(Self::new().await) } else { None }
    }

    /// Without a real node, reports the calling test as skipped. In CI that is a failure.
    pub fn has_real_node() -> bool {
        if shared::cluster().real_node().is_some() {
            return true;
        }
        let why =
            RealNode::check_machine().err().map_or("the cluster has no real node".into(), |e| e.to_string());
        report_skip(&why);
        false
    }

    /// Without this program on the `PATH`, reports the calling test as skipped. In CI that is a failure.
    pub fn has_program(name: &str) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_there = std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
        if !is_there {
            report_skip(&format!("{name} is not installed"));
        }
        is_there
    }

    async fn begin(cluster: &'static Cluster, access: Access) -> Self {
        let test = Self {
            cluster,
            api: cluster.api().await.expect("connecting to the test cluster"),
            namespace: namespace_for(&test_name()),
            cluster_wide: Mutex::default(),
            collections: Mutex::default(),
            original_nodes: Vec::new(),
            has_changed_flags: AtomicBool::new(false),
            log_mark: cluster.log_mark(),
            access,
        };
        let namespace = json!({"metadata": {"name": test.namespace}});
        test.api.post("/api/v1/namespaces", &namespace).await.expect("creating the test's namespace");
        test.wait_for_object("serviceaccounts", "default", "to exist", |_| true).await;
        test
    }

    fn is_exclusive(&self) -> bool {
        !matches!(self.access, Access::Shared { .. })
    }

    #[track_caller]
    fn require_exclusive(&self) {
        assert!(self.is_exclusive(), "this would disturb other tests; begin with Test::exclusive()");
    }

    /// Polls until `check` succeeds. Past the deadline, panics with its last error.
    pub async fn wait_for<T>(&self, description: &str, check: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
        let seconds = std::env::var("REFIT_TEST_DEADLINE").ok().and_then(|seconds| seconds.parse().ok());
        let deadline = seconds.map_or(wait::DEADLINE, Duration::from_secs);
        wait::until(description, deadline, check).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn wait_until(&self, description: &str, mut check: impl AsyncFnMut() -> bool) {
        self.wait_for(description, async || if check().await { Ok(()) } else { bail!("it never happened") })
            .await
    }

    /// Returns the object once `check` holds for it. A failure shows the object.
    pub async fn wait_for_object(
        &self,
        resource: &str,
        name: &str,
        description: &str,
        check: impl Fn(&Value) -> bool,
    ) -> Value {
        self.wait_for(&format!("{resource}/{name} {description}"), async || {
            let mut object = self.try_get(resource, name).await?;
            if !check(&object) {
                object["metadata"]["managedFields"].take();
                bail!("it is\n{}", serde_yaml::to_string(&object)?);
            }
            Ok(object)
        })
        .await
    }

    pub async fn wait_until_gone(&self, resource: &str, name: &str) {
        let is_gone = async || self.try_get(resource, name).await.is_err_and(|error| error.code == 404);
        self.wait_until(&format!("{resource}/{name} to be gone"), is_gone).await;
    }

    /// Returns the namespace's pods once there are exactly `count`, all Ready and none terminating.
    pub async fn ready_pods(&self, count: usize) -> Vec<Value> {
        self.wait_for(&format!("{count} ready pods"), async || {
            let pods = self.pods().await;
            let ready = pods.iter().filter(|pod| pod.is_ready() && !pod.is_terminating()).count();
            ensure!(ready == count && pods.len() == count, "{ready} of {} are ready", pods.len());
            Ok(pods)
        })
        .await
    }

    /// Creates a node from [`sim::node`] and waits until pods can be scheduled there.
    pub async fn add_node(&self, node: Value) -> Value {
        self.require_exclusive();
        assert_eq!(
            node["metadata"]["labels"][sim::SIMULATED_LABEL],
            "true",
            "the node is not a simulated one"
        );
        let node = self.create(node).await;
        self.wait_for_object("nodes", node.name(), "to be ready", |node| cluster::usable(node).is_ok()).await
    }

    /// Turns the versions of `crds.serveAllVersions` on or off.
    pub async fn serve_all_versions(&self, are_served: bool) {
        // The garbage collector misses deletions until it has noticed a withdrawn version.
        assert!(
            matches!(self.access, Access::Own { .. }),
            "this would disturb later tests; use Test::on_own_cluster"
        );
        self.cluster.serve_all_versions(are_served).await.unwrap_or_else(|error| panic!("{error:#}"));
        kinds::forget(&self.api);
    }

    /// Runs kubectl in the test's namespace and returns what it printed.
    pub async fn try_kubectl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let (mut kubectl, namespace) =
            (self.cluster.tool("kubectl"), format!("--namespace={}", self.namespace));
        // The namespace flag goes after the subcommand, because kubectl passes only later flags to a plugin.
        let (own, passed_on) = arguments.split_at(arguments.iter().take_while(|word| **word != "--").count());
        kubectl.args(own).arg(namespace).args(passed_on).current_dir(cluster::repository());
        tokio::task::spawn_blocking(move || cluster::run(&mut kubectl)).await?
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Runs Helm 4 in the test's namespace and returns what it printed.
    pub async fn try_helm_4(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let (cluster, namespace) = (self.cluster, format!("--namespace={}", self.namespace));
        let arguments: Vec<String> = arguments.iter().map(ToString::to_string).collect();
        tokio::task::spawn_blocking(move || cluster::run(cluster.helm_4()?.args(arguments).arg(namespace)))
            .await?
    }

    /// Runs a shell command in a container on the real node.
    pub async fn try_exec(&self, pod: &str, container: &str, script: &str) -> anyhow::Result<String> {
        self.try_kubectl(&["exec", pod, "--container", container, "--", "sh", "-c", script]).await
    }

    pub async fn exec(&self, pod: &str, container: &str, script: &str) -> String {
        self.try_exec(pod, container, script).await.unwrap_or_else(|error| panic!("{error:#}"))
    }
}

/// Where a scenario's pods run, so that one scenario serves both kinds of node.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Nodes {
    Simulated,
    Real,
}

impl Nodes {
    /// Returns the `nodeSelector` that puts a pod on these nodes.
    pub fn selector(self) -> Value {
        match self {
            Self::Simulated => json!({sim::SIMULATED_LABEL: "true"}),
            Self::Real => json!({"kubernetes.io/hostname": REAL_NODE}),
        }
    }
}

/// Returns an image of the test application. Tags `1`, `2`, `2-alias` and `missing` work alike on both kinds of
/// node.
pub fn image(tag: &str) -> String {
    format!("localhost:5000/app:{tag}")
}

fn report_skip(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must run every test, but {why}");
    // Unlike eprintln, this is not swallowed when the test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", test_name());
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("test").to_owned()
}

fn namespace_for(test: &str) -> String {
    let letters = test.chars().take(50);
    let words: String =
        letters.map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    format!("{}-{:06x}", words.trim_matches('-'), fastrand::u32(..1 << 24))
}

/// Turns each `async fn scenario(test: &Test, nodes: Nodes)` into the tests `scenario::simulated` and
/// `scenario::real`.
#[macro_export]
macro_rules! on_both_nodes {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn simulated() {
                super::$scenario(&$crate::Test::new().await, $crate::harness::Nodes::Simulated).await;
            }

            #[tokio::test]
            async fn real() {
                if let Some(test) = $crate::Test::with_real_node().await {
                    super::$scenario(&test, $crate::harness::Nodes::Real).await;
                }
            }
        }
    )+};
}
