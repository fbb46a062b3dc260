//! Tells the API server from other clients of the webhook port, by its client certificate.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use crate::certificates;

/// The client certificates that may send admission reviews.
#[derive(Clone, Debug)]
pub(crate) struct TrustedCallers {
    authority_file: PathBuf,
    /// If there are no common names, every certificate of the authority is trusted.
    names: Vec<String>,
}

impl TrustedCallers {
    /// Returns `None` if no authority is configured.
    pub(crate) fn from_env(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let names = variable("WEBHOOK_CLIENT_NAMES").unwrap_or_default();
        let names: Vec<_> =
            names.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        let file = variable("WEBHOOK_CLIENT_CA_FILE");
        ensure!(file.is_some() || names.is_empty(), "WEBHOOK_CLIENT_NAMES needs WEBHOOK_CLIENT_CA_FILE");
        Ok(file.map(|file| Self { authority_file: file.into(), names }))
    }

    /// Reads the authority, which may be replaced at any time. A client without a certificate still gets a connection,
    /// because the API server presents none for conversions.
    pub(crate) async fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>> {
        let load = async {
            let roots = certificates::roots(&tokio::fs::read_to_string(&self.authority_file).await?)?;
            let builder = WebPkiClientVerifier::builder_with_provider(roots, certificates::crypto());
            anyhow::Ok(builder.allow_unauthenticated().build()?)
        };
        load.await.with_context(|| format!("WEBHOOK_CLIENT_CA_FILE {}", self.authority_file.display()))
    }

    /// `chain` is what the client presented in a handshake that [`Self::verifier`] has accepted.
    pub(crate) fn includes(&self, chain: Option<&[CertificateDer<'_>]>) -> bool {
        let Some(certificate) = chain.and_then(<[_]>::first) else { return false };
        self.names.is_empty()
            || x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
                let mut names = parsed.subject().iter_common_name().filter_map(|name| name.as_str().ok());
                names.any(|name| self.names.iter().any(|trusted| trusted == name))
            })
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, KeyPair};

    use crate::options::tests::options;

    #[test]
    fn a_caller_needs_a_certificate_and_one_of_the_names_if_there_are_any() {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        let chain = [params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()];
        for (names, is_trusted) in [("", true), ("other, kube-apiserver", true), ("kube", false)] {
            let env = [("WEBHOOK_CLIENT_CA_FILE", "ca.crt"), ("WEBHOOK_CLIENT_NAMES", names)];
            let callers = options(&env).unwrap().callers.unwrap();
            assert_eq!((callers.includes(Some(&chain[..])), callers.includes(None)), (is_trusted, false));
        }
    }
}
