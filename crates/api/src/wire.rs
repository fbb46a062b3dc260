//! Field types that the specs of several kinds share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Findings, IntOrString};

/// Decodes an object's spec, reporting a failure at the field's path.
pub(crate) fn decode_spec<T: DeserializeOwned>(object: &Value, findings: &mut Findings) -> Option<T> {
    if object["spec"].is_null() {
        findings.error("spec", "is required");
        return None;
    }
    let report = |error: serde_path_to_error::Error<_>| {
        findings.error(format!("spec.{}", error.path()).trim_end_matches('.'), error.inner());
    };
    serde_path_to_error::deserialize(&object["spec"]).map_err(report).ok()
}

/// An int32 field. It is read wider, so that a value out of range is reported like any other fault.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Int32(i64);

impl From<Int32> for i64 {
    fn from(number: Int32) -> Self {
        number.0
    }
}

/// An object that is kept as given, unknown fields included.
#[derive(Default, Deserialize)]
pub(crate) struct RawObject(pub(crate) Value);

/// A list of such objects.
#[derive(Default, Deserialize)]
pub(crate) struct RawList(pub(crate) Vec<Value>);

macro_rules! schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Int32, {"type": "integer", "format": "int32"});
schema!(RawObject, {"type": "object", "x-kubernetes-preserve-unknown-fields": true});
// Untyped, as in OpenKruise, so admission checks the shape. Old servers publish an array that has this extension
// without its items, which breaks kubectl for every kind.
schema!(RawList, {"x-kubernetes-preserve-unknown-fields": true});

/// Settings for updates in place.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InPlaceStrategy {
    /// How long a pod is unready, and so out of its Services, before its containers are restarted.
    pub(crate) grace_period_seconds: Option<Int32>,
    /// How many nodes pull a new image ahead of the update at once. Defaults to 1.
    pub(crate) image_pre_download_parallelism: Option<IntOrString>,
    /// How long such a pull may take. Defaults to 300.
    pub(crate) image_pre_download_timeout_seconds: Option<Int32>,
    /// How many pods must be updated and ready before images are pulled ahead. Defaults to 0.
    pub(crate) image_pre_download_min_updated_ready_pods: Option<Int32>,
}

pub(crate) fn is_zero(count: &u32) -> bool {
    *count == 0
}
