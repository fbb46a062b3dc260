//! Reports a budget's refusals in a metric, the log and events on the pod.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use refit_cache::{Pod, Uid, View};
use refit_runtime::budget::refusal;
use refit_runtime::{Context, Event};

use crate::controller::NAME;

/// A drain retries every few seconds, so a pod gets an event for a refusal only this often.
const REPEAT_AFTER: Duration = Duration::from_secs(300);

static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let (name, labels) = ("pod_unavailable_budget", ["kind_namespace_name", "username"]);
    register_int_counter_vec!(name, "Disruptions that a budget refused", &labels).expect("the name is free")
});

#[derive(Clone)]
pub(crate) struct RefusalReports {
    context: Context,
    /// When each pod last got an event.
    last_events: Arc<Mutex<HashMap<Uid, Instant>>>,
}

impl RefusalReports {
    pub(crate) fn new(context: &Context) -> Self {
        RefusalReports { context: context.clone(), last_events: Arc::default() }
    }

    pub(crate) fn count_refusal(&self, pod: &Pod, user: &str) {
        let (kind, name) =
            pod.meta.controller().map_or(("unknown", &pod.meta.name), |owner| (&owner.kind, &owner.name));
        REFUSALS.with_label_values(&[&format!("{kind}_{}_{name}", pod.meta.namespace), user]).inc();
    }

    /// Reports that the webhook has refused a request of `user`.
    pub(crate) fn refused(&self, pod: &Pod, budget: &str, user: &str) {
        self.count_refusal(pod, user);
        tracing::info!(pod = %pod.meta.key(), budget, user, "refused a disruption");
        let mut last_events = self.last_events.lock();
        last_events.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        last_events.entry(pod.meta.uid.clone()).or_insert_with(|| {
            let event = Event::warning("PubPreventPodDeletion", refusal(budget));
            self.context.record_on_any_replica(NAME, Pod::RESOURCE, &pod.meta, event);
            Instant::now()
        });
    }
}
