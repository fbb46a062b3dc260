//! Decides what to do for one VolumeResize.

mod claims;
mod growth;
mod quota;
mod reason;
mod restart;
mod status;
mod template;

use refit_api::Time;
use refit_api::volumeresize::{FOLLOWS_MANIFEST, SetKind, Sizes, Status, VolumeResize};
use refit_cache::{Name, Pod, Pvc, View};
use refit_runtime::{Action, Event, Intent, Plan, ReconcileContext, Target, Unread, Verb, Write, WriteError};
use serde_json::{Value, json};

use self::claims::Member;
use self::quota::ClassGrowth;
use self::reason::{Reason, ReasonAndMessage};
use self::status::StatusBuilder;
pub(crate) use self::template::FINALIZER;
use crate::manifest;
use crate::snapshot::set::TargetSet;
use crate::snapshot::{ResizeObject, Snapshot};

/// How soon the quotas are read again when they are too small. No watch tells when they change.
pub(crate) const RETRY_SECONDS: i64 = 5;
/// How long a VolumeResize that Refit made outlives its set, which an owner may be about to create again.
const ORPHAN_SECONDS: i64 = 600;

/// The parts of a plan, while they are being gathered.
#[derive(Debug, Default)]
struct Draft {
    /// These writes are made in order, up to the first that does not succeed. The status is written after the last.
    writes: Vec<Write>,
    /// No write is made unless the namespace's quotas have room for this.
    growth: Vec<ClassGrowth>,
    status: Option<Status>,
    /// These events are recorded once the writes and the status are stored.
    events: Vec<Event>,
    look_again: Option<Time>,
}

/// What a refused write was for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    FitQuota,
    Grow,
    Restart,
    UpdateTemplate,
    /// Changes to the VolumeResize itself.
    Upkeep,
}

#[derive(Clone, Debug)]
pub(crate) struct RefusedWrite {
    pub(crate) purpose: Purpose,
    pub(crate) subject: Name,
    pub(crate) message: String,
}

impl Purpose {
    pub(crate) fn of_write_to(resource: refit_cache::Resource) -> Self {
        let by_kind = [
            (Pvc::RESOURCE, Self::Grow),
            (Pod::RESOURCE, Self::Restart),
            (ResizeObject::RESOURCE, Self::Upkeep),
        ];
        by_kind
            .into_iter()
            .find(|(kind, _)| *kind == resource)
            .map_or(Self::UpdateTemplate, |(_, purpose)| purpose)
    }
}

impl Draft {
    fn look_again_at(&mut self, time: Time) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }

    fn writes_to(&self, error: &WriteError) -> bool {
        self.writes.iter().any(|it| (it.target.resource, &it.target.key) == (error.resource, &error.key))
    }

    /// Returns a plan with one action, which makes all the writes and then writes the status.
    fn into_plan(mut self, resize: &ResizeObject, intent: Intent) -> Plan {
        let needs_live_state = self.writes.iter().any(|write| write.verb == Verb::Evict);
        // The runtime backs off by subject, so a refused write must not delay a later plan for another object.
        let subject = self.writes.last().map_or(&resize.meta.name, |write| &write.target.key.name).clone();
        self.writes.extend(self.status.map(|status| Write::status(resize, &status)));
        let action =
            Action::new(intent, &subject, self.writes).because("its volume grows only at the next mount");
        let action = Action { events: self.events, ..action };
        Plan { look_again: self.look_again, needs_live_state, ..action.into() }
    }
}

impl Snapshot {
    fn refusal_of(&self, purpose: Purpose) -> Option<&RefusedWrite> {
        self.refusal.as_ref().filter(|refusal| refusal.purpose == purpose)
    }
}

/// Plans for a VolumeResize that is in charge of a set that exists.
struct Planner<'a> {
    snapshot: &'a Snapshot,
    spec: &'a VolumeResize,
    set: &'a TargetSet,
    targets: Sizes,
    members: Vec<Member<'a>>,
}

/// `quotas` gives the ResourceQuotas of the namespace, and is called only when claims are to grow.
pub(crate) fn plan(
    mut snapshot: Snapshot,
    quotas: &dyn Fn() -> Result<Vec<Value>, Unread>,
    reconcile: &ReconcileContext<'_>,
) -> Plan {
    let (attempt, resize) = (draft(&snapshot), snapshot.resize.clone());
    if !attempt.growth.is_empty() {
        let Ok(quotas) = quotas() else { return Plan::default() };
        if let Some(message) = quota::excess(&quotas, &attempt.growth) {
            snapshot.refusal =
                Some(RefusedWrite { purpose: Purpose::FitQuota, subject: Name::default(), message });
            let mut plan = draft(&snapshot).into_plan(&resize, Intent::Prepare);
            plan.look_again_at(snapshot.now.plus_seconds(RETRY_SECONDS));
            return plan;
        }
    }
    let failed =
        reconcile.failures.iter().filter(|failure| failure.intent == Intent::Maintain).map(|it| &it.error);
    let mut refused =
        failed.filter(|error| error.cause != refit_runtime::Cause::NoAnswer && attempt.writes_to(error));
    let Some(error) = refused.next() else { return attempt.into_plan(&resize, Intent::Maintain) };
    // The attempt stays planned, so that the runtime tries it again. A second action reports the refusal.
    let (purpose, subject) = (Purpose::of_write_to(error.resource), error.key.name.clone());
    snapshot.refusal = Some(RefusedWrite { purpose, subject, message: error.message.clone() });
    let mut reaction = draft(&snapshot);
    reaction.writes.retain(|write| !attempt.writes.contains(write));
    let mut plan = attempt.into_plan(&resize, Intent::Maintain);
    plan.actions.extend(reaction.into_plan(&resize, Intent::Prepare).actions);
    plan
}

fn draft(snapshot: &Snapshot) -> Draft {
    let (mut plan, mut report) = (Draft::default(), StatusBuilder::new(snapshot));
    // A set that Refit has deleted is created again before anything else is considered.
    if !template::finish_recreation(snapshot, &mut plan, &mut report) {
        match Planner::new(snapshot) {
            Ok(planner) if planner.follow_manifest(&mut plan) => return plan,
            Ok(planner) => planner.plan(&mut plan, &mut report),
            Err(why) => {
                template::cancel_recreation(snapshot, &mut plan);
                delete_if_unused(snapshot, &why, &mut plan);
                report.inactive(why);
            }
        }
    }
    report.finish(&mut plan);
    plan
}

impl<'a> Planner<'a> {
    fn new(snapshot: &'a Snapshot) -> Result<Self, ReasonAndMessage> {
        let resize = &snapshot.resize;
        let spec =
            resize.spec.as_deref().map_err(|error| ReasonAndMessage::new(Reason::InvalidSpec, error))?;
        let (kind, name) = (spec.set_kind.as_str(), &spec.set_name);
        if resize.meta.terminating {
            return Err(ReasonAndMessage::new(Reason::Terminating, "this VolumeResize is being deleted"));
        }
        if let Some(first) =
            in_charge(&snapshot.resizes_of_set).filter(|first| first.meta.uid != resize.meta.uid)
        {
            let message = format!("VolumeResize {} is in charge of {kind} {name}", first.meta.name);
            return Err(ReasonAndMessage::new(Reason::Conflict, message));
        }
        let Some(set) = snapshot.set.as_deref().filter(|set| !set.meta.terminating) else {
            let message = format!("this namespace has no {kind} {name}, or it is being deleted");
            let reason = match spec.set_kind {
                SetKind::StatefulSet => Reason::StatefulSetNotFound,
                SetKind::CloneSet => Reason::CloneSetNotFound,
            };
            return Err(ReasonAndMessage::new(reason, message));
        };
        let mut targets = set.requested();
        for (template, size) in &spec.sizes {
            if set.sizes.contains_key(template) {
                let target = targets.entry(template.clone()).or_insert(*size);
                *target = (*target).max(*size);
            } else if !follows_manifest(resize) || targets.is_empty() {
                let message = format!("{kind} {name} has no claim template {template} with a size");
                return Err(ReasonAndMessage::new(Reason::ClaimTemplateNotFound, message));
            }
        }
        let members = claims::members(snapshot, spec, set, &targets);
        Ok(Planner { snapshot, spec, set, targets, members })
    }

    fn plan(mut self, plan: &mut Draft, report: &mut StatusBuilder<'_>) {
        let obstacle = self.grow(plan);
        if obstacle.is_none() {
            self.restart(plan);
        }
        let is_grown = obstacle.is_none() && self.members.iter().all(Member::is_grown);
        let template = self.update_template(is_grown, plan);
        report.active(&self, obstacle, template);
    }

    /// Plans to copy the manifest's sizes into a VolumeResize that follows it, and returns whether they differ.
    fn follow_manifest(&self, plan: &mut Draft) -> bool {
        let resize = &*self.snapshot.resize;
        let sizes =
            self.targets.keys().filter_map(|name| Some((name.clone(), self.set.manifest_size(name)?)));
        let sizes: Sizes = sizes.collect();
        let is_behind = follows_manifest(resize) && sizes != self.spec.sizes;
        if is_behind {
            let patch = json!({"spec": {"claims": manifest::listed(&sizes)}});
            plan.writes.push(Write::patch(Target::unchanged(resize), patch));
        }
        is_behind
    }
}

fn follows_manifest(resize: &ResizeObject) -> bool {
    resize.meta.labels.has(FOLLOWS_MANIFEST)
}

/// Returns the VolumeResize that is in charge of a set. That is the one that has begun to recreate the set, or else
/// the oldest that a user wrote, or else the one that Refit created.
pub(crate) fn in_charge(resizes_of_set: &[std::sync::Arc<ResizeObject>]) -> Option<&ResizeObject> {
    let is_recreating = |resize: &ResizeObject| resize.meta.has_finalizer(FINALIZER);
    let candidates =
        resizes_of_set.iter().map(|it| &**it).filter(|it| !it.meta.terminating || is_recreating(it));
    candidates.min_by_key(|it| (!is_recreating(it), follows_manifest(it), it.meta.created, &it.meta.name))
}

/// Plans to delete a VolumeResize that Refit created, once its set is gone or another VolumeResize is in charge.
fn delete_if_unused(snapshot: &Snapshot, why: &ReasonAndMessage, plan: &mut Draft) {
    let resize = &*snapshot.resize;
    let due = match why.reason {
        _ if !follows_manifest(resize) || !plan.writes.is_empty() => return,
        Reason::Conflict => snapshot.now,
        Reason::StatefulSetNotFound | Reason::CloneSetNotFound => {
            status::missing_since(snapshot).plus_seconds(ORPHAN_SECONDS)
        }
        _ => return,
    };
    if due <= snapshot.now {
        plan.writes.push(Write::delete(Target::unchanged(resize)));
    } else {
        plan.look_again_at(due);
    }
}
