//! What the planner knows about one request, and how it reads a whole pod.

use anyhow::Result;
use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_api::json::items;
use refit_cache::{Custom, Resource, transport};
use refit_runtime::{Context, ReconcileContext};
use serde_json::Value;

/// A ContainerRecreateRequest as the cache holds it.
pub(crate) type RestartRequest = Custom<ContainerRecreateRequest>;

pub(crate) struct Snapshot<'a> {
    pub(crate) request: &'a RestartRequest,
    /// The whole pod that [`pod_to_read`](crate::plan::pod_to_read) names, if it exists.
    pub(crate) pod: Option<&'a Value>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

/// Reads a whole object from the API server, for the callers that have no plan to ask for it.
pub(crate) async fn read_live(
    context: &Context,
    resource: Resource,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let json = transport::get_if_exists(&context.client, &resource.object_path(namespace, name)).await?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}

/// Finds a regular container, or an init container that keeps running.
pub(crate) fn container_of<'a>(pod: &'a Value, name: &str) -> Option<&'a Value> {
    let spec = &pod["spec"];
    let sidecars = items(&spec["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    items(&spec["containers"]).iter().chain(sidecars).find(|container| container["name"] == name)
}

pub(crate) fn status_of<'a>(pod: &'a Value, container: &str) -> Option<&'a Value> {
    let lists = ["containerStatuses", "initContainerStatuses"];
    lists.into_iter().flat_map(|list| items(&pod["status"][list])).find(|status| status["name"] == container)
}
