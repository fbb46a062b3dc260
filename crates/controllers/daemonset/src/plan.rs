//! The DaemonSet planner: a pure function from a snapshot to a plan.

mod create;
mod delete;
mod failures;
mod sites;
mod status;
mod update;
mod window;

use std::collections::HashSet;

pub(crate) use create::pod_name_prefix;
use failures::Outcome;
pub(crate) use failures::is_down;
use refit_api::WaitReason;
use refit_api::daemonset::DaemonSet;
use refit_cache::{Name, Pod};
use refit_inplace_update::PodEdit;
use refit_rollout::predownload::{self, Scope};
use refit_rollout::{
    History, Labelling, PodSteps, PodUpdateStrategy, TemplateRevision, Workload, WorkloadKind, current,
    native,
};
use refit_runtime::Plan;
use refit_scheduling::Placement;
use sites::{Judge, Member, Placements, Site};

use crate::controller::DAEMON_SETS;
use crate::{Snapshot, placement};

/// The pod label in which native DaemonSets repeat their count of templates.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

/// What the steps of one pass share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a DaemonSet,
    workload: Workload<'a>,
    history: &'a History,
    /// The version that last worked, on record or by the look of the pods.
    current: Option<&'a TemplateRevision>,
    /// The version for nodes that the rollout is not to reach, unless they get the latest.
    held: Option<&'a TemplateRevision>,
    steps: PodSteps<'a>,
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
    let set = snapshot.set;
    if set.meta.terminating {
        return Plan::default();
    }
    let spec = match &set.spec {
        Ok(spec) => &**spec,
        Err(error) => return refit_rollout::invalid(set, error, &snapshot.reconcile),
    };
    let placement = match placement::of(&spec.template) {
        Ok(placement) => placement,
        Err(error) => return refit_rollout::invalid(set, &error, &snapshot.reconcile),
    };
    let mut draft = Draft::default();
    let plan = &mut draft.plan;
    if native::holds_back(DAEMON_SETS, &set.meta, &snapshot.namesakes, &snapshot.revisions, plan) {
        return status::behind_native_owner(snapshot, &placement, draft.plan);
    }
    let workload = spec.workload(set);
    let recorded = DaemonSet::recorded(&set.status);
    let history =
        History::resolve(&workload, &snapshot.revisions, recorded, Labelling::RevisionLabel, &[], plan);
    let candidates = snapshot.pods.iter().chain(&snapshot.orphans);
    let (pods, is_owned) = refit_rollout::members(&workload, candidates, |_| true, plan);
    let planner = Planner::new(snapshot, spec, workload, &history, &placement, &pods);
    if is_owned {
        planner.pre_download(&pods, &mut draft.plan);
        planner.act(&pods, &mut draft);
    }
    planner.report(&mut draft.plan);
    draft.plan
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a DaemonSet,
        workload: Workload<'a>,
        history: &'a History,
        placement: &Placement,
        pods: &[&'a Pod],
    ) -> Self {
        let strategy =
            PodUpdateStrategy { policy: spec.update.policy, grace_seconds: 0, tracks_state: false };
        let steps = PodSteps::new(workload, history, strategy, &snapshot.gates, &snapshot.reconcile);
        let judge = Judge::new(spec, history, &steps);
        let current = history.current(pods.iter().copied().filter(|pod| steps.is_available(pod)));
        let held = current.map(|current| history.held(current, pods));
        let held = held.filter(|held| !held.means_the_same_as(history.update()) && !spec.update.on_delete);
        let placements = Placements::new(spec, placement, history, held);
        let (mut sites, strays) = sites::gather(&snapshot.nodes, &placements, pods, &judge);
        let limits = Limits::new(spec, sites.iter().filter(|site| site.is_eligible()).count());
        sites.iter_mut().for_each(|site| site.choose_pods(limits.max_surge > 0));
        failures::mark(&mut sites, history);
        let held = held.filter(|_| spec.create_from_previous_revision && !limits.scales_in_stages);
        let node_count = None;
        let mut planner = Planner {
            snapshot,
            spec,
            workload,
            history,
            current,
            held,
            steps,
            sites,
            strays,
            limits,
            node_count,
        };
        planner.mark_window();
        planner
    }

    fn act(&self, pods: &[&Pod], draft: &mut Draft<'a>) {
        self.delete_unwanted(draft);
        // The revision comes first, so that no pod is ever labelled with one that does not exist.
        if self.history.update().stored.is_some() {
            let mut targets = self.vacancies();
            targets.extend(self.update(draft));
            self.create(targets, &mut draft.plan);
            self.record_node_count(&mut draft.plan);
            self.record_current(&mut draft.plan);
            let current = self.current.unwrap_or(self.history.update());
            self.history.prune(&self.workload, current, pods, &mut draft.plan);
        }
        self.advance_kept(draft);
    }

    fn record_current(&self, plan: &mut Plan) {
        let update = self.history.update();
        let earlier =
            self.current.filter(|it| !it.means_the_same_as(update) && self.history.last_worked().is_none());
        let worked = if self.has_update_worked() { Some(update) } else { earlier };
        if let Some(revision) = worked.and_then(|version| version.stored.as_deref()) {
            current::record_worked(revision, plan);
        }
    }

    fn has_update_worked(&self) -> bool {
        let strategy = &self.spec.update;
        // A canary is not the whole set, even while all other nodes are down.
        let is_limited = self.limits.partition > 0 || strategy.paused || !strategy.node_selector.is_empty();
        let is_behind = |site: &Site<'_>| match site.is_eligible() {
            true => !site.is_held_back && (site.kept().count() == 0 || site.kept().any(|it| !it.is_new)),
            false => is_limited && site.kept().any(|it| !it.is_new),
        };
        // With no revision on record, nothing says that a node's failure came during a rollout.
        let is_suspect = self.history.last_worked().is_some() && self.sites.iter().any(Site::has_failed);
        !self.sites.iter().any(is_behind) && !is_suspect && self.are_most_nodes_served()
    }

    fn are_most_nodes_served(&self) -> bool {
        let wanted = self.sites.iter().filter(|it| it.has_failed() || (it.is_eligible() && !it.is_held_back));
        let is_served = |site: &&Site<'_>| !site.has_failed() && site.kept().any(|it| it.is_available);
        current::has_worked(wanted.clone().count() as u32, wanted.filter(is_served).count() as u32)
    }

    /// Whether the present template is the last that worked, so that it is not blamed for what fails.
    fn is_proven(&self) -> bool {
        self.history.last_worked().is_some_and(|worked| worked.means_the_same_as(self.history.update()))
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

    fn pre_download(&self, pods: &[&Pod], plan: &mut Plan) {
        let Some(jobs) = &self.snapshot.pull_jobs else { return };
        let (Limits { eligible, partition, max_unavailable, .. }, update) = (self.limits, &self.spec.update);
        let rollout = predownload::Rollout {
            workload: &self.workload,
            history: self.history,
            pods,
            jobs,
            gates: &self.snapshot.gates,
            settings: update.pre_download,
            scope: Scope::AllUpdates,
            replicas: eligible.try_into().unwrap_or(u32::MAX),
            is_all_at_once: !update.on_delete && partition == 0 && max_unavailable >= eligible,
        };
        rollout.plan(plan);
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
                self.steps.advance(member.pod, PodEdit::default(), plan);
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
    fn new(spec: &DaemonSet, eligible: usize) -> Self {
        let total = u32::try_from(eligible).unwrap_or(u32::MAX);
        let (max_unavailable, max_surge) = spec.update.budgets(total);
        let partition = spec.update.partition.round_down(total) as usize;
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
