//! What is needed of a StatefulSet, native or Advanced, or of a CloneSet.

use std::sync::Arc;

use refit_api::cloneset::CloneSet;
use refit_api::statefulset::StatefulSet;
use refit_api::volumeresize::{REQUESTED_STORAGE, Sizes, parse_sizes};
use refit_api::{Quantity, Selector};
use refit_cache::{Custom, Labels, Meta, Resource, View, WireMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::manifest;

pub(crate) type Advanced = Custom<StatefulSet>;
pub(crate) type CloneSetObject = Custom<CloneSet>;

/// A set whose claims can grow. As a [`View`], it decodes a native StatefulSet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TargetSet {
    pub(crate) meta: Meta,
    pub(crate) selector: Selector,
    pub(crate) replicas: u32,
    /// The sizes of the stored claim templates.
    pub(crate) sizes: Sizes,
    /// The revision of new pods, or `None` while the status is behind the spec.
    pub(crate) update_revision: Option<String>,
    pub(crate) advanced: Option<Arc<StatefulSet>>,
    pub(crate) cloneset: Option<Arc<CloneSet>>,
}

impl TargetSet {
    pub(crate) fn of_advanced(set: &Advanced) -> Option<Self> {
        let spec = set.spec.as_ref().ok()?;
        let is_observed = set.status.observed_generation == set.meta.generation;
        Some(TargetSet {
            meta: set.meta.clone(),
            selector: spec.selector.clone(),
            replicas: spec.replicas,
            sizes: manifest::sizes_of(&spec.claim_templates),
            update_revision: is_observed.then(|| set.status.update_revision.clone()),
            advanced: Some(spec.clone()),
            cloneset: None,
        })
    }

    pub(crate) fn of_cloneset(set: &CloneSetObject) -> Option<Self> {
        let spec = set.spec.as_ref().ok()?;
        let is_observed = set.status.observed_generation == set.meta.generation;
        Some(TargetSet {
            meta: set.meta.clone(),
            selector: spec.selector.clone(),
            replicas: spec.replicas,
            sizes: manifest::sizes_of(&spec.claim_templates),
            update_revision: is_observed.then(|| set.status.update_revision.clone()),
            advanced: None,
            cloneset: Some(spec.clone()),
        })
    }

    /// The sizes that edits of the manifest have asked for.
    pub(crate) fn requested(&self) -> Sizes {
        let mut requested = parse_sizes(self.meta.annotations.get(REQUESTED_STORAGE));
        requested.retain(|template, _| self.sizes.contains_key(template));
        requested
    }

    /// The size that the manifest gives a template, as far as is known.
    pub(crate) fn manifest_size(&self, template: &str) -> Option<Quantity> {
        self.requested().get(template).or(self.sizes.get(template)).copied()
    }

    /// Returns whether a claim has the labels that the set gives its claims. Those are the selector's
    /// `matchLabels`; its expressions need not hold for a claim.
    pub(crate) fn would_label(&self, claim: &Labels) -> bool {
        self.selector.match_labels.iter().all(|(key, value)| claim.get(key) == Some(value))
    }
}

/// What precedes the ordinal, or a CloneSet's instance id, in the name of a set's claim.
pub(crate) fn claim_prefix(template: &str, set: &str) -> String {
    format!("{template}-{set}-")
}

pub(crate) fn ordinal_after(prefix: &str, name: &str) -> Option<u32> {
    let digits = name.strip_prefix(prefix)?;
    digits.parse().ok().filter(|ordinal: &u32| ordinal.to_string() == digits)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSet<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: WireSetSpec,
    status: WireSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireSetSpec {
    replicas: u32,
    selector: Selector,
    volume_claim_templates: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireSetStatus {
    observed_generation: i64,
    update_revision: String,
}

impl View for TargetSet {
    const RESOURCE: Resource = Resource::built_in("apps", "StatefulSet", "statefulsets");

    fn decode(json: &str) -> serde_json::Result<Self> {
        let WireSet { metadata, spec, status } = serde_json::from_str(json)?;
        let meta = metadata.view();
        Ok(TargetSet {
            selector: spec.selector,
            replicas: spec.replicas,
            sizes: manifest::sizes_of(&spec.volume_claim_templates),
            update_revision: (status.observed_generation == meta.generation)
                .then_some(status.update_revision),
            advanced: None,
            cloneset: None,
            meta,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
