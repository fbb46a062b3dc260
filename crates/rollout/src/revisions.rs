//! Names, numbers and prunes ControllerRevisions, whatever they hold.

use std::sync::Arc;

use refit_api::template;
use refit_cache::Revision;
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::Value;

/// The name for a new revision with this `data`: `prefix`, which ends in a dash, followed by a hash.
///
/// The hash covers `collision_count`, which is raised until no revision in `taken` has the name.
pub fn free_name(prefix: &str, data: &Value, collision_count: &mut i32, taken: &[Arc<Revision>]) -> String {
    loop {
        let name = format!("{prefix}{}", template::revision_hash(data, *collision_count));
        if taken.iter().all(|revision| revision.meta.name != name) {
            return name;
        }
        *collision_count = collision_count.wrapping_add(1);
    }
}

/// The number that makes a revision the newest.
pub fn next_number(newest: Option<&Revision>) -> i64 {
    newest.map_or(1, |newest| newest.number.saturating_add(1))
}

/// Keeps the first `limit` revisions, and plans to delete the others. A revision without a controller is never
/// deleted, since it has not been adopted yet.
pub fn delete_beyond_limit<'a>(
    unused_newest_first: impl Iterator<Item = &'a Revision>,
    limit: usize,
    plan: &mut Plan,
) {
    for revision in unused_newest_first.skip(limit) {
        if !revision.meta.awaits_adoption() && !revision.meta.terminating {
            plan.actions.push(maintain(revision, Write::delete(Target::unchanged(revision))));
        }
    }
}

/// Makes an action of one write to a revision that exists.
pub fn maintain(revision: &Revision, write: Write) -> Action {
    Action::new(Intent::Maintain, &revision.meta.name, vec![write])
}
