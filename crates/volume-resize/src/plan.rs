//! Decides what to do for one VolumeResize.

mod claims;
mod growth;
mod restart;
mod status;
mod template;

use refit_api::Time;
use refit_api::volumeresize::{FOLLOWS_MANIFEST, Sizes, Status, VolumeResize};
use refit_cache::Name;
use refit_runtime::{Event, Target, Write};
use serde_json::json;

use self::claims::Member;
use self::status::{Cause, Report};
pub use self::template::FINALIZER;
use crate::manifest;
use crate::quota::Growth;
use crate::set::Set;
use crate::snapshot::{Resize, Snapshot};

/// How long after a refusal the step is tried again. Nothing wakes us when a quota or a budget changes.
const RETRY_SECONDS: i64 = 5;
/// How long a VolumeResize that Refit made outlives its set, which an owner may be about to create again.
const ORPHAN_SECONDS: i64 = 600;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Taken in order, up to the first that does not succeed. The status is written after the last.
    pub(crate) steps: Vec<Step>,
    pub(crate) status: Option<Status>,
    /// Recorded once the steps and the status are written.
    pub(crate) events: Vec<Event>,
    pub(crate) look_again: Option<Time>,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) purpose: Purpose,
    pub(crate) subject: Name,
    pub(crate) request: Request,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    FitQuota,
    Grow,
    Restart,
    UpdateTemplate,
    /// Changes to the VolumeResize itself.
    Upkeep,
}

#[derive(Debug)]
pub(crate) enum Request {
    Write(Write),
    /// A write as a dry run.
    Try(Write),
    FitQuota(Vec<Growth>),
    Evict(Target),
    /// Deletes an object and leaves what it owns.
    Orphan(Target),
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) purpose: Purpose,
    pub(crate) subject: Name,
    pub(crate) message: String,
}

impl Plan {
    fn step(&mut self, purpose: Purpose, subject: &str, request: Request) {
        self.steps.push(Step { purpose, subject: subject.into(), request });
    }

    fn upkeep(&mut self, write: Write) {
        let subject = write.target.key.name.clone();
        self.step(Purpose::Upkeep, &subject, Request::Write(write));
    }

    fn look_again_at(&mut self, time: Time) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }
}

impl Snapshot {
    fn refusal_of(&self, purpose: Purpose) -> Option<&Refusal> {
        self.refusal.as_ref().filter(|refusal| refusal.purpose == purpose)
    }
}

/// A VolumeResize that is in charge of a set that exists.
struct Planner<'a> {
    snapshot: &'a Snapshot,
    spec: &'a VolumeResize,
    set: &'a Set,
    targets: Sizes,
    members: Vec<Member<'a>>,
}

pub(crate) fn plan(snapshot: &Snapshot) -> Plan {
    let (mut plan, mut report) = (Plan::default(), Report::new(snapshot));
    if snapshot.refusal.is_some() {
        plan.look_again_at(snapshot.now.plus_seconds(RETRY_SECONDS));
    }
    // A set that Refit has deleted is brought back whatever else holds.
    if !template::finish_recreation(snapshot, &mut plan, &mut report) {
        match Planner::new(snapshot) {
            Ok(planner) if planner.follow_manifest(&mut plan) => return plan,
            Ok(planner) => planner.plan(&mut plan, &mut report),
            Err(cause) => {
                template::stand_down(snapshot, &mut plan);
                retire(snapshot, &cause, &mut plan);
                report.inactive(cause);
            }
        }
    }
    report.finish(&mut plan);
    plan
}

impl<'a> Planner<'a> {
    fn new(snapshot: &'a Snapshot) -> Result<Self, Cause> {
        let resize = &snapshot.resize;
        let spec = resize.spec.as_deref().map_err(|error| Cause::new("InvalidSpec", error))?;
        let name = &spec.set_name;
        if resize.meta.terminating {
            return Err(Cause::new("Terminating", "this VolumeResize is being deleted"));
        }
        if let Some(first) = in_charge(&snapshot.rivals).filter(|first| first.meta.uid != resize.meta.uid) {
            let message = format!("VolumeResize {} is in charge of StatefulSet {name}", first.meta.name);
            return Err(Cause::new("Conflict", message));
        }
        let Some(set) = snapshot.set.as_deref().filter(|set| !set.meta.terminating) else {
            let message = format!("this namespace has no StatefulSet {name}, or it is being deleted");
            return Err(Cause::new("StatefulSetNotFound", message));
        };
        let mut targets = set.requested();
        for (template, size) in &spec.sizes {
            if set.sizes.contains_key(template) {
                let target = targets.entry(template.clone()).or_insert(*size);
                *target = (*target).max(*size);
            } else if !follows_manifest(resize) || targets.is_empty() {
                let message = format!("StatefulSet {name} has no claim template {template} with a size");
                return Err(Cause::new("ClaimTemplateNotFound", message));
            }
        }
        let members = claims::members(snapshot, spec, set, &targets);
        Ok(Planner { snapshot, spec, set, targets, members })
    }

    fn plan(mut self, plan: &mut Plan, report: &mut Report<'_>) {
        let obstacle = self.grow(plan);
        if obstacle.is_none() {
            self.restart(plan);
        }
        let is_grown = obstacle.is_none() && self.members.iter().all(Member::is_grown);
        let template = self.update_template(is_grown, plan);
        report.active(&self, obstacle, template);
    }

    /// Returns whether the sizes have to change first.
    fn follow_manifest(&self, plan: &mut Plan) -> bool {
        let resize = &*self.snapshot.resize;
        let sizes =
            self.targets.keys().filter_map(|name| Some((name.clone(), self.set.manifest_size(name)?)));
        let sizes: Sizes = sizes.collect();
        let is_behind = follows_manifest(resize) && sizes != self.spec.sizes;
        if is_behind {
            let patch = json!({"spec": {"claims": manifest::listed(&sizes)}});
            plan.upkeep(Write::patch(Target::unchanged(resize), patch));
        }
        is_behind
    }
}

fn follows_manifest(resize: &Resize) -> bool {
    resize.meta.labels.has(FOLLOWS_MANIFEST)
}

/// One that has begun to recreate the set, else the oldest hand-written one, else Refit's own.
pub(crate) fn in_charge(rivals: &[std::sync::Arc<Resize>]) -> Option<&Resize> {
    let is_recreating = |resize: &Resize| resize.meta.has_finalizer(FINALIZER);
    let standing = rivals.iter().map(|it| &**it).filter(|it| !it.meta.terminating || is_recreating(it));
    standing.min_by_key(|it| (!is_recreating(it), follows_manifest(it), it.meta.created, &it.meta.name))
}

/// Refit deletes a VolumeResize of its own making once that has no more use.
fn retire(snapshot: &Snapshot, cause: &Cause, plan: &mut Plan) {
    let resize = &*snapshot.resize;
    let due = match cause.reason {
        _ if !follows_manifest(resize) || !plan.steps.is_empty() => return,
        "Conflict" => snapshot.now,
        "StatefulSetNotFound" => status::missing_since(snapshot).plus_seconds(ORPHAN_SECONDS),
        _ => return,
    };
    if due <= snapshot.now {
        plan.upkeep(Write::delete(Target::unchanged(resize)));
    } else {
        plan.look_again_at(due);
    }
}
