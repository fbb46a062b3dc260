//! The parts of histories that are written by hand.

use refit_simulation::{Edit, History, Kind, Step, WatchFault, Workload};
use serde_json::{Value, json};

/// Long enough for a set to settle.
pub(crate) const SETTLED: u64 = 30_000;

/// A CloneSet with a companion.
pub(crate) fn accompanied(set: Value, kind: Kind, api_version: &str, name: &str, spec: Value) -> History {
    let companion =
        json!({"apiVersion": api_version, "kind": name, "metadata": {"name": "web"}, "spec": spec});
    History { companions: [(kind, companion)].into(), ..History::calm(Workload::CloneSet, &set) }
}

/// A CloneSet of which one pod may be unavailable.
pub(crate) fn with_budget(set: Value) -> History {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1});
    accompanied(set, Kind::Budget, "policy.kruise.io/v1alpha1", "PodUnavailableBudget", spec)
}

/// A CloneSet whose first subset takes one pod.
pub(crate) fn with_spread(set: Value) -> History {
    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    let spec = json!({"targetRef": target, "subsets": [{"name": "a", "maxReplicas": 1}, {"name": "rest"}]});
    accompanied(set, Kind::Spread, "apps.kruise.io/v1alpha1", "WorkloadSpread", spec)
}

pub(crate) fn with_pull_job(spec: Value) -> History {
    accompanied(json!({}), Kind::PullJob, "apps.kruise.io/v1beta1", "ImagePullJob", spec)
}

pub(crate) fn stall(of_standby: bool, kind: Kind) -> Step {
    Step::Watch { of_standby, kind, fault: WatchFault::Stalls(80) }
}

pub(crate) fn edit(path: &str, value: Value) -> Step {
    Step::Edit(Kind::Set, Edit::of(path, value))
}

pub(crate) fn image(image: &str) -> Step {
    edit("template/spec/containers/0/image", json!(image))
}
