//! The status: each claim's progress, and the three conditions.

use refit_api::volumeresize::{ClaimState, ClaimStatus, Sizes, Status};
use refit_api::{Condition, Quantity, Time};
use refit_runtime::Event;

use super::claims::Member;
use super::{Draft, Planner};
use crate::manifest;
use crate::snapshot::Snapshot;

const READY: &str = "Ready";
const PROGRESSING: &str = "Progressing";
const TEMPLATE_IN_SYNC: &str = "TemplateInSync";
const CLAIMS_LISTED: usize = 200;

/// A condition's reason and message.
#[derive(Clone)]
pub(super) struct Cause {
    pub(super) reason: &'static str,
    message: String,
}

impl Cause {
    pub(super) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Cause { reason, message: message.into() }
    }
}

/// Where the stored claim templates stand.
pub(super) enum Template {
    InSync,
    /// They stay behind.
    Kept(Cause),
    Underway(Cause),
}

/// Where the whole request stands.
enum Stage {
    Ready,
    Moving,
    Paused,
    /// Nothing happens until someone acts.
    Stuck,
}

pub(super) struct Report<'a> {
    snapshot: &'a Snapshot,
    status: Status,
    warning: Option<Event>,
}

impl<'a> Report<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        Report { snapshot, status: snapshot.resize.status.clone(), warning: None }
    }

    pub(super) fn inactive(&mut self, cause: Cause) {
        // A set that is created again must give its first claims the accepted sizes.
        if cause.reason != "StatefulSetNotFound" {
            self.status.accepted_sizes.clear();
        }
        (self.status.claims, self.status.total_claims, self.status.grown_claims) = Default::default();
        self.conclude(Stage::Stuck, &cause);
        self.set(TEMPLATE_IN_SYNC, None, &cause);
    }

    pub(super) fn recreating(&mut self, cause: Cause) {
        self.conclude(if cause.reason == "Recreating" { Stage::Moving } else { Stage::Stuck }, &cause);
        self.set(TEMPLATE_IN_SYNC, Some(false), &cause);
    }

    /// Returns whether that is news.
    pub(super) fn note_reverted(&mut self, sizes: &Sizes) -> bool {
        self.status.reverted_sizes = manifest::printed(sizes);
        self.status.reverted_sizes != self.snapshot.resize.status.reverted_sizes
    }

    pub(super) fn active(&mut self, planner: &Planner<'_>, obstacle: Option<Cause>, template: Template) {
        let mut members: Vec<_> = planner.members.iter().collect();
        members.sort_by_key(|member| member.state == ClaimState::Done);
        self.status.total_claims = members.len() as u32;
        self.status.grown_claims = members.iter().filter(|member| member.is_grown()).count() as u32;
        self.status.claims = members.iter().take(CLAIMS_LISTED).map(|member| claim_status(member)).collect();
        self.accept(planner, obstacle.is_none());
        let (stage, cause) = match (obstacle, self.growth(planner), &template) {
            (Some(obstacle), ..) => (Stage::Stuck, obstacle),
            (_, Some(unfinished), _) => unfinished,
            (.., Template::Underway(_)) if planner.spec.paused => paused(),
            (.., Template::Underway(cause)) if cause.reason == "RecreateRefused" => {
                (Stage::Stuck, cause.clone())
            }
            (.., Template::Underway(cause)) => (Stage::Moving, cause.clone()),
            _ => (Stage::Ready, Cause::new("Grown", self.count())),
        };
        self.conclude(stage, &cause);
        match template {
            Template::InSync => self.set(TEMPLATE_IN_SYNC, Some(true), &Cause::new("InSync", "")),
            Template::Kept(cause) | Template::Underway(cause) => {
                self.set(TEMPLATE_IN_SYNC, Some(false), &cause)
            }
        }
    }

    pub(super) fn finish(self, plan: &mut Draft) {
        if self.status != self.snapshot.resize.status && !self.snapshot.resize.meta.terminating {
            plan.status = Some(self.status);
            plan.events.extend(self.warning);
        }
    }

    /// A size that is refused, or that a driver fails at, must not reach new claims and block a scale-up.
    fn accept(&mut self, planner: &Planner<'_>, is_granted: bool) {
        let before = std::mem::take(&mut self.status.accepted_sizes);
        if planner.is_halted() {
            return;
        }
        let is_checked = is_granted && !planner.spec.paused && self.snapshot.refusal.is_none();
        let accepted = |(template, target): (&String, &Quantity)| {
            let size = if is_checked { *target } else { before.get(template)?.parse().ok()? };
            Some((template.clone(), size.min(*target).to_string()))
        };
        self.status.accepted_sizes = planner.targets.iter().filter_map(accepted).collect();
    }

    /// `None` once the claims have grown. An unbound claim is grown later, and delays nothing.
    fn growth(&self, planner: &Planner<'_>) -> Option<(Stage, Cause)> {
        let first = |state, reason| {
            let member = planner.members.iter().find(|member| member.state == state)?;
            Some(Cause::new(reason, format!("claim {}: {}", member.claim.meta.name, member.message)))
        };
        let stuck =
            first(ClaimState::Failed, "Infeasible").or(first(ClaimState::DetachRequired, "DetachRequired"));
        if let Some(cause) = stuck {
            return Some((Stage::Stuck, cause));
        }
        planner.members.iter().find(|member| !member.is_grown() && member.claim.capacity.is_some())?;
        Some(match first(ClaimState::RestartRequired, "RestartRequired") {
            _ if planner.spec.paused => paused(),
            Some(cause) if planner.spec.may_restart => (Stage::Moving, cause),
            Some(cause) => (Stage::Stuck, cause),
            None => (Stage::Moving, Cause::new("Growing", self.count())),
        })
    }

    fn count(&self) -> String {
        format!("{} of {} claims have grown", self.status.grown_claims, self.status.total_claims)
    }

    fn conclude(&mut self, stage: Stage, cause: &Cause) {
        let is_news = !self.status.conditions.iter().any(|it| it.kind == READY && it.reason == cause.reason);
        if is_news && matches!(stage, Stage::Stuck) {
            self.warning = Some(Event::warning(cause.reason, &cause.message));
        }
        self.status.observed_generation = self.snapshot.resize.meta.generation;
        self.set(READY, Some(matches!(stage, Stage::Ready)), cause);
        self.set(PROGRESSING, Some(matches!(stage, Stage::Moving)), cause);
    }

    fn set(&mut self, kind: &str, is_true: Option<bool>, cause: &Cause) {
        let conditions = &mut self.status.conditions;
        let at = conditions.iter().position(|condition| condition.kind == kind).unwrap_or_else(|| {
            conditions.push(Condition { kind: kind.into(), ..Condition::default() });
            conditions.len() - 1
        });
        let (condition, status) =
            (&mut conditions[at], is_true.map_or("Unknown", |it| if it { "True" } else { "False" }));
        if condition.status != status {
            (condition.status, condition.last_transition_time) =
                (status.into(), Some(self.snapshot.now.whole_second()));
        }
        (condition.reason, condition.message) = (cause.reason.into(), cause.message.clone());
    }
}

/// Since when nothing has been known of the set.
pub(super) fn missing_since(snapshot: &Snapshot) -> Time {
    let mut conditions = snapshot.resize.status.conditions.iter();
    let unknown = conditions.find(|it| it.kind == TEMPLATE_IN_SYNC && it.status == "Unknown");
    unknown.and_then(|condition| condition.last_transition_time).unwrap_or(snapshot.now)
}

fn paused() -> (Stage, Cause) {
    (Stage::Paused, Cause::new("Paused", "nothing new is started"))
}

fn claim_status(member: &Member<'_>) -> ClaimStatus {
    ClaimStatus {
        name: member.claim.meta.name.to_string(),
        request: member.claim.spec.request.to_string(),
        capacity: member.claim.capacity.map(|size| size.to_string()).unwrap_or_default(),
        state: member.state,
        message: member.message.clone(),
    }
}
