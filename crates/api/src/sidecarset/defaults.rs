//! What admission writes into a set. The hashes depend on the container defaults, so none may be added.

use serde_json::{Value, json};

use super::{hash, marks};
use crate::json::{each, fill, set, set_metadata, take};
use crate::template;
use crate::workload::{DEFAULT_HISTORY_LIMIT, annotation};

pub(super) fn apply(object: &mut Value, old: Option<&Value>) {
    each(object, "spec", &mut fill_spec);
    let data = hash::revision_data(&object["spec"]);
    let old_data = old.map(|old| hash::revision_data(&old["spec"]));
    for key in [marks::HASH, marks::HASH_WITHOUT_IMAGE] {
        let compute = if key == marks::HASH { hash::with_images } else { hash::without_images };
        let computed = compute(&data);
        // Pods carry the stored hash, which an earlier release may have computed in another way.
        let is_unchanged = old_data.as_ref().is_some_and(|old| compute(old) == computed);
        let stored = old.and_then(|old| annotation(old, key)).filter(|it| is_unchanged && !it.is_empty());
        set_metadata(object, "annotations", key, stored.unwrap_or(&computed));
    }
}

pub(super) fn fill_spec(spec: &mut Value) {
    fill(spec, "updateStrategy.type", "RollingUpdate");
    fill(spec, "updateStrategy.maxUnavailable", 1);
    fill(spec, "updateStrategy.partition", 0);
    fill(spec, "revisionHistoryLimit", DEFAULT_HISTORY_LIMIT);
    each(spec, "patchPodMetadata", &mut |patch| fill(patch, "patchPolicy", "Retain"));
    each(spec, "injectionStrategy.revision", &mut |pin| fill(pin, "policy", "Always"));
    each(spec, "volumes", &mut template::fill_volume);
    for (list, place) in [("containers", "BeforeAppContainer"), ("initContainers", "AfterAppContainer")] {
        each(spec, list, &mut |container| fill_sidecar(container, place));
    }
}

fn fill_sidecar(container: &mut Value, place: &str) {
    let startup_probe = take(container, "startupProbe");
    template::fill_container(container);
    startup_probe.into_iter().for_each(|probe| set(container, "startupProbe", probe));
    fill(container, "resources", json!({}));
    fill(container, "podInjectPolicy", place);
    fill(container, "upgradeStrategy.upgradeType", "ColdUpgrade");
    fill(container, "shareVolumePolicy.type", "disabled");
    each(container, "resourcesPolicy", &mut |policy| fill(policy, "targetContainersNameRegex", ".*"));
}
