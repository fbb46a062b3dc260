//! Fields that only a kind's other API version has.
//!
//! The API server prunes what a schema does not declare before any webhook sees it, so half of a write in the
//! wrong shape would be dropped. Each version therefore declares the other's fields, and admission refuses them.
//! The fields come from comparing the two schemas, and their counterparts from the kind's own conversion.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value, json};

use crate::conversion::{REMAINDER, version_of};
use crate::json::{each, items, set, take_metadata};
use crate::{CustomResourceDefinition, Findings, Kind};

/// The step of a path that stands for each item of a list.
const ITEM: &str = "[]";

type Path = Vec<String>;

/// A field of the spec that `owner` has and `version` lacks.
struct OtherVersionField {
    version: &'static str,
    owner: &'static str,
    path: Path,
    /// The field, or each part of it, that `version` has in another place, with that place.
    counterparts: Vec<(Path, String)>,
}

/// The definition of `K` as it is installed: each version also declares the fields that it refuses.
pub(crate) fn definition<K: Kind>() -> CustomResourceDefinition {
    let mut definition = json!(K::definition());
    for field in fields::<K>().iter() {
        let Some((name, parents)) = field.path.split_last() else { continue };
        let step = |step: &String| if step == ITEM { "items".into() } else { format!("properties.{step}") };
        let parents: Vec<String> = parents.iter().map(step).collect();
        let path = format!("schema.openAPIV3Schema.{}.properties", parents.join("."));
        let description = format!("Refused: it {}.", field.refusal(field.place_of_whole()));
        let declaration = json!({"description": description, "x-kubernetes-preserve-unknown-fields": true});
        each(&mut definition, "spec.versions", &mut |version| {
            if version["name"] == field.version {
                each(version, &path, &mut |fields| set(fields, name, declaration.clone()));
            }
        });
    }
    serde_json::from_value(definition).expect("declaring a field leaves a definition well-formed")
}

/// Refuses the fields of a whole object that belong to another version, unless `old` had them already.
pub fn refuse_other_versions_fields<K: Kind>(object: &Value, old: Option<&Value>, findings: &mut Findings) {
    let new_at = |path: &[String]| {
        let mut found = Vec::new();
        find_new(object, old.unwrap_or(&Value::Null), path, "", &mut found);
        found
    };
    for field in fields::<K>().iter().filter(|field| field.version == version_of::<K>(object)) {
        let known = findings.errors.len();
        for (path, place) in &field.counterparts {
            new_at(path).iter().for_each(|at| findings.error(at, field.refusal(Some(place))));
        }
        if findings.errors.len() == known {
            new_at(&field.path).iter().for_each(|at| findings.error(at, field.refusal(None)));
        }
    }
}

impl OtherVersionField {
    fn place_of_whole(&self) -> Option<&str> {
        self.counterparts.iter().find(|(path, _)| *path == self.path).map(|(_, place)| place.as_str())
    }

    fn refusal(&self, place: Option<&str>) -> String {
        let Self { version, owner, .. } = self;
        match place {
            Some(place) => format!("is a field of {owner}; in {version} use {place}"),
            None => format!("is a field of {owner}, not of {version}"),
        }
    }
}

/// Collects the paths, with list indexes, at which `value` has something that `old` does not.
fn find_new(value: &Value, old: &Value, path: &[String], at: &str, found: &mut Vec<String>) {
    match path.split_first() {
        _ if value.is_null() || value == old => {}
        None => found.push(at.to_owned()),
        Some((step, rest)) if step == ITEM => {
            for (index, item) in items(value).iter().enumerate() {
                find_new(item, &old[index], rest, &format!("{at}[{index}]"), found);
            }
        }
        Some((step, rest)) => find_new(&value[step], &old[step], rest, &below(at, step), found),
    }
}

fn below(path: &str, key: &str) -> String {
    match path {
        "" => key.to_owned(),
        _ if key.contains(['.', '/']) => format!("{path}[{key}]"),
        _ => format!("{path}.{key}"),
    }
}

/// The fields are worked out once for each kind, since building its schemas takes milliseconds.
fn fields<K: Kind>() -> Arc<[OtherVersionField]> {
    static BY_KIND: Mutex<BTreeMap<&str, Arc<[OtherVersionField]>>> = Mutex::new(BTreeMap::new());
    let mut by_kind = BY_KIND.lock().unwrap_or_else(PoisonError::into_inner);
    by_kind.entry(K::KIND).or_insert_with(|| compare_versions::<K>().into()).clone()
}

fn compare_versions<K: Kind>() -> Vec<OtherVersionField> {
    let versions = json!(K::definition().spec.versions);
    let spec_of = |name: &str| {
        let version = items(&versions).iter().find(|version| version["name"] == name);
        &version.unwrap_or(&Value::Null)["schema"]["openAPIV3Schema"]["properties"]["spec"]
    };
    let mut fields = Vec::new();
    for &version in K::VERSIONS {
        for &owner in K::VERSIONS.iter().filter(|owner| **owner != version) {
            for (path, schema) in lacking(spec_of(version), spec_of(owner), vec!["spec".into()]) {
                let counterparts = counterparts::<K>(owner, version, path.clone(), schema);
                fields.push(OtherVersionField { version, owner, path, counterparts });
            }
        }
    }
    fields
}

fn children<'a>(schema: &'a Value, path: &[String]) -> Vec<(&'a str, Path, &'a Value)> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let fields =
        fields.map(|(name, field)| (name.as_str(), field)).chain(schema.get("items").map(|it| (ITEM, it)));
    fields.map(|(step, field)| (step, [path, &[step.to_owned()]].concat(), field)).collect()
}

/// The outermost fields that the schema `other` has and `own` lacks, with their schemas.
fn lacking<'a>(own: &Value, other: &'a Value, path: Path) -> Vec<(Path, &'a Value)> {
    let compare = |(step, path, field): (&str, Path, &'a Value)| match if step == ITEM {
        &own["items"]
    } else {
        &own["properties"][step]
    } {
        Value::Null => vec![(path, field)],
        own => lacking(own, field, path),
    };
    children(other, &path).into_iter().flat_map(compare).collect()
}

fn counterparts<K: Kind>(from: &str, to: &str, path: Path, schema: &Value) -> Vec<(Path, String)> {
    if let Some(place) = place_after_conversion::<K>(from, to, &path, schema) {
        return vec![(path, place)];
    }
    let parts = children(schema, &path).into_iter();
    parts.flat_map(|(_, path, schema)| counterparts::<K>(from, to, path, schema)).collect()
}

/// Converts an object with the field and one without, and names the innermost place where the results differ.
fn place_after_conversion<K: Kind>(from: &str, to: &str, path: &[String], schema: &Value) -> Option<String> {
    let sample = match schema["type"].as_str() {
        Some("boolean") => json!(true),
        Some("string") => json!("sample"),
        Some("object") => json!({}),
        Some("array") => json!([]),
        _ => json!(1),
    };
    let wrap = |inner: Value, step: &String| match step.as_str() {
        ITEM => json!([inner]),
        _ => Value::Object(Map::from_iter([(step.clone(), inner)])),
    };
    let converted = |path: &[String], value: Value| {
        let mut object = path.iter().rev().fold(value, wrap);
        set(&mut object, "apiVersion", format!("{}/{from}", K::GROUP));
        set(&mut object, "metadata", json!({"name": "sample"}));
        let mut object = K::convert(object, to).ok()?;
        take_metadata(&mut object, "annotations", REMAINDER);
        let mut leaves = Vec::new();
        collect_leaves(object, String::new(), &mut leaves);
        Some(leaves)
    };
    let (with, without) = (converted(path, sample)?, converted(path.split_last()?.1, json!({}))?);
    let differing = with.iter().chain(&without).filter(|leaf| with.contains(leaf) != without.contains(leaf));
    differing.map(|(place, _)| place.clone()).max_by_key(String::len)
}

fn collect_leaves(value: Value, at: String, leaves: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.into_iter().for_each(|(key, field)| collect_leaves(field, below(&at, &key), leaves));
        }
        Value::Array(list) if !list.is_empty() => {
            list.into_iter().for_each(|item| collect_leaves(item, format!("{at}{ITEM}"), leaves));
        }
        leaf => leaves.push((at, leaf)),
    }
}

#[cfg(test)]
mod tests;
