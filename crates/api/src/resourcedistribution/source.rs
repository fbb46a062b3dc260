//! The object that is distributed. Its values may be secret, so no message or `Debug` output shows them.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::Findings;

/// The kinds that can be distributed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

/// The Secret or ConfigMap of which each target gets a copy.
#[derive(Clone, PartialEq)]
pub struct SourceObject {
    pub kind: SourceKind,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub content: Payload,
    /// The value of a copy's [`HASH`](super::HASH) annotation.
    pub hash: String,
}

impl fmt::Debug for SourceObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

/// All of a Secret or ConfigMap but its metadata, in the form in which the API server returns it.
#[derive(Clone, Default, PartialEq)]
pub struct Payload {
    pub data: BTreeMap<String, String>,
    /// Only a ConfigMap has binary data.
    pub binary_data: BTreeMap<String, String>,
    /// Only a Secret has a type.
    pub secret_type: Option<String>,
    pub is_immutable: bool,
}

impl Payload {
    /// Reads a whole object, and notes its faults under `spec.resource`.
    pub fn read(kind: SourceKind, object: &Value, findings: &mut Findings) -> Self {
        let is_immutable = object["immutable"] == true;
        if !(object["immutable"].is_null() || object["immutable"].is_boolean()) {
            findings.error("spec.resource.immutable", "must be true or false");
        }
        if kind == SourceKind::ConfigMap {
            let data = strings(&object["data"], "data", findings);
            return Self {
                data,
                binary_data: encoded(object, "binaryData", findings),
                secret_type: None,
                is_immutable,
            };
        }
        let mut data = encoded(object, "data", findings);
        let plain = strings(&object["stringData"], "stringData", findings);
        data.extend(plain.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))));
        if !(object["type"].is_null() || object["type"].is_string()) {
            findings.error("spec.resource.type", "must be a string");
        }
        let secret_type = object["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque");
        Self { data, binary_data: BTreeMap::new(), secret_type: Some(secret_type.into()), is_immutable }
    }

    /// Returns the number of bytes in the keys and values.
    pub fn size(&self) -> usize {
        self.data.iter().chain(&self.binary_data).map(|(key, value)| key.len() + value.len()).sum()
    }
}

/// Reads a map of strings. As in Go, a null value is the empty string.
pub(super) fn strings(map: &Value, field: &str, findings: &mut Findings) -> BTreeMap<String, String> {
    if !(map.is_null() || map.is_object()) {
        findings.error(format_args!("spec.resource.{field}"), "must be a map of strings");
    }
    let entry = |(key, value): (&String, &Value)| {
        if !(value.is_null() || value.is_string()) {
            findings
                .error(format_args!("spec.resource.{field}[{key}]"), "must be a string; put it in quotes");
        }
        (key.clone(), value.as_str().unwrap_or_default().to_owned())
    };
    map.as_object().into_iter().flatten().map(entry).collect()
}

/// Reads a map of base64 values. Go skips line breaks and ignores spare bits, and the API server returns neither.
fn encoded(object: &Value, field: &str, findings: &mut Findings) -> BTreeMap<String, String> {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    const LIKE_GO: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let mut map = strings(&object[field], field, findings);
    for (key, value) in &mut map {
        match LIKE_GO.decode(value.replace(['\r', '\n'], "")) {
            Ok(bytes) => *value = BASE64_STANDARD.encode(bytes),
            Err(_) => findings.error(format_args!("spec.resource.{field}[{key}]"), "must be base64"),
        }
    }
    map
}
