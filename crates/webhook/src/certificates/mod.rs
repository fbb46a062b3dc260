//! The serving certificate and the authority that signs it.

mod issue;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
pub(crate) use store::CertificateStore;

use crate::WebhookOptions;
use crate::metrics::METRICS;
use crate::options::CertificateSource;

const CA_KEY: &str = "ca-key.pem";
const CA_CERT: &str = "ca-cert.pem";
const KEY: &str = "key.pem";
const CERT: &str = "cert.pem";
const TLS_KEY: &str = "tls.key";
const TLS_CERT: &str = "tls.crt";
const EXTERNAL_CA_CERT: &str = "ca.crt";

/// PEM text by file name, or by key in a Secret.
type Files = BTreeMap<String, String>;

pub(crate) struct Certificates {
    /// The authority's certificate, as PEM.
    pub(crate) authority: String,
    /// The authority that this very load replaced; other replicas may still be using it.
    pub(crate) replaced_authority: Option<String>,
    pub(crate) key: Arc<CertifiedKey>,
}

/// Reads the certificates, and first renews them if the manager issues them and they are due.
pub(crate) async fn load(store: &CertificateStore, options: &WebhookOptions) -> anyhow::Result<Certificates> {
    METRICS.certificate_reads.inc();
    let loaded = match options.certificates {
        CertificateSource::External(_) => load_external(store, options).await,
        _ => load_own(store, options).await,
    };
    loaded
        .inspect_err(|_| METRICS.certificate_errors.inc())
        .with_context(|| format!("certificates in {store}"))
}

async fn load_external(store: &CertificateStore, options: &WebhookOptions) -> anyhow::Result<Certificates> {
    let files = store.read().await?.files;
    let authority = file(&files, EXTERNAL_CA_CERT)?;
    let key = serving_key(file(&files, TLS_CERT)?, file(&files, TLS_KEY)?)?;
    issue::verify(&key, authority, &options.server_name(), SystemTime::now())?;
    Ok(Certificates { authority: authority.to_owned(), replaced_authority: None, key: Arc::new(key) })
}

async fn load_own(store: &CertificateStore, options: &WebhookOptions) -> anyhow::Result<Certificates> {
    loop {
        let stored = store.read().await?;
        let renewed = issue::renew(&stored.files, options, SystemTime::now())?;
        if let Some(renewed) = &renewed {
            if !store.replace(&stored, renewed).await? {
                // Another replica has renewed the certificates first, so this replica uses those.
                continue;
            }
            tracing::info!("issued a new serving certificate into {store}");
        }
        let files = renewed.as_ref().unwrap_or(&stored.files);
        let authority = file(files, CA_CERT)?;
        let replaced = stored.files.get(CA_CERT).filter(|old| *old != authority && roots(old).is_ok());
        return Ok(Certificates {
            authority: authority.to_owned(),
            replaced_authority: replaced.cloned(),
            key: Arc::new(serving_key(file(files, CERT)?, file(files, KEY)?)?),
        });
    }
}

fn file<'a>(files: &'a Files, name: &str) -> anyhow::Result<&'a str> {
    files.get(name).map(String::as_str).with_context(|| format!("{name} is missing"))
}

fn serving_key(chain: &str, key: &str) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    // The parser's own error could quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("the private key is not PEM")?;
    Ok(CertifiedKey::from_der(chain, key, &crypto())?)
}

pub(crate) fn roots(bundle: &str) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
    anyhow::ensure!(!roots.is_empty(), "the authority's certificate cannot be read");
    Ok(Arc::new(roots))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the API client links it anyway")]
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
