//! The metric, log line and pod events that tell of refusals.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::Method;
use prometheus::{IntCounterVec, register_int_counter_vec};
use refit_cache::{Pod, Uid, transport};
use refit_runtime::budget::refusal;
use refit_runtime::{Context, now};
use serde_json::json;
use tokio::sync::mpsc;

/// Beyond this many unsent events, new ones are dropped.
const BACKLOG: usize = 256;
/// A drain's refusals must not cost the API server more than its evictions.
const PAUSE: Duration = Duration::from_millis(200);
const REPEAT_AFTER: Duration = Duration::from_secs(300);

static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let (name, labels) = ("pod_unavailable_budget", ["kind_namespace_name", "username"]);
    register_int_counter_vec!(name, "Disruptions that a budget refused", &labels).expect("the name is free")
});

struct Warning {
    pod: Arc<Pod>,
    reason: &'static str,
    message: String,
}

/// Unlike the controllers' recorder, it also works on a replica that does not lead.
#[derive(Clone)]
pub(crate) struct Reports(mpsc::Sender<Warning>);

impl Reports {
    pub(crate) fn start(context: &Context) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        tokio::spawn(publish(context.clone(), receiver));
        Self(sender)
    }

    pub(crate) fn count_refusal(&self, pod: &Pod, user: &str) {
        let (kind, name) =
            pod.meta.controller().map_or(("unknown", &pod.meta.name), |owner| (&owner.kind, &owner.name));
        REFUSALS.with_label_values(&[&format!("{kind}_{}_{name}", pod.meta.namespace), user]).inc();
    }

    pub(crate) fn refused(&self, pod: &Arc<Pod>, budget: &str, user: &str) {
        self.count_refusal(pod, user);
        tracing::info!(pod = %pod.meta.key(), budget, user, "refused a disruption");
        self.warn(pod, "PubPreventPodDeletion", refusal(budget));
    }

    fn warn(&self, pod: &Arc<Pod>, reason: &'static str, message: String) {
        _ = self.0.try_send(Warning { pod: pod.clone(), reason, message });
    }
}

async fn publish(context: Context, mut warnings: mpsc::Receiver<Warning>) {
    let mut recent: HashMap<(Uid, &str), Instant> = HashMap::new();
    while let Some(Warning { pod, reason, message }) = warnings.recv().await {
        recent.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        if recent.contains_key(&(pod.meta.uid.clone(), reason)) {
            continue;
        }
        recent.insert((pod.meta.uid.clone(), reason), Instant::now());
        tokio::time::sleep(PAUSE).await;
        let (namespace, time) = (&*pod.meta.namespace, now());
        let about = json!({
            "apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod.meta.name, "uid": pod.meta.uid.to_string(),
        });
        let event = json!({
            "metadata": { "name": format!("{}.{:x}", pod.meta.uid, time.millis()) },
            "involvedObject": about, "type": "Warning", "reason": reason, "message": message,
            "source": { "component": "podunavailablebudget-controller" },
            "count": 1, "firstTimestamp": time, "lastTimestamp": time,
        });
        let (path, body) = (format!("/api/v1/namespaces/{namespace}/events"), event.to_string().into_bytes());
        let sent = transport::send(&context.client, Method::POST, &path, "application/json", body).await;
        if let Err(error) = sent.and_then(transport::Reply::success) {
            tracing::debug!("cannot record an event: {error:#}");
        }
    }
}
