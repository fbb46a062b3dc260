//! The counters of refused deletions, under OpenKruise's names.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, register_int_counter_vec};

use crate::kinds::{Dependents, ProtectedKind};

static WORKLOADS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("workload", "workloads", "kind_namespace_name"));
static NAMESPACES: LazyLock<IntCounterVec> = LazyLock::new(|| counter("namespace", "namespaces", "name"));
static DEFINITIONS: LazyLock<IntCounterVec> = LazyLock::new(|| counter("crd", "CRDs", "name"));
static NETWORK: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("refit_network", "Services and Ingresses", "kind_namespace_name"));

fn counter(prefix: &str, objects: &str, object_label: &str) -> IntCounterVec {
    let (name, help) =
        (format!("{prefix}_deletion_protection"), format!("Refused deletions of protected {objects}"));
    register_int_counter_vec!(name, help, &[object_label, "username"])
        .expect("each metric is registered once")
}

pub(crate) fn count_refusal(protected: &ProtectedKind, namespace: &str, name: &str, user: &str) {
    let full_name = format!("{}_{namespace}_{name}", protected.kind);
    let (counter, object) = match protected.dependents {
        Dependents::Replicas | Dependents::DaemonPods => (&WORKLOADS, &*full_name),
        Dependents::PodsAndPvcs => (&NAMESPACES, name),
        Dependents::CustomResources => (&DEFINITIONS, name),
        Dependents::Nothing => (&NETWORK, &*full_name),
    };
    counter.with_label_values(&[object, user]).inc();
}
