//! The StatefulSet planner: a pure function from a snapshot to a plan.

mod claims;
mod create;
mod delete;
mod growth;
mod retention;
mod stage;
mod status;
mod update;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use claims::ClaimsByOrdinal;
use refit_api::rolloutpolicy::PolicyStage;
use refit_api::statefulset::{StatefulSet, Status, Wanted};
use refit_api::{Gate, Time, WaitReason, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::PodEdit;
use refit_rollout::predownload::{PreDownloadReach, PullScope};
use refit_rollout::stages::{StageWindow, TrialRank};
use refit_rollout::{
    ConditionReport, Frame, FrameInputs, History, Labelling, PodPlanner, PodSteps, RestartScope, Rollout,
    StatusSummary, TemplateRevision,
};
use refit_runtime::{Action, Intent, Plan};

use crate::names;
use crate::snapshot::Snapshot;

/// One of the set's pods, with the facts that the planner's steps need about it.
#[derive(Clone, Copy)]
struct Member<'a> {
    pod: &'a Pod,
    ordinal: u32,
    /// The pod's position among the wanted ordinals, or `None` for a surplus pod.
    rank: Option<u32>,
    /// The pod is at the update revision.
    is_new: bool,
    is_serving: bool,
    is_available: bool,
}

impl Member<'_> {
    fn name(&self) -> &str {
        &self.pod.meta.name
    }

    /// Whether the pod has been handed to a hook, to be updated or deleted.
    fn is_preparing(&self) -> bool {
        matches!(self.pod.state, Some(LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete))
    }

    fn is_marked(&self) -> bool {
        self.pod.meta.labels.has(keys::SPECIFIED_DELETE)
    }
}

/// The facts that the steps of one reconcile share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a StatefulSet,
    frame: &'a Frame<'a>,
    /// The revision that pods are made from behind the partition, and during a pause.
    held: &'a TemplateRevision,
    wanted: Wanted,
    members: BTreeMap<u32, Member<'a>>,
    /// The ordinals whose pod name is taken by another owner's pod.
    taken: HashSet<u32>,
    claims: ClaimsByOrdinal<'a>,
    /// The ordinals whose claims get other owners in this reconcile. No pod of theirs is created or deleted yet.
    changing_owners: HashSet<u32>,
}

/// The plan so far.
#[derive(Default)]
struct Draft {
    plan: Plan,
    /// The ordinals whose pod has had its step.
    handled: HashSet<u32>,
}

/// Decides what to do next for one set.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let inputs = FrameInputs {
        set: snapshot.set,
        pods: &snapshot.pods,
        orphans: &[],
        revisions: &snapshot.revisions,
        pull_jobs: snapshot.pull_jobs.as_deref(),
        followed: &snapshot.followed,
        staging: &snapshot.staging,
        gates: &snapshot.gates,
        reconcile: &snapshot.reconcile,
    };
    refit_rollout::plan(inputs, |spec| Ok(StatefulSetRollout { snapshot, spec }))
}

struct StatefulSetRollout<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a StatefulSet,
}

impl StatefulSetRollout<'_> {
    fn ordinal_of(&self, pod: &Pod) -> Option<u32> {
        names::pod_ordinal(&self.snapshot.set.meta.name, &pod.meta.name)
    }
}

impl Rollout for StatefulSetRollout<'_> {
    type Spec = StatefulSet;
    type Planner<'f>
        = Planner<'f>
    where
        Self: 'f;

    fn pods_of_native_owner(&self) -> Option<&[Arc<Pod>]> {
        Some(&self.snapshot.pods)
    }

    fn status_under_native_owner(&self, stored: &Status) -> Status {
        Status { label_selector: self.spec.selector.to_string(), ..stored.clone() }
    }

    fn labelling(&self) -> Labelling {
        Labelling::Name
    }

    fn can_own(&self, pod: &Pod) -> bool {
        self.ordinal_of(pod).is_some()
    }

    /// The pod with the lowest ordinal is the last that a rollout reaches, so it has the current revision.
    fn infer_current<'h>(
        &self,
        history: &'h History,
        pods: &[&Pod],
        _: &PodSteps<'_>,
    ) -> Option<&'h TemplateRevision> {
        let wanted = self.spec.wanted(&self.snapshot.gates);
        let ranked = pods.iter().filter_map(|pod| Some((wanted.rank(self.ordinal_of(pod)?)?, pod)));
        history.of(ranked.min_by_key(|(rank, _)| *rank)?.1)
    }

    fn stage_window(&self, stages: &[PolicyStage], _: Time, _: &[(&Pod, TrialRank)]) -> StageWindow {
        StageWindow::of(stages, self.spec.replicas, self.spec.update.partition)
    }

    fn planner<'f>(&'f self, frame: &'f Frame<'f>) -> Planner<'f> {
        Planner::new(self, frame)
    }
}

impl PodPlanner<StatefulSet> for Planner<'_> {
    fn prepare(&mut self, plan: &mut Plan) {
        self.changing_owners = self.apply_retention(plan);
    }

    fn pre_download_reach(&self) -> PreDownloadReach {
        let (replicas, update) = (self.spec.replicas, &self.spec.update);
        let is_in_place = update.policy.is_in_place() && !update.on_delete;
        PreDownloadReach {
            scope: if is_in_place { PullScope::InPlaceUpdates } else { PullScope::Nothing },
            replicas,
            is_all_at_once: self.staged_partition() == 0 && self.spec.update_budget() >= replicas,
        }
    }

    fn act(&self, plan: Plan) -> Plan {
        let mut draft = Draft { plan, ..Draft::default() };
        // The revision is stored first, so that no pod is ever labelled with a revision that does not exist.
        let has_revision = self.frame.history.update().stored.is_some();
        if has_revision {
            self.record_updated_ordinals(&mut draft.plan);
            self.delete_finished(&mut draft);
            self.create_missing(&mut draft);
            self.delete_surplus(&mut draft);
            self.update(&mut draft);
        }
        self.advance_unhandled(has_revision, &mut draft);
        draft.plan
    }

    fn restart_scope(&self) -> RestartScope<'_> {
        RestartScope {
            pods: self.wanted_members().rev().map(|member| member.pod).collect(),
            desired: self.wanted.len() as usize,
            max_unavailable: self.spec.update_budget() as usize,
        }
    }

    fn summarize(&self, plan: &mut Plan) -> StatusSummary<StatefulSet> {
        self.status_summary(plan)
    }

    fn report_failures(&self, report: &mut ConditionReport<'_>, plan: &mut Plan) {
        let reconcile = &self.snapshot.reconcile;
        report.failures("FailedCreatePod", &[Intent::Create], reconcile);
        report.failures("FailedUpdatePod", &[Intent::Maintain, Intent::UpdateInPlace], reconcile);
        refit_rollout::report_failed_recreations(reconcile, plan);
    }

    /// Pruning comes after the status, because any action in the plan keeps a StatefulSet from being `Ready`.
    fn clean_up(&self, plan: &mut Plan) {
        self.frame.prune_history(&self.frame.pods, plan);
    }
}

impl<'a> Planner<'a> {
    fn new(rollout: &StatefulSetRollout<'a>, frame: &'a Frame<'a>) -> Self {
        let StatefulSetRollout { snapshot, spec } = *rollout;
        let Frame { history, steps, pods, .. } = frame;
        let wanted = spec.wanted(&snapshot.gates);
        let member = |&pod: &&'a Pod| {
            let ordinal = rollout.ordinal_of(pod)?;
            let member = Member {
                pod,
                ordinal,
                rank: wanted.rank(ordinal),
                is_new: history.is_at(pod, history.update()),
                is_serving: steps.is_serving(pod),
                is_available: steps.is_available(pod),
            };
            Some((ordinal, member))
        };
        let members: BTreeMap<_, _> = pods.iter().filter_map(member).collect();
        let named = snapshot.pods.iter().filter_map(|pod| rollout.ordinal_of(pod));
        let taken = named.filter(|ordinal| !members.contains_key(ordinal)).collect();
        let (held, claims) = (frame.held(), ClaimsByOrdinal::new(snapshot, spec));
        Planner {
            snapshot,
            spec,
            frame,
            held,
            wanted,
            members,
            taken,
            claims,
            changing_owners: HashSet::new(),
        }
    }

    /// How many pods stay at an old revision.
    fn partition(&self) -> u32 {
        self.frame.pace.partition_of(self.spec.replicas)
    }

    /// The partition, or the one that a stage's window amounts to if that is higher.
    fn staged_partition(&self) -> u32 {
        self.frame.pace.staged_partition_of(self.spec.replicas)
    }

    fn advance_unhandled(&self, has_revision: bool, draft: &mut Draft) {
        for member in self.members.values().filter(|member| !draft.handled.contains(&member.ordinal)) {
            let plan = &mut draft.plan;
            if member.pod.meta.terminating {
                plan.wait(WaitReason::PodTerminating, member.name(), "");
            } else if member.is_preparing() && has_revision {
                // No step wants this pod updated or deleted any more.
                self.frame.steps.restore(member.pod, PodEdit::default(), plan);
            } else if let Some(repair) = self.identity_repair(member) {
                plan.actions.push(repair);
            } else if member.pod.is_active() {
                self.frame.steps.advance(member.pod, PodEdit::default(), plan);
            }
        }
    }

    fn identity_repair(&self, member: &Member<'_>) -> Option<Action> {
        if member.pod.meta.labels.get(keys::POD_NAME) == Some(member.name()) {
            return None;
        }
        let mut edit = PodEdit::default();
        self.identity_labels(member.ordinal).for_each(|(key, value)| edit.label(key, Some(&value)));
        let write = edit.into_write(member.pod, self.snapshot.reconcile.now);
        let action = Action::new(Intent::Maintain, member.name(), vec![write]);
        Some(action.announced("SuccessfulUpdate", "Repaired the labels of pod"))
    }

    fn identity_labels(&self, ordinal: u32) -> impl Iterator<Item = (&'static str, String)> {
        let index =
            self.snapshot.gates.is_on(Gate::PodIndexLabel).then(|| (keys::POD_INDEX, ordinal.to_string()));
        [(keys::POD_NAME, self.pod_name(ordinal))].into_iter().chain(index)
    }

    fn pod_name(&self, ordinal: u32) -> String {
        names::pod_name(&self.frame.workload.meta.name, ordinal)
    }

    /// The pods at wanted ordinals, from the lowest up.
    fn wanted_members(&self) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.members.values().filter(|member| member.rank.is_some())
    }

    fn surplus_members(&self) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.members.values().filter(|member| member.rank.is_none())
    }

    /// How many wanted ordinals have no pod for which `is_up` holds.
    fn count_down(&self, is_up: impl Fn(&Member<'a>) -> bool) -> u32 {
        self.wanted.len() - self.wanted_members().filter(|member| is_up(member)).count() as u32
    }

    /// The lowest wanted ordinal without an available pod, where `OrderedReady` stops.
    fn first_unavailable(&self) -> Option<u32> {
        self.wanted
            .iter()
            .find(|ordinal| !self.members.get(ordinal).is_some_and(|member| member.is_available))
    }
}
