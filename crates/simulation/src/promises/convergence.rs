//! Once edits and faults have stopped, the declared state is reached, whatever happened before.

use std::sync::Arc;

use refit_api::json::items;
use refit_api::keys;
use refit_api::persistentpodstate::INJECTED;
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::uniteddeployment::{REVISION, SUBSET};
use serde_json::{Value, json};

use super::{
    broadcast, claims, ephemeral, expect, is_member, probes, pulls, records, restarts, schedules, surge,
};
use crate::edits::HOOK_PREFIX;
use crate::kinds::sidecars::{EMPTY_SIDECAR, SIDECAR};
use crate::kinds::{self, COMPANIONS};
use crate::store::{StoredObject, text};
use crate::workload::{NAME, is_eligible, ordinals, replicas, round_up};
use crate::world::SimulatedWorld;
use crate::{Promise, SetKind, Violation, pod, staged, steps};

fn pods<'a>(world: &'a SimulatedWorld, set: &StoredObject) -> Vec<&'a Arc<StoredObject>> {
    // A CloneSet leaves its finished pods for people to look at.
    let stays = |pod: &StoredObject| world.history.workload == SetKind::CloneSet && pod::is_finished(pod);
    world.store.all(kinds::POD).filter(|pod| is_member(pod, set) && !stays(pod)).collect()
}

pub(crate) fn check(world: &SimulatedWorld) -> Result<(), String> {
    pulls::check_when_settled(world)?;
    broadcast::check_when_settled(world)?;
    restarts::check_when_settled(world)?;
    super::restarts_in_place::check_when_settled(world)?;
    probes::check_when_settled(world)?;
    schedules::check_when_settled(world)?;
    ephemeral::check_when_settled(world)?;
    super::ownership::check_when_settled(world)?;
    let root = world.set();
    let verdict =
        if world.history.root_kind() == kinds::UNITED { check_united } else { check_set }(world, &root);
    verdict.map_err(|message| format!("{message}; the conditions are {}", root["status"]["conditions"]))
}

fn check_set(world: &SimulatedWorld, set: &StoredObject) -> Result<(), String> {
    let pods = pods(world, set);
    check_pod_positions(world, set, &pods)?;
    pods.iter().try_for_each(|pod| check_pod(world, set, pod))?;
    pods.iter().try_for_each(|pod| records::check_is_recorded(world, pod))?;
    check_claim_owners(world, set)?;
    claims::check_surge_is_over(world, set)?;
    check_statuses(world, set, &pods)
}

/// Returns the set as it would be with the template of the good revision, if the target has been rolled back to a
/// revision that works.
pub(crate) fn rolled_back_set(world: &SimulatedWorld) -> Option<StoredObject> {
    world.target_revision().filter(|target| staged::record(target)["phase"] == "RolledBack")?;
    let good = world.good_revision().filter(|good| !staged::BAD_IMAGES.contains(&staged::image(good)))?;
    let mut json = world.set().json.clone();
    json["spec"]["template"] = good["data"]["spec"]["template"].clone();
    json["spec"]["template"].as_object_mut()?.remove("$patch");
    Some(StoredObject { json, text: String::new(), sequence: 0 })
}

/// Checks that the pods are those of [`rolled_back_set`], and that the status tells of the failure.
pub(crate) fn check_rolled_back(world: &SimulatedWorld) -> Result<(), String> {
    let set = rolled_back_set(world).ok_or("the rollback has ended by itself")?;
    let pods = pods(world, &set);
    check_pod_positions(world, &set, &pods)?;
    pods.iter().try_for_each(|pod| check_pod(world, &set, pod))?;
    let stalled = items(&set["status"]["conditions"]).iter().find(|condition| condition["type"] == "Stalled");
    expect("the reason of Stalled", stalled.map(|stalled| text(&stalled["reason"])), Some("RolledBack"))
}

fn check_united(world: &SimulatedWorld, united: &StoredObject) -> Result<(), String> {
    let (subsets, total) = (items(&united["spec"]["topology"]["subsets"]), replicas(united));
    let sets: Vec<_> = world.workloads_of(united).collect();
    expect("workloads", sets.len(), subsets.len())?;
    expect("the workloads' replicas", sets.iter().map(|set| replicas(set)).sum(), total)?;
    for subset in subsets {
        let set = sets.iter().find(|set| set.label(SUBSET) == subset["name"].as_str());
        let set = set.ok_or_else(|| format!("subset {} has no workload", subset["name"]))?;
        let (size, given) = (replicas(set), |field: &str| round_up(&subset[field], total));
        let fits = given("replicas").is_none_or(|count| size == count)
            && given("maxReplicas").is_none_or(|most| size <= most);
        expect(&format!("{} has its share", set.name()), fits, true)?;
        check_set(world, set)?;
    }
    check_is_ready(united)
}

fn check_pod_positions(
    world: &SimulatedWorld,
    set: &StoredObject,
    pods: &[&Arc<StoredObject>],
) -> Result<(), String> {
    match world.history.workload {
        SetKind::CloneSet => expect("pods", pods.len() as i64, replicas(set)),
        SetKind::StatefulSet => {
            expect("ordinals", pods.iter().filter_map(|pod| pod::ordinal(pod)).collect(), ordinals(set))
        }
        SetKind::DaemonSet => {
            let mut nodes: Vec<_> = pods.iter().filter_map(|pod| pod::node(pod)).collect();
            nodes.sort_unstable();
            let eligible = world.store.all(kinds::NODE).filter(|node| is_eligible(set, node));
            expect("nodes", nodes, eligible.map(|node| node.name()).collect())
        }
    }
}

fn check_pod(world: &SimulatedWorld, set: &StoredObject, pod: &StoredObject) -> Result<(), String> {
    let images = |spec: &Value| -> Vec<_> {
        items(&spec["containers"])
            .iter()
            .filter(|it| !pod::is_sidecar(it))
            .map(|it| it["image"].clone())
            .collect()
    };
    for sidecars in world.store.all(kinds::SIDECAR_SET) {
        let mut running = pod::sidecar_images(pod);
        running.retain(|image| *image != EMPTY_SIDECAR);
        expect(pod.name(), running, vec![text(&sidecars["spec"]["containers"][0]["image"])])?;
        // A pod has the annotations of the revision that it was created with, or last upgraded to.
        let stamp = Stamp::all(pod["metadata"]["annotations"][marks::HASH].as_str()).remove(sidecars.name());
        let revision = stamp.and_then(|it| world.store.get(kinds::REVISION, &it.controller_revision));
        let note =
            revision.as_ref().map(|it| &it["data"]["spec"]["patchPodMetadata"][0]["annotations"][SIDECAR]);
        if let Some(note) = note.filter(|note| !note.is_null()) {
            expect(pod.name(), &pod["metadata"]["annotations"][SIDECAR], note)?;
        }
    }
    let has_template = set["spec"]["volumeClaimTemplates"].is_array();
    for resize in world.store.all(kinds::VOLUME_RESIZE).filter(|_| has_template) {
        // All sizes have one digit and the same unit.
        let least = text(&resize["spec"]["claims"][0]["size"]);
        for claim in pod::claims(pod).filter_map(|name| world.store.get(kinds::PVC, name)) {
            let has_grown = text(&claim["status"]["capacity"]["storage"]) >= least;
            expect(&format!("{} has grown to {least}", claim.name()), has_grown, true)?;
        }
    }
    // The user may have deleted an earlier set that had adopted the claim, but not yet its pod.
    let went_with_its_set = |claim: &StoredObject| {
        world.history.workload == SetKind::CloneSet && claim.controller().is_some_and(|uid| uid != set.uid())
    };
    let is_usable = |claim| {
        world.store.get(kinds::PVC, claim).is_some_and(|it| !it.is_terminating() || went_with_its_set(&it))
    };
    expect(&format!("{} has its claims", pod.name()), pod::claims(pod).all(is_usable), true)?;
    expect(&format!("{} serves", pod.name()), pod::is_serving(pod) && pod::is_ready(pod), true)?;
    expect(pod.name(), images(&pod["spec"]), images(&set["spec"]["template"]["spec"]))
}

fn check_claim_owners(world: &SimulatedWorld, set: &StoredObject) -> Result<(), String> {
    let claims = world.store.all(kinds::PVC).filter(|_| world.history.workload == SetKind::StatefulSet);
    claims.filter(|claim| claim.name().contains(set.name()) && !claim.is_terminating()).try_for_each(
        |claim| {
            claim
                .owners()
                .iter()
                .try_for_each(|owner| claims::check_owner(set, claim, owner["kind"] == "Pod"))
        },
    )
}

fn check_is_observed(object: &StoredObject) -> Result<(), String> {
    expect("observedGeneration", &object["status"]["observedGeneration"], &object["metadata"]["generation"])
}

fn check_is_ready(set: &StoredObject) -> Result<(), String> {
    check_is_observed(set)?;
    let ready = items(&set["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready");
    expect(&format!("{} is Ready", set.name()), ready.is_some_and(|ready| ready["status"] == "True"), true)
}

fn check_statuses(
    world: &SimulatedWorld,
    set: &StoredObject,
    pods: &[&Arc<StoredObject>],
) -> Result<(), String> {
    let observed = COMPANIONS.iter().filter(|companion| companion.has_observed_generation);
    let mut companions = observed.flat_map(|companion| world.store.all(companion.kind));
    companions.try_for_each(|object| check_is_observed(object))?;
    check_is_ready(set)?;
    let count = |number: &Value| number.as_u64().unwrap_or(0) as usize;
    if let Some(budget) = world.store.get(kinds::BUDGET, NAME) {
        // By its selector, a budget also covers the pods that an earlier set left.
        let is_left =
            |pod: &&Arc<StoredObject>| pod.is_selected() && pod.controller().is_none() && pod::is_ready(pod);
        let left =
            world.store.all(kinds::POD).filter(is_left).filter(|_| budget["spec"]["selector"].is_object());
        expect(
            "the budget's count",
            count(&budget["status"]["currentAvailable"]),
            pods.len() + left.count(),
        )?;
    }
    for subset in world.store.all(kinds::SPREAD).flat_map(|spread| items(&spread["status"]["subsetStatuses"]))
    {
        let members = pods.iter().filter(|pod| surge::subset_of(pod) == subset["name"]).count();
        expect(&format!("the count of subset {}", subset["name"]), count(&subset["replicas"]), members)?;
    }
    Ok(())
}

/// The state at the end of a history, without the parts that may depend on earlier steps.
pub(crate) struct FinalState {
    pub(crate) manifest: Value,
    pub(crate) nodes: Vec<Value>,
    /// The pods, or a UnitedDeployment's workloads.
    parts: Vec<String>,
    counts: Value,
    /// The manifest has the template of the good revision, and the counts are not compared.
    pub(crate) is_rolled_back: bool,
}

impl FinalState {
    pub(crate) fn of(world: &SimulatedWorld) -> Self {
        let rolled_back = rolled_back_set(world).map(Arc::new);
        let (is_rolled_back, set) = (rolled_back.is_some(), rolled_back.unwrap_or_else(|| world.set()));
        let pods = pods(world, &set).into_iter().map(|pod| comparable_pod(pod));
        let workloads = world.workloads_of(&set).map(|workload| comparable_workload(workload));
        let mut parts: Vec<_> = pods.chain(workloads).map(|part| part.to_string()).collect();
        parts.sort_unstable();
        let is_count = |(key, value): &(&String, &Value)| {
            value.as_u64().is_some_and(|count| count > 0)
                && !["observedGeneration", "collisionCount"].contains(&key.as_str())
        };
        let counts = set["status"].as_object().into_iter().flatten().filter(is_count);
        FinalState {
            manifest: steps::manifest(&set),
            nodes: world.store.all(kinds::NODE).map(|node| node.json.clone()).collect(),
            parts,
            is_rolled_back,
            counts: counts.map(|(key, value)| (key.clone(), value.clone())).collect(),
        }
    }

    pub(crate) fn compare(&self, created: &FinalState) -> Result<(), Violation> {
        let mut parts = self.parts.iter().zip(&created.parts);
        let counts = if self.is_rolled_back { &created.counts } else { &self.counts };
        expect("the status", counts, &created.counts)
            .and_then(|()| {
                parts.try_for_each(|(found, wanted)| {
                    if found == wanted { Ok(()) } else { Err(format!("{found} instead of {wanted}")) }
                })
            })
            .map_err(|message| {
                Violation::new(Promise::Convergence, format!("it ends unlike a new set: {message}"))
            })
    }
}

/// Leaves out `replicas` and the revision label. Earlier steps decide which subset gets a remainder, and which of
/// two equivalent revisions is used.
fn comparable_workload(workload: &StoredObject) -> Value {
    let mut spec = workload["spec"].clone();
    json_patch::merge(
        &mut spec,
        &json!({"replicas": null, "template": {"metadata": {"labels": {REVISION: null}}}}),
    );
    drop_empty_maps(&mut spec);
    json!([workload.label(SUBSET), spec])
}

/// An empty map means the same as an absent field, so an edit that leaves one behind starts no new revision.
fn drop_empty_maps(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(drop_empty_maps);
        fields.retain(|_, field| !field.as_object().is_some_and(|map| map.is_empty()));
    }
}

/// Returns the pod without its name, placement, claims, added containers, readiness gates and bookkeeping.
fn comparable_pod(pod: &StoredObject) -> Value {
    const OWN_LABELS: [&str; 5] =
        [kinds::probes::MARK, keys::INSTANCE_ID, keys::REVISION, keys::TEMPLATE_HASH, HOOK_PREFIX];
    let (mut labels, mut spec) = (pod["metadata"]["labels"].clone(), pod["spec"].clone());
    if let Some((labels, spec)) = labels.as_object_mut().zip(spec.as_object_mut()) {
        labels.retain(|key, _| !OWN_LABELS.iter().any(|own| key.starts_with(own)));
        let left_out = ["nodeName", "affinity", "volumes", "readinessGates", "ephemeralContainers"];
        spec.retain(|key, _| !left_out.contains(&key.as_str()));
        if !pod["metadata"]["annotations"][INJECTED].is_null() {
            spec.remove("nodeSelector");
        }
    }
    spec["containers"].as_array_mut().into_iter().for_each(|all| all.retain(|it| !pod::is_sidecar(it)));
    json!({"labels": labels, "note": pod["metadata"]["annotations"]["note"], "spec": spec})
}
