//! Translations between the versions.

use serde_json::Value;

use super::PROGRESSIVE_CREATE;
use crate::json::{each, fill, set, set_metadata, take, take_metadata};
use crate::workload::annotation;

pub(super) fn to_beta(object: &mut Value) {
    if object["spec"].is_object() && annotation(object, PROGRESSIVE_CREATE) == Some("true") {
        take_metadata(object, "annotations", PROGRESSIVE_CREATE);
        fill(object, "spec.scaleStrategy.partitionedScaling", true);
    }
    respell_surging(object);
    each(object, "status", &mut |status| rename(status, "daemonSetHash", "updateRevision"));
}

pub(super) fn to_alpha(object: &mut Value) {
    if object["spec"]["scaleStrategy"]["partitionedScaling"] == true {
        set_metadata(object, "annotations", PROGRESSIVE_CREATE, "true");
    } else if object["spec"].is_object() && annotation(object, PROGRESSIVE_CREATE) == Some("true") {
        take_metadata(object, "annotations", PROGRESSIVE_CREATE);
    }
    each(object, "spec", &mut |spec| drop(take(spec, "scaleStrategy")));
    each(object, "status", &mut status_to_alpha);
}

pub(super) fn status_to_alpha(status: &mut Value) {
    rename(status, "updateRevision", "daemonSetHash");
}

/// `Surging` is v1alpha1's old way to say `Standard` with `maxSurge`.
pub(super) fn respell_surging(object: &mut Value) {
    each(object, "spec.updateStrategy.rollingUpdate", &mut |rolling| {
        if rolling["rollingUpdateType"] == "Surging" {
            set(rolling, "rollingUpdateType", "Standard");
            fill(rolling, "maxSurge", 1);
            fill(rolling, "maxUnavailable", 0);
        }
    });
}

fn rename(object: &mut Value, from: &str, to: &str) {
    if let Some(value) = take(object, from) {
        set(object, to, value);
    }
}
