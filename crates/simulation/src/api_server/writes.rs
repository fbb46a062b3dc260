//! Creations, patches and deletions, with their preconditions.

use std::sync::Arc;

use http::Method;
use refit_model::patch::{items, strategic};
use serde_json::Value;

use super::{Call, Reply, admission};
use crate::store::{Actor, Kind, Object, text};
use crate::world::{Shared, World};
use crate::{Sabotage, pod, restart};

pub(super) async fn carry_out(shared: &Shared, call: &Call) -> Reply {
    let Some(kind) = call.kind else { return Reply::not_found() };
    let body: Value = serde_json::from_slice(&call.body).expect("a manager sends JSON");
    let outcome = match call.method {
        Method::POST => create(shared, call, kind, body).await,
        Method::DELETE => delete(shared, call, kind, &body["preconditions"]).await,
        _ => patch(shared, call, kind, &body).await,
    };
    outcome.unwrap_or_else(|refusal| refusal)
}

async fn create(shared: &Shared, call: &Call, kind: Kind, mut object: Value) -> Result<Reply, Reply> {
    if kind == Kind::Pod {
        admission::create(shared, call.manager, &mut object).await?;
    }
    let mut world = shared.lock();
    let name = text(&object["metadata"]["name"]);
    if world.store.get(kind, name).is_some() {
        return Err(Reply::failure(409, "AlreadyExists", "it already exists"));
    }
    // No precondition can stop a creation that arrives after its resend was stored and deleted again.
    let mut meanwhile = world.store.changes_since(call.sent_at).iter();
    let is_revival = meanwhile.any(|change| change.kind == kind && change.object().name() == name);
    world.dismissed.remove(name);
    Ok(Reply::ok(&world.create(if is_revival { Actor::Outside } else { Actor::Manager }, kind, object).text))
}

async fn delete(shared: &Shared, call: &Call, kind: Kind, preconditions: &Value) -> Result<Reply, Reply> {
    let find = |world: &World| {
        let old = world.store.get(kind, &call.name).ok_or_else(Reply::not_found)?;
        check_preconditions(world, &old, preconditions, 409).map(|()| old)
    };
    let dismiss = |world: &mut World| {
        let found = world.store.get(kind, &call.name);
        if kind == Kind::Pod && found.is_none_or(|pod| find(world).is_ok() && pod::is_active(&pod)) {
            world.dismissed.insert(call.name.clone());
        }
    };
    dismiss(&mut shared.lock());
    let old = find(&shared.lock())?;
    if kind == Kind::Pod {
        admission::delete(shared, call.manager, &old).await?;
    }
    let mut world = shared.lock();
    let old = find(&world)?;
    let lingering = world.delete(Actor::Manager, kind, &old);
    Ok(Reply::ok(lingering.as_ref().map_or(r#"{"kind": "Status", "metadata": {}}"#, |object| &object.text)))
}

async fn patch(shared: &Shared, call: &Call, kind: Kind, patch: &Value) -> Result<Reply, Reply> {
    loop {
        let (old, new) = patched(&shared.lock(), call, kind, patch)?;
        if call.parameter("dryRun").is_some() {
            return Ok(Reply::ok(new.to_string()));
        } else if kind == Kind::Pod && new["spec"] != old["spec"] {
            check_pod_spec(&old, &new, &call.subresource)?;
            admission::update(shared, call, &old, &new).await?;
        }
        let mut world = shared.lock();
        if world.store.get(kind, &call.name).is_some_and(|stored| stored.version == old.version) {
            // A pod that is taken out of service for a restart counts like an eviction: against
            // budgets, but not against its workload's own limit.
            let is_asked_for = restart::new_holders(&old, &new).next().is_some();
            let actor = if is_asked_for { Actor::Evictor } else { Actor::Manager };
            return Ok(Reply::ok(&world.update(actor, kind, &old, new).text));
        }
    }
}

fn patched(world: &World, call: &Call, kind: Kind, patch: &Value) -> Result<(Arc<Object>, Value), Reply> {
    let old = world.store.get(kind, &call.name).ok_or_else(Reply::not_found)?;
    let mut new = old.json.clone();
    match call.content_type.as_str() {
        "application/merge-patch+json" => json_patch::merge(&mut new, patch),
        "application/strategic-merge-patch+json" => strategic(&mut new, patch),
        _ => {
            let operations: json_patch::Patch = serde::Deserialize::deserialize(patch).expect("a JSON patch");
            json_patch::patch_unsafe(&mut new, &operations).map_err(|error| invalid(&error.to_string()))?;
        }
    }
    check_preconditions(world, &old, &new["metadata"], 422)?;
    for field in ["uid", "resourceVersion"] {
        new["metadata"][field] = old["metadata"][field].clone();
    }
    let untouched = if call.subresource == "status" { "spec" } else { "status" };
    if new[untouched] != old[untouched] {
        new[untouched] = old[untouched].clone();
    }
    Ok((old, new))
}

fn check_preconditions(world: &World, old: &Object, expected: &Value, uid_code: u16) -> Result<(), Reply> {
    let differs = |field: &str| !expected[field].is_null() && expected[field] != old["metadata"][field];
    if world.history.sabotage == Some(Sabotage::NoPreconditions) {
        Ok(())
    } else if differs("resourceVersion") {
        Err(Reply::failure(409, "Conflict", "the object has been modified"))
    } else if differs("uid") {
        Err(Reply::failure(uid_code, "Conflict", "metadata.uid: field is immutable"))
    } else {
        Ok(())
    }
}

/// Of a pod's spec only images can change, and resources through their own subresource.
fn check_pod_spec(old: &Object, new: &Value, subresource: &str) -> Result<(), Reply> {
    let mutable = if subresource == "resize" { "resources" } else { "image" };
    let mut allowed = old["spec"].clone();
    for (at, container) in items(&new["spec"]["containers"]).iter().enumerate() {
        if let Some((kept, value)) = allowed["containers"].get_mut(at).zip(container.get(mutable)) {
            kept[mutable] = value.clone();
        }
    }
    if allowed == new["spec"] { Ok(()) } else { Err(invalid("pod updates may not change other fields")) }
}

fn invalid(message: &str) -> Reply {
    Reply::failure(422, "Invalid", message)
}
