//! PersistentPodStates of a history's StatefulSet.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::persistentpodstate::PersistentPodState;
use serde_json::json;

use crate::companions::{Companion, target_ref};
use crate::edits::one_of;
use crate::{SetKind, SpecEdit};

pub(super) const COMPANION: Companion = Companion {
    kind: super::POD_STATE,
    one_in: 5,
    suits: |workload, _| workload == SetKind::StatefulSet,
    needs: &[],
    base_spec: |workload, _| {
        let preferred = json!([{"weight": 1, "preference": {"nodeTopologyKeys": ["pool"]}}]);
        json!({"targetRef": target_ref(workload), "preferredPersistentTopology": preferred})
    },
    random_edit,
    last_edit: |_| SpecEdit::default(),
    validate: PersistentPodState::validate,
    has_observed_generation: true,
};

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match rng.u8(..4) {
        0 => ("persistentPodStateRetentionPolicy", json!(["WhenScaled", "WhenDeleted"])),
        1 => ("persistentPodAnnotations", json!([[{"key": "note"}], []])),
        _ => ("requiredPersistentTopology", json!([{"nodeTopologyKeys": ["pool"]}])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}
