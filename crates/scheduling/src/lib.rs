//! Decides which nodes a pod may run on, by names, selectors, affinity, taints and size. Which resources are free is
//! left to the scheduler.
//!
//! Parse a [`Placement`] once, then check any number of nodes without allocating.

mod demand;
mod term;
#[cfg(test)]
mod tests;
mod toleration;

use std::collections::BTreeMap;

pub use demand::Demand;
use refit_cache::{Node, Taint};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
pub use term::{PreferredTerm, Term};
pub use toleration::{Effect, Toleration};

/// What a pod spec says about nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    /// A node must match one of these terms. `None` allows every node, and an empty list allows none.
    required: Option<Vec<Term>>,
    tolerations: Vec<Toleration>,
}

/// Whether a pod may run on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// A new pod may be scheduled here.
    Eligible,
    /// A `NoSchedule` taint keeps new pods away, but a pod that is already here may stay.
    KeepsExisting,
    /// The node does not match, or a `NoExecute` taint drives the pod out.
    Unfit,
}

impl Placement {
    /// Reads the `spec` of a pod or template. The error names the field that has the wrong type.
    pub fn parse(pod_spec: &Value) -> Result<Self, String> {
        Ok(Placement {
            node_name: field(pod_spec, "nodeName")?,
            node_selector: field(pod_spec, "nodeSelector")?,
            required: field::<Option<Alternatives>>(
                pod_spec,
                "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            )?
            .map(|required| required.node_selector_terms),
            tolerations: field(pod_spec, "tolerations")?,
        })
    }

    /// Adds tolerations to the pod's own.
    pub fn tolerating(mut self, more: impl IntoIterator<Item = Toleration>) -> Self {
        self.tolerations.extend(more);
        self
    }

    /// Whether the node's name and labels satisfy `nodeName`, `nodeSelector` and the required affinity.
    pub fn matches(&self, node: &Node) -> bool {
        (self.node_name.is_empty() || self.node_name == node.meta.name)
            && self.node_selector.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// The node's taints of this effect that no toleration covers.
    pub fn untolerated<'a>(&'a self, node: &'a Node, effect: Effect) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(move |taint| &*taint.effect == effect.as_str() && !self.tolerates(taint))
    }

    /// Whether a toleration covers the taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    /// Checks the node against the selectors and the taints.
    pub fn fit(&self, node: &Node) -> Fit {
        let is_repelled = |effect| self.untolerated(node, effect).next().is_some();
        if !self.matches(node) || is_repelled(Effect::NoExecute) {
            Fit::Unfit
        } else if is_repelled(Effect::NoSchedule) {
            Fit::KeepsExisting
        } else {
            Fit::Eligible
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Alternatives {
    #[serde(default, deserialize_with = "or_default")]
    node_selector_terms: Vec<Term>,
}

fn field<'a, T: Default + Deserialize<'a>>(spec: &'a Value, path: &str) -> Result<T, String> {
    or_default(path.split('.').fold(spec, |value, key| &value[key]))
        .map_err(|error| format!("{path}: {error}"))
}

/// Templates are stored as written, and Kubernetes reads a null in them as unset.
fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
