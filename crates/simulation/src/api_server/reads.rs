//! Gets, lists and discovery. As on a real server, a read that names no version is never stale.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Call, Reply};
use crate::store::Object;
use crate::world::World;

pub(super) fn answer(world: &World, call: &Call) -> Reply {
    match (call.kind, call.plural.as_str(), call.name.as_str()) {
        (_, "", _) => discovery(world, call.uri.path()),
        (_, _, "") => list(world, call),
        (Some(kind), _, name) => {
            world.store.get(kind, name).map_or_else(Reply::not_found, |object| Reply::ok(&object.text))
        }
        _ => Reply::not_found(),
    }
}

fn list(world: &World, call: &Call) -> Reply {
    let selector =
        percent_decode_str(call.parameter("labelSelector").unwrap_or_default()).decode_utf8_lossy();
    let is_selected = |object: &Object| {
        let mut terms = selector.split(',').filter_map(|term| term.split_once('='));
        terms.all(|(key, value)| object.label(key) == Some(value))
    };
    let objects = call.kind.into_iter().flat_map(|kind| world.store.all(kind));
    let items: Vec<_> = objects.filter(|object| is_selected(object)).map(|object| &*object.text).collect();
    let (version, items) = (world.store.version(), items.join(","));
    Reply::ok(format!(r#"{{"metadata": {{"resourceVersion": "{version}"}}, "items": [{items}]}}"#))
}

fn discovery(world: &World, path: &str) -> Reply {
    let set = world.history.workload.resource();
    let listing = match path.strip_prefix("/apis/") {
        None => json!({"resources": [{"name": "pods/resize"}]}),
        Some(group) if group == set.group => json!({"versions": [{"groupVersion": set.api_version()}]}),
        Some(version) if version == set.api_version() => {
            json!({"resources": [{"name": set.plural, "kind": set.kind, "namespaced": true}]})
        }
        Some(_) => return Reply::not_found(),
    };
    Reply::ok(listing.to_string())
}
