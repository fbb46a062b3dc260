//! Works out a budget's status from its pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::podunavailablebudget::{Operation, RELATED_BUDGET, Scope, Status};
use refit_api::{Condition, Gate, Gates, Time};
use refit_cache::Pod;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use refit_webhook::pods::Bypass;
use serde_json::{Value, json};

use crate::availability::{awaits_sidecar_update, is_available, may_await_restart, related_budget};
use crate::census::Census;
use crate::{Budget, Spec};

const PROTECTING: &str = "Protecting";
/// How long an admitted deletion may take to show.
const DELETION_SECONDS: i64 = 20;
/// How long the kubelet gets to show that an admitted update has made the pod unready.
const UPDATE_SECONDS: i64 = 10;
/// The most that is added to that for a container to stop. The status cannot prove that it is going to.
const STOP_SECONDS: i64 = 300;
/// A kind that could not be read may be installed or permitted later, and nothing tells of that.
const UNKNOWN_KIND_SECONDS: i64 = 30;
/// The count waits for these writes, so a pass makes few.
const ANNOTATIONS_AT_ONCE: usize = 32;

pub(crate) struct Snapshot<'a> {
    pub(crate) budget: &'a Budget,
    pub(crate) spec: &'a Spec,
    pub(crate) census: Census,
    /// Why the pods do not reach the webhook.
    pub(crate) bypass: Option<Bypass>,
    pub(crate) gates: Gates,
    pub(crate) now: Time,
}

/// Whether an entry of that time is about this pod, and not an earlier one of its name.
pub(crate) fn is_about(entry: Time, pod: &Pod) -> bool {
    pod.meta.created < entry
}

/// When the entry of an admitted update lapses. A pod stays ready while a replaced container is stopping.
fn update_lapses(entry: Time, pod: &Pod) -> Time {
    let stop = if may_await_restart(pod, entry) { pod.spec.termination_grace_seconds } else { 0 };
    entry.plus_seconds(UPDATE_SECONDS + stop.clamp(0, STOP_SECONDS))
}

/// Too few pods would be left even if only those went down that have been admitted.
pub(crate) fn is_overdrawn(status: &Status) -> bool {
    status.current_available < status.desired_available
}

/// `names_another` says whether a pod's annotation names another budget that covers it.
pub(crate) fn plan(snapshot: &Snapshot<'_>, names_another: impl Fn(&Pod) -> bool) -> Plan {
    let Snapshot { budget, census, now, .. } = snapshot;
    let (old, new) = (&budget.status, snapshot.status());
    let mut plan = Plan::default();
    let deletions = new.disrupted_pods.values().map(|at| at.plus_seconds(DELETION_SECONDS));
    let updates =
        new.unavailable_pods.iter().filter_map(|(name, at)| Some(update_lapses(*at, census.pod(name)?)));
    plan.look_again = deletions.chain(updates).min();
    if census.pods.is_empty() || census.uncounted.is_some() {
        plan.look_again_at(now.plus_seconds(UNKNOWN_KIND_SECONDS));
    }
    if census.pods.is_empty() {
        plan.events.push(Event::normal("NoPods", "The budget covers no pod"));
    }
    plan.needs_live_state = snapshot.gives_back_unseen(&new);
    let is_urgent = plan.needs_live_state
        || new.unavailable_allowed < old.unavailable_allowed
        || (is_overdrawn(&new) && !is_overdrawn(old))
        || (old.unavailable_allowed == 0 && new.unavailable_allowed > 0)
        // The pod may be back before a held-back write, which would then leave the entry in place.
        || new.unavailable_pods.len() < old.unavailable_pods.len()
        || (new.observed_generation, new.desired_available) != (old.observed_generation, old.desired_available);
    plan.set_status(*budget, old, &new, is_urgent);
    let unmarked = census
        .pods
        .iter()
        .filter(|pod| related_budget(pod) != Some(&budget.meta.name) && !names_another(pod));
    plan.actions.extend(unmarked.take(ANNOTATIONS_AT_ONCE).map(|pod| annotate(pod, &budget.meta.name)));
    plan
}

/// A budget that cannot be read guards nothing, and says so.
pub(crate) fn plan_invalid(budget: &Budget, error: &str, now: Time) -> Plan {
    let mut plan = Plan::default();
    plan.events.push(Event::warning(
        "InvalidSpec",
        format!("No pod is protected until the spec is repaired: {error}"),
    ));
    let conditions = vec![condition(&budget.status, "InvalidSpec", error.into(), now)];
    let status = Status { observed_generation: budget.meta.generation, conditions, ..Status::default() };
    plan.set_status(budget, &budget.status, &status, true);
    plan
}

/// The plan while the gates keep Refit from acting on any budget. The counts stay as they were.
pub(crate) fn turned_off(budget: &Budget, bypass: &Bypass, now: Time) -> Plan {
    let mut plan = Plan::default();
    let conditions = vec![condition(&budget.status, bypass.reason(), bypass.to_string(), now)];
    plan.set_status(budget, &budget.status, &Status { conditions, ..budget.status.clone() }, true);
    plan
}

fn annotate(pod: &Pod, budget: &str) -> Action {
    let annotations: Value = RELATED_BUDGET.iter().map(|key| (*key, budget)).collect();
    let write = Write::patch(Target::any_state(pod), json!({ "metadata": { "annotations": annotations } }));
    Action::new(Intent::Maintain, &pod.meta.name, vec![write])
}

impl Snapshot<'_> {
    pub(crate) fn status(&self) -> Status {
        let old = &self.budget.status;
        let disrupted_pods =
            self.open(&old.disrupted_pods, |at, _| self.now < at.plus_seconds(DELETION_SECONDS));
        // An in-place update or a restart by Refit keeps the pod out of the count by itself, from start to finish.
        let unavailable_pods = self.open(&old.unavailable_pods, |at, pod| {
            self.now < update_lapses(at, pod)
                && pod.update.is_none()
                && !pod.has_false_gate()
                && !awaits_sidecar_update(pod)
        });
        let is_listed = |name: &str| disrupted_pods.contains_key(name) || unavailable_pods.contains_key(name);
        let available = self.census.pods.iter().filter(|pod| is_available(pod) && !is_listed(&pod.meta.name));
        let (current, desired) =
            (clamped(available.count()), clamped(self.spec.limit.desired(self.census.total)));
        let (reason, message) = self.protection(desired);
        Status {
            observed_generation: self.budget.meta.generation,
            unavailable_allowed: (current - desired).max(0),
            current_available: current,
            desired_available: desired,
            total_replicas: clamped(self.census.total),
            disrupted_pods,
            unavailable_pods,
            conditions: vec![condition(old, reason, message, self.now)],
        }
    }

    /// Whether `new` counts a pod as available again whose admitted disruption may merely not have shown yet.
    fn gives_back_unseen(&self, new: &Status) -> bool {
        let old = &self.budget.status;
        old.disrupted_pods.iter().chain(&old.unavailable_pods).any(|(name, at)| {
            !new.disrupted_pods.contains_key(name)
                && !new.unavailable_pods.contains_key(name)
                && self.census.pod(name).is_some_and(|pod| is_about(*at, pod) && is_available(pod))
        })
    }

    /// Pods whose admitted deletion never came.
    pub(crate) fn undeleted(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.budget.status.disrupted_pods.iter().filter_map(|(name, at)| {
            let is_overdue = at.plus_seconds(DELETION_SECONDS) <= self.now;
            self.census.pod(name).filter(|pod| is_overdue && is_about(*at, pod) && is_available(pod))
        })
    }

    fn open(
        &self,
        entries: &BTreeMap<String, Time>,
        is_awaited: impl Fn(Time, &Pod) -> bool,
    ) -> BTreeMap<String, Time> {
        let mut open = entries.clone();
        open.retain(|name, at| {
            self.census.pod(name).is_some_and(|pod| is_about(*at, pod) && is_awaited(*at, pod))
        });
        open
    }

    fn protection(&self, desired: i32) -> (&'static str, String) {
        let operations = [Operation::Delete, Operation::Evict, Operation::Update, Operation::Resize];
        let uncounted = self.census.uncounted.as_ref().filter(|_| self.spec.limit.depends_on_total());
        if let Some(bypass) = &self.bypass {
            (bypass.reason(), bypass.to_string())
        } else if !operations.into_iter().any(|operation| self.spec.guards(operation, &self.gates)) {
            ("NoGuardedOperation", "the feature gates of all its operations are off".into())
        } else if let (Scope::Target(target), true) = (&self.spec.scope, self.census.lacks_target) {
            ("TargetNotFound", format!("{target} does not exist, or is being deleted"))
        } else if self.census.pods.is_empty() {
            ("NoPods", "the budget covers no pod".into())
        } else if let Some(pod) = uncounted {
            let remedy =
                "set the annotation pub.kruise.io/protect-total-replicas, or use a number in minAvailable";
            (
                "UnknownSize",
                format!(
                    "pod {pod} has no workload with a size that Refit can read, so the total is too low: {remedy}"
                ),
            )
        } else if desired == 0 {
            ("NothingRequired", "the limit lets all pods be unavailable at once".into())
        } else if !self.gates.is_on(Gate::PodUnavailableBudgetDeleteGate) {
            let gate = Gate::PodUnavailableBudgetDeleteGate;
            (PROTECTING, format!("only updates are guarded, since the feature gate {gate} is off"))
        } else {
            (PROTECTING, String::new())
        }
    }
}

fn clamped(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn condition(old: &Status, reason: &str, message: String, now: Time) -> Condition {
    let status = if reason == PROTECTING { "True" } else { "False" };
    let unchanged = old.conditions.iter().find(|before| before.kind == PROTECTING && before.status == status);
    Condition {
        kind: PROTECTING.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        last_transition_time: unchanged
            .and_then(|before| before.last_transition_time)
            .or(Some(now.whole_second())),
        last_update_time: None,
    }
}
