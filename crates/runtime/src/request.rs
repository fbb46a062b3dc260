//! The HTTP request for a write.

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde_json::{Value, json};

use crate::{Target, Verb};

const JSON: &str = "application/json";
const JSON_PATCH: &str = "application/json-patch+json";

pub(crate) fn of(target: &Target, verb: &Verb) -> http::Result<Request<Vec<u8>>> {
    let (method, path, content_type, body) = parts(target, verb, false);
    Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type).body(body.into_bytes())
}

fn parts(target: &Target, verb: &Verb, is_dry_run: bool) -> (Method, String, &'static str, String) {
    let Target { resource, key, .. } = target;
    let path = resource.object_path(&key.namespace, &key.name);
    let uid = target.uid.iter().map(|uid| ("uid", uid.to_string()));
    let preconditions =
        uid.chain(target.resource_version.map(|version| ("resourceVersion", version.to_string())));
    let guarded = |operations: &[Value]| {
        let guards = preconditions.clone().map(
            |(field, value)| json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value}),
        );
        guards.chain(operations.iter().cloned()).collect::<Value>().to_string()
    };
    let delete_options = |propagation: &str| {
        let preconditions: Value = preconditions.clone().collect();
        let mut options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        // The API server ignores the query of a deletion that has a body.
        if is_dry_run {
            options["dryRun"] = json!(["All"]);
        }
        options
    };
    match verb {
        Verb::Create(object) => {
            (Method::POST, resource.collection_path(&key.namespace), JSON, object.clone())
        }
        Verb::Patch { subresource, patch } => {
            let mut patch = patch.clone();
            preconditions.clone().for_each(|(field, value)| patch["metadata"][field] = value.into());
            let content_type = match resource.is_custom {
                true => "application/merge-patch+json",
                false => "application/strategic-merge-patch+json",
            };
            let path = subresource.map_or_else(|| path.clone(), |part| format!("{path}/{part}"));
            (Method::PATCH, path, content_type, patch.to_string())
        }
        Verb::JsonPatch(operations) => (Method::PATCH, path, JSON_PATCH, guarded(operations)),
        Verb::ReplaceStatus(status) => {
            let operation = json!({"op": "add", "path": "/status", "value": resource.served_status(status)});
            (Method::PATCH, format!("{path}/status"), JSON_PATCH, guarded(&[operation]))
        }
        Verb::Delete => (Method::DELETE, path, JSON, delete_options("Background").to_string()),
        Verb::Orphan => (Method::DELETE, path, JSON, delete_options("Orphan").to_string()),
        Verb::Evict => {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": key.name},
                "deleteOptions": delete_options("Background"),
            });
            (Method::POST, format!("{path}/eviction"), JSON, eviction.to_string())
        }
        Verb::DryRun(verb) => {
            let (method, path, content_type, body) = parts(target, verb, true);
            (method, format!("{path}?dryRun=All"), content_type, body)
        }
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::{Key, Pod, Resource, View};

    use super::*;
    use crate::Write;

    fn target(resource: Resource) -> Target {
        let key = Key { namespace: "shop".into(), name: "web".into() };
        Target { resource, key, uid: Some("u".into()), resource_version: Some(7) }
    }

    fn body(request: &Request<Vec<u8>>) -> Value {
        serde_json::from_slice(request.body()).unwrap()
    }

    #[test]
    fn a_custom_kind_gets_a_merge_patch_whatever_its_group() {
        let patch = Verb::Patch { subresource: None, patch: json!({}) };
        let content_type = |resource| of(&target(resource), &patch).unwrap().headers()[CONTENT_TYPE].clone();
        let route = Resource::built_in("gateway.networking.k8s.io", "HTTPRoute", "httproutes");
        assert_eq!(content_type(Resource { is_custom: true, ..route }), "application/merge-patch+json");
        assert_eq!(content_type(Pod::RESOURCE), "application/strategic-merge-patch+json");
    }

    #[test]
    fn evictions_and_orphaning_carry_the_preconditions() {
        let (pod, preconditions) = (target(Pod::RESOURCE), json!({"uid": "u", "resourceVersion": "7"}));
        let eviction = of(&pod, &Verb::Evict).unwrap();
        assert_eq!(eviction.uri(), "/api/v1/namespaces/shop/pods/web/eviction");
        assert_eq!(body(&eviction)["deleteOptions"]["preconditions"], preconditions);
        let orphaning = body(&of(&pod, &Verb::Orphan).unwrap());
        assert_eq!(orphaning, json!({"preconditions": preconditions, "propagationPolicy": "Orphan"}));
    }

    #[test]
    fn the_dry_run_of_a_deletion_says_so_in_its_body_too() {
        let Write { target, verb } = Write::delete(target(Pod::RESOURCE)).dry_run();
        let request = of(&target, &verb).unwrap();
        assert_eq!((request.uri().query(), &body(&request)["dryRun"]), (Some("dryRun=All"), &json!(["All"])));
    }
}
