//! Writes ControllerRevisions as OpenKruise does. OpenKruise compares their bytes, so with any other form a return
//! to OpenKruise would update every pod.

use serde_json::{Value, json};

use super::defaults::CONTAINER_LISTS;
use super::normal::omit_empty;
use crate::json::{each, fill, set};
use crate::{Quantity, go};

/// The `data` of the ControllerRevision that holds `template`.
pub fn revision_data(template: &Value) -> Value {
    let mut template = template.clone();
    omit_empty(&mut template, "", &Quantity::reprint);
    fill_what_go_always_prints(&mut template);
    set(&mut template, "$patch", "replace");
    template.sort_all_objects();
    json!({"spec": {"template": template}})
}

fn fill_what_go_always_prints(template: &mut Value) {
    let mut fill_divisor = |reference: &mut Value| fill(reference, "divisor", "0");
    fill(template, "metadata.creationTimestamp", Value::Null);
    for list in CONTAINER_LISTS {
        each(template, list, &mut |container| {
            fill(container, "resources", json!({}));
            each(container, "env.valueFrom.resourceFieldRef", &mut fill_divisor);
            for probe in ["livenessProbe.grpc", "readinessProbe.grpc", "startupProbe.grpc"] {
                each(container, probe, &mut |grpc| {
                    if grpc.get("service").is_none() {
                        set(grpc, "service", Value::Null);
                    }
                });
            }
        });
    }
    each(template, "spec.volumes", &mut |volume| {
        each(volume, "downwardAPI.items.resourceFieldRef", &mut fill_divisor);
        each(volume, "projected.sources.downwardAPI.items.resourceFieldRef", &mut fill_divisor);
        each(volume, "projected", &mut |projected| fill(projected, "sources", Value::Null));
        each(volume, "ephemeral.volumeClaimTemplate", &mut |claim| {
            fill(claim, "metadata.creationTimestamp", Value::Null);
            fill(claim, "spec.resources", json!({}));
        });
    });
}

/// The hash that ends a revision's name.
pub fn revision_hash(data: &Value, collision_count: i32) -> String {
    let mut data = data.clone();
    data.sort_all_objects();
    let hash = go::fnv1(&format!("{}{collision_count}", go::json(&data)));
    hash.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

/// The value of the annotation by which a CloneSet's revision records its claim templates.
pub fn claim_templates_hash(claim_templates: &[Value]) -> String {
    if claim_templates.is_empty() {
        return String::new();
    }
    let mut claims: Vec<_> = claim_templates.iter().collect();
    claims.sort_by_key(|claim| claim["metadata"]["name"].as_str());
    let printed: Vec<_> = claims.into_iter().map(print_claim).collect();
    go::hash(&format!("[{}]", printed.join(","))).to_string()
}

fn print_claim(claim: &Value) -> String {
    let mut spec = claim.get("spec").filter(|spec| spec.is_object()).cloned().unwrap_or_else(|| json!({}));
    omit_empty(&mut spec, "", &Quantity::reprint);
    fill(&mut spec, "resources", json!({}));
    for source in ["dataSource", "dataSourceRef"] {
        each(&mut spec, source, &mut |source| {
            if source.get("apiGroup").is_none() {
                set(source, "apiGroup", Value::Null);
            }
        });
    }
    spec.sort_all_objects();
    let name = go::json(&claim["metadata"]["name"]);
    let spec = print_in_declaration_order(&spec);
    format!(r#"{{"metadata":{{"name":{name},"creationTimestamp":null}},"spec":{spec},"status":{{}}}}"#)
}

/// Prints part of a PVC's spec. Fields that are not listed are declared in alphabetical order.
fn print_in_declaration_order(value: &Value) -> String {
    #[rustfmt::skip]
    const ORDER: [&str; 10] = [
        "accessModes", "selector", "resources", "volumeName", "storageClassName", "volumeMode", "dataSource",
        "dataSourceRef", "volumeAttributesClassName", "matchLabels",
    ];
    let Value::Object(fields) = value else { return go::json(value) };
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(key, _)| ORDER.iter().position(|known| known == key).unwrap_or(ORDER.len()));
    let print = |(key, field): (&String, &Value)| {
        let text = if key == "selector" { print_in_declaration_order(field) } else { go::json(field) };
        format!("{}:{text}", go::json(key))
    };
    format!("{{{}}}", fields.into_iter().map(print).collect::<Vec<_>>().join(","))
}
