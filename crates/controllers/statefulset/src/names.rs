//! The names that tie pods and claims to a set: `<set>-<ordinal>` and `<template>-<set>-<ordinal>`.

use serde_json::Value;

pub(crate) fn pod_name(set: &str, ordinal: u32) -> String {
    format!("{set}-{ordinal}")
}

pub(crate) fn template_name(claim_template: &Value) -> &str {
    claim_template["metadata"]["name"].as_str().unwrap_or_default()
}

/// Splits a name into its stem and its ordinal. An ordinal has no leading zeros, so `web-01` gives `None`.
pub(crate) fn split_ordinal(name: &str) -> Option<(&str, u32)> {
    let (stem, digits) = name.rsplit_once('-')?;
    let is_plain = digits == "0" || digits.starts_with(|first: char| matches!(first, '1'..='9'));
    Some((stem, digits.parse().ok().filter(|_| is_plain)?))
}

pub(crate) fn pod_ordinal(set: &str, pod: &str) -> Option<u32> {
    split_ordinal(pod).filter(|(stem, _)| *stem == set).map(|(_, ordinal)| ordinal)
}

/// Splits a claim's name into the name of its template and its ordinal.
pub(crate) fn claim_parts<'a>(set: &str, claim: &'a str) -> Option<(&'a str, u32)> {
    let (stem, ordinal) = split_ordinal(claim)?;
    Some((stem.strip_suffix(set)?.strip_suffix('-')?, ordinal))
}

/// Every name that the set of this claim could have.
pub(crate) fn possible_sets(claim: &str) -> impl Iterator<Item = &str> {
    let stem = split_ordinal(claim).map_or("", |(stem, _)| stem);
    stem.match_indices('-').map(|(at, _)| &stem[at + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinal_has_one_spelling() {
        assert_eq!(["web-0", "web-10"].map(|pod| pod_ordinal("web", pod)), [Some(0), Some(10)]);
        for pod in ["web-01", "web-+1", "web-", "web-a-1", "web--1", "web-99999999999", "web"] {
            assert_eq!(pod_ordinal("web", pod), None, "{pod}");
        }
    }

    #[test]
    fn dashes_make_a_claims_name_ambiguous() {
        assert_eq!(possible_sets("a-b-c-2").collect::<Vec<_>>(), ["b-c", "c"]);
        assert_eq!(claim_parts("c", "a-b-c-2"), Some(("a-b", 2)));
        assert_eq!(claim_parts("c", "abc-2"), None);
    }
}
