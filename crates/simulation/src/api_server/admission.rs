//! Calls the real pod webhooks of budgets, spreads and SidecarSets, on whichever manager is alive.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use refit_model::NAMESPACE;
use serde_json::{Value, json};

use super::{Call, Reply, stop_if_dead};
use crate::manager::Role;
use crate::store::{Actor, Kind, Object, text};
use crate::world::Shared;
use crate::{Sabotage, pod};

struct Hook {
    kind: Kind,
    path: &'static str,
    ignores_failure: bool,
}

const JOIN_BUDGET: Hook = Hook { kind: Kind::Budget, path: "/mutate-pod-budget", ignores_failure: true };
const SPEND: Hook = Hook { kind: Kind::Budget, path: "/validate-pod", ignores_failure: false };
const JOIN_SPREAD: Hook =
    Hook { kind: Kind::Spread, path: "/mutate-pod-workloadspread", ignores_failure: false };
const INJECT: Hook = Hook { kind: Kind::Sidecars, path: "/mutate-pod-sidecarset", ignores_failure: false };
const LEAVE: Hook = Hook { kind: Kind::Spread, path: "/validate-pod-workloadspread", ignores_failure: true };

pub(super) async fn create(shared: &Shared, client: usize, pod: &mut Value) -> Result<(), Reply> {
    for hook in [JOIN_BUDGET, JOIN_SPREAD, INJECT] {
        let request = || json!({"operation": "CREATE", "name": pod["metadata"]["name"], "object": &*pod});
        if let Some(patch) = ask(shared, Some(client), &hook, request).await? {
            json_patch::patch(pod, &patch).expect("a webhook's patch applies");
        }
    }
    Ok(())
}

pub(super) async fn update(shared: &Shared, call: &Call, old: &Object, new: &Value) -> Result<(), Reply> {
    let request = || {
        json!({
            "operation": "UPDATE", "name": old.name(), "subResource": call.subresource,
            "object": new, "oldObject": old.json,
        })
    };
    if pod::is_ready(old) {
        ask(shared, Some(call.manager), &SPEND, request).await?;
    }
    Ok(())
}

pub(super) async fn delete(shared: &Shared, client: usize, old: &Object) -> Result<(), Reply> {
    let request = || json!({"operation": "DELETE", "name": old.name(), "oldObject": old.json});
    if pod::is_ready(old) {
        ask(shared, Some(client), &SPEND, request).await?;
    }
    if pod::is_active(old) {
        ask(shared, Some(client), &LEAVE, request).await?;
    }
    Ok(())
}

/// What a drain does to one pod.
pub(crate) async fn evict(shared: Shared, name: String, uid: String) {
    // No budget answers for the eviction of an unready pod, even if that turns ready before it is deleted.
    let is_guarded = shared.lock().store.get(Kind::Pod, &name).is_some_and(|pod| pod::is_ready(&pod));
    let request = || json!({"operation": "CREATE", "name": name, "subResource": "eviction"});
    for hook in [SPEND, LEAVE] {
        if let Err(refusal) = ask(&shared, None, &hook, request).await {
            return shared.lock().note(|| format!("the eviction of {name} is refused: {}", refusal.body));
        }
    }
    let mut world = shared.lock();
    if let Some(pod) = world.store.get(Kind::Pod, &name).filter(|pod| pod.uid() == uid) {
        world.delete(if is_guarded { Actor::Evictor } else { Actor::Outside }, Kind::Pod, &pod);
    }
}

async fn ask(
    shared: &Shared,
    client: Option<usize>,
    hook: &Hook,
    request: impl FnOnce() -> Value,
) -> Result<Option<json_patch::Patch>, Reply> {
    let replica = {
        let mut world = shared.lock();
        if world.store.all(hook.kind).next().is_none()
            || world.history.sabotage == Some(Sabotage::NoAdmission)
        {
            return Ok(None);
        }
        let alive = world.managers.iter().filter(|manager| manager.role != Role::Dead);
        let alive: Vec<_> = alive.map(|manager| manager.webhooks.clone()).collect();
        world.rng.choice(alive)
    };
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "request": request()});
    json_patch::merge(
        &mut review["request"],
        &json!({"uid": "review", "kind": {"group": "", "kind": "Pod"}, "namespace": NAMESPACE}),
    );
    let mut response = Value::Null;
    if let Some(replica) = replica {
        let post = http::Request::post(hook.path).body(Full::new(Bytes::from(review.to_string())));
        let Ok(body) = replica.respond(post.expect("the path is valid")).await.into_body().collect().await;
        response = serde_json::from_slice::<Value>(&body.to_bytes()).expect("a review")["response"].take();
    }
    // The API server gives up a request whose client has gone.
    if let Some(client) = client {
        stop_if_dead(shared, client).await;
    }
    match response["allowed"].as_bool() {
        Some(true) => Ok(response["patch"].as_str().map(|patch| {
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).expect("base64")).expect("a JSON patch")
        })),
        Some(false) => {
            let (status, code) = (&response["status"], response["status"]["code"].as_u64().unwrap_or(500));
            let message =
                format!("admission webhook \"pods\" denied the request: {}", text(&status["message"]));
            let body = json!({"reason": status["reason"], "message": message, "details": status["details"]});
            Err(Reply { code: code as u16, body: body.to_string() })
        }
        None if hook.ignores_failure => Ok(None),
        None => Err(Reply::failure(500, "InternalError", "failed calling webhook \"pods\"")),
    }
}
