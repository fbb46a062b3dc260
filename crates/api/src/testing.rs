//! What the tests of all kinds share.

use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::conversion::{ALPHA, BETA};
use crate::{Findings, Gates, Kind};

pub(crate) fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// `base` with a merge patch, written in YAML, applied.
pub(crate) fn patched(base: &Value, patch: &str) -> Value {
    let mut object = base.clone();
    json_patch::merge(&mut object, &yaml(patch));
    object
}

/// The smallest valid workload, with `spec` merged into its spec.
pub(crate) fn workload(version: &str, spec: &str) -> Value {
    let base = json!({
        "apiVersion": format!("apps.kruise.io/{version}"),
        "metadata": {"name": "web"},
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": "web:1"}]}},
        },
    });
    with_spec(&base, spec)
}

pub(crate) fn with_spec(object: &Value, spec: &str) -> Value {
    patched(object, &format!("spec: {{{spec}}}"))
}

pub(crate) fn defaulted<K: Kind>(mut object: Value, old: Option<&Value>) -> Value {
    K::apply_defaults(&mut object, old, &Gates::default());
    object
}

/// Defaults and validation, as admission runs them.
pub(crate) fn admit<K: Kind>(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
    let mut object = object.clone();
    K::apply_defaults(&mut object, old, gates);
    K::validate(&object, old, gates)
}

/// The paths for which admission refuses a write, separated by spaces.
pub(crate) fn refused<K: Kind>(object: &Value, old: Option<&Value>) -> String {
    paths(&admit::<K>(object, old, &Gates::default()))
}

pub(crate) fn paths(findings: &Findings) -> String {
    findings.errors.iter().map(|error| error.path.as_str()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn converted<K: Kind>(object: &Value, version: &str) -> Value {
    K::convert(object.clone(), version).unwrap()
}

pub(crate) fn round_trip<K: Kind>(object: &Value) -> Value {
    let own = object["apiVersion"].as_str().unwrap();
    converted::<K>(&converted::<K>(object, if own.ends_with(BETA) { ALPHA } else { BETA }), own)
}

/// The objects of one kind that OpenKruise 1.6 left in a cluster.
pub(crate) fn left_by_openkruise(file: &str, kind: &str) -> Vec<Value> {
    let path = format!("{}/testdata/{file}.json", env!("CARGO_MANIFEST_DIR"));
    let list: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    list["items"].as_array().unwrap().iter().filter(|item| item["kind"] == kind).cloned().collect()
}

/// Objects described by `shape`, in which a list gives the values to choose from and any key may be absent.
fn variations(shape: Value) -> BoxedStrategy<Value> {
    match shape {
        Value::Object(fields) => {
            let field =
                |(key, shape): (String, Value)| (Just(key), prop::option::weighted(0.75, variations(shape)));
            let present = |(key, value): (String, Option<Value>)| Some((key, value?));
            let fields: Vec<_> = fields.into_iter().map(field).collect();
            fields
                .prop_map(move |fields| fields.into_iter().filter_map(present).collect::<Map<_, _>>().into())
                .boxed()
        }
        Value::Array(choices) => prop::sample::select(choices).boxed(),
        only => Just(only).boxed(),
    }
}

/// Workloads that vary as `shape`, written in YAML, describes.
pub(crate) fn workloads(version: &'static str, shape: &str) -> impl Strategy<Value = Value> + use<> {
    variations(yaml(shape)).prop_map(move |variation| {
        let mut object = workload(version, "");
        json_patch::merge(&mut object, &variation);
        // The API server never sends these empty.
        object["metadata"].as_object_mut().unwrap().retain(|_, field| *field != json!({}));
        object
    })
}

/// Makes a property test try the same cases on every run.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
