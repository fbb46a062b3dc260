//! What every custom resource provides to the cache, the controllers and the webhook.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{CustomResourceDefinition, FieldError, Findings, Gates};

/// A custom resource. `Self` is the internal model of its spec, with every default resolved.
pub trait Kind: Sized + Debug + Send + Sync + 'static {
    const GROUP: &'static str;
    const KIND: &'static str;
    const PLURAL: &'static str;
    /// The version in etcd, and the one that Refit watches and writes.
    const STORED_VERSION: &'static str;
    const VERSIONS: &'static [&'static str];
    const NAMESPACED: bool;

    /// The status, as on the wire in the stored version.
    type Status: Default + Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// Reads a whole object in the stored version. The object may never have gone through admission, so this
    /// refuses only what a controller cannot act on safely.
    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>>;

    fn definition() -> CustomResourceDefinition;

    /// Converts a whole object without loss. `to_version` is a version, with or without the group. Only an
    /// unknown version is an error: odd content must not break the list that the object is in.
    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError>;

    /// Writes defaults into a whole object of any served version. `old` is the object being replaced.
    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates);

    /// Checks a whole object of any served version. An update is not refused for a fault that `old`
    /// already had. Pod templates are left to the API server, which knows its own rules.
    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings;

    /// The `apiVersion` of the stored version.
    fn api_version() -> String {
        format!("{}/{}", Self::GROUP, Self::STORED_VERSION)
    }
}
