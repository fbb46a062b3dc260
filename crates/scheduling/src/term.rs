//! Node selector terms.

use refit_cache::Node;
use serde::Deserialize;

use crate::or_default;

/// Requirements on a node's labels and name, all of which must hold. An empty term matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<NodeRequirement>,
    #[serde(deserialize_with = "or_default")]
    match_fields: Vec<NodeRequirement>,
}

/// A term that a node need not match, and the weight that a matching node gets.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PreferredTerm {
    pub weight: i64,
    pub preference: Term,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeRequirement {
    key: String,
    operator: Operator,
    #[serde(deserialize_with = "or_default")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Term {
    /// Whether the term has no requirements.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    /// Whether the node meets all requirements.
    pub fn matches(&self, node: &Node) -> bool {
        let field = |key: &str| (key == "metadata.name").then_some(node.meta.name.as_str());
        !self.is_empty()
            && self.match_expressions.iter().all(|wanted| wanted.holds(node.meta.labels.get(&wanted.key)))
            && self.match_fields.iter().all(|wanted| wanted.holds(field(&wanted.key)))
    }
}

impl NodeRequirement {
    /// As for the scheduler, a malformed requirement holds for no node.
    fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let compared = |bound: &str| Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?));
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [_, ..]) => is_listed(),
            (Operator::NotIn, [_, ..]) => !is_listed(),
            (Operator::Exists, []) => value.is_some(),
            (Operator::DoesNotExist, []) => value.is_none(),
            (Operator::Gt, [bound]) => compared(bound).is_some_and(|order| order.is_gt()),
            (Operator::Lt, [bound]) => compared(bound).is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}
