use serde_json::{Value, json};

/// As much of a strategic merge as Refit's own patches use.
pub fn strategic(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            (_, Value::Null) => _ = target.as_object_mut().map(|fields| fields.remove(key)),
            ("containers" | "initContainers", Value::Array(items)) => {
                merge_by("name", &mut target[key], items)
            }
            ("conditions", Value::Array(items)) => merge_by("type", &mut target[key], items),
            ("ownerReferences", Value::Array(items)) => merge_by("uid", &mut target[key], items),
            ("finalizers", Value::Array(added)) => {
                let present = list(&mut target[key]);
                present.retain(|finalizer| !added.contains(finalizer));
                present.extend_from_slice(added);
            }
            ("$deleteFromPrimitiveList/finalizers", Value::Array(removed)) => {
                list(&mut target["finalizers"]).retain(|finalizer| !removed.contains(finalizer));
            }
            _ => strategic(&mut target[key], value),
        }
    }
}

fn merge_by(key: &str, target: &mut Value, items: &[Value]) {
    let present = list(target);
    for item in items {
        if item["$patch"] == "delete" {
            present.retain(|found| found[key] != item[key]);
            continue;
        }
        let at = present.iter().position(|found| found[key] == item[key]).unwrap_or_else(|| {
            present.push(json!({}));
            present.len() - 1
        });
        strategic(&mut present[at], item);
    }
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was just made a list")
}

/// The entries of a list, or none of anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
