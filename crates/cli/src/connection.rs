//! kubectl's flags for choosing a cluster and a namespace.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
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
        let mut config = self.config().await?;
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
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).context("cannot use the kubeconfig")?;
        Ok(ApiClient { client, server, namespace, flags: self.clone(), shows_warnings: true })
    }

    async fn config(&self) -> Result<Config> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        // Like kubectl, the plugin uses a pod's service account only where there is no kubeconfig at all.
        if file.is_err()
            && (&self.kubeconfig, &self.context, std::env::var_os("KUBECONFIG")) == (&None, &None, None)
            && let Ok(config) = Config::incluster()
        {
            return Ok(config);
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let file = file.context("found no cluster: pass --kubeconfig or set KUBECONFIG")?;
        Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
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
