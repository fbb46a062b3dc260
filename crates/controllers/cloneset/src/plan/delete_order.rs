//! Which pods go first when scaling down.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use refit_api::Template;
use refit_cache::{Pod, Text};
use refit_rollout::order::by_age_and_health;

use super::Member;
use crate::snapshot::NodeLabel;

const HOSTNAME: &str = "kubernetes.io/hostname";

/// Sorts to the front the pods that are unscheduled, then not running, unavailable, unready, cheaper to delete, and
/// more crowded. Age and health break ties.
pub(super) fn sort(members: &mut Vec<&Member<'_>>, template: &Template, node_label: NodeLabel<'_>) {
    let pods: Vec<&Pod> = members.iter().map(|member| member.pod).collect();
    let mut ranked: Vec<_> = members.drain(..).zip(crowding(&pods, template, node_label)).collect();
    ranked.sort_by_cached_key(|(member, crowding)| order(member.pod, member.is_available, *crowding));
    members.extend(ranked.into_iter().map(|(member, _)| member));
}

fn order(pod: &Pod, is_available: bool, crowding: f64) -> impl Ord + use<> {
    // The bits of floats that are not negative sort as the floats do.
    let crowding = Reverse(crowding.to_bits());
    (
        pod.node.is_some(),
        pod.phase,
        is_available,
        pod.ready_since.is_some(),
        pod.deletion_cost,
        crowding,
        by_age_and_health(pod),
    )
}

/// Scores each pod. The score is high if many pods share the pod's node, or its domain of a topology spread
/// constraint.
fn crowding(pods: &[&Pod], template: &Template, node_label: NodeLabel<'_>) -> Vec<f64> {
    let none = vec![0.0; pods.len()];
    let mut on_node = none.clone();
    for (at, behind) in
        domains(pods, &none, |node| Some(node.clone())).iter().flat_map(|domain| with_count_behind(domain))
    {
        on_node[at] = behind;
    }
    let template = template.to_value();
    let constraints = template["spec"]["topologySpreadConstraints"].as_array();
    let Some(constraints) = constraints.filter(|constraints| !constraints.is_empty()) else { return on_node };

    let mut scores = none.clone();
    for key in constraints.iter().filter_map(|constraint| constraint["topologyKey"].as_str()) {
        let domains =
            domains(pods, if key == HOSTNAME { &none } else { &on_node }, |node| node_label(node, key));
        let weight = (domains.len() as f64 + 2.0).ln();
        for (at, behind) in domains.iter().flat_map(|domain| with_count_behind(domain)) {
            scores[at] += (behind + 1.0) * weight;
        }
    }
    scores
}

/// Groups the pods' indexes by domain, and sorts each group in the order of deletion.
fn domains(pods: &[&Pod], crowding: &[f64], domain_of: impl Fn(&Text) -> Option<Text>) -> Vec<Vec<usize>> {
    let mut domains: BTreeMap<Text, Vec<usize>> = BTreeMap::new();
    for (at, pod) in pods.iter().enumerate() {
        if let Some(domain) = pod.node.as_ref().and_then(&domain_of) {
            domains.entry(domain).or_default().push(at);
        }
    }
    domains
        .values_mut()
        .for_each(|domain| domain.sort_by_cached_key(|&at| order(pods[at], false, crowding[at])));
    domains.into_values().collect()
}

/// Pairs each index with the number of pods that come after it in the domain.
fn with_count_behind(domain: &[usize]) -> impl Iterator<Item = (usize, f64)> {
    domain.iter().rev().enumerate().map(|(behind, at)| (*at, behind as f64))
}
