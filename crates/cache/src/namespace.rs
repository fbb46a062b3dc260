//! Namespaces, of which only the labels matter.

use refit_api::Selector;
use refit_api::sidecarset::NAMESPACE_NAME;

use crate::{Meta, Resource, View, WireMeta};

/// A namespace, of which only the metadata is kept.
#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub meta: Meta,
}

impl Namespace {
    /// Returns the labels, including the label for the namespace's name, which API servers before 1.21 do not add.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let others = self.meta.labels.iter().filter(|(key, _)| *key != NAMESPACE_NAME);
        others.chain([(NAMESPACE_NAME, self.meta.name.as_str())])
    }

    /// Returns whether the selector matches the namespace's labels.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.labels().find(|(name, _)| *name == key).map(|(_, value)| value))
    }
}

impl View for Namespace {
    const RESOURCE: Resource =
        Resource { namespaced: false, ..Resource::built_in("", "Namespace", "namespaces") };

    fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Namespace { meta: WireMeta::of(json)?.view() })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
