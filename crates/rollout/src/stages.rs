//! Staged rollouts: takes a revision through a policy's stages, judges it, and says how far it may spread.
//!
//! The *target* is the revision of the template, and the *good* revision is the last that passed. *Trial pods* have
//! the target. [`decide`] makes at most one step, which is one conditional write to the record on the target. Pods
//! move only by the record that is stored, so a manager may be killed at any point.

mod judgement;
mod policies;
mod records;
mod requests;
pub mod transitions;
mod trial;
pub(crate) mod workload;

use std::collections::HashSet;
use std::sync::Arc;

pub use policies::{AppliedPolicy, PolicyStores};
pub use records::{good, has_passed_lately, passed, record_of};
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{PolicyStage, RolloutPhase, RolloutRecord, StagedStatus, TrialNote};
use refit_api::{Time, Wait, WaitReason};
use refit_cache::{Meta, Name, Node, Pod, Revision};
use refit_runtime::{Plan, ReconcileContext};
pub use requests::{RequestMeans, accept_request, new_request, outdated_request, request_keeper};
pub use trial::note_for;
pub use workload::{StagingInputs, TrialRank};

use crate::{ConditionReport, RolloutStage, current};

/// This reason to skip a rollout, like the next two, holds for every kind.
pub const NO_PODS: &str = "there are no pods";
pub const NO_GOOD: &str = "no revision has passed yet";
pub const PASSED_LATELY: &str = "it is one of the last two revisions that passed";

/// Looks up a node by its name.
pub type NodeLookup<'a> = &'a dyn Fn(&str) -> Option<Arc<Node>>;

/// Everything that a staged rollout depends on, whatever the kind of its owner.
pub struct StageInputs<'a> {
    pub owner: &'a Meta,
    pub policy: Option<&'a AppliedPolicy>,
    /// This is `None` until the target is stored and has the highest number.
    pub target: Option<&'a Revision>,
    /// The hash that ends the target's name.
    pub hash: &'a str,
    /// The owner's revisions, including the target.
    pub revisions: &'a [&'a Revision],
    pub pods: &'a [StagedPod<'a>],
    /// Names the containers and init containers that are judged.
    pub containers: &'a dyn Fn() -> Vec<String>,
    pub node: NodeLookup<'a>,
    /// Gives the window of the last of these stages, which began at this time.
    pub window: &'a dyn Fn(&[PolicyStage], Time) -> StageWindow,
    /// Why this owner's rollout cannot have stages, worded to follow "because".
    pub skip: Option<&'a str>,
    pub is_paused: bool,
    pub has_claims: bool,
    /// What the stored status waits for.
    pub waited: &'a [Wait],
    pub reconcile: &'a ReconcileContext<'a>,
}

/// One of the owner's pods. Pods that are terminating or finished are not judged.
pub struct StagedPod<'a> {
    pub pod: &'a Pod,
    /// This is `None` if the pod's revision is gone.
    pub revision: Option<&'a Revision>,
    pub is_available: bool,
    pub note: Option<&'a TrialNote>,
}

/// The pods that may have the target during a stage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageWindow {
    pub pods: u32,
    /// How many of those pods the user's own partition lets the target reach.
    pub allowed: u32,
    /// How many of those places are for pods of [`TrialRank::Urgent`].
    pub urgent: u32,
    /// How many of those places are beyond the stage's own, and are there only for urgent pods.
    pub for_urgent: u32,
    /// The nodes of those pods, for a DaemonSet.
    pub nodes: HashSet<Name>,
}

impl StageWindow {
    /// The window of the last of `stages` among `size` pods. No stage is smaller than an earlier one.
    pub fn of(stages: &[PolicyStage], size: u32, partition: u32) -> Self {
        let pods = stages.iter().map(|stage| stage.pods.round_up(size)).max().unwrap_or(0).min(size);
        StageWindow { pods, allowed: pods.min(size.saturating_sub(partition)), ..StageWindow::default() }
    }
}

/// What the pods are to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Course {
    /// The target spreads as it would without a policy.
    Free,
    /// The target spreads within the window. Pods that are created outside it get the good revision.
    Within(StageWindow),
    /// No update starts. Lost pods are created with the target until this many have it.
    Held(u32),
    /// All pods return to the good revision, whatever the partition.
    Back,
}

/// What [`decide`] has decided.
pub struct Staged<'a> {
    pub course: Course,
    /// While the course is not `Free`, this is never the target.
    pub good: Option<&'a Revision>,
    pub status: Option<StagedStatus>,
    /// The caller must store these notes on their pods, which are not judged until then.
    pub notes: Vec<(&'a Pod, TrialNote)>,
    /// Enough pods are available, and the stage waits only for time, checks or approval.
    pub is_resting: bool,
    /// The user's partition cuts the stage short, and the pods that it allows have baked.
    has_baked_at_partition: bool,
}

impl Staged<'_> {
    /// Drops the good revision and the notes, which borrow from the inputs.
    pub fn detached(self) -> Staged<'static> {
        let Staged { course, status, is_resting, has_baked_at_partition, .. } = self;
        Staged { course, good: None, status, notes: Vec::new(), is_resting, has_baked_at_partition }
    }

    /// Corrects how far the pods say that the rollout has come. A rollout is not complete before it has passed.
    pub fn progress(&self, of_pods: RolloutStage) -> RolloutStage {
        match (&self.course, of_pods) {
            (Course::Free, _) => of_pods,
            (_, RolloutStage::Complete | RolloutStage::AtPartition) if self.has_baked_at_partition => {
                RolloutStage::AtPartition
            }
            _ => RolloutStage::Underway,
        }
    }

    /// If the revision has failed, returns the reason and the message for a condition.
    pub fn failure(&self) -> Option<(&'static str, String)> {
        failure(self.status.as_ref()?)
    }

    /// Sets `Stalled` if the revision has failed.
    pub fn stall(&self, report: &mut ConditionReport<'_>) {
        if let Some((reason, message)) = self.failure() {
            report.stall(reason, &message);
        }
    }
}

/// If the revision has failed, returns the reason and the message for a condition.
pub fn failure(status: &StagedStatus) -> Option<(&'static str, String)> {
    let message = || format!("revision {} has failed: {}", status.revision, status.message);
    status.phase.is_failure().then(|| (status.phase.as_str(), message()))
}

/// Whether a policy or a record has a say in the rollout. A record that holds pods back outlives its policy.
pub fn has_a_say(policy: Option<&AppliedPolicy>, target: Option<&Revision>) -> bool {
    let holds_pods = |target: &Revision| match record_of(target) {
        Ok(record) => record.is_some_and(|it| it.number == target.number && it.phase.holds_pods()),
        Err(_) => true,
    };
    policy.is_some() || target.is_some_and(holds_pods)
}

/// Plans the rollout's next step, with its waits, events and queries. Returns `None`, and plans nothing, unless a
/// policy or a record [has a say](has_a_say).
pub fn decide<'a>(inputs: &StageInputs<'a>, plan: &mut Plan) -> Option<Staged<'a>> {
    if !has_a_say(inputs.policy, inputs.target) {
        return None;
    }
    let mut machine = StageMachine::new(inputs);
    let staged = match inputs.target.map(|target| (target, record_of(target))) {
        Some((target, Err(_))) => {
            plan.wait(WaitReason::UnreadableRecord, &target.meta.name, "");
            let course = machine.hold();
            machine.outcome(course, None)
        }
        Some((target, Ok(Some(record)))) if record.number == target.number => machine.go_on(record, plan),
        Some((target, Ok(earlier))) if records::passed(target) == Some(target.number) => {
            // The target worked before a policy applied, which needs no record.
            let passed = RolloutRecord { passed: Some(target.number), ..machine.fresh_record(earlier) };
            machine.go_on(RolloutRecord { phase: RolloutPhase::Passed, ..passed }, plan)
        }
        Some((_, Ok(earlier))) => machine.begin(earlier, plan),
        None => machine.begin(None, plan),
    };
    let shown = staged.status.as_ref().filter(|status| status.phase != RolloutPhase::Passed);
    plan.rollout_stage = shown.map(|status| (status.phase, status.stage));
    Some(staged)
}

/// The facts that the steps of one decision share, and what those steps have found.
struct StageMachine<'i, 'a> {
    inputs: &'i StageInputs<'a>,
    now: Time,
    good: Option<&'a Revision>,
    notes: Vec<(&'a Pod, TrialNote)>,
    bake_ends: Option<Time>,
    is_resting: bool,
    has_baked_at_partition: bool,
}

impl<'i, 'a> StageMachine<'i, 'a> {
    fn new(inputs: &'i StageInputs<'a>) -> Self {
        StageMachine {
            inputs,
            now: inputs.reconcile.now,
            good: good(inputs.revisions.iter().copied()),
            notes: Vec::new(),
            bake_ends: None,
            is_resting: false,
            has_baked_at_partition: false,
        }
    }

    fn is_target(&self, revision: &Revision) -> bool {
        revision_hash(&revision.meta.name) == self.inputs.hash
    }

    /// The revision that the pods could return to.
    fn fallback(&self) -> Option<&'a Revision> {
        self.good.filter(|good| !self.is_target(good))
    }

    fn pods(&self) -> impl Iterator<Item = &'a StagedPod<'a>> + use<'a> {
        self.inputs.pods.iter().filter(|member| member.pod.is_active())
    }

    fn trial_pods(&self) -> impl Iterator<Item = &'a StagedPod<'a>> {
        self.pods().filter(|member| member.revision.is_some_and(|revision| self.is_target(revision)))
    }

    fn usable_policy(&self) -> Option<&'a AppliedPolicy> {
        self.inputs.policy.filter(|policy| policy.rules().fault.is_none())
    }

    /// The window of a stage. An edit may have removed the stage, which is then taken to be the last.
    fn window(&self, policy: &AppliedPolicy, stage: u32, began: Time) -> StageWindow {
        let stages = &policy.rules().stages;
        (self.inputs.window)(&stages[..(stage as usize).clamp(1, stages.len())], began)
    }

    /// How many pods the owner wants.
    fn size(&self) -> u32 {
        self.inputs.policy.map_or(0, |policy| self.window(policy, u32::MAX, self.now).pods)
    }

    fn hold(&self) -> Course {
        Course::Held(self.trial_pods().count() as u32)
    }

    /// Makes the record of a new rollout, with what outlives the `earlier` rollout of the same revision.
    fn fresh_record(&self, earlier: Option<RolloutRecord>) -> RolloutRecord {
        let earlier = earlier.unwrap_or_default();
        RolloutRecord {
            number: self.inputs.target.map_or(0, |target| target.number),
            passed: earlier.passed,
            started_at: self.now.whole_second(),
            request: outdated_request(self.inputs.owner, self.inputs.hash, self.inputs.revisions)
                .unwrap_or(earlier.request),
            ..RolloutRecord::default()
        }
    }

    /// Stores the first record of a rollout. Unless the rollout is skipped, no pod moves before that is done.
    fn begin(&mut self, earlier: Option<RolloutRecord>, plan: &mut Plan) -> Staged<'a> {
        let mut record = self.fresh_record(earlier);
        let presumed = records::presumed_good(self.pods(), self.good);
        if let Some(presumed) = presumed {
            self.good = Some(presumed);
            records::store_as_passed(presumed, plan);
        }
        if presumed.is_some_and(|presumed| self.is_target(presumed)) {
            record.phase = RolloutPhase::Passed;
        } else if let Some(reason) = self.reason_to_skip() {
            transitions::skip(&mut record, reason);
        } else {
            self.enter_stage(&mut record, 1);
        }
        if presumed.is_none() {
            self.store(None, &record, Vec::new(), plan);
        }
        let course = if record.phase == RolloutPhase::Running { self.hold() } else { Course::Free };
        self.outcome(course, Some(&record))
    }

    fn reason_to_skip(&self) -> Option<&'a str> {
        if self.good.is_none() {
            Some(NO_GOOD)
        } else if has_passed_lately(self.inputs.hash, self.inputs.revisions) {
            Some(PASSED_LATELY)
        } else if self.inputs.pods.iter().all(|member| member.pod.is_finished()) {
            // A terminating pod counts, because it may be the only pod and about to be replaced.
            Some(NO_PODS)
        } else {
            self.inputs.skip
        }
    }

    /// Makes the next step from the stored record.
    fn go_on(&mut self, stored: RolloutRecord, plan: &mut Plan) -> Staged<'a> {
        let (mut next, mut events, mut window) = (stored.clone(), Vec::new(), None);
        if let Some(request) = new_request(self.inputs.owner, &stored) {
            events.extend(self.act_on_request(request, &mut next));
        } else if stored.phase == RolloutPhase::Running {
            window = self.run(&mut next, plan);
        } else if stored.phase == RolloutPhase::Skipped && self.has_reached_all() {
            transitions::pass(&mut next);
        }
        if next != stored {
            self.store(Some(&stored), &next, events, plan);
        }
        let goes_on = next.phase == RolloutPhase::Running && !next.inconclusive && !stored.inconclusive;
        let course = match stored.phase {
            RolloutPhase::Skipped | RolloutPhase::Passed if !next.phase.is_failure() => Course::Free,
            RolloutPhase::RolledBack if self.fallback().is_some() => Course::Back,
            RolloutPhase::Halted => Course::Held(stored.needs),
            RolloutPhase::Running if goes_on || next.phase == RolloutPhase::Passed => {
                let of_stage = |policy| self.window(policy, stored.stage, stored.stage_started_at);
                let window = window.or_else(|| self.usable_policy().map(of_stage));
                window.map_or_else(|| self.hold(), Course::Within)
            }
            _ => self.hold(),
        };
        match stored.phase {
            RolloutPhase::RolledBack => plan.wait(WaitReason::RolledBack, "", &stored.message),
            RolloutPhase::Halted => plan.wait(WaitReason::Halted, "", &stored.message),
            _ => {}
        }
        self.outcome(course, Some(&stored))
    }

    /// Judges a running rollout if it can be judged, and returns its window if so.
    fn run(&mut self, record: &mut RolloutRecord, plan: &mut Plan) -> Option<StageWindow> {
        let Some(policy) = self.usable_policy() else {
            let fault = |it: &AppliedPolicy| Some(format!("{it}: {}", it.rules().fault.as_ref()?));
            plan.wait(WaitReason::PolicyMissing, "", &self.inputs.policy.and_then(fault).unwrap_or_default());
            return None;
        };
        let is_empty = || self.pods().next().is_none() && self.size() == 0;
        if let Some(reason) = self.inputs.skip.or_else(|| is_empty().then_some(NO_PODS)) {
            transitions::skip(record, reason);
            return None;
        }
        let window = self.window(policy, record.stage, record.stage_started_at);
        self.judge(policy, &window, record, plan);
        Some(window)
    }

    /// Whether a skipped revision has reached all pods, and works.
    fn has_reached_all(&self) -> bool {
        let pods = self.pods().count() as u32;
        let available = self.trial_pods().filter(|member| member.is_available).count() as u32;
        self.trial_pods().count() as u32 == pods && current::has_worked(self.size().max(pods), available)
    }

    fn outcome(&mut self, course: Course, record: Option<&RolloutRecord>) -> Staged<'a> {
        let good = if course == Course::Free { self.good } else { self.fallback() };
        let status = record.map(|record| {
            let stages = self.inputs.policy.map_or(0, |policy| policy.rules().stages.len() as u32);
            let is_staged = record.phase.holds_pods();
            StagedStatus {
                policy: self.inputs.policy.map(ToString::to_string).unwrap_or_default(),
                revision: self.inputs.hash.into(),
                phase: record.phase,
                stage: if is_staged { record.stage } else { 0 },
                stages: if is_staged && stages > 0 { stages.max(record.stage) } else { 0 },
                window: match &course {
                    Course::Within(window) => window.pods,
                    Course::Held(pods) => *pods,
                    Course::Free | Course::Back => 0,
                },
                bake_ends: self.bake_ends,
                good_revision: good.map(|good| good.meta.name.to_string()).unwrap_or_default(),
                cause: record.cause,
                message: record.message.clone(),
                request: record.request.clone(),
            }
        });
        let (is_resting, has_baked_at_partition) = (self.is_resting, self.has_baked_at_partition);
        let notes = std::mem::take(&mut self.notes);
        Staged { course, good, status, notes, is_resting, has_baked_at_partition }
    }
}
