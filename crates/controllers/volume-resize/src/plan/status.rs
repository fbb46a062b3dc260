//! The status: each claim's progress, and the conditions.

use refit_api::volumeresize::{ClaimState, ClaimStatus, Sizes, Status};
use refit_api::{Condition, Quantity, Time};
use refit_runtime::Event;

use super::claims::Member;
use super::reason::{Reason, ReasonAndMessage};
use super::{Draft, Planner};
use crate::manifest;
use crate::snapshot::Snapshot;

const READY: &str = "Ready";
const PROGRESSING: &str = "Progressing";
const TEMPLATE_IN_SYNC: &str = "TemplateInSync";
const CLAIMS_LISTED: usize = 200;

/// The state of the set's stored claim templates.
pub(super) enum TemplateState {
    InSync,
    /// The templates keep their old sizes.
    Kept(ReasonAndMessage),
    Underway(ReasonAndMessage),
}

/// The state of the whole VolumeResize.
enum ResizeStage {
    Ready,
    Moving,
    Paused,
    /// Nothing happens until someone acts.
    Stuck,
}

pub(super) struct StatusBuilder<'a> {
    snapshot: &'a Snapshot,
    status: Status,
    warning: Option<Event>,
}

impl<'a> StatusBuilder<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        StatusBuilder { snapshot, status: snapshot.resize.status.clone(), warning: None }
    }

    pub(super) fn inactive(&mut self, why: ReasonAndMessage) {
        // A set that is created again must give its first claims the accepted sizes.
        if why.reason != Reason::StatefulSetNotFound {
            self.status.accepted_sizes.clear();
        }
        (self.status.claims, self.status.total_claims, self.status.grown_claims) = Default::default();
        self.conclude(ResizeStage::Stuck, &why);
        self.set(TEMPLATE_IN_SYNC, None, &why);
    }

    pub(super) fn recreating(&mut self, why: ReasonAndMessage) {
        self.conclude(
            if why.reason == Reason::Recreating { ResizeStage::Moving } else { ResizeStage::Stuck },
            &why,
        );
        self.set(TEMPLATE_IN_SYNC, Some(false), &why);
    }

    /// Records that the set was created again with its old sizes, and returns whether the stored status lacks that.
    pub(super) fn note_reverted(&mut self, sizes: &Sizes) -> bool {
        self.status.reverted_sizes = manifest::printed(sizes);
        self.status.reverted_sizes != self.snapshot.resize.status.reverted_sizes
    }

    pub(super) fn active(
        &mut self,
        planner: &Planner<'_>,
        obstacle: Option<ReasonAndMessage>,
        template: TemplateState,
    ) {
        let mut members: Vec<_> = planner.members.iter().collect();
        members.sort_by_key(|member| member.state == ClaimState::Done);
        self.status.total_claims = members.len() as u32;
        self.status.grown_claims = members.iter().filter(|member| member.is_grown()).count() as u32;
        self.status.claims = members.iter().take(CLAIMS_LISTED).map(|member| claim_status(member)).collect();
        self.accept(planner, obstacle.is_none());
        let (stage, why) = match (obstacle, self.growth(planner), &template) {
            (Some(obstacle), ..) => (ResizeStage::Stuck, obstacle),
            (_, Some(unfinished), _) => unfinished,
            (.., TemplateState::Underway(_)) if planner.spec.paused => paused(),
            (.., TemplateState::Underway(why)) if why.reason == Reason::RecreateRefused => {
                (ResizeStage::Stuck, why.clone())
            }
            (.., TemplateState::Underway(why)) => (ResizeStage::Moving, why.clone()),
            _ => (ResizeStage::Ready, ReasonAndMessage::new(Reason::Grown, self.count())),
        };
        self.conclude(stage, &why);
        match template {
            TemplateState::InSync => {
                self.set(TEMPLATE_IN_SYNC, Some(true), &ReasonAndMessage::new(Reason::InSync, ""))
            }
            TemplateState::Kept(why) | TemplateState::Underway(why) => {
                self.set(TEMPLATE_IN_SYNC, Some(false), &why)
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

    /// Returns the state of an unfinished growth, or `None` once the claims have grown. An unbound claim is grown
    /// later, and delays nothing.
    fn growth(&self, planner: &Planner<'_>) -> Option<(ResizeStage, ReasonAndMessage)> {
        let first = |state, reason| {
            let member = planner.members.iter().find(|member| member.state == state)?;
            Some(ReasonAndMessage::new(
                reason,
                format!("claim {}: {}", member.claim.meta.name, member.message),
            ))
        };
        let stuck = first(ClaimState::Failed, Reason::Infeasible)
            .or(first(ClaimState::DetachRequired, Reason::DetachRequired));
        if let Some(why) = stuck {
            return Some((ResizeStage::Stuck, why));
        }
        planner.members.iter().find(|member| !member.is_grown() && member.claim.capacity.is_some())?;
        Some(match first(ClaimState::RestartRequired, Reason::RestartRequired) {
            _ if planner.spec.paused => paused(),
            Some(why) if planner.spec.may_restart => (ResizeStage::Moving, why),
            Some(why) => (ResizeStage::Stuck, why),
            None => (ResizeStage::Moving, ReasonAndMessage::new(Reason::Growing, self.count())),
        })
    }

    fn count(&self) -> String {
        format!("{} of {} claims have grown", self.status.grown_claims, self.status.total_claims)
    }

    fn conclude(&mut self, stage: ResizeStage, why: &ReasonAndMessage) {
        let is_new_reason =
            !self.status.conditions.iter().any(|it| it.kind == READY && it.reason == why.reason.as_str());
        if is_new_reason && matches!(stage, ResizeStage::Stuck) {
            self.warning = Some(Event::warning(why.reason.as_str(), &why.message));
        }
        self.status.observed_generation = self.snapshot.resize.meta.generation;
        self.set(READY, Some(matches!(stage, ResizeStage::Ready)), why);
        self.set(PROGRESSING, Some(matches!(stage, ResizeStage::Moving)), why);
        if why.reason.is_failure() {
            self.set(Condition::STALLED, Some(true), why);
        } else {
            self.status.conditions.retain(|condition| condition.kind != Condition::STALLED);
        }
    }

    fn set(&mut self, kind: &str, is_true: Option<bool>, why: &ReasonAndMessage) {
        let (conditions, now) = (&mut self.status.conditions, self.snapshot.now);
        let new = Condition::new(kind, is_true, why.reason.as_str(), &why.message, conditions, now);
        match conditions.iter_mut().find(|condition| condition.kind == kind) {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
}

/// Returns the time since which the set has been missing.
pub(super) fn missing_since(snapshot: &Snapshot) -> Time {
    let mut conditions = snapshot.resize.status.conditions.iter();
    let unknown = conditions.find(|it| it.kind == TEMPLATE_IN_SYNC && it.status == "Unknown");
    unknown.and_then(|condition| condition.last_transition_time).unwrap_or(snapshot.now)
}

fn paused() -> (ResizeStage, ReasonAndMessage) {
    (ResizeStage::Paused, ReasonAndMessage::new(Reason::Paused, "nothing new is started"))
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
