//! VolumeResizes of a history's StatefulSet.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::volumeresize::VolumeResize;
use serde_json::json;

use crate::companions::Companion;
use crate::edits::one_of;
use crate::workload::NAME;
use crate::{SetKind, SpecEdit};

pub(super) const COMPANION: Companion = Companion {
    kind: super::VOLUME_RESIZE,
    one_in: 4,
    suits: |workload, set| workload == SetKind::StatefulSet && set["spec"]["volumeClaimTemplates"].is_array(),
    needs: &[],
    base_spec: |_, _| json!({"statefulSetName": NAME, "claims": [{"name": "data", "size": "2Gi"}]}),
    random_edit,
    last_edit: |_| SpecEdit::removing(&["paused"]),
    validate: VolumeResize::validate,
    has_observed_generation: true,
};

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match rng.u8(..5) {
        0 => ("maxConcurrent", json!([1, 2])),
        1 => ("paused", json!([true, false])),
        _ => ("claims/0/size", json!(["2Gi", "3Gi", "4Gi"])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}
