//! The set's claims, by ordinal.

use std::collections::BTreeMap;

use refit_api::statefulset::StatefulSet;
use refit_cache::{Pod, Pvc, PvcSpec};
use serde_json::Value;

use crate::names;
use crate::snapshot::Snapshot;

pub(super) struct ClaimTemplate<'a> {
    pub(super) name: &'a str,
    pub(super) raw: &'a Value,
    pub(super) spec: PvcSpec,
}

pub(super) struct ClaimsByOrdinal<'a> {
    set: &'a str,
    pub(super) templates: Vec<ClaimTemplate<'a>>,
    /// The key is the ordinal and the name of the claim's template, which may have been removed from the spec.
    found: BTreeMap<(u32, &'a str), &'a Pvc>,
}

impl<'a> ClaimsByOrdinal<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, spec: &'a StatefulSet) -> Self {
        let set = &*snapshot.set.meta.name;
        let template =
            |raw| ClaimTemplate { name: names::template_name(raw), raw, spec: PvcSpec::of_template(raw) };
        let found = snapshot.claims.iter().filter_map(|claim| {
            let (template, ordinal) = names::claim_parts(set, &claim.meta.name)?;
            Some(((ordinal, template), &**claim))
        });
        ClaimsByOrdinal {
            set,
            templates: spec.claim_templates.iter().map(template).collect(),
            found: found.collect(),
        }
    }

    /// Each claim that is not terminating, with its ordinal and whether it still has a template.
    pub(super) fn all(&self) -> impl Iterator<Item = (u32, &'a Pvc, bool)> {
        self.found.iter().filter(|(_, claim)| !claim.meta.terminating).map(|(&(ordinal, name), &claim)| {
            (ordinal, claim, self.templates.iter().any(|template| template.name == name))
        })
    }

    /// The claims of one template that are not terminating, with their ordinals.
    pub(super) fn made_from(&self, template: &ClaimTemplate<'a>) -> impl Iterator<Item = (u32, &'a Pvc)> {
        let made =
            self.found.iter().filter(|((_, name), claim)| *name == template.name && !claim.meta.terminating);
        made.map(|(&(ordinal, _), &claim)| (ordinal, claim))
    }

    pub(super) fn get(&self, ordinal: u32, template: &ClaimTemplate<'a>) -> Option<&'a Pvc> {
        self.found.get(&(ordinal, template.name)).copied()
    }

    /// The ordinal's claims that exist, terminating or not, each with its template.
    pub(super) fn of(&self, ordinal: u32) -> impl Iterator<Item = (&ClaimTemplate<'a>, &'a Pvc)> {
        self.templates.iter().filter_map(move |template| Some((template, self.get(ordinal, template)?)))
    }

    pub(super) fn is_mounted(&self, template: &ClaimTemplate<'_>, pod: &Pod, ordinal: u32) -> bool {
        pod.claims.iter().any(|claim| names::claim_parts(self.set, claim) == Some((template.name, ordinal)))
    }

    /// Finds a template that was added after the pod was created.
    pub(super) fn lacking_in(&self, pod: &Pod, ordinal: u32) -> Option<&'a str> {
        self.templates
            .iter()
            .find(|template| !self.is_mounted(template, pod, ordinal))
            .map(|found| found.name)
    }
}
