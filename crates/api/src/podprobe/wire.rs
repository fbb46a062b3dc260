//! A marker's spec as users write it. The comments become the schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::ProbeSpec;
use crate::Selector;

/// Which pods are probed, and what the results do to them.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Spec {
    /// The pods of this namespace to probe. It must not be empty, and cannot be changed.
    pub(super) selector: Selector,
    /// The probes that run in each of those pods. At most 32.
    pub(super) probes: Vec<Probe>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Probe {
    /// A name that is unique in this marker, without '#'.
    pub(super) name: String,
    /// The regular container or native sidecar to probe.
    pub(super) container_name: String,
    pub(super) probe: ProbeSpec,
    /// The pod condition that is True while the probe succeeds. It can serve as a readiness gate.
    #[serde(default)]
    pub(super) pod_condition_type: String,
    /// The labels and annotations that the pod has in each state.
    #[serde(default)]
    pub(super) marker_policy: Vec<Policy>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Policy {
    /// Succeeded or Failed.
    pub(super) state: String,
    /// Labels that are set in this state, and removed in any other.
    #[serde(default)]
    pub(super) labels: BTreeMap<String, String>,
    /// Annotations that are set in this state, and removed in any other.
    #[serde(default)]
    pub(super) annotations: BTreeMap<String, String>,
}
