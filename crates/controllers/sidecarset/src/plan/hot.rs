//! Hot upgrades: the new image starts in the idle slot, and the old slot is emptied once the new one serves.

use refit_api::sidecarset::{Sidecar, marks};
use refit_cache::Pod;
use refit_cache::pod::Container;

use super::edit::Edit;
use super::member::Member;
use super::{Draft, Planner};
use crate::annotations::{IDLE_VERSION, entry, other_version_key, version_key};

/// The two containers of a hot-upgraded sidecar.
pub(super) struct Slots<'a> {
    pod: &'a Pod,
    sidecar: &'a Sidecar,
    empty_image: &'a str,
    working: &'a Container,
    idle: &'a Container,
}

impl<'a> Slots<'a> {
    pub(super) fn of(pod: &'a Pod, sidecar: &'a Sidecar) -> Option<Self> {
        let empty_image = sidecar.empty_image.as_deref()?;
        let [first, second] = &sidecar.slots()[..] else { return None };
        let (first, second) = (pod.container(first)?, pod.container(second)?);
        let named: Option<String> = entry(pod.meta.annotations.get(marks::WORKING_SLOTS), &sidecar.name);
        // Whatever the annotation says, a slot with the empty image does not serve.
        let is_second = &*first.image == empty_image
            || (named.as_deref() == Some(&second.name) && &*second.image != empty_image);
        let (working, idle) = if is_second { (second, first) } else { (first, second) };
        Some(Slots { pod, sidecar, empty_image, working, idle })
    }

    /// An idle slot with the idle version has an earlier spec's empty image, and is left alone.
    pub(super) fn is_doubled(&self) -> bool {
        &*self.idle.image != self.empty_image
            && self.pod.meta.annotations.get(&version_key(&self.idle.name)) != Some(IDLE_VERSION)
    }

    /// Starts the sidecar's image in the slot that can best be spared.
    pub(super) fn begin(&self, member: &Member<'_>, version: &str, edit: &mut Edit<'_>) {
        let image = self.sidecar.image.as_str();
        if &*self.working.image == image {
            return;
        }
        let has_failed = !member.is_sound(&self.working.name) && member.is_sound(&self.idle.name);
        // A slot takes over as it starts, which one that has the image already would not do.
        let redoes = self.is_doubled() && (has_failed || &*self.idle.image == image);
        let (new, old) = if redoes { (self.working, self.idle) } else { (self.idle, self.working) };
        let old_version = edit.annotation(&version_key(&old.name)).unwrap_or("1").to_owned();
        edit.set_image(&new.name, image);
        edit.annotate(version_key(&new.name), version);
        edit.annotate(other_version_key(&new.name), old_version);
        edit.annotate(other_version_key(&old.name), version);
        edit.set_entry(marks::WORKING_SLOTS, &self.sidecar.name, Some(&&*new.name));
    }

    fn empty_idle_slot(&self, edit: &mut Edit<'_>) {
        edit.set_image(&self.idle.name, self.empty_image);
        edit.annotate(version_key(&self.idle.name), IDLE_VERSION);
        edit.annotate(other_version_key(&self.working.name), IDLE_VERSION);
    }
}

impl Planner<'_> {
    /// Goes on under any strategy, since a pause must not leave two live copies of a sidecar.
    pub(super) fn finish_hot_upgrades(&self, draft: &mut Draft) {
        for member in self.members.iter().filter(|member| !member.doubled.is_empty()) {
            let spec = &member.pod.spec;
            let is_idle =
                |container: &Container| member.doubled.iter().any(|slots| slots.idle.name == container.name);
            if spec
                .containers
                .iter()
                .chain(&spec.native_sidecars)
                .all(|it| is_idle(it) || member.is_sound(&it.name))
            {
                let mut edit = self.edit(member);
                member.doubled.iter().for_each(|slots| slots.empty_idle_slot(&mut edit));
                let action = edit.into_update(&self.spec.content.hash);
                draft.act(member, action.announced("ResetContainerSucceed", "Emptied the old slot in"));
            }
        }
    }
}
