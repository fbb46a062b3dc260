//! Builds the status of the NodePodProbe, and tells how urgently it must be written.

use std::collections::HashMap;

use refit_api::podprobe::{NodePodProbe, NodePodProbeStatus, PodResults, ProbeProblem, ProbeResult};

use super::track::ProbeTrack;

/// All messages of the node take at most this much when they are stored. Each namespace has an equal share.
const MESSAGE_BYTES: usize = 384 * 1024;

#[derive(Debug, PartialEq)]
pub(super) enum StatusChange {
    None,
    Messages,
    States,
}

/// `track_of` is given a pod's UID and a probe's name.
pub(super) fn status(
    spec: &NodePodProbe,
    track_of: impl Fn(&str, &str) -> Option<ProbeTrack>,
) -> NodePodProbeStatus {
    let mut probes_by_namespace = HashMap::new();
    for pod in &spec.pod_probes {
        *probes_by_namespace.entry(&pod.namespace).or_insert(0) += pod.probes.len();
    }
    let mut status = NodePodProbeStatus::default();
    for pod in &spec.pod_probes {
        let share = MESSAGE_BYTES / probes_by_namespace.len() / probes_by_namespace[&pod.namespace].max(1);
        let (mut probe_states, mut problems) = (Vec::new(), Vec::new());
        for probe in &pod.probes {
            let Some(ProbeTrack { result, problem, .. }) = track_of(&pod.uid, &probe.name) else { continue };
            let share = if problem.is_some() { share / 2 } else { share };
            problems.extend(
                problem.map(|text| ProbeProblem { name: probe.name.clone(), message: cut(text, share) }),
            );
            if let Some(mut result) = result {
                result.message = cut(result.message, share);
                probe_states.push(result);
            }
        }
        if !probe_states.is_empty() || !problems.is_empty() {
            let (name, namespace, uid) = (pod.name.clone(), pod.namespace.clone(), pod.uid.clone());
            status.pod_probe_statuses.push(PodResults { name, namespace, uid, probe_states, problems });
        }
    }
    status
}

/// Cuts a text to what takes at most `limit` bytes in the API server's JSON.
fn cut(mut text: String, limit: usize) -> String {
    let mut stored = 0;
    let beyond = text.char_indices().find(|(_, c)| {
        stored += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
            _ => c.len_utf8(),
        };
        stored > limit
    });
    text.truncate(beyond.map_or(text.len(), |(at, _)| at));
    text
}

/// OpenKruise's CRD, which stays if the chart does not manage the CRDs, drops `problems`. They are therefore sent once,
/// and not again because `stored` lacks them.
pub(super) fn compare(
    wanted: &NodePodProbeStatus,
    stored: &NodePodProbeStatus,
    last_sent: &NodePodProbeStatus,
) -> StatusChange {
    let has_no_problems = stored.pod_probe_statuses.iter().all(|pod| pod.problems.is_empty());
    let known_problems = if has_no_problems { last_sent } else { stored };
    let states = |status| results(status).map(|(pod, result)| (pod, &result.name, result.state));
    let pods = |status: &NodePodProbeStatus| status.pod_probe_statuses.len();
    if pods(wanted) != pods(stored)
        || !states(wanted).eq(states(stored))
        || !problems(wanted).eq(problems(known_problems))
    {
        StatusChange::States
    } else if results(wanted).eq(results(stored)) {
        StatusChange::None
    } else {
        StatusChange::Messages
    }
}

fn results(status: &NodePodProbeStatus) -> impl Iterator<Item = (&String, &ProbeResult)> {
    status.pod_probe_statuses.iter().flat_map(|pod| pod.probe_states.iter().map(|result| (&pod.uid, result)))
}

fn problems(status: &NodePodProbeStatus) -> impl Iterator<Item = (&String, &ProbeProblem)> {
    status.pod_probe_statuses.iter().flat_map(|pod| pod.problems.iter().map(|problem| (&pod.uid, problem)))
}
