//! The DaemonSet planner: a pure function from a snapshot to a plan.

mod create;
mod delete;
mod failures;
mod nodes;
mod stage;
mod status;
mod update;
mod window;

use std::collections::HashSet;
use std::sync::Arc;

use failures::NodeOutcome;
pub(crate) use failures::is_down;
use nodes::{Member, MemberFactory, NodeState, Placements};
use refit_api::daemonset::{DaemonSet, Status};
use refit_api::rolloutpolicy::PolicyStage;
use refit_api::{Time, WaitReason};
use refit_cache::{Name, Pod};
use refit_inplace_update::PodEdit;
use refit_pods::per_node;
use refit_rollout::predownload::{PreDownloadReach, PullScope};
use refit_rollout::stages::{StageWindow, TrialRank};
use refit_rollout::{
    ConditionReport, Frame, FrameInputs, History, Labelling, Pace, PodPlanner, PodSteps, RestartScope,
    Rollout, StatusSummary, TemplateRevision, current,
};
use refit_runtime::Plan;
use refit_scheduling::Placement;

use crate::Snapshot;

/// The pod label in which native DaemonSets repeat their count of templates.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

/// The facts that the steps of one reconcile share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a DaemonSet,
    frame: &'a Frame<'a>,
    /// The revision for nodes that the rollout is not to reach. With `None`, those nodes get the update revision.
    held: Option<&'a TemplateRevision>,
    /// The nodes that are eligible or have a pod, by ascending name.
    nodes: Vec<NodeState<'a>>,
    /// Pods whose node does not exist.
    on_missing_nodes: Vec<Member<'a>>,
    limits: NodeLimits,
    /// The count of nodes that limits the update window. It is stored on the update revision.
    node_count: Option<String>,
}

/// The spec's amounts, as counts of nodes.
#[derive(Clone, Copy)]
struct NodeLimits {
    eligible: usize,
    partition: usize,
    max_unavailable: usize,
    max_surge: usize,
    burst: usize,
    /// The partition also holds back the first pod of a node.
    scales_in_stages: bool,
}

/// The plan so far.
#[derive(Default)]
struct Draft<'a> {
    plan: Plan,
    /// The pods that the rollout has picked, and that get no other step.
    picked: HashSet<&'a Name>,
    deletions: usize,
    updates: usize,
}

/// Decides what to do next for one DaemonSet.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    if snapshot.set.meta.terminating {
        return Plan::default();
    }
    let inputs = FrameInputs {
        set: snapshot.set,
        pods: &snapshot.pods,
        orphans: &snapshot.orphans,
        revisions: &snapshot.revisions,
        pull_jobs: snapshot.pull_jobs.as_deref(),
        followed: &snapshot.followed,
        staging: &snapshot.staging,
        gates: &snapshot.gates,
        reconcile: &snapshot.reconcile,
    };
    refit_rollout::plan(inputs, |spec| {
        Ok(DaemonSetRollout { snapshot, spec, placement: per_node::placement(&spec.template)? })
    })
}

struct DaemonSetRollout<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a DaemonSet,
    placement: Placement,
}

impl Rollout for DaemonSetRollout<'_> {
    type Spec = DaemonSet;
    type Planner<'f>
        = Planner<'f>
    where
        Self: 'f;

    fn pods_of_native_owner(&self) -> Option<&[Arc<Pod>]> {
        Some(&self.snapshot.similarly_named)
    }

    fn status_under_native_owner(&self, stored: &Status) -> Status {
        status::without_pods(self.snapshot, &self.placement, stored)
    }

    fn labelling(&self) -> Labelling {
        Labelling::RevisionLabel
    }

    /// A DaemonSet's status never names a current revision, so the record on the revisions decides.
    fn infer_current<'h>(
        &self,
        history: &'h History,
        pods: &[&Pod],
        steps: &PodSteps<'_>,
    ) -> Option<&'h TemplateRevision> {
        history.current(pods.iter().copied().filter(|pod| steps.is_available(pod)))
    }

    fn stage_window(&self, stages: &[PolicyStage], began: Time, pods: &[(&Pod, TrialRank)]) -> StageWindow {
        self.window_of_nodes(stages, began, pods)
    }

    fn planner<'f>(&'f self, frame: &'f Frame<'f>) -> Planner<'f> {
        // After a failure, the pods belong where the good revision puts them.
        let good =
            frame.history.failed().and_then(|_| per_node::placement(&frame.history.update().template).ok());
        Planner::new(self.snapshot, self.spec, frame, good.as_ref().unwrap_or(&self.placement))
    }
}

impl PodPlanner<DaemonSet> for Planner<'_> {
    fn pre_download_reach(&self) -> PreDownloadReach {
        let NodeLimits { eligible, partition, max_unavailable, .. } = self.limits;
        PreDownloadReach {
            scope: PullScope::AllUpdates,
            replicas: eligible.try_into().unwrap_or(u32::MAX),
            is_all_at_once: !self.spec.update.on_delete
                && self.frame.pace.window.is_none()
                && partition == 0
                && max_unavailable >= eligible,
        }
    }

    fn act(&self, plan: Plan) -> Plan {
        let mut draft = Draft { plan, ..Draft::default() };
        self.delete_unwanted(&mut draft);
        // The revision is stored first, so that no pod is ever labelled with a revision that does not exist.
        if self.frame.history.update().stored.is_some() {
            let mut targets = self.vacancies();
            targets.extend(self.update(&mut draft));
            self.create(targets, &mut draft.plan);
            self.record_node_count(&mut draft.plan);
            self.frame.record_current(self.has_update_worked(), &mut draft.plan);
            self.frame.prune_history(&self.frame.pods, &mut draft.plan);
        }
        self.advance_kept(&mut draft);
        draft.plan
    }

    /// A pod that stays on an ineligible node restarts too, unless that node is down. A node with two pods counts as
    /// down.
    fn restart_scope(&self) -> RestartScope<'_> {
        let counts = |node: &&NodeState<'_>| match node.is_eligible() {
            true => !node.is_held_back,
            false => !is_down(node.view) && node.kept().next().is_some(),
        };
        let nodes = self.nodes.iter().rev().filter(counts);
        let served = nodes.clone().filter(|node| !is_down(node.view) && node.kept().count() == 1);
        RestartScope {
            pods: served.flat_map(NodeState::kept).map(|member| member.pod).collect(),
            desired: nodes.count(),
            max_unavailable: self.limits.max_unavailable,
        }
    }

    fn summarize(&self, plan: &mut Plan) -> StatusSummary<DaemonSet> {
        self.status_summary(plan)
    }

    fn report_failures(&self, report: &mut ConditionReport<'_>, plan: &mut Plan) {
        report.scale_and_update_failures(&self.snapshot.reconcile);
        refit_rollout::report_failed_recreations(&self.snapshot.reconcile, plan);
    }
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a DaemonSet,
        frame: &'a Frame<'a>,
        placement: &Placement,
    ) -> Self {
        let Frame { history, steps, pods, .. } = frame;
        let factory = MemberFactory::new(spec, history, steps);
        let held = frame.current.map(|_| frame.held());
        let held = held.filter(|held| !held.is_equivalent_to(history.update()) && !spec.update.on_delete);
        let placements = Placements::new(spec, placement, frame, held);
        let (mut nodes, on_missing_nodes) = nodes::gather(snapshot, &placements, pods, &factory);
        let limits =
            NodeLimits::new(spec, frame.pace, nodes.iter().filter(|node| node.is_eligible()).count());
        nodes.iter_mut().for_each(|node| node.choose_pods(limits.max_surge > 0));
        failures::mark(&mut nodes, history);
        let held = held.filter(|_| {
            frame.pace.window.is_some() || (spec.create_from_previous_revision && !limits.scales_in_stages)
        });
        let mut planner =
            Planner { snapshot, spec, frame, held, nodes, on_missing_nodes, limits, node_count: None };
        planner.mark_window();
        planner
    }

    fn has_update_worked(&self) -> bool {
        let strategy = &self.spec.update;
        // A limited rollout has not reached the whole set, even while all nodes outside the limit are down.
        let is_limited =
            self.limits.partition > 0 || self.frame.pace.is_paused || !strategy.node_selector.is_empty();
        let is_behind = |node: &NodeState<'_>| match node.is_eligible() {
            true => !node.is_held_back && (node.kept().count() == 0 || node.kept().any(|it| !it.is_new)),
            false => is_limited && node.kept().any(|it| !it.is_new),
        };
        // With no revision on record, nothing says that a node's failure came during a rollout.
        let is_suspect =
            self.frame.history.last_worked().is_some() && self.nodes.iter().any(NodeState::has_failed);
        !self.nodes.iter().any(is_behind) && !is_suspect && self.are_most_nodes_served()
    }

    fn are_most_nodes_served(&self) -> bool {
        let wanted = self.nodes.iter().filter(|it| it.has_failed() || (it.is_eligible() && !it.is_held_back));
        let is_served = |node: &&NodeState<'_>| !node.has_failed() && node.kept().any(|it| it.is_available);
        current::has_worked(wanted.clone().count() as u32, wanted.filter(is_served).count() as u32)
    }

    /// Whether the present template is the last that worked. If so, node failures are not blamed on it.
    fn is_proven(&self) -> bool {
        self.frame
            .history
            .last_worked()
            .is_some_and(|worked| worked.is_equivalent_to(self.frame.history.update()))
    }

    /// The nodes that failed after their update, and that the rollout waits for.
    fn failed(&self) -> impl Iterator<Item = &NodeState<'a>> {
        let is_proven = self.is_proven();
        let are_few = is_proven && self.are_most_nodes_served();
        self.nodes.iter().filter(move |node| match node.outcome {
            NodeOutcome::NodeDown => !are_few,
            NodeOutcome::PodDown => !is_proven,
            NodeOutcome::Unremarkable | NodeOutcome::DownBefore => false,
        })
    }

    fn advance_kept(&self, draft: &mut Draft<'a>) {
        // The rollout does not wait for a pod on an ineligible node, so the waits for such a pod are dropped.
        let mut unawaited = Plan::default();
        let is_proven = self.is_proven();
        for node in self.failed().filter(|node| node.outcome == NodeOutcome::NodeDown) {
            for member in node.pods.iter().filter(|member| member.is_new) {
                draft.plan.wait(WaitReason::NodeNotReady, &member.pod.meta.name, "");
            }
        }
        for node in &self.nodes {
            let is_awaited = node.is_eligible() || (node.outcome == NodeOutcome::PodDown && !is_proven);
            let plan = if is_awaited { &mut draft.plan } else { &mut unawaited };
            for member in node.kept().filter(|member| !draft.picked.contains(&member.pod.meta.name)) {
                self.frame.steps.advance(member.pod, PodEdit::default(), plan);
            }
        }
        draft.plan.actions.append(&mut unawaited.actions);
        unawaited.look_again.inspect(|time| draft.plan.look_again_at(*time));
    }

    fn eligible(&self) -> impl DoubleEndedIterator<Item = &NodeState<'a>> {
        self.nodes.iter().filter(|node| node.is_eligible())
    }
}

impl NodeLimits {
    fn new(spec: &DaemonSet, pace: Pace, eligible: usize) -> Self {
        let total = u32::try_from(eligible).unwrap_or(u32::MAX);
        let (max_unavailable, max_surge) = spec.update.budgets(total);
        let partition = pace.partition_of(total) as usize;
        NodeLimits {
            eligible,
            partition,
            max_unavailable: max_unavailable as usize,
            max_surge: if spec.update.on_delete { 0 } else { max_surge as usize },
            burst: (spec.burst(total) as usize).min(Plan::MAX_ACTIONS),
            scales_in_stages: spec.partitioned_scaling && partition > 0,
        }
    }
}
