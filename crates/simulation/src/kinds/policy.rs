//! RolloutPolicies and ClusterRolloutPolicies over a history's set. Only [staged](crate::ClusterHistory::staged)
//! histories have one.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::json::items;
use refit_api::rolloutpolicy::{ClusterRolloutPolicy, RolloutPolicy};
use serde_json::{Value, json};

use crate::companions::Companion;
use crate::edits::one_of;
use crate::{SetKind, SpecEdit};

pub(crate) const COMPANION: Companion = Companion {
    kind: super::POLICY,
    one_in: 1,
    suits: |_, _| false,
    needs: &[],
    base_spec,
    random_edit,
    last_edit: without_approvals,
    validate: RolloutPolicy::validate,
    has_observed_generation: false,
};

pub(crate) const CLUSTER_COMPANION: Companion =
    Companion { kind: super::CLUSTER_POLICY, validate: ClusterRolloutPolicy::validate, ..COMPANION };

/// All waits are shorter than the time after which a cluster counts as settled.
fn base_spec(workload: SetKind, rng: &mut Rng) -> Value {
    let checks = json!([{"name": "errors", "query": "$newPods", "max": "0.5", "delaySeconds": 2}]);
    json!({
        "selector": {},
        "kinds": [workload.resource().kind],
        "bakeSeconds": one_of(rng, json!([0, 5, 20])),
        "readySeconds": one_of(rng, json!([5, 15, 30])),
        "maxRestarts": one_of(rng, json!([0, 2])),
        "tolerance": one_of(rng, json!(["10%", "10%", 1])),
        "onFailure": one_of(rng, json!(["Auto", "Auto", "RollBack", "Halt"])),
        "checks": one_of(rng, json!([[], [], checks])),
    })
}

fn random_edit(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    let by_pool = json!([{"nodes": {"matchLabels": {"pool": "b"}}}, {"nodes": {"matchLabels": {"pool": "a"}}, "pods": 1}]);
    let stages = match rng.u8(..6) {
        0 if workload == SetKind::DaemonSet => by_pool,
        0 | 1 => json!([{"pods": 1}]),
        2 => json!([{"pods": 1}, {"pods": "50%"}]),
        3 => json!([{"pods": 2, "bakeSeconds": 10}]),
        4 => json!([{"pods": 1, "approval": true}]),
        _ => json!([]),
    };
    SpecEdit::of("stages", stages)
}

fn without_approvals(policy: &Value) -> SpecEdit {
    let stages = 0..items(&policy["spec"]["stages"]).len();
    stages.fold(SpecEdit::default(), |edit, at| edit.and(format!("stages/{at}/approval"), Value::Null))
}
