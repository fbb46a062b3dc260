//! Turns the results of a pod's probes into one write of its conditions, labels and annotations.

use std::collections::{BTreeMap, BTreeSet};

use refit_api::podprobe::{MarkerPolicy, MarkerProbe, ProbeState, WATCHED_MARKS};
use refit_cache::Pod;
use refit_runtime::{Target, Write};
use serde_json::{Map, Value, json};

use super::assign::{ProbeAssignment, is_condition_taken};
use crate::snapshot::node_probes::{ProbeReport, ProbedPod};

/// The value that each key should have, where `None` removes the key.
type WantedEntries<'a> = BTreeMap<&'a str, Option<&'a str>>;

#[derive(Default)]
struct WantedMarks<'a> {
    labels: WantedEntries<'a>,
    annotations: WantedEntries<'a>,
    conditions: Vec<(&'a str, &'a ProbeReport)>,
    watched: BTreeSet<&'a str>,
}

/// The write for a pod whose daemon reports in `stored`. A probe without a result changes nothing.
pub(super) fn from_results(
    pod: &Pod,
    assignments: &[ProbeAssignment<'_>],
    stored: &ProbedPod,
) -> Option<Write> {
    let mut wanted = WantedMarks::default();
    let mut has_result = false;
    for (index, ProbeAssignment { probe, outcome, .. }) in assignments.iter().enumerate() {
        let Ok(assigned) = outcome else { continue };
        wanted.watch(probe);
        let Some(report @ ProbeReport { state: Some(state), .. }) = stored.report(&assigned.name) else {
            continue;
        };
        has_result = true;
        wanted.follow(probe, *state);
        let condition_type =
            probe.condition_type.as_deref().filter(|_| !is_condition_taken(assignments, index));
        wanted.conditions.extend(condition_type.map(|condition_type| (condition_type, report)));
    }
    wanted.write(pod).filter(|_| has_result)
}

/// The write for a pod on a virtual node, whose provider runs the probes and writes the conditions.
pub(super) fn from_conditions(pod: &Pod, assignments: &[ProbeAssignment<'_>]) -> Option<Write> {
    let mut wanted = WantedMarks::default();
    for ProbeAssignment { probe, .. } in assignments.iter().filter(|it| is_providers(it)) {
        wanted.watch(probe);
        let condition = probe.condition_type.as_deref().and_then(|kind| pod.watched_condition(kind));
        match condition.map(|condition| &*condition.status) {
            Some("True") => wanted.follow(probe, ProbeState::Succeeded),
            Some("False") => wanted.follow(probe, ProbeState::Failed),
            Some(_) => wanted.follow(probe, ProbeState::Unknown),
            None => {}
        }
    }
    wanted.write(pod)
}

/// A provider can report only through a condition.
pub(super) fn is_providers(assignment: &ProbeAssignment<'_>) -> bool {
    assignment.outcome.is_ok() && assignment.probe.condition_type.is_some()
}

impl<'a> WantedMarks<'a> {
    fn watch(&mut self, probe: &'a MarkerProbe) {
        let keys = probe.on_success.annotations.keys().chain(probe.on_failure.annotations.keys());
        self.watched.extend(keys.chain(&probe.condition_type).map(String::as_str));
    }

    /// Removes the keys of both policies, and then sets those of the state's policy.
    fn follow(&mut self, probe: &'a MarkerProbe, state: ProbeState) {
        let present = match state {
            ProbeState::Succeeded => Some(&probe.on_success),
            ProbeState::Failed => Some(&probe.on_failure),
            ProbeState::Unknown => None,
        };
        let removed = [&probe.on_success, &probe.on_failure].map(|policy| (policy, false));
        for (MarkerPolicy { labels, annotations }, is_set) in
            removed.into_iter().chain(present.map(|it| (it, true)))
        {
            let entry =
                |(key, value): (&'a String, &'a String)| (key.as_str(), is_set.then_some(value.as_str()));
            self.labels.extend(labels.iter().map(entry));
            self.annotations.extend(annotations.iter().map(entry));
        }
    }

    fn write(self, pod: &Pod) -> Option<Write> {
        let watched = Vec::from_iter(self.watched).join(" ");
        // Until the pod lists an annotation or a condition as watched, the cache cannot tell what the pod has.
        let is_known = pod.meta.annotations.get(WATCHED_MARKS).unwrap_or_default() == watched;
        let labels = changes(self.labels, |key, value| pod.meta.labels.get(key) == value);
        let mut annotations =
            changes(self.annotations, |key, value| is_known && pod.watched_annotation(key) == value);
        if !is_known {
            annotations.insert(WATCHED_MARKS.into(), json!((!watched.is_empty()).then_some(watched)));
        }
        let conditions =
            self.conditions.iter().filter_map(|(kind, report)| condition_change(pod, kind, report));
        let conditions: Vec<_> = conditions.collect();

        let mut patch = json!({});
        for (map, entries) in [("labels", labels), ("annotations", annotations)] {
            if !entries.is_empty() {
                patch["metadata"][map] = entries.into();
            }
        }
        if !conditions.is_empty() {
            patch["status"]["conditions"] = conditions.into();
        }
        (patch != json!({})).then(|| Write::patch_subresource(Target::any_state(pod), "status", patch))
    }
}

fn changes(wanted: WantedEntries<'_>, is_so: impl Fn(&str, Option<&str>) -> bool) -> Map<String, Value> {
    let changed = wanted.into_iter().filter(|(key, value)| !is_so(key, *value));
    changed.map(|(key, value)| (key.to_owned(), json!(value))).collect()
}

fn condition_change(pod: &Pod, kind: &str, report: &ProbeReport) -> Option<Value> {
    let status = if report.state == Some(ProbeState::Succeeded) { "True" } else { "False" };
    let present = pod.watched_condition(kind).filter(|present| &*present.status == status);
    if present.is_some_and(|present| present.message == report.message) {
        return None;
    }
    let mut condition = json!({
        "type": kind,
        "status": status,
        "reason": null,
        "message": (!report.message.is_empty()).then_some(&*report.message),
        "lastProbeTime": report.probed,
    });
    if present.is_none() {
        condition["lastTransitionTime"] = json!(report.changed);
    }
    Some(condition)
}
