//! The annotations that sets may put on pods, as listed in the ConfigMap `kruise-configuration`.

use anyhow::{Context, Result};
use refit_api::sidecarset::Content;
use refit_api::{Findings, Selector};
use refit_cache::Labels;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::inject::resources::regex;

pub(super) const CONFIG_MAP: &str = "kruise-configuration";
pub(crate) const KEY: &str = "SidecarSet_PatchPodMetadata_WhiteList";

#[derive(Deserialize)]
struct AnnotationAllowList {
    rules: Option<Vec<AllowListRule>>,
}

#[derive(Deserialize)]
struct AllowListRule {
    /// The sets that the rule applies to. A rule without a selector applies to all sets.
    selector: Option<Selector>,
    #[serde(rename = "allowedAnnotationKeyExprs")]
    patterns: Option<Vec<String>>,
}

/// `is_open` says whether a set to which no rule applies may write any key.
pub(crate) fn check(
    config_map: &Value,
    set: &Labels,
    content: &Content,
    is_open: bool,
    findings: &mut Findings,
) -> Result<()> {
    let patterns = patterns_for(set, config_map["data"][KEY].as_str().unwrap_or_default())
        .with_context(|| format!("cannot read {KEY} in the ConfigMap {CONFIG_MAP}"))?;
    let is_allowed =
        |key: &str| (patterns.is_empty() && is_open) || patterns.iter().any(|it| it.is_match(key));
    for (at, patch) in content.annotations.iter().enumerate() {
        for key in patch.values.keys().filter(|key| !is_allowed(key)) {
            findings.error(
                format_args!("spec.patchPodMetadata[{at}].annotations[{key}]"),
                format_args!("is not allowed by {KEY} in the ConfigMap {CONFIG_MAP}"),
            );
        }
    }
    Ok(())
}

fn patterns_for(set: &Labels, list: &str) -> Result<Vec<Regex>> {
    if list.trim().is_empty() {
        return Ok(Vec::new());
    }
    let rules = serde_json::from_str::<AnnotationAllowList>(list)?.rules.into_iter().flatten();
    let applying = rules.filter(|rule| rule.selector.as_ref().is_none_or(|selector| set.matches(selector)));
    let patterns = applying.flat_map(|rule| rule.patterns.unwrap_or_default());
    patterns.map(|pattern| regex(&pattern).map_err(anyhow::Error::msg)).collect()
}
