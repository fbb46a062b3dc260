//! Reads the webhook server's settings from the environment.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use refit_runtime::process::ListenAddress;

use crate::callers::TrustedCallers;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Where the server listens, how the API server reaches it, and where its certificates come from.
#[derive(Clone, Debug)]
pub struct WebhookOptions {
    /// The manager's own namespace.
    pub(crate) namespace: String,
    pub(crate) port: u16,
    /// If set, this host is registered in a URL instead of the Service.
    pub(crate) host: Option<String>,
    pub(crate) service: String,
    pub(crate) certificates: CertificateSource,
    pub(crate) renew_before: Duration,
    /// If set, only these callers may send admission reviews.
    pub(crate) callers: Option<TrustedCallers>,
    /// How long the API server waits for an answer.
    pub(crate) timeout_seconds: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CertificateSource {
    Secret(String),
    Folder(PathBuf),
    /// A Secret that someone else fills.
    External(String),
}

impl WebhookOptions {
    /// Reads the settings through `variable`, which looks up an environment variable.
    pub fn from_env(
        namespace: &str,
        external_certificates: bool,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let or = |name, default: &str| variable(name).unwrap_or_else(|| default.to_owned());
        let host = variable("WEBHOOK_HOST");
        let secret = or("SECRET_NAME", "kruise-webhook-certs");
        let writer = or("WEBHOOK_CERT_WRITER", if host.is_some() { "fs" } else { "secret" });
        let certificates = match writer.as_str() {
            "secret" | "fs" | "external" if external_certificates => CertificateSource::External(secret),
            "secret" => CertificateSource::Secret(secret),
            "fs" => CertificateSource::Folder(or("WEBHOOK_CERT_DIR", "/tmp/kruise-webhook-certs").into()),
            other => bail!("WEBHOOK_CERT_WRITER must be secret or fs, not {other:?}"),
        };
        let port = or("WEBHOOK_PORT", "9876").parse().ok().filter(|port| *port != 0);
        let timeout = or("WEBHOOK_TIMEOUT_SECONDS", "30").parse().ok().filter(|it| (1..=30).contains(it));
        let options = Self {
            namespace: namespace.to_owned(),
            port: port.context("WEBHOOK_PORT must be a number from 1 to 65535")?,
            host,
            service: or("SERVICE_NAME", "kruise-webhook-service"),
            certificates,
            callers: TrustedCallers::from_env(&variable)?,
            renew_before: parse_period(&or("CERTS_RENEW_BEFORE", "180d"))
                .context("CERTS_RENEW_BEFORE must be a number and d, m or y, from 1d to 100y")?,
            timeout_seconds: timeout.context("WEBHOOK_TIMEOUT_SECONDS must be a number from 1 to 30")?,
        };
        let name = options.server_name();
        rustls::pki_types::ServerName::try_from(name.as_str())
            .with_context(|| format!("WEBHOOK_HOST or SERVICE_NAME gives the invalid host name {name:?}"))?;
        Ok(options)
    }

    /// Returns the name that the API server looks for in the certificate.
    pub(crate) fn server_name(&self) -> String {
        self.host.clone().unwrap_or_else(|| format!("{}.{}.svc", self.service, self.namespace))
    }

    /// Returns the start of every registered URL, or `None` behind a Service.
    pub(crate) fn origin(&self) -> Option<String> {
        let host = self.host.as_ref()?;
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        Some(format!("https://{host}:{}", self.port))
    }

    pub(crate) fn listen_address(&self) -> ListenAddress {
        let is_loopback = |host: &String| host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        ListenAddress { host: self.host.clone().filter(is_loopback).unwrap_or_default(), port: self.port }
    }
}

fn parse_period(text: &str) -> Option<Duration> {
    let (count, unit) = [('d', 1), ('m', 30), ('y', 365)]
        .into_iter()
        .find_map(|(suffix, days)| Some((text.strip_suffix(suffix)?, days)))?;
    let days = count.parse::<u32>().ok()?.checked_mul(unit)?;
    (1..=36_500).contains(&days).then(|| DAY * days)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn options(env: &[(&str, &str)]) -> anyhow::Result<WebhookOptions> {
        let variable = |name: &str| env.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        WebhookOptions::from_env("kruise-system", false, variable)
    }

    #[test]
    fn a_host_implies_files_unless_a_writer_is_named() {
        let source = |env: &[_]| options(env).unwrap().certificates;
        let secret = CertificateSource::Secret("kruise-webhook-certs".into());
        assert_eq!(source(&[]), secret);
        assert!(matches!(source(&[("WEBHOOK_HOST", "::1")]), CertificateSource::Folder(_)));
        assert_eq!(source(&[("WEBHOOK_HOST", "::1"), ("WEBHOOK_CERT_WRITER", "secret")]), secret);
    }

    #[test]
    fn a_month_is_thirty_days() {
        assert_eq!(options(&[("CERTS_RENEW_BEFORE", "2m")]).unwrap().renew_before, DAY * 60);
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for bad in [
            ("WEBHOOK_PORT", "0"),
            ("WEBHOOK_TIMEOUT_SECONDS", "31"),
            ("WEBHOOK_HOST", "a/b"),
            ("WEBHOOK_CLIENT_NAMES", "kube-apiserver"),
            ("WEBHOOK_CERT_WRITER", "vault"),
            ("CERTS_RENEW_BEFORE", "3h"),
            ("CERTS_RENEW_BEFORE", "4000000000y"),
        ] {
            assert!(options(&[bad]).unwrap_err().to_string().contains(bad.0), "{bad:?}");
        }
    }
}
