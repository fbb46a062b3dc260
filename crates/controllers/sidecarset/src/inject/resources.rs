//! Sizes a sidecar by the pod's own containers.

use std::collections::BTreeSet;

use refit_api::json::items;
use refit_api::sidecarset::ResourcesPolicy;
use refit_api::{Findings, Quantity};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::expression::evaluate;

const ONE: i128 = 1_000_000_000;

/// A section such as `limits`, a resource, and its amount.
type ResourceAmount = (&'static str, &'static str, Quantity);

pub(super) fn size(
    pod: &Value,
    policy: &ResourcesPolicy,
    injected: &BTreeSet<String>,
) -> Result<Vec<ResourceAmount>, String> {
    let pattern = regex(&policy.target_containers_name_regex)?;
    let native = items(&pod["spec"]["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    let is_target = |container: &&Value| {
        container["name"].as_str().is_some_and(|name| pattern.is_match(name) && !injected.contains(name))
    };
    let targets: Vec<_> = items(&pod["spec"]["containers"]).iter().chain(native).filter(is_target).collect();
    if targets.is_empty() {
        return Err(format!("no container's name matches {:?}", pattern.as_str()));
    }
    let combine =
        if policy.target_containers_mode == "max" { Quantity::max } else { Quantity::saturating_add };
    let mut sizes = Vec::new();
    for (section, resource, text) in expressions(policy) {
        let unset = (section == "requests").then(Quantity::default);
        let mut amounts =
            targets.iter().map(|it| Quantity::from_json(&it["resources"][section][resource]).or(unset));
        // One target without a limit makes the total unlimited.
        let Some(total) = amounts.try_fold(Quantity::default(), |total, it| Some(combine(total, it?))) else {
            continue;
        };
        let amount = evaluate(text, resource, total).map_err(|why| format!("{section}.{resource}: {why}"))?;
        if amount < Quantity::default() {
            return Err(format!("{section}.{resource} comes to {amount}"));
        }
        sizes.push((section, resource, if resource == "memory" { in_whole_bytes(amount) } else { amount }));
    }
    Ok(sizes)
}

/// Reports the faults in a policy that would make it fail for any pod.
pub(crate) fn check(path: &str, policy: &ResourcesPolicy, findings: &mut Findings) {
    if let Err(why) = regex(&policy.target_containers_name_regex) {
        findings.error(format_args!("{path}.targetContainersNameRegex"), why);
    }
    for (section, resource, text) in expressions(policy) {
        if let Err(why) = evaluate(text, resource, Quantity::from_billionths(ONE)) {
            findings.error(format_args!("{path}.resourcesExpr.{section}.{resource}"), why);
        }
    }
}

pub(crate) fn regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).size_limit(1 << 20).build().map_err(|error| {
        // The lines before the last only draw the pattern.
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        format!("{pattern:?} is not a regular expression: {cause}")
    })
}

fn expressions(policy: &ResourcesPolicy) -> impl Iterator<Item = (&'static str, &'static str, &str)> {
    let sections = [("limits", &policy.resources_expr.limits), ("requests", &policy.resources_expr.requests)];
    let all =
        sections.into_iter().flat_map(|(name, it)| [(name, "cpu", &*it.cpu), (name, "memory", &*it.memory)]);
    all.filter(|(_, _, text)| !text.is_empty())
}

/// Rounds an amount up, because the API server warns of fractions of a byte.
fn in_whole_bytes(amount: Quantity) -> Quantity {
    Quantity::from_billionths(amount.billionths().saturating_add(ONE - 1) / ONE * ONE)
}
