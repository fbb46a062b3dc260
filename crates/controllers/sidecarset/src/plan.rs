//! Decides what one set does next. The whole progress of a pod's upgrade is stored on that pod.

mod edit;
mod hot;
mod member;
mod rollout;
mod stages;
mod status;

use std::collections::HashSet;

use edit::SidecarEdit;
use member::Member;
use refit_api::sidecarset::SidecarSet;
use refit_cache::{Pod, Uid};
use refit_rollout::stages::Course;
use refit_runtime::{Action, Plan};

use crate::history::{SetHistory, SetRevision};
use crate::snapshot::Snapshot;

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a SidecarSet,
    history: &'a SetHistory<'a>,
    /// The revision that pods are upgraded to. It is the latest, or the good one after the latest has failed.
    wanted: SetRevision<'a>,
    /// What a staged rollout lets the pods do.
    course: Course,
    members: Vec<Member<'a>>,
    /// Active pods that are selected, but lack the sidecars.
    uninjected: Vec<&'a Pod>,
}

#[derive(Default)]
struct Draft {
    plan: Plan,
    /// The pods that already have an action. A second action in the same reconcile would conflict with the first.
    handled: HashSet<Uid>,
}

impl Draft {
    fn act(&mut self, member: &Member<'_>, action: Action) {
        if !self.plan.is_full() && self.handled.insert(member.pod.meta.uid.clone()) {
            self.plan.actions.push(action);
        }
    }
}

/// Plans the upgrades of a SidecarSet's pods, the upkeep of its revisions, and its status.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let set = snapshot.set;
    let spec = match &set.spec {
        Ok(spec) => spec,
        Err(error) => return status::invalid(set, error, &snapshot.reconcile),
    };
    let history = SetHistory::new(set, spec, &snapshot.revisions);
    let mut draft = Draft::default();
    history.maintain(&snapshot.revision_namespace, &mut draft.plan);
    let mut planner = Planner::new(snapshot, spec, &history, history.latest());
    let outcome = planner.decide_stages(&mut draft.plan);
    if let Some(outcome) = &outcome {
        if let Some(good) = history.good().filter(|_| outcome.staged.course == Course::Back) {
            planner = Planner::new(snapshot, spec, &history, good);
        }
        planner.course = outcome.staged.course.clone();
    }

    planner.finish_hot_upgrades(&mut draft);
    planner.roll(&mut draft);
    outcome.iter().for_each(|outcome| planner.store_trial_notes(outcome, &mut draft));
    planner.keep_records(&mut draft);
    history.prune(planner.members.iter().map(|member| member.revision.as_str()), &mut draft.plan);
    planner.report(outcome.as_ref().map(|outcome| &outcome.staged), &mut draft.plan);
    draft.plan
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a SidecarSet,
        history: &'a SetHistory<'a>,
        wanted: SetRevision<'a>,
    ) -> Self {
        let (mut members, mut uninjected) = (Vec::new(), Vec::new());
        for pod in snapshot.pods.iter().filter(|pod| pod.is_active()) {
            match Member::of(pod, wanted.content, history, snapshot) {
                Some(member) => members.push(member),
                None => uninjected.push(&**pod),
            }
        }
        Planner { snapshot, spec, history, wanted, course: Course::Free, members, uninjected }
    }

    fn edit<'m>(&'m self, member: &'m Member<'a>) -> SidecarEdit<'m> {
        SidecarEdit::new(member, &self.snapshot.set.meta.name, self.snapshot.reconcile.now)
    }

    /// Clears the records of finished upgrades, and corrects the pods' condition `SidecarSetUpgradable`.
    fn keep_records(&self, draft: &mut Draft) {
        let strategy = &self.spec.update;
        for member in &self.members {
            let is_finished = member.update.baseline.is_some() && member.unfinished.is_empty();
            let is_eligible = || {
                strategy.is_rolling
                    && !strategy.is_paused
                    && member.pod.meta.labels.matches(&strategy.selector)
            };
            let is_misreported = match member.reported_upgradable {
                Some(false) => member.is_upgradable,
                _ => !member.is_upgradable && is_eligible(),
            };
            if (is_finished || is_misreported) && !draft.plan.is_full() {
                draft.act(member, self.edit(member).into_record());
            }
        }
    }
}

/// Returns the pod's name with its namespace, since a set has pods in many namespaces.
fn subject(pod: &Pod) -> String {
    pod.meta.key().to_string()
}
