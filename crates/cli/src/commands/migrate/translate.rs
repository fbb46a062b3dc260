//! Translates between a Deployment and a CloneSet, and makes the manifest for Git.

use refit_api::json::{each, take};
use refit_api::{Amount, Template, keys};
use serde_json::{Value, json};

use super::to_native::dropped_fields;
use crate::api::{items, number, remove, text};
use crate::manifest::apply::LAST_APPLIED;

/// How long a pod is out of its Services before an in-place update stops a container.
const GRACE_SECONDS: u32 = 5;
const SHARED_FIELDS: [&str; 6] = [
    "replicas",
    "selector",
    "template",
    "minReadySeconds",
    "revisionHistoryLimit",
    "progressDeadlineSeconds",
];
pub(super) const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// A spec in the terms of the other kind.
pub(super) struct TranslatedSpec {
    pub(super) spec: Value,
    /// What the other kind cannot do.
    pub(super) dropped: Vec<String>,
}

/// The stored template has Kubernetes' defaults filled in, so those that a CloneSet sets otherwise stay as they are.
pub(super) fn to_cloneset(deployment: &Value) -> TranslatedSpec {
    let (mut spec, mut rest) = split(deployment);
    // Only a built-in kind prints these empty fields, so applying a manifest would remove them again.
    for list in ["template.spec.initContainers", "template.spec.containers"] {
        each(&mut spec, list, &mut |container| {
            if container["resources"] == json!({}) {
                take(container, "resources");
            }
        });
    }
    let strategy = take(&mut rest, "strategy").unwrap_or_default();
    let mut dropped = dropped_fields("spec", &rest, &Value::Null);
    spec["updateStrategy"] = if strategy["type"] == "Recreate" {
        dropped
            .push("the promise of spec.strategy.type Recreate, that old and new pods never overlap".into());
        json!({"type": "ReCreate", "maxUnavailable": "100%", "maxSurge": 0})
    } else {
        let rolling = &strategy["rollingUpdate"];
        json!({
            "type": "InPlaceIfPossible",
            "maxSurge": rolling["maxSurge"],
            "maxUnavailable": max_unavailable(rolling, number(deployment, "/replicas")),
            "inPlaceUpdateStrategy": {"gracePeriodSeconds": GRACE_SECONDS},
        })
    };
    TranslatedSpec { spec, dropped }
}

/// Without a surge, a CloneSet rounds a percentage up, and a Deployment rounds it down to at least one pod.
fn max_unavailable(rolling: &Value, replicas: i64) -> Value {
    let (given, replicas) = (&rolling["maxUnavailable"], replicas.try_into().unwrap_or(0));
    let percent = given.as_str().and_then(|percent| percent.parse::<Amount>().ok());
    match percent.map(|percent| (percent.round_down(replicas).max(1), percent.round_up(replicas))) {
        Some((native, own)) if own > native && is_zero(&rolling["maxSurge"]) => native.into(),
        _ => given.clone(),
    }
}

pub(super) fn to_deployment(cloneset: &Value) -> TranslatedSpec {
    let (mut spec, mut rest) = split(cloneset);
    let [policy, surge, unavailable, _] = ["type", "maxSurge", "maxUnavailable", "inPlaceUpdateStrategy"]
        .map(|field| remove(&mut rest, "/updateStrategy", field));
    let (policy, surge) = (policy.unwrap_or("ReCreate".into()), surge.unwrap_or(0.into()));
    let unavailable = unavailable.unwrap_or("20%".into());
    let mut dropped = dropped_fields("spec", &rest, &Value::Null);
    if policy == "OnDelete" || policy == "InPlaceOnly" {
        dropped.push(format!("spec.updateStrategy.type {}", text(&policy, "")));
    }
    spec["strategy"] = if policy == "ReCreate" && unavailable == "100%" && is_zero(&surge) {
        json!({"type": "Recreate"})
    } else {
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
    };
    TranslatedSpec { spec, dropped }
}

/// Splits a spec into the fields that both kinds have, and the others.
fn split(spec: &Value) -> (Value, Value) {
    let mut rest = spec.clone();
    let shared =
        SHARED_FIELDS.into_iter().filter_map(|field| Some((field, take(&mut rest, field)?))).collect();
    (shared, rest)
}

fn is_zero(amount: &Value) -> bool {
    amount == 0 || amount == "0%"
}

/// Returns a stored workload as a manifest whose apply changes nothing.
pub(super) fn for_git(stored: &Value, is_autoscaled: bool) -> Value {
    let (mut metadata, mut spec) = (stored["metadata"].clone(), stored["spec"].clone());
    for key in [LAST_APPLIED, DEPLOYMENT_REVISION, keys::MIGRATING, "refit.dev/other-version"] {
        remove(&mut metadata, "/annotations", key);
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|key, value| {
            ["name", "namespace", "labels", "annotations"].contains(&&**key) && *value != json!({})
        });
    }
    if is_autoscaled {
        take(&mut spec, "replicas");
    }
    // A partition in the manifest would end a canary at the next apply.
    if spec["updateStrategy"]["partition"] == 0 {
        remove(&mut spec, "/updateStrategy", "partition");
    }
    if spec["scaleStrategy"] == json!({}) {
        take(&mut spec, "scaleStrategy");
    }
    each(&mut spec, "template", &mut remove_defaults);
    json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "metadata": metadata, "spec": spec})
}

/// Removes the defaults that every template has. `imagePullPolicy` stays, because the two kinds default it differently.
fn remove_defaults(template: &mut Value) {
    const OF_POD: [&str; 5] =
        ["dnsPolicy", "restartPolicy", "schedulerName", "securityContext", "terminationGracePeriodSeconds"];
    const OF_CONTAINER: [&str; 3] = ["resources", "terminationMessagePath", "terminationMessagePolicy"];
    let mut fields = vec![("/metadata".to_owned(), "creationTimestamp")];
    fields.extend(OF_POD.map(|key| ("/spec".to_owned(), key)));
    for list in ["/spec/initContainers", "/spec/containers"] {
        for at in 0..items(template, list).len() {
            fields.extend(OF_CONTAINER.map(|key| (format!("{list}/{at}"), key)));
        }
    }
    let hash = normalized(template);
    for (pointer, key) in fields {
        let mut shorter = template.clone();
        if remove(&mut shorter, &pointer, key).is_some() && normalized(&shorter) == hash {
            *template = shorter;
        }
    }
}

/// Returns a number that is equal for templates that give the same pods.
pub(super) fn normalized(template: &Value) -> u64 {
    Template::new(template).normalized_hash()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rolling(replicas: u32, surge: Value, unavailable: Value) -> Value {
        let rolling = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        json!({"replicas": replicas, "minReadySeconds": 3, "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling}})
    }

    #[test]
    fn a_strategy_survives_the_way_there_and_back() {
        let recreate = json!({"strategy": {"type": "Recreate"}});
        for (spec, losses) in [(rolling(10, "25%".into(), "25%".into()), 0), (recreate, 1)] {
            let there = to_cloneset(&spec);
            let back = to_deployment(&there.spec);
            assert_eq!((there.dropped.len(), back.dropped.len(), back.spec), (losses, 0, spec));
        }
    }

    #[test]
    fn a_cloneset_takes_down_no_more_pods_than_the_deployment_did() {
        for (replicas, expected) in [(10, json!(2)), (8, json!("25%")), (2, json!("25%")), (0, json!("25%"))]
        {
            let spec = to_cloneset(&rolling(replicas, 0.into(), "25%".into())).spec;
            assert_eq!(spec["updateStrategy"]["maxUnavailable"], expected, "{replicas}");
        }
    }

    #[test]
    fn what_a_deployment_cannot_do_is_listed() {
        let strategy = json!({"type": "InPlaceOnly", "partition": 2, "paused": false});
        assert_eq!(
            to_deployment(&json!({"updateStrategy": strategy, "scaleStrategy": {}})).dropped,
            ["spec.updateStrategy.partition", "spec.updateStrategy.type InPlaceOnly"]
        );
    }

    #[test]
    fn the_manifest_keeps_the_pull_policy_and_leaves_the_size_to_an_autoscaler() {
        let kept = json!({"name": "app", "image": "web:1", "imagePullPolicy": "IfNotPresent"});
        let mut container = kept.clone();
        container["terminationMessagePolicy"] = "File".into();
        let pod = json!({"dnsPolicy": "ClusterFirst", "terminationGracePeriodSeconds": 5, "containers": [container]});
        let stored = json!({"metadata": {"name": "web", "uid": "1"}, "spec": {"replicas": 3, "template": {"spec": pod}}});
        let manifest = for_git(&stored, true);
        assert_eq!(manifest["metadata"], json!({"name": "web"}));
        assert_eq!(
            manifest["spec"],
            json!({"template": {"spec": {"terminationGracePeriodSeconds": 5, "containers": [kept]}}})
        );
    }
}
