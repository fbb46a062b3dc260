//! The wire names of the sidecar terminator, which stops a pod's sidecars once its main containers have ended.

use std::fmt::Display;

/// With the value `true`, this environment variable has the node daemon stop its container.
pub const STOP_ENV: &str = "KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT";
/// On a virtual node, the value of this environment variable replaces its container's image.
pub const IMAGE_ENV: &str = "KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT_WITH_IMAGE";
/// With the value `true`, this environment variable keeps a sidecar's exit code out of the pod's phase.
pub const IGNORE_EXIT_CODE_ENV: &str = "KRUISE_TERMINATE_SIDECAR_IGNORE_EXIT_CODE";
/// This pod condition says that the manager, and not the kubelet, has set the pod's final phase.
pub const TERMINATED_CONDITION: &str = "SidecarTerminated";
/// Pod annotation: when the manager set the final phase. The kubelet acts at once on a change to a pod's metadata,
/// but on a change to its phase only at the next periodic sync.
pub const FINISHED_AT: &str = "refit.dev/sidecars-terminated-at";

/// Returns whether an environment variable with this literal value makes its container a sidecar.
pub fn marks_sidecar(name: &str, value: &str) -> bool {
    (name == STOP_ENV && is_true(value)) || (name == IMAGE_ENV && !value.is_empty())
}

/// Reads the value of one of the two variables that are switches.
pub fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

/// Returns the name of the ContainerRecreateRequest that stops the sidecars of the pod with this UID.
pub fn request_name(pod_uid: impl Display) -> String {
    format!("sidecar-termination-{pod_uid}")
}
