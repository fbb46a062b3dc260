//! Reads the records on revisions, and finds the good revision among them.

use std::cmp::Reverse;

use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{RECORD, RolloutPhase, RolloutRecord};
use refit_cache::Revision;
use refit_runtime::{Action, Plan};

use super::StagedPod;
use crate::current;

/// Reads the record of the revision's latest staged rollout. The record may be of an earlier number.
pub fn record_of(revision: &Revision) -> serde_json::Result<Option<RolloutRecord>> {
    revision.meta.annotations.get(RECORD).map(serde_json::from_str).transpose()
}

/// The revision's number when it last passed. A revision that worked on all pods without a policy has passed too.
pub fn passed(revision: &Revision) -> Option<i64> {
    let recorded = record_of(revision).ok().flatten().and_then(|record| record.passed);
    recorded.max(current::worked_at(revision))
}

/// The revisions that have passed, the latest first.
fn by_last_pass<'a>(revisions: impl IntoIterator<Item = &'a Revision>) -> Vec<&'a Revision> {
    let mut passes: Vec<_> = revisions.into_iter().filter_map(|it| Some((passed(it)?, it))).collect();
    passes.sort_by_key(|(number, _)| Reverse(*number));
    passes.into_iter().map(|(_, revision)| revision).collect()
}

/// The revision that last passed.
pub fn good<'a>(revisions: impl IntoIterator<Item = &'a Revision>) -> Option<&'a Revision> {
    by_last_pass(revisions).first().copied()
}

/// Whether the revision with this hash is one of the last two that passed. Going back to it never waits.
pub fn has_passed_lately(hash: &str, revisions: &[&Revision]) -> bool {
    by_last_pass(revisions.iter().copied()).iter().take(2).any(|it| revision_hash(&it.meta.name) == hash)
}

/// Finds a revision that most available pods have, but that was never judged. Returning to an older revision than
/// that would undo what the user rolled out before the policy applied.
pub(super) fn presumed_good<'a>(
    pods: impl Iterator<Item = &'a StagedPod<'a>>,
    good: Option<&Revision>,
) -> Option<&'a Revision> {
    let available: Vec<_> = pods.filter(|member| member.is_available).map(|member| member.revision).collect();
    let common = *current::most_common_first(available.iter().flatten().copied()).first()?;
    let with_it = available.iter().flatten().filter(|it| it.meta.name == common.meta.name).count();
    let is_unjudged = match record_of(common).ok()? {
        Some(record) => good.is_none() && record.phase == RolloutPhase::Skipped,
        None => good.and_then(passed) < Some(common.number) && passed(common).is_none(),
    };
    (is_unjudged && 2 * with_it > available.len()).then_some(common)
}

pub(super) fn store_as_passed(revision: &Revision, plan: &mut Plan) {
    let request = record_of(revision).ok().flatten().unwrap_or_default().request;
    let (number, phase) = (revision.number, RolloutPhase::Passed);
    store(
        revision,
        &RolloutRecord { number, phase, passed: Some(number), request, ..Default::default() },
        plan,
    );
}

/// Plans to write the record, and returns the action unless it has to wait for another write to the revision.
pub(super) fn store<'p>(
    revision: &Revision,
    record: &RolloutRecord,
    plan: &'p mut Plan,
) -> Option<&'p mut Action> {
    let planned = plan.actions.len();
    current::annotate(revision, RECORD, &serde_json::json!(record).to_string(), plan);
    plan.actions.get_mut(planned)
}
