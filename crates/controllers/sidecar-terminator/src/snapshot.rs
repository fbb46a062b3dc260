//! What the planner knows about one pod, and how it reads the pod's containers.

use refit_api::containerrecreaterequest::ContainerRecreateRequest;
use refit_api::job_sidecars::{IGNORE_EXIT_CODE_ENV, IMAGE_ENV, STOP_ENV, is_true};
use refit_api::json::items;
use refit_api::{Time, final_exit_code};
use refit_cache::{Custom, Pod};
use serde_json::Value;

/// A ContainerRecreateRequest as the cache holds it.
pub(crate) type StopRequest = Custom<ContainerRecreateRequest>;

pub(crate) struct Snapshot<'a> {
    pub(crate) pod: &'a Pod,
    /// The whole pod, in the same state as the view.
    pub(crate) json: &'a Value,
    /// The request that stops this pod's sidecars, if there is one yet.
    pub(crate) request: Option<&'a StopRequest>,
    pub(crate) is_on_virtual_node: bool,
    pub(crate) now: Time,
}

/// A regular container, with what its environment asks of the terminator.
pub(crate) struct JobContainer<'a> {
    pub(crate) name: &'a str,
    pub(crate) image: &'a str,
    /// On an ordinary node, the node daemon is to stop the container.
    pub(crate) asks_for_stop: bool,
    /// On a virtual node, the container is to get this image.
    pub(crate) exit_image: Option<&'a str>,
    pub(crate) ignores_exit_code: bool,
    pub(crate) is_running: bool,
    pub(crate) restarts: u64,
    /// This is set once the container has ended and will not start again.
    pub(crate) final_exit_code: Option<i64>,
}

impl JobContainer<'_> {
    pub(crate) fn is_sidecar(&self) -> bool {
        self.asks_for_stop || self.exit_image.is_some()
    }
}

impl<'a> Snapshot<'a> {
    /// Returns the regular containers, or `None` while one of them has no status.
    pub(crate) fn containers(&self) -> Option<Vec<JobContainer<'a>>> {
        let pod = self.json;
        let read = |container: &'a Value| {
            let status = items(&pod["status"]["containerStatuses"])
                .iter()
                .find(|it| it["name"] == container["name"])?;
            let values = move |name: &'static str| {
                let variables =
                    items(&container["env"]).iter().filter(move |variable| variable["name"] == name);
                variables.filter_map(|variable| variable["value"].as_str())
            };
            Some(JobContainer {
                name: container["name"].as_str()?,
                image: container["image"].as_str().unwrap_or_default(),
                asks_for_stop: values(STOP_ENV).any(is_true),
                exit_image: values(IMAGE_ENV).rfind(|image| !image.is_empty()),
                ignores_exit_code: values(IGNORE_EXIT_CODE_ENV).any(is_true),
                is_running: status["state"]["running"].is_object(),
                restarts: status["restartCount"].as_u64().unwrap_or(0),
                final_exit_code: final_exit_code(pod, container, status),
            })
        };
        items(&pod["spec"]["containers"]).iter().map(read).collect()
    }
}
