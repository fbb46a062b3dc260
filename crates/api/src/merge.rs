//! Kubernetes' strategic merge patch, for pods and pod templates held as JSON.

use serde_json::{Map, Value};

use crate::FieldError;
use crate::json::items;

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

/// What makes two items of a list the same item.
#[derive(Clone, Copy)]
enum Identity {
    Key(&'static str),
    Whole,
}

impl Identity {
    /// The name of a list is enough to find its rule, since no two lists in a pod have the same name and different
    /// rules. A list that is not named here is replaced as a whole.
    fn of_list(name: &str) -> Option<Self> {
        Some(Self::Key(match name {
            "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes" => "name",
            "imagePullSecrets" | "resourceClaims" | "schedulingGates" => "name",
            "ports" => "containerPort",
            "volumeMounts" => "mountPath",
            "volumeDevices" => "devicePath",
            "hostAliases" => "ip",
            "topologySpreadConstraints" => "topologyKey",
            "ownerReferences" => "uid",
            "conditions" => "type",
            "finalizers" => return Some(Self::Whole),
            _ => return None,
        }))
    }

    fn of(self, item: &Value) -> &Value {
        match self {
            Self::Key(key) => &item[key],
            Self::Whole => item,
        }
    }
}

/// Applies `patch` to a pod, a pod template, or any part of either, as `kubectl patch` would.
///
/// The error's path is within the patch, and is empty for the patch's root. After an error, `target` is partly
/// patched.
pub fn strategic(target: &mut Value, patch: &Value) -> Result<(), FieldError> {
    match patch {
        Value::Object(patch) => merge_object(target, patch, ""),
        _ => Err(FieldError::new("", "must be an object")),
    }
}

fn merge_object(target: &mut Value, patch: &Map<String, Value>, path: &str) -> Result<(), FieldError> {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let mut fields = match (target.take(), patch.get(DIRECTIVE)) {
        (Value::Object(fields), None) => fields,
        (_, None) => Map::new(),
        (_, Some(directive)) if directive == "replace" => Map::new(),
        (_, Some(directive)) if directive == "delete" => {
            *target = Map::new().into();
            return Ok(());
        }
        _ => return Err(FieldError::new(below(DIRECTIVE), "must be replace or delete")),
    };
    if let Some(kept) = patch.get(RETAIN_KEYS) {
        fields.retain(|key, _| items(kept).iter().any(|kept| kept == key));
    }
    for (key, change) in patch {
        if let Some(name) = key.strip_prefix(DELETE_FROM) {
            if let Some(Value::Array(list)) = fields.get_mut(name) {
                list.retain(|item| !items(change).contains(item));
            }
        } else if let Some(name) = key.strip_prefix(ORDER) {
            if let Some(list) = fields.get_mut(name).filter(|_| !patch.contains_key(name)) {
                merge_list(list, name, &[], items(change), &below(name))?;
            }
        } else if change.is_null() {
            fields.remove(key);
        } else if key != DIRECTIVE && key != RETAIN_KEYS {
            let field = fields.entry(key).or_insert(Value::Null);
            match change {
                Value::Object(change) => merge_object(field, change, &below(key))?,
                Value::Array(change) => {
                    let order = patch.get(&format!("{ORDER}{key}")).map_or(&change[..], items);
                    merge_list(field, key, change, order, &below(key))?;
                }
                scalar => *field = scalar.clone(),
            }
        }
    }
    *target = fields.into();
    Ok(())
}

/// An item, and where it stood before the patch.
type Placed = (Option<usize>, Value);

fn merge_list(
    target: &mut Value,
    name: &str,
    patch: &[Value],
    order: &[Value],
    path: &str,
) -> Result<(), FieldError> {
    let replaces = |item: &Value| item[DIRECTIVE] == "replace";
    let Some(identity) = Identity::of_list(name).filter(|_| !patch.iter().any(replaces)) else {
        *target = patch.iter().filter(|item| item[DIRECTIVE].is_null()).cloned().collect();
        return Ok(());
    };
    let mut list: Vec<Placed> = match target.take() {
        Value::Array(list) => list.into_iter().enumerate().map(|(at, item)| (Some(at), item)).collect(),
        _ => Vec::new(),
    };
    for (index, change) in patch.iter().enumerate() {
        let (id, path) = (identity.of(change), format!("{path}[{index}]"));
        if let (Identity::Key(key), Value::Null) = (identity, id) {
            return Err(FieldError::new(
                format_args!("{path}.{key}"),
                "is required, to say which item is meant",
            ));
        }
        if change[DIRECTIVE] == "delete" {
            list.retain(|(_, item)| identity.of(item) != id);
            continue;
        }
        let at = list.iter().position(|(_, item)| identity.of(item) == id).unwrap_or_else(|| {
            list.push((None, Value::Null));
            list.len() - 1
        });
        match change {
            Value::Object(change) => merge_object(&mut list[at].1, change, &path)?,
            scalar => list[at].1 = scalar.clone(),
        }
    }
    *target = arrange(list, order, identity);
    Ok(())
}

/// Sorts the items that `order` names into that order. Any other item goes ahead of the next named item only if it
/// stood there before the patch, so new items come first.
fn arrange(list: Vec<Placed>, order: &[Value], identity: Identity) -> Value {
    let rank = |(_, item): &Placed| order.iter().position(|named| identity.of(named) == identity.of(item));
    let (mut named, others): (Vec<_>, Vec<_>) = list.into_iter().partition(|item| rank(item).is_some());
    named.sort_by_cached_key(rank);
    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::new();
    for (stood_at, item) in named {
        while let Some((_, other)) = others.next_if(|(other_at, _)| *other_at < stood_at) {
            arranged.push(other);
        }
        arranged.push(item);
    }
    arranged.into_iter().chain(others.map(|(_, item)| item)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[track_caller]
    fn check(target: &str, patch: &str, expected: &str) {
        let mut target = yaml(target);
        strategic(&mut target, &yaml(patch)).unwrap();
        assert_eq!(target, yaml(expected));
    }

    #[test]
    fn objects_merge_and_null_deletes() {
        check(
            "{a: {b: 1, c: 2}, d: 3}",
            "{a: {b: null, e: {f: null, g: 4}}}",
            "{a: {c: 2, e: {g: 4}}, d: 3}",
        );
    }

    #[test]
    fn lists_merge_by_their_key_at_any_depth() {
        check(
            "containers: [{name: a, image: x}, {name: b, volumeMounts: [{mountPath: /m, name: v}]}]",
            "containers: [{name: b, volumeMounts: [{mountPath: /m, readOnly: true}]}]",
            "containers: [{name: a, image: x}, {name: b, volumeMounts: [{mountPath: /m, name: v, readOnly: true}]}]",
        );
    }

    #[test]
    fn conditions_merge_by_their_type() {
        check(
            "conditions: [{type: A, status: 'True'}, {type: B, status: 'True'}]",
            "conditions: [{type: B, status: 'False'}]",
            "conditions: [{type: A, status: 'True'}, {type: B, status: 'False'}]",
        );
    }

    #[test]
    fn a_list_without_a_key_is_replaced() {
        check("tolerations: [{key: a}]", "tolerations: [{key: b}]", "tolerations: [{key: b}]");
    }

    #[test]
    fn new_items_come_first_unless_the_patch_puts_them_after_an_old_one() {
        let env = "env: [{name: a}, {name: b}]";
        check(env, "env: [{name: c}]", "env: [{name: c}, {name: a}, {name: b}]");
        check(env, "env: [{name: b}, {name: c}]", "env: [{name: a}, {name: b}, {name: c}]");
    }

    #[test]
    fn finalizers_merge_as_a_set() {
        check("finalizers: [a, b]", "finalizers: [b, c]", "finalizers: [a, b, c]");
        check("finalizers: [a, b]", "$deleteFromPrimitiveList/finalizers: [a]", "finalizers: [b]");
    }

    #[test]
    fn directives_delete_replace_retain_and_reorder() {
        let env = "env: [{name: a}, {name: b}]";
        check(env, "env: [{name: a, $patch: delete}]", "env: [{name: b}]");
        check(env, "env: [{name: c}, {$patch: replace}]", "env: [{name: c}]");
        check(env, "$setElementOrder/env: [{name: b}, {name: a}]", "env: [{name: b}, {name: a}]");
        check("a: {b: 1}", "a: {$patch: replace, c: 2}", "a: {c: 2}");
        check("a: {b: 1}", "a: {$patch: delete}", "a: {}");
        check(
            "volumes: [{name: v, emptyDir: {}}]",
            "volumes: [{name: v, $retainKeys: [name, nfs], nfs: {path: /}}]",
            "volumes: [{name: v, nfs: {path: /}}]",
        );
    }

    #[test]
    fn a_malformed_patch_is_refused_at_its_path() {
        let path = |patch| strategic(&mut yaml("{}"), &yaml(patch)).unwrap_err().path;
        assert_eq!(path("spec: {containers: [{name: a}, {image: x}]}"), "spec.containers[1].name");
        assert_eq!(path("spec: {env: [3]}"), "spec.env[0].name");
        assert_eq!(path("spec: {$patch: mix}"), "spec.$patch");
        assert_eq!(path("[]"), "");
    }
}
