//! Ends the restarts that have begun, during an uninstall.

use anyhow::Result;
use futures::future::BoxFuture;
use refit_api::Time;
use refit_api::containerrecreaterequest::{ACTIVE, POD_UID, Phase};
use refit_cache::{Pod, Store, View};
use refit_feature::{Release, Uninstall};
use refit_runtime::{Context, Write, now};

use crate::plan::{give_up, is_stopping};
use crate::snapshot::{RestartRequest, read_live};

struct EndRequests(Store<RestartRequest>);

pub(crate) fn start(context: &Context) -> Box<dyn Release> {
    Box::new(EndRequests(context.cache.store_labelled(ACTIVE)))
}

impl Release for EndRequests {
    fn end_work<'a>(&'a self, uninstall: &'a Uninstall) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async move {
            let mut left = Vec::new();
            for request in self.0.all() {
                let ended = uninstall.context.apply(&end_request(&request, now())).await;
                left.extend(ended.err().map(|error| format!("request {}: {error:#}", request.meta.key())));
            }
            left
        })
    }

    fn is_stopping_container<'a>(
        &'a self,
        pod: &'a Pod,
        uninstall: &'a Uninstall,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let (mut requests, uid) = (self.0.all(), pod.meta.uid.to_string());
            requests.retain(|request| request.meta.labels.get(POD_UID) == Some(&uid));
            if requests.is_empty() {
                return Ok(false);
            }
            // The cache keeps no container IDs.
            let live =
                read_live(&uninstall.context, Pod::RESOURCE, &pod.meta.namespace, &pod.meta.name).await?;
            Ok(live.is_some_and(|live| requests.iter().any(|request| is_stopping(request, &live))))
        })
    }
}

/// A request that kept its go-ahead would, after a later installation, let the daemon stop containers of a pod that
/// is back in service.
pub(crate) fn end_request(request: &RestartRequest, now: Time) -> Vec<Write> {
    let has_go_ahead = request.spec.as_ref().is_ok_and(|spec| spec.unready_since.is_some());
    let has_begun = has_go_ahead || request.status.phase == Phase::Recreating;
    match has_begun && !request.status.is_completed() {
        true => give_up(request, "Refit was uninstalled", now).writes,
        false => Vec::new(),
    }
}
