//! Which pods are upgraded next, and with what.

use std::collections::{BTreeMap, HashMap};

use refit_api::sidecarset::{Sidecar, marks};
use refit_api::{FieldError, ScatterTerm, WaitReason};
use refit_cache::Pod;
use refit_rollout::{current, order};
use refit_runtime::{Action, Event, Plan};

use super::edit::SidecarEdit;
use super::hot::Slots;
use super::member::Member;
use super::{Draft, Planner};
use crate::annotations;

impl<'a> Planner<'a> {
    /// Returns the pods that a rollback upgrades. Pods of a pinned revision were asked for, and follow the
    /// strategy.
    fn returning(&self) -> Vec<&Member<'a>> {
        if !self.history.is_rolling_back() {
            return Vec::new();
        }
        let pinned = self.history.pinned();
        self.members.iter().filter(|it| !it.is_updated && pinned != Some(it.revision.as_str())).collect()
    }

    /// The pods that a rollback returns, or else the old pods that the strategy's selector picks.
    fn eligible(&self) -> Vec<&Member<'a>> {
        let returning = self.returning();
        if !returning.is_empty() {
            return returning;
        }
        let is_picked =
            |it: &&Member<'a>| !it.is_updated && it.pod.meta.labels.matches(&self.spec.update.selector);
        self.members.iter().filter(is_picked).collect()
    }

    fn record_current(&self, plan: &mut Plan) {
        let available = self.members.iter().filter(|member| member.is_available());
        let has_worked = self.members.iter().all(|member| member.is_updated)
            && current::has_worked(self.members.len() as u32, available.clone().count() as u32);
        self.history.record_current(has_worked, available.map(|member| member.revision.as_str()), plan);
    }

    /// Returns how many more pods are to be upgraded. Every old pod counts toward the partition, upgradable or not.
    ///
    /// With 10 pods, of which 7 are old, a partition of 25% holds 3 (2.5 rounded up), so 4 are due. A partition of
    /// 95% would hold all 10, but a percentage below 100 always lets one pod be upgraded, so it holds 9.
    pub(super) fn due(&self) -> usize {
        let old = self.members.iter().filter(|member| !member.is_updated).count();
        if !self.spec.update.is_rolling {
            return old;
        }
        let returning = self.returning().len();
        if returning > 0 {
            return returning;
        }
        let (partition, matched) = (self.spec.update.partition, self.members.len());
        let frees_one = partition.is_percent()
            && !partition.is_hundred_percent()
            && !partition.exceeds_hundred_percent()
            && matched > 1;
        let held = (partition.round_up(matched as u32) as usize).min(matched - usize::from(frees_one));
        old.saturating_sub(held).min(self.eligible().len())
    }

    pub(super) fn roll(&self, draft: &mut Draft) {
        self.record_current(&mut draft.plan);
        let (strategy, due) = (&self.spec.update, self.due());
        if due == 0 {
            return;
        }
        if !strategy.is_rolling {
            let old = self.members.iter().filter(|member| !member.is_updated);
            return old.for_each(|member| draft.plan.wait(WaitReason::NotUpdate, member.pod.meta.key(), ""));
        }
        if strategy.is_paused {
            return draft.plan.wait(WaitReason::Paused, "", "");
        }
        let (mut candidates, stuck): (Vec<_>, Vec<_>) =
            self.eligible().into_iter().partition(|member| member.is_upgradable);
        if candidates.len() < due {
            stuck
                .iter()
                .for_each(|member| draft.plan.wait(WaitReason::NotUpgradable, member.pod.meta.key(), ""));
            let text = "Some pods differ in more than their sidecars' images, and must be recreated";
            draft.plan.events.push(Event::normal("NotUpgradablePods", text));
        }
        // No pod is ever stamped with a revision that does not exist.
        if self.history.is_latest_stored() {
            candidates.retain(|it| !it.is_about_to_restart() && !draft.handled.contains(&it.pod.meta.uid));
            let mut next = self.in_order(&candidates);
            next.truncate(due.min(2 * Plan::MAX_ACTIONS));
            self.upgrade_within_limit(&next, draft);
        }
    }

    fn in_order<'m>(&self, candidates: &[&'m Member<'a>]) -> Vec<&'m Member<'a>> {
        let mut pods: Vec<_> = candidates.iter().map(|member| member.pod).collect();
        order::least_valuable_first(&mut pods);
        order::by_priority(&mut pods, &self.spec.update.priority);
        let all: Vec<_> = self.members.iter().map(|member| member.pod).collect();
        let terms: Vec<_> =
            self.spec.update.scatter.iter().flat_map(|term| expand_wildcard(term, &pods)).collect();
        order::scatter(&mut pods, &all, &terms);
        let by_uid: HashMap<_, _> = candidates.iter().map(|member| (&member.pod.meta.uid, *member)).collect();
        pods.iter().filter_map(|pod| by_uid.get(&pod.meta.uid).copied()).collect()
    }

    fn upgrade_within_limit(&self, next: &[&Member<'a>], draft: &mut Draft) {
        let counts =
            |member: &Member<'_>| member.is_mid_upgrade() || (member.is_updated && !member.is_available());
        let limit = self.spec.update.max_unavailable.round_up(self.members.len() as u32) as usize;
        let mut unavailable = self.members.iter().filter(|member| counts(member)).count();
        for member in next {
            let edit = self.new_images(member);
            let adds_one = edit.restarts() && !counts(member);
            // A pod that is already unready may be upgraded beyond the limit. It counts as unavailable from now on,
            // or each bad image would take down one more pod.
            if adds_one && member.pod.is_ready() && unavailable >= limit {
                return draft.plan.wait(WaitReason::MaxUnavailable, member.pod.meta.key(), "");
            }
            match self.complete(member, edit) {
                Ok(action) => {
                    unavailable += usize::from(adds_one);
                    draft.plan.wait(WaitReason::InPlaceUpdate, member.pod.meta.key(), "");
                    action.into_iter().for_each(|action| draft.act(member, action));
                }
                Err(fault) => {
                    draft.plan.wait(
                        WaitReason::UnreadableUpdateState,
                        member.pod.meta.key(),
                        &fault.to_string(),
                    );
                }
            }
        }
    }

    /// Changes the images that differ between the pod's revision and the latest. The pod's own images decide only if
    /// its revision is gone, since another webhook may have rewritten them, for instance to a mirror.
    fn new_images<'m>(&'m self, member: &'m Member<'a>) -> SidecarEdit<'m> {
        let (mut edit, version) = (self.edit(member), self.snapshot.set.meta.resource_version.to_string());
        // The revision is found by its hash, because OpenKruise may pair a new hash with the previous revision's name.
        let given = self.history.with_hash(&member.hash);
        let is_unchanged = |new: &Sidecar| {
            given.is_some_and(|it| it.sidecars().any(|old| old.name == new.name && old.image == new.image))
        };
        for sidecar in self.spec.content.sidecars().filter(|it| it.keeps_running && !is_unchanged(it)) {
            match Slots::of(member.pod, sidecar) {
                Some(slots) => slots.begin(member, &version, &mut edit),
                None => edit.set_image(&sidecar.name, &sidecar.image),
            }
        }
        edit
    }

    /// Adds the annotations to the edit. It returns `None` until the present annotations that they depend on have
    /// been read.
    fn complete(&self, member: &Member<'_>, mut edit: SidecarEdit<'_>) -> Result<Option<Action>, FieldError> {
        let (set, latest) = (&self.snapshot.set.meta.name, self.history.latest());
        let present = match annotations::depend_on_present_values(latest.content) {
            true => (self.snapshot.annotations_of)(member.pod),
            false => Some(BTreeMap::new()),
        };
        let Some(present) = present else { return Ok(None) };
        for (key, value) in annotations::patches(latest.content, &present)? {
            edit.annotate(key, value);
        }
        let stamp = annotations::stamp(set, latest.name, latest.content, self.snapshot.reconcile.now);
        edit.annotate(marks::HASH, annotations::with_stamp(edit.annotation(marks::HASH), stamp));
        edit.notes.fixed_hash = member.fixed_hash.clone().filter(|hash| *hash != latest.content.fixed_hash);
        let action = edit.into_update(&latest.content.hash);
        let action = action.because(format!("its sidecars are upgraded to revision {}", latest.name));
        Ok(Some(action.announced("SuccessfulUpdatePodInPlace", format!("Upgrading to {}:", latest.name))))
    }
}

/// Replaces a scatter term with the value `*` by one term for each value that several pods share.
fn expand_wildcard(term: &ScatterTerm, pods: &[&Pod]) -> Vec<ScatterTerm> {
    if term.value != "*" {
        return vec![term.clone()];
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for value in pods.iter().filter_map(|pod| pod.meta.labels.get(&term.key)) {
        *counts.entry(value).or_default() += 1;
    }
    let shared = counts.into_iter().filter(|(_, count)| *count > 1);
    shared.map(|(value, _)| ScatterTerm { key: term.key.clone(), value: value.into() }).collect()
}
