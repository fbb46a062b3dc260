//! The manager's side of container restarts, launch order and readiness.

mod launch;
mod pod_admission;
mod readiness;
mod recreate;
mod release;

use anyhow::Result;
pub use recreate::install as install_recreate_requests;
use refit_cache::{Resource, transport};
use refit_runtime::Context;
use refit_webhook::Webhooks;
pub use release::Release;
use serde_json::Value;

/// Their plans take next to no time.
const POD_WORKERS: usize = 1;

/// Starts what serves pods of any owner, and so needs no CRD.
pub fn install_for_pods(context: &Context, webhooks: &mut Webhooks) {
    pod_admission::register(context, webhooks);
    launch::start(context);
    readiness::start(context);
}

/// Reads an object that no cache holds in full.
async fn read_live(
    context: &Context,
    resource: Resource,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let json = transport::get_if_exists(&context.client, &resource.object_path(namespace, name)).await?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
