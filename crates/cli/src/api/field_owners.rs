//! Keeps the plugin out of `metadata.managedFields`.
//!
//! The API server makes a writer the owner of each field that it changes, and refuses a server-side apply that changes
//! another owner's field. A write cannot opt out of that, so a second write gives the fields up again.

use anyhow::Result;
use http::Method;
use refit_api::json::items;
use serde_json::{Map, Value, json};

use super::{ApiClient, JSON, MERGE_PATCH, code};

/// The name under which the API server records the plugin's writes.
pub(super) const FIELD_MANAGER: &str = "kubectl-refit";
/// The plugin writes these only as a controller would, so no manifest is applied to them.
const NEVER_APPLIED: [&str; 5] =
    ["pods", "replicasets", "controllerrevisions", "configmaps", "containerrecreaterequests"];
const TEMPLATE: &str = "/fieldsV1/f:spec/f:template";
const ATTEMPTS: usize = 20;

/// Whether a write to `path` stores something that a manifest may later be applied to.
pub(super) fn may_be_applied_later(path: &str) -> bool {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let plural = path.split_once("/namespaces/").and_then(|(_, rest)| rest.split('/').nth(1));
    !query.contains("dryRun=") && plural.is_none_or(|plural| !NEVER_APPLIED.contains(&plural))
}

impl ApiClient {
    /// Returns an object's `managedFields`, which all other reads leave out.
    pub(super) async fn field_owners(&self, path: &str) -> Result<Vec<Value>> {
        let object = self.exchange(Method::GET, path, JSON, None).await?;
        Ok(items(&object["metadata"]["managedFields"]).to_vec())
    }

    /// Gives up the fields that the plugin owns in an object. `former` is the `managedFields` from before the write.
    ///
    /// Writes do this by themselves. A command calls it to finish the work of a run that was interrupted.
    pub(crate) async fn release_fields(&self, path: &str, former: &[Value]) -> Result<()> {
        let (api, mut attempts) = (self.without_warnings(), 1..ATTEMPTS);
        loop {
            let object = api.exchange(Method::GET, path, JSON, None).await?;
            let metadata = &object["metadata"];
            let owners = without_plugin(items(&metadata["managedFields"]), former, &object["apiVersion"]);
            let Some(owners) = owners else { return Ok(()) };
            let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": owners}});
            match api.exchange(Method::PATCH, path, MERGE_PATCH, Some(&patch)).await {
                // The object's status was written between the read and the patch.
                Err(error) if code(&error) == Some(409) && attempts.next().is_some() => {}
                outcome => return outcome.map(drop),
            }
        }
    }
}

/// Returns the `managedFields` without the plugin's, or `None` if the plugin owns nothing.
///
/// Whoever had applied a field gets it back, so that an apply without the field still removes it. Whoever had applied
/// the template gets all of the template, so that the next apply leaves nothing of an `undo` behind. Other fields, such
/// as a pause that no manifest mentions, have no owner: an apply may change them, and otherwise leaves them.
fn without_plugin(present: &[Value], former: &[Value], api_version: &Value) -> Option<Vec<Value>> {
    let (own, mut owners): (Vec<_>, Vec<_>) =
        present.iter().cloned().partition(|entry| entry["manager"] == FIELD_MANAGER);
    let mut released = json!({});
    own.iter().for_each(|entry| json_patch::merge(&mut released, &entry["fieldsV1"]));
    if own.is_empty() || released == placeholder() {
        return None;
    }
    let is_apply = |entry: &Value| entry["operation"] == "Apply" && entry["subresource"].is_null();
    let has_containers = |entry: &Value| {
        entry.pointer(TEMPLATE).is_some_and(|template| {
            template.as_object().is_some_and(Map::is_empty)
                || template.to_string().contains("\"f:containers\"")
        })
    };
    // If several managers owned the template, each of their applies would conflict with the others.
    let template_appliers = former.iter().filter(|entry| is_apply(entry) && has_containers(entry)).count();
    for applier in former.iter().filter(|entry| is_apply(entry)) {
        let mut regained = intersection(&applier["fieldsV1"], &released).unwrap_or_else(|| json!({}));
        if let Some(template) = released["f:spec"].get("f:template")
            && has_containers(applier)
            && template_appliers == 1
        {
            regained["f:spec"]["f:template"] = template.clone();
        }
        match owners.iter_mut().find(|entry| is_apply(entry) && entry["manager"] == applier["manager"]) {
            Some(entry) => json_patch::merge(&mut entry["fieldsV1"], &regained),
            None if regained == json!({}) => {}
            None => owners.push(entry(&applier["manager"], "Apply", api_version, regained)),
        }
    }
    if owners.is_empty() {
        owners.push(entry(&FIELD_MANAGER.into(), "Update", api_version, placeholder()));
    }
    Some(owners)
}

/// A field that no object has. If an object has no owners at all, the next apply invents one for all of its fields,
/// `before-first-apply`, and conflicts with that.
fn placeholder() -> Value {
    json!({"f:metadata": {"f:annotations": {"f:refit.dev/no-field": {}}}})
}

fn entry(manager: &Value, operation: &str, api_version: &Value, fields: Value) -> Value {
    json!({
        "manager": manager, "operation": operation, "apiVersion": api_version,
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    })
}

/// Returns the part of the field set `released` that `owned` has too. In such a set, a field is an empty map.
fn intersection(owned: &Value, released: &Value) -> Option<Value> {
    let (owned, released) = (owned.as_object()?, released.as_object()?);
    if released.is_empty() {
        return Some(json!({}));
    }
    let shared =
        released.iter().filter_map(|(key, below)| Some((key.clone(), intersection(owned.get(key)?, below)?)));
    Some(shared.collect::<Map<_, _>>()).filter(|shared| !shared.is_empty()).map(Value::Object)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(manager: &str, operation: &str, spec: Value) -> Value {
        entry(&manager.into(), operation, &"v1".into(), json!({"f:spec": spec}))
    }

    #[test]
    fn an_applier_gets_back_its_fields_and_the_template_but_not_a_pause() {
        let template = json!({"f:spec": {"f:containers": {}}});
        let former =
            [owner("helm", "Apply", json!({"f:replicas": {}, "f:selector": {}, "f:template": template}))];
        let template = json!({"f:spec": {"f:containers": {}, "f:nodeName": {}}});
        let present = [
            owner("helm", "Apply", json!({"f:selector": {}})),
            owner(FIELD_MANAGER, "Update", json!({"f:replicas": {}, "f:paused": {}, "f:template": template})),
        ];
        assert_eq!(
            without_plugin(&present, &former, &"v1".into()).unwrap(),
            [owner("helm", "Apply", json!({"f:replicas": {}, "f:selector": {}, "f:template": template}))]
        );
    }

    #[test]
    fn an_object_is_never_left_without_owners() {
        let present = [owner(FIELD_MANAGER, "Update", json!({"f:replicas": {}}))];
        let former = [owner("kubectl-edit", "Update", json!({"f:replicas": {}}))];
        let owners = without_plugin(&present, &former, &"v1".into()).unwrap();
        assert_eq!((owners.len(), &owners[0]["fieldsV1"]), (1, &placeholder()));
        assert_eq!(without_plugin(&owners, &[], &"v1".into()), None);
    }

    #[test]
    fn dry_runs_and_pods_need_no_second_write() {
        assert!(may_be_applied_later("/apis/apps.kruise.io/v1alpha1/namespaces/pods/clonesets/pods"));
        assert!(may_be_applied_later(
            "/apis/apps.kruise.io/v1alpha1/sidecarsets/logs?fieldValidation=Strict"
        ));
        assert!(!may_be_applied_later("/apis/apps/v1/namespaces/shop/deployments?dryRun=All"));
        assert!(!may_be_applied_later("/api/v1/namespaces/shop/pods/web-1"));
    }
}
