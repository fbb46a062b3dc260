use std::sync::Arc;

use refit_api::persistentpodstate::{AUTO_GENERATE, GENERATED_FROM, POD_ANNOTATIONS, REQUIRED_TOPOLOGY};
use refit_cache::{Meta, Resource, View, WireMeta};
use refit_runtime::{Plan, ReconcileContext, Verb};
use serde_json::{Value, json};

use super::{controlled_by, state, view};
use crate::generator::plan::{AnnotatedWorkload, Generation, is_generated};
use crate::snapshot::StateObject;

const NATIVE: Resource = Resource::built_in("apps", "StatefulSet", "statefulsets");

fn set(switch: &str, required: &str) -> Value {
    let annotations = json!({AUTO_GENERATE: switch, REQUIRED_TOPOLOGY: required});
    json!({"metadata": {"namespace": "ns", "name": "db", "uid": "set", "annotations": annotations}})
}

fn generated(owners: Value) -> Value {
    let mut state = state();
    state["metadata"]["annotations"] = json!({GENERATED_FROM: "zone;;"});
    state["metadata"]["ownerReferences"] = owners;
    state
}

fn meta(object: &Value) -> Meta {
    WireMeta::of(&object.to_string()).unwrap().view()
}

fn plan_with(cached: &Value, live: Option<&Value>, state: Option<&Value>) -> Plan {
    let states: Vec<Arc<StateObject>> = state.into_iter().map(|state| Arc::new(view(state))).collect();
    let generation = Generation {
        state: &|key| states.iter().find(|state| state.meta.key() == *key).cloned(),
        states_in: &|_| states.clone(),
        cached_target: &|_, target| Some((target.group() == "apps").then(|| meta(cached))),
        live: &|_| live.map(meta),
        reconcile: ReconcileContext::default(),
    };
    let mut plan = Plan::default();
    generation.follow(&AnnotatedWorkload { resource: NATIVE, meta: meta(cached) }, &mut plan);
    states.iter().filter(|it| is_generated(it)).for_each(|it| generation.delete_if_unwanted(it, &mut plan));
    plan
}

/// Returns the only write as JSON, the only event's reason, or null.
fn outcome(plan: Plan) -> Value {
    assert!(plan.actions.len() + plan.events.len() <= 1, "{plan:?}");
    match plan.actions.first().map(|action| &action.writes[0].verb) {
        Some(Verb::Create(json)) => json.parse().unwrap(),
        Some(Verb::Patch { patch, .. }) => patch.clone(),
        Some(other) => format!("{other:?}").into(),
        None => plan.events.first().map(|event| event.reason).into(),
    }
}

fn decided(set: &Value, state: Option<&Value>) -> Value {
    outcome(plan_with(set, Some(set), state))
}

#[test]
fn an_annotated_workload_gets_an_object_that_it_controls() {
    let created = decided(&set("true", "zone"), None);
    assert_eq!(created["metadata"]["ownerReferences"], controlled_by("set"));
    assert_eq!(view::<StateObject>(&created).spec.unwrap().required, ["zone"]);
    assert_eq!(decided(&set("true", "zone"), Some(&created)), Value::Null);
    assert_eq!(decided(&set("True", "zone"), None), Value::Null);
}

#[test]
fn edits_stay_until_an_annotation_changes_and_the_retention_policy_always_does() {
    let (mut set, edited) = (set("true", "zone"), generated(controlled_by("set")));
    assert_eq!(decided(&set, Some(&edited)), Value::Null);
    set["metadata"]["annotations"][POD_ANNOTATIONS] = "ip".into();
    let spec = json!({
        "requiredPersistentTopology": {"nodeTopologyKeys": ["zone"]},
        "preferredPersistentTopology": null,
        "persistentPodAnnotations": [{"key": "ip"}],
    });
    assert_eq!(decided(&set, Some(&edited))["spec"], spec);
}

#[test]
fn only_the_switch_deletes_the_object() {
    let state = generated(controlled_by("set"));
    assert_eq!(decided(&set("false", "zone"), Some(&state)), "Delete");
    assert_eq!(decided(&set("true", ""), Some(&state)), "InvalidAnnotation");
    assert_eq!(decided(&set("true", "no key"), Some(&state)), "InvalidAnnotation");
}

#[test]
fn a_users_own_object_is_never_touched() {
    let (mut renamed, mut owned) = (state(), state());
    renamed["metadata"]["name"] = "other".into();
    owned["metadata"]["ownerReferences"] = controlled_by("set");
    for own in [state(), renamed] {
        assert_eq!(decided(&set("true", "rack"), Some(&own)), "PersistentPodStateExists");
        assert_eq!(decided(&set("false", "rack"), Some(&own)), Value::Null);
    }
    assert_eq!(decided(&set("false", "rack"), Some(&owned)), Value::Null);
}

#[test]
fn an_orphaned_object_is_adopted_only_by_a_workload_that_really_lives() {
    let (set, orphan) = (set("true", "zone"), generated(json!([])));
    let (mut terminating, mut successor) = (set.clone(), set.clone());
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    successor["metadata"]["uid"] = "successor".into();
    for live in [None, Some(&terminating), Some(&successor)] {
        assert_eq!(outcome(plan_with(&set, live, Some(&orphan))), Value::Null);
    }
    let owners = |references| json!({"metadata": {"ownerReferences": references}});
    let itself = StateObject::RESOURCE.owner_reference(&meta(&orphan));
    let both = json!([controlled_by("successor")[0], itself]);
    let (adoption, halfway) = (owners(both.clone()), generated(both));
    assert_eq!(decided(&successor, Some(&halfway)), owners(controlled_by("successor")));
    assert_eq!(outcome(plan_with(&successor, None, Some(&halfway))), Value::Null);
    assert_eq!(decided(&successor, Some(&orphan)), adoption);
    assert_eq!(decided(&successor, Some(&generated(controlled_by("set")))), adoption);
}

#[test]
fn the_orphaned_object_of_a_migrated_workload_gets_the_new_target() {
    let mut orphan = generated(json!([]));
    orphan["spec"]["targetRef"]["apiVersion"] = "apps.kruise.io/v1beta1".into();
    assert_eq!(
        decided(&set("true", "zone"), Some(&orphan)),
        json!({"spec": {"targetRef": state()["spec"]["targetRef"]}})
    );
}
