//! The covers of one hook, within a bound on their size.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Cover;

// All hooks share an annotation, which may hold 256 KiB.
const ROOM_FOR_PODS: usize = 8 * 1024;
const ROOM_FOR_NAMESPACES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Coverage {
    pub(super) covers: BTreeSet<Cover>,
    /// Still in force, but about to be dropped. Whoever needs one must move it back, and that write is
    /// what keeps the leader from dropping it under an object that it has not seen yet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) retiring: BTreeSet<Cover>,
}

impl Coverage {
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

    /// Keeps the narrowest form of `cover` that there is room for, and returns it.
    pub(super) fn keep(&mut self, cover: &Cover) -> Cover {
        let fits =
            |form: &Cover| self.covers.contains(form) || self.retiring.contains(form) || self.has_room(form);
        let kept = ever_wider(cover).into_iter().find(fits).unwrap_or_default();
        self.retiring.remove(&kept);
        self.covers.insert(kept.clone());
        kept
    }

    fn has_room(&self, cover: &Cover) -> bool {
        let room = if cover.picks_pods() { ROOM_FOR_PODS } else { ROOM_FOR_NAMESPACES };
        let alike =
            self.covers.iter().chain(&self.retiring).filter(|it| it.picks_pods() == cover.picks_pods());
        alike.map(Cover::bytes).sum::<usize>() + cover.bytes() <= room
    }
}

fn ever_wider(cover: &Cover) -> [Cover; 3] {
    [cover.clone(), cover.whole_namespaces(), Cover::default()]
}
