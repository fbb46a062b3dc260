//! Decides what one set does next. The whole progress of a pod's upgrade is stored on that pod.

mod edit;
mod hot;
mod member;
mod rollout;
mod status;

use std::collections::HashSet;

use edit::SidecarEdit;
use member::Member;
use refit_api::sidecarset::SidecarSet;
use refit_cache::{Pod, Uid};
use refit_runtime::{Action, Plan};

use crate::history::SetHistory;
use crate::snapshot::Snapshot;

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a SidecarSet,
    history: &'a SetHistory<'a>,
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
    let (mut members, mut uninjected) = (Vec::new(), Vec::new());
    for pod in snapshot.pods.iter().filter(|pod| pod.is_active()) {
        match Member::of(pod, &set.meta.name, &history, snapshot.reconcile.now) {
            Some(member) => members.push(member),
            None => uninjected.push(&**pod),
        }
    }
    let planner = Planner { snapshot, spec, history: &history, members, uninjected };

    let mut draft = Draft::default();
    history.maintain(&snapshot.revision_namespace, &mut draft.plan);
    planner.finish_hot_upgrades(&mut draft);
    planner.roll(&mut draft);
    planner.keep_records(&mut draft);
    history.prune(planner.members.iter().map(|member| member.revision.as_str()), &mut draft.plan);
    planner.report(&mut draft.plan);
    draft.plan
}

impl<'a> Planner<'a> {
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
