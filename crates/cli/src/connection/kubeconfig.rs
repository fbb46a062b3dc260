//! Turns one context of a kubeconfig into the client's settings.
//!
//! kube's own `Config::from_custom_kubeconfig` fails on values of `NO_PROXY` that kubectl accepts, such as one that
//! ends in a comma, and cannot be told to leave the variable alone.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{Cluster, Kubeconfig};
use x509_parser::pem::Pem;

/// Returns the settings, which name no proxy yet, and the cluster's `proxy-url`.
pub(super) fn load(file: Kubeconfig, context: Option<&str>) -> Result<(Config, Option<String>)> {
    let name = context.or(file.current_context.as_deref()).context("it has no current context")?;
    let context = file.contexts.into_iter().find(|found| found.name == name).and_then(|found| found.context);
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster =
        file.clusters.into_iter().find(|found| found.name == context.cluster).and_then(|found| found.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|found| Some(&found.name) == context.user.as_ref());

    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its cluster's server is not a URL")?);
    config.auth_info = user.and_then(|found| found.auth_info).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into()?);
    }
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    config.root_cert = authorities(&cluster).context("cannot read its certificate authority")?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    Ok((config, cluster.proxy_url))
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let bundle = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) if !data.is_empty() => {
            BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?
        }
        (_, Some(path)) if !path.is_empty() => std::fs::read(path).with_context(|| path.clone())?,
        _ => return Ok(None),
    };
    let blocks = Pem::iter_from_buffer(&bundle).collect::<Result<Vec<_>, _>>()?;
    Ok(Some(
        blocks.into_iter().filter(|block| block.label == "CERTIFICATE").map(|block| block.contents).collect(),
    ))
}
