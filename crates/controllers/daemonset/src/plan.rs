//! The DaemonSet planner: a pure function from a snapshot to a plan.

mod create;
mod delete;
mod failures;
mod sites;
mod status;
mod update;
mod window;

use std::collections::HashSet;
use std::sync::Arc;

use failures::Outcome;
pub(crate) use failures::is_down;
use refit_api::WaitReason;
use refit_api::daemonset::{DaemonSet, Status};
use refit_cache::{Name, Pod};
use refit_inplace_update::PodEdit;
use refit_pods::per_node;
use refit_rollout::predownload::{PreDownloadReach, Scope};
use refit_rollout::{
    ConditionReport, Frame, FrameInputs, History, Labelling, Pace, PodPlanner, PodSteps, Rollout,
    StatusSummary, TemplateRevision, current,
};
use refit_runtime::Plan;
use refit_scheduling::Placement;
use sites::{Judge, Member, Placements, Site};

use crate::Snapshot;

/// The pod label in which native DaemonSets repeat their count of templates.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

/// What the steps of one pass share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a DaemonSet,
    frame: &'a Frame<'a>,
    /// The version for nodes that the rollout is not to reach, unless they get the latest.
    held: Option<&'a TemplateRevision>,
    /// The nodes that are eligible or have a pod, by ascending name.
    sites: Vec<Site<'a>>,
    /// Pods whose node does not exist.
    strays: Vec<Member<'a>>,
    limits: Limits,
    /// What the window rests on, to be stored with the revision.
    node_count: Option<String>,
}

/// The spec's amounts, as counts of nodes.
#[derive(Clone, Copy)]
struct Limits {
    eligible: usize,
    partition: usize,
    max_unavailable: usize,
    max_surge: usize,
    burst: usize,
    /// The partition holds back first pods too.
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

    fn planner<'f>(&'f self, frame: &'f Frame<'f>) -> Planner<'f> {
        Planner::new(self.snapshot, self.spec, frame, &self.placement)
    }
}

impl PodPlanner<DaemonSet> for Planner<'_> {
    fn pre_download_reach(&self) -> PreDownloadReach {
        let Limits { eligible, partition, max_unavailable, .. } = self.limits;
        PreDownloadReach {
            scope: Scope::AllUpdates,
            replicas: eligible.try_into().unwrap_or(u32::MAX),
            is_all_at_once: !self.spec.update.on_delete && partition == 0 && max_unavailable >= eligible,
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
        let judge = Judge::new(spec, history, steps);
        let held = frame.current.map(|_| frame.held());
        let held = held.filter(|held| !held.means_the_same_as(history.update()) && !spec.update.on_delete);
        let placements = Placements::new(spec, placement, frame, held);
        let (mut sites, strays) = sites::gather(&snapshot.nodes, &placements, pods, &judge);
        let limits = Limits::new(spec, frame.pace, sites.iter().filter(|site| site.is_eligible()).count());
        sites.iter_mut().for_each(|site| site.choose_pods(limits.max_surge > 0));
        failures::mark(&mut sites, history);
        let held = held.filter(|_| spec.create_from_previous_revision && !limits.scales_in_stages);
        let mut planner = Planner { snapshot, spec, frame, held, sites, strays, limits, node_count: None };
        planner.mark_window();
        planner
    }

    fn has_update_worked(&self) -> bool {
        let strategy = &self.spec.update;
        // A canary is not the whole set, even while all other nodes are down.
        let is_limited =
            self.limits.partition > 0 || self.frame.pace.is_paused || !strategy.node_selector.is_empty();
        let is_behind = |site: &Site<'_>| match site.is_eligible() {
            true => !site.is_held_back && (site.kept().count() == 0 || site.kept().any(|it| !it.is_new)),
            false => is_limited && site.kept().any(|it| !it.is_new),
        };
        // With no revision on record, nothing says that a node's failure came during a rollout.
        let is_suspect =
            self.frame.history.last_worked().is_some() && self.sites.iter().any(Site::has_failed);
        !self.sites.iter().any(is_behind) && !is_suspect && self.are_most_nodes_served()
    }

    fn are_most_nodes_served(&self) -> bool {
        let wanted = self.sites.iter().filter(|it| it.has_failed() || (it.is_eligible() && !it.is_held_back));
        let is_served = |site: &&Site<'_>| !site.has_failed() && site.kept().any(|it| it.is_available);
        current::has_worked(wanted.clone().count() as u32, wanted.filter(is_served).count() as u32)
    }

    /// Whether the present template is the last that worked, so that it is not blamed for what fails.
    fn is_proven(&self) -> bool {
        self.frame
            .history
            .last_worked()
            .is_some_and(|worked| worked.means_the_same_as(self.frame.history.update()))
    }

    /// The nodes that failed after their update, and that the rollout waits for.
    fn failed(&self) -> impl Iterator<Item = &Site<'a>> {
        let is_proven = self.is_proven();
        let are_few = is_proven && self.are_most_nodes_served();
        self.sites.iter().filter(move |site| match site.outcome {
            Outcome::NodeDown => !are_few,
            Outcome::PodDown => !is_proven,
            Outcome::Unremarkable | Outcome::DownBefore => false,
        })
    }

    fn advance_kept(&self, draft: &mut Draft<'a>) {
        // Nothing waits for a pod that is merely tolerated on its node, so its reasons are dropped.
        let mut aside = Plan::default();
        let is_proven = self.is_proven();
        for site in self.failed().filter(|site| site.outcome == Outcome::NodeDown) {
            for member in site.pods.iter().filter(|member| member.is_new) {
                draft.plan.wait(WaitReason::NodeNotReady, &member.pod.meta.name, "");
            }
        }
        for site in &self.sites {
            let is_awaited = site.is_eligible() || (site.outcome == Outcome::PodDown && !is_proven);
            let plan = if is_awaited { &mut draft.plan } else { &mut aside };
            for member in site.kept().filter(|member| !draft.picked.contains(&member.pod.meta.name)) {
                self.frame.steps.advance(member.pod, PodEdit::default(), plan);
            }
        }
        draft.plan.actions.append(&mut aside.actions);
        aside.look_again.inspect(|time| draft.plan.look_again_at(*time));
    }

    fn eligible(&self) -> impl DoubleEndedIterator<Item = &Site<'a>> {
        self.sites.iter().filter(|site| site.is_eligible())
    }
}

impl Limits {
    fn new(spec: &DaemonSet, pace: Pace, eligible: usize) -> Self {
        let total = u32::try_from(eligible).unwrap_or(u32::MAX);
        let (max_unavailable, max_surge) = spec.update.budgets(total);
        let partition = pace.partition_of(total) as usize;
        Limits {
            eligible,
            partition,
            max_unavailable: max_unavailable as usize,
            max_surge: if spec.update.on_delete { 0 } else { max_surge as usize },
            burst: (spec.burst(total) as usize).min(Plan::MAX_ACTIONS),
            scales_in_stages: spec.partitioned_scaling && partition > 0,
        }
    }
}
