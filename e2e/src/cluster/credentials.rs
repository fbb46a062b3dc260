//! Certificates, tokens and kubeconfigs.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::json;

use super::{Cluster, MANAGER_USER, control_plane::KUBERNETES_SERVICE_IP, daemon::DAEMON_USER};

pub(super) fn write(cluster: &Cluster) -> anyhow::Result<()> {
    let authority = write_certificates(cluster)?;
    let port = cluster.state.api_port;
    let local = format!("https://127.0.0.1:{port}");
    let mut users = vec![
        ("admin", "system:masters", cluster.kubeconfig(), local.clone()),
        ("control-plane", "system:masters", cluster.data("control-plane.kubeconfig"), local.clone()),
        ("simulated-nodes", "system:masters", cluster.data("sim.kubeconfig"), local.clone()),
        // The manager is not in system:masters, so that API Priority and Fairness treats it as in production.
        (MANAGER_USER, "system:serviceaccounts", cluster.manager_kubeconfig(), local.clone()),
    ];
    if let Some(node) = cluster.real_node() {
        let server = format!("https://{}:{port}", node.host_address());
        users.push((DAEMON_USER, "system:serviceaccounts", cluster.daemon_kubeconfig(), server.clone()));
        users.push(("real-node", "system:masters", node.kubeconfig(), server));
    } else {
        users.push((DAEMON_USER, "system:serviceaccounts", cluster.daemon_kubeconfig(), local));
    }
    let mut tokens = String::new();
    for (user, group, file, server) in users {
        // The token is taken from a new key, because that needs no further source of secure randomness.
        let token = STANDARD.encode(KeyPair::generate()?.public_key_raw());
        tokens += &format!("{token},{user},{user},{group}\n");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "refit",
            "contexts": [{"name": "refit", "context": {"cluster": "refit", "user": user}}],
            "clusters": [{"name": "refit", "cluster": {
                "server": server,
                "certificate-authority-data": STANDARD.encode(&authority),
            }}],
            "users": [{"name": user, "user": {"token": token}}],
        });
        super::write_file(&file, &serde_yaml::to_string(&config)?, 0o600)?;
    }
    Ok(fs::write(cluster.data("tokens.csv"), tokens)?)
}

/// Returns the authority's certificate. The API server also presents its serving certificate to the kubelet.
fn write_certificates(cluster: &Cluster) -> anyhow::Result<String> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "refit test cluster");
    let authority = params.self_signed(&key)?.pem();
    let issuer = Issuer::new(params, key);
    fs::write(cluster.data("ca.crt"), &authority)?;

    let mut names = ["127.0.0.1", "localhost", "kubernetes.default.svc", KUBERNETES_SERVICE_IP]
        .map(String::from)
        .to_vec();
    names.extend(cluster.real_node().map(|node| node.host_address().to_string()));
    let key = KeyPair::generate()?;
    fs::write(cluster.data("server.crt"), CertificateParams::new(names)?.signed_by(&key, &issuer)?.pem())?;
    fs::write(cluster.data("server.key"), key.serialize_pem())?;

    let key = KeyPair::generate()?;
    fs::write(cluster.data("accounts.key"), key.serialize_pem())?;
    fs::write(cluster.data("accounts.pub"), key.public_key_pem())?;
    Ok(authority)
}
