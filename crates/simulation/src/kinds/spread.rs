//! WorkloadSpreads over a history's set.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::workloadspread::WorkloadSpread;
use serde_json::{Value, json};

use crate::companions::{Companion, target_ref};
use crate::edits::{in_pool, one_of, pick};
use crate::{SetKind, SpecEdit};

pub(super) const COMPANION: Companion = Companion {
    kind: super::SPREAD,
    one_in: 6,
    suits: |workload, _| workload != SetKind::DaemonSet,
    needs: &[],
    base_spec: |workload, _| json!({"targetRef": target_ref(workload)}),
    random_edit,
    last_edit: |_| SpecEdit::default(),
    validate: WorkloadSpread::validate,
    has_observed_generation: true,
};

fn random_edit(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    let shares = if workload == SetKind::CloneSet { json!(["30%", "30%"]) } else { json!([1, 1]) };
    let limits = one_of(rng, json!([[1, 1], [2, 1], [1, 2], [0, 2], shares]));
    let (is_pinned, is_adaptive) = pick(rng, &[(false, false), (true, false), (true, true), (true, true)]);
    let is_patched = rng.bool();
    let limited = |at: usize, name| {
        let mut subset = json!({"name": name, "maxReplicas": limits[at]});
        if is_pinned {
            subset["requiredNodeSelectorTerm"] = in_pool(name);
        }
        if is_patched {
            subset["patch"] = json!({"metadata": {"annotations": {"patched": name}}});
        }
        subset
    };
    let adaptive = json!({"type": "Adaptive", "adaptive": {"rescheduleCriticalSeconds": 5}});
    SpecEdit::of("subsets", json!([limited(0, "a"), limited(1, "b"), {"name": "rest"}]))
        .and("scheduleStrategy", if is_adaptive { adaptive } else { Value::Null })
}
