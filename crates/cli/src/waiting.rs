//! Reads what a workload waits for from its status.
//!
//! `status.waiting` lists every reason with its subjects. It is absent under a manager of an earlier release, and while
//! OpenKruise's CRDs are installed, since they lack the field. The `Waiting` condition then gives only the first reason.
//! The condition's message is shown to the user, and is never parsed.

use refit_api::{Wait, WaitReason};
use serde::Deserialize;
use serde_json::json;

use crate::api::{items, text};
use crate::workload::WorkloadObject;

/// One reason to wait, with its message for people.
pub(crate) struct ReportedWait {
    /// It has no subjects if it was read from the condition.
    pub(crate) wait: Wait,
    pub(crate) message: String,
}

impl WorkloadObject {
    /// Returns what the controller says that the present spec waits for, with causes before their consequences.
    pub(crate) fn waits(&self) -> Vec<ReportedWait> {
        let listed = self.listed_waits();
        if !listed.is_empty() {
            return listed.into_iter().map(|wait| ReportedWait { message: wait.to_string(), wait }).collect();
        }
        let first = self.condition("Waiting", true).map(|condition| {
            let reason = WaitReason::deserialize(json!(condition.reason)).unwrap_or_default();
            ReportedWait { wait: Wait { reason, ..Wait::default() }, message: condition.message }
        });
        first.into_iter().collect()
    }

    /// Whether a pause holds the rollout back.
    pub(crate) fn waits_for_resume(&self) -> bool {
        // The condition names `Paused` only if no earlier reason applies, so the spec has to tell in that case.
        let could_be_hidden =
            !self.reports_every_wait() && self.waits_for(|reason| reason < WaitReason::Paused);
        self.waits_for(|reason| reason == WaitReason::Paused)
            || (could_be_hidden && self.rolling("paused") == true)
    }

    /// Whether the controller is updating pods, or will take another pod down as soon as its budget allows.
    ///
    /// `active_pods` counts the workload's pods, and `is_any_updating` says whether one is in an in-place update.
    pub(crate) fn is_rolling_out(&self, active_pods: usize, is_any_updating: bool) -> bool {
        use WaitReason::{GracePeriod, InPlaceUpdate, MaxSurge, MaxUnavailable, NotUpgradable, OrderedReady};
        if self.waits_for(|reason| {
            matches!(reason, GracePeriod | InPlaceUpdate | MaxSurge | MaxUnavailable | OrderedReady)
        }) {
            return true;
        }
        if self.reports_every_wait() {
            return false;
        }
        // The first reason, such as an unready pod, may hide one of those above. The pods and the spec then decide.
        let is_stopped = self.rolling("paused") == true
            || matches!(text(&self.json, "/spec/updateStrategy/type"), "OnDelete" | "NotUpdate")
            || self.waits_for(|reason| reason == NotUpgradable);
        let outdated = active_pods.saturating_sub(self.updated());
        is_any_updating || (!is_stopped && outdated > self.pods_kept_by(self.partition()) as usize)
    }

    /// Whether the controller reports such a reason.
    pub(crate) fn waits_for(&self, is_meant: impl Fn(WaitReason) -> bool) -> bool {
        self.waits().iter().any(|reported| is_meant(reported.wait.reason))
    }

    fn reports_every_wait(&self) -> bool {
        !self.listed_waits().is_empty() || self.condition("Waiting", false).is_some()
    }

    fn listed_waits(&self) -> Vec<Wait> {
        let listed = items(&self.json, "/status/waiting").iter().filter(|_| self.is_observed());
        listed.filter_map(|wait| Wait::deserialize(wait).ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::kind::SupportedKind;

    /// Returns a CloneSet of 4 pods whose `Waiting` condition has this reason. `patch` is merged into it.
    fn waiting_for(reason: &str, patch: Value) -> WorkloadObject {
        let status = if reason == "NotWaiting" { "False" } else { "True" };
        let waiting =
            json!({"type": "Waiting", "status": status, "reason": reason, "message": "in any words"});
        let mut json = json!({
            "metadata": {"name": "web", "generation": 2},
            "spec": {"replicas": 4},
            "status": {"observedGeneration": 2, "updatedReplicas": 1, "conditions": [waiting]},
        });
        json_patch::merge(&mut json, &patch);
        WorkloadObject::new(SupportedKind::CloneSet, json).unwrap()
    }

    fn strategy(strategy: Value) -> Value {
        json!({"spec": {"updateStrategy": strategy}})
    }

    fn listing(reasons: &[&str]) -> Value {
        json!({"status": {"waiting": reasons.iter().map(|reason| json!({"reason": reason})).collect::<Value>()}})
    }

    #[test]
    fn the_condition_gives_the_reason_and_the_message_only_where_there_is_no_list() {
        let read = |patch| -> Vec<_> {
            waiting_for("ImagePull", patch)
                .waits()
                .into_iter()
                .map(|it| (it.wait.reason, it.message))
                .collect()
        };
        assert_eq!(read(json!({})), [(WaitReason::ImagePull, "in any words".into())]);
        assert_eq!(read(listing(&["Paused"])), [(WaitReason::Paused, "the rollout is paused".into())]);
        assert_eq!(read(json!({"metadata": {"generation": 3}})), []);
    }

    #[test]
    fn a_pause_is_seen_behind_an_earlier_reason() {
        assert!(waiting_for("Paused", json!({})).waits_for_resume());
        assert!(waiting_for("WriteRefused", strategy(json!({"paused": true}))).waits_for_resume());
        assert!(!waiting_for("WriteRefused", json!({})).waits_for_resume());
        assert!(!waiting_for("PodNotReady", strategy(json!({"paused": true}))).waits_for_resume());
    }

    #[test]
    fn a_rollout_is_seen_behind_an_unready_pod() {
        for (reason, patch, is_rolling_out) in [
            ("PodNotReady", listing(&["PodNotReady", "MaxUnavailable"]), true),
            ("PodNotReady", listing(&["PodNotReady"]), false),
            ("MaxUnavailable", json!({}), true),
            ("PodNotReady", json!({}), true),
            ("PodNotReady", json!({"status": {"conditions": null}}), true),
            ("PodNotReady", json!({"status": {"updatedReplicas": 4}}), false),
            ("PodNotReady", strategy(json!({"partition": "75%"})), false),
            ("PodNotReady", strategy(json!({"partition": 2})), true),
            ("OnDelete", strategy(json!({"type": "OnDelete"})), false),
            ("Paused", strategy(json!({"paused": true})), false),
            ("NotWaiting", json!({}), false),
        ] {
            assert_eq!(
                waiting_for(reason, patch.clone()).is_rolling_out(4, false),
                is_rolling_out,
                "{reason} {patch}"
            );
        }
        assert!(waiting_for("Paused", strategy(json!({"paused": true}))).is_rolling_out(4, true));
    }
}
