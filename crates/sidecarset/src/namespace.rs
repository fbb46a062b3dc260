//! Namespaces, which sets select by their labels.

use refit_api::Selector;
use refit_api::sidecarset::NAMESPACE_NAME;
use refit_cache::{Meta, Resource, View, WireMeta};

#[derive(Debug, PartialEq)]
pub(crate) struct Namespace {
    pub(crate) meta: Meta,
}

impl Namespace {
    /// With its name among them, which servers before 1.21 do not add.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let others = self.meta.labels.iter().filter(|(key, _)| *key != NAMESPACE_NAME);
        others.chain([(NAMESPACE_NAME, self.meta.name.as_str())])
    }

    pub(crate) fn matches(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.labels().find(|(name, _)| *name == key).map(|(_, value)| value))
    }
}

/// The only namespaces that the selector can match, if it names them.
pub(crate) fn named_by(selector: &Selector) -> Option<&[String]> {
    required_labels(selector).find(|(key, _)| *key == NAMESPACE_NAME).map(|(_, names)| names)
}

/// The keys that an object must have to match, each with the values that will do.
pub(crate) fn required_labels(selector: &Selector) -> impl Iterator<Item = (&str, &[String])> {
    let labels = selector.match_labels.iter().map(|(key, value)| (&**key, std::slice::from_ref(value)));
    let lists = selector.match_expressions.iter().filter(|term| term.operator == "In");
    labels.chain(lists.map(|term| (&*term.key, &*term.values)))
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
