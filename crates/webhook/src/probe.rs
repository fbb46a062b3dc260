//! Checks that the webhooks can be reached: by the API server, and at the URL that another replica has registered.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use rustls::pki_types::ServerName;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;

use crate::keeper::StartupResult;
use crate::metrics::METRICS;
use crate::registration::Endpoint;
use crate::workload::dry_run;
use crate::{AdmissionPhase, Entry, Verdict, WebhookOptions, Webhooks, certificates};

const LABEL: &str = "refit.dev/admission-probe";
const REACHED: &str = "the probe reached both of Refit's configurations";
const UNREACHED: &str = "the API server does not reach the webhooks. If a manager is ready, a firewall or network \
    policy blocks its webhook port: open that port, or set the chart's manager.webhook.port to one that is open";
const TRIAL_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A Service takes a moment to send requests to a replica that has become ready.
const WARN_AFTER: Duration = Duration::from_secs(15);

/// Returns whether a server that the API server would trust is alive at the endpoint.
pub(crate) async fn answers(endpoint: &Endpoint) -> bool {
    let handshake = async {
        let url: http::Uri = endpoint.origin.as_deref().context("it has no URL")?.parse()?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let tls = rustls::ClientConfig::builder_with_provider(certificates::crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(certificates::roots(&endpoint.authorities)?)
            .with_no_client_auth();
        let stream = TcpStream::connect((host, url.port_u16().unwrap_or(443))).await?;
        TlsConnector::from(Arc::new(tls)).connect(ServerName::try_from(host.to_owned())?, stream).await?;
        anyhow::Ok(())
    };
    matches!(tokio::time::timeout(Duration::from_secs(2), handshake).await, Ok(Ok(())))
}

/// Adds the two entries that [`round_trip`] passes through. They match nothing else.
pub(crate) fn add_to(webhooks: &mut Webhooks) {
    for (phase, path) in
        [(AdmissionPhase::Mutating, "/mutate-probe"), (AdmissionPhase::Validating, "/validate-probe")]
    {
        let entry = Entry::new(phase, "probe.refit.dev", path).on(&["CREATE"], "", &["v1"], "podtemplates");
        webhooks.add_entry(Entry { ignore_failure: true, ..entry.only_with_label(LABEL) });
    }
    let pointer = || format!("/metadata/labels/{}", LABEL.replace('/', "~1"));
    webhooks.mount(["/mutate-probe"], move |request| async move {
        let mut object = request.object.clone();
        *object.pointer_mut(&pointer()).context("this is not a probe")? = "mutated".into();
        Ok(Verdict::Mutate(object))
    });
    webhooks.mount(["/validate-probe"], |request| async move {
        Ok(match request.object["metadata"]["labels"][LABEL] == "mutated" {
            true => Verdict::Refuse { code: 403, reason: "Forbidden", message: REACHED.to_owned() },
            false => Verdict::Allow,
        })
    });
}

/// Sends a dry run in `namespace`, and succeeds if the API server passed it through both webhook configurations. The
/// server acts on a registration a moment after it has stored it.
pub async fn round_trip(client: &Client, namespace: &str) -> anyhow::Result<()> {
    let template = json!({ "spec": { "containers": [{ "name": "probe", "image": "probe" }] } });
    let refusal = dry_run(client, namespace, json!({ LABEL: "sent" }), template).await?.refusal;
    METRICS.reachable.set(refusal.as_ref().is_some_and(|status| status.message.contains(REACHED)).into());
    match refusal {
        Some(status) if status.message.contains(REACHED) => Ok(()),
        Some(status) => anyhow::bail!("a trial request failed: {}", status.message),
        None => anyhow::bail!(UNREACHED),
    }
}

/// Keeps a metric and the log in step with whether the API server reaches the Service. Readiness cannot depend on that,
/// since a Service has no endpoints until a replica is ready.
pub(crate) async fn monitor(
    client: Client,
    options: WebhookOptions,
    mut progress: watch::Receiver<StartupResult>,
) {
    if options.host.is_some() || progress.wait_for(Result::is_ok).await.is_err() {
        return;
    }
    let (mut failing_since, mut was_reached) = (None, None);
    loop {
        let trial = round_trip(&client, &options.namespace).await;
        let is_reached = trial.is_ok();
        failing_since = (!is_reached).then(|| failing_since.unwrap_or_else(Instant::now));
        let is_settled = failing_since.is_none_or(|since| since.elapsed() >= WARN_AFTER);
        if is_settled && was_reached.replace(is_reached) != Some(is_reached) {
            match trial {
                Ok(()) => tracing::info!("the API server reaches the webhooks"),
                Err(error) => tracing::warn!(port = options.port, "{error:#}"),
            }
        }
        sleep(if is_reached { TRIAL_INTERVAL } else { RETRY_INTERVAL }).await;
    }
}
