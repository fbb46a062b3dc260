//! Sets of pods, and their translation into selectors and CEL.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use refit_api::{Findings, POD_OWNERS, Requirement, Selector, names};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The groups and names of Kubernetes' own kinds that are the controllers of their pods.
const NATIVE_POD_OWNERS: &[(&str, &str)] = &[
    ("", "ReplicationController"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
];

/// Returns whether objects of this kind are known to be the controllers of their pods, with no object in between.
pub fn owns_pods_directly(api_version: &str, kind: &str) -> bool {
    NATIVE_POD_OWNERS.iter().chain(POD_OWNERS).any(|known| *known == (names::group_of(api_version), kind))
}

/// A set of pods that must reach a hook. Other pods may reach the hook too. The default is all pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Cover {
    #[serde(rename = "ns", skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(rename = "nsLabels", skip_serializing_if = "Vec::is_empty")]
    namespace_labels: Vec<LabelRequirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    labels: Vec<LabelRequirement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<OwnerPattern>,
}

/// A label's key, an operator, and its values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct LabelRequirement(String, String, Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct OwnerPattern {
    kind: String,
    name: String,
    prefix: bool,
}

impl Cover {
    /// Covers all pods of one namespace.
    pub fn namespace(name: &str) -> Self {
        Self { namespace: Some(name.to_owned()), ..Self::default() }
    }

    /// Covers all pods of the namespaces whose labels match.
    pub fn namespaces(selector: Selector) -> Self {
        Self { namespace_labels: requirements(selector), ..Self::default() }
    }

    /// Narrows the cover to the pods whose labels match.
    #[must_use]
    pub fn labelled(self, selector: Selector) -> Self {
        Self { labels: requirements(selector), ..self }
    }

    /// Narrows the cover to the pods that have this owner.
    #[must_use]
    pub fn controlled_by(self, kind: &str, name: &str) -> Self {
        Self { owner: Some(OwnerPattern { kind: kind.into(), name: name.into(), prefix: false }), ..self }
    }

    #[must_use]
    pub(crate) fn controlled_by_prefix(self, kind: &str, prefix: &str) -> Self {
        Self { owner: Some(OwnerPattern { kind: kind.into(), name: prefix.into(), prefix: true }), ..self }
    }

    /// Narrows the cover to a workload's pods, as far as the workload's kind tells what owns them.
    #[must_use]
    pub fn of_workload(self, api_version: &str, kind: &str, name: &str) -> Self {
        // A ReplicaSet's name begins with at most this many bytes of its Deployment's name.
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
        let requirement = |LabelRequirement(key, operator, values)| Requirement { key, operator, values };
        let match_expressions = self.namespace_labels.iter().cloned().map(requirement).collect();
        Selector { match_expressions, ..Selector::default() }
    }

    pub(super) fn whole_namespaces(&self) -> Self {
        Self { labels: Vec::new(), owner: None, ..self.clone() }
    }

    pub(super) fn picks_pods(&self) -> bool {
        !self.labels.is_empty() || self.owner.is_some()
    }

    /// Estimates the length of the cover's JSON.
    pub(super) fn bytes(&self) -> usize {
        let term = |LabelRequirement(key, operator, values): &LabelRequirement| {
            key.len() + operator.len() + 24 + values.iter().map(|value| value.len() + 3).sum::<usize>()
        };
        self.namespace.as_ref().map_or(0, |name| name.len() + 10)
            + self.namespace_labels.iter().chain(&self.labels).map(term).sum::<usize>()
            + self.owner.as_ref().map_or(0, |owner| owner.kind.len() + owner.name.len() + 46)
    }

    /// Returns the tests that a pod must meet, as rows that [`expression`] reads.
    fn tests(&self) -> Vec<[String; 3]> {
        let namespace = self.namespace.iter().map(|name| ["namespace".into(), name.clone(), String::new()]);
        let labels = self.labels.iter().map(|LabelRequirement(key, operator, values)| {
            let test = if matches!(operator.as_str(), "In" | "Exists") { "with" } else { "without" };
            let values = if values.is_empty() { String::new() } else { format!(",{},", values.join(",")) };
            [test.into(), key.clone(), values]
        });
        let owner = self.owner.iter().map(|OwnerPattern { kind, name, prefix }| {
            [if *prefix { "ownerPrefix" } else { "owner" }.into(), kind.clone(), name.clone()]
        });
        namespace.chain(labels).chain(owner).collect()
    }
}

/// Returns CEL that holds for the covered pods, or `None` if it would exclude no pod. `pod` is the variable to look at.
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

/// A malformed selector gives no requirements, because the API server would refuse the whole configuration for it.
fn requirements(selector: Selector) -> Vec<LabelRequirement> {
    let mut findings = Findings::default();
    selector.validate("", &mut findings);
    if !findings.errors.is_empty() {
        return Vec::new();
    }
    let labels =
        selector.match_labels.into_iter().map(|(key, value)| LabelRequirement(key, "In".into(), vec![value]));
    let expressions =
        selector.match_expressions.into_iter().map(|it| LabelRequirement(it.key, it.operator, it.values));
    labels.chain(expressions).collect()
}

pub(super) fn common_namespaces(covers: &[&Cover]) -> Vec<LabelSelectorRequirement> {
    common_selector(covers.iter().map(|cover| {
        let name = cover
            .namespace
            .iter()
            .map(|name| LabelRequirement(NAMESPACE_NAME.into(), "In".into(), vec![name.clone()]));
        name.chain(cover.namespace_labels.iter().cloned()).collect()
    }))
}

pub(super) fn common_labels(covers: &[&Cover]) -> Vec<LabelSelectorRequirement> {
    common_selector(covers.iter().map(|cover| cover.labels.clone()))
}

/// Returns one selector that matches whatever any of `selectors` matches. It keeps the keys that all of them require.
/// For example, `app=web,tier=front` and `app=api` give `app in (api,web)`.
fn common_selector(selectors: impl Iterator<Item = Vec<LabelRequirement>>) -> Vec<LabelSelectorRequirement> {
    // This maps each key to its allowed values, where `None` allows any value.
    type Required = BTreeMap<String, Option<BTreeSet<String>>>;
    let required = |requirements: Vec<LabelRequirement>| -> Required {
        let of = |LabelRequirement(key, operator, values)| match operator.as_str() {
            "In" => Some((key, Some(values.into_iter().collect()))),
            "Exists" => Some((key, None)),
            _ => None,
        };
        requirements.into_iter().filter_map(of).collect()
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
