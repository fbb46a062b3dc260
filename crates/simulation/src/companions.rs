//! The objects that act on a set's pods, claims and images besides the set, and seeded edits to them.

use fastrand::Rng;
use refit_api::images::{ImageListPullJob, ImagePullJob};
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::sidecarset::SidecarSet;
use refit_api::volumeresize::VolumeResize;
use refit_api::workloadspread::WorkloadSpread;
use refit_api::{Gates, Kind as _};
use refit_cache::Resource;
use serde_json::{Value, json};

use crate::edits::{self, in_pool, one_of, pick};
use crate::workload::NAME;
use crate::world::World;
use crate::{Edit, History, Kind, Step, Workload};

/// Begins the names and images of injected containers, and is the key of their annotation.
pub(crate) const SIDECAR: &str = "agent";
pub(crate) const EMPTY_SIDECAR: &str = "agent:empty";
const SIDECAR_IMAGE: &str = "containers/0/image";
const SIDECAR_ARGS: &str = "containers/0/args";
const INJECTION_PAUSED: &str = "injectionStrategy/paused";
const PIN: &str = "injectionStrategy/revision";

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
            let spec = json!({"selector": selector, "containers": [container], "customVersion": "1"});
            (Resource::of::<SidecarSet>(), spec)
        }
        Kind::PullJob => {
            (Resource::of::<ImagePullJob>(), json!({"image": "web:2", "completionPolicy": completion(rng)}))
        }
        Kind::PullList => (
            Resource::of::<ImageListPullJob>(),
            json!({"images": ["web:2", "side:1"], "completionPolicy": completion(rng)}),
        ),
        _ => (
            Resource::of::<VolumeResize>(),
            json!({"statefulSetName": NAME, "claims": [{"name": "data", "size": "2Gi"}]}),
        ),
    };
    let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": NAME}, "spec": spec});
    edit(kind, workload, rng).apply(&mut object);
    assert!(admits(kind, &object, None), "admission refuses {object}");
    object
}

/// By the rules that need no look at the cluster.
pub(crate) fn admits(kind: Kind, object: &Value, old: Option<&Value>) -> bool {
    let validate = match kind {
        Kind::Budget => PodUnavailableBudget::validate,
        Kind::Spread => WorkloadSpread::validate,
        Kind::Sidecars => SidecarSet::validate,
        Kind::PullJob => ImagePullJob::validate,
        Kind::PullList => ImageListPullJob::validate,
        _ => VolumeResize::validate,
    };
    validate(object, old, &Gates::default()).errors.is_empty()
}

pub(crate) fn edit(kind: Kind, workload: Workload, rng: &mut Rng) -> Edit {
    match kind {
        Kind::Budget => budget_edit(rng),
        Kind::Spread => spread_edit(workload, rng),
        Kind::Sidecars => sidecar_edit(rng),
        Kind::PullJob | Kind::PullList => pull_edit(kind, rng),
        _ => resize_edit(rng),
    }
}

fn budget_edit(rng: &mut Rng) -> Edit {
    let limit =
        one_of(rng, json!([[1, null], [1, null], [2, null], ["40%", null], [null, 1], [null, "50%"]]));
    Edit::of("maxUnavailable", limit[0].clone()).and("minAvailable", limit[1].clone())
}

fn spread_edit(workload: Workload, rng: &mut Rng) -> Edit {
    let shares = if workload == Workload::CloneSet { json!(["30%", "30%"]) } else { json!([1, 1]) };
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
    Edit::of("subsets", json!([limited(0, "a"), limited(1, "b"), {"name": "rest"}]))
        .and("scheduleStrategy", if is_adaptive { adaptive } else { Value::Null })
}

fn sidecar_edit(rng: &mut Rng) -> Edit {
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
            return Edit::of(SIDECAR_IMAGE, format!("{SIDECAR}:{tag}").into())
                .and("customVersion", tag.into());
        }
    };
    Edit::of(path, one_of(rng, choices))
}

fn pull_edit(kind: Kind, rng: &mut Rng) -> Edit {
    let (path, choices) = match (rng.u8(..6), kind) {
        (0, _) => ("parallelism", json!([0, 1, 2])),
        (1, _) => return Edit::of("completionPolicy", completion(rng)),
        (2, _) => {
            let (pool, app) = (json!({"matchLabels": {"pool": "a"}}), json!({"matchLabels": {"app": NAME}}));
            let targets =
                one_of(rng, json!([[null, null], [pool, null], [{"names": ["n1"]}, null], [null, app]]));
            return Edit::of("selector", targets[0].clone()).and("podSelector", targets[1].clone());
        }
        (3, _) => ("imagePullPolicy", json!(["Always", "IfNotPresent"])),
        (_, Kind::PullJob) => ("image", json!(["web:2", "web:3", "web:missing"])),
        _ => ("images", json!([["web:2"], ["web:3", "web:2"], ["web:missing", "side:1"]])),
    };
    Edit::of(path, one_of(rng, choices))
}

fn completion(rng: &mut Rng) -> Value {
    let ending = [json!({"ttlSecondsAfterFinished": 10}), json!({"activeDeadlineSeconds": 600})];
    one_of(rng, json!([{"type": "Never"}, {"type": "Never"}, {}, ending[0], ending[1]]))
}

fn resize_edit(rng: &mut Rng) -> Edit {
    let (path, choices) = match rng.u8(..5) {
        0 => ("maxConcurrent", json!([1, 2])),
        1 => ("paused", json!([true, false])),
        _ => ("claims/0/size", json!(["2Gi", "3Gi", "4Gi"])),
    };
    Edit::of(path, one_of(rng, choices))
}

/// A budget may be spent, and a pinned revision missing.
pub(crate) fn may_refuse_pods(world: &World) -> bool {
    let is_pinned = |set: &Value| set["spec"]["injectionStrategy"]["revision"].is_object();
    world.history.has(Kind::Budget) || world.store.all(Kind::Sidecars).any(|set| is_pinned(set))
}

/// Whether its SidecarSet may come to have pods that only recreation helps.
pub(crate) fn may_leave_pods_alone(history: &History) -> bool {
    let Some(first) = history.companions.get(&Kind::Sidecars) else { return false };
    [SIDECAR_ARGS, INJECTION_PAUSED].into_iter().any(|path| {
        let edits_it = |step: &Step| matches!(step, Step::Edit(Kind::Sidecars, edit) if edit.0[0].0 == path);
        first.pointer(&format!("/spec/{path}")).is_some()
            || history.steps.iter().any(|(_, step)| edits_it(step))
    })
}

/// Takes away whatever would hold a rollout or a job up for good.
pub(crate) fn last_edit(kind: Kind, object: &Value) -> Edit {
    let without =
        |paths: &[&str]| paths.iter().fold(Edit::default(), |edit, path| edit.and(*path, Value::Null));
    match kind {
        Kind::Budget => without(&["minAvailable"]).and("maxUnavailable", json!(1)),
        Kind::Sidecars => {
            let edit = without(&[
                "updateStrategy/partition",
                "updateStrategy/paused",
                "updateStrategy/type",
                "updateStrategy/selector",
                "injectionStrategy",
            ]);
            match object["spec"]["containers"][0]["image"].as_str() {
                Some("agent:broken" | "agent:missing") => edit.and(SIDECAR_IMAGE, json!("agent:1")),
                _ => edit,
            }
        }
        Kind::Resize => without(&["paused"]),
        Kind::PullJob | Kind::PullList if object["spec"]["parallelism"] == 0 => without(&["parallelism"]),
        _ => Edit::default(),
    }
}
