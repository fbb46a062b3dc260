//! What both admission and the controller read from a pod.

use std::sync::Arc;

use refit_api::keys;
use refit_api::workloadspread::{ANY_VERSION, MEMBERSHIP, Membership, Target, WorkloadSpread};
use refit_cache::{Custom, Meta};

pub(crate) type Spread = Custom<WorkloadSpread>;

pub(crate) fn membership(pod: &Meta, spread: &str) -> Option<Membership> {
    Membership::parse(pod.annotations.get(MEMBERSHIP), spread)
}

pub(crate) fn is_versioned(kind: &str, versioned_kinds: &[String]) -> bool {
    versioned_kinds.iter().any(|listed| listed.trim().eq_ignore_ascii_case(kind))
}

/// The pods of one version share the limits.
pub(crate) fn version<'a>(pod: &'a Meta, target: &Target, versioned_kinds: &[String]) -> &'a str {
    let has_versions = is_versioned(&target.kind, versioned_kinds)
        || pod.controller().is_some_and(|owner| is_versioned(&owner.kind, versioned_kinds));
    let hash = pod.labels.get(keys::TEMPLATE_HASH).or_else(|| pod.labels.get(keys::REVISION).map(hash_of));
    hash.filter(|_| has_versions).unwrap_or(ANY_VERSION)
}

/// The end of a revision's name.
pub(crate) fn hash_of(revision: &str) -> &str {
    revision.rsplit_once('-').map_or(revision, |(_, hash)| hash)
}

/// The deletion cost of a pod within the limit of the subset at `position`, of `subsets` in all.
pub(crate) fn cost_within(position: usize, subsets: usize) -> i32 {
    hundreds(subsets - position)
}

/// The cost of a pod beyond that limit. A pod in no subset has the position after the last.
pub(crate) fn cost_beyond(position: usize) -> i32 {
    -hundreds(position + 1)
}

fn hundreds(count: usize) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX).saturating_mul(100)
}

/// The spread of `all` that is in force for `target`. Two that are created at once both pass admission.
pub(crate) fn in_force<'a>(all: &'a [Arc<Spread>], target: &Target) -> Option<&'a Arc<Spread>> {
    (all.iter())
        .filter(|it| !it.meta.terminating && it.spec.as_ref().is_ok_and(|spec| spec.target.is_same(target)))
        .min_by_key(|it| (it.meta.created, &it.meta.name))
}
