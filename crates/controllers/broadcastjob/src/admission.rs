//! The admission rule of a BroadcastJob that needs the cluster: its author must be allowed to create pods.

use kube::Client;
use refit_api::broadcastjob::BroadcastJob;
use refit_api::{Findings, Kind};
use refit_runtime::Context;
use refit_webhook::{Access, Author, Checks, Request, Webhooks};
use serde_json::Value;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_workload::<BroadcastJob>(context, PodAuthorCheck(context.client.clone()));
}

struct PodAuthorCheck(Client);

impl Checks for PodAuthorCheck {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        if !may_start_pods(&request.object, request.old_object.as_ref()) {
            return Ok(Findings::default());
        }
        let create =
            Access { verb: "create", group: "", resource: "pods", namespace: Some(&request.namespace) };
        Author::of(&self.0, request).require("spec", &[create]).await
    }
}

/// Whether the write can lead to pods that the job would otherwise not have. Anyone who may edit a job may pause it.
pub(crate) fn may_start_pods(object: &Value, old: Option<&Value>) -> bool {
    let Some(old) = old else { return true };
    // The models are compared, since admission may just have added defaults to an unchanged spec.
    match (BroadcastJob::resolve(old), BroadcastJob::resolve(object)) {
        (Ok(before), Ok(after)) => after != BroadcastJob { paused: before.paused || after.paused, ..before },
        (_, after) => after.is_ok() || old["spec"]["template"] != object["spec"]["template"],
    }
}
