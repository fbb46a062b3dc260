//! Records the size edits of a CloneSet, so that its claims grow and no rollout replaces them.

use refit_api::json::items;
use refit_api::template::claim_templates_hash;
use refit_api::volumeresize::{RESIZED_TEMPLATES, SizeEdits};
use refit_webhook::Verdict;
use serde_json::Value;

use super::announce;
use crate::manifest;

/// The annotation holds at most this many hashes.
const HASHES_KEPT: usize = 100;

/// The annotations are worked out from the stored set. An update that drops them, as `kubectl replace` does, would
/// otherwise let the next rollout delete the claims that have yet to grow.
pub(crate) fn record_edit(old: &Value, new: &Value) -> Verdict {
    let SizeEdits { sizes: mut requested, mut hashes } = SizeEdits::of(old);
    let (edited, sizes, mut set) = (manifest::edited(old, new), manifest::sizes(new), new.clone());
    requested.extend(edited.clone());
    requested.retain(|template, size| sizes.get(template) == Some(size));
    manifest::set_requested(&mut set, &requested);

    if !edited.is_empty() && hash_at_sizes(old, new) == hash_at_sizes(new, new) {
        let [before, after] = [old, new].map(hash);
        if !hashes.contains(&before) {
            hashes = vec![before];
        }
        hashes.retain(|hash| *hash != after);
        hashes.push(after);
        hashes.drain(..hashes.len().saturating_sub(HASHES_KEPT));
    }
    if !hashes.is_empty() {
        set["metadata"]["annotations"][RESIZED_TEMPLATES] = hashes.join(",").into();
    }
    if edited.is_empty() { Verdict::Mutate(set) } else { announce(set, &edited) }
}

fn hash(set: &Value) -> String {
    claim_templates_hash(items(&set["spec"]["volumeClaimTemplates"]))
}

/// Returns the hash that the claim templates of `set` would have with the sizes of `sized`.
fn hash_at_sizes(set: &Value, sized: &Value) -> String {
    let mut set = set.clone();
    manifest::set_sizes(&mut set, &manifest::sizes(sized));
    hash(&set)
}
