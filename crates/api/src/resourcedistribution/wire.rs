//! The spec as it is written in v1alpha1.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Selector;
use crate::wire::RawObject;

/// What is distributed, and where to.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Spec {
    /// A whole Secret or ConfigMap. Its namespace is ignored, and its kind and name cannot be changed.
    pub(super) resource: RawObject,
    /// The namespaces that get a copy. kube-system and kube-public never do.
    pub(super) targets: Targets,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Targets {
    /// Makes every namespace a target, including later ones.
    pub(super) all_namespaces: Option<bool>,
    /// Namespaces that are targets, whatever their labels.
    pub(super) included_namespaces: Option<Namespaces>,
    /// Namespaces that are never targets.
    pub(super) excluded_namespaces: Option<Namespaces>,
    /// Namespaces that match are targets too. An empty selector matches none.
    #[serde(alias = "namespaceSelector")]
    pub(super) namespace_label_selector: Option<Selector>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Namespaces {
    /// The namespaces.
    pub(super) list: Option<Vec<Named>>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Named {
    /// The namespace's name.
    pub(super) name: Option<String>,
}
