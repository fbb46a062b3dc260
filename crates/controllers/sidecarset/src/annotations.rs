//! The annotations that sets put on pods.

use std::collections::BTreeMap;

use refit_api::sidecarset::marks::Stamp;
use refit_api::sidecarset::{Content, PatchPolicy};
use refit_api::{FieldError, Time, go};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// The version of a hot-upgraded slot that does not serve.
pub(crate) const IDLE_VERSION: &str = "0";

/// Returns the key of the annotation that holds the version of a hot-upgraded slot.
pub(crate) fn version_key(slot: &str) -> String {
    format!("version.sidecarset.kruise.io/{slot}")
}

/// Returns the key of the annotation that tells a slot the version of the other slot.
pub(crate) fn other_version_key(slot: &str) -> String {
    format!("versionalt.sidecarset.kruise.io/{slot}")
}

/// Returns one entry of an annotation that holds a JSON object. An unreadable entry counts as absent.
pub(crate) fn entry<T: DeserializeOwned>(annotation: Option<&str>, key: &str) -> Option<T> {
    serde_json::from_str(entries(annotation).get(key)?.get()).ok()
}

/// Returns the annotation with one entry set or removed, or `None` if no entry is left.
pub(crate) fn with_entry(
    annotation: Option<&str>,
    key: &str,
    value: Option<&impl Serialize>,
) -> Option<String> {
    let (value, mut entries) = (value.and_then(|value| to_raw_value(value).ok()), entries(annotation));
    match &value {
        Some(value) => entries.insert(key.into(), value),
        None => entries.remove(key),
    };
    (!entries.is_empty()).then(|| go::json(&entries))
}

fn entries(annotation: Option<&str>) -> BTreeMap<String, &RawValue> {
    annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(crate) fn stamp(set: &str, revision: &str, content: &Content, now: Time) -> Stamp {
    let mut sidecars: Vec<_> =
        content.sidecars().filter(|it| it.keeps_running).map(|it| it.name.clone()).collect();
    sidecars.sort();
    Stamp {
        update_timestamp: Some(now),
        hash: content.hash.clone(),
        sidecar_set_name: set.into(),
        sidecar_list: Some(sidecars),
        controller_revision: revision.into(),
    }
}

/// Returns the annotation with `stamp` added. The other stamps are rewritten in the current format, since
/// OpenKruise cannot read a mixture of formats.
pub(crate) fn with_stamp(annotation: Option<&str>, stamp: Stamp) -> String {
    let mut stamps = Stamp::all(annotation);
    stamps.insert(stamp.sidecar_set_name.clone(), stamp);
    go::json(&stamps)
}

/// Whether what `patchPodMetadata` writes depends on what the pod has.
pub(crate) fn depend_on_present_values(content: &Content) -> bool {
    content.annotations.iter().any(|patch| patch.policy != PatchPolicy::Overwrite)
}

/// What `patchPodMetadata` writes to a pod that has the `present` annotations.
pub(crate) fn patches(
    content: &Content,
    present: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, FieldError> {
    let mut written = BTreeMap::new();
    for patch in &content.annotations {
        for (key, value) in &patch.values {
            let value = match (patch.policy, present.get(key)) {
                (PatchPolicy::Retain, Some(_)) => continue,
                (PatchPolicy::MergeJson, Some(present)) if !present.is_empty() => merged(present, value)
                    .map_err(|_| {
                        FieldError::new(format_args!("metadata.annotations[{key}]"), "must be JSON")
                    })?,
                _ => value.clone(),
            };
            written.insert(key.clone(), value);
        }
    }
    Ok(written)
}

fn merged(present: &str, patch: &str) -> serde_json::Result<String> {
    let before: Value = serde_json::from_str(present)?;
    let mut after = before.clone();
    json_patch::merge(&mut after, &serde_json::from_str(patch)?);
    Ok(if after == before { present.into() } else { after.to_string() })
}
