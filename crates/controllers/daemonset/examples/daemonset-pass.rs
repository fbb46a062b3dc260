//! Times the planner for `hack/bench daemonset`, at sizes that no test cluster carries.
//!
//! `daemonset-pass NODES SETS` prints, as JSON, the median milliseconds of a reconcile in each situation.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use refit_api::daemonset::DaemonSet;
use refit_api::{Time, keys};
use refit_cache::{Custom, Node, Pod, Revision, View};
use refit_daemonset::{Backoff, Snapshot, plan};
use refit_runtime::{Plan, ReconcileContext};
use serde_json::{Value, json};

const ROUNDS: usize = 15;
const REVISIONS: usize = 10;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

struct Agent {
    set: Custom<DaemonSet>,
    revisions: Vec<Arc<Revision>>,
    pods: Vec<Arc<Pod>>,
}

fn main() -> anyhow::Result<()> {
    let sizes = std::env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let &[nodes @ (1..), sets @ (1..)] = sizes.as_slice() else { bail!("usage: daemonset-pass NODES SETS") };
    let nodes: Vec<_> = (0..nodes).map(|at| view(node(at)).map(Arc::new)).collect::<Result<_, _>>()?;
    let time = |old_pods: usize| {
        let agents = (0..sets).map(|at| agent(at, &nodes, old_pods)).collect::<Result<Vec<_>, _>>()?;
        let actions = reconcile(&agents[0], &nodes).actions;
        let is_idle = actions.is_empty();
        ensure!(is_idle == (old_pods == 0), "with {old_pods} old pods, the plan is {actions:?}");
        anyhow::Ok(median_reconcile(&agents, &nodes))
    };
    println!("{}", json!({"settled": time(0)?, "halfway through a rollout": time(nodes.len().div_ceil(2))?}));
    Ok(())
}

/// The sets take turns, as in a manager, so that no reconcile finds its pods in the processor's cache.
fn median_reconcile(agents: &[Agent], nodes: &[Arc<Node>]) -> f64 {
    let timed = |agent| {
        let start = Instant::now();
        black_box(reconcile(agent, nodes));
        start.elapsed()
    };
    let mut times: Vec<_> = (0..ROUNDS).flat_map(|_| agents).map(timed).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// Copies the lists, as gathering them from the cache does.
fn reconcile(agent: &Agent, nodes: &[Arc<Node>]) -> Plan {
    let mut similarly_named = agent.pods.clone();
    similarly_named.retain(|pod| !pod.meta.is_controlled_by(&agent.set.meta));
    plan(&Snapshot {
        set: &agent.set,
        pods: agent.pods.clone(),
        orphans: Vec::new(),
        similarly_named,
        namespace: None,
        revisions: agent.revisions.clone(),
        pull_jobs: None,
        followed: Default::default(),
        staging: Default::default(),
        nodes: nodes.to_vec(),
        backoff: &Backoff::default(),
        gates: Default::default(),
        assign_pods_by_scheduler: true,
        reconcile: ReconcileContext { now: Time::from_seconds(1_800_000_000), ..ReconcileContext::default() },
    })
}

fn view<V: View>(object: Value) -> anyhow::Result<V> {
    V::decode(&object.to_string()).context(V::RESOURCE.kind)
}

fn node(at: usize) -> Value {
    let name = format!("ip-10-0-{:03}-{:03}.eu-west-1.compute.internal", at / 250, at % 250);
    let zone = ["a", "b", "c"][at % 3];
    let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "zone": zone});
    (0..12).for_each(|extra| labels[format!("cloud.example.com/label-{extra}")] = "value".into());
    let taints =
        at.is_multiple_of(4).then(|| json!({"key": "dedicated", "value": "batch", "effect": "NoSchedule"}));
    json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints.as_slice()}})
}

fn template(name: &str, number: usize) -> Value {
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b", "c"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {
        "containers": [{"name": "agent", "image": format!("agent:{number}")}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": {"nodeAffinity": required},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    }})
}

/// A set with a full history and a ready pod on every node, of which the first `old_pods` are outdated.
fn agent(at: usize, nodes: &[Arc<Node>], old_pods: usize) -> anyhow::Result<Agent> {
    let (name, uid) = (format!("agent-{at}"), format!("00000000-0000-0000-0000-{at:012}"));
    let api_version = "apps.kruise.io/v1beta1";
    let owner =
        json!({"apiVersion": api_version, "kind": "DaemonSet", "name": name, "uid": uid, "controller": true});
    let hash = |number: usize| format!("7ff8b78c{number:02}");
    let metadata = |suffix: &str, number: usize| {
        let labels = json!({"app": name, keys::REVISION: hash(number)});
        json!({"name": format!("{name}-{suffix}"), "labels": labels, "ownerReferences": [owner]})
    };
    let revision = |number: usize| {
        let data = json!({"spec": {"template": template(&name, number)}});
        let mut metadata = metadata(&hash(number), number);
        if number < REVISIONS || old_pods == 0 {
            metadata["annotations"][keys::WORKED_AT] = number.to_string().into();
        }
        view(json!({"metadata": metadata, "revision": number, "data": data}))
    };
    let mut random = fastrand::Rng::with_seed(at as u64);
    let pod = |(index, node): (usize, &Arc<Node>)| {
        let number = REVISIONS - usize::from(index < old_pods);
        let mut spec = template(&name, number)["spec"].take();
        spec["nodeName"] = node.meta.name.as_str().into();
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO});
        let metadata = metadata(&format!("{:08x}", random.u32(..)), number);
        view(
            json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running", "conditions": [ready]}}),
        )
    };
    let mut pods: Vec<Arc<Pod>> =
        nodes.iter().enumerate().map(pod).map(|pod| pod.map(Arc::new)).collect::<Result<_, _>>()?;
    pods.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
    let spec = json!({
        "selector": {"matchLabels": {"app": name}},
        "template": template(&name, REVISIONS),
        "minReadySeconds": 10,
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}},
    });
    Ok(Agent {
        set: view(json!({"apiVersion": api_version, "metadata": {"name": name, "uid": uid}, "spec": spec}))?,
        revisions: (1..=REVISIONS).map(|number| revision(number).map(Arc::new)).collect::<Result<_, _>>()?,
        pods,
    })
}
