//! PodProbeMarker: the probes to run in some pods, and what their results do to those pods.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::read::read;
use super::{ProbeSpec, wire};
use crate::conversion::{ALPHA, convert_single};
use crate::crd::{Builder, Column};
use crate::json::{each, fill};
use crate::wire::is_zero;
use crate::{Condition, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Selector, workload};

/// A marker's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct PodProbeMarker {
    pub selector: Selector,
    pub probes: Vec<MarkerProbe>,
    /// Why parts of a spec that never passed Refit's admission have been left out.
    pub ignored: Vec<String>,
}

/// One probe of a marker.
#[derive(Clone, Debug, PartialEq)]
pub struct MarkerProbe {
    pub name: String,
    pub container: String,
    /// The probe has exactly one handler, and no host.
    pub probe: ProbeSpec,
    /// The length of `probe` as JSON.
    pub bytes: usize,
    pub condition_type: Option<String>,
    pub on_success: MarkerPolicy,
    pub on_failure: MarkerPolicy,
}

/// The labels and annotations that a pod has in one state of a probe.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MarkerPolicy {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// What the controller last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The latest generation of the spec whose probes have been handed to the nodes.
    pub observed_generation: i64,
    /// The selected pods that are active, initialized and bound to a node.
    #[serde(skip_serializing_if = "is_zero")]
    pub matched_pods: u32,
    /// Ready is true while every probe runs in every matched pod, whatever its result. Stalled tells
    /// of a fault that only an edit can mend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

const COLUMNS: &[Column] = &[
    Column::count("MATCHED", ".status.matchedPods"),
    Column::new("READY", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
    Column::new("REASON", "string", ".status.conditions[?(@.type==\"Ready\")].reason"),
    Column::AGE,
    Column::wide("MESSAGE", ".status.conditions[?(@.type==\"Ready\")].message"),
];

impl Kind for PodProbeMarker {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "PodProbeMarker";
    const PLURAL: &'static str = "podprobemarkers";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read)
    }

    fn definition() -> CustomResourceDefinition {
        let description =
            "Runs further probes in pods, and turns the results into conditions, labels and annotations.";
        Builder::<Self>::new(description, &[], COLUMNS).version::<wire::Spec, Status>(ALPHA).build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        convert_single::<Self>(object, to_version)
    }

    /// An unchanged spec gets no defaults, because a changed spec needs its author's rights.
    fn apply_defaults(object: &mut Value, old: Option<&Value>, _: &Gates) {
        if old.is_none_or(|old| old["spec"] != object["spec"]) {
            each(object, "spec.probes.probe.httpGet", &mut |request| {
                fill(request, "path", "/");
                fill(request, "scheme", "HTTP");
            });
        }
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (_, mut findings) = workload::admit(object, old, read);
        if let Some(old) = old {
            workload::check_selector_is_kept(object, old, &mut findings);
        }
        findings
    }
}
