//! Namespaces, of which only the labels and the node selector matter.

use refit_api::Selector;
use refit_api::sidecarset::NAMESPACE_NAME;

use crate::{Meta, Node, Resource, View, WireMeta};

/// Admission adds the selector in one of these annotations to each new pod: the first is Kubernetes' PodNodeSelector's,
/// and the second OpenShift's, which gives way to the first.
const NODE_SELECTORS: [&str; 2] =
    ["scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector"];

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

    /// Returns whether the namespace's node selector lets new pods run on the node.
    pub fn admits(&self, node: &Node) -> bool {
        let selector = NODE_SELECTORS.iter().find_map(|key| self.meta.annotations.get(key));
        let mut pairs = selector.unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
        pairs.all(|(key, value)| {
            node.meta.labels.get(key.trim()) == Some(value.trim_start_matches('=').trim())
        })
    }
}

impl View for Namespace {
    const RESOURCE: Resource =
        Resource { namespaced: false, ..Resource::built_in("", "Namespace", "namespaces") };

    fn decode(json: &str) -> serde_json::Result<Self> {
        let wire = WireMeta::of(json)?;
        let mut meta = wire.view();
        let selectors = wire.annotations().filter(|(key, _)| NODE_SELECTORS.contains(key));
        meta.annotations = meta.annotations.iter().chain(selectors).collect();
        Ok(Namespace { meta })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_needs_every_label_of_the_namespaces_selector() {
        let node = Node::decode(r#"{"metadata": {"labels": {"pool": "a", "worker": ""}}}"#).unwrap();
        let [kubernetes, openshift] = NODE_SELECTORS;
        for (annotations, is_admitted) in [
            (json!({}), true),
            (json!({openshift: ""}), true),
            (json!({openshift: "pool = a, worker="}), true),
            (json!({openshift: "pool=a,gpu="}), false),
            (json!({kubernetes: "pool=b"}), false),
            (json!({kubernetes: "", openshift: "pool=b"}), true),
        ] {
            let namespace = Namespace::decode(&json!({"metadata": {"annotations": annotations}}).to_string());
            assert_eq!(namespace.unwrap().admits(&node), is_admitted, "{annotations}");
        }
    }
}
