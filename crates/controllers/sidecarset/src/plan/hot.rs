//! Hot upgrades: the new image starts in the idle slot, and the old slot is emptied once the new one serves.

use refit_api::sidecarset::{Sidecar, marks};
use refit_cache::Pod;
use refit_cache::pod::Container;

use super::edit::SidecarEdit;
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

    /// Returns whether both slots run a real image. An idle slot with the idle version has an earlier spec's empty
    /// image, and does not count.
    pub(super) fn runs_twice(&self) -> bool {
        &*self.idle.image != self.empty_image
            && self.pod.meta.annotations.get(&version_key(&self.idle.name)) != Some(IDLE_VERSION)
    }

    /// Starts the sidecar's new image in the slot that is not serving.
    pub(super) fn begin(&self, member: &Member<'_>, version: &str, edit: &mut SidecarEdit<'_>) {
        let image = self.sidecar.image.as_str();
        if &*self.working.image == image {
            return;
        }
        let has_failed = !member.is_ready_on_its_image(&self.working.name)
            && member.is_ready_on_its_image(&self.idle.name);
        // A slot takes over when it starts. A slot that already has the image would not restart, so the other slot
        // is used then.
        let redoes = self.runs_twice() && (has_failed || &*self.idle.image == image);
        let (new, old) = if redoes { (self.working, self.idle) } else { (self.idle, self.working) };
        let old_version = edit.annotation(&version_key(&old.name)).unwrap_or("1").to_owned();
        edit.set_image(&new.name, image);
        edit.annotate(version_key(&new.name), version);
        edit.annotate(other_version_key(&new.name), old_version);
        edit.annotate(other_version_key(&old.name), version);
        edit.set_entry(marks::WORKING_SLOTS, &self.sidecar.name, Some(&&*new.name));
    }

    fn empty_idle_slot(&self, edit: &mut SidecarEdit<'_>) {
        edit.set_image(&self.idle.name, self.empty_image);
        edit.annotate(version_key(&self.idle.name), IDLE_VERSION);
        edit.annotate(other_version_key(&self.working.name), IDLE_VERSION);
    }
}

impl Planner<'_> {
    /// Empties the old slots. This goes on under any strategy, since a pause must not leave two copies of a sidecar
    /// running.
    pub(super) fn finish_hot_upgrades(&self, draft: &mut Draft) {
        for member in self.members.iter().filter(|member| !member.running_twice.is_empty()) {
            let spec = &member.pod.spec;
            let is_idle = |container: &Container| {
                member.running_twice.iter().any(|slots| slots.idle.name == container.name)
            };
            if spec
                .containers
                .iter()
                .chain(&spec.native_sidecars)
                .all(|it| is_idle(it) || member.is_ready_on_its_image(&it.name))
            {
                let mut edit = self.edit(member);
                member.running_twice.iter().for_each(|slots| slots.empty_idle_slot(&mut edit));
                let action = edit.into_update(&self.wanted.content.hash);
                let action = action.because("a hot upgrade empties the old slot");
                draft.act(member, action.announced("ResetContainerSucceed", "Emptied the old slot in"));
            }
        }
    }
}
