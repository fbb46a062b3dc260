//! Sizes in a set's JSON: in its claim templates, and in the annotation that records an edit.

use std::collections::BTreeMap;

use refit_api::Quantity;
use refit_api::volumeresize::{REQUEST, REQUESTED_STORAGE, Sizes, parse_sizes};
use serde_json::{Value, json};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn sizes_of(templates: &[Value]) -> Sizes {
    let size = |template: &Value| {
        let name = template["metadata"]["name"].as_str()?;
        Some((name.to_owned(), Quantity::from_json(template.pointer(REQUEST)?)?))
    };
    templates.iter().filter_map(size).collect()
}

pub(crate) fn sizes(set: &Value) -> Sizes {
    set["spec"]["volumeClaimTemplates"].as_array().map(|templates| sizes_of(templates)).unwrap_or_default()
}

/// Changes nothing in the templates but the sizes that are given.
pub(crate) fn set_sizes(set: &mut Value, sizes: &Sizes) {
    let templates = set.pointer_mut("/spec/volumeClaimTemplates").and_then(Value::as_array_mut);
    for template in templates.into_iter().flatten() {
        let size = template["metadata"]["name"].as_str().and_then(|name| sizes.get(name));
        if let Some((size, request)) = size.zip(template.pointer_mut(REQUEST)) {
            *request = size.to_string().into();
        }
    }
}

/// The templates that both sets have with different sizes, at their size in `new`.
pub(crate) fn edited(old: &Value, new: &Value) -> Sizes {
    let (before, mut edited) = (sizes(old), sizes(new));
    edited.retain(|template, size| before.get(template).is_some_and(|before| before != size));
    edited
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn requested(set: &Value) -> Sizes {
    parse_sizes(annotation(set, REQUESTED_STORAGE))
}

pub(crate) fn set_requested(set: &mut Value, sizes: &Sizes) {
    if !sizes.is_empty() {
        set["metadata"]["annotations"][REQUESTED_STORAGE] = json!(printed(sizes)).to_string().into();
    } else if let Some(annotations) = set.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut)
    {
        annotations.remove(REQUESTED_STORAGE);
    }
}

pub(crate) fn printed(sizes: &Sizes) -> BTreeMap<String, String> {
    sizes.iter().map(|(template, size)| (template.clone(), size.to_string())).collect()
}

/// Returns the sizes in the form of a VolumeResize's `spec.claims`.
pub(crate) fn listed(sizes: &Sizes) -> Value {
    sizes.iter().map(|(template, size)| json!({"name": template, "size": size.to_string()})).collect()
}
