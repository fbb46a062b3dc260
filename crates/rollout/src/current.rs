//! The current revision, which is the last that worked, and the rollback to it.
//!
//! Setting the template back to the current revision rolls all pods back, whatever the partition says. That edit is
//! recorded on the revision, in the write that makes the revision the newest again. Without such a record there is no
//! rollback, so an upgrade, a takeover or the loss of a revision never moves pods behind the partition.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use refit_api::keys;
use refit_cache::{Meta, Revision};
use refit_runtime::{Plan, Target, Write};
use serde_json::json;

use crate::revisions::maintain;

const KRUISE_ROLLOUTS: [&str; 2] =
    ["rollouts.kruise.io/in-progressing", "batchrelease.rollouts.kruise.io/control-info"];

/// Whether Kruise Rollouts is moving this workload's partition. If so, Kruise Rollouts also decides about rollbacks.
pub fn is_steered_by_kruise_rollouts(workload: &Meta) -> bool {
    KRUISE_ROLLOUTS.iter().any(|key| workload.annotations.has(key))
}

/// Whether a revision that has reached all of the `wanted` pods works. One pod in ten may be unavailable, since a
/// large workload nearly always has some pods that are down for unrelated reasons.
pub fn has_worked(wanted: u32, available: u32) -> bool {
    available > 0 && available >= wanted - wanted / 10
}

/// The revision that [`record_worked`] was last called for.
pub fn last_worked<'a>(revisions: impl IntoIterator<Item = &'a Revision>) -> Option<&'a Revision> {
    let worked = revisions.into_iter().filter_map(|it| Some((worked_at(it)?, it)));
    worked.max_by_key(|(number, _)| *number).map(|(_, revision)| revision)
}

/// The revision's number when it last worked.
pub(crate) fn worked_at(revision: &Revision) -> Option<i64> {
    number_in(revision, keys::WORKED_AT)
}

/// Infers the current revision from the revisions of the available pods, where none is recorded. A rollout is taken
/// to run between the two most common revisions, and to have begun at the older of the two.
pub fn presumed<'a>(of_pods: impl IntoIterator<Item = &'a Revision>) -> Option<&'a Revision> {
    let common = most_common_first(of_pods).into_iter().take(2);
    common.min_by_key(|revision| revision.meta.created)
}

/// Lists each revision once. Among equally common revisions, the lower number comes first.
pub(crate) fn most_common_first<'a>(of_pods: impl IntoIterator<Item = &'a Revision>) -> Vec<&'a Revision> {
    let mut counts = BTreeMap::new();
    for revision in of_pods {
        counts.entry(&revision.meta.name).or_insert((revision, 0_usize)).1 += 1;
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_by_key(|(revision, pods)| (Reverse(*pods), revision.number));
    counts.into_iter().map(|(revision, _)| revision).collect()
}

/// Plans to note on the revision that it has worked.
pub fn record_worked(revision: &Revision, plan: &mut Plan) {
    annotate(revision, keys::WORKED_AT, &revision.number.to_string(), plan);
}

/// Plans to set an annotation. If the plan already writes to the revision, the annotation is left to a later
/// reconcile, because the two writes would conflict.
pub(crate) fn annotate(revision: &Revision, key: &str, value: &str, plan: &mut Plan) {
    let name = &revision.meta.name;
    if revision.meta.annotations.get(key) != Some(value)
        && plan.actions.iter().all(|action| action.subject != *name)
    {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        let write = Write::patch(Target::unchanged(revision), patch);
        plan.actions.push(maintain(revision, write));
    }
}

/// Whether the template has been set back to the current revision. `update` is the template's revision, and `newest`
/// is the highest number of any revision. If the answer is yes, the write that renumbers `update` must also set
/// [`keys::ROLLED_BACK_AT`] to the new number.
pub fn is_set_back(update: &Revision, newest: i64, is_current: bool) -> bool {
    match update.number < newest {
        true => is_current,
        false => number_in(update, keys::ROLLED_BACK_AT) == Some(update.number),
    }
}

fn number_in(revision: &Revision, annotation: &str) -> Option<i64> {
    revision.meta.annotations.get(annotation)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_works_with_nine_in_ten_pods_available_and_never_without_pods() {
        let worked = [(1, 1), (9, 9), (10, 9), (1000, 900)];
        assert!(worked.iter().all(|(wanted, available)| has_worked(*wanted, *available)));
        let failed = [(0, 0), (1, 0), (9, 8), (10, 8), (1000, 899)];
        assert!(!failed.iter().any(|(wanted, available)| has_worked(*wanted, *available)));
    }
}
