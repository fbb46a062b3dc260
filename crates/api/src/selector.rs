//! Label selectors.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Findings;

/// Picks objects by their labels. Every part must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements on labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Selector {
    /// Whether an object matches, given a lookup of its labels. An empty selector matches everything.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(label(&requirement.key)))
    }

    /// Returns whether the selector has no requirement, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Reports malformed parts of the selector at `path`. An empty selector is not malformed.
    pub fn validate(&self, path: &str, findings: &mut Findings) {
        for (key, value) in &self.match_labels {
            findings.label_key(format_args!("{path}.matchLabels"), key);
            findings.label_value(format_args!("{path}.matchLabels"), value);
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            requirement.validate(&format!("{path}.matchExpressions[{index}]"), findings);
        }
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Selector {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let match_labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl Requirement {
    /// Malformed text ends up in the key or in a value, where validation finds it.
    fn parse(term: &str) -> Self {
        let forms = [("!=", "NotIn"), ("==", "In"), ("=", "In"), (" notin ", "NotIn"), (" in ", "In")];
        let found = forms.iter().find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator)));
        let (key, operator, values) = match (found, term.strip_prefix('!')) {
            (Some(((key, values), operator)), _) => {
                let values = values.trim().trim_start_matches('(').trim_end_matches(')');
                (key, operator, values.split(',').map(|value| value.trim().to_owned()).collect())
            }
            (None, Some(key)) => (key, "DoesNotExist", Vec::new()),
            (None, None) => (term, "Exists", Vec::new()),
        };
        Self { key: key.trim().into(), operator: operator.into(), values }
    }

    fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator.as_str() {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }

    fn validate(&self, path: &str, findings: &mut Findings) {
        findings.label_key(format_args!("{path}.key"), &self.key);
        let values = format!("{path}.values");
        match (self.operator.as_str(), self.values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
            ("In" | "NotIn", true) => findings.error(&values, "must not be empty for In and NotIn"),
            ("Exists" | "DoesNotExist", false) => {
                findings.error(&values, "must be empty for Exists and DoesNotExist")
            }
            (other, _) => findings.error(
                format_args!("{path}.operator"),
                format_args!("{other:?} is not one of In, NotIn, Exists, DoesNotExist"),
            ),
        }
        for value in &self.values {
            findings.label_value(&values, value);
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut values: Vec<_> = self.values.iter().map(String::as_str).collect();
        values.sort_unstable();
        match self.operator.as_str() {
            "Exists" => f.write_str(&self.key),
            "DoesNotExist" => write!(f, "!{}", self.key),
            operator => write!(f, "{} {} ({})", self.key, operator.to_lowercase(), values.join(",")),
        }
    }
}

/// The form that `kubectl -l` and the scale subresource use, sorted by key.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| (key, format!("{key}={value}")));
        let expressions = self.match_expressions.iter().map(|term| (&term.key, term.to_string()));
        let mut terms: Vec<_> = labels.chain(expressions).collect();
        terms.sort_by_key(|(key, _)| *key);
        f.write_str(&terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>().join(","))
    }
}

/// Reads the form that [`fmt::Display`] writes, and `==` and `!=` too.
impl std::str::FromStr for Selector {
    type Err = crate::FieldError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = (is_in_list || c == '(') && c != ')';
            c == ',' && !is_in_list
        });
        let match_expressions =
            terms.map(str::trim).filter(|term| !term.is_empty()).map(Requirement::parse).collect();
        let (selector, mut findings) = (Self { match_expressions, ..Self::default() }, Findings::default());
        selector.validate("selector", &mut findings);
        findings.errors.into_iter().next().map_or(Ok(selector), Err)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selector() -> Selector {
        let wire = json!({"matchLabels": {"b": "1"}, "matchExpressions": [
            {"key": "d", "operator": "NotIn", "values": ["y", "x"]},
            {"key": "a", "operator": "Exists"},
            {"key": "c", "operator": "DoesNotExist"},
            {"key": "e", "operator": "In", "values": ["z"]},
        ]});
        serde_json::from_value(wire).unwrap()
    }

    #[test]
    fn every_part_must_hold() {
        let matching = BTreeMap::from([("a", ""), ("b", "1"), ("e", "z")]);
        assert!(selector().matches(|key| matching.get(key).copied()));
        for (changed, value) in
            [("a", None), ("b", Some("2")), ("c", Some("")), ("d", Some("x")), ("e", None)]
        {
            assert!(!selector().matches(|key| if key == changed {
                value
            } else {
                matching.get(key).copied()
            }));
        }
    }

    #[test]
    fn the_string_form_is_sorted_by_key() {
        assert_eq!(selector().to_string(), "a,b=1,!c,d notin (x,y),e in (z)");
    }

    #[test]
    fn the_string_form_reads_back() {
        let read = |text: &str| text.parse::<Selector>().map(|selector| selector.to_string());
        assert_eq!(read("a,b=1,!c,d notin (x, y),e!=z").unwrap(), "a,b in (1),!c,d notin (x,y),e notin (z)");
        assert!(read("a b").is_err());
    }

    #[test]
    fn faults_are_reported_at_their_paths() {
        let mut selector = selector();
        selector.match_expressions[0].values.clear();
        selector.match_expressions[1].operator = "Is".into();
        let mut findings = Findings::default();
        selector.validate("s", &mut findings);
        let paths: Vec<_> = findings.errors.iter().map(|error| &error.path).collect();
        assert_eq!(paths, ["s.matchExpressions[0].values", "s.matchExpressions[1].operator"]);
    }
}
