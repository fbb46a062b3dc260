//! The CloneSet planner: a pure function from a snapshot to a plan.

mod claims;
mod create;
mod delete;
mod delete_order;
mod numbers;
mod status;
mod temporary;
mod update;

use std::collections::HashSet;

use claims::Claims;
use numbers::{Limits, Numbers};
use refit_api::cloneset::CloneSet;
use refit_api::{Gate, keys};
use refit_cache::pod::LifecycleState;
use refit_cache::{Name, Pod};
use refit_inplace_update::PodEdit;
use refit_rollout::predownload::{self, Scope};
use refit_rollout::{
    History, Labelling, PodSteps, PodUpdateStrategy, TemplateRevision, Workload, WorkloadKind,
};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::json;

use crate::claim_templates::ClaimTemplates;
use crate::snapshot::Snapshot;

/// An active pod, with what every step wants to know about it.
#[derive(Clone, Copy)]
struct Member<'a> {
    pod: &'a Pod,
    /// At the update revision.
    is_new: bool,
    /// Named in `podsToDelete`, or labelled for deletion.
    is_marked: bool,
    is_serving: bool,
    is_available: bool,
    /// A surge pod that goes at the end of the rollout, with its claims.
    is_temporary: bool,
    /// A rollout has handed it to the preDelete hook, and its successor is to get its claims.
    leaves_claims_behind: bool,
}

impl Member<'_> {
    fn is_preparing_delete(&self) -> bool {
        self.pod.state == Some(LifecycleState::PreparingDelete)
    }

    fn is_leaving(&self) -> bool {
        self.is_marked || self.is_preparing_delete()
    }

    /// Marked, and its deletion has not begun.
    fn awaits_deletion(&self) -> bool {
        self.is_marked && !self.is_preparing_delete()
    }

    /// At the preDelete hook or unavailable. One that awaits deletion is counted as such, and not here too.
    fn is_disrupted(&self) -> bool {
        self.is_preparing_delete() || !(self.is_marked || self.is_available)
    }
}

/// What the steps of one pass share.
struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a CloneSet,
    workload: Workload<'a>,
    history: &'a History,
    /// The version that old pods are made from.
    current: &'a TemplateRevision,
    steps: PodSteps<'a>,
    members: Vec<Member<'a>>,
    claims: Claims<'a>,
    numbers: Numbers,
}

/// The plan so far, and the pods that have had their step.
#[derive(Default)]
struct Draft<'a> {
    plan: Plan,
    handled: HashSet<&'a Name>,
}

/// Decides what to do next for one set.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let set = snapshot.set;
    let mut draft = Draft::default();
    let spec = match &set.spec {
        Ok(spec) => &**spec,
        Err(error) => return refit_rollout::invalid(set, error, &snapshot.reconcile),
    };
    let workload = spec.workload(set);
    let claims = Claims::new(snapshot, spec);
    let history = resolve_history(snapshot, &claims.templates, &workload, &mut draft.plan);
    let (pods, _) = refit_rollout::members(&workload, &snapshot.pods, |_| true, &mut draft.plan);
    let planner = Planner::new(snapshot, spec, workload, &history, claims, &pods);
    if !set.meta.terminating {
        planner.pre_download(&pods, &mut draft.plan);
        planner.act(&mut draft);
    }
    planner.report(&mut draft.plan);
    draft.plan
}

fn resolve_history(
    snapshot: &Snapshot<'_>,
    claim_templates: &ClaimTemplates<'_>,
    workload: &Workload<'_>,
    plan: &mut Plan,
) -> History {
    let recorded = CloneSet::recorded(&snapshot.set.status);
    let labelling =
        if snapshot.gates.is_on(Gate::CloneSetShortHash) { Labelling::Hash } else { Labelling::Name };
    let annotations = [(keys::CLAIM_TEMPLATES_HASH, claim_templates.hash.clone())];
    History::resolve(workload, &snapshot.revisions, recorded, labelling, &annotations, plan)
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a CloneSet,
        workload: Workload<'a>,
        history: &'a History,
        claims: Claims<'a>,
        pods: &[&'a Pod],
    ) -> Self {
        let strategy = PodUpdateStrategy {
            policy: spec.update.policy,
            grace_seconds: spec.update.grace_seconds,
            tracks_state: true,
        };
        let steps = PodSteps::new(workload, history, strategy, &snapshot.gates, &snapshot.reconcile);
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
        let current = match &*snapshot.set.status.current_revision {
            // No status has been written yet, so the pods are the only record.
            "" => members.iter().find(|member| !member.is_new).and_then(|old| history.of(old.pod)),
            name => history.named(name),
        };
        let current = current.unwrap_or(history.update());
        let revisions_differ = !current.means_the_same_as(history.update());
        let limits = Limits::new(snapshot, spec, revisions_differ, history.is_rolling_back(&workload));
        let numbers = Numbers::new(snapshot, spec, limits, &members);
        Planner { snapshot, spec, workload, history, current, steps, members, claims, numbers }
    }

    fn permanent(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| !member.is_temporary)
    }

    fn act(&self, draft: &mut Draft<'a>) {
        // The revision comes first, so that no pod is ever labelled with one that does not exist.
        if self.history.update().stored.is_some() && !self.take_back_deletions(draft) {
            let first = draft.plan.actions.len();
            self.create_missing(draft);
            self.delete_unwanted(draft);
            self.claims.label_spares(self.numbers.counted >= self.numbers.target, &mut draft.plan);
            // Updates are counted from the pods that scaling leaves, unless scaling is stuck.
            if draft.plan.actions[first..].iter().all(|action| self.snapshot.reconcile.is_failing(action)) {
                self.update(draft);
            }
            let pods: Vec<_> = self.members.iter().map(|member| member.pod).collect();
            self.history.prune(&self.workload, self.current, &pods, &mut draft.plan);
        }
        for member in self.members.iter().filter(|member| !draft.handled.contains(&member.pod.meta.name)) {
            self.steps.advance(member.pod, missing_hash_label(member.pod), &mut draft.plan);
        }
        self.claims.release_unused(&mut draft.plan);
        self.trim_pods_to_delete(&mut draft.plan);
    }

    fn pre_download(&self, pods: &[&Pod], plan: &mut Plan) {
        let Some(jobs) = &self.snapshot.pull_jobs else { return };
        let (replicas, update) = (self.spec.replicas, &self.spec.update);
        let rollout = predownload::Rollout {
            workload: &self.workload,
            history: self.history,
            pods,
            jobs,
            gates: &self.snapshot.gates,
            settings: update.pre_download,
            scope: if update.policy.is_in_place() { Scope::InPlaceUpdates } else { Scope::Nothing },
            replicas,
            is_all_at_once: self.numbers.limits.partition == 0
                && update.max_unavailable.round_down(replicas) >= replicas,
        };
        rollout.plan(plan);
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
            plan.actions.push(Action::new(Intent::Maintain, &self.workload.meta.name, vec![write]));
        }
    }
}

/// Pods of early OpenKruise releases lack `pod-template-hash`.
fn missing_hash_label(pod: &Pod) -> PodEdit {
    let mut edit = PodEdit::default();
    if let Some(revision) =
        pod.meta.labels.get(keys::REVISION).filter(|_| !pod.meta.labels.has(keys::TEMPLATE_HASH))
    {
        edit.label(keys::TEMPLATE_HASH, revision.rsplit('-').next());
    }
    edit
}
