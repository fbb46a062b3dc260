//! What a marker may not write into a pod, because Kubernetes or a controller keeps its own state there.

use super::{SERVERLESS_MARKERS, SERVERLESS_PROBES};
use crate::sidecarset::marks;
use crate::{keys, uniteddeployment, workloadspread};

const CONDITION_TYPES: &[&str] = &[
    "PodScheduled",
    "PodReadyToStartContainers",
    "PodHasNetwork",
    "Initialized",
    "ContainersReady",
    "Ready",
    "DisruptionTarget",
    "PodResizePending",
    "PodResizeInProgress",
    "AllContainersRestarting",
    "SidecarTerminated",
    keys::IN_PLACE_UPDATE_READY,
    keys::KRUISE_POD_READY,
    marks::UPGRADABLE,
];

const KEYS: &[&str] = &[
    keys::REVISION,
    keys::TEMPLATE_HASH,
    keys::INSTANCE_ID,
    keys::POD_NAME,
    keys::POD_INDEX,
    keys::LIFECYCLE_STATE,
    keys::LIFECYCLE_TIMESTAMP,
    keys::UPDATE_STATE,
    keys::UPDATE_STATE_OLD,
    keys::UPDATE_GRACE,
    keys::UPDATE_GRACE_OLD,
    keys::RUNTIME_META,
    keys::LAUNCH_COMPLETED,
    marks::HASH,
    marks::HASH_WITHOUT_IMAGE,
    marks::INJECTED_LIST,
    marks::UPDATE_STATE,
    marks::WORKING_SLOTS,
    uniteddeployment::REVISION,
    uniteddeployment::SUBSET,
    workloadspread::MEMBERSHIP,
    "kruise.io/related-pub",
    "pub.kruise.io/related-pub",
    SERVERLESS_PROBES,
    SERVERLESS_MARKERS,
];

/// A SidecarSet's hot upgrade keeps each container's version under these prefixes.
const PREFIXES: &[&str] =
    &["refit.dev/", "version.sidecarset.kruise.io/", "versionalt.sidecarset.kruise.io/"];

pub(super) fn is_condition_type(name: &str) -> bool {
    CONDITION_TYPES.contains(&name) || name.starts_with("refit.dev/")
}

pub(super) fn is_key(key: &str) -> bool {
    KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}
