//! Which feature gate a kind needs, for the programs that do not have the features' descriptors.

use refit_api::Gate;

/// Returns the gate without which nothing acts on the objects of a kind that users write. A kind of which the manager
/// itself makes one object for each node has none, because those objects may be left from a feature that is off.
pub fn gate_of_kind(kind: &str) -> Option<Gate> {
    match kind {
        "NodeImage" | "NodePodProbe" => None,
        "ContainerRecreateRequest" => Some(Gate::KruiseDaemon),
        "RolloutPolicy" | "ClusterRolloutPolicy" => Some(Gate::StagedRollouts),
        "ImageListPullJob" => Some(Gate::ImagePullJobGate),
        _ => ["Controller", "Gate", ""]
            .into_iter()
            .find_map(|suffix| Gate::all().find(|gate| gate.name().strip_prefix(kind) == Some(suffix))),
    }
}
