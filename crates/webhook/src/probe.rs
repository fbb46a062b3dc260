//! Checks for replicas that register their own URL, with no Service to pick a live one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use rustls::pki_types::ServerName;
use serde_json::json;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::registration::Endpoint;
use crate::workload::dry_run;
use crate::{AdmissionPhase, Entry, Verdict, Webhooks, certificates};

const LABEL: &str = "refit.dev/admission-probe";
const REACHED: &str = "the probe reached both of Refit's configurations";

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

/// Succeeds once the API server acts on the registration, which is a moment after it stored it.
pub(crate) async fn round_trip(client: &Client, namespace: &str) -> anyhow::Result<()> {
    let template = json!({ "spec": { "containers": [{ "name": "probe", "image": "probe" }] } });
    match dry_run(client, namespace, json!({ LABEL: "sent" }), template).await?.refusal {
        Some(status) if status.message.contains(REACHED) => Ok(()),
        Some(status) => anyhow::bail!("a trial request failed: {}", status.message),
        None => anyhow::bail!("the API server does not reach the registered URL yet"),
    }
}
