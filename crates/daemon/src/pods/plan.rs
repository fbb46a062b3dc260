//! Decides what to report on one pod, and which of its containers to stop.

use std::collections::BTreeMap;

use refit_api::inplace::{RuntimeContainer, RuntimeHashes, RuntimeMeta, env_hash, instance_text};
use refit_api::{go, keys};
use refit_cache::Text;
use refit_runtime::{Event, Target, Write};
use serde_json::{Map, Value, json};

use crate::cri::CriContainer;
use crate::pod::{ENV_RESTARTS, EnvRestart, LocalContainer, LocalPod};

/// What the runtime says of the [`unread`] containers, by name.
pub(super) type InspectedContainers = BTreeMap<Text, CriContainer>;

#[derive(Default)]
pub(super) struct PodPlan<'a> {
    pub(super) write: Option<Write>,
    /// These containers are stopped only once the write has succeeded.
    pub(super) stop: Vec<&'a LocalContainer>,
    pub(super) warnings: Vec<Event>,
}

/// The regular containers that have been created.
fn created(pod: &LocalPod) -> impl Iterator<Item = &LocalContainer> {
    pod.containers.iter().take(pod.pod.spec.containers.len()).filter(|container| !container.id.is_empty())
}

fn entry_for<'a>(
    report: Option<&'a RuntimeMeta>,
    container: &LocalContainer,
) -> Option<&'a RuntimeContainer> {
    report?
        .containers
        .iter()
        .find(|entry| entry.name == *container.name && entry.container_id == container.id)
}

fn reported_env(report: Option<&RuntimeMeta>, container: &LocalContainer) -> Option<u64> {
    entry_for(report, container)?.hashes.extracted_env_from_metadata_hash
}

/// Returns the containers that the report lacks. A container never changes, so a reported container is not read
/// again.
pub(super) fn unread(pod: &LocalPod) -> Vec<&LocalContainer> {
    created(pod).filter(|container| reported_env(pod.report.as_ref(), container).is_none()).collect()
}

/// The pod is out of service for an update that has written new metadata for a container's environment.
pub(super) fn awaits_environment(pod: &LocalPod) -> bool {
    let update = pod.pod.update.as_ref().filter(|_| pod.pod.in_place_ready == Some(false));
    update.is_some_and(|update| update.state.update_env_from_metadata && update.grace.is_none())
}

pub(super) fn plan<'a>(pod: &'a LocalPod, read: &InspectedContainers) -> PodPlan<'a> {
    let mut plan = PodPlan::default();
    let report = report(pod, read);
    let mut restarts = BTreeMap::new();
    // An update that supersedes the present update must still find what was restarted.
    if pod.pod.in_place_ready == Some(false) {
        for container in created(pod) {
            let restart = plan_restart(pod, container, &report, &mut plan);
            restarts.extend(restart.map(|restart| (container.name.to_string(), restart)));
        }
    }

    let ordered: Vec<_> = ordered_to_restart(pod).filter(|it| !plan.stop.contains(it)).collect();
    plan.stop.extend(ordered);

    let mut annotations = Map::new();
    if !report.containers.is_empty() && pod.report.as_ref() != Some(&report) {
        annotations.insert(keys::RUNTIME_META.into(), go::json(&report).into());
    }
    // The report holds whatever happens to the pod, but a restart rests on the state that was seen.
    let mut target = Target::any_state(pod);
    if restarts != pod.env_restarts {
        let record = (!restarts.is_empty()).then(|| go::json(&restarts));
        annotations.insert(ENV_RESTARTS.into(), record.into());
        target = Target::unchanged(pod);
    }
    if !annotations.is_empty() {
        let patch = json!({"metadata": {"annotations": Value::Object(annotations)}});
        plan.write = Some(Write::patch_subresource(target, "status", patch));
    }
    plan
}

/// Returns the running containers that the pod's update lists for a restart. The list has their IDs, so no record is
/// needed to keep their replacements from being stopped.
pub(super) fn ordered_to_restart(pod: &LocalPod) -> impl Iterator<Item = &LocalContainer> {
    let update =
        pod.pod.update.as_ref().filter(|it| it.grace.is_none() && pod.pod.in_place_ready == Some(false));
    pod.containers.iter().filter(move |container| {
        let listed = update.and_then(|update| update.baseline.as_ref()?.restarts.get(&*container.name));
        listed.is_some_and(|instance| *instance == instance_text(go::fnv1a_64(&container.id)))
            && !kubelet_replaces(pod, &container.name)
    })
}

/// Returns the record that the container should have.
fn plan_restart<'a>(
    pod: &LocalPod,
    container: &'a LocalContainer,
    report: &RuntimeMeta,
    plan: &mut PodPlan<'a>,
) -> Option<EnvRestart> {
    let name = &container.name;
    let expected = expected_env(container);
    let actual = reported_env(Some(report), container);
    if actual == Some(expected) {
        return None;
    }
    let recorded = pod.env_restarts.get(&**name).filter(|restart| restart.env_hash == expected).cloned();
    if !awaits_environment(pod) {
        return recorded;
    }
    if actual.is_none() {
        if entry_for(Some(report), container).is_some() {
            let text = format!("The container runtime does not tell the environment of container {name}");
            plan.warnings.push(Event::warning("EnvironmentUnknown", text));
        }
        return recorded;
    }
    if recorded.as_ref().is_some_and(|restart| restart.container_id != container.id) {
        let text = format!(
            "Container {name} was restarted, but its environment still differs from the pod's metadata; \
             it is not restarted again"
        );
        plan.warnings.push(Event::warning("EnvironmentNotApplied", text));
        return recorded;
    }
    if kubelet_replaces(pod, name) {
        return recorded;
    }
    plan.stop.push(container);
    Some(EnvRestart { container_id: container.id.clone(), env_hash: expected })
}

/// Returns whether the container is down, or the update has changed its image too. The next container then gets the
/// new values anyway.
fn kubelet_replaces(pod: &LocalPod, name: &str) -> bool {
    let Some(status) = pod.pod.status_of(name).filter(|status| status.running_since.is_some()) else {
        return true;
    };
    let baseline = pod.pod.update.as_ref().and_then(|update| update.baseline.as_ref()?.containers.get(name));
    baseline.is_some_and(|before| {
        // After a quick rollback of the image, the kubelet may have nothing to do.
        !before.unsettled && status.instance.is_some_and(|hash| instance_text(hash) == before.instance)
    })
}

pub(super) fn report(pod: &LocalPod, read: &InspectedContainers) -> RuntimeMeta {
    let in_status_order = pod.pod.statuses.iter();
    let containers = in_status_order.filter_map(|status| created(pod).find(|it| it.name == status.name));
    let entry = |container: &LocalContainer| match read.get(&container.name) {
        Some(found) => Some(RuntimeContainer {
            name: container.name.to_string(),
            container_id: found.id.clone(),
            restart_count: found.restart_count,
            hashes: RuntimeHashes {
                plain_hash: found.spec_hash.unwrap_or(0),
                extracted_env_from_metadata_hash: actual_env(container, found),
            },
        }),
        None => entry_for(pod.report.as_ref(), container).cloned(),
    };
    RuntimeMeta { containers: containers.filter_map(entry).collect() }
}

pub(super) fn expected_env(container: &LocalContainer) -> u64 {
    env_hash(container.variables.iter().map(|variable| (&*variable.name, &*variable.value)))
}

pub(super) fn actual_env(container: &LocalContainer, found: &CriContainer) -> Option<u64> {
    let environment = found.environment.as_deref().or(container.variables.is_empty().then_some(&[]))?;
    Some(env_hash(container.variables.iter().map(|variable| {
        let mut values =
            environment.iter().filter_map(|it| it.strip_prefix(&*variable.name)?.strip_prefix('='));
        // No restart could make an overridden variable show.
        let value = if variable.is_overridden { Some(&*variable.value) } else { values.next_back() };
        (&*variable.name, value.unwrap_or_default())
    })))
}
