//! What is installed in a cluster, as the chart's hooks and the kubectl plugin see it.

pub mod cluster;
mod gates;
pub mod held;
mod leader;
pub mod liveness;
pub mod obstacles;
pub mod silenced;

pub use gates::gate_of_kind;
pub use leader::Leader;

/// The plurals and names of OpenKruise's webhook configurations. The mutating configuration is the chart's sign that a
/// takeover is unfinished, so it is deleted last.
pub const OPENKRUISE_CONFIGURATIONS: [(&str, &str); 2] = [
    ("validatingwebhookconfigurations", "kruise-validating-webhook-configuration"),
    ("mutatingwebhookconfigurations", "kruise-mutating-webhook-configuration"),
];

/// The URL paths of [`OPENKRUISE_CONFIGURATIONS`].
pub fn configuration_paths() -> [String; 2] {
    OPENKRUISE_CONFIGURATIONS
        .map(|(plural, name)| format!("/apis/admissionregistration.k8s.io/v1/{plural}/{name}"))
}
