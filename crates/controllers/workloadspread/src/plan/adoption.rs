//! Finds the subset of a pod that was not given one when it was created.

use std::cmp::Reverse;
use std::collections::HashMap;

use refit_api::merge;
use refit_api::workloadspread::{Subset, WorkloadSpread};
use refit_cache::Node;
use refit_scheduling::{Effect, Placement, PreferredTerm};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Member, Snapshot, Standing};
use crate::inject::constrain;

/// Kubernetes sets taints under this prefix for a cordon or a passing trouble. They say nothing of the subset.
const PASSING_TAINTS: &str = "node.kubernetes.io/";

/// How one pod would suit each subset, whatever its node.
#[derive(Debug, PartialEq)]
pub(crate) struct Fitness(Vec<Option<Candidate>>);

#[derive(Debug, PartialEq)]
struct Candidate {
    placement: Placement,
    preferred: Vec<PreferredTerm>,
    has_the_patch: bool,
}

impl Fitness {
    pub(crate) fn of(pod: &Value, spread: &WorkloadSpread) -> Self {
        Fitness(spread.subsets.iter().map(|subset| Candidate::new(pod, subset)).collect())
    }
}

impl Candidate {
    fn new(pod: &Value, subset: &Subset) -> Option<Self> {
        let affinity = subset.required.as_ref().map(|_| &pod["spec"]["affinity"]);
        let mut spec = json!({"tolerations": pod["spec"]["tolerations"], "affinity": affinity});
        constrain(&mut spec, subset);
        Some(Candidate {
            placement: Placement::parse(&spec).ok()?,
            preferred: subset
                .preferred
                .iter()
                .filter_map(|term| PreferredTerm::deserialize(term).ok())
                .collect(),
            has_the_patch: subset.patch.as_ref().is_some_and(|patch| changes_only_annotations(pod, patch)),
        })
    }

    /// `None` if the pod could not be on this node as a member of the subset.
    fn score(&self, node: &Node, has_room: bool) -> Option<(i64, bool, bool)> {
        let is_repelled = [Effect::NoSchedule, Effect::NoExecute].into_iter().any(|effect| {
            self.placement.untolerated(node, effect).any(|taint| !taint.key.starts_with(PASSING_TAINTS))
        });
        let met = self.preferred.iter().filter(|term| term.preference.matches(node));
        let weight = met.fold(0, |sum: i64, term| sum.saturating_add(term.weight));
        (self.placement.matches(node) && !is_repelled).then_some((weight, self.has_the_patch, has_room))
    }
}

fn changes_only_annotations(pod: &Value, patch: &Value) -> bool {
    let mut patched = pod.clone();
    let metadata = |pod: &Value| {
        let mut fields = pod["metadata"].as_object().cloned().unwrap_or_default();
        fields.remove("annotations");
        fields
    };
    merge::strategic(&mut patched, patch).is_ok()
        && patched["spec"] == pod["spec"]
        && metadata(&patched) == metadata(pod)
}

pub(super) fn adopt(Snapshot { spread, survey, node, .. }: &Snapshot<'_>, members: &mut [Member<'_>]) {
    let mut counts: HashMap<(&str, usize), u32> = HashMap::new();
    for (version, position) in members.iter().filter_map(|member| Some((member.version, member.subset?))) {
        *counts.entry((version, position)).or_default() += 1;
    }
    for member in members.iter_mut().filter(|member| member.standing == Standing::Stray) {
        let Some(Fitness(candidates)) = survey.adoptable.get(&member.pod.meta.uid).map(|it| &**it) else {
            continue;
        };
        let Some(node) = member.pod.node.as_deref().and_then(node) else { continue };
        let scores =
            candidates.iter().zip(&spread.subsets).enumerate().filter_map(|(at, (candidate, subset))| {
                let count = counts.get(&(member.version, at)).copied().unwrap_or(0);
                let has_room = subset.limit(survey.size).is_none_or(|limit| count < limit);
                Some((candidate.as_ref()?.score(&node, has_room)?, Reverse(at)))
            });
        if let Some((_, Reverse(position))) = scores.max() {
            *counts.entry((member.version, position)).or_default() += 1;
            (member.subset, member.standing) = (Some(position), Standing::Adopted);
        }
    }
}
