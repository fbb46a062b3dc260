//! The parts of histories that are written by hand.

use refit_simulation::{ClusterHistory, HistoryStep, ObjectKind, SetKind, SpecEdit, WatchFault, kinds};
use serde_json::{Value, json};

/// A set settles within this many milliseconds.
pub(crate) const SETTLED: u64 = 30_000;

/// Returns the history of a CloneSet with a companion.
pub(crate) fn accompanied(
    set: Value,
    kind: ObjectKind,
    api_version: &str,
    name: &str,
    spec: Value,
) -> ClusterHistory {
    let companion =
        json!({"apiVersion": api_version, "kind": name, "metadata": {"name": "web"}, "spec": spec});
    ClusterHistory {
        companions: [(kind, companion)].into(),
        ..ClusterHistory::without_steps(SetKind::CloneSet, &set)
    }
}

/// Returns the history of a CloneSet of which one pod may be unavailable.
pub(crate) fn with_budget(set: Value) -> ClusterHistory {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1});
    accompanied(set, kinds::BUDGET, "policy.kruise.io/v1alpha1", "PodUnavailableBudget", spec)
}

/// Returns the history of a CloneSet whose first subset takes one pod.
pub(crate) fn with_spread(set: Value) -> ClusterHistory {
    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    let spec = json!({"targetRef": target, "subsets": [{"name": "a", "maxReplicas": 1}, {"name": "rest"}]});
    accompanied(set, kinds::SPREAD, "apps.kruise.io/v1alpha1", "WorkloadSpread", spec)
}

pub(crate) fn with_pull_job(spec: Value) -> ClusterHistory {
    accompanied(json!({}), kinds::PULL_JOB, "apps.kruise.io/v1beta1", "ImagePullJob", spec)
}

pub(crate) fn stall(of_standby: bool, kind: ObjectKind) -> HistoryStep {
    HistoryStep::Watch { of_standby, kind, fault: WatchFault::Stalls(80) }
}

pub(crate) fn edit(path: &str, value: Value) -> HistoryStep {
    HistoryStep::Edit(kinds::SET, SpecEdit::of(path, value))
}

pub(crate) fn image(image: &str) -> HistoryStep {
    edit("template/spec/containers/0/image", json!(image))
}

/// Returns a history in which a standby takes over that has missed a scale-up, while pods have their own etcd.
pub(crate) fn standby_with_old_spec_and_separate_etcd() -> ClusterHistory {
    ClusterHistory {
        has_standby: true,
        pods_have_own_etcd: true,
        steps: vec![
            (SETTLED, stall(true, kinds::SET)),
            (0, edit("replicas", json!(4))),
            (20_000, HistoryStep::KillLeader),
        ],
        ..ClusterHistory::without_steps(SetKind::CloneSet, &json!({"replicas": 1}))
    }
}
