//! Creations, patches, deletions and evictions, with their preconditions and dry runs.

use std::sync::Arc;

use http::Method;
use refit_api::json::items;
use refit_api::merge;
use serde_json::Value;

use super::admission::PodRequest;
use super::{ApiReply, ApiRequest};
use crate::kinds::{self, ObjectKind};
use crate::store::{Actor, StoredObject, text};
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{Sabotage, pod, restart};

const SUCCESS: &str = r#"{"kind": "Status", "metadata": {}, "status": "Success"}"#;

/// The error is a refusal.
type WriteResult = Result<ApiReply, ApiReply>;

pub(super) async fn carry_out(shared: &SharedWorld, request: &ApiRequest) -> ApiReply {
    let kind = request.kind.unwrap_or_else(|| panic!("{} is not among the kinds of kinds.rs", request.uri));
    let body: Value = serde_json::from_slice(&request.body).expect("a manager sends JSON");
    let outcome = match (&request.method, request.subresource.as_str()) {
        (&Method::POST, "") => create(shared, request, kind, body).await,
        (&Method::POST, "eviction") => delete(shared, request, kind, &body["deleteOptions"]).await,
        (&Method::DELETE, "") => delete(shared, request, kind, &body).await,
        (&Method::PATCH, _) => patch(shared, request, kind, &body).await,
        (method, _) => panic!("the model does not serve {method} {}", request.uri),
    };
    outcome.unwrap_or_else(|refusal| refusal)
}

impl ApiRequest {
    fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
    }

    fn for_admission<'a>(&'a self, operation: &'a str, old: Option<&'a StoredObject>) -> PodRequest<'a> {
        let (name, subresource, is_dry_run) = (&self.name, &self.subresource, self.is_dry_run());
        PodRequest { client: Some(self.manager), operation, name, subresource, old, is_dry_run }
    }
}

async fn create(
    shared: &SharedWorld,
    request: &ApiRequest,
    kind: ObjectKind,
    mut object: Value,
) -> WriteResult {
    let name = text(&object["metadata"]["name"]).to_owned();
    if !request.namespace.is_empty() {
        object["metadata"]["namespace"] = request.namespace.as_str().into();
    }
    if kind == kinds::POD {
        PodRequest { name: &name, ..request.for_admission("CREATE", None) }
            .admit(shared, &mut object)
            .await?;
    }
    let mut world = shared.lock();
    if world.store.get(kind, &name).is_some() {
        return Err(ApiReply::failure(409, "AlreadyExists", "it already exists"));
    } else if let Some(message) = world.refusal_of_creation().filter(|_| kind == kinds::POD) {
        return Err(forbidden(message));
    } else if request.is_dry_run() {
        return Ok(ApiReply::ok(object.to_string()));
    }
    if world.history.sabotage == Some(Sabotage::NoFinalizers) {
        refit_api::json::take(&mut object["metadata"], "finalizers");
    }
    // No precondition can stop a creation that arrives after its resend was stored and deleted again.
    let mut meanwhile = world.store.changes_since(request.sent_at).iter();
    let is_late_copy = meanwhile.any(|change| change.kind == kind && change.object().name() == name);
    if !is_late_copy {
        world.deleted_by_manager.remove(&name);
    }
    Ok(ApiReply::ok(
        &world.create(if is_late_copy { Actor::Outside } else { Actor::Manager }, kind, object).text,
    ))
}

/// Serves a deletion or an eviction. `options` are its DeleteOptions.
async fn delete(
    shared: &SharedWorld,
    request: &ApiRequest,
    kind: ObjectKind,
    options: &Value,
) -> WriteResult {
    let is_eviction = request.subresource == "eviction";
    // The API server ignores the query of a deletion that has a body.
    let is_dry_run = !items(&options["dryRun"]).is_empty() || (is_eviction && request.is_dry_run());
    let find = |world: &SimulatedWorld| {
        let old = world.store.get(kind, &request.name).ok_or_else(ApiReply::not_found)?;
        check_preconditions(world, &old, &options["preconditions"], 409).map(|()| old)
    };
    if kind == kinds::POD && !is_dry_run {
        let mut world = shared.lock();
        let found = world.store.get(kind, &request.name);
        if found.is_none_or(|pod| find(&world).is_ok() && pod::is_active(&pod)) {
            world.deleted_by_manager.insert(request.name.clone());
        }
    }
    let old = find(&shared.lock())?;
    if kind == kinds::POD {
        // The review of an eviction is that of a creation, and shows nothing of the pod.
        let (operation, shown) = if is_eviction { ("CREATE", None) } else { ("DELETE", Some(&*old)) };
        PodRequest { is_dry_run, ..request.for_admission(operation, shown) }
            .admit(shared, &mut Value::Null)
            .await?;
    }
    let mut world = shared.lock();
    let old = find(&world)?;
    if is_dry_run {
        return Ok(ApiReply::ok(SUCCESS));
    } else if options["propagationPolicy"] == "Orphan" {
        world.orphan_dependents(&old);
    }
    let terminating = world.delete(Actor::Manager, kind, &old).filter(|_| !is_eviction);
    Ok(ApiReply::ok(terminating.as_ref().map_or(SUCCESS, |object| &object.text)))
}

async fn patch(shared: &SharedWorld, request: &ApiRequest, kind: ObjectKind, patch: &Value) -> WriteResult {
    // As on a real server, the patch is applied anew if the object changes during admission.
    loop {
        let (old, mut new) = patched(&shared.lock(), request, kind, patch)?;
        if kind == kinds::POD {
            check_pod_spec(&old, &new, &request.subresource)?;
            if let Some(message) = shared.lock().refusal_of_update(&old, &new) {
                return Err(forbidden(message));
            }
            request.for_admission("UPDATE", Some(&old)).admit(shared, &mut new).await?;
        }
        if request.is_dry_run() {
            return Ok(ApiReply::ok(new.to_string()));
        }
        let mut world = shared.lock();
        if world.store.get(kind, &request.name).is_some_and(|stored| stored.sequence == old.sequence) {
            // A pod that is taken out of service for a restart counts like an eviction: against
            // budgets, but not against its workload's own limit.
            let is_for_restart = restart::new_holders(&old, &new).next().is_some();
            let actor = if is_for_restart { Actor::Evictor } else { Actor::Manager };
            return Ok(ApiReply::ok(&world.update(actor, kind, &old, new).text));
        }
    }
}

fn patched(
    world: &SimulatedWorld,
    request: &ApiRequest,
    kind: ObjectKind,
    patch: &Value,
) -> Result<(Arc<StoredObject>, Value), ApiReply> {
    let old = world.store.get(kind, &request.name).ok_or_else(ApiReply::not_found)?;
    let mut new = old.json.clone();
    match request.content_type.as_str() {
        "application/merge-patch+json" => json_patch::merge(&mut new, patch),
        "application/strategic-merge-patch+json" if !kind.resource(world.history.workload).is_custom => {
            merge::strategic(&mut new, patch).map_err(|error| invalid(&error.to_string()))?;
        }
        "application/json-patch+json" => {
            let operations: json_patch::Patch = serde::Deserialize::deserialize(patch).expect("a JSON patch");
            json_patch::patch_unsafe(&mut new, &operations).map_err(|error| invalid(&error.to_string()))?;
        }
        other => return Err(ApiReply::failure(415, "UnsupportedMediaType", other)),
    }
    check_preconditions(world, &old, &new["metadata"], 422)?;
    for field in ["uid", "resourceVersion"] {
        new["metadata"][field] = old["metadata"][field].clone();
    }
    let untouched = if request.subresource == "status" { "spec" } else { "status" };
    if new[untouched] != old[untouched] {
        new[untouched] = old[untouched].clone();
    }
    Ok((old, new))
}

/// A wrong UID is answered with `uid_code`, which differs between a deletion and a patch.
fn check_preconditions(
    world: &SimulatedWorld,
    old: &StoredObject,
    expected: &Value,
    uid_code: u16,
) -> Result<(), ApiReply> {
    let differs = |field: &str| !expected[field].is_null() && expected[field] != old["metadata"][field];
    if world.history.sabotage == Some(Sabotage::NoPreconditions) {
        Ok(())
    } else if differs("resourceVersion") {
        Err(ApiReply::failure(409, "Conflict", "the object has been modified"))
    } else if differs("uid") {
        Err(ApiReply::failure(uid_code, "Conflict", "metadata.uid: field is immutable"))
    } else {
        Ok(())
    }
}

/// In a pod's spec only images can change, and what the subresources `resize` and `ephemeralcontainers` are for.
fn check_pod_spec(old: &StoredObject, new: &Value, subresource: &str) -> Result<(), ApiReply> {
    if new["spec"] == old["spec"] {
        return Ok(());
    }
    let mutable = if subresource == "resize" { "resources" } else { "image" };
    let mut allowed = old["spec"].clone();
    if subresource == "ephemeralcontainers" && allowed["ephemeralContainers"].is_null() {
        allowed["ephemeralContainers"] = new["spec"]["ephemeralContainers"].clone();
    }
    for (at, container) in items(&new["spec"]["containers"]).iter().enumerate() {
        if let Some((kept, value)) = allowed["containers"].get_mut(at).zip(container.get(mutable)) {
            kept[mutable] = value.clone();
        }
    }
    if allowed == new["spec"] { Ok(()) } else { Err(invalid("pod updates may not change other fields")) }
}

fn invalid(message: &str) -> ApiReply {
    ApiReply::failure(422, "Invalid", message)
}

fn forbidden(message: &str) -> ApiReply {
    ApiReply::failure(403, "Forbidden", message)
}
