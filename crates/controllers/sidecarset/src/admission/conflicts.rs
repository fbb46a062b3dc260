//! What a set may not have in common with others that could reach the same pod.

use refit_api::sidecarset::{Content, PatchPolicy, SidecarSet, marks};
use refit_api::{Findings, Selector};

use crate::index::SetIndex;
use crate::namespace::required_labels;

pub(crate) fn check(name: &str, set: &SidecarSet, index: &SetIndex, findings: &mut Findings) {
    if let Some(base) = &set.canary_of {
        let path = format!("metadata.annotations[{}]", marks::BASE);
        match index.get(base) {
            None => findings.error(&path, format_args!("there is no SidecarSet {base:?}")),
            Some(it) if it.spec.canary_of.is_some() => {
                findings.error(&path, format_args!("{base} is a canary itself"))
            }
            Some(_) => {}
        }
    }
    for other in index.all().filter(|other| other.name() != name) {
        let is_its_base = other.spec.canary_of.as_deref() == Some(name);
        if is_its_base && set.canary_of.is_some() {
            let message = format!("{} is a canary of this set, which cannot be one too", other.name());
            findings.error(format_args!("metadata.annotations[{}]", marks::CANARY), message);
        }
        // A canary displaces its base, so the two never meet in a pod.
        if !is_its_base && set.canary_of.as_deref() != Some(other.name()) && may_share_a_pod(set, &other.spec)
        {
            for (path, clash) in clashes(&set.content, &other.spec.content) {
                findings.error(
                    path,
                    format_args!("SidecarSet {} may select the same pods, and {clash}", other.name()),
                );
            }
        }
    }
}

/// Returns what the two contents cannot both have, each with its path in `own`.
fn clashes(own: &Content, other: &Content) -> Vec<(String, String)> {
    let mut clashes = Vec::new();
    for (path, sidecar) in own.with_paths() {
        let slots = sidecar.slots();
        let mut their_sidecars = other.sidecars();
        if let Some(theirs) = their_sidecars
            .find(|it| it.name == sidecar.name || it.slots().iter().any(|it| slots.contains(it)))
        {
            clashes.push((format!("{path}.name"), format!("has the container {}", theirs.name)));
        }
    }
    for (at, (name, volume)) in own.volumes.iter().enumerate() {
        if other.volumes.iter().any(|(theirs, content)| theirs == name && content != volume) {
            clashes.push((format!("spec.volumes[{at}]"), format!("has another volume called {name}")));
        }
    }
    for (at, patch) in own.annotations.iter().enumerate() {
        for theirs in &other.annotations {
            let policies = [patch.policy, theirs.policy];
            if policies.contains(&PatchPolicy::Overwrite) && !policies.contains(&PatchPolicy::Retain) {
                let shared = patch.values.keys().filter(|key| theirs.values.contains_key(*key));
                let path = |key| format!("spec.patchPodMetadata[{at}].annotations[{key}]");
                clashes.extend(shared.map(|key| (path(key), "writes this annotation too".into())));
            }
        }
    }
    clashes
}

/// Returns whether some pod could be selected by both sets.
pub(super) fn may_share_a_pod(one: &SidecarSet, other: &SidecarSet) -> bool {
    may_overlap(&one.namespace_selector, &other.namespace_selector)
        && may_overlap(&one.selector, &other.selector)
}

/// Whether some set of labels satisfies both selectors.
pub(crate) fn may_overlap(one: &Selector, other: &Selector) -> bool {
    let terms = || one.match_expressions.iter().chain(&other.match_expressions);
    let required = || required_labels(one).chain(required_labels(other));
    let has_term =
        |key: &str, operator: &str| terms().any(|term| term.key == key && term.operator == operator);
    let is_allowed = |key: &str, value: &String| {
        required().all(|(required, values)| required != key || values.contains(value))
            && !terms().any(|term| term.key == key && term.operator == "NotIn" && term.values.contains(value))
    };
    required()
        .all(|(key, values)| !has_term(key, "DoesNotExist") && values.iter().any(|it| is_allowed(key, it)))
        && terms().all(|term| term.operator != "Exists" || !has_term(&term.key, "DoesNotExist"))
}
