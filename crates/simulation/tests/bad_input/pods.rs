//! The cache's decoders. Whoever may edit a pod may write anything into its annotations.

use fastrand::Rng;
use refit_api::keys;
use refit_cache::{Pod, Pvc, Revision, View};
use serde_json::{Value, json};

use crate::{fuzz, generate};

const READ_ANNOTATIONS: [&str; 8] = [
    keys::UPDATE_STATE,
    keys::UPDATE_STATE_OLD,
    keys::UPDATE_GRACE,
    keys::UPDATE_GRACE_OLD,
    keys::UPDATE_BASELINE,
    keys::RUNTIME_META,
    keys::DELETION_COST,
    keys::LAUNCH_PRIORITY,
];

/// A pod that is left out of the cache would be replaced while it still runs.
fn assert_cached(pod: &Value) {
    let view = Pod::decode(&pod.to_string()).unwrap();
    assert_eq!(pod["metadata"]["name"], view.meta.name.as_str());
    view.holds();
}

#[test]
fn no_annotation_keeps_a_pod_out_of_the_cache() {
    let pods = generate::samples("Pod");
    let annotations = pods.iter().filter_map(|pod| pod["metadata"]["annotations"].as_object());
    let real: Vec<_> = annotations.flat_map(|annotations| annotations.values()).collect();
    let pod = |rng: &mut Rng| {
        let mut pod = rng.choice(&pods).unwrap().clone();
        for key in READ_ANNOTATIONS {
            let present = &mut pod["metadata"]["annotations"][key];
            if present.is_null() {
                *present = (*rng.choice(&real).unwrap()).clone();
            }
            generate::damage(rng, present);
            if !present.is_string() {
                *present = present.to_string().into();
            }
        }
        pod
    };
    fuzz(1000, pod, assert_cached);
}

#[test]
fn no_huge_or_deeply_nested_annotation_keeps_a_pod_out_of_the_cache() {
    let mut pod = generate::samples("Pod").remove(0);
    for text in ["[".repeat(1 << 18), r#"{"revision":"#.repeat(20_000), "9".repeat(1 << 20)] {
        READ_ANNOTATIONS.iter().for_each(|key| pod["metadata"]["annotations"][key] = json!(text));
        assert_cached(&pod);
    }
}

fn decodes_or_says_why<V: View>() {
    let samples = generate::samples(V::RESOURCE.kind);
    let object = |rng: &mut Rng| {
        let mut object = rng.choice(&samples).unwrap().clone();
        generate::damage(rng, &mut object);
        object
    };
    fuzz(700, object, |object| match V::decode(&object.to_string()) {
        Ok(view) => assert!(object["metadata"]["name"].as_str().is_none_or(|name| view.meta().name == name)),
        Err(error) => assert!(error.is_data(), "{error}"),
    });
}

#[test]
fn a_damaged_object_is_decoded_or_reported() {
    decodes_or_says_why::<Pod>();
    decodes_or_says_why::<Pvc>();
    decodes_or_says_why::<Revision>();
}
