//! Gathers the changes to one pod into one write, which leaves other sets and the pod's workload alone.

use std::collections::BTreeMap;

use refit_api::inplace::UpdateState;
use refit_api::sidecarset::{Content, Sidecar, marks};
use refit_api::{Time, go};
use refit_cache::pod::Container;
use refit_inplace_update::note_image_change;
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Intent, Target, Write};
use serde::Serialize;
use serde_json::{Value, json};

use super::member::{Member, Notes};
use super::subject;
use crate::annotations::with_entry;

pub(super) struct SidecarEdit<'a> {
    member: &'a Member<'a>,
    set: &'a str,
    now: Time,
    pub(super) notes: Notes,
    /// The changed annotations. A value of `None` removes an annotation.
    annotations: BTreeMap<String, Option<String>>,
    images: BTreeMap<String, String>,
}

impl<'a> SidecarEdit<'a> {
    pub(super) fn new(member: &'a Member<'a>, set: &'a str, now: Time) -> Self {
        SidecarEdit {
            member,
            set,
            now,
            notes: member.notes.clone(),
            annotations: BTreeMap::new(),
            images: BTreeMap::new(),
        }
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map_or_else(|| self.member.pod.meta.annotations.get(key), Option::as_deref)
    }

    pub(super) fn annotate(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.annotations.insert(key.into(), Some(value.into()));
    }

    /// Sets or removes one entry of an annotation that others have entries in too.
    pub(super) fn set_entry(&mut self, annotation: &str, key: &str, value: Option<&impl Serialize>) {
        let changed = with_entry(self.annotation(annotation), key, value);
        self.annotations.insert(annotation.into(), changed);
    }

    pub(super) fn set_image(&mut self, container: &str, image: &str) {
        if self.member.pod.container(container).is_some_and(|present| &*present.image != image) {
            self.images.insert(container.into(), image.into());
        }
    }

    pub(super) fn restarts(&self) -> bool {
        !self.images.is_empty()
    }

    /// Returns the containers that the upgrade restarts. Those include the serving slot of a hot-upgraded sidecar,
    /// which is emptied afterwards.
    pub(super) fn restarting(&self, content: &Content) -> Vec<String> {
        let is_changed = |slots: &Vec<String>| slots.iter().any(|slot| self.images.contains_key(slot));
        content.sidecars().map(Sidecar::slots).filter(is_changed).flatten().collect()
    }

    /// Returns the action that upgrades the pod. `hash` is the hash of the revision that the pod is upgraded to.
    pub(super) fn into_update(mut self, hash: &str) -> Action {
        let pod = self.member.pod;
        if self.restarts() {
            self.note_restarts(hash);
        }
        let mut patch = self.metadata_patch();
        for (list, containers) in
            [("containers", &pod.spec.containers), ("initContainers", &pod.spec.native_sidecars)]
        {
            // The containers are listed in the pod's order, since a strategic merge would reorder them to match the
            // patch.
            let change =
                |it: &Container| Some(json!({"name": &*it.name, "image": self.images.get(&*it.name)?}));
            let changes: Vec<_> = containers.iter().filter_map(change).collect();
            if !changes.is_empty() {
                patch["spec"][list] = changes.into();
            }
        }
        let writes = vec![Write::patch(Target::unchanged(pod), patch)];
        let disruption = self.restarts().then_some(Disruption::Update);
        Action {
            disruption,
            begins_update: true,
            ..Action::new(Intent::UpdateInPlace, &subject(pod), writes)
        }
    }

    fn note_restarts(&mut self, hash: &str) {
        let member = self.member;
        let (mut state, mut baseline) =
            (member.update.state.clone(), self.notes.baseline.take().unwrap_or_default());
        state.last_container_statuses.iter_mut().for_each(|last| last.retain(|name, _| member.awaits(name)));
        baseline.containers.retain(|name, _| member.awaits(name));
        baseline.started_ms = self.now.millis();
        for name in self.images.keys() {
            note_image_change(member.pod, name, &mut state, &mut baseline, self.now);
        }
        let state = UpdateState {
            revision: if state.revision.is_empty() { hash.into() } else { state.revision },
            update_timestamp: state.update_timestamp.or(Some(self.now)),
            last_container_statuses: state.last_container_statuses,
            ..UpdateState::default()
        };
        self.set_entry(marks::UPDATE_STATE, self.set, Some(&state));
        self.notes.baseline = Some(baseline);
    }

    /// Closes the upgrade if it has finished, and says in the pod's condition whether it can be upgraded.
    pub(super) fn into_record(mut self) -> Action {
        let (member, pod) = (self.member, self.member.pod);
        if member.unfinished.is_empty() && self.notes.baseline.take().is_some() {
            // If the new tag is of the same image, the ID stays, and a budget would wait for a restart for ever.
            let mut state = member.update.state.clone();
            let has_changed =
                |name: &str, before: &str| pod.status_of(name).is_some_and(|it| &*it.image_id != before);
            if let Some(last) = &mut state.last_container_statuses {
                last.retain(|name, before| has_changed(name, &before.image_id));
            }
            self.set_entry(marks::UPDATE_STATE, self.set, Some(&state));
        }
        let mut patch = self.metadata_patch();
        if member.reported_upgradable != Some(member.is_upgradable) {
            patch["status"] = json!({"conditions": [self.condition()]});
        }
        let write = Write::patch_subresource(Target::unchanged(pod), "status", patch);
        Action::new(Intent::Maintain, &subject(pod), vec![write])
    }

    fn condition(&self) -> Value {
        let message = self.member.pod.sidecars_upgradable.as_deref().unwrap_or_default();
        let mut by_set: BTreeMap<String, bool> = serde_json::from_str(message).unwrap_or_default();
        by_set.insert(self.set.into(), self.member.is_upgradable);
        let (status, reason) = match by_set.values().all(|is_upgradable| *is_upgradable) {
            true => ("True", "AllSidecarsetUpgradable"),
            false => ("False", "UpdateImmutableField"),
        };
        json!({
            "type": marks::UPGRADABLE, "status": status, "reason": reason, "message": go::json(&by_set),
            "lastTransitionTime": self.now,
        })
    }

    fn metadata_patch(&mut self) -> Value {
        if self.notes != self.member.notes {
            let notes = Some(self.notes.clone()).filter(|notes| *notes != Notes::default());
            self.set_entry(marks::UPGRADE_NOTES, self.set, notes.as_ref());
        }
        json!({"metadata": {"annotations": self.annotations}})
    }
}
