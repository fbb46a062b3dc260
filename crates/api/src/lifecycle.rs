//! Lifecycle hooks, by which a user's own controller holds a pod between two steps.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Findings;

/// Points in a pod's life at which your own controller can hold it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    /// A new pod is not available until it has all of these labels and finalizers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_normal: Option<Hook>,
    /// A pod is not updated in place while it has any of these, and is not available afterwards until it
    /// has them all again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_place_update: Option<Hook>,
    /// The controller does not delete a pod while it has any of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_delete: Option<Hook>,
}

/// The labels and finalizers that make up a hook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    /// Pod labels, each with the value that counts.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels_handler: BTreeMap<String, String>,
    /// Pod finalizers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers_handler: Vec<String>,
    /// Makes the pod unready, and so takes it out of its Services, while it waits at this hook.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mark_pod_not_ready: bool,
}

impl Lifecycle {
    /// Reports handlers that no pod could carry, and settings without effect.
    pub fn validate(&self, findings: &mut Findings) {
        let hooks = [
            ("preNormal", &self.pre_normal),
            ("inPlaceUpdate", &self.in_place_update),
            ("preDelete", &self.pre_delete),
        ];
        for (name, hook) in hooks {
            let Some(hook) = hook else { continue };
            let path = format!("spec.lifecycle.{name}");
            for (key, value) in &hook.labels_handler {
                findings.label_key(format_args!("{path}.labelsHandler"), key);
                findings.label_value(format_args!("{path}.labelsHandler"), value);
            }
            for (index, finalizer) in hook.finalizers_handler.iter().enumerate() {
                findings.label_key(format_args!("{path}.finalizersHandler[{index}]"), finalizer);
            }
            let never_holds = hook.labels_handler.is_empty() && hook.finalizers_handler.is_empty();
            if hook.mark_pod_not_ready && (name == "preNormal" || never_holds) {
                let why = "has an effect only on an inPlaceUpdate or preDelete hook with a handler";
                findings.warn(format_args!("{path}.markPodNotReady"), why);
            }
        }
    }
}
