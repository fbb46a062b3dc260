//! Edits of raw templates, which may hold a value of any type in any field.

use serde_json::{Map, Value, json};

/// Returns the value under `key`, after replacing it with `empty` if it has another JSON type than `empty`.
pub(crate) fn child<'a>(parent: &'a mut Value, key: &str, empty: Value) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    let child = &mut parent[key];
    if std::mem::discriminant(child) != std::mem::discriminant(&empty) {
        *child = empty;
    }
    child
}

/// The metadata that an object takes from its template.
pub(crate) fn inherited_metadata(template: &Value) -> Value {
    let kept = ["labels", "annotations", "finalizers"].into_iter();
    let kept = kept.filter_map(|key| Some((key.to_owned(), template["metadata"].get(key)?.clone())));
    Value::Object(kept.collect::<Map<_, _>>())
}

pub(crate) fn set_in_metadata(object: &mut Value, map: &str, key: &str, value: &str) {
    child(&mut object["metadata"], map, json!({}))[key] = value.into();
}
