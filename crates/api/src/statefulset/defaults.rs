//! What admission writes into a StatefulSet.

use serde_json::Value;

use super::StatefulSet;
use crate::conversion::{BETA, REMAINDER, version_of};
use crate::json::{each, fill, items, set_metadata};
use crate::template::normalize;
use crate::workload::{self, DEFAULT_HISTORY_LIMIT, annotation};
use crate::{Gate, Gates};

pub(super) fn apply(object: &mut Value, old: Option<&Value>, gates: &Gates) {
    if workload::template_takes_defaults(object, old, gates) {
        if let Some(old) = old {
            inherit_pull_policies(object, &normalize(&old["spec"]["template"]));
        }
        workload::apply_template_defaults(object, gates);
    }
    each(object, "spec", &mut fill_spec);
    if version_of::<StatefulSet>(object) == BETA {
        each(object, "spec", &mut |spec| fill_gated(spec, gates));
    } else if let (None, Some(carried)) =
        (annotation(object, REMAINDER), old.and_then(|old| annotation(old, REMAINDER)))
    {
        // A replace from a v1alpha1 manifest must not erase what it cannot see, such as reserved ordinals.
        set_metadata(object, "annotations", REMAINDER, carried);
    }
}

fn fill_spec(spec: &mut Value) {
    fill(spec, "replicas", 1);
    fill(spec, "revisionHistoryLimit", DEFAULT_HISTORY_LIMIT);
    fill(spec, "podManagementPolicy", "OrderedReady");
    fill(spec, "updateStrategy.type", "RollingUpdate");
    if spec["updateStrategy"]["type"] == "RollingUpdate" {
        fill(spec, "updateStrategy.rollingUpdate.partition", 0);
        fill(spec, "updateStrategy.rollingUpdate.maxUnavailable", 1);
        fill(spec, "updateStrategy.rollingUpdate.podUpdatePolicy", "ReCreate");
        fill(spec, "updateStrategy.rollingUpdate.minReadySeconds", 0);
    }
}

fn fill_gated(spec: &mut Value, gates: &Gates) {
    if gates.is_on(Gate::StatefulSetAutoDeletePVC) {
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain");
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenScaled", "Retain");
    }
    if gates.is_on(Gate::StatefulSetAutoResizePVCGate) {
        fill(spec, "volumeClaimUpdateStrategy.type", "OnDelete");
    }
}

/// A set that came from a native one has Kubernetes' pull policies. Filling in `Always` would restart its pods.
fn inherit_pull_policies(object: &mut Value, normalized_template: &Value) {
    each(object, "spec.template.spec.containers", &mut |container| {
        let earlier = items(&normalized_template["spec"]["containers"]);
        if let Some(earlier) = earlier.iter().find(|earlier| earlier["name"] == container["name"]) {
            fill(container, "imagePullPolicy", earlier["imagePullPolicy"].clone());
        }
    });
}

/// Gives a set that is being created the pull policies of `revision_template`, the template of an orphaned
/// revision, and returns true. That happens only if the two templates differ in nothing but pull policies that the
/// set leaves unset. Call this before the defaults are applied, so that adopted pods need no restart.
pub fn adopt_pull_policies(object: &mut Value, revision_template: &Value) -> bool {
    let revision = normalize(revision_template);
    let mut adopted = object.clone();
    inherit_pull_policies(&mut adopted, &revision);
    let is_same = normalize(&adopted["spec"]["template"]) == revision;
    if is_same {
        *object = adopted;
    }
    is_same
}
