//! Calls the pod webhooks that the managers have registered, each on a random manager that is alive.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use refit_model::NAMESPACE;
use refit_webhook::{AdmissionPhase, Entry};
use serde_json::{Value, json};

use super::{ApiReply, stop_if_dead};
use crate::kinds::{self, ObjectKind};
use crate::manager::Role;
use crate::store::{Actor, StoredObject, text};
use crate::world::SharedWorld;
use crate::{Sabotage, pod};

/// A pod webhook as a manager registers it.
pub(crate) struct RegisteredHook {
    /// The hook is in the webhook configuration only while an object of this kind exists.
    pub(crate) covered_by: ObjectKind,
    pub(crate) entry: Entry,
}

/// A request about a pod, as admission sees it.
#[derive(Default)]
pub(super) struct PodRequest<'a> {
    /// The manager that sent the request. A drain's eviction has none.
    pub(super) client: Option<usize>,
    pub(super) operation: &'a str,
    pub(super) name: &'a str,
    pub(super) subresource: &'a str,
    pub(super) old: Option<&'a StoredObject>,
    pub(super) is_dry_run: bool,
}

impl PodRequest<'_> {
    /// Calls the webhooks, and applies their patches to `object`, which is null for a deletion or an eviction.
    pub(super) async fn admit(&self, shared: &SharedWorld, object: &mut Value) -> Result<(), ApiReply> {
        let hooks = shared.lock().pod_hooks.clone();
        let in_phase = |phase| hooks.iter().filter(move |hook| hook.entry.phase == phase);
        for hook in in_phase(AdmissionPhase::Mutating) {
            if let Some(patch) = self.call(shared, hook, object).await? {
                json_patch::patch(object, &patch).expect("a webhook's patch applies");
            }
        }
        // The API server calls all validating webhooks at once, so each is called even if another refuses.
        let calls = in_phase(AdmissionPhase::Validating).map(|hook| self.call(shared, hook, object));
        futures::future::join_all(calls).await.into_iter().try_for_each(|verdict| verdict.map(drop))
    }

    fn matches(&self, entry: &Entry, object: &Value) -> bool {
        let is_resource =
            |name: &String| name.split_once('/').unwrap_or((name, "")) == ("pods", self.subresource);
        let has_rule = entry.rules.iter().any(|rule| {
            rule.operations.iter().flatten().any(|operation| operation == self.operation)
                && rule.resources.iter().flatten().any(is_resource)
        });
        // The model evaluates no CEL. It imitates the match conditions that decide whether a write depends on a
        // manager, and drops the others as servers before 1.28 do, which every handler must tolerate.
        has_rule
            && entry.match_conditions.iter().all(|condition| match (condition.name.as_str(), self.old) {
                ("active", Some(old)) => pod::is_active(old),
                ("guarded", Some(old)) => pod::is_ready(old),
                ("disrupts", Some(old)) => old["spec"] != object["spec"],
                _ => true,
            })
    }

    async fn call(
        &self,
        shared: &SharedWorld,
        RegisteredHook { covered_by, entry }: &RegisteredHook,
        object: &Value,
    ) -> Result<Option<json_patch::Patch>, ApiReply> {
        let replica = {
            let mut world = shared.lock();
            if world.store.all(*covered_by).next().is_none()
                || world.history.sabotage == Some(Sabotage::NoAdmission)
                || !self.matches(entry, object)
            {
                return Ok(None);
            }
            let alive = world.managers.iter().filter(|manager| manager.role != Role::Dead);
            let alive: Vec<_> = alive.map(|manager| manager.webhooks.clone()).collect();
            world.rng.choice(alive)
        };
        let mut response = Value::Null;
        if let Some(replica) = replica {
            let post = http::Request::post(&entry.path).body(Full::new(Bytes::from(self.review(object))));
            let Ok(body) =
                replica.respond(post.expect("the path is valid")).await.into_body().collect().await;
            response =
                serde_json::from_slice::<Value>(&body.to_bytes()).expect("a review")["response"].take();
        }
        // The API server gives up a request whose client has gone.
        if let Some(client) = self.client {
            stop_if_dead(shared, client).await;
        }
        let name = &entry.name;
        match response["allowed"].as_bool() {
            Some(true) => Ok(response["patch"].as_str().map(|patch| {
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).expect("base64")).expect("a JSON patch")
            })),
            Some(false) => {
                // The API server passes the webhook's status on, with its reason and details.
                let mut status = response["status"].take();
                status["message"] =
                    format!("admission webhook \"{name}\" denied the request: {}", text(&status["message"]))
                        .into();
                Err(ApiReply {
                    code: status["code"].as_u64().unwrap_or(0).max(400) as u16,
                    body: status.to_string(),
                })
            }
            None if entry.ignore_failure => Ok(None),
            None => {
                Err(ApiReply::failure(500, "InternalError", &format!("failed calling webhook \"{name}\"")))
            }
        }
    }

    fn review(&self, object: &Value) -> String {
        let request = json!({
            "uid": "review", "kind": {"group": "", "kind": "Pod"}, "namespace": NAMESPACE, "name": self.name,
            "operation": self.operation, "subResource": self.subresource, "dryRun": self.is_dry_run,
            "object": object, "oldObject": self.old.map(|old| &old.json),
        });
        format!(r#"{{"apiVersion": "admission.k8s.io/v1", "request": {request}}}"#)
    }
}

/// Evicts one pod, as a drain does.
pub(crate) async fn evict(shared: SharedWorld, name: String, uid: String) {
    // No budget guards the eviction of an unready pod, even if the pod turns ready before it is deleted.
    let is_guarded = shared.lock().store.get(kinds::POD, &name).is_some_and(|pod| pod::is_ready(&pod));
    let eviction =
        PodRequest { operation: "CREATE", name: &name, subresource: "eviction", ..Default::default() };
    if let Err(refusal) = eviction.admit(&shared, &mut Value::Null).await {
        return shared.lock().note(|| format!("the eviction of {name} is refused: {}", refusal.body));
    }
    let mut world = shared.lock();
    if let Some(pod) = world.store.get(kinds::POD, &name).filter(|pod| pod.uid() == uid) {
        world.delete(if is_guarded { Actor::Evictor } else { Actor::Outside }, kinds::POD, &pod);
    }
}
