//! The CloneSet planner: a pure function from a snapshot to a plan.

pub(crate) mod adoption;
mod claims;
mod create;
mod delete;
mod delete_order;
mod finished;
mod numbers;
mod status;
mod temporary;
mod update;

use std::collections::HashSet;

use adoption::Adoption;
use claims::ClaimsById;
use numbers::{Numbers, PodLimits};
use refit_api::cloneset::CloneSet;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::PolicyStage;
use refit_api::{Gate, Time, WaitReason, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Name, Pod};
use refit_inplace_update::PodEdit;
use refit_rollout::predownload::{PreDownloadReach, PullScope};
use refit_rollout::stages::{StageWindow, TrialRank};
use refit_rollout::{
    ConditionReport, Frame, FrameInputs, History, Labelling, PodPlanner, PodSteps, RestartScope, Rollout,
    StatusSummary, TemplateRevision,
};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::json;

use crate::snapshot::Snapshot;

/// The deletion of a Deployment's pod wakes no CloneSet, so one that waits for those pods looks again this often.
const DEPLOYMENT_RECHECK_SECONDS: i64 = 10;

/// An active pod, with the facts that the planner's steps need about it.
#[derive(Clone, Copy)]
struct Member<'a> {
    pod: &'a Pod,
    /// The pod is at the update revision.
    is_new: bool,
    /// The pod is named in `podsToDelete`, or is labelled for deletion.
    is_marked: bool,
    is_serving: bool,
    is_available: bool,
    /// The pod is a surge pod that is deleted, with its claims, at the end of the rollout.
    is_temporary: bool,
    /// A rollout has handed the pod to the preDelete hook, and the pod's successor is to get its claims.
    leaves_claims_behind: bool,
}

impl Member<'_> {
    fn is_preparing_delete(&self) -> bool {
        self.pod.state == Some(LifecycleState::PreparingDelete)
    }

    fn is_leaving(&self) -> bool {
        self.is_marked || self.is_preparing_delete()
    }

    /// Whether the pod is marked, and its deletion has not begun.
    fn awaits_deletion(&self) -> bool {
        self.is_marked && !self.is_preparing_delete()
    }

    /// Whether the pod is at the preDelete hook or unavailable. A pod that awaits deletion is counted separately, and
    /// not here.
    fn is_disrupted(&self) -> bool {
        self.is_preparing_delete() || !(self.is_marked || self.is_available)
    }
}

/// The facts that the steps of one reconcile share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a CloneSet,
    frame: &'a Frame<'a>,
    members: Vec<Member<'a>>,
    claims: &'a ClaimsById<'a>,
    numbers: Numbers,
    awaits_deployment: bool,
}

/// The plan so far, and the pods that have had their step.
#[derive(Default)]
struct Draft<'a> {
    plan: Plan,
    handled: HashSet<&'a Name>,
}

/// Decides what to do next for one set.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let adoption = Adoption::new(snapshot);
    // Claims go first, so that no pod is deleted or replaced while its claims are unknown.
    let mut plan = match adoption.claims.iter().all(|action| snapshot.reconcile.is_failing(action)) {
        true => plan_pods(snapshot, &adoption),
        false => Plan::default(),
    };
    adoption.guard(snapshot, &mut plan);
    plan.actions.extend(adoption.claims);
    plan
}

fn plan_pods(snapshot: &Snapshot<'_>, adoption: &Adoption) -> Plan {
    let inputs = FrameInputs {
        set: snapshot.set,
        pods: &snapshot.pods,
        orphans: &adoption.pods,
        revisions: &snapshot.revisions,
        pull_jobs: snapshot.pull_jobs.as_deref(),
        followed: &snapshot.followed,
        staging: &snapshot.staging,
        gates: &snapshot.gates,
        reconcile: &snapshot.reconcile,
    };
    refit_rollout::plan(inputs, |spec| {
        let awaits_deployment = adoption.awaits_deployment;
        Ok(CloneSetRollout { snapshot, spec, claims: ClaimsById::new(snapshot, spec), awaits_deployment })
    })
}

struct CloneSetRollout<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a CloneSet,
    claims: ClaimsById<'a>,
    awaits_deployment: bool,
}

impl Rollout for CloneSetRollout<'_> {
    type Spec = CloneSet;
    type Planner<'f>
        = Planner<'f>
    where
        Self: 'f;

    fn labelling(&self) -> Labelling {
        if self.snapshot.gates.is_on(Gate::CloneSetShortHash) { Labelling::Hash } else { Labelling::Name }
    }

    fn revision_annotations(&self) -> Vec<(&'static str, String)> {
        vec![(keys::CLAIM_TEMPLATES_HASH, self.claims.templates.hash.clone())]
    }

    /// The revision of any old pod will do, since no status has been written yet.
    fn infer_current<'h>(
        &self,
        history: &'h History,
        pods: &[&Pod],
        _: &PodSteps<'_>,
    ) -> Option<&'h TemplateRevision> {
        history.of(pods.iter().find(|pod| pod.is_active() && !history.is_at(pod, history.update()))?)
    }

    fn stage_window(&self, stages: &[PolicyStage], _: Time, _: &[(&Pod, TrialRank)]) -> StageWindow {
        StageWindow::of(stages, self.spec.replicas, self.spec.update.partition_of(self.spec.replicas))
    }

    fn planner<'f>(&'f self, frame: &'f Frame<'f>) -> Planner<'f> {
        Planner::new(self, frame)
    }
}

impl PodPlanner<CloneSet> for Planner<'_> {
    fn pre_download_reach(&self) -> PreDownloadReach {
        let (replicas, update) = (self.spec.replicas, &self.spec.update);
        PreDownloadReach {
            scope: if update.policy.is_in_place() { PullScope::InPlaceUpdates } else { PullScope::Nothing },
            replicas,
            is_all_at_once: self.numbers.limits.partition == 0
                && update.max_unavailable.round_down(replicas) >= replicas,
        }
    }

    fn act(&self, mut plan: Plan) -> Plan {
        if self.awaits_deployment {
            let set = self.frame.workload.meta;
            let advice =
                format!("go on with: kubectl refit migrate deployment/{} -n {}", set.name, set.namespace);
            plan.wait(WaitReason::NativeOwner, "", &advice);
            plan.look_again_at(self.snapshot.reconcile.now.plus_seconds(DEPLOYMENT_RECHECK_SECONDS));
            return plan;
        }
        let mut draft = Draft { plan, ..Draft::default() };
        // The revision is stored first, so that no pod is ever labelled with a revision that does not exist.
        if self.frame.history.update().stored.is_some() && !self.take_back_deletions(&mut draft) {
            self.scale_and_update(&mut draft);
            let pods: Vec<_> = self.members.iter().map(|member| member.pod).collect();
            self.frame.prune_history(&pods, &mut draft.plan);
        }
        let Draft { mut plan, handled } = draft;
        for member in self.members.iter().filter(|member| !handled.contains(&member.pod.meta.name)) {
            self.frame.steps.advance(member.pod, missing_hash_label(member.pod), &mut plan);
        }
        self.claims.release_unused(&mut plan);
        self.prune_finished(&mut plan);
        self.trim_pods_to_delete(&mut plan);
        plan
    }

    fn restart_scope(&self) -> RestartScope<'_> {
        RestartScope {
            pods: self
                .members
                .iter()
                .filter(|member| !member.is_leaving())
                .map(|member| member.pod)
                .collect(),
            desired: self.spec.replicas as usize,
            max_unavailable: self.numbers.limits.max_unavailable as usize,
        }
    }

    fn summarize(&self, plan: &mut Plan) -> StatusSummary<CloneSet> {
        self.status_summary(plan)
    }

    fn report_failures(&self, report: &mut ConditionReport<'_>, plan: &mut Plan) {
        report.scale_and_update_failures(&self.snapshot.reconcile);
        if let Some(stuck) = plan.waits.iter().find(|wait| wait.reason == WaitReason::InPlaceNotPossible) {
            report.set("FailedUpdate", true, "", &stuck.to_string());
        }
    }
}

impl<'a> Planner<'a> {
    fn new(rollout: &'a CloneSetRollout<'_>, frame: &'a Frame<'a>) -> Self {
        let &CloneSetRollout { snapshot, spec, ref claims, awaits_deployment } = rollout;
        let Frame { history, steps, pods, .. } = frame;
        let named: HashSet<&str> = spec.scale.pods_to_delete.iter().map(String::as_str).collect();
        let is_being_recreated = |pod: &Pod| {
            pod.state == Some(LifecycleState::PreparingDelete)
                && pod.meta.annotations.has(keys::MARKED_BY_ROLLOUT)
                && !named.contains(&*pod.meta.name)
        };
        let member = |pod: &&'a Pod| Member {
            pod,
            is_new: history.is_at(pod, history.update()),
            is_marked: named.contains(&*pod.meta.name) || pod.meta.labels.has(keys::SPECIFIED_DELETE),
            is_serving: steps.is_serving(pod),
            is_available: steps.is_available(pod),
            is_temporary: claims.are_temporary(pod),
            leaves_claims_behind: is_being_recreated(pod) && claims.go_to_successor(pod, history),
        };
        let members: Vec<_> = pods.iter().filter(|pod| pod.is_active()).map(member).collect();
        let limits = PodLimits::new(snapshot, spec, frame);
        let numbers = Numbers::new(snapshot, spec, limits, &members);
        let mut planner = Planner { snapshot, spec, frame, members, claims, numbers, awaits_deployment };
        let surge_use = planner.surge_use();
        if surge_use != limits.surge_use {
            planner.numbers =
                Numbers::new(snapshot, spec, PodLimits { surge_use, ..limits }, &planner.members);
        }
        planner
    }

    fn permanent(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| !member.is_temporary)
    }

    fn scale_and_update(&self, draft: &mut Draft<'a>) {
        let first = draft.plan.actions.len();
        self.create_missing(draft);
        self.delete_unwanted(draft);
        self.claims.label_spares(self.numbers.counted >= self.numbers.target, &mut draft.plan);
        // Updates wait until scaling has finished, unless all of its actions are failing.
        if draft.plan.actions[first..].iter().all(|action| self.snapshot.reconcile.is_failing(action)) {
            self.update(draft);
        }
    }

    fn trim_pods_to_delete(&self, plan: &mut Plan) {
        let named = &self.spec.scale.pods_to_delete;
        if named.is_empty() {
            return;
        }
        let active: HashSet<&str> = self.members.iter().map(|member| &*member.pod.meta.name).collect();
        let left: Vec<_> = named.iter().filter(|name| active.contains(name.as_str())).collect();
        if left.len() < named.len() {
            let patch =
                json!({"spec": {"scaleStrategy": {"podsToDelete": (!left.is_empty()).then_some(left)}}});
            let write = Write::patch(Target::unchanged(self.snapshot.set), patch);
            plan.actions.push(Action::new(Intent::Maintain, &self.frame.workload.meta.name, vec![write]));
        }
    }
}

/// Adds `pod-template-hash`, which the pods of early OpenKruise releases lack.
fn missing_hash_label(pod: &Pod) -> PodEdit {
    let mut edit = PodEdit::default();
    if let Some(revision) =
        pod.meta.labels.get(keys::REVISION).filter(|_| !pod.meta.labels.has(keys::TEMPLATE_HASH))
    {
        edit.label(keys::TEMPLATE_HASH, Some(revision_hash(revision)));
    }
    edit
}
