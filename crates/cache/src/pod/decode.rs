//! Builds a pod's view from its fields. Nothing that users can write into a pod makes this fail.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use refit_api::ephemeraljob::JOB_ID_ENV;
use refit_api::inplace::{self, Baseline, RuntimeMeta, UpdateState};
use refit_api::podprobe::WATCHED_MARKS;
use refit_api::rolloutpolicy::TRIAL;
use refit_api::sidecarset::marks;
use refit_api::{Time, job_sidecars, keys};
use serde::de::DeserializeOwned;

use super::{
    Container, ContainerStatus, CpuAndMemory, DISPLACEMENT_REASONS, EphemeralContainer, EphemeralState,
    LifecycleState, MetadataVariable, Pod, PodPhase, Resize, Resources, SharedPodSpec, TcpPort, Update,
    WatchedCondition, WatchedMarks, wire,
};
use crate::{Shared, Str, Text, Uid, WireMeta};

/// SidecarSet's hot upgrade changes these variables on purpose without a restart.
const NEVER_RESTART_FOR: [&str; 2] = ["SIDECARSET_VERSION", "SIDECARSET_VERSION_ALT"];

pub(super) fn pod(wire::Pod { metadata, spec, status }: wire::Pod<'_>) -> Pod {
    let meta = metadata.view();
    let condition = |kind: &str| status.conditions.iter().find(|condition| &*condition.kind == kind);
    let truth = |kind: &str| condition(kind).map(|condition| &*condition.status == "True");
    let message_if_false = |kind: &str| {
        condition(kind)
            .filter(|condition| &*condition.status != "True")
            .map(|found| Text::from(&*found.message))
    };
    let shared = shared_spec(&spec, &status);
    let report: Option<RuntimeMeta> =
        metadata.annotation(keys::RUNTIME_META).and_then(|text| serde_json::from_str(text).ok());
    let label = metadata.label(keys::LIFECYCLE_STATE);
    let state = LifecycleState::ALL.into_iter().find(|state| Some(state.as_str()) == label);
    let in_place_ready = truth(keys::IN_PLACE_UPDATE_READY);
    let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
    let statuses: Box<[_]> =
        statuses.map(|status| container_status(status, &shared, &metadata, report.as_ref())).collect();
    let closed_gate = condition(keys::IN_PLACE_UPDATE_READY).filter(|gate| &*gate.status != "True");
    let update = update(&metadata, &statuses, closed_gate, state == Some(LifecycleState::Updating));
    Pod {
        pinned_to: if spec.node_name.is_none() { pinned_node(&spec) } else { None },
        claims: spec
            .volumes
            .into_iter()
            .filter_map(|v| Some(v.persistent_volume_claim?.claim_name))
            .collect(),
        node: spec.node_name,
        deletion_cost: metadata.annotation(keys::DELETION_COST).and_then(deletion_cost).unwrap_or(0),
        state,
        phase: phase(&status.phase),
        ip: status.pod_ip.parse().ok(),
        is_initialized: truth("Initialized") == Some(true),
        observed_generation: status.observed_generation,
        ready_since: condition("Ready")
            .filter(|ready| &*ready.status == "True")
            .map(|ready| ready.last_transition_time.unwrap_or(meta.created)),
        containers_ready: truth("ContainersReady") == Some(true),
        containers_unready_since: condition("ContainersReady")
            .filter(|ready| &*ready.status != "True")
            .map(|ready| ready.last_transition_time.unwrap_or(meta.created)),
        in_place_ready,
        kruise_ready: truth(keys::KRUISE_POD_READY),
        holds_message: message_if_false(keys::KRUISE_POD_READY),
        sidecars_upgradable: condition(marks::UPGRADABLE).map(|found| Text::from(&*found.message)),
        unschedulable: message_if_false("PodScheduled"),
        fits_no_node: condition("PodScheduled").is_some_and(|found| &*found.reason == "Unschedulable"),
        is_displaced: condition("DisruptionTarget")
            .is_some_and(|found| &*found.status == "True" && DISPLACEMENT_REASONS.contains(&&*found.reason)),
        resize: resize(&status, meta.generation),
        statuses,
        has_daemon_report: report.is_some(),
        is_restart_unseen: condition("Ready")
            .is_some_and(|ready| &*ready.reason == refit_api::restart::ANNOUNCED),
        watched_marks: watched_marks(&metadata, &status),
        update,
        trial: metadata.annotation(TRIAL).and_then(|text| serde_json::from_str(text).ok()),
        spec: Shared::new(shared),
        meta,
    }
}

fn shared_spec(spec: &wire::Spec<'_>, status: &wire::Status<'_>) -> SharedPodSpec {
    let has_gate = |kind: &str| spec.readiness_gates.iter().any(|gate| &*gate.condition_type == kind);
    SharedPodSpec {
        containers: spec.containers.iter().map(container).collect(),
        native_sidecars: (spec.init_containers.iter())
            .filter(|init| &*init.restart_policy == "Always")
            .map(container)
            .collect(),
        ephemeral_containers: (spec.ephemeral_containers.iter())
            .map(|container| ephemeral_container(container, status))
            .collect(),
        has_job_sidecars: (spec.containers.iter().flat_map(|container| &container.env))
            .any(|variable| job_sidecars::marks_sidecar(&variable.name, &variable.value)),
        has_in_place_gate: has_gate(keys::IN_PLACE_UPDATE_READY),
        has_kruise_gate: has_gate(keys::KRUISE_POD_READY),
        has_host_network: spec.host_network,
        termination_grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
        restarts_on_failure: &*spec.restart_policy == "OnFailure",
    }
}

fn container(container: &wire::Container<'_>) -> Container {
    let restarting =
        container.resize_policy.iter().filter(|policy| &*policy.restart_policy == "RestartContainer");
    let barrier = container.env.iter().rfind(|variable| &*variable.name == keys::BARRIER_ENV);
    Container {
        name: Text::from(&*container.name),
        image: Text::from(&*container.image),
        resources: resources(&container.resources),
        restarts_on_resize_of: restarting.map(|policy| Text::from(&*policy.resource_name)).collect(),
        launch_priority: barrier
            .and_then(|v| v.value_from.config_map_key_ref.key.strip_prefix("p_")?.parse().ok()),
        env_from_metadata: container.env.iter().filter_map(metadata_variable).collect(),
        tcp_ports: container.ports.iter().filter_map(tcp_port).collect(),
    }
}

fn tcp_port(port: &wire::Port<'_>) -> Option<TcpPort> {
    let number = port.container_port.try_into().ok().filter(|_| matches!(&*port.protocol, "" | "TCP"))?;
    Some(TcpPort { name: Text::from(&*port.name), number })
}

fn watched_marks(metadata: &WireMeta<'_>, status: &wire::Status<'_>) -> Option<Shared<WatchedMarks>> {
    let watched: BTreeSet<_> = metadata.annotation(WATCHED_MARKS)?.split(' ').collect();
    let annotations = metadata.annotations().filter(|(key, _)| watched.contains(key));
    let conditions = status.conditions.iter().filter(|condition| watched.contains(&*condition.kind));
    let condition = |condition: &wire::Condition<'_>| WatchedCondition {
        kind: Text::from(&*condition.kind),
        status: Text::from(&*condition.status),
        message: Text::from(&*condition.message),
    };
    Some(Shared::new(WatchedMarks {
        annotations: annotations.map(|(key, value)| (key.into(), value.into())).collect(),
        conditions: conditions.map(condition).collect(),
    }))
}

fn ephemeral_container(container: &wire::Container<'_>, pod: &wire::Status<'_>) -> EphemeralContainer {
    let status = pod.ephemeral_container_statuses.iter().find(|status| status.name == container.name);
    let job = container.env.iter().rfind(|variable| &*variable.name == JOB_ID_ENV);
    EphemeralContainer {
        name: Text::from(&*container.name),
        image: Text::from(&*container.image),
        job: job.map(|variable| Uid::from(&*variable.value)),
        state: match status.map(|status| &status.state) {
            Some(wire::ContainerState { terminated: Some(exit), .. }) => {
                EphemeralState::Exited(exit.exit_code)
            }
            Some(wire::ContainerState { running: Some(_), .. }) => EphemeralState::Running,
            state => EphemeralState::Waiting(state.and_then(|state| state.waiting.as_ref()?.reason.clone())),
        },
    }
}

fn metadata_variable(variable: &wire::Variable<'_>) -> Option<MetadataVariable> {
    let path = variable.value_from.field_ref.field_path.strip_prefix("metadata.")?;
    let (map, key) = path.strip_suffix("']")?.split_once("['")?;
    (!NEVER_RESTART_FOR.contains(&&*variable.name)).then(|| MetadataVariable {
        name: Text::from(&*variable.name),
        from_label: map == "labels",
        key: key.into(),
    })
}

fn resources(resources: &wire::Resources<'_>) -> Shared<Resources> {
    let quantity = |text: &Option<Str<'_>>| text.as_ref()?.parse().ok();
    let pair = |pair: &wire::CpuAndMemory<'_>| CpuAndMemory {
        cpu: quantity(&pair.cpu),
        memory: quantity(&pair.memory),
    };
    Shared::new(Resources { requests: pair(&resources.requests), limits: pair(&resources.limits) })
}

fn pinned_node(spec: &wire::Spec<'_>) -> Option<Text> {
    let terms = spec.affinity.node_affinity.required.node_selector_terms.as_ref()?;
    let mut fields = terms.iter().flat_map(|term| &term.match_fields);
    let by_name = fields.find(|field| &*field.key == "metadata.name" && &*field.operator == "In")?;
    match by_name.values.as_slice() {
        [node] => Some(Text::from(&**node)),
        _ => None,
    }
}

/// Kubernetes refuses a plus sign and leading zeros here.
fn deletion_cost(text: &str) -> Option<i32> {
    if text.starts_with(['+', '0']) { None } else { text.parse().ok() }
}

fn phase(text: &str) -> PodPhase {
    match text {
        "Running" => PodPhase::Running,
        "Succeeded" => PodPhase::Succeeded,
        "Failed" => PodPhase::Failed,
        "Unknown" => PodPhase::Unknown,
        _ => PodPhase::Pending,
    }
}

fn resize(status: &wire::Status<'_>, generation: i64) -> Option<Resize> {
    let active =
        |kind: &str| status.conditions.iter().find(|found| &*found.kind == kind && &*found.status == "True");
    // The kubelet's verdict on an earlier size says nothing about the present size.
    let pending =
        active("PodResizePending").filter(|found| found.observed_generation.is_none_or(|g| g >= generation));
    match pending.map_or(&*status.resize, |condition| &*condition.reason) {
        "Infeasible" => Some(Resize::Infeasible),
        "Deferred" => Some(Resize::Deferred),
        "" if active("PodResizeInProgress").is_none() => None,
        _ => Some(Resize::InProgress),
    }
}

fn container_status(
    status: &wire::ContainerStatus<'_>,
    spec: &SharedPodSpec,
    metadata: &WireMeta<'_>,
    report: Option<&RuntimeMeta>,
) -> ContainerStatus {
    let mut reported = report.iter().flat_map(|report| &report.containers);
    let reported =
        reported.find(|entry| entry.name == *status.name && entry.container_id == *status.container_id);
    let confirmed = reported.zip(spec.containers.iter().find(|container| *container.name == *status.name));
    ContainerStatus {
        name: Text::from(&*status.name),
        instance: instance(&status.container_id),
        started_after_generation: 0,
        image: Text::from(&*status.image),
        image_id: Text::from(&*status.image_id),
        resources: status.resources.as_ref().map(resources),
        running_since: status.state.running.as_ref().map(|running| running.started_at.unwrap_or_default()),
        waiting: status.state.waiting.as_ref().and_then(|waiting| waiting.reason.clone()),
        restarts: status.restart_count.try_into().unwrap_or(0),
        ran_out_of_memory: (status.state.terminated.as_ref().or(status.last_state.terminated.as_ref()))
            .is_some_and(|exit| exit.reason.as_deref() == Some("OOMKilled")),
        ready: status.ready,
        daemon_confirms_image: confirmed.is_some_and(|(entry, container)| {
            entry.hashes.plain_hash == inplace::plain_hash(&container.name, &container.image)
        }),
        daemon_confirms_env: confirmed.is_some_and(|(entry, container)| {
            entry.hashes.extracted_env_from_metadata_hash == Some(expected_env_hash(container, metadata))
        }),
    }
}

fn expected_env_hash(container: &Container, metadata: &WireMeta<'_>) -> u64 {
    inplace::env_hash(container.env_from_metadata.iter().map(|variable| {
        let value = if variable.from_label {
            metadata.label(&variable.key)
        } else {
            metadata.annotation(&variable.key)
        };
        (&*variable.name, value.unwrap_or_default())
    }))
}

/// Hashes a container's ID with FNV-1a. Pods store this hash during an update, so it must never change.
fn instance(container_id: &str) -> Option<NonZeroU64> {
    NonZeroU64::new(refit_api::go::fnv1a_64(container_id)).filter(|_| !container_id.is_empty())
}

/// The state annotation outlives its update, so it is kept only while something shows the update is open.
fn update(
    metadata: &WireMeta<'_>,
    statuses: &[ContainerStatus],
    closed_gate: Option<&wire::Condition<'_>>,
    is_state_updating: bool,
) -> Option<Box<Update>> {
    // Old API servers store a patch's removals as empty values if the pod had no annotations yet.
    let annotation = |key| metadata.annotation(key).filter(|text| !text.is_empty());
    let either = |key, old_key| annotation(key).or_else(|| annotation(old_key));
    let state = either(keys::UPDATE_STATE, keys::UPDATE_STATE_OLD);
    let grace = either(keys::UPDATE_GRACE, keys::UPDATE_GRACE_OLD);
    let mut unreadable = None;
    let baseline = read(annotation(keys::UPDATE_BASELINE), keys::UPDATE_BASELINE, &mut unreadable);
    let has_ended = |baseline: &Baseline| {
        !baseline.replaced.is_empty() && !statuses.iter().any(|status| baseline.is_replaced(status.instance))
    };
    let baseline = baseline.filter(|baseline| is_state_updating || !has_ended(baseline));
    let has_next_batch = state.is_some_and(|text| {
        text.contains("\"nextContainer")
            && serde_json::from_str(text).is_ok_and(|state: UpdateState| state.has_next_batch())
    });
    let has_baseline = baseline.is_some() || unreadable.is_some();
    // The state annotation is still that of the previous update if the gate was closed ahead.
    if !(is_state_updating || has_next_batch || grace.is_some() || has_baseline)
        && *closed_gate?.message == *inplace::CLOSED_AHEAD
    {
        return Some(Box::default());
    }
    let state: UpdateState = read(state, keys::UPDATE_STATE, &mut unreadable).unwrap_or_default();
    let grace = read(grace, keys::UPDATE_GRACE, &mut unreadable);
    // OpenKruise knows nothing of the baseline, and leaves Refit's baseline behind when it starts an update of its
    // own.
    let baseline = baseline.filter(|baseline| {
        Some(Time::from_millis(baseline.started_ms).whole_second()) == state.update_timestamp
    });
    Some(Box::new(Update { state, grace, baseline, unreadable }))
}

fn read<T: DeserializeOwned>(
    text: Option<&str>,
    key: &'static str,
    unreadable: &mut Option<&'static str>,
) -> Option<T> {
    serde_json::from_str(text?).inspect_err(|_| *unreadable = Some(key)).ok()
}
