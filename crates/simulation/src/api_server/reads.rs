//! Gets, lists and discovery. As on a real server, a read that names no resourceVersion is never stale.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{ApiReply, ApiRequest};
use crate::world::SimulatedWorld;
use crate::{Sabotage, kinds};

/// The discovery documents by path. Each of Refit's kinds is listed only at its stored version.
static DISCOVERY: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let mut documents =
        BTreeMap::from([("/api/v1".to_owned(), json!({"resources": [{"name": "pods/resize"}]}))]);
    let mut add = |path: String, list: &str, item: Value| {
        let document = documents.entry(path).or_insert_with(|| json!({list: []}));
        let items = document[list].as_array_mut().expect("the document has this list");
        if !items.contains(&item) {
            items.push(item);
        }
    };
    for definition in refit_api::definitions() {
        let (spec, names) = (&definition.spec, &definition.spec.names);
        let stored = spec.versions.iter().find(|version| version.storage).expect("one version is stored");
        let api_version = format!("{}/{}", spec.group, stored.name);
        add(format!("/apis/{}", spec.group), "versions", json!({"groupVersion": api_version}));
        let mut add_resource = |name: &str, kind: &str| {
            let resource = json!({"name": name, "kind": kind, "namespaced": spec.scope == "Namespaced"});
            add(format!("/apis/{api_version}"), "resources", resource);
        };
        add_resource(&names.plural, &names.kind);
        if stored.subresources.as_ref().is_some_and(|subresources| subresources.scale.is_some()) {
            add_resource(&format!("{}/scale", names.plural), "Scale");
        }
    }
    documents
});

pub(super) fn answer(world: &SimulatedWorld, request: &ApiRequest) -> ApiReply {
    let found = if request.plural.is_empty() {
        DISCOVERY.get(request.uri.path()).map(Value::to_string)
    } else if request.name.is_empty() {
        Some(list(world, request))
    } else {
        assert!(request.subresource.is_empty(), "the model reads no subresource: {}", request.uri);
        let object = request.kind.and_then(|kind| world.store.get(kind, &request.name));
        object.filter(|object| request.scope().contains(object)).map(|object| object.text.clone())
    };
    found.map_or_else(ApiReply::not_found, ApiReply::ok)
}

fn list(world: &SimulatedWorld, request: &ApiRequest) -> String {
    // No history has enough objects to fill an informer's page.
    assert!(request.parameter("continue").is_none_or(str::is_empty), "the model serves no second page");
    let limit = request.parameter("limit").and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX);
    let scope = request.scope();
    let objects = request.kind.into_iter().flat_map(|kind| world.store.all(kind));
    let mut objects = objects.filter(|object| scope.contains(object));
    let items: Vec<_> = objects.by_ref().take(limit).map(|object| &*object.text).collect();
    let next = if objects.next().is_some() { "more" } else { "" };
    let numbered_as = match world.history.sabotage {
        Some(Sabotage::PodsResourceVersionForAllKinds) if limit == 1 => kinds::POD,
        _ => request.kind.unwrap_or(kinds::SET),
    };
    let resource_version = world.resource_version(numbered_as, world.store.sequence());
    let metadata = format!(r#"{{"resourceVersion": "{resource_version}", "continue": "{next}"}}"#);
    format!(r#"{{"metadata": {metadata}, "items": [{}]}}"#, items.join(","))
}
