//! Plans a spread's status, the adoption of pods, their deletion costs, and the deletion of unschedulable pods.

mod adoption;
mod costs;
mod status;

use std::sync::Arc;

pub(crate) use adoption::Fitness;
use refit_api::workloadspread::{MEMBERSHIP, Membership, Status, WorkloadSpread};
use refit_api::{Condition, Health, Time, WaitReason, go, keys};
use refit_cache::Pod;
use refit_cache::pod::PodPhase;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use refit_webhook::pods::Bypass;
use serde_json::json;

use crate::inject::annotate;
use crate::membership::{Spread, membership, revision_of};
use crate::snapshot::Snapshot;

const READY: &str = "Ready";

/// An active pod that the spread selects.
struct Member<'a> {
    pod: &'a Pod,
    revision: &'a str,
    /// The position of the pod's subset in the spec.
    subset: Option<usize>,
    state: MembershipState,
}

#[derive(Clone, Copy, PartialEq)]
enum MembershipState {
    /// The pod's annotation names this spread, though perhaps a subset that has been removed.
    Annotated,
    /// This plan adopts the pod into a subset.
    Adopted,
    /// The pod has a node and no subset, and has not been read in full yet.
    Unread,
    Unassigned,
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let Snapshot { object, spread, reconcile, .. } = snapshot;
    let mut plan = Plan::default();
    let orphans = members(snapshot, &snapshot.target_state.orphans);
    let mut members = members(snapshot, &snapshot.pods);
    adoption::adopt(snapshot, &mut members);
    let mut status = status::count(snapshot, &members, &orphans, &mut plan);
    move_stuck_pods(snapshot, &members, &mut plan);
    let costs = costs::assign(snapshot, &members);
    for (member, cost) in members.iter().zip(costs) {
        let cost = cost.filter(|cost| spread.target.heeds_costs() && *cost != member.pod.deletion_cost);
        if (cost.is_some() || member.state == MembershipState::Adopted)
            && plan.actions.len() < Plan::MAX_ACTIONS
        {
            mark(snapshot, member, cost, &mut plan);
        }
    }
    let (is_ready, reason, message) = readiness(snapshot, &members, &mut plan);
    status.conditions = vec![
        condition(object, READY, is_ready, reason, message, reconcile.now),
        in_force(object, snapshot.bypass.as_ref(), reconcile.now),
    ];
    let is_urgent =
        status::admission_would_notice(&object.status, &status) || status::has_settled(snapshot, &status);
    plan.set_status(*object, &object.status, &status, is_urgent);
    plan
}

fn condition(
    object: &Spread,
    kind: &str,
    is_true: bool,
    reason: &str,
    message: String,
    now: Time,
) -> Condition {
    Condition::new(kind, is_true, reason, message, &object.status.conditions, now)
}

fn in_force(object: &Spread, bypass: Option<&Bypass>, now: Time) -> Condition {
    let (is_in_force, reason, message) = Bypass::condition(bypass);
    condition(object, Bypass::CONDITION, is_in_force, reason, message, now)
}

/// Plans the status while a gate keeps Refit from acting on any spread.
pub(crate) fn turned_off(object: &Spread, bypass: &Bypass, now: Time) -> Plan {
    let message = bypass.to_string();
    let ready = condition(object, READY, false, bypass.reason(), message, now);
    report_only(object, vec![ready, in_force(object, Some(bypass), now)])
}

/// Plans a status that says why nothing is done. The counts stay, since admission goes on using them.
pub(crate) fn halt(object: &Spread, health: Health, reason: &'static str, message: &str, now: Time) -> Plan {
    let conditions = health.conditions(reason, message, &object.status.conditions, now);
    let mut plan = report_only(object, conditions);
    plan.events.push(Event::warning(reason, message));
    plan
}

fn report_only(object: &Spread, conditions: Vec<Condition>) -> Plan {
    let mut plan = Plan::default();
    let status = Status { observed_generation: object.meta.generation, conditions, ..object.status.clone() };
    plan.set_status(object, &object.status, &status, true);
    plan
}

fn members<'a>(snapshot: &'a Snapshot<'_>, pods: &'a [Arc<Pod>]) -> Vec<Member<'a>> {
    let Snapshot { object, spread, target_state, .. } = snapshot;
    let selected = pods.iter().filter(|pod| pod.is_active() && pod.meta.labels.matches(&spread.selector));
    let member = |pod: &'a Arc<Pod>| {
        let membership = membership(&pod.meta, &object.meta.name);
        let state = match &membership {
            Some(_) => MembershipState::Annotated,
            None if pod.node.is_some() && !target_state.adoptable.contains_key(&pod.meta.uid) => {
                MembershipState::Unread
            }
            None => MembershipState::Unassigned,
        };
        Member {
            pod,
            revision: revision_of(&pod.meta, &spread.target, snapshot.versioned_kinds),
            subset: membership.and_then(|membership| spread.position(&membership.subset)),
            state,
        }
    };
    selected.map(member).collect()
}

/// Plans one patch for a pod's deletion cost and, if the pod is adopted, its membership.
fn mark(snapshot: &Snapshot<'_>, member: &Member<'_>, cost: Option<i32>, plan: &mut Plan) {
    let Snapshot { object, spread, reconcile, .. } = snapshot;
    let (pod, mut patch) = (member.pod, json!({}));
    let adopter =
        member.subset.filter(|_| member.state == MembershipState::Adopted).map(|at| &spread.subsets[at]);
    if let Some(subset) = adopter {
        if let Some(own) = subset.patch.as_ref().filter(|_| spread.patches_adopted_metadata) {
            patch["metadata"] = own["metadata"].clone();
        }
        let membership = Membership {
            name: object.meta.name.to_string(),
            subset: subset.name.clone(),
            uid: String::new(),
        };
        annotate(&mut patch, MEMBERSHIP, go::json(&membership));
    }
    if let Some(cost) = cost {
        annotate(&mut patch, keys::DELETION_COST, cost.to_string());
    }
    let mut action =
        Action::new(Intent::Maintain, &pod.meta.name, vec![Write::patch(Target::any_state(pod), patch)]);
    if let Some(subset) = adopter {
        action = action.announced("AdoptedPod", format!("Subset {} adopted", subset.name));
        if pod.meta.created > object.meta.created {
            let text = "No subset had room, or admission was missed, for";
            action
                .events
                .push(Event { subject: Some(pod.meta.name.clone()), ..Event::warning("PodNotPlaced", text) });
        }
    }
    let failure = Event::warning("PatchPodDeletionCostFailed", "Cannot set the deletion cost of some pods");
    if cost.is_some() && reconcile.is_failing(&action) && !plan.events.contains(&failure) {
        plan.events.push(failure);
    }
    plan.actions.push(action);
}

impl Member<'_> {
    fn finds_no_node(&self) -> bool {
        self.pod.fits_no_node && self.pod.node.is_none() && self.pod.phase == PodPhase::Pending
    }

    /// Returns when an unschedulable pod is due to be deleted, so that its replacement joins a later subset.
    fn stuck_from(&self, spread: &WorkloadSpread) -> Option<Time> {
        self.subset.filter(|position| position + 1 < spread.subsets.len() && self.finds_no_node())?;
        // The creation time is rounded down, which must not shorten the wait.
        Some(self.pod.meta.created.plus_seconds(i64::from(spread.reschedule_after?) + 1))
    }
}

fn move_stuck_pods(
    Snapshot { object, spread, reconcile, .. }: &Snapshot<'_>,
    members: &[Member<'_>],
    plan: &mut Plan,
) {
    for member in members {
        let (Some(due), Some(position)) = (member.stuck_from(spread), member.subset) else { continue };
        let (pod, subset) = (member.pod, &spread.subsets[position].name);
        // The pod is deleted only once the stored status marks its subset as unschedulable. Otherwise the
        // replacement would join the same subset.
        let is_closed = (object.status.versioned_subset_statuses.get(member.revision).into_iter().flatten())
            .any(|entry| entry.name == *subset && entry.is_unschedulable());
        if plan.has_passed(due, reconcile.now) && is_closed {
            let action =
                Action::new(Intent::Delete, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
            let action = action.because(format!("subset {subset} has no node for it"));
            plan.actions.push(action.announced("RescheduledPod", format!("Subset {subset} has no node for")));
        }
    }
}

fn readiness(
    snapshot: &Snapshot<'_>,
    members: &[Member<'_>],
    plan: &mut Plan,
) -> (bool, &'static str, String) {
    for failure in snapshot.reconcile.failures {
        plan.wait_for_retry(failure);
    }
    for member in members {
        let pod = member.pod;
        if member.finds_no_node() {
            plan.wait(
                WaitReason::Unschedulable,
                &pod.meta.name,
                pod.unschedulable.as_deref().unwrap_or_default(),
            );
        } else if member.subset.is_none() && member.state != MembershipState::Unread {
            plan.wait(WaitReason::OutsideSubsets, &pod.meta.name, "");
        }
    }
    if plan.waits.iter().any(|wait| wait.reason == WaitReason::OutsideSubsets) {
        plan.events
            .push(Event::warning("PodNotPlaced", "Some pods are in no subset; see the condition Ready"));
    }
    match plan.waits.first() {
        Some(first) => {
            let all: Vec<_> = plan.waits.iter().map(ToString::to_string).collect();
            (false, first.reason.as_str(), all.join("; "))
        }
        None if members.iter().any(|member| member.state == MembershipState::Unread) => {
            (false, "Adopting", "pods that were not placed at their creation are being adopted".into())
        }
        None => (true, "PodsPlaced", "every pod is in a subset".into()),
    }
}
