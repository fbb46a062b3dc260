//! The steps that the chart runs as Jobs, around a takeover and after an uninstall. Each can be repeated.

mod clean_up;
mod cluster;
mod takeover;
mod unserved;

use clap::Subcommand;
use refit_api::Gates;
use refit_runtime::client;

use self::cluster::Cluster;
pub(crate) use self::takeover::OPENKRUISE_CONFIGURATIONS;
pub(crate) use self::unserved::PROTECTABLE;
use crate::flags::Flags;
use crate::run::own_namespace;

#[derive(Subcommand)]
pub(crate) enum Hook {
    /// Check that Refit can replace OpenKruise here, and keep the CRDs from being deleted
    PrepareTakeover {
        /// Go on even if the cluster uses something that Refit does not serve
        #[arg(long)]
        ignore_unserved: bool,
        /// A further API group whose workloads the manager may read; may be repeated
        #[arg(long)]
        readable_group: Vec<String>,
    },
    /// Delete OpenKruise's webhook configurations, once none of its managers is left
    FinishTakeover,
    /// Once no manager is left, remove the conversion webhooks and finalizers that need one
    CleanUp,
}

pub(crate) async fn run(hook: &Hook, flags: &Flags) -> anyhow::Result<()> {
    let gates = Gates::parse(&flags.feature_gates)?;
    let client = client::connect(flags.kubeconfig.as_deref(), "kruise-manager").await?;
    let cluster = Cluster { client, namespace: own_namespace()? };
    match hook {
        Hook::PrepareTakeover { ignore_unserved, readable_group } => {
            takeover::prepare(&cluster, gates, readable_group, *ignore_unserved).await
        }
        Hook::FinishTakeover => takeover::finish(&cluster).await,
        Hook::CleanUp => clean_up::run(&cluster).await,
    }
}
