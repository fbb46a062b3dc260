//! Translations between the versions. Settings that v1alpha1 once lacked go into the label and annotations
//! that every OpenKruise release reads.

use serde_json::{Map, Value, json};

use super::EXCLUDE_PREPARING_DELETE;
use crate::json::{each, fill, is_unset, set, set_metadata, take, take_metadata};
use crate::workload::{PRE_DOWNLOAD_SETTINGS, annotation};

fn annotated_count(object: &Value, key: &str) -> Option<i32> {
    annotation(object, key)?.parse().ok().filter(|count| *count >= 0)
}

pub(super) fn to_beta(object: &mut Value) {
    if !object["spec"].is_object() {
        return;
    }
    for (field, key) in PRE_DOWNLOAD_SETTINGS {
        if let Some(count) = annotated_count(object, key) {
            fill(object, &format!("spec.updateStrategy.inPlaceUpdateStrategy.{field}"), count);
        }
    }
    each(object, "spec.updateStrategy", &mut nest_rolling_update);

    let excludes = object["metadata"]["labels"][EXCLUDE_PREPARING_DELETE] == "true";
    fill(object, "spec.scaleStrategy", json!({}));
    each(object, "spec.scaleStrategy", &mut |scale| {
        let is_disabled = take(scale, "disablePVCReuse") == Some(true.into());
        set(scale, "enablePVCReuse", !is_disabled);
        if excludes {
            set(scale, "excludePreparingDelete", true);
        }
    });
}

fn nest_rolling_update(strategy: &mut Value) {
    let mut rolling = std::mem::replace(strategy, json!({}));
    match take(&mut rolling, "type") {
        Some(kind) if kind == "OnDelete" => set(strategy, "type", kind),
        Some(policy) => {
            set(strategy, "type", "RollingUpdate");
            set(&mut rolling, "podUpdatePolicy", policy);
        }
        None => {}
    }
    if !rolling.as_object().is_some_and(Map::is_empty) {
        set(strategy, "rollingUpdate", rolling);
    }
}

pub(super) fn to_alpha(object: &mut Value) {
    if !object["spec"].is_object() {
        return;
    }
    each(object, "spec.updateStrategy", &mut flatten_rolling_update);
    for (field, key) in PRE_DOWNLOAD_SETTINGS {
        move_to_annotation(object, field, key);
    }

    if object["spec"]["scaleStrategy"]["excludePreparingDelete"] == true {
        set_metadata(object, "labels", EXCLUDE_PREPARING_DELETE, "true");
    } else if object["metadata"]["labels"][EXCLUDE_PREPARING_DELETE] == "true" {
        take_metadata(object, "labels", EXCLUDE_PREPARING_DELETE);
    }
    fill(object, "spec.scaleStrategy", json!({}));
    each(object, "spec.scaleStrategy", &mut |scale| {
        take(scale, "excludePreparingDelete");
        if take(scale, "enablePVCReuse") != Some(true.into()) {
            set(scale, "disablePVCReuse", true);
        }
    });
}

fn flatten_rolling_update(strategy: &mut Value) {
    let mut flat = take(strategy, "rollingUpdate").filter(Value::is_object).unwrap_or_else(|| json!({}));
    let policy = take(&mut flat, "podUpdatePolicy");
    let kind = take(strategy, "type").filter(|kind| !is_unset(kind) && kind != "RollingUpdate");
    if let Some(kind) = kind.or(policy) {
        set(&mut flat, "type", kind);
    }
    *strategy = flat;
}

fn move_to_annotation(object: &mut Value, field: &str, key: &str) {
    let Some(given) = object["spec"]["updateStrategy"]["inPlaceUpdateStrategy"].get(field) else {
        // An annotation that is left over from v1alpha1 would bring back a field that was removed.
        if annotated_count(object, key).is_some() {
            take_metadata(object, "annotations", key);
        }
        return;
    };
    if let Some(count) = given.as_u64().and_then(|count| i32::try_from(count).ok()) {
        set_metadata(object, "annotations", key, count.to_string());
        each(object, "spec.updateStrategy.inPlaceUpdateStrategy", &mut |in_place| {
            drop(take(in_place, field))
        });
    }
}
