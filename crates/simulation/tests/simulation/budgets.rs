//! Histories in which only a budget stands between the workload and an outage.

use refit_simulation::{History, Mishap, Step, Workload, run};
use serde_json::json;

use crate::script::{SETTLED, edit, image, with_budget};

fn assert_budget_holds(history: &History, seeds: u64) {
    for seed in 0..seeds {
        let history = History { seed, ..history.clone() };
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
        (SETTLED, Step::Pod(0, Mishap::Unready)),
        (5000, image("web:2")),
        (100, edit("updateStrategy/paused", json!(true))),
        (5000, Step::Pod(0, Mishap::Recovers)),
    ];
    steps.extend((0..40).map(|_| (100, Step::Pod(1, Mishap::Evicted))));
    assert_budget_holds(&History { steps, ..with_budget(spec) }, 8);
}

#[test]
fn a_stateful_set_updates_in_place_no_faster_than_its_budget_allows() {
    let rolling = json!({"podUpdatePolicy": "InPlaceIfPossible", "maxUnavailable": 3});
    let spec = json!({"replicas": 4, "podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": rolling}});
    let history = History {
        companions: with_budget(json!({})).companions,
        steps: vec![(SETTLED, image("web:2"))],
        ..History::calm(Workload::StatefulSet, &spec)
    };
    assert_budget_holds(&history, 2);
}
