//! kubectl's flags for choosing a cluster and a namespace.

mod kubeconfig;
mod proxy;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use refit_runtime::process::parse_duration;

use crate::api::ApiClient;

#[derive(clap::Args, Clone, Default)]
#[group(id = "connection")]
pub(crate) struct ConnectionFlags {
    /// The namespace; else that of the context
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub(crate) context: Option<String>,
    /// The kubeconfig file; else KUBECONFIG, else ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub(crate) user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "user")]
    pub(crate) groups: Vec<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "65s", value_parser = parse_duration)]
    pub(crate) request_timeout: Duration,
}

impl ConnectionFlags {
    pub(crate) async fn connect(&self) -> Result<ApiClient> {
        let (mut config, proxy_url) = self.config()?;
        config.proxy_url =
            proxy::choose(&config.cluster_url, proxy_url.as_deref(), |name| std::env::var(name).ok())?;
        // The client would otherwise repeat writes that may have been carried out.
        config.default_retry = false;
        let agent = concat!("kubectl-refit/", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, agent.parse()?));
        if self.user.is_some() {
            config.auth_info.impersonate = self.user.clone();
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        let given = self.namespace.clone().filter(|namespace| !namespace.is_empty());
        let namespace = given.unwrap_or_else(|| config.default_namespace.clone());
        ensure!(refit_api::names::is_dns_label(&namespace), "{namespace:?} cannot be a namespace's name");
        let server = match config.proxy_url.as_ref().and_then(http::Uri::host) {
            Some(proxy) => format!("{} through the proxy {proxy}", config.cluster_url),
            None => config.cluster_url.to_string(),
        };
        let client = Client::try_from(config).context("cannot use the kubeconfig")?;
        // If this fails, so does the command's own first request, which says why.
        let limit = Some(self.request_timeout).filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
        _ = tokio::time::timeout(limit, refit_cache::discover_versions(&client)).await;
        Ok(ApiClient { client, server, namespace, flags: self.clone(), shows_warnings: true })
    }

    /// Returns the client's settings, and the proxy that the kubeconfig names.
    fn config(&self) -> Result<(Config, Option<String>)> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        // Like kubectl, the plugin uses a pod's service account only where there is no kubeconfig at all.
        if file.is_err()
            && (&self.kubeconfig, &self.context, std::env::var_os("KUBECONFIG")) == (&None, &None, None)
            && let Ok(config) = Config::incluster()
        {
            return Ok((config, None));
        }
        let file = file.context("found no cluster: pass --kubeconfig or set KUBECONFIG")?;
        kubeconfig::load(file, self.context.as_deref()).context("cannot use the kubeconfig")
    }

    /// Returns the flags that make kubectl reach the same cluster as the same user.
    pub(crate) fn for_kubectl(&self) -> Vec<String> {
        let single = [("context", &self.context), ("kubeconfig", &self.kubeconfig), ("as", &self.user)];
        let single = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let groups = self.groups.iter().map(|group| ("as-group", group));
        single.chain(groups).map(|(flag, value)| format!("--{flag}={value}")).collect()
    }

    /// Returns a kubectl command for the user to run, on the same cluster and in `namespace`, unless that is empty.
    pub(crate) fn kubectl(&self, namespace: &str, words: &[&str]) -> String {
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        let flags = [
            ("-n", namespace),
            ("--context", self.context.as_deref()),
            ("--kubeconfig", self.kubeconfig.as_deref()),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let words = ["kubectl"].into_iter().chain(words.iter().copied()).chain(flags);
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }
}

/// Quotes a word for a POSIX shell, if it needs that.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_keeps_the_cluster_and_quotes_what_a_shell_would_read() {
        let flags = ConnectionFlags { context: Some("my prod".into()), ..ConnectionFlags::default() };
        assert_eq!(
            flags.kubectl("shop", &["label", "pod/a", "it's $(x)"]),
            r"kubectl label pod/a 'it'\''s $(x)' -n shop --context 'my prod'"
        );
    }
}
