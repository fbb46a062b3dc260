//! The status that describes the snapshot, with the pods that the set cannot reach.

use std::collections::BTreeMap;

use refit_api::WaitReason;
use refit_api::sidecarset::Status;
use refit_api::text::listed;
use refit_cache::Pod;
use refit_rollout::stages::Staged;
use refit_rollout::{ConditionReport, Reported, RolloutStage, waiting};
use refit_runtime::{Intent, Plan, Progress, ReconcileContext};
use refit_webhook::pods::Bypass;

use super::member::{Member, RESTARTS_NATIVE_SIDECARS, injected_sets};
use super::{Planner, subject};
use crate::snapshot::SidecarSetObject;

/// How many pods a message names before it only counts them.
const NAMED: usize = 5;

/// Why a selected pod lacks the sidecars. The first that applies is the condition's reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Absence {
    Missed,
    InjectionPaused,
    OlderThanSet,
    Exempt,
}

impl Absence {
    fn reason_and_text(self) -> (&'static str, &'static str) {
        match self {
            Self::Missed => ("Missed", "not selected, or not sent to Refit, when they were created"),
            Self::InjectionPaused => ("InjectionPaused", "injection is paused"),
            Self::OlderThanSet => ("OlderThanSet", "created before the set"),
            Self::Exempt => ("Exempt", "pods there never pass through Refit"),
        }
    }
}

/// Plans the status of a set whose spec is invalid. The counts stay, since they cannot be computed without a spec.
pub(super) fn invalid(set: &SidecarSetObject, error: &str, reconcile: &ReconcileContext<'_>) -> Plan {
    let mut plan = Plan::default();
    let Reported { conditions, waiting, .. } =
        refit_rollout::invalid_spec(error, &set.status.conditions, reconcile, &mut plan);
    let status =
        Status { observed_generation: set.meta.generation, conditions, waiting, ..set.status.clone() };
    plan.set_status(set, &set.status, &status, true);
    plan
}

impl<'a> Planner<'a> {
    pub(super) fn report(&self, staged: Option<&Staged<'_>>, plan: &mut Plan) {
        let (set, reconcile) = (self.snapshot.set, &self.snapshot.reconcile);
        self.members.iter().filter(|member| !member.is_available()).for_each(|member| explain(member, plan));
        let count =
            |counts: &dyn Fn(&Member<'_>) -> bool| self.members.iter().filter(|it| counts(it)).count() as u32;
        // The counts describe the latest revision even while the pods return from it.
        let has_latest = |member: &Member<'_>| member.hash == self.spec.content.hash;
        let (matched_pods, updated_pods) = (count(&|_| true), count(&has_latest));
        let ready_pods = count(&|member| member.is_available());
        let stage = match ready_pods == matched_pods && self.due() == 0 && self.history.is_latest_stored() {
            true if updated_pods == matched_pods => RolloutStage::Complete,
            true => RolloutStage::AtPartition,
            false => RolloutStage::Underway,
        };
        let stage = staged.map_or(stage, |staged| staged.progress(stage));
        let mut report = ConditionReport::new(&set.status.conditions, stage, reconcile, plan);
        staged.inspect(|staged| staged.stall(&mut report));
        report.failures(
            "FailedUpdate",
            &[Intent::Create, Intent::UpdateInPlace, Intent::Maintain],
            reconcile,
        );
        let not_injected_pods = self.report_uninjected(&mut report);
        let (not_upgradable_pods, drifted_pods) = self.report_pods_to_recreate(&mut report);
        self.report_injection(&mut report);
        let Reported { conditions, waiting, is_urgent: conditions_changed } = report.finish();
        let status = Status {
            observed_generation: set.meta.generation,
            matched_pods,
            updated_pods,
            ready_pods,
            updated_ready_pods: count(&|member| has_latest(member) && member.is_available()),
            not_injected_pods,
            not_upgradable_pods,
            drifted_pods,
            latest_revision: self.history.latest().name.into(),
            collision_count: self.history.collision_count,
            conditions,
            waiting,
            rollout: staged.and_then(|staged| staged.status.clone()).map(Box::new),
        };
        // The first reconcile of a new spec stores its revision and writes no status, since the next follows at
        // once.
        let must_tell =
            !reconcile.failures.is_empty() || status.collision_count != set.status.collision_count;
        if self.history.is_latest_stored() || must_tell {
            let is_urgent = conditions_changed
                || status.observed_generation != set.status.observed_generation
                || status.rollout != set.status.rollout;
            plan.set_status(set, &set.status, &status, is_urgent);
        }
        plan.progress = Some(Progress {
            desired: matched_pods + not_injected_pods,
            current: matched_pods,
            available: ready_pods,
            updated: updated_pods,
        });
    }

    /// Says whether new pods get the sidecars.
    fn report_injection(&self, report: &mut ConditionReport<'_>) {
        let (is_in_force, reason, message) = match &self.snapshot.bypass {
            None if self.spec.is_injection_paused => (false, "InjectionPaused", "injection is paused".into()),
            bypass => Bypass::condition(bypass.as_ref()),
        };
        report.set(Bypass::CONDITION, is_in_force, reason, &message);
    }

    /// Sets the condition `Injected`, and returns how many pods it is about.
    fn report_uninjected(&self, report: &mut ConditionReport<'_>) -> u32 {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for pod in self.uninjected.iter().filter(|pod| !injected_sets(pod).any(self.snapshot.is_canary)) {
            by_cause.entry(self.absence(pod)).or_default().push(*pod);
        }
        let tell =
            |(cause, pods): (&Absence, &Vec<&Pod>)| format!("{}: {}", cause.reason_and_text().1, named(pods));
        let message = by_cause.iter().map(tell).collect::<Vec<_>>().join("; ");
        let reason = by_cause.keys().next().map_or("AllInjected", |cause| cause.reason_and_text().0);
        report.set("Injected", by_cause.is_empty(), reason, &message);
        by_cause.values().map(Vec::len).sum::<usize>() as u32
    }

    fn absence(&self, pod: &Pod) -> Absence {
        let is_static = pod.meta.controller().is_some_and(|owner| &*owner.kind == "Node");
        let is_turned_off = matches!(self.snapshot.bypass, Some(Bypass::GateOff(_)));
        if is_static || is_turned_off || (self.snapshot.is_exempt)(&pod.meta.namespace) {
            Absence::Exempt
        } else if pod.meta.created <= self.snapshot.set.meta.created {
            Absence::OlderThanSet
        } else if self.spec.is_injection_paused {
            Absence::InjectionPaused
        } else {
            Absence::Missed
        }
    }

    /// Sets the condition `Upgradable`, and returns how many pods are not upgradable and how many have drifted.
    fn report_pods_to_recreate(&self, report: &mut ConditionReport<'_>) -> (u32, u32) {
        let latest = &self.wanted.content.fixed_hash;
        let pods = |is_meant: &dyn Fn(&Member<'a>) -> bool| -> Vec<_> {
            self.members.iter().filter(|member| is_meant(member)).map(|member| member.pod).collect()
        };
        let stuck = pods(&|member| !member.is_upgradable && !member.has_old_kubelet);
        let on_old_kubelets = pods(&|member| member.has_old_kubelet);
        let old_kubelet =
            format!("a kubelet before 1.{RESTARTS_NATIVE_SIDECARS} cannot restart a native sidecar");
        let drifted = pods(&|member| member.fixed_hash.as_ref().is_some_and(|hash| hash != latest));
        let causes = [
            ("UpdateImmutableField", "the sidecars differ in more than their images", &stuck),
            ("OldKubelet", old_kubelet.as_str(), &on_old_kubelets),
            ("Drifted", "volumes, pull secrets or init containers are of an earlier revision", &drifted),
        ];
        let causes: Vec<_> = causes.into_iter().filter(|(_, _, pods)| !pods.is_empty()).collect();
        let messages: Vec<_> =
            causes.iter().map(|(_, text, pods)| format!("{text}: {}", named(pods))).collect();
        let reason = causes.first().map_or("AllUpgradable", |(reason, ..)| reason);
        report.set("Upgradable", causes.is_empty(), reason, &messages.join("; "));
        ((stuck.len() + on_old_kubelets.len()) as u32, drifted.len() as u32)
    }
}

/// Says why a pod is not available.
fn explain(member: &Member<'_>, plan: &mut Plan) {
    let ends = member.unfinished.iter().filter_map(|(_, pending)| pending.until);
    ends.for_each(|end| plan.look_again_at(end));
    let (reason, detail) = waiting::trouble(member.pod).unwrap_or_else(|| match member.unfinished.first() {
        Some((_, pending)) => (pending.reason, pending.detail.clone()),
        None if member.running_twice.is_empty() => {
            (WaitReason::PodNotReady, waiting::unreadiness(member.pod))
        }
        None => (WaitReason::HotUpgrade, waiting::unreadiness(member.pod)),
    });
    plan.wait(reason, member.pod.meta.key(), &detail);
}

fn named(pods: &[&Pod]) -> String {
    listed(pods.iter().map(|pod| subject(pod)), NAMED)
}
