//! The finalizer that keeps a new child in existence until its schedule's status records it.
//!
//! Creating a child and recording it are two writes, and a manager can die between them. If the child's TTL or a user
//! then removed it, nothing would show that the run had started. Recording first would lose the run instead.

use anyhow::{Context, Result};
use kube::Client;
use kube::api::{Api, ListParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use refit_cache::{Meta, Resource, WireMeta};
use refit_runtime::{Action, Intent, Verb, Write};
use serde_json::json;

use crate::child::ScheduledRun;

pub(crate) const UNRECORDED: &str = "refit.dev/unrecorded-run";
const PAGE_SIZE: u32 = 250;

pub(crate) fn is_held(meta: &Meta) -> bool {
    meta.has_finalizer(UNRECORDED)
}

/// Returns the action that removes the finalizer, if the child has it.
pub(crate) fn release(run: &ScheduledRun) -> Option<Action> {
    let at = run.meta.finalizers.iter().position(|finalizer| &**finalizer == UNRECORDED)?;
    let path = format!("/metadata/finalizers/{at}");
    let operations =
        vec![json!({"op": "test", "path": path, "value": UNRECORDED}), json!({"op": "remove", "path": path})];
    let write = Write { target: run.target(), verb: Verb::JsonPatch(operations) };
    Some(Action::new(Intent::Maintain, &run.meta.name, vec![write]))
}

/// Lists the held children of one kind without a cache. A kind that the cluster does not serve has none.
pub(crate) async fn list_held(client: &Client, resource: Resource) -> Result<Vec<ScheduledRun>> {
    let kind = GroupVersionKind::gvk(resource.group, resource.served_version(), resource.kind);
    let kind = ApiResource::from_gvk_with_plural(&kind, resource.plural);
    let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
    let (mut page, mut held) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
    loop {
        let list = match api.list_metadata(&page).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(held),
            list => list.with_context(|| format!("cannot list {}", resource.plural))?,
        };
        for object in list.items {
            if object.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == UNRECORDED) {
                let meta = WireMeta::of(&json!({"metadata": object.metadata}).to_string())?.view();
                held.push(ScheduledRun { resource, meta, started: None, end: None });
            }
        }
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(held),
        }
    }
}
