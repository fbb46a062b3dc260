//! Editing JSON of unknown shape. Nothing here panics or overwrites a value of an unexpected type.

use serde_json::{Map, Value};

/// Returns the items of a list. Any other value has no items.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Calls `visit` on each object at a dotted path. Lists on the way stand for all their items.
pub fn each(value: &mut Value, path: &str, visit: &mut dyn FnMut(&mut Value)) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| each(item, path, visit)),
        Value::Object(_) if path.is_empty() => visit(value),
        Value::Object(fields) => {
            let (key, rest) = path.split_once('.').unwrap_or((path, ""));
            if let Some(child) = fields.get_mut(key) {
                each(child, rest, visit);
            }
        }
        _ => {}
    }
}

/// Returns whether the value is absent, null, or the empty string, which Go cannot tell from absent.
pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Sets the field at a dotted path unless it is set, making the objects on the way.
pub fn fill(object: &mut Value, path: &str, default: impl Into<Value>) {
    let Value::Object(fields) = object else { return };
    let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
    let field = fields.entry(key).or_insert(Value::Null);
    match rest {
        None if is_unset(field) => *field = default.into(),
        None => {}
        Some(rest) => {
            if field.is_null() {
                *field = Map::new().into();
            }
            fill(field, rest, default);
        }
    }
}

/// Sets a field, if `object` is an object.
pub fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Value::Object(fields) = object {
        fields.insert(key.into(), value.into());
    }
}

/// Removes a field, and returns its value.
pub fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

/// Sets a label or an annotation; `map` says which.
pub fn set_metadata(object: &mut Value, map: &str, key: &str, value: impl Into<Value>) {
    fill(object, &format!("metadata.{map}"), Map::new());
    if let Some(entries) = object.pointer_mut(&format!("/metadata/{map}")) {
        set(entries, key, value);
    }
}

/// Removes a label or an annotation, and the map with its last entry, as the API server would.
pub fn take_metadata(object: &mut Value, map: &str, key: &str) -> Option<Value> {
    let metadata = object.get_mut("metadata")?;
    let value = take(metadata.get_mut(map)?, key)?;
    if metadata[map].as_object().is_some_and(Map::is_empty) {
        take(metadata, map);
    }
    Some(value)
}
