//! Builds the model from either API version of the spec, and notes the faults that it finds.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::marks::{BASE, CANARY, CUSTOM_VERSION};
use super::{Content, NAMESPACE_NAME, Pin, PinTarget, SidecarSet, UpdateStrategy, wire};
use crate::wire::decode_spec;
use crate::workload::{DEFAULT_HISTORY_LIMIT, Faults, annotation};
use crate::{Amount, Findings, Selector, names};

const STRATEGY: &str = "spec.updateStrategy";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<SidecarSet> {
    let mut spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let content = Content::read(object, &mut spec, faults);
    check_names(object, &content, &mut faults.minor);
    if spec.selector.is_none() {
        faults.fatal.error("spec.selector", "is required");
    }
    let only_namespace = spec.namespace.filter(|name| !name.is_empty());
    if only_namespace.as_ref().is_some_and(|name| !names::is_dns_label(name)) {
        faults.fatal.error("spec.namespace", "must be the name of a namespace");
    }
    let namespace_selector = match only_namespace {
        Some(name) => [(NAMESPACE_NAME, name)].into_iter().collect(),
        None => read_selector("spec.namespaceSelector", spec.namespace_selector, &mut faults.fatal),
    };
    let labelled = object["metadata"]["labels"][CUSTOM_VERSION].as_str().map(str::to_owned);
    let custom_version = spec.custom_version.or(labelled).filter(|version| !version.is_empty());
    custom_version.iter().for_each(|version| faults.fatal.label_value("spec.customVersion", version));
    let update = read_update(spec.update_strategy, faults);
    let history_limit = faults.minor.count("spec.revisionHistoryLimit", spec.revision_history_limit);
    Some(SidecarSet {
        selector: read_selector("spec.selector", spec.selector, &mut faults.fatal),
        namespace_selector,
        content,
        is_injection_paused: spec.injection_strategy.paused,
        pin: spec.injection_strategy.revision.and_then(|pin| read_pin(pin, &update, &mut faults.minor)),
        canary_of: read_base(object, &update, &mut faults.minor),
        update,
        history_limit: history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT),
        custom_version,
    })
}

fn read_selector(path: &str, given: Option<Selector>, findings: &mut Findings) -> Selector {
    let Some(selector) = given else { return Selector::default() };
    selector.validate(path, findings);
    if selector.is_empty() {
        findings.error(path, "must not be empty");
    }
    selector
}

fn check_names(object: &Value, content: &Content, findings: &mut Findings) {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if name.len() > 63 || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-') {
        findings.error("metadata.name", "must be at most 63 letters, digits or '-'");
    }
    if content.sidecars().next().is_none() {
        findings.error("spec.containers", "either this or spec.initContainers needs an entry");
    }
    let mut taken = BTreeSet::new();
    for (path, sidecar) in content.with_paths().filter(|(_, sidecar)| !sidecar.name.is_empty()) {
        let names: BTreeSet<_> = sidecar.slots().into_iter().chain([sidecar.name.clone()]).collect();
        if let Some(name) = names.iter().find(|name| taken.contains(*name)) {
            findings.error(format_args!("{path}.name"), format_args!("another container is called {name:?}"));
        } else if let Some(name) = names.iter().find(|name| !names::is_dns_label(name)) {
            let rule = "at most 63 lower-case letters, digits or '-'";
            findings.error(format_args!("{path}.name"), format_args!("{name:?} must be {rule}"));
        }
        taken.extend(names);
    }
    for (at, _) in content.pull_secrets.iter().enumerate().filter(|(_, name)| name.is_empty()) {
        findings.error(format_args!("spec.imagePullSecrets[{at}].name"), "is required");
    }
}

fn read_update(given: wire::UpdateStrategy, faults: &mut Faults) -> UpdateStrategy {
    let types = [("RollingUpdate", true), ("NotUpdate", false)];
    let is_rolling =
        faults.fatal.choice(format_args!("{STRATEGY}.type"), given.kind.as_deref(), &types) != Some(false);
    // Injection must not stop for a fault in settings that are not in use.
    let findings = if is_rolling { &mut faults.fatal } else { &mut faults.minor };
    let partition = findings.amount(format_args!("{STRATEGY}.partition"), given.partition.as_ref());
    let max_unavailable =
        findings.amount(format_args!("{STRATEGY}.maxUnavailable"), given.max_unavailable.as_ref());
    let strategy = UpdateStrategy {
        is_rolling,
        is_paused: given.paused,
        selector: read_selector(&format!("{STRATEGY}.selector"), given.selector, findings),
        partition: partition.unwrap_or(Amount::Count(0)),
        max_unavailable: max_unavailable.unwrap_or(Amount::Count(1)),
        priority: given.priority_strategy.unwrap_or_default(),
        scatter: given.scatter_strategy,
    };
    if is_rolling {
        check_rolling(&strategy, &mut faults.minor);
    }
    strategy
}

fn check_rolling(strategy: &UpdateStrategy, findings: &mut Findings) {
    if !strategy.selector.is_empty() && strategy.partition != Amount::Count(0) {
        findings.error(
            format_args!("{STRATEGY}.partition"),
            "must be 0 while a selector picks the pods to upgrade",
        );
    }
    if strategy.max_unavailable.is_zero() {
        findings.warn(format_args!("{STRATEGY}.maxUnavailable"), "at 0, no ready pod is ever upgraded");
    }
    strategy.priority.validate(&format!("{STRATEGY}.priorityStrategy"), findings);
    let mut seen = HashSet::new();
    for (at, term) in strategy.scatter.iter().enumerate() {
        let path = format!("{STRATEGY}.scatterStrategy[{at}]");
        findings.label_key(format_args!("{path}.key"), &term.key);
        if !seen.insert(term) {
            findings.error(path, "repeats an earlier term");
        }
    }
}

fn read_pin(given: wire::Pin, update: &UpdateStrategy, findings: &mut Findings) -> Option<Pin> {
    const PATH: &str = "spec.injectionStrategy.revision";
    let policies = [("Always", false), ("Partial", true)];
    let is_partial =
        findings.choice(format_args!("{PATH}.policy"), given.policy.as_deref(), &policies) == Some(true);
    let named = given.revision_name.filter(|it| !it.is_empty()).map(PinTarget::Name);
    let target = named.or(given.custom_version.filter(|it| !it.is_empty()).map(PinTarget::CustomVersion));
    let upgrades_all = update.is_rolling && !update.is_paused && update.selector.is_empty();
    if target.is_none() {
        findings.error(PATH, "needs revisionName or customVersion");
    } else if !is_partial && upgrades_all && update.partition.is_zero() {
        findings
            .warn(PATH, "the rolling update takes each pod that gets this revision to the latest at once");
    }
    Some(Pin { target: target?, is_partial })
}

fn read_base(object: &Value, update: &UpdateStrategy, findings: &mut Findings) -> Option<String> {
    annotation(object, CANARY).filter(|value| *value == "true")?;
    let base =
        annotation(object, BASE).filter(|base| !base.is_empty() && object["metadata"]["name"] != *base);
    if base.is_none() {
        findings.error(format_args!("metadata.annotations[{BASE}]"), "a canary must name another set here");
    }
    if update.is_rolling {
        findings.error(format_args!("{STRATEGY}.type"), "must be NotUpdate for a canary");
    }
    base.map(str::to_owned)
}

pub(super) fn check_update(new: &SidecarSet, old: &SidecarSet, findings: &mut Findings) {
    for (path, sidecar) in new.content.with_paths() {
        match old.content.sidecars().find(|it| (&it.name, it.is_init) == (&sidecar.name, sidecar.is_init)) {
            None if !sidecar.is_init => findings.error(
                format_args!("{path}.name"),
                format_args!(
                    "container {} is not found in the stored set; add it in a new set",
                    sidecar.name
                ),
            ),
            Some(before) if before.empty_image.is_some() != sidecar.empty_image.is_some() => {
                findings.error(format_args!("{path}.upgradeStrategy.upgradeType"), "cannot be changed");
            }
            _ => {}
        }
    }
    if new.canary_of.as_ref().zip(old.canary_of.as_ref()).is_some_and(|(new, old)| new != old) {
        findings.error(format_args!("metadata.annotations[{BASE}]"), "cannot be changed");
    }
}
