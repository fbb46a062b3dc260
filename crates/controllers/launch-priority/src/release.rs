//! Opens the barriers during an uninstall: in order while there is time, and then all at once.

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use refit_api::keys;
use refit_cache::{Pod, Resource, transport};
use refit_feature::{Release, Uninstall};

use crate::plan::{needs_barrier, open_down_to, plan};
use crate::snapshot::{Snapshot, barrier_key};

pub(crate) struct OpenBarriers;

impl Release for OpenBarriers {
    fn release_pod<'a>(&'a self, pod: &'a Pod, uninstall: &'a Uninstall) -> BoxFuture<'a, Result<()>> {
        Box::pin(open_barriers(pod, uninstall))
    }
}

async fn open_barriers(pod: &Pod, uninstall: &Uninstall) -> Result<()> {
    if !needs_barrier(pod) {
        return Ok(());
    }
    let (context, key) = (&uninstall.context, barrier_key(pod));
    let path = Resource::CONFIG_MAPS.object_path(&key.namespace, &key.name);
    let barrier = transport::get_if_exists(&context.client, &path).await?;
    let snapshot = Snapshot { pod, barrier: barrier.as_deref().map(serde_json::from_str).transpose()? };
    let planned = if uninstall.is_patient() { plan(&snapshot) } else { open_down_to(None, &snapshot) };
    // A user's ConfigMap with the barrier's name would hold the pod back under a manager too.
    let Ok(writes) = planned else { return Ok(()) };
    context.apply(&writes).await?;
    ensure!(pod.meta.annotations.has(keys::LAUNCH_COMPLETED), "its containers are starting in order");
    Ok(())
}
