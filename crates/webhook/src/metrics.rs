//! The webhook server's metrics.

use std::sync::LazyLock;

use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, register_histogram_vec,
    register_int_counter, register_int_counter_vec, register_int_gauge, register_int_gauge_vec,
};

pub(crate) struct WebhookMetrics {
    pub(crate) requests: IntCounterVec,
    pub(crate) latency: HistogramVec,
    pub(crate) in_flight: IntGaugeVec,
    pub(crate) panics: IntCounter,
    pub(crate) certificate_reads: IntCounter,
    pub(crate) certificate_errors: IntCounter,
    pub(crate) not_in_force: IntGaugeVec,
    pub(crate) reachable: IntGauge,
}

pub(crate) static METRICS: LazyLock<WebhookMetrics> =
    LazyLock::new(|| register().expect("the metrics are registered once"));

fn register() -> prometheus::Result<WebhookMetrics> {
    Ok(WebhookMetrics {
        requests: register_int_counter_vec!(
            "controller_runtime_webhook_requests_total",
            "Webhook requests by path and HTTP status; a refusal counts as 200",
            &["webhook", "code"]
        )?,
        latency: register_histogram_vec!(
            "controller_runtime_webhook_latency_seconds",
            "Time taken to answer a webhook request",
            &["webhook"]
        )?,
        in_flight: register_int_gauge_vec!(
            "controller_runtime_webhook_requests_in_flight",
            "Webhook requests being answered",
            &["webhook"]
        )?,
        panics: register_int_counter!("controller_runtime_webhook_panics_total", "Requests that panicked")?,
        certificate_reads: register_int_counter!(
            "certwatcher_read_certificate_total",
            "Attempts to load the serving certificate"
        )?,
        certificate_errors: register_int_counter!(
            "certwatcher_read_certificate_errors_total",
            "Failed attempts to load the serving certificate"
        )?,
        reachable: register_int_gauge!(
            "refit_webhook_reachable",
            "1 if the API server passed the latest trial request through the webhooks"
        )?,
        not_in_force: register_int_gauge_vec!(
            "refit_policy_not_in_force",
            "1 while the pods of a budget, spread, SidecarSet or PersistentPodState do not reach its webhook",
            &["kind", "namespace", "name", "reason"]
        )?,
    })
}
