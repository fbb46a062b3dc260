//! Decides when to issue certificates, and issues them. This module does no I/O and reads no clock.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

use super::{CA_CERT, CA_KEY, CERT, Files, KEY, TLS_CERT, TLS_KEY, crypto, file, roots, serving_key};
use crate::WebhookOptions;
use crate::options::DAY;

/// Returns new files if `stored` is unusable or expires soon. The authority is kept whenever that is possible.
pub(super) fn renew(
    stored: &Files,
    options: &WebhookOptions,
    now: SystemTime,
) -> anyhow::Result<Option<Files>> {
    if check(stored, options, now).is_ok() {
        return Ok(None);
    }
    // Replicas with other host names may share these files.
    let mut names = stored.get(CERT).and_then(|pem| names_in(pem)).unwrap_or_default();
    names.extend([options.server_name(), "localhost".to_owned()]);
    let signed_by = |authority: &Files| {
        let files = with_new_leaf(authority, &names, options, now)?;
        check(&files, options, now).map(|()| files)
    };
    if outlasts(stored, CA_CERT, now + DAY * 365)
        && let Ok(files) = signed_by(stored)
    {
        return Ok(Some(files));
    }
    signed_by(&new_authority(options, now)?).map(Some)
}

fn check(files: &Files, options: &WebhookOptions, now: SystemTime) -> anyhow::Result<()> {
    let key = serving_key(file(files, CERT)?, file(files, KEY)?)?;
    verify(&key, file(files, CA_CERT)?, &options.server_name(), now)?;
    let due = now + options.renew_before;
    ensure!(outlasts(files, CERT, due) && outlasts(files, CA_CERT, due), "a certificate expires soon");
    Ok(())
}

/// Judges a certificate as the API server will.
pub(super) fn verify(key: &CertifiedKey, authority: &str, name: &str, now: SystemTime) -> anyhow::Result<()> {
    let (leaf, intermediates) = key.cert.split_first().context("there is no certificate")?;
    let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH)?);
    let verifier = WebPkiServerVerifier::builder_with_provider(roots(authority)?, crypto()).build()?;
    verifier.verify_server_cert(leaf, intermediates, &ServerName::try_from(name)?, &[], now)?;
    Ok(())
}

fn outlasts(files: &Files, name: &str, time: SystemTime) -> bool {
    let expiry = || {
        let (_, pem) = parse_x509_pem(files.get(name)?.as_bytes()).ok()?;
        let seconds = pem.parse_x509().ok()?.validity().not_after.timestamp();
        Some(UNIX_EPOCH + Duration::from_secs(seconds.try_into().ok()?))
    };
    expiry().is_some_and(|expiry| expiry > time)
}

fn names_in(certificate: &str) -> Option<BTreeSet<String>> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let names = certificate.subject_alternative_name().ok()??.value.general_names.iter();
    let text = |name: &GeneralName<'_>| match *name {
        GeneralName::DNSName(name) => name.is_ascii().then(|| name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|ip| ip.to_string())
        }
        _ => None,
    };
    Some(names.filter_map(text).collect())
}

fn new_authority(options: &WebhookOptions, now: SystemTime) -> anyhow::Result<Files> {
    let mut params = params("webhook-cert-ca", Vec::new(), options, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let key = KeyPair::generate()?;
    Ok([(CA_CERT.into(), params.self_signed(&key)?.pem()), (CA_KEY.into(), key.serialize_pem())].into())
}

fn with_new_leaf(
    authority: &Files,
    names: &BTreeSet<String>,
    options: &WebhookOptions,
    now: SystemTime,
) -> anyhow::Result<Files> {
    let issuer = Issuer::from_ca_cert_pem(file(authority, CA_CERT)?, signing_key(file(authority, CA_KEY)?)?)?;
    let mut params = params("refit-webhook", names.iter().cloned().collect(), options, now)?;
    params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    let key = KeyPair::generate()?;
    let (certificate, key) = (params.signed_by(&key, &issuer)?.pem(), key.serialize_pem());
    let mut files = authority.clone();
    files.extend([CERT, TLS_CERT].map(|name| (name.to_owned(), certificate.clone())));
    files.extend([KEY, TLS_KEY].map(|name| (name.to_owned(), key.clone())));
    Ok(files)
}

fn params(
    common_name: &str,
    names: Vec<String>,
    options: &WebhookOptions,
    now: SystemTime,
) -> anyhow::Result<CertificateParams> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.duration_since(UNIX_EPOCH)?;
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    // The API server's clock may be behind ours.
    params.not_before = now - DAY;
    // A certificate must not be due for renewal as soon as it is made.
    params.not_after = now + (DAY * 3650).max(options.renew_before * 2);
    Ok(params)
}

/// OpenKruise stores RSA keys as PKCS#1, while the signer reads only PKCS#8.
fn signing_key(pem: &str) -> anyhow::Result<KeyPair> {
    const VERSION_AND_RSA_ALGORITHM: &[u8] =
        b"\x02\x01\x00\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
    const OCTET_STRING: u8 = 0x04;
    const SEQUENCE: u8 = 0x30;
    // Every usable RSA key needs the two-byte form of a DER length.
    let element = |tag: u8, content: &[u8]| {
        anyhow::Ok([&[tag, 0x82], &u16::try_from(content.len())?.to_be_bytes(), content].concat())
    };
    match PrivateKeyDer::from_pem_slice(pem.as_bytes())? {
        PrivateKeyDer::Pkcs1(key) => {
            let content =
                [VERSION_AND_RSA_ALGORITHM, &element(OCTET_STRING, key.secret_pkcs1_der())?].concat();
            Ok(KeyPair::try_from(element(SEQUENCE, &content)?)?)
        }
        key => Ok(KeyPair::try_from(&key)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::options;

    /// Day 0 is in 2030.
    fn renew_on(day: u32, stored: &Files, env: &[(&str, &str)]) -> Option<Files> {
        renew(stored, &options(env).unwrap(), UNIX_EPOCH + DAY * (22_000 + day)).unwrap()
    }

    fn first_files() -> Files {
        renew_on(0, &Files::new(), &[]).unwrap()
    }

    #[test]
    fn good_certificates_are_left_alone() {
        assert_eq!(renew_on(3000, &first_files(), &[]), None);
    }

    #[test]
    fn a_broken_leaf_is_reissued_by_the_same_authority() {
        let mut files = first_files();
        files.insert(KEY.into(), first_files()[KEY].clone());
        let renewed = renew_on(1, &files, &[]).unwrap();
        assert_eq!(renewed[CA_CERT], files[CA_CERT]);
        assert_eq!(renew_on(1, &renewed, &[]), None);
    }

    #[test]
    fn an_authority_near_its_end_is_replaced() {
        let files = first_files();
        assert_ne!(renew_on(3500, &files, &[]).unwrap()[CA_CERT], files[CA_CERT]);
    }

    #[test]
    fn an_early_renewal_does_not_repeat() {
        let env = [("CERTS_RENEW_BEFORE", "20y")];
        assert_eq!(renew_on(0, &renew_on(0, &first_files(), &env).unwrap(), &env), None);
    }

    #[test]
    fn replicas_with_different_hosts_come_to_share_one_certificate() {
        let (one, other) = ([("WEBHOOK_HOST", "192.0.2.1")], [("WEBHOOK_HOST", "b.example")]);
        let files = renew_on(0, &renew_on(0, &Files::new(), &one).unwrap(), &other).unwrap();
        assert_eq!((renew_on(0, &files, &one), renew_on(0, &files, &other)), (None, None));
    }

    #[test]
    fn an_rsa_authority_as_openkruise_stores_it_is_reused() {
        // One file holds the key and the certificate, and each reader picks its own section.
        let pem = include_str!("test-rsa-authority.pem");
        let stored = Files::from([CA_CERT, CA_KEY].map(|name| (name.to_owned(), pem.to_owned())));
        assert_eq!(renew_on(0, &stored, &[]).unwrap()[CA_CERT], pem);
    }
}
