//! The objects that act on a set's pods and claims besides the set, and seeded edits to them.

use fastrand::Rng;
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::sidecarset::SidecarSet;
use refit_api::volumeresize::VolumeResize;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::Resource;
use serde_json::{Value, json};

use crate::edits::one_of;
use crate::workload::NAME;
use crate::{Edit, Kind, Workload};

/// Begins the names and images of injected containers.
pub(crate) const SIDECAR: &str = "agent";
pub(crate) const EMPTY_SIDECAR: &str = "agent:empty";
const SIDECAR_IMAGE: &str = "containers/0/image";

pub(crate) fn first(kind: Kind, workload: Workload, rng: &mut Rng) -> Value {
    let (set, selector) = (workload.resource(), json!({"matchLabels": {"app": NAME}}));
    let target = json!({"apiVersion": set.api_version(), "kind": set.kind, "name": NAME});
    let (resource, spec) = match kind {
        Kind::Budget => (
            Resource::of::<PodUnavailableBudget>(),
            one_of(rng, json!([{"selector": selector}, {"targetRef": target}])),
        ),
        Kind::Spread => (Resource::of::<WorkloadSpread>(), json!({"targetRef": target})),
        Kind::Sidecars => {
            let hot = json!({"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": EMPTY_SIDECAR});
            let container = json!({"name": SIDECAR, "image": "agent:1", "upgradeStrategy": one_of(rng, json!([{}, {}, hot]))});
            (Resource::of::<SidecarSet>(), json!({"selector": selector, "containers": [container]}))
        }
        _ => (
            Resource::of::<VolumeResize>(),
            json!({"statefulSetName": NAME, "claims": [{"name": "data", "size": "2Gi"}]}),
        ),
    };
    let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": NAME}, "spec": spec});
    edit(kind, rng).apply(&mut object);
    object
}

pub(crate) fn edit(kind: Kind, rng: &mut Rng) -> Edit {
    let (path, choices) = match (kind, rng.u8(..10)) {
        (Kind::Budget, _) => {
            let limit = one_of(
                rng,
                json!([[1, null], [1, null], [2, null], ["40%", null], [null, 1], [null, "50%"]]),
            );
            return Edit::of("maxUnavailable", limit[0].clone()).and("minAvailable", limit[1].clone());
        }
        (Kind::Spread, _) => {
            let limits = one_of(rng, json!([[1, 1], [2, 1], [1, 2], [0, 2], ["30%", "30%"]]));
            let limited = |at: usize, name| json!({"name": name, "maxReplicas": limits[at]});
            return Edit::of("subsets", json!([limited(0, "a"), limited(1, "b"), {"name": "rest"}]));
        }
        (Kind::Sidecars, 0) => ("updateStrategy/maxUnavailable", json!([1, 2])),
        (Kind::Sidecars, 1) => ("updateStrategy/partition", json!([0, 1, "50%"])),
        (Kind::Sidecars, 2) => ("updateStrategy/paused", json!([true, false])),
        (Kind::Sidecars, _) => {
            (SIDECAR_IMAGE, json!(["agent:1", "agent:2", "agent:2-alias", "agent:broken", "agent:missing"]))
        }
        (_, 0 | 1) => ("maxConcurrent", json!([1, 2])),
        (_, 2 | 3) => ("paused", json!([true, false])),
        _ => ("claims/0/size", json!(["2Gi", "3Gi", "4Gi"])),
    };
    Edit::of(path, one_of(rng, choices))
}

/// Takes away whatever would hold a rollout up for good.
pub(crate) fn last_edit(kind: Kind, object: &Value) -> Edit {
    match kind {
        Kind::Budget => Edit::of("maxUnavailable", json!(1)).and("minAvailable", Value::Null),
        Kind::Sidecars => {
            let edit =
                Edit::of("updateStrategy/partition", Value::Null).and("updateStrategy/paused", Value::Null);
            match object["spec"]["containers"][0]["image"].as_str() {
                Some("agent:broken" | "agent:missing") => edit.and(SIDECAR_IMAGE, json!("agent:1")),
                _ => edit,
            }
        }
        Kind::Resize => Edit::of("paused", Value::Null),
        _ => Edit::default(),
    }
}
