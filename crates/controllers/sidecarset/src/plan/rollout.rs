//! Which pods are upgraded next, and with what.

use std::collections::{BTreeMap, HashMap};

use refit_api::names::revision_hash;
use refit_api::sidecarset::marks;
use refit_api::{FieldError, ScatterTerm, WaitReason};
use refit_cache::Pod;
use refit_rollout::stages::{Course, note_for};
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
        if !self.history.is_rolling_back() && self.course != Course::Back {
            return Vec::new();
        }
        let pinned = self.history.pinned().filter(|pinned| *pinned != self.history.latest().name);
        self.members.iter().filter(|it| !it.is_updated && pinned != Some(it.revision.as_str())).collect()
    }

    /// The pods that a rollback returns, or else the old pods that the strategy's selector picks.
    pub(super) fn eligible(&self) -> Vec<&Member<'a>> {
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
        if self.course == Course::Free {
            self.record_current(&mut draft.plan);
        }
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
            for member in &stuck {
                let detail =
                    if member.has_old_kubelet { "its kubelet cannot restart a native sidecar" } else { "" };
                draft.plan.wait(WaitReason::NotUpgradable, member.pod.meta.key(), detail);
            }
            let text = match stuck.iter().all(|member| member.has_old_kubelet) {
                true => "Some pods' kubelets cannot restart native sidecars, so those pods must be recreated",
                false => "Some pods differ in more than their sidecars' images, and must be recreated",
            };
            draft.plan.events.push(Event::normal("NotUpgradablePods", text));
        }
        // No pod is ever stamped with a revision that does not exist.
        if self.history.is_latest_stored() && !matches!(self.course, Course::Held(_)) {
            let can_begin =
                |it: &&Member<'_>| !it.is_about_to_restart() && !draft.handled.contains(&it.pod.meta.uid);
            // A pod that is busy keeps its place in a window.
            candidates.retain(|it| matches!(self.course, Course::Within(_)) || can_begin(it));
            let mut next = self.in_order(&candidates);
            match &self.course {
                Course::Within(window) => self.fill_window(window, &mut next),
                Course::Back => next.sort_by_key(|member| member.pod.is_ready()),
                Course::Free | Course::Held(_) => {}
            }
            next.retain(can_begin);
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

    fn new_images<'m>(&'m self, member: &'m Member<'a>) -> SidecarEdit<'m> {
        let (mut edit, version) = (self.edit(member), self.snapshot.set.meta.resource_version.to_string());
        for sidecar in member.changes(self.wanted.content, self.history) {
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
        let (set, wanted) = (&self.snapshot.set.meta.name, self.wanted);
        let present = match annotations::depend_on_present_values(wanted.content) {
            true => (self.snapshot.annotations_of)(member.pod),
            false => Some(BTreeMap::new()),
        };
        let Some(present) = present else { return Ok(None) };
        for (key, value) in annotations::patches(wanted.content, &present)? {
            edit.annotate(key, value);
        }
        let stamp = annotations::stamp(set, wanted.name, wanted.content, self.snapshot.reconcile.now);
        edit.annotate(marks::HASH, annotations::with_stamp(edit.annotation(marks::HASH), stamp));
        edit.notes.fixed_hash = member.fixed_hash.clone().filter(|hash| *hash != wanted.content.fixed_hash);
        edit.notes.trial = matches!(self.course, Course::Within(_)).then(|| {
            let restarting = edit.restarting(wanted.content);
            note_for(member.pod, revision_hash(wanted.name), restarting, self.snapshot.reconcile.now)
        });
        let action = edit.into_update(&wanted.content.hash);
        let action = action.because(format!("its sidecars are upgraded to revision {}", wanted.name));
        Ok(Some(action.announced("SuccessfulUpdatePodInPlace", format!("Upgrading to {}:", wanted.name))))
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
