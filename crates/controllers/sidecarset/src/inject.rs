//! Puts the sidecars of some sets into a pod. The pod stays raw JSON, so nothing else in it changes.

mod container;
pub(crate) mod expression;
pub(crate) mod resources;

use std::collections::{BTreeMap, BTreeSet};

use refit_api::json::items;
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::sidecarset::{Content, Sidecar};
use refit_api::{FieldError, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::annotations::{self, IDLE_VERSION, other_version_key, version_key};
use crate::history::SetRevision;
use crate::volumes::{self, PodVolumeUse};

/// What one set has for the pod.
pub(crate) struct Injection<'a> {
    pub(crate) set: &'a str,
    pub(crate) revision: SetRevision<'a>,
}

/// A container that is ready to go into the pod.
struct Built<'a> {
    set: &'a str,
    sidecar: &'a Sidecar,
    json: Value,
}

/// Returns the pod with the sidecars of `injections`, which are sorted by set. Injecting the result again changes
/// only the times in it.
pub(crate) fn inject(
    original: &Value,
    injections: &[Injection<'_>],
    sorts_by_name: bool,
    now: Time,
) -> Result<Value, FieldError> {
    let mut built = build_all(original, injections)?;
    let mut pod = original.clone();
    let spec = &mut pod["spec"];
    for Injection { set, revision } in injections {
        add_volumes(spec, revision.content, built.iter().filter(|it| it.set == *set));
        for name in &revision.content.pull_secrets {
            add_unless_present(spec, "imagePullSecrets", json!({"name": name}));
        }
    }
    injections.iter().try_for_each(|injection| check_volumes(spec, injection))?;
    built.sort_by_key(|it| (it.sidecar.is_init || sorts_by_name).then_some(&it.sidecar.name));
    let (init, regular): (Vec<_>, _) = built.into_iter().partition(|it| it.sidecar.is_init);
    place(spec, "initContainers", init);
    place(spec, "containers", regular);

    let mut present = BTreeMap::deserialize(&original["metadata"]["annotations"]).unwrap_or_default();
    for injection in injections {
        annotate(&mut present, injection, now).map_err(|error| with_set_name(injection.set, error))?;
    }
    let sets: Vec<_> = injections.iter().map(|it| it.set).collect();
    present.insert(marks::INJECTED_LIST.into(), sets.join(","));
    pod["metadata"]["annotations"] = json!(present);
    Ok(pod)
}

fn build_all<'a>(pod: &Value, injections: &[Injection<'a>]) -> Result<Vec<Built<'a>>, FieldError> {
    let sidecars = injections.iter().flat_map(|it| it.revision.content.sidecars().map(|one| (it.set, one)));
    let names: BTreeSet<_> = sidecars.clone().flat_map(|(_, sidecar)| sidecar.slots()).collect();
    let mut built: Vec<Built<'_>> = Vec::new();
    for (set, sidecar) in sidecars {
        for json in container::build(pod, sidecar, &names).map_err(|error| with_set_name(set, error))? {
            // Admission refuses sets that clash like this, unless both are created at the same moment.
            if let Some(theirs) = built.iter().find(|it| it.json["name"] == json["name"]) {
                let message = format!("SidecarSet {} has a container {} too", theirs.set, json["name"]);
                return Err(with_set_name(set, FieldError::new("spec.containers", message)));
            }
            built.push(Built { set, sidecar, json });
        }
    }
    Ok(built)
}

fn with_set_name(set: &str, error: FieldError) -> FieldError {
    FieldError::new(error.path, format_args!("cannot inject SidecarSet {set}: {}", error.message))
}

fn add_volumes<'a>(spec: &mut Value, content: &Content, containers: impl Iterator<Item = &'a Built<'a>>) {
    let uses = containers.flat_map(|it| ["volumeMounts", "volumeDevices"].map(|list| items(&it.json[list])));
    let used: BTreeSet<_> = uses.flatten().filter_map(|mount| mount["name"].as_str()).collect();
    for (_, volume) in content.volumes.iter().filter(|(name, _)| used.contains(name.as_str())) {
        add_unless_present(spec, "volumes", volume.to_value());
    }
}

/// The API server would refuse a pod that lacks a volume too, but without naming the set.
fn check_volumes(spec: &Value, injection: &Injection<'_>) -> Result<(), FieldError> {
    for PodVolumeUse { sidecar, volume, .. } in volumes::left_to_the_pod(injection.revision.content) {
        if items(&spec["volumes"]).iter().all(|present| present["name"] != *volume) {
            let message =
                format!("{sidecar} uses the volume {volume:?}, which neither the pod nor the set has");
            return Err(with_set_name(injection.set, FieldError::new("spec.volumes", message)));
        }
    }
    Ok(())
}

/// Appends to a list whose entries are told apart by name.
fn add_unless_present(parent: &mut Value, list: &str, entry: Value) {
    if items(&parent[list]).iter().all(|present| present["name"] != entry["name"]) {
        append(parent, list, entry);
    }
}

fn append(parent: &mut Value, list: &str, entry: Value) {
    match &mut parent[list] {
        Value::Array(entries) => entries.push(entry),
        absent => *absent = json!([entry]),
    }
}

fn place(spec: &mut Value, list: &str, sidecars: Vec<Built<'_>>) {
    if sidecars.is_empty() {
        return;
    }
    let (mut before, mut own, mut after) = (Vec::new(), items(&spec[list]).to_vec(), Vec::new());
    for Built { sidecar, json, .. } in sidecars {
        match own.iter_mut().find(|container| container["name"] == json["name"]) {
            Some(same_name) => *same_name = json,
            None if sidecar.goes_first => before.push(json),
            None => after.push(json),
        }
    }
    spec[list] = before.into_iter().chain(own).chain(after).collect();
}

fn annotate(
    present: &mut BTreeMap<String, String>,
    &Injection { set, revision: SetRevision { name, content } }: &Injection<'_>,
    now: Time,
) -> Result<(), FieldError> {
    present.extend(annotations::patches(content, present)?);
    let mut edit = |key: &str, change: &dyn Fn(Option<&str>) -> Option<String>| {
        let changed = change(present.remove(key).as_deref());
        present.extend(changed.map(|value| (key.into(), value)));
    };
    let stamp = annotations::stamp(set, name, content, now);
    let without_image = Stamp {
        hash: content.hash_without_image.clone(),
        controller_revision: String::new(),
        ..stamp.clone()
    };
    for (key, stamp) in [(marks::HASH, stamp), (marks::HASH_WITHOUT_IMAGE, without_image)] {
        edit(key, &|text| Some(annotations::with_stamp(text, stamp.clone())));
    }
    // A pod that was copied from another pod carries that pod's upgrade records, which are removed.
    for key in [marks::UPDATE_STATE, marks::UPGRADE_NOTES] {
        edit(key, &|text| annotations::with_entry(text, set, None::<&()>));
    }
    for sidecar in content.sidecars() {
        let [working, idle] = &sidecar.slots()[..] else { continue };
        edit(marks::WORKING_SLOTS, &|text| annotations::with_entry(text, &sidecar.name, Some(working)));
        for (slot, own, other) in [(working, "1", IDLE_VERSION), (idle, IDLE_VERSION, "1")] {
            edit(&version_key(slot), &|_| Some(own.into()));
            edit(&other_version_key(slot), &|_| Some(other.into()));
        }
    }
    Ok(())
}
