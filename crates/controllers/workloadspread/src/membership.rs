//! What both admission and the controller read from a pod.

use std::sync::Arc;

use refit_api::TargetRef;
use refit_api::keys;
use refit_api::names::revision_hash;
use refit_api::workloadspread::{ANY_VERSION, MEMBERSHIP, Membership, WorkloadSpread};
use refit_cache::{Custom, Meta};

pub(crate) type Spread = Custom<WorkloadSpread>;

pub(crate) fn membership(pod: &Meta, spread: &str) -> Option<Membership> {
    Membership::parse(pod.annotations.get(MEMBERSHIP), spread)
}

pub(crate) fn is_versioned(kind: &str, versioned_kinds: &[String]) -> bool {
    versioned_kinds.iter().any(|listed| listed.trim().eq_ignore_ascii_case(kind))
}

/// Returns the key under which the pod is counted in `versionedSubsetStatuses`. The pods that have the same key
/// share the subsets' limits.
pub(crate) fn revision_of<'a>(pod: &'a Meta, target: &TargetRef, versioned_kinds: &[String]) -> &'a str {
    let counts_by_revision = is_versioned(&target.kind, versioned_kinds)
        || pod.controller().is_some_and(|owner| is_versioned(&owner.kind, versioned_kinds));
    let hash =
        pod.labels.get(keys::TEMPLATE_HASH).or_else(|| pod.labels.get(keys::REVISION).map(revision_hash));
    hash.filter(|_| counts_by_revision).unwrap_or(ANY_VERSION)
}

/// Returns the deletion cost of a pod within the limit of the subset at `position`, of `subsets` in all.
///
/// With three subsets, pods within the limits cost 300, 200 and 100, pods beyond them cost -100, -200 and -300, and
/// pods in no subset cost -400. A workload deletes the cheapest pods first.
pub(crate) fn cost_within(position: usize, subsets: usize) -> i32 {
    hundreds(subsets - position)
}

/// Returns the deletion cost of a pod beyond its subset's limit. A pod in no subset has the position after the
/// last.
pub(crate) fn cost_beyond(position: usize) -> i32 {
    -hundreds(position + 1)
}

fn hundreds(count: usize) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX).saturating_mul(100)
}

/// Returns the oldest of the spreads that have this target. There can be several, because two spreads that are
/// created at the same moment both pass admission.
pub(crate) fn in_force<'a>(all: &'a [Arc<Spread>], target: &TargetRef) -> Option<&'a Arc<Spread>> {
    (all.iter())
        .filter(|it| !it.meta.terminating && it.spec.as_ref().is_ok_and(|spec| spec.target.is_same(target)))
        .min_by_key(|it| (it.meta.created, &it.meta.name))
}
