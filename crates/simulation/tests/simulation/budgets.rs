//! Histories in which only a budget stands between the workload and an outage.

use refit_simulation::{ClusterHistory, HistoryStep, PodEvent, SetKind, run};
use serde_json::json;

use crate::script::{SETTLED, edit, image, with_budget};

fn assert_budget_holds(history: &ClusterHistory, seeds: u64) {
    for seed in 0..seeds {
        let history = ClusterHistory { seed, ..history.clone() };
        if let Some(violation) = run(&history).violation {
            panic!("{violation}\n{history}");
        }
    }
}

#[test]
fn a_pod_at_a_hook_frees_no_place_when_the_kubelet_reports_it_ready() {
    let hook = json!({"labelsHandler": {"hook.example/inPlaceUpdate": "true"}, "markPodNotReady": true});
    let spec = json!({
        "replicas": 3,
        "updateStrategy": {"type": "InPlaceIfPossible"},
        "lifecycle": {"inPlaceUpdate": hook},
    });
    // The pause keeps the pod at the hook.
    let mut steps = vec![
        (SETTLED, HistoryStep::Pod(0, PodEvent::Unready)),
        (5000, image("web:2")),
        (100, edit("updateStrategy/paused", json!(true))),
        (5000, HistoryStep::Pod(0, PodEvent::Recovers)),
    ];
    steps.extend((0..40).map(|_| (100, HistoryStep::Pod(1, PodEvent::Evicted))));
    assert_budget_holds(&ClusterHistory { steps, ..with_budget(spec) }, 8);
}

#[test]
fn a_stateful_set_updates_in_place_no_faster_than_its_budget_allows() {
    let rolling = json!({"podUpdatePolicy": "InPlaceIfPossible", "maxUnavailable": 3});
    let spec = json!({"replicas": 4, "podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": rolling}});
    let history = ClusterHistory {
        companions: with_budget(json!({})).companions,
        steps: vec![(SETTLED, image("web:2"))],
        ..ClusterHistory::without_steps(SetKind::StatefulSet, &spec)
    };
    assert_budget_holds(&history, 2);
}
