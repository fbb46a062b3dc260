//! The StatefulSet planner: a pure function from a snapshot to a plan.

mod claims;
mod create;
mod delete;
mod growth;
mod retention;
mod status;
mod update;

use std::collections::{BTreeMap, HashSet};

use claims::Claims;
use refit_api::statefulset::{StatefulSet, Wanted};
use refit_api::{Gate, WaitReason, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_inplace_update::PodEdit;
use refit_rollout::predownload::{self, Scope};
use refit_rollout::{
    History, Labelling, PodSteps, PodUpdateStrategy, TemplateRevision, Workload, WorkloadKind, native,
};
use refit_runtime::{Action, Intent, Plan};

use crate::controller::STATEFUL_SETS;
use crate::names;
use crate::snapshot::Snapshot;

/// One of the set's pods, with what every step wants to know about it.
#[derive(Clone, Copy)]
struct Member<'a> {
    pod: &'a Pod,
    ordinal: u32,
    /// Its position among the wanted ordinals. `None` for a surplus pod.
    rank: Option<u32>,
    /// At the update revision.
    is_new: bool,
    is_serving: bool,
    is_available: bool,
}

impl Member<'_> {
    fn name(&self) -> &str {
        &self.pod.meta.name
    }

    /// Handed to a hook, to be updated or deleted.
    fn is_preparing(&self) -> bool {
        matches!(self.pod.state, Some(LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete))
    }

    fn is_marked(&self) -> bool {
        self.pod.meta.labels.has(keys::SPECIFIED_DELETE)
    }
}

/// What the steps of one pass share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a StatefulSet,
    workload: Workload<'a>,
    history: &'a History,
    /// The version that last worked.
    current: &'a TemplateRevision,
    /// The version that pods are made from behind the partition, and during a pause.
    held: &'a TemplateRevision,
    steps: PodSteps<'a>,
    wanted: Wanted,
    members: BTreeMap<u32, Member<'a>>,
    /// The ordinals whose name a pod of someone else's has.
    taken: HashSet<u32>,
    claims: Claims<'a>,
}

/// The plan so far.
#[derive(Default)]
struct Draft {
    plan: Plan,
    /// The ordinals whose pod has had its step.
    handled: HashSet<u32>,
    /// The ordinals whose claims do not say yet what is to become of them. No pod of theirs comes or goes.
    unsettled: HashSet<u32>,
}

/// Decides what to do next for one set.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let set = snapshot.set;
    let mut draft = Draft::default();
    let spec = match &set.spec {
        Ok(spec) => &**spec,
        Err(error) => return refit_rollout::invalid(set, error, &snapshot.reconcile),
    };
    if native::holds_back(STATEFUL_SETS, &set.meta, &snapshot.pods, &snapshot.revisions, &mut draft.plan) {
        return status::held_back(snapshot, spec, draft.plan);
    }
    let workload = spec.workload(set);
    let recorded = StatefulSet::recorded(&set.status);
    let plan = &mut draft.plan;
    let history = History::resolve(&workload, &snapshot.revisions, recorded, Labelling::Name, &[], plan);
    let has_ordinal = |pod: &Pod| names::pod_ordinal(&set.meta.name, &pod.meta.name).is_some();
    let (pods, owns_all) = refit_rollout::members(&workload, &snapshot.pods, has_ordinal, plan);
    let planner = Planner::new(snapshot, spec, workload, &history, &pods);
    planner.apply_retention(&mut draft);
    let may_act = owns_all && !set.meta.terminating;
    if may_act {
        planner.pre_download(&pods, &mut draft.plan);
        planner.act(&mut draft);
    }
    planner.report(&mut draft.plan);
    if may_act {
        history.prune(&workload, planner.current, &pods, &mut draft.plan);
    }
    draft.plan
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a StatefulSet,
        workload: Workload<'a>,
        history: &'a History,
        pods: &[&'a Pod],
    ) -> Self {
        let strategy = PodUpdateStrategy {
            policy: spec.update.policy,
            grace_seconds: spec.update.grace_seconds,
            tracks_state: true,
        };
        let steps = PodSteps::new(workload, history, strategy, &snapshot.gates, &snapshot.reconcile);
        let wanted = spec.wanted(&snapshot.gates);
        let ordinal_of = |pod: &Pod| names::pod_ordinal(&workload.meta.name, &pod.meta.name);
        let member = |&pod: &&'a Pod| {
            let ordinal = ordinal_of(pod)?;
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
        let named = snapshot.pods.iter().filter_map(|pod| ordinal_of(pod));
        let taken = named.filter(|ordinal| !members.contains_key(ordinal)).collect();
        let current = match &*snapshot.set.status.current_revision {
            // Adopted pods are the only record, and the lowest is the last that a rollout reaches.
            "" => members.values().find(|member| member.rank.is_some()).and_then(|low| history.of(low.pod)),
            name => history.named(name),
        };
        let current = current.unwrap_or(history.update());
        let held = history.held(current, pods);
        let claims = Claims::new(snapshot, spec);
        Planner { snapshot, spec, workload, history, current, held, steps, wanted, members, taken, claims }
    }

    fn act(&self, draft: &mut Draft) {
        // The revision comes first, so that no pod is ever labelled with one that does not exist.
        let has_revision = self.history.update().stored.is_some();
        if has_revision {
            self.record_updated_ordinals(&mut draft.plan);
            self.delete_finished(draft);
            self.create_missing(draft);
            self.delete_surplus(draft);
            self.update(draft);
        }
        for member in self.members.values().filter(|member| !draft.handled.contains(&member.ordinal)) {
            let plan = &mut draft.plan;
            if member.pod.meta.terminating {
                plan.wait(WaitReason::PodTerminating, member.name(), "");
            } else if member.is_preparing() && has_revision {
                // No step wants it updated or deleted any more.
                self.steps.restore(member.pod, PodEdit::default(), plan);
            } else if let Some(repair) = self.identity_repair(member) {
                plan.actions.push(repair);
            } else if member.pod.is_active() {
                self.steps.advance(member.pod, PodEdit::default(), plan);
            }
        }
    }

    fn pre_download(&self, pods: &[&Pod], plan: &mut Plan) {
        let Some(jobs) = &self.snapshot.pull_jobs else { return };
        let (replicas, update) = (self.spec.replicas, &self.spec.update);
        let is_in_place = update.policy.is_in_place() && !update.on_delete;
        let rollout = predownload::Rollout {
            workload: &self.workload,
            history: self.history,
            pods,
            jobs,
            gates: &self.snapshot.gates,
            settings: update.pre_download,
            scope: if is_in_place { Scope::InPlaceUpdates } else { Scope::Nothing },
            replicas,
            is_all_at_once: update.partition == 0 && self.spec.update_budget() >= replicas,
        };
        rollout.plan(plan);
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
        names::pod_name(&self.workload.meta.name, ordinal)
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
