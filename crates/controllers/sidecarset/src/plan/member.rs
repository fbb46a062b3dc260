//! A pod that has the set's sidecars, with the state of its upgrade.

use std::collections::BTreeSet;

use refit_api::Time;
use refit_api::inplace::Baseline;
use refit_api::rolloutpolicy::TrialNote;
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::sidecarset::{Content, Sidecar};
use refit_cache::Pod;
use refit_cache::pod::Update;
use refit_inplace_update::{Pending, check_image};
use serde::{Deserialize, Serialize};

use super::hot::Slots;
use crate::annotations::entry;
use crate::history::SetHistory;
use crate::snapshot::Snapshot;

/// The minor version of the first kubelet that restarts a native sidecar when its image changes.
pub(super) const RESTARTS_NATIVE_SIDECARS: u16 = 32;

/// A set's entry in [`marks::UPGRADE_NOTES`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Notes {
    /// This is present from the change of an image until the new image has been seen to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) baseline: Option<Baseline>,
    /// The hash of what cannot be upgraded in the pod, if it differs from that of the revision that the pod names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fixed_hash: Option<String>,
    /// The pod's state when a staged rollout reached it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) trial: Option<TrialNote>,
}

pub(super) struct Member<'a> {
    pub(super) pod: &'a Pod,
    /// The name of the pod's revision. It may be empty, or name a revision that has been deleted.
    pub(super) revision: String,
    /// The hash of the sidecars that the pod was given.
    pub(super) hash: String,
    /// The pod has the wanted sidecars. New annotations alone do not make a pod old.
    pub(super) is_updated: bool,
    pub(super) is_upgradable: bool,
    /// Only its kubelet keeps the pod from being upgradable.
    pub(super) has_old_kubelet: bool,
    /// What the pod's condition `SidecarSetUpgradable` says for this set.
    pub(super) reported_upgradable: Option<bool>,
    pub(super) notes: Notes,
    /// The hash of the pod's injected volumes, pull secrets and plain init containers, if that is known.
    pub(super) fixed_hash: Option<String>,
    pub(super) update: Update,
    /// The containers that do not run the image in their spec yet.
    pub(super) unfinished: Vec<(String, Pending)>,
    /// The hot-upgraded sidecars in which both slots have a real image.
    pub(super) running_twice: Vec<Slots<'a>>,
}

pub(super) fn injected_sets(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.meta.annotations.get(marks::INJECTED_LIST).into_iter().flat_map(|list| list.split(','))
}

impl<'a> Member<'a> {
    /// Compares the pod with the `wanted` sidecars. Returns `None` if the pod lacks the set's containers.
    pub(super) fn of(
        pod: &'a Pod,
        wanted: &'a Content,
        history: &'a SetHistory<'_>,
        snapshot: &Snapshot<'_>,
    ) -> Option<Self> {
        let (set, annotations) = (snapshot.set.meta.name.as_str(), &pod.meta.annotations);
        let holds = |slots: Vec<String>| slots.iter().all(|slot| pod.container(slot).is_some());
        if !injected_sets(pod).any(|name| name == set)
            || !wanted.containers.iter().all(|it| holds(it.slots()))
        {
            return None;
        }
        let stamp_in = |key| Stamp::all(annotations.get(key)).remove(set).unwrap_or_default();
        let stamp = stamp_in(marks::HASH);
        let own = history.named(&stamp.controller_revision).map(|revision| revision.content);
        let is_updated = stamp.hash == wanted.hash;
        let notes: Notes = entry(annotations.get(marks::UPGRADE_NOTES), set).unwrap_or_default();
        let update = Update {
            state: entry(annotations.get(marks::UPDATE_STATE), set).unwrap_or_default(),
            baseline: notes.baseline.clone(),
            ..Update::default()
        };
        let slots = own.unwrap_or(wanted).sidecars().filter_map(|sidecar| Slots::of(pod, sidecar));
        let mut member = Member {
            pod,
            is_updated,
            is_upgradable: is_updated
                || (stamp_in(marks::HASH_WITHOUT_IMAGE).hash == wanted.hash_without_image
                    && wanted.sidecars().all(|it| !it.keeps_running || holds(it.slots()))),
            has_old_kubelet: false,
            reported_upgradable: entry(pod.sidecars_upgradable.as_deref(), set),
            fixed_hash: notes.fixed_hash.clone().or_else(|| Some(own?.fixed_hash.clone())),
            unfinished: unfinished(pod, &update, snapshot.reconcile.now),
            running_twice: slots.filter(Slots::runs_twice).collect(),
            revision: stamp.controller_revision,
            hash: stamp.hash,
            notes,
            update,
        };
        if member.is_upgradable && !is_updated && member.needs_a_newer_kubelet(wanted, history, snapshot) {
            (member.is_upgradable, member.has_old_kubelet) = (false, true);
        }
        Some(member)
    }

    /// Returns the sidecars whose image differs between the pod's revision and the `wanted` one. If the pod's revision
    /// is gone, that is all of them. The pod's own images do not decide, since another webhook may have rewritten
    /// them, for instance to a mirror.
    pub(super) fn changes<'c>(
        &self,
        wanted: &'c Content,
        history: &'c SetHistory<'_>,
    ) -> impl Iterator<Item = &'c Sidecar> + use<'c> {
        // The revision is found by its hash, because OpenKruise may pair a new hash with the previous revision's name.
        let given = history.with_hash(&self.hash);
        let is_unchanged = move |new: &Sidecar| {
            given.is_some_and(|it| it.sidecars().any(|old| old.name == new.name && old.image == new.image))
        };
        wanted.sidecars().filter(move |it| it.keeps_running && !is_unchanged(it))
    }

    /// Returns whether the upgrade would hang, because the kubelet would leave a native sidecar on its old image. An
    /// upgrade that hangs already can still be undone.
    fn needs_a_newer_kubelet(
        &self,
        wanted: &Content,
        history: &SetHistory<'_>,
        snapshot: &Snapshot<'_>,
    ) -> bool {
        let is_new_image =
            |it: &Sidecar| self.pod.container(&it.name).is_none_or(|own| *own.image != it.image);
        let kubelet = || (snapshot.staging.node)(self.pod.node.as_deref()?)?.kubelet_minor;
        !self.pod.spec.native_sidecars.is_empty()
            && kubelet().is_some_and(|minor| minor < RESTARTS_NATIVE_SIDECARS)
            && self
                .changes(wanted, history)
                .any(|it| it.is_init && is_new_image(it) && !self.awaits(&it.name))
    }

    pub(super) fn is_mid_upgrade(&self) -> bool {
        !self.unfinished.is_empty() || !self.running_twice.is_empty()
    }

    pub(super) fn is_available(&self) -> bool {
        self.pod.is_ready() && !self.is_mid_upgrade()
    }

    pub(super) fn awaits(&self, container: &str) -> bool {
        self.unfinished.iter().any(|(name, _)| name == container)
    }

    pub(super) fn is_container_ready(&self, container: &str) -> bool {
        self.pod.status_of(container).is_some_and(|status| status.ready)
    }

    /// Returns whether the container is ready and runs the image in its spec.
    pub(super) fn is_ready_on_its_image(&self, container: &str) -> bool {
        self.is_container_ready(container) && !self.awaits(container)
    }

    /// Returns whether a sidecar is still ready on its previous image, so that the kubelet is about to restart it.
    pub(super) fn is_about_to_restart(&self) -> bool {
        self.unfinished.iter().any(|(name, _)| self.is_container_ready(name))
    }
}

fn unfinished(pod: &Pod, update: &Update, now: Time) -> Vec<(String, Pending)> {
    let noted = update.baseline.iter().flat_map(|baseline| baseline.containers.keys());
    let inherited = update.state.last_container_statuses.iter().flat_map(|statuses| statuses.keys());
    let changed: BTreeSet<_> = noted.chain(inherited).collect();
    changed
        .into_iter()
        .filter_map(|name| Some((name.clone(), check_image(pod, update, name, now).err()?)))
        .collect()
}
