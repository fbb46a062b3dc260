//! Pulls the images that this node's NodeImage lists, and reports in its status.

mod attempts;
mod keyring;
mod plugins;
mod pull;
mod runtime;
mod secrets;
mod tracker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use refit_api::images::NodeImage;
use refit_cache::{Custom, Text, View};
use refit_runtime::{Outcome, Target, Verb, Write};
use tokio::sync::{Notify, Semaphore};
use tracing::warn;

use self::plugins::Plugins;
use self::pull::Puller;
use self::tracker::Tracker;
use crate::Daemon;

/// Changes within this time of a status write go into one next write.
const WRITE_INTERVAL: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
const DISCOVERY_RETRY: Duration = Duration::from_secs(3);

#[derive(clap::Args, Clone)]
#[group(id = "images")]
pub(crate) struct ImageFlags {
    /// The kubelet's CredentialProviderConfig; without the file, no plugin is run
    #[arg(long, default_value = "/kruise/CredentialProviderPlugin.yaml")]
    plugin_config_file: PathBuf,
    /// The folder that holds the credential provider plugins
    #[arg(long, default_value = "/kruise/plugins")]
    plugin_bin_dir: PathBuf,
    /// A Docker config whose credentials every pull may use; else the kubelet's usual places are tried
    #[arg(long)]
    docker_config_file: Option<PathBuf>,
    /// How many images are pulled at once; 0 or less for no limit
    #[arg(long, default_value_t = -1)]
    max_workers_for_pull_image: i32,
}

pub(crate) async fn run(daemon: Daemon, flags: ImageFlags) {
    let context = daemon.context.clone();
    while let Err(error) = refit_cache::discover_versions(&context.client).await {
        tracing::warn!("cannot find out at which version NodeImages are served: {error:#}");
        tokio::time::sleep(DISCOVERY_RETRY).await;
    }
    let store =
        context.cache.store_where::<Custom<NodeImage>>(&format!("metadata.name={}", daemon.node_name));
    let changed = Arc::new(Notify::new());
    let signal = changed.clone();
    store.subscribe(move |_, _| signal.notify_one());

    let node = daemon.node_name.clone();
    let workers = usize::try_from(flags.max_workers_for_pull_image).ok().filter(|workers| *workers > 0);
    let puller = Arc::new(Puller {
        daemon,
        plugins: Plugins::new(flags.plugin_config_file, flags.plugin_bin_dir),
        docker_configs: flags.docker_config_file.map_or_else(keyring::usual_files, |file| vec![file]),
        workers: Semaphore::new(workers.unwrap_or(Semaphore::MAX_PERMITS)),
        changed: changed.clone(),
    });
    let mut tracker = Tracker::default();
    let mut pause = WRITE_INTERVAL;
    loop {
        let object = store.get(&Text::default(), &node);
        let Some((object, spec)) = object.as_deref().and_then(|it| Some((it, it.spec.as_ref().ok()?))) else {
            tracker = Tracker::default();
            changed.notified().await;
            continue;
        };
        let status = tracker.follow(spec, &object.status, |request| puller.start(&object.meta, request));
        if status == object.status {
            changed.notified().await;
            continue;
        }
        // The write is conditional, so that a result never lands on a tag whose owners have changed meanwhile.
        let write =
            Write { target: Target::unchanged(object), verb: Verb::ReplaceStatus(serde_json::json!(status)) };
        pause = match context.write(&[write]).await {
            Outcome::Failed(error) => {
                warn!("cannot write the status of the {}: {error}", Custom::<NodeImage>::RESOURCE.kind);
                (pause * 2).min(LAST_RETRY)
            }
            _ => WRITE_INTERVAL,
        };
        tokio::time::sleep(pause).await;
    }
}
