//! Finds the subset of a pod that was not given one when it was created.

use std::cmp::Reverse;
use std::collections::HashMap;

use refit_api::merge;
use refit_api::workloadspread::{SpreadSubset, WorkloadSpread};
use refit_cache::Node;
use refit_scheduling::{Effect, Placement, PreferredTerm};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Member, MembershipState, Snapshot};
use crate::inject::constrain;

/// Kubernetes sets taints under this prefix for a cordon or a temporary fault. They say nothing about the subset
/// that a node belongs to.
const TRANSIENT_TAINTS: &str = "node.kubernetes.io/";

/// How one pod would suit each subset, whatever its node.
#[derive(Debug, PartialEq)]
pub(crate) struct Fitness(Vec<Option<SubsetFit>>);

#[derive(Debug, PartialEq)]
struct SubsetFit {
    placement: Placement,
    preferred: Vec<PreferredTerm>,
    has_the_patch: bool,
}

impl Fitness {
    pub(crate) fn of(pod: &Value, spread: &WorkloadSpread) -> Self {
        Fitness(spread.subsets.iter().map(|subset| SubsetFit::new(pod, subset)).collect())
    }
}

impl SubsetFit {
    fn new(pod: &Value, subset: &SpreadSubset) -> Option<Self> {
        let affinity = subset.required.as_ref().map(|_| &pod["spec"]["affinity"]);
        let mut spec = json!({"tolerations": pod["spec"]["tolerations"], "affinity": affinity});
        constrain(&mut spec, subset);
        Some(SubsetFit {
            placement: Placement::parse(&spec).ok()?,
            preferred: subset
                .preferred
                .iter()
                .filter_map(|term| PreferredTerm::deserialize(term).ok())
                .collect(),
            has_the_patch: subset.patch.as_ref().is_some_and(|patch| changes_only_annotations(pod, patch)),
        })
    }

    /// Ranks the subset for a pod on this node. The result is `None` if a member of the subset could not run there.
    fn score(&self, node: &Node, has_capacity: bool) -> Option<(i64, bool, bool)> {
        let is_repelled = [Effect::NoSchedule, Effect::NoExecute].into_iter().any(|effect| {
            self.placement.untolerated(node, effect).any(|taint| !taint.key.starts_with(TRANSIENT_TAINTS))
        });
        let met = self.preferred.iter().filter(|term| term.preference.matches(node));
        let weight = met.fold(0, |sum: i64, term| sum.saturating_add(term.weight));
        (self.placement.matches(node) && !is_repelled).then_some((weight, self.has_the_patch, has_capacity))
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

pub(super) fn adopt(Snapshot { spread, target_state, node, .. }: &Snapshot<'_>, members: &mut [Member<'_>]) {
    let mut counts: HashMap<(&str, usize), u32> = HashMap::new();
    for (revision, position) in members.iter().filter_map(|member| Some((member.revision, member.subset?))) {
        *counts.entry((revision, position)).or_default() += 1;
    }
    for member in members.iter_mut().filter(|member| member.state == MembershipState::Unassigned) {
        let Some(Fitness(candidates)) = target_state.adoptable.get(&member.pod.meta.uid).map(|it| &**it)
        else {
            continue;
        };
        let Some(node) = member.pod.node.as_deref().and_then(node) else { continue };
        let scores =
            candidates.iter().zip(&spread.subsets).enumerate().filter_map(|(at, (candidate, subset))| {
                let count = counts.get(&(member.revision, at)).copied().unwrap_or(0);
                let has_capacity = subset.limit(target_state.size).is_none_or(|limit| count < limit);
                Some((candidate.as_ref()?.score(&node, has_capacity)?, Reverse(at)))
            });
        if let Some((_, Reverse(position))) = scores.max() {
            *counts.entry((member.revision, position)).or_default() += 1;
            (member.subset, member.state) = (Some(position), MembershipState::Adopted);
        }
    }
}
