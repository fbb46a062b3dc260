//! Times the planner for `hack/bench broadcastjob`, at sizes that no test cluster carries.
//!
//! `broadcastjob-pass NODES JOBS` prints, as JSON, the median milliseconds of a reconcile in each situation.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use refit_api::Time;
use refit_api::broadcastjob::{BroadcastJob, NAME_LABEL, UID_LABEL};
use refit_broadcastjob::{Snapshot, plan};
use refit_cache::{Custom, Node, Pod, View};
use refit_runtime::{Plan, ReconcileContext};
use serde_json::{Value, json};

const ROUNDS: usize = 15;

struct Sweep {
    job: Custom<BroadcastJob>,
    pods: Vec<Arc<Pod>>,
}

fn main() -> anyhow::Result<()> {
    let sizes = std::env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let &[count @ (10..), jobs @ (1..)] = sizes.as_slice() else {
        bail!("usage: broadcastjob-pass NODES JOBS")
    };
    let nodes: Vec<_> = (0..count).map(|at| view(node(at)).map(Arc::new)).collect::<Result<_, _>>()?;
    let time = |succeeded: usize, running: usize| {
        let sweeps =
            (0..jobs).map(|at| sweep(at, &nodes, succeeded, running)).collect::<Result<Vec<_>, _>>()?;
        let is_idle = reconcile(&sweeps[0], &nodes).actions.is_empty();
        ensure!(is_idle == (succeeded + running == count), "the planner does not do what is to be measured");
        anyhow::Ok(median_reconcile(&sweeps, &nodes))
    };
    let times = json!({
        "at the start": time(0, 0)?,
        "halfway": time(count / 2, count / 20)?,
        "with a running pod on each": time(0, count)?,
    });
    println!("{times}");
    Ok(())
}

/// The jobs take turns, as in a manager, so that no reconcile finds its pods in the processor's cache.
fn median_reconcile(sweeps: &[Sweep], nodes: &[Arc<Node>]) -> f64 {
    let timed = |sweep| {
        let start = Instant::now();
        black_box(reconcile(sweep, nodes));
        start.elapsed()
    };
    let mut times: Vec<_> = (0..ROUNDS).flat_map(|_| sweeps).map(timed).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

/// Copies the lists, as gathering them from the cache does.
fn reconcile(Sweep { job, pods }: &Sweep, nodes: &[Arc<Node>]) -> Plan {
    let position = |name: &str| pods.binary_search_by(|pod| pod.meta.name.as_str().cmp(name)).ok();
    plan(&Snapshot {
        job,
        pods: pods.clone(),
        namespace: None,
        pod_named: &|name| position(name).map(|at| pods[at].clone()),
        nodes: nodes.to_vec(),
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
    let allocatable = json!({"cpu": "7910m", "memory": format!("{}Ki", 31_000_000 + at), "pods": "110"});
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints.as_slice()},
        "status": {"allocatable": allocatable},
    })
}

/// A job that runs on a tenth of the nodes at once. Its first pods have succeeded, and the next ones run.
fn sweep(at: usize, nodes: &[Arc<Node>], succeeded: usize, running: usize) -> anyhow::Result<Sweep> {
    let (name, uid) = (format!("sweep-{at}"), format!("00000000-0000-0000-0000-{at:012}"));
    let api_version = "apps.kruise.io/v1beta1";
    let owner = json!({"apiVersion": api_version, "kind": "BroadcastJob", "name": name, "uid": uid, "controller": true});
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b", "c"]}]});
    let requests = json!({"cpu": "100m", "memory": "64Mi"});
    let pod_spec = json!({
        "restartPolicy": "OnFailure",
        "containers": [{"name": "sweep", "image": "sweep:1", "resources": {"requests": requests}}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    });
    let pod = |(index, node): (usize, &Arc<Node>)| {
        let mut spec = pod_spec.clone();
        spec["nodeName"] = node.meta.name.as_str().into();
        let pod_name = format!("{name}-{:016x}", refit_api::go::fnv1a_64(&node.meta.name));
        let metadata = json!({"name": pod_name, "labels": {NAME_LABEL: name, UID_LABEL: uid}, "ownerReferences": [owner]});
        let phase = if index < succeeded { "Succeeded" } else { "Running" };
        let status = json!({"phase": phase, "containerStatuses": [{"name": "sweep", "restartCount": 0}]});
        view(json!({"metadata": metadata, "spec": spec, "status": status})).map(Arc::new)
    };
    let mut pods: Vec<Arc<Pod>> =
        nodes.iter().take(succeeded + running).enumerate().map(pod).collect::<Result<_, _>>()?;
    pods.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
    let spec = json!({"parallelism": "10%", "template": {"spec": pod_spec}});
    Ok(Sweep {
        job: view(json!({"apiVersion": api_version, "metadata": {"name": name, "uid": uid}, "spec": spec}))?,
        pods,
    })
}
