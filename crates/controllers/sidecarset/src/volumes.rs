//! The volumes that sidecars use, but that their set leaves to the pod.

use refit_api::json::items;
use refit_api::sidecarset::Content;

/// A mount or device whose volume is not among the set's.
pub(crate) struct PodVolumeUse {
    /// The field of the set that names the volume.
    pub(crate) path: String,
    pub(crate) sidecar: String,
    pub(crate) volume: String,
}

pub(crate) fn left_to_the_pod(content: &Content) -> Vec<PodVolumeUse> {
    let mut uses = Vec::new();
    for (path, sidecar) in content.with_paths() {
        let container = sidecar.container.to_value();
        for list in ["volumeMounts", "volumeDevices"] {
            for (at, entry) in items(&container[list]).iter().enumerate() {
                let volume = entry["name"].as_str().unwrap_or_default();
                if content.volumes.iter().all(|(name, _)| name != volume) {
                    let path = format!("{path}.{list}[{at}].name");
                    uses.push(PodVolumeUse { path, sidecar: sidecar.name.clone(), volume: volume.into() });
                }
            }
        }
    }
    uses
}
