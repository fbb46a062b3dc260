//! Sets of pods, and their translation into selectors and CEL.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use refit_api::{Findings, Requirement, Selector};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Kinds that are the controllers of their pods, by group.
const DIRECT_OWNERS: [(&str, &[&str]); 4] = [
    ("", &["ReplicationController"]),
    ("apps", &["ReplicaSet", "StatefulSet", "DaemonSet"]),
    ("apps.kruise.io", &["CloneSet", "StatefulSet", "DaemonSet"]),
    ("batch", &["Job"]),
];

/// Whether this kind is known to have nothing between itself and its pods.
pub fn owns_pods_directly(api_version: &str, kind: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    DIRECT_OWNERS.iter().any(|(known, kinds)| *known == group && kinds.contains(&kind))
}

/// Pods that must reach a hook. Others may reach it too. The default is all pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Cover {
    #[serde(rename = "ns", skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(rename = "nsLabels", skip_serializing_if = "Vec::is_empty")]
    namespace_labels: Vec<Term>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    labels: Vec<Term>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Owner>,
}

/// A label's key, an operator, and its values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Term(String, String, Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Owner {
    kind: String,
    name: String,
    prefix: bool,
}

impl Cover {
    pub fn namespace(name: &str) -> Self {
        Self { namespace: Some(name.to_owned()), ..Self::default() }
    }

    pub fn namespaces(selector: Selector) -> Self {
        Self { namespace_labels: terms(selector), ..Self::default() }
    }

    #[must_use]
    pub fn labelled(self, selector: Selector) -> Self {
        Self { labels: terms(selector), ..self }
    }

    #[must_use]
    pub fn controlled_by(self, kind: &str, name: &str) -> Self {
        Self { owner: Some(Owner { kind: kind.into(), name: name.into(), prefix: false }), ..self }
    }

    #[must_use]
    pub(crate) fn controlled_by_prefix(self, kind: &str, prefix: &str) -> Self {
        Self { owner: Some(Owner { kind: kind.into(), name: prefix.into(), prefix: true }), ..self }
    }

    /// Narrows to a workload's pods, as far as its kind tells what owns them.
    #[must_use]
    pub fn of_workload(self, api_version: &str, kind: &str, name: &str) -> Self {
        // A ReplicaSet's name has room for this much of its Deployment's.
        const LONGEST_PREFIX: usize = 242;
        if kind == "Deployment" && api_version.starts_with("apps/") {
            let kept = &name[..name.floor_char_boundary(LONGEST_PREFIX)];
            self.controlled_by_prefix("ReplicaSet", &format!("{kept}-"))
        } else if owns_pods_directly(api_version, kind) {
            self.controlled_by(kind, name)
        } else {
            self
        }
    }

    pub(super) fn namespace_name(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(super) fn namespace_selector(&self) -> Selector {
        let requirement = |Term(key, operator, values)| Requirement { key, operator, values };
        let match_expressions = self.namespace_labels.iter().cloned().map(requirement).collect();
        Selector { match_expressions, ..Selector::default() }
    }

    pub(super) fn whole_namespaces(&self) -> Self {
        Self { labels: Vec::new(), owner: None, ..self.clone() }
    }

    pub(super) fn picks_pods(&self) -> bool {
        !self.labels.is_empty() || self.owner.is_some()
    }

    /// About the length of its JSON.
    pub(super) fn bytes(&self) -> usize {
        let term = |Term(key, operator, values): &Term| {
            key.len() + operator.len() + 24 + values.iter().map(|value| value.len() + 3).sum::<usize>()
        };
        self.namespace.as_ref().map_or(0, |name| name.len() + 10)
            + self.namespace_labels.iter().chain(&self.labels).map(term).sum::<usize>()
            + self.owner.as_ref().map_or(0, |owner| owner.kind.len() + owner.name.len() + 46)
    }

    /// What a pod must pass, as rows that [`expression`] reads.
    fn tests(&self) -> Vec<[String; 3]> {
        let namespace = self.namespace.iter().map(|name| ["namespace".into(), name.clone(), String::new()]);
        let labels = self.labels.iter().map(|Term(key, operator, values)| {
            let test = if matches!(operator.as_str(), "In" | "Exists") { "with" } else { "without" };
            let values = if values.is_empty() { String::new() } else { format!(",{},", values.join(",")) };
            [test.into(), key.clone(), values]
        });
        let owner = self.owner.iter().map(|Owner { kind, name, prefix }| {
            [if *prefix { "ownerPrefix" } else { "owner" }.into(), kind.clone(), name.clone()]
        });
        namespace.chain(labels).chain(owner).collect()
    }
}

/// CEL that holds for the covered pods, if it would exclude any. `pod` is the variable to look at.
///
/// The covers are data in a fixed program, since the time to compile grows with the square of the operators.
pub(super) fn expression(covers: &[&Cover], pod: &str) -> Option<String> {
    // Whole namespaces can number hundreds, so they are looked up instead of tried row by row.
    let whole: BTreeSet<_> =
        covers.iter().filter(|cover| !cover.picks_pods()).filter_map(|it| it.namespace.as_ref()).collect();
    let others = covers.iter().filter(|cover| cover.namespace.as_ref().is_none_or(|it| !whole.contains(it)));
    let rows: Vec<_> = others.map(|cover| cover.tests()).collect();
    if rows.is_empty() || rows.iter().any(Vec::is_empty) {
        return None;
    }
    let is_whole =
        if whole.is_empty() { String::new() } else { format!("request.namespace in {} || ", json!(whole)) };
    let (labels, owners) = (format!("{pod}.metadata.labels"), format!("{pod}.metadata.ownerReferences"));
    let is_named = "(t[0] == 'owner' ? o.name == t[2] : o.name.startsWith(t[2]))";
    let has_owner = format!("has({owners}) && {owners}.exists(o, o.kind == t[1] && {is_named})");
    let has_value = format!("(t[2] == '' || t[2].contains(',' + {labels}[t[1]] + ','))");
    Some(format!(
        "{is_whole}{}.exists(c, c.all(t, t[0] == 'namespace' ? request.namespace == t[1] : \
         t[0].startsWith('owner') ? {has_owner} : \
         (has({labels}) && t[1] in {labels} && {has_value}) == (t[0] == 'with')))",
        json!(rows)
    ))
}

/// A malformed selector gives none: the API server would refuse the whole configuration for it.
fn terms(selector: Selector) -> Vec<Term> {
    let mut findings = Findings::default();
    selector.validate("", &mut findings);
    if !findings.errors.is_empty() {
        return Vec::new();
    }
    let labels = selector.match_labels.into_iter().map(|(key, value)| Term(key, "In".into(), vec![value]));
    let expressions = selector.match_expressions.into_iter().map(|it| Term(it.key, it.operator, it.values));
    labels.chain(expressions).collect()
}

pub(super) fn common_namespaces(covers: &[&Cover]) -> Vec<LabelSelectorRequirement> {
    hull(covers.iter().map(|cover| {
        let name =
            cover.namespace.iter().map(|name| Term(NAMESPACE_NAME.into(), "In".into(), vec![name.clone()]));
        name.chain(cover.namespace_labels.iter().cloned()).collect()
    }))
}

pub(super) fn common_labels(covers: &[&Cover]) -> Vec<LabelSelectorRequirement> {
    hull(covers.iter().map(|cover| cover.labels.clone()))
}

/// One selector that matches whatever any of `selectors` does: the keys that all of them require.
fn hull(selectors: impl Iterator<Item = Vec<Term>>) -> Vec<LabelSelectorRequirement> {
    // By key, the allowed values; `None` allows any.
    type Required = BTreeMap<String, Option<BTreeSet<String>>>;
    let required = |terms: Vec<Term>| -> Required {
        let of = |Term(key, operator, values)| match operator.as_str() {
            "In" => Some((key, Some(values.into_iter().collect()))),
            "Exists" => Some((key, None)),
            _ => None,
        };
        terms.into_iter().filter_map(of).collect()
    };
    let either = |all: Required, mut next: Required| -> Required {
        let widen = |(key, values): (String, Option<BTreeSet<String>>)| {
            let values = values.zip(next.remove(&key)?).map(|(mut values, more)| {
                values.extend(more);
                values
            });
            Some((key, values))
        };
        all.into_iter().filter_map(widen).collect()
    };
    let requirement = |(key, values): (String, Option<BTreeSet<String>>)| LabelSelectorRequirement {
        key,
        operator: if values.is_some() { "In" } else { "Exists" }.into(),
        values: values.map(Vec::from_iter),
    };
    selectors.map(required).reduce(either).unwrap_or_default().into_iter().map(requirement).collect()
}
