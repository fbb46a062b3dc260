//! Asks the API server what `kubectl apply` would store.

use anyhow::{Context, Result, anyhow, bail, ensure};
use refit_cache::Resource;
use serde_json::{Map, Value};

use super::ManifestObject;
use crate::api::{ApiClient, ErrorResponse, MERGE_PATCH, items, remove, text};
use crate::kind::SupportedKind;
use crate::workload::WorkloadObject;

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const DRY_RUN: &str = "dryRun=All&fieldValidation=Strict";

#[derive(clap::Args)]
pub(crate) struct ApplyFlags {
    /// Plan for a server-side apply
    #[arg(long)]
    server_side: bool,
    /// Plan to take over fields from other managers
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
    /// Who applies, such as argocd-controller
    #[arg(long, default_value = "kubectl", value_name = "NAME", requires = "server_side")]
    field_manager: String,
}

/// Returns the workload as it is now, if it exists, and as it would be after the apply.
pub(crate) async fn dry_run(
    api: &ApiClient,
    flags: &ApplyFlags,
    kind: SupportedKind,
    manifest: &ManifestObject,
) -> Result<(Option<WorkloadObject>, WorkloadObject)> {
    let (name, namespace) = (manifest.name()?, namespace_of(api, manifest)?);
    let resource = resource_of(api, kind, manifest).await?;
    let object = without_server_fields(manifest.object.clone());
    let path = resource.object_path(namespace, name);
    let before = api.find(&path).await?;
    let after = match &before {
        _ if flags.server_side => {
            let manager = percent_encoding::utf8_percent_encode(
                &flags.field_manager,
                percent_encoding::NON_ALPHANUMERIC,
            );
            let query = format!("{DRY_RUN}&fieldManager={manager}&force={}", flags.force_conflicts);
            api.patch(&format!("{path}?{query}"), "application/apply-patch+yaml", &object).await
        }
        Some(live) => {
            let applied = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
            let applied = without_server_fields(serde_json::from_str(applied).unwrap_or_default());
            api.patch(&format!("{path}?{DRY_RUN}"), MERGE_PATCH, &three_way_patch(&applied, &object)).await
        }
        None => api.create(&format!("{}?{DRY_RUN}", resource.collection_path(namespace)), &object).await,
    };
    let after = after.map_err(|error| locate(error, manifest))?;
    let stored = |object| WorkloadObject::new(kind, kind.to_stored_version(object)?);
    Ok((before.map(stored).transpose()?, stored(after)?))
}

fn namespace_of<'a>(api: &'a ApiClient, manifest: &'a ManifestObject) -> Result<&'a str> {
    let place = || manifest.place_of("metadata.namespace");
    match text(&manifest.object, "/metadata/namespace") {
        "" => Ok(&api.namespace),
        own if !refit_api::names::is_dns_label(own) => {
            bail!("{}: metadata.namespace: {own:?} is not valid", place())
        }
        own if api.flags.namespace.is_some() && own != api.namespace => {
            bail!("{}: metadata.namespace: it is {own}, but --namespace is {}", place(), api.namespace)
        }
        own => Ok(own),
    }
}

/// Returns the resource at the manifest's own API version, since a field can mean something else at another.
async fn resource_of(api: &ApiClient, kind: SupportedKind, manifest: &ManifestObject) -> Result<Resource> {
    let (given, stored) = (text(&manifest.object, "/apiVersion"), kind.resource());
    let not_served = || format!("{}: apiVersion: {given:?} is not served", manifest.place_of("apiVersion"));
    let mut known = ["v1alpha1", "v1beta1"].into_iter().map(|version| Resource { version, ..stored });
    let resource = known.find(|resource| resource.api_version() == given).with_context(not_served)?;
    if resource.version != stored.version {
        let listing = api.find(&format!("/apis/{given}")).await?.unwrap_or_default();
        ensure!(
            items(&listing, "/resources").iter().any(|listed| listed["name"] == stored.plural),
            "{} for a {}; write it as {}, or install the chart with crds.serveAllVersions=true",
            not_served(),
            stored.kind,
            stored.api_version()
        );
    }
    Ok(resource)
}

/// Removes the fields that the API server sets, which an exported object has and an apply must not send.
pub(crate) fn without_server_fields(mut object: Value) -> Value {
    remove(&mut object, "", "status");
    for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"] {
        remove(&mut object, "/metadata", field);
    }
    object
}

/// Returns the merge patch of a client-side apply: all of `wanted`, and a removal of what only `applied` had.
fn three_way_patch(applied: &Value, wanted: &Value) -> Value {
    let (Some(applied), Some(wanted)) = (applied.as_object(), wanted.as_object()) else {
        return wanted.clone();
    };
    let mut patch: Map<_, _> = applied.keys().map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in wanted {
        patch.insert(key.clone(), three_way_patch(applied.get(key).unwrap_or(&Value::Null), value));
    }
    // kubectl adds a namespace and annotations by itself, so their absence from a manifest does not remove them.
    if let Some(metadata) = patch.get_mut("metadata").filter(|_| wanted.contains_key("kind")) {
        for field in ["namespace", "annotations"] {
            let had = &applied.get("metadata").unwrap_or(&Value::Null)[field];
            if metadata.get(field) == Some(&Value::Null) {
                remove(metadata, "", field);
                if had.is_object() {
                    metadata[field] = three_way_patch(had, &Value::Object(Map::new()));
                }
            }
        }
    }
    patch.into()
}

/// Adds to a refusal the file and line of each field that the API server names.
fn locate(error: anyhow::Error, manifest: &ManifestObject) -> anyhow::Error {
    let Some(refusal) = error.downcast_ref::<ErrorResponse>() else { return error };
    let mut causes = unknown_fields(&refusal.message);
    if causes.is_empty() {
        causes.extend(refusal.causes.iter().filter(|(field, _)| field != "<nil>").cloned());
    }
    if causes.is_empty() {
        return anyhow!("{}: {}", manifest.place_of(""), refusal.message);
    }
    let describe =
        |(field, message): &(String, String)| format!("{}: {field}: {message}", manifest.place_of(field));
    anyhow!("{}", causes.iter().take(10).map(describe).collect::<Vec<_>>().join("; "))
}

/// Returns the unknown fields of a refusal. The API server names them only in its message, after the whole object.
fn unknown_fields(message: &str) -> Vec<(String, String)> {
    let listed = message.rsplit_once("strict decoding error: ").map_or("", |(_, listed)| listed);
    let fields = listed.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
    fields.map(|field| (field.to_owned(), "there is no such field".to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn applying_removes_only_what_was_applied_before() {
        let metadata = json!({"name": "web", "namespace": "shop", "annotations": {"a": "1"}});
        let applied = json!({"kind": "K", "metadata": metadata, "spec": {"paused": true, "list": [1, 2]}});
        let mut live = applied.clone();
        json_patch::merge(
            &mut live,
            &json!({"metadata": {"annotations": {"b": "2"}}, "spec": {"replicas": 7}}),
        );

        let wanted = json!({"kind": "K", "metadata": {"name": "web"}, "spec": {"list": [3]}});
        json_patch::merge(&mut live, &three_way_patch(&applied, &wanted));

        assert_eq!(live["spec"], json!({"replicas": 7, "list": [3]}));
        assert_eq!(live["metadata"], json!({"name": "web", "namespace": "shop", "annotations": {"b": "2"}}));
    }
}
