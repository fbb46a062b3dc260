//! Checks the namespaces that the manager is told about.

use anyhow::ensure;
use refit_runtime::process::variable;

pub(crate) fn own_namespace() -> anyhow::Result<String> {
    let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| "kruise-system".to_owned());
    check_namespace("POD_NAMESPACE", &namespace).map(|()| namespace)
}

pub(crate) fn check_namespace(source: &str, name: &str) -> anyhow::Result<()> {
    ensure!(refit_api::names::is_dns_label(name), "{source} must name a namespace, not {name:?}");
    Ok(())
}
