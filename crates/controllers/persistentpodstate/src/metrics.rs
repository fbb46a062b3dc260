//! The metrics of PersistentPodStates.

use std::sync::LazyLock;

use prometheus::{IntCounter, IntGaugeVec, register_int_counter, register_int_gauge_vec};
use refit_api::Condition;
use refit_cache::Store;

use crate::snapshot::StateObject;

static RECORDS: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let (name, help) =
        ("refit_persistent_pod_state_records", "Pods that a PersistentPodState has a record of");
    register_int_gauge_vec!(name, help, &["namespace", "name"]).expect("the name is free")
});

static NOT_READY: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let (name, help) = ("refit_persistent_pod_state_not_ready", "1 while a PersistentPodState is not Ready");
    register_int_gauge_vec!(name, help, &["namespace", "name", "reason"]).expect("the name is free")
});

static PINNED_PODS: LazyLock<IntCounter> = LazyLock::new(|| {
    let help = "New pods that were given the placement in their record";
    register_int_counter!("refit_persistent_pod_state_pinned_pods_total", help).expect("the name is free")
});

pub(crate) fn count_pinned_pod() {
    PINNED_PODS.inc();
}

/// Keeps the gauges in step with the statuses.
pub(crate) fn follow(states: &Store<StateObject>) {
    LazyLock::force(&PINNED_PODS);
    states.subscribe(|old, new| {
        if let Some(old) = old {
            _ = RECORDS.remove_label_values(&identity(old));
            _ = not_ready_series(old).map(|series| NOT_READY.remove_label_values(&series));
        }
        if let Some(new) = new {
            RECORDS.with_label_values(&identity(new)).set(new.status.pod_states.len() as i64);
            if let Some(series) = not_ready_series(new) {
                NOT_READY.with_label_values(&series).set(1);
            }
        }
    });
}

fn identity(state: &StateObject) -> [&str; 2] {
    [&state.meta.namespace, &state.meta.name]
}

fn not_ready_series(state: &StateObject) -> Option<[&str; 3]> {
    let ready = state.status.conditions.iter().find(|condition| condition.kind == Condition::READY)?;
    let [namespace, name] = identity(state);
    (ready.status != "True").then_some([namespace, name, ready.reason.as_str()])
}
