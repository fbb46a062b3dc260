//! Converts objects between two API versions without loss.
//!
//! A kind supplies plain translations. Whatever a translation would lose is stored in an annotation, as a merge
//! patch. The conversion back applies that patch, unless an edit in between contradicts it.

use serde_json::{Map, Value};

use crate::json::{set, set_metadata, take_metadata};
use crate::{FieldError, Findings, Kind};

pub(crate) const ALPHA: &str = "v1alpha1";
pub(crate) const BETA: &str = "v1beta1";

/// The annotation that holds what only the other version can say.
pub(crate) const REMAINDER: &str = "refit.dev/other-version";

/// The API server fails a whole conversion in which one object's annotations are larger.
const ANNOTATIONS_LIMIT: usize = 256 * 1024;

type Translation = fn(&mut Value);

/// Returns the API version that an object says it is in, or the stored version if the object names none.
pub(crate) fn version_of<K: Kind>(object: &Value) -> &str {
    object["apiVersion"].as_str().map_or(K::STORED_VERSION, without_group)
}

fn without_group(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or(api_version, |(_, version)| version)
}

/// [`Kind::convert`] for a kind that has only one version.
pub(crate) fn convert_single<K: Kind>(object: Value, to_version: &str) -> Result<Value, FieldError> {
    if without_group(to_version) == K::STORED_VERSION {
        Ok(object)
    } else {
        Err(FieldError::new("apiVersion", format_args!("{to_version:?} is not served")))
    }
}

/// [`Kind::convert`] for a kind that serves v1alpha1 and v1beta1.
pub(crate) fn convert<K: Kind>(
    mut object: Value,
    to_version: &str,
    to_beta: Translation,
    to_alpha: Translation,
) -> Result<Value, FieldError> {
    let to_version = without_group(to_version);
    let (there, back) = match (version_of::<K>(&object), to_version) {
        (ALPHA, ALPHA) | (BETA, BETA) => return Ok(object),
        (ALPHA, BETA) => (to_beta, to_alpha),
        (BETA, ALPHA) => (to_alpha, to_beta),
        (from, to) => {
            return Err(FieldError::new(
                "apiVersion",
                format_args!("cannot convert a {} from {from:?} to {to:?}", K::KIND),
            ));
        }
    };
    let carried = take_metadata(&mut object, "annotations", REMAINDER);
    let mut converted = translated(&object, there);
    if let Some(patch) = carried.and_then(|text| serde_json::from_str(text.as_str()?).ok()) {
        converted = restored(converted, &patch, &object, back);
    }
    if let Some(remainder) = merge_patch(&translated(&converted, back), &object) {
        carry(&mut converted, remainder.to_string());
    }
    set(&mut converted, "apiVersion", format!("{}/{to_version}", K::GROUP));
    Ok(converted)
}

fn translated(object: &Value, translate: Translation) -> Value {
    let mut copy = object.clone();
    translate(&mut copy);
    copy
}

/// Applies the parts of `patch` that are invisible in the API version of `source`, so that neither a stale nor a
/// forged annotation can override a field.
fn restored(converted: Value, patch: &Value, source: &Value, back: Translation) -> Value {
    let respelled_source = translated(&converted, back);
    let attempt = |base: &Value, patch: &Value| {
        let mut patched = base.clone();
        json_patch::merge(&mut patched, patch);
        let seen = translated(&patched, back);
        (seen == *source || seen == respelled_source).then_some(patched)
    };
    // Real patches are small; the bound keeps a forged one from costing a copy for each of its keys.
    const MOST_PIECES: usize = 32;
    attempt(&converted, patch).unwrap_or_else(|| {
        pieces(patch)
            .iter()
            .take(MOST_PIECES)
            .fold(converted, |base, piece| attempt(&base, piece).unwrap_or(base))
    })
}

/// Splits a merge patch into patches of one field each.
fn pieces(patch: &Value) -> Vec<Value> {
    let Some(fields) = patch.as_object().filter(|fields| !fields.is_empty()) else {
        return vec![patch.clone()];
    };
    let nest = |key: &String, piece| Value::Object(Map::from_iter([(key.clone(), piece)]));
    fields.iter().flat_map(|(key, field)| pieces(field).into_iter().map(|piece| nest(key, piece))).collect()
}

fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter_map(|(key, field)| {
        Some((key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), field)?))
    });
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

fn carry(object: &mut Value, remainder: String) {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let used: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if used + REMAINDER.len() + remainder.len() <= ANNOTATIONS_LIMIT {
        set_metadata(object, "annotations", REMAINDER, remainder);
    }
}

/// Refuses a [`REMAINDER`] annotation that would make the object unreadable in the other API version. Anyone who
/// may write an object may write that annotation, and no schema checks it. The kind must be able to resolve either
/// version.
pub(crate) fn check_remainder<K: Kind>(object: &Value, old: Option<&Value>, findings: &mut Findings) {
    let remainder = &object["metadata"]["annotations"][REMAINDER];
    if remainder.is_null() || old.is_some_and(|old| old["metadata"]["annotations"][REMAINDER] == *remainder) {
        return;
    }
    let other = if version_of::<K>(object) == BETA { ALPHA } else { BETA };
    if K::resolve(object).is_ok()
        && K::convert(object.clone(), other).is_ok_and(|it| K::resolve(&it).is_err())
    {
        findings.error(
            format_args!("metadata.annotations[{REMAINDER}]"),
            "is Refit's own and is damaged; remove it",
        );
    }
}
