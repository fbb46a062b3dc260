//! Works out a budget's status from its pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::podunavailablebudget::{Operation, RELATED_BUDGET, Scope, Status};
use refit_api::{Condition, Gate, Time};
use refit_cache::Pod;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use refit_webhook::pods::Bypass;
use serde_json::{Value, json};

use crate::availability::{awaits_sidecar_update, is_available, may_await_restart, related_budget};

use crate::snapshot::{BudgetObject, Snapshot};

const PROTECTING: &str = "Protecting";
/// An admitted deletion has this long to appear in the pod cache.
const DELETION_SECONDS: i64 = 20;
/// The kubelet has this long to report that an admitted update has made the pod unready.
const UPDATE_SECONDS: i64 = 10;
/// At most this much is added to [`UPDATE_SECONDS`] for a container to stop. The limit exists because the pod's
/// status cannot prove that the container is going to stop.
const STOP_SECONDS: i64 = 300;
/// A kind that could not be read may be installed or permitted later, and no watch reports that.
const UNKNOWN_KIND_SECONDS: i64 = 30;
/// The next status write waits for these annotation writes, so a reconcile makes only a few.
const ANNOTATIONS_AT_ONCE: usize = 32;

/// Returns whether a status entry made at the time `entry` is about this pod, and not about an earlier pod with the
/// same name.
pub(crate) fn is_about(entry: Time, pod: &Pod) -> bool {
    pod.meta.created < entry
}

/// Returns whether the pod's entry is for a sidecar upgrade that has begun, and so ends with that upgrade.
pub(crate) fn is_seen_upgrading(status: &Status, pod: &str) -> bool {
    status.upgrading_pods.iter().any(|name| name == pod)
}

/// Returns when the status entry of an admitted update expires. A pod stays ready while a replaced container is
/// stopping, so the entry then lasts longer.
fn update_expires(entry: Time, pod: &Pod) -> Time {
    let stop = if may_await_restart(pod, entry) { pod.spec.termination_grace_seconds } else { 0 };
    entry.plus_seconds(UPDATE_SECONDS + stop.clamp(0, STOP_SECONDS))
}

/// Returns whether the disruptions that are already admitted leave too few pods available.
pub(crate) fn is_overdrawn(status: &Status) -> bool {
    status.current_available < status.desired_available
}

/// Plans a budget's status, and the annotation that names the budget on its pods. `names_another` says whether a
/// pod's annotation already names another budget that covers the pod.
pub(crate) fn plan(snapshot: &Snapshot<'_>, names_another: impl Fn(&Pod) -> bool) -> Plan {
    let Snapshot { budget, covered, now, .. } = snapshot;
    let (old, new) = (&budget.status, snapshot.status());
    let mut plan = Plan::default();
    let deletions = new.disrupted_pods.values().map(|at| at.plus_seconds(DELETION_SECONDS));
    let updates =
        new.unavailable_pods.iter().filter_map(|(name, at)| Some(update_expires(*at, covered.pod(name)?)));
    plan.look_again = deletions.chain(updates).min();
    if covered.pods.is_empty() || covered.uncounted.is_some() {
        plan.look_again_at(now.plus_seconds(UNKNOWN_KIND_SECONDS));
    }
    if covered.pods.is_empty() {
        plan.events.push(Event::normal("NoPods", "The budget covers no pod"));
    }
    plan.needs_live_state = snapshot.frees_an_unseen_disruption(&new);
    let is_urgent = plan.needs_live_state
        || new.unavailable_allowed < old.unavailable_allowed
        || (is_overdrawn(&new) && !is_overdrawn(old))
        || (old.unavailable_allowed == 0 && new.unavailable_allowed > 0)
        // The pod may be ready again before a delayed status write is made, and the entry would then stay.
        || new.unavailable_pods.len() < old.unavailable_pods.len()
        || new.upgrading_pods != old.upgrading_pods
        // No later status follows one in which every pod is available.
        || new.current_available == new.total_replicas
        || (new.observed_generation, new.desired_available) != (old.observed_generation, old.desired_available);
    plan.set_status(*budget, old, &new, is_urgent);
    let unmarked = covered
        .pods
        .iter()
        .filter(|pod| related_budget(pod) != Some(&budget.meta.name) && !names_another(pod));
    plan.actions.extend(unmarked.take(ANNOTATIONS_AT_ONCE).map(|pod| annotate(pod, &budget.meta.name)));
    plan
}

/// Plans the status of a budget whose spec is invalid. Such a budget guards nothing.
pub(crate) fn plan_invalid(budget: &BudgetObject, error: &str, now: Time) -> Plan {
    let mut plan = Plan::default();
    plan.events.push(Event::warning(
        "InvalidSpec",
        format!("No pod is protected until the spec is repaired: {error}"),
    ));
    let stalled =
        Condition::new(Condition::STALLED, true, "InvalidSpec", error, &budget.status.conditions, now);
    let conditions = vec![protecting(&budget.status, false, "InvalidSpec", error.into(), now), stalled];
    let status = Status { observed_generation: budget.meta.generation, conditions, ..Status::default() };
    plan.set_status(budget, &budget.status, &status, true);
    plan
}

/// Plans the status while the gates keep Refit from acting on any budget. The counts stay as they were.
pub(crate) fn turned_off(budget: &BudgetObject, bypass: &Bypass, now: Time) -> Plan {
    let mut plan = Plan::default();
    let conditions = vec![protecting(&budget.status, false, bypass.reason(), bypass.to_string(), now)];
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
            self.pending_entries(&old.disrupted_pods, |at, _| self.now < at.plus_seconds(DELETION_SECONDS));
        // During an in-place update or a restart by Refit, the pod itself shows that it is unavailable, so its
        // entry is no longer needed. The entry of a sidecar upgrade stays until that is done, for clients to see.
        let unavailable_pods = self.pending_entries(&old.unavailable_pods, |at, pod| {
            self.now < update_expires(at, pod)
                && pod.update.is_none()
                && !pod.has_false_gate()
                && (awaits_sidecar_update(pod) || !is_seen_upgrading(old, &pod.meta.name))
        });
        let is_upgrading =
            |name: &&String| self.covered.pod(name).is_some_and(|pod| awaits_sidecar_update(pod));
        let upgrading_pods = unavailable_pods.keys().filter(is_upgrading).cloned().collect();
        let is_listed = |name: &str| disrupted_pods.contains_key(name) || unavailable_pods.contains_key(name);
        let available =
            self.covered.pods.iter().filter(|pod| is_available(pod) && !is_listed(&pod.meta.name));
        let (current, desired) =
            (clamped(available.count()), clamped(self.spec.limit.desired(self.covered.total)));

        Status {
            observed_generation: self.budget.meta.generation,
            unavailable_allowed: (current - desired).max(0),
            current_available: current,
            desired_available: desired,
            total_replicas: clamped(self.covered.total),
            disrupted_pods,
            unavailable_pods,
            upgrading_pods,
            conditions: vec![self.condition(desired)],
        }
    }

    /// Whether `new` counts a pod as available again whose admitted disruption may merely not have shown yet.
    fn frees_an_unseen_disruption(&self, new: &Status) -> bool {
        let old = &self.budget.status;
        old.disrupted_pods.iter().chain(&old.unavailable_pods).any(|(name, at)| {
            !new.disrupted_pods.contains_key(name)
                && (old.disrupted_pods.contains_key(name) || !is_seen_upgrading(old, name))
                && !new.unavailable_pods.contains_key(name)
                && self.covered.pod(name).is_some_and(|pod| is_about(*at, pod) && is_available(pod))
        })
    }

    /// Returns the pods whose deletion was admitted but did not happen in time.
    pub(crate) fn undeleted(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.budget.status.disrupted_pods.iter().filter_map(|(name, at)| {
            let is_overdue = at.plus_seconds(DELETION_SECONDS) <= self.now;
            self.covered.pod(name).filter(|pod| is_overdue && is_about(*at, pod) && is_available(pod))
        })
    }

    fn pending_entries(
        &self,
        entries: &BTreeMap<String, Time>,
        is_awaited: impl Fn(Time, &Pod) -> bool,
    ) -> BTreeMap<String, Time> {
        let mut open = entries.clone();
        open.retain(|name, at| {
            self.covered.pod(name).is_some_and(|pod| is_about(*at, pod) && is_awaited(*at, pod))
        });
        open
    }

    fn condition(&self, desired: i32) -> Condition {
        let (old, gate) = (&self.budget.status, Gate::PodUnavailableBudgetDeleteGate);
        if let Some((reason, message)) = self.why_unprotected(desired) {
            return protecting(old, false, reason, message, self.now);
        }
        let message = match self.gates.is_on(gate) {
            true => String::new(),
            false => format!("only updates are guarded, since the feature gate {gate} is off"),
        };
        protecting(old, true, PROTECTING, message, self.now)
    }

    /// Returns a condition's reason and message, or `None` if the budget protects its pods.
    fn why_unprotected(&self, desired: i32) -> Option<(&'static str, String)> {
        let operations = [Operation::Delete, Operation::Evict, Operation::Update, Operation::Resize];
        let uncounted = self.covered.uncounted.as_ref().filter(|_| self.spec.limit.depends_on_total());
        Some(if let Some(bypass) = &self.bypass {
            (bypass.reason(), bypass.to_string())
        } else if !operations.into_iter().any(|operation| self.spec.guards(operation, &self.gates)) {
            ("NoGuardedOperation", "the feature gates of all its operations are off".into())
        } else if let (Scope::Target(target), true) = (&self.spec.scope, self.covered.lacks_target) {
            ("TargetNotFound", format!("{target} does not exist, or is being deleted"))
        } else if self.covered.pods.is_empty() {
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
        } else {
            return None;
        })
    }
}

fn clamped(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn protecting(old: &Status, is_true: bool, reason: &str, message: String, now: Time) -> Condition {
    Condition::new(PROTECTING, is_true, reason, message, &old.conditions, now)
}
