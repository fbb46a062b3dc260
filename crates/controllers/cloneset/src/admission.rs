//! The checks on a CloneSet that need the cluster.

mod claims;

use std::collections::HashSet;

use anyhow::Context as _;
use claims::ClaimLosses;
use futures::{StreamExt, stream};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::core::GroupVersionKind;
use refit_api::cloneset::CloneSet;
use refit_api::json::items;
use refit_api::{FieldError, Findings, names};
use refit_runtime::Context;
use refit_webhook::{Checks, Request, Webhooks};
use serde_json::Value;

const READS_AT_ONCE: usize = 16;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    let checks = ClusterChecks { client: context.client.clone(), claim_losses: ClaimLosses::new(context) };
    webhooks.add_workload::<CloneSet>(context, checks);
}

struct ClusterChecks {
    client: kube::Client,
    claim_losses: ClaimLosses,
}

impl Checks for ClusterChecks {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let known: HashSet<_> =
            request.old_object.iter().flat_map(pods_to_delete).map(|(_, name)| name).collect();
        let added = pods_to_delete(&request.object).filter(|(_, name)| !known.contains(name));
        let reads: Vec<_> = added.map(|(index, name)| self.check_pod(request, index, name)).collect();
        let mut reads = stream::iter(reads).buffered(READS_AT_ONCE);
        let mut findings = Findings::default();
        while let Some(error) = reads.next().await {
            findings.errors.extend(error?);
        }
        self.claim_losses.warn(request, &mut findings);
        Ok(findings)
    }
}

impl ClusterChecks {
    /// A pod that is newly listed in `podsToDelete` must be an active pod of this CloneSet. The pod is read from the
    /// API server, since the cache may not yet hold a pod that the user has just seen.
    async fn check_pod(
        &self,
        request: &Request,
        index: usize,
        name: &str,
    ) -> anyhow::Result<Option<FieldError>> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
        let pods = Api::<DynamicObject>::namespaced_with(self.client.clone(), &request.namespace, &resource);
        // The name becomes part of a URL.
        let pod = match names::is_dns_subdomain(name) {
            true => pods.get_opt(name).await.with_context(|| format!("cannot read pod {name}"))?,
            false => None,
        };
        let path = format!("spec.scaleStrategy.podsToDelete[{index}]");
        let fault = fault_of(pod.as_ref(), &request.object["metadata"]["uid"]);
        Ok(fault.map(|fault| FieldError::new(path, format_args!("pod {name:?} {fault}"))))
    }
}

fn pods_to_delete(cloneset: &Value) -> impl Iterator<Item = (usize, &str)> {
    let names = items(&cloneset["spec"]["scaleStrategy"]["podsToDelete"]).iter();
    names.enumerate().filter_map(|(index, name)| Some((index, name.as_str()?)))
}

fn fault_of(pod: Option<&DynamicObject>, cloneset_uid: &Value) -> Option<&'static str> {
    let Some(DynamicObject { metadata, data, .. }) = pod else { return Some("does not exist") };
    let mut owners = metadata.owner_references.iter().flatten();
    if !owners.any(|owner| owner.controller == Some(true) && *cloneset_uid == owner.uid) {
        Some("does not belong to this CloneSet")
    } else if metadata.deletion_timestamp.is_some() {
        Some("is already being deleted")
    } else if matches!(data["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
        Some("has already finished")
    } else {
        None
    }
}
