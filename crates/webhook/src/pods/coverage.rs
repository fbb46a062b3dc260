//! The covers of one hook, within a bound on their size.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Cover;

// All hooks share an annotation, which may hold 256 KiB.
const MAX_BYTES_FOR_PODS: usize = 8 * 1024;
const MAX_BYTES_FOR_NAMESPACES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HookCoverage {
    pub(super) covers: BTreeSet<Cover>,
    /// These covers are still in force, but are about to be dropped. A replica that needs such a cover must move it
    /// back. That write keeps the leader from dropping the cover of an object that the leader has not seen yet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) retiring: BTreeSet<Cover>,
}

impl HookCoverage {
    pub(super) fn in_force(&self) -> Vec<&Cover> {
        self.covers.union(&self.retiring).collect()
    }

    pub(super) fn includes(&self, cover: &Cover) -> bool {
        ever_wider(cover).iter().any(|wider| self.covers.contains(wider) || self.retiring.contains(wider))
    }

    /// Makes sure that these pods are covered, and changes nothing if they are.
    pub(super) fn widen(&mut self, cover: &Cover) {
        if !ever_wider(cover).iter().any(|wider| self.covers.contains(wider)) {
            self.keep(cover);
        }
    }

    /// Keeps the narrowest form of `cover` that fits within the limits, and returns that form.
    pub(super) fn keep(&mut self, cover: &Cover) -> Cover {
        let fits =
            |form: &Cover| self.covers.contains(form) || self.retiring.contains(form) || self.has_room(form);
        let kept = ever_wider(cover).into_iter().find(fits).unwrap_or_default();
        self.retiring.remove(&kept);
        self.covers.insert(kept.clone());
        kept
    }

    fn has_room(&self, cover: &Cover) -> bool {
        let limit = if cover.picks_pods() { MAX_BYTES_FOR_PODS } else { MAX_BYTES_FOR_NAMESPACES };
        let alike =
            self.covers.iter().chain(&self.retiring).filter(|it| it.picks_pods() == cover.picks_pods());
        alike.map(Cover::bytes).sum::<usize>() + cover.bytes() <= limit
    }
}

fn ever_wider(cover: &Cover) -> [Cover; 3] {
    [cover.clone(), cover.whole_namespaces(), Cover::default()]
}
