//! The annotations with which a workload asks for a PersistentPodState, and the marks that Refit leaves.

use serde_json::{Value, json};

use super::{MAX_ENTRIES, MAX_WEIGHT};
use crate::text::printable;
use crate::{FieldError, names};

/// Workload annotation: `true` asks for a PersistentPodState of the workload's name.
pub const AUTO_GENERATE: &str = "kruise.io/auto-generate-persistent-pod-state";
/// Workload annotation: the required node labels, with commas between them.
pub const REQUIRED_TOPOLOGY: &str = "kruise.io/required-persistent-topology";
/// Workload annotation: the preferred node labels, with commas between them.
pub const PREFERRED_TOPOLOGY: &str = "kruise.io/preferred-persistent-topology";
/// Workload annotation: the pod annotations to record, with commas between them.
pub const POD_ANNOTATIONS: &str = "kruise.io/persistent-pod-annotations";
/// All annotations that a PersistentPodState is generated from.
pub const GENERATION_ANNOTATIONS: [&str; 4] =
    [AUTO_GENERATE, POD_ANNOTATIONS, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY];

/// Annotation of a generated PersistentPodState: the [summary](AnnotatedKeys::summary) of the keys that it last got.
pub const GENERATED_FROM: &str = "refit.dev/generated-from";
/// Pod annotation: the PersistentPodState whose record the pod was created with.
pub const INJECTED: &str = "kruise.io/injected-persistent-pod-state";

/// The keys that a workload's annotations list.
#[derive(Debug, PartialEq)]
pub struct AnnotatedKeys<'a> {
    required: Vec<&'a str>,
    preferred: Vec<&'a str>,
    annotations: Vec<&'a str>,
}

impl<'a> AnnotatedKeys<'a> {
    /// Reads the lists. The path of an error is the annotation at fault.
    pub fn read(annotation: impl Fn(&str) -> Option<&'a str>) -> Result<Self, FieldError> {
        let list = |name: &str, is_key: fn(&str) -> bool| {
            let entries = annotation(name).unwrap_or_default().split(',').map(str::trim);
            let keys: Vec<_> = entries.filter(|key| !key.is_empty()).collect();
            match keys.iter().find(|key| !is_key(key)) {
                Some(key) => {
                    Err(FieldError::new(name, format_args!("{:?} is not a key", printable(key, 100))))
                }
                None if keys.len() > MAX_ENTRIES => {
                    Err(FieldError::new(name, format_args!("must list at most {MAX_ENTRIES} keys")))
                }
                None => Ok(keys),
            }
        };
        let keys = Self {
            required: list(REQUIRED_TOPOLOGY, names::is_label_key)?,
            preferred: list(PREFERRED_TOPOLOGY, names::is_label_key)?,
            annotations: list(POD_ANNOTATIONS, |key| names::is_label_key(&key.to_ascii_lowercase()))?,
        };
        if keys.required.is_empty() && keys.preferred.is_empty() {
            let rule = format!("must list a node label, unless {PREFERRED_TOPOLOGY} does");
            return Err(FieldError::new(REQUIRED_TOPOLOGY, rule));
        }
        Ok(keys)
    }

    /// Returns a text that changes whenever one of the lists does.
    pub fn summary(&self) -> String {
        [&self.required, &self.preferred, &self.annotations].map(|keys| keys.join(",")).join(";")
    }

    /// Returns the fields of the spec that the lists stand for, as a merge patch.
    pub fn spec_patch(&self) -> Value {
        let topology = |keys: &[&str]| (!keys.is_empty()).then(|| json!({"nodeTopologyKeys": keys}));
        let preferred = topology(&self.preferred).map(|it| json!([{"weight": MAX_WEIGHT, "preference": it}]));
        let annotations: Vec<_> = self.annotations.iter().map(|key| json!({"key": key})).collect();
        json!({
            "requiredPersistentTopology": topology(&self.required),
            "preferredPersistentTopology": preferred,
            "persistentPodAnnotations": (!annotations.is_empty()).then_some(annotations),
        })
    }
}
