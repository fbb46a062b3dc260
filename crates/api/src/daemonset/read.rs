//! Builds the model from either API version of the spec, and notes the faults that it finds.

use serde_json::Value;

use super::{
    CREATE_OUTSIDE_WINDOW, DEFAULT_BURST, DaemonSet, PROGRESSIVE_CREATE, TEMPLATE_GENERATION, UpdateStrategy,
    convert, wire,
};
use crate::conversion::{ALPHA, version_of};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::warnings::{PartitionEdit, WorkloadEdit};
use crate::workload::{self, Faults, STRATEGY_TYPES, annotation};
use crate::{Amount, Findings, Gate, IntOrString, Lifecycle, PodUpdatePolicy, Template};

const ROLLING: &str = "spec.updateStrategy.rollingUpdate";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<DaemonSet> {
    if version_of::<DaemonSet>(object) != ALPHA {
        return read_beta(object, faults);
    }
    // The conversion moves no field that can be at fault, so the paths of faults hold for both API versions.
    let mut object = object.clone();
    convert::to_beta(&mut object);
    read_beta(&object, faults)
}

fn read_beta(object: &Value, faults: &mut Faults) -> Option<DaemonSet> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let selector = spec.selector.unwrap_or_default();
    let template = spec.template.unwrap_or_default().0;
    workload::check_pods(&selector, &template, faults);

    let partitioned_scaling =
        spec.scale_strategy.is_some_and(|scale| scale.partitioned_scaling == Some(true));
    if !partitioned_scaling && annotation(object, PROGRESSIVE_CREATE) == Some("true") {
        faults.minor.warn(
            format_args!("metadata.annotations[{PROGRESSIVE_CREATE}]"),
            "has no effect in v1beta1; use spec.scaleStrategy.partitionedScaling",
        );
    }
    let outside_window = faults.minor.choice(
        format_args!("metadata.annotations[{CREATE_OUTSIDE_WINDOW}]"),
        annotation(object, CREATE_OUTSIDE_WINDOW),
        &[("Latest", false), ("Previous", true)],
    );
    let burst = faults.minor.amount("spec.burstReplicas", spec.burst_replicas.as_ref());
    let update = read_update(spec.update_strategy.unwrap_or_default(), object, faults);
    if let Some(port) =
        host_port(&template["spec"]).filter(|_| !update.on_delete && !update.max_surge.is_zero())
    {
        faults.minor.warn(
            format_args!("{ROLLING}.maxSurge"),
            format_args!(
                "a new pod cannot start beside an old one that holds host port {port}, so an update never \
                 finishes; set maxSurge to 0 and use maxUnavailable"
            ),
        );
    }
    Some(DaemonSet {
        selector,
        template: Template::new(&template),
        min_ready_seconds: faults.minor.count("spec.minReadySeconds", spec.min_ready_seconds).unwrap_or(0),
        revision_history_limit: workload::read_history_limit(spec.revision_history_limit, faults),
        burst_replicas: burst.unwrap_or(Amount::Count(DEFAULT_BURST)),
        lifecycle: read_lifecycle(spec.lifecycle.unwrap_or_default(), &mut faults.minor),
        partitioned_scaling,
        create_from_previous_revision: outside_window != Some(false),
        template_generation: annotation(object, TEMPLATE_GENERATION).map(String::from),
        update,
    })
}

/// The first port that the pod takes on its node. The scheduler counts those of native sidecars too.
fn host_port(pod: &Value) -> Option<u64> {
    let sidecars = items(&pod["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    let mut ports = items(&pod["containers"]).iter().chain(sidecars).flat_map(|it| items(&it["ports"]));
    let field = if pod["hostNetwork"] == true { "containerPort" } else { "hostPort" };
    ports.find_map(|port| port[field].as_u64().filter(|number| *number > 0))
}

pub(super) fn warn_of_edit(set: &DaemonSet, edit: WorkloadEdit<'_>, findings: &mut Findings) {
    let policy = if set.update.on_delete { PodUpdatePolicy::ReCreate } else { set.update.policy };
    edit.check(policy, Gate::PreDownloadImageForDaemonSetUpdate, findings);
    let (pods, updated) = (edit.reported("desiredNumberScheduled"), edit.reported("updatedNumberScheduled"));
    let old = edit.old.filter(|_| updated < pods && edit.keeps_template());
    if let Some(before) = old.and_then(|old| workload::resolve(old, read).ok()) {
        let [before, after] = [&before, set].map(|set| set.update.partition.round_down(pods));
        let partition = PartitionEdit { before, after, pods, updated };
        partition.check(format_args!("{ROLLING}.partition"), None, edit.gates, findings);
    }
}

fn read_lifecycle(given: Lifecycle, findings: &mut Findings) -> Lifecycle {
    for (name, hook) in [("preNormal", given.pre_normal), ("inPlaceUpdate", given.in_place_update)] {
        if hook.is_some() {
            findings.error(
                format_args!("spec.lifecycle.{name}"),
                "is not supported: a DaemonSet has only the preDelete hook",
            );
        }
    }
    let lifecycle = Lifecycle { pre_delete: given.pre_delete, ..Lifecycle::default() };
    lifecycle.validate(findings);
    lifecycle
}

fn read_update(update: wire::Update, object: &Value, faults: &mut Faults) -> UpdateStrategy {
    let on_delete = faults.fatal.choice("spec.updateStrategy.type", update.kind.as_deref(), &STRATEGY_TYPES)
        == Some(true);
    let pre_download = workload::read_pre_download(object, &mut faults.minor);
    // Kubernetes leaves the block unchecked under OnDelete, so its manifests may hold anything there.
    let mut unchecked = Faults::default();
    let rolling = read_rolling(
        update.rolling_update.unwrap_or_default(),
        if on_delete { &mut unchecked } else { faults },
    );
    UpdateStrategy { on_delete, pre_download, ..rolling }
}

fn read_rolling(rolling: wire::Rolling, faults: &mut Faults) -> UpdateStrategy {
    let path = |field: &str| format!("{ROLLING}.{field}");
    let types =
        [("Standard", PodUpdatePolicy::ReCreate), ("InPlaceIfPossible", PodUpdatePolicy::InPlaceIfPossible)];
    let policy =
        faults.fatal.choice(path("rollingUpdateType"), rolling.rolling_update_type.as_deref(), &types);
    let node_selector = rolling.selector.unwrap_or_default();
    node_selector.validate(&path("selector"), &mut faults.fatal);

    let max_surge = read_share(&path("maxSurge"), rolling.max_surge, faults).unwrap_or_default();
    let max_unavailable = read_share(&path("maxUnavailable"), rolling.max_unavailable, faults);
    let max_unavailable = max_unavailable.unwrap_or(Amount::Count(max_surge.is_zero().into()));
    match (max_unavailable.is_zero(), max_surge.is_zero()) {
        (true, true) => faults
            .minor
            .error(path("maxUnavailable"), "must not be 0 while maxSurge is 0: no pod could be updated"),
        (false, false) => faults.minor.error(path("maxSurge"), "must be 0 unless maxUnavailable is 0"),
        (true, false) if policy == Some(PodUpdatePolicy::InPlaceIfPossible) => {
            faults
                .minor
                .error(path("maxSurge"), "must be 0 with InPlaceIfPossible, since surging replaces pods");
        }
        _ => {}
    }
    UpdateStrategy {
        policy: policy.unwrap_or_default(),
        partition: read_share(&path("partition"), rolling.partition, faults).unwrap_or_default(),
        max_unavailable,
        max_surge,
        paused: rolling.paused == Some(true),
        node_selector,
        ..UpdateStrategy::default()
    }
}

fn read_share(path: &str, given: Option<IntOrString>, faults: &mut Faults) -> Option<Amount> {
    let share = faults.fatal.amount(path, given.as_ref())?;
    if share.exceeds_hundred_percent() {
        faults.minor.error(path, "must be at most 100%");
    }
    Some(share)
}
