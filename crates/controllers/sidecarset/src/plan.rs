//! Decides what one set does next. All of an upgrade's progress is on its pod.

mod edit;
mod hot;
mod member;
mod rollout;
mod status;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use edit::Edit;
use member::Member;
use refit_api::sidecarset::SidecarSet;
use refit_cache::{Pod, Revision, Text, Uid};
use refit_runtime::{Action, Plan, ReconcileContext};
use refit_webhook::pods::Bypass;
pub(crate) use status::invalid;

use crate::Set;
use crate::history::History;

/// Everything that the plan for one set depends on.
pub(crate) struct Snapshot<'a> {
    pub(crate) set: &'a Set,
    pub(crate) spec: &'a SidecarSet,
    /// Those that pass both selectors.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) revisions: Vec<Arc<Revision>>,
    pub(crate) revision_namespace: Text,
    /// All of a pod's annotations; `None` until they have been read.
    pub(crate) annotations_of: &'a dyn Fn(&Pod) -> Option<BTreeMap<String, String>>,
    /// Whether the set of this name is a canary of this one.
    pub(crate) is_canary: &'a dyn Fn(&str) -> bool,
    /// Whether the pods of this namespace never reach the webhook.
    pub(crate) is_exempt: &'a dyn Fn(&str) -> bool,
    /// Why none of the set's new pods would reach the webhook.
    pub(crate) bypass: Option<Bypass>,
    pub(crate) reconcile: ReconcileContext<'a>,
}

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a SidecarSet,
    history: &'a History<'a>,
    members: Vec<Member<'a>>,
    /// Active pods that are selected, but lack the sidecars.
    outsiders: Vec<&'a Pod>,
}

#[derive(Default)]
struct Draft {
    plan: Plan,
    /// Each pod gets one action a pass, since a second would conflict with the first.
    handled: HashSet<Uid>,
}

impl Draft {
    fn act(&mut self, member: &Member<'_>, action: Action) {
        if !self.plan.is_full() && self.handled.insert(member.pod.meta.uid.clone()) {
            self.plan.actions.push(action);
        }
    }
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let Snapshot { set, spec, .. } = *snapshot;
    let history = History::new(set, spec, &snapshot.revisions);
    let (mut members, mut outsiders) = (Vec::new(), Vec::new());
    for pod in snapshot.pods.iter().filter(|pod| pod.is_active()) {
        match Member::of(pod, &set.meta.name, &history, snapshot.reconcile.now) {
            Some(member) => members.push(member),
            None => outsiders.push(&**pod),
        }
    }
    let planner = Planner { snapshot, spec, history: &history, members, outsiders };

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
    fn edit<'m>(&'m self, member: &'m Member<'a>) -> Edit<'m> {
        Edit::new(member, &self.snapshot.set.meta.name, self.snapshot.reconcile.now)
    }

    /// Closes finished upgrades, and keeps the pods' condition `SidecarSetUpgradable` true to the facts.
    fn keep_records(&self, draft: &mut Draft) {
        let strategy = &self.spec.update;
        for member in &self.members {
            let is_finished = member.update.baseline.is_some() && member.unfinished.is_empty();
            let is_in_line = || {
                strategy.is_rolling
                    && !strategy.is_paused
                    && member.pod.meta.labels.matches(&strategy.selector)
            };
            let is_misreported = match member.reported_upgradable {
                Some(false) => member.is_upgradable,
                _ => !member.is_upgradable && is_in_line(),
            };
            if (is_finished || is_misreported) && !draft.plan.is_full() {
                draft.act(member, self.edit(member).into_record());
            }
        }
    }
}

/// A set reaches into many namespaces, so its pods are named with theirs.
fn subject(pod: &Pod) -> String {
    pod.meta.key().to_string()
}
