//! Translations between the versions.

use serde_json::{Value, json};

use crate::json::{each, fill, set, take};

/// A subset's fields in v1alpha1 and in v1beta1.
const RENAMED: [(&str, &str); 2] = [
    ("requiredNodeSelectorTerm", "requiredNodeSelector"),
    ("preferredNodeSelectorTerms", "preferredNodeSelector"),
];

/// A v1beta1 condition must have a reason.
const NO_REASON: &str = "Unknown";

pub(super) fn to_beta(object: &mut Value) {
    each(object, "spec.subsets", &mut subset_to_beta);
    each_condition(object, &mut |condition| {
        fill(condition, "reason", NO_REASON);
        fill(condition, "message", "");
    });
}

pub(super) fn to_alpha(object: &mut Value) {
    each(object, "spec.subsets", &mut |subset| rename(subset, RENAMED.map(|(alpha, beta)| (beta, alpha))));
    each_condition(object, &mut |condition| {
        take(condition, "observedGeneration");
        for (field, filler) in [("reason", NO_REASON), ("message", "")] {
            if condition[field] == filler {
                take(condition, field);
            }
        }
    });
}

pub(super) fn path_to_beta(path: &str) -> String {
    RENAMED.iter().fold(path.to_owned(), |path, (alpha, beta)| path.replacen(alpha, beta, 1))
}

pub(super) fn schema_to_beta(schema: &mut Value) {
    each(schema, "properties.spec.properties.subsets.items.properties", &mut subset_to_beta);
    let description = "The generation of the spec that the condition is about.";
    for list in ["subsetStatuses", "versionedSubsetStatuses.additionalProperties"] {
        let path =
            format!("properties.status.properties.{list}.items.properties.conditions.items.properties");
        each(schema, &path, &mut |fields| {
            let field = json!({"type": "integer", "format": "int64", "description": description});
            set(fields, "observedGeneration", field);
        });
    }
}

fn subset_to_beta(subset: &mut Value) {
    rename(subset, RENAMED);
}

fn rename(subset: &mut Value, names: [(&str, &str); 2]) {
    for (from, to) in names {
        take(subset, from).into_iter().for_each(|value| set(subset, to, value));
    }
}

fn each_condition(object: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    each(object, "status.subsetStatuses.conditions", visit);
    if let Some(Value::Object(versions)) = object.pointer_mut("/status/versionedSubsetStatuses") {
        versions.values_mut().for_each(|subsets| each(subsets, "conditions", visit));
    }
}
