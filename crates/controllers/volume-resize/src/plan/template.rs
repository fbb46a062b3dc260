//! Bringing the stored claim templates up to date. A native set has to be deleted and created again for that.
//!
//! The steps are to add the finalizer, save the journal, delete the set, create it, delete the journal and remove
//! the finalizer. Each reconcile takes one step from what it reads live, so the manager may die between any two.

use refit_api::Gate;
use refit_api::protection::{self, Policy};
use refit_api::volumeresize::{RECREATING_FINALIZER, Sizes};
use refit_cache::View;
use refit_runtime::{Event, Target, Verb, Write};
use serde_json::json;

use super::reason::{Reason, ReasonAndMessage};
use super::status::{StatusBuilder, TemplateState};
use super::{Draft, Planner, Purpose};
use crate::journal::{JournalEntry, RECREATED_FROM, RecreationJournal};
use crate::manifest;
use crate::snapshot::Snapshot;
use crate::snapshot::set::{Advanced, TargetSet};

/// A VolumeResize has this finalizer for as long as it may have a journal.
pub(crate) const FINALIZER: &str = RECREATING_FINALIZER;
/// This annotation is put on a set only to change the set's resourceVersion.
const CALLED_OFF: &str = "refit.dev/recreation-called-off";
/// How long a set's owner gets to create it again.
const OWNER_SECONDS: i64 = 30;

impl Planner<'_> {
    pub(super) fn update_template(&self, is_grown: bool, plan: &mut Draft) -> TemplateState {
        let mut sizes = self.targets.clone();
        sizes.retain(|template, target| self.set.sizes.get(template) < Some(target));
        let template = self.template_state(&sizes, is_grown).unwrap_or_else(|| {
            self.take_next_step(&sizes, plan);
            TemplateState::Underway(ReasonAndMessage::new(
                Reason::Recreating,
                "the set is getting its new claim templates",
            ))
        });
        if !matches!(&template, TemplateState::Underway(why) if why.reason == Reason::Recreating) {
            cancel_recreation(self.snapshot, plan);
        }
        template
    }

    /// Returns the state of the templates, or `None` if they can be updated now.
    fn template_state(&self, sizes: &Sizes, is_grown: bool) -> Option<TemplateState> {
        let (set, status) = (self.set, &self.snapshot.resize.status);
        let kept = |reason, message: &str| Some(TemplateState::Kept(ReasonAndMessage::new(reason, message)));
        let waiting = |message: &str| {
            Some(TemplateState::Underway(ReasonAndMessage::new(Reason::WaitingToRecreate, message)))
        };
        let requested = set.requested();
        let is_requested = sizes.iter().all(|(template, size)| requested.get(template) == Some(size));
        let is_reverted = sizes
            .iter()
            .all(|(template, size)| status.reverted_sizes.get(template) == Some(&size.to_string()));
        if sizes.is_empty() {
            Some(TemplateState::InSync)
        } else if !self.spec.updates_template {
            kept(
                Reason::TemplateKept,
                "the stored templates keep their sizes; new claims get the new ones all the same",
            )
        } else if is_reverted {
            kept(
                Reason::TemplateReverted,
                "something else created the set again with its old sizes; change them there",
            )
        } else if let Some(owner) = set.meta.controller().filter(|_| !is_requested) {
            kept(
                Reason::OwnerDisagrees,
                &format!("{} {} owns the set, and has not asked for these sizes", owner.kind, owner.name),
            )
        } else if let Some(refusal) = self.snapshot.refusal_of(Purpose::UpdateTemplate) {
            Some(TemplateState::Underway(ReasonAndMessage::new(Reason::RecreateRefused, &refusal.message)))
        } else if !is_grown || self.spec.paused || self.snapshot.refusal.is_some() {
            waiting("the templates follow once the claims have grown, unless this is paused")
        } else if set.advanced.is_some() {
            None
        } else if let Some(finalizer) = set.meta.finalizers.first() {
            waiting(&format!("the set has the finalizer {finalizer}"))
        } else if self.is_protected_from_deletion() {
            waiting(&format!(
                "the set must be deleted and created again; remove its label {} until then",
                protection::LABEL
            ))
        } else if set.update_revision.is_none() || !self.own_pods().all(|pod| self.is_updated(pod)) {
            waiting("the set's rollout has not finished")
        } else {
            waiting(&self.why_unsettled(None)?)
        }
    }

    fn is_protected_from_deletion(&self) -> bool {
        let policy = self.set.meta.labels.get(protection::LABEL).and_then(Policy::parse);
        self.snapshot.gates.is_on(Gate::ResourcesDeletionProtection)
            && policy.is_some_and(|policy| policy == Policy::Always || self.set.replicas > 0)
    }

    fn take_next_step(&self, sizes: &Sizes, plan: &mut Draft) {
        let (snapshot, set) = (self.snapshot, self.set);
        if let Some(advanced) = &set.advanced {
            let mut patch = json!({"spec": {"volumeClaimTemplates": advanced.claim_templates}});
            manifest::set_sizes(&mut patch, sizes);
            let target = Target { resource: Advanced::RESOURCE, ..Target::unchanged(set) };
            return plan.writes.push(Write::patch(target, patch));
        }
        let Some(live) = &snapshot.live else { return set_finalizer(snapshot, true, plan) };
        let Some(entry) = live.set.as_ref().map(|whole| JournalEntry::new(whole, sizes)) else { return };
        match &live.journal {
            None => plan.writes.push(entry.save(live.journal_key.clone())),
            Some(journal) if journal.entry == entry => {
                // The dry run comes first, so that a set which could not be created again is never deleted.
                plan.writes.push(entry.create_set(set.meta.key()).dry_run());
                plan.writes.push(Write { target: Target::unchanged(set), verb: Verb::Orphan });
                let text = format!("Deleted StatefulSet {} to create it again; its pods stay", set.meta.name);
                plan.events.push(Event::normal("Recreating", text));
            }
            Some(journal) => drop_unused(snapshot, journal, plan),
        }
    }
}

/// Takes the steps after the deletion, and returns whether the deletion has been made.
pub(super) fn finish_recreation(
    snapshot: &Snapshot,
    plan: &mut Draft,
    report: &mut StatusBuilder<'_>,
) -> bool {
    let Some(journal) = snapshot.live.as_ref().and_then(|live| live.journal.as_deref()) else { return false };
    let refusal = snapshot.refusal_of(Purpose::UpdateTemplate).map(|refusal| refusal.message.as_str());
    let mut message = "the set is getting its new claim templates".to_owned();
    match snapshot.set.as_deref().filter(|set| set.advanced.is_none()) {
        Some(set) if set.meta.uid == journal.saved.uid => {
            // A deletion that does not orphan the pods is someone else's, and must not be undone.
            if !(set.meta.terminating && set.meta.has_finalizer("orphan")) {
                return false;
            }
            message = "waiting for the garbage collector to release the set's pods".into();
        }
        None if refusal.is_some_and(|refusal| refusal.contains("is being terminated")) => {
            plan.writes.push(Write::delete(Target::any_state(journal)))
        }
        _ if snapshot.refusal.is_some() => {}
        Some(set) => close(journal, set, plan, report),
        None => {
            let due = journal.meta.created.plus_seconds(OWNER_SECONDS);
            if let Some(owner) = journal.saved.controller().filter(|_| snapshot.now < due) {
                message = format!("waiting for {} {} to create the set again", owner.kind, owner.name);
                plan.look_again_at(due);
            } else {
                plan.writes.push(journal.entry.create_set(journal.saved.key()));
            }
        }
    }
    report.recreating(refusal.map_or(ReasonAndMessage::new(Reason::Recreating, message), |it| {
        ReasonAndMessage::new(Reason::RecreateRefused, it)
    }));
    true
}

/// Ends a recreation once the set exists again.
fn close(journal: &RecreationJournal, set: &TargetSet, plan: &mut Draft, report: &mut StatusBuilder<'_>) {
    let sizes = journal.entry.sizes();
    let is_reverted = sizes.iter().any(|(template, size)| set.sizes.get(template) < Some(size));
    if is_reverted && report.note_reverted(&sizes) {
        // The reverted sizes must be stored before the journal is deleted, or the set would be recreated for ever.
        return;
    }
    if set.meta.annotations.get(RECREATED_FROM) == Some(&journal.saved.uid.to_string()) {
        let write = Write::patch(Target::any_state(set), journal.entry.return_fields());
        plan.writes.push(write);
    }
    plan.writes.push(Write::delete(Target::any_state(journal)));
}

/// Removes a journal that no deletion has followed, and then the finalizer.
pub(super) fn cancel_recreation(snapshot: &Snapshot, plan: &mut Draft) {
    // After a refusal everything stays for the next attempt, which would otherwise begin from scratch at once.
    let Some(live) = snapshot.live.as_ref().filter(|_| snapshot.refusal.is_none()) else { return };
    match &live.journal {
        Some(journal) => drop_unused(snapshot, journal, plan),
        None => set_finalizer(snapshot, false, plan),
    }
}

fn drop_unused(snapshot: &Snapshot, journal: &RecreationJournal, plan: &mut Draft) {
    // A deletion that got no answer may still be on its way. It cannot succeed once the set has changed.
    if let Some(set) =
        snapshot.set.as_deref().filter(|set| set.meta.resource_version == journal.saved.resource_version)
    {
        let patch = json!({"metadata": {"annotations": {CALLED_OFF: set.meta.resource_version.to_string()}}});
        plan.writes.push(Write::patch(Target::unchanged(set), patch));
    }
    plan.writes.push(Write::delete(Target::any_state(journal)));
}

fn set_finalizer(snapshot: &Snapshot, is_held: bool, plan: &mut Draft) {
    let resize = &*snapshot.resize;
    let others = resize.meta.finalizers.iter().map(|name| &**name).filter(|name| *name != FINALIZER);
    let finalizers: Vec<&str> = others.chain(is_held.then_some(FINALIZER)).collect();
    plan.writes
        .push(Write::patch(Target::unchanged(resize), json!({"metadata": {"finalizers": finalizers}})));
}
