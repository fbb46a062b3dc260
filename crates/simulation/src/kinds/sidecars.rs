//! SidecarSets over a history's pods.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::sidecarset::SidecarSet;
use serde_json::{Value, json};

use crate::companions::{Companion, pod_selector};
use crate::edits::{self, one_of, pick};
use crate::{ClusterHistory, HistoryStep, SetKind, SpecEdit, kinds};

/// The names and images of injected containers begin with this, and it is the key of their annotation.
pub(crate) const SIDECAR: &str = "agent";
pub(crate) const EMPTY_SIDECAR: &str = "agent:empty";
pub(crate) const SIDECAR_IMAGE: &str = "containers/0/image";
const SIDECAR_ARGS: &str = "containers/0/args";
const INJECTION_PAUSED: &str = "injectionStrategy/paused";
const PIN: &str = "injectionStrategy/revision";

pub(super) const COMPANION: Companion = Companion {
    kind: kinds::SIDECAR_SET,
    one_in: 7,
    suits: |_, _| true,
    needs: &[],
    base_spec,
    random_edit,
    last_edit,
    validate: SidecarSet::validate,
    has_observed_generation: true,
};

fn base_spec(_: SetKind, rng: &mut Rng) -> Value {
    let hot = json!({"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": EMPTY_SIDECAR});
    let container =
        json!({"name": SIDECAR, "image": "agent:1", "upgradeStrategy": one_of(rng, json!([{}, {}, hot]))});
    json!({"selector": pod_selector(), "containers": [container], "customVersion": "1"})
}

fn random_edit(_: SetKind, rng: &mut Rng) -> SpecEdit {
    let note = |value| json!([{"patchPolicy": "Overwrite", "annotations": {SIDECAR: value}}]);
    let (path, choices) = match rng.u8(..24) {
        0 | 1 => ("updateStrategy/maxUnavailable", json!([1, 2, "50%"])),
        2 => ("updateStrategy/partition", json!([null, 1, "50%"])),
        3 => ("updateStrategy/paused", json!([true, false])),
        4 => ("updateStrategy/type", json!(["NotUpdate", "RollingUpdate"])),
        5 => ("updateStrategy/selector", json!([null, {"matchLabels": {"tier": "a"}}])),
        6 => ("updateStrategy/scatterStrategy", json!([null, [{"key": "tier", "value": "*"}]])),
        7 => ("updateStrategy/priorityStrategy", json!([null, edits::priority()])),
        8 => (INJECTION_PAUSED, json!([true, false])),
        9 | 10 => (PIN, json!([null, {"customVersion": "1"}, {"customVersion": "1", "policy": "Partial"}])),
        11 => ("revisionHistoryLimit", json!([0, 10])),
        12 => (SIDECAR_ARGS, json!([null, ["a"]])),
        13 => ("patchPodMetadata", json!([null, note("a"), note("b")])),
        _ => {
            let tag = pick(rng, &["1", "2", "2-alias", "broken", "missing"]);
            return SpecEdit::of(SIDECAR_IMAGE, format!("{SIDECAR}:{tag}").into())
                .and("customVersion", tag.into());
        }
    };
    SpecEdit::of(path, one_of(rng, choices))
}

fn last_edit(set: &Value) -> SpecEdit {
    let edit = SpecEdit::removing(&[
        "updateStrategy/partition",
        "updateStrategy/paused",
        "updateStrategy/type",
        "updateStrategy/selector",
        "injectionStrategy",
    ]);
    match set["spec"]["containers"][0]["image"].as_str() {
        Some("agent:broken" | "agent:missing") => edit.and(SIDECAR_IMAGE, json!("agent:1")),
        _ => edit,
    }
}

/// Whether the SidecarSet injects a chosen revision instead of its latest.
pub(crate) fn is_pinned(set: &Value) -> bool {
    set["spec"]["injectionStrategy"]["revision"].is_object()
}

/// Whether the history's SidecarSet may end up with pods that it cannot upgrade in place.
pub(crate) fn may_leave_pods_alone(history: &ClusterHistory) -> bool {
    let Some(first) = history.companions.get(&kinds::SIDECAR_SET) else { return false };
    [SIDECAR_ARGS, INJECTION_PAUSED].into_iter().any(|path| {
        let edits_it = |step: &HistoryStep| matches!(step, HistoryStep::Edit(kinds::SIDECAR_SET, edit) if edit.0[0].0 == path);
        first.pointer(&format!("/spec/{path}")).is_some()
            || history.steps.iter().any(|(_, step)| edits_it(step))
    })
}
