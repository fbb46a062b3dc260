//! What the managers leave behind while the cluster refuses their steps.

use refit_api::Gate;
use refit_simulation::HistoryStep::{ExpectCreatedAtMost, ExpectReady, Refuses};
use refit_simulation::{ClusterHistory, RefusedStep, SetKind, kinds};
use serde_json::json;

use crate::scenarios::assert_promises_kept;
use crate::script::{SETTLED, edit, image};

const FOR_GOOD: u64 = 3600;

#[test]
fn pods_stay_in_service_while_their_update_is_refused() {
    let container = json!({"name": "app", "image": "web:1", "resources": {"requests": {"cpu": "100m"}}});
    let strategy = json!({"type": "InPlaceOnly", "maxUnavailable": 2, "inPlaceUpdateStrategy": {"gracePeriodSeconds": 5}});
    let spec =
        json!({"replicas": 3, "updateStrategy": strategy, "template": {"spec": {"containers": [container]}}});
    let mut history = ClusterHistory::without_steps(SetKind::CloneSet, &spec);
    history.gates = history.gates.with(Gate::InPlaceWorkloadVerticalScaling, true);
    // After two seconds the dry runs have passed, and the gates are closed.
    for (refused, after) in [(RefusedStep::Images, 0), (RefusedStep::Resizes { for_good: false }, 2000)] {
        let steps = vec![
            (SETTLED, edit("template/spec/containers/0/resources/requests/cpu", json!("200m"))),
            (0, image("web:2")),
            (after, Refuses(refused, FOR_GOOD)),
            (SETTLED, ExpectReady(3)),
        ];
        assert_promises_kept(history.clone(), steps);
    }
}

#[test]
fn a_quota_and_pods_that_fail_at_once_leave_few_objects() {
    let claims = json!([{"metadata": {"name": "data"}, "spec": {}}]);
    for (refused, replicas, most_pods, most_claims) in
        [(RefusedStep::PodsBeyond(1), 8, 1, 5), (RefusedStep::PodStarts, 1, 8, 8)]
    {
        for workload in [SetKind::CloneSet, SetKind::StatefulSet] {
            let mut spec = json!({"replicas": replicas, "volumeClaimTemplates": claims});
            if workload == SetKind::StatefulSet {
                spec["podManagementPolicy"] = "Parallel".into();
            }
            let steps = vec![
                (0, Refuses(refused, FOR_GOOD)),
                (60_000, ExpectCreatedAtMost(kinds::POD, most_pods)),
                (0, ExpectCreatedAtMost(kinds::PVC, most_claims)),
            ];
            assert_promises_kept(ClusterHistory::without_steps(workload, &spec), steps);
        }
    }
}
