//! PodUnavailableBudgets over a history's set.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::podunavailablebudget::PodUnavailableBudget;
use serde_json::json;

use crate::companions::{Companion, pod_selector, target_ref};
use crate::edits::one_of;
use crate::{SetKind, SpecEdit};

pub(super) const COMPANION: Companion = Companion {
    kind: super::BUDGET,
    one_in: 4,
    suits: |workload, _| workload != SetKind::DaemonSet,
    needs: &[],
    base_spec: |workload, rng| {
        one_of(rng, json!([{"selector": pod_selector()}, {"targetRef": target_ref(workload)}]))
    },
    random_edit,
    last_edit: |_| SpecEdit::removing(&["minAvailable"]).and("maxUnavailable", json!(1)),
    validate: PodUnavailableBudget::validate,
    has_observed_generation: true,
};

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let limit =
        one_of(rng, json!([[1, null], [1, null], [2, null], ["40%", null], [null, 1], [null, "50%"]]));
    SpecEdit::of("maxUnavailable", limit[0].clone()).and("minAvailable", limit[1].clone())
}
