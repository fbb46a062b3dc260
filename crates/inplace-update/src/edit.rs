//! Gathers changes to one pod into one write.

use std::collections::BTreeMap;

use refit_api::inplace::{CLOSED_AHEAD, Hold, MetadataPatch};
use refit_api::{Time, go, keys, restart};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use refit_runtime::{Target, Write};
use serde_json::{Value, json};

/// Changes to one pod, gathered so that they cost one write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodEdit {
    pub metadata: MetadataPatch,
    pub(crate) images: BTreeMap<String, String>,
    in_place_ready: Option<bool>,
    closes_ahead: bool,
    holds: Option<Vec<Hold>>,
    pub(crate) announces_restart: bool,
}

impl PodEdit {
    /// Whether the edit changes nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Sets a label, or removes it if `value` is `None`.
    pub fn label(&mut self, key: &str, value: Option<&str>) {
        self.metadata.labels.insert(key.into(), value.map(Into::into));
    }

    /// Sets an annotation, or removes it if `value` is `None`.
    pub fn annotate(&mut self, key: &str, value: Option<String>) {
        self.metadata.annotations.insert(key.into(), value);
    }

    pub(crate) fn set_in_place_ready(&mut self, ready: bool) {
        self.in_place_ready = Some(ready);
    }

    /// Returns an edit that closes the gate and changes no metadata. It takes over this edit's conditions.
    pub(crate) fn close_ahead(&mut self) -> PodEdit {
        let holds = self.holds.take();
        PodEdit { in_place_ready: Some(false), closes_ahead: true, holds, ..PodEdit::default() }
    }

    /// Opens the gates of a new pod, which has no conditions for them yet.
    pub fn open_unset_gates(&mut self, pod: &Pod) {
        if pod.spec.has_in_place_gate && pod.in_place_ready.is_none() {
            self.in_place_ready.get_or_insert(true);
        }
        self.open_unset_kruise_gate(pod);
    }

    /// Opens only `KruisePodReady`, for a pod that no workload updates in place.
    pub fn open_unset_kruise_gate(&mut self, pod: &Pod) {
        if pod.spec.has_kruise_gate && pod.kruise_ready.is_none() {
            self.holds.get_or_insert_default();
        }
    }

    /// Adds or removes one hold on `KruisePodReady`, and keeps the other holds. A pod without that readiness gate is
    /// left alone.
    pub fn set_hold(&mut self, pod: &Pod, user_agent: &str, key: &str, is_held: bool) {
        if pod.spec.has_kruise_gate {
            self.record_hold(pod, user_agent, key, is_held);
        }
    }

    /// Does what [`PodEdit::set_hold`] does, also for a pod without the `KruisePodReady` gate. The condition still
    /// makes budgets and workloads count such a pod as unavailable. If the pod has the `InPlaceUpdateReady` gate,
    /// that gate is closed to take the pod out of its Services.
    pub fn set_hold_on_any_pod(&mut self, pod: &Pod, user_agent: &str, key: &str, is_held: bool) {
        self.record_hold(pod, user_agent, key, is_held);
        let Some(holds) = self.holds.as_ref().filter(|_| has_only_in_place_gate(pod)) else { return };
        // The workload opens the gate of a pod that it is updating.
        let is_being_updated = pod.state == Some(LifecycleState::Updating)
            || pod.update.as_ref().is_some_and(|update| {
                update.baseline.is_some() || update.grace.is_some() || update.state.has_next_batch()
            });
        if !holds.is_empty() || !is_being_updated {
            self.in_place_ready = Some(holds.is_empty());
        }
    }

    /// Opens `InPlaceUpdateReady` before the update has ended. [`proceed`](crate::proceed) closes it again
    /// before it restarts another container.
    pub fn open_in_place_gate(&mut self, pod: &Pod) {
        if pod.spec.has_in_place_gate && pod.in_place_ready != Some(true) {
            self.in_place_ready = Some(true);
        }
    }

    fn record_hold(&mut self, pod: &Pod, user_agent: &str, key: &str, is_held: bool) {
        let is_it = |hold: &Hold| hold.user_agent == user_agent && hold.key == key;
        let mut holds = self.holds.clone().unwrap_or_else(|| pod.holds());
        if holds.iter().any(is_it) == is_held {
            return;
        }
        holds.retain(|hold| !is_it(hold));
        if is_held {
            holds.push(Hold { user_agent: user_agent.into(), key: key.into() });
            holds.sort();
        }
        self.holds = Some(holds);
    }

    /// Returns the write, which fails if the pod has changed since it was read.
    pub fn into_write(self, pod: &Pod, now: Time) -> Write {
        let target = Target::unchanged(pod);
        let conditions = self.conditions(pod, now);
        let mut patch = json!({"metadata": self.metadata});
        if !conditions.is_empty() {
            debug_assert!(self.images.is_empty(), "the status subresource takes metadata, but no spec");
            patch["status"] = json!({"conditions": conditions});
            return Write::patch_subresource(target, "status", patch);
        }
        if !self.images.is_empty() {
            let containers = self.images.iter().map(|(name, image)| json!({"name": name, "image": image}));
            patch["spec"] = json!({"containers": in_pod_order(pod, containers.collect())});
        }
        Write::patch(target, patch)
    }

    fn conditions(&self, pod: &Pod, now: Time) -> Vec<Value> {
        let condition = |kind: &str, is_true: bool, reason: Option<&str>, message: Option<String>| {
            let status = if is_true { "True" } else { "False" };
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now})
        };
        let mut conditions = Vec::new();
        if let Some(ready) = self.in_place_ready {
            let reason = (!ready).then_some("StartInPlaceUpdate");
            let message = self.closes_ahead.then(|| CLOSED_AHEAD.into());
            conditions.push(condition(keys::IN_PLACE_UPDATE_READY, ready, reason, message));
        }
        if let Some(holds) = &self.holds {
            let message = (pod.kruise_ready.is_some() || !holds.is_empty()).then(|| go::json(holds));
            conditions.push(condition(keys::KRUISE_POD_READY, holds.is_empty(), None, message));
        }
        // Endpoints follow `Ready`, so that condition is cleared here without waiting for the kubelet. The message is
        // the kubelet's own, so the kubelet has nothing to rewrite.
        let closing = [
            (keys::IN_PLACE_UPDATE_READY, pod.spec.has_in_place_gate && self.in_place_ready == Some(false)),
            (
                keys::KRUISE_POD_READY,
                pod.spec.has_kruise_gate && self.holds.as_ref().is_some_and(|holds| !holds.is_empty()),
            ),
        ];
        let closed = closing.iter().filter(|(_, closes)| *closes);
        let causes: Vec<_> = closed
            .map(|(gate, _)| format!("the status of pod readiness gate {gate:?} is not \"True\", but False"))
            .collect();
        if pod.ready_since.is_some() && !causes.is_empty() {
            conditions.push(condition(
                "Ready",
                false,
                Some("ReadinessGatesNotReady"),
                Some(causes.join(", ")),
            ));
        }
        if self.announces_restart {
            match conditions.iter_mut().find(|condition| condition["type"] == "Ready") {
                Some(ready) => ready["reason"] = restart::ANNOUNCED.into(),
                None => conditions.push(json!({"type": "Ready", "reason": restart::ANNOUNCED})),
            }
        }
        conditions
    }
}

pub(crate) fn has_only_in_place_gate(pod: &Pod) -> bool {
    pod.spec.has_in_place_gate && !pod.spec.has_kruise_gate
}

/// Sorts patches into the order of the pod's containers. A strategic merge would otherwise reorder the containers,
/// which the API server refuses.
pub(crate) fn in_pod_order(pod: &Pod, mut patches: Vec<Value>) -> Vec<Value> {
    patches.sort_by_key(|patch| pod.spec.containers.iter().position(|found| patch["name"] == *found.name));
    patches
}
