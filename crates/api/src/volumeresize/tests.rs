use serde_json::Value;

use super::VolumeResize;
use crate::testing::{refused, with_spec, yaml};
use crate::{Gates, Kind};

fn resize(spec: &str) -> Value {
    with_spec(&yaml("spec: {statefulSetName: db, claims: [{name: data, size: 20Gi}]}"), spec)
}

#[test]
fn by_default_one_claim_grows_at_a_time_and_the_set_is_kept() {
    let resize = VolumeResize::resolve(&resize("")).unwrap();
    assert_eq!(resize.sizes["data"], "20480Mi".parse().unwrap());
    assert_eq!((resize.max_concurrent, resize.restart_after_seconds), (1, 300));
    assert!(resize.may_restart && !resize.updates_template && !resize.paused);
}

#[test]
fn each_fault_is_refused_at_its_field() {
    for (spec, path) in [
        ("claims: [{name: data, size: 1000}]", ""),
        ("statefulSetName: a/b", "spec.statefulSetName"),
        ("claims: []", "spec.claims"),
        ("claims: [{name: data, size: 20GB}]", "spec.claims[0].size"),
        ("claims: [{name: data, size: -1Gi}]", "spec.claims[0].size"),
        ("claims: [{name: '', size: 1Gi}]", "spec.claims[0].name"),
        ("claims: [{name: a, size: 1Gi}, {name: a, size: 2Gi}]", "spec.claims[1].name"),
        ("maxConcurrent: 0", "spec.maxConcurrent"),
        ("restartAfterSeconds: -1", "spec.restartAfterSeconds"),
        ("restartPolicy: Always", "spec.restartPolicy"),
        ("templatePolicy: Patch", "spec.templatePolicy"),
    ] {
        assert_eq!(refused::<VolumeResize>(&resize(spec), None), path, "{spec}");
    }
}

#[test]
fn the_set_cannot_be_exchanged() {
    let renamed = resize("statefulSetName: other");
    assert_eq!(refused::<VolumeResize>(&renamed, Some(&resize(""))), "spec.statefulSetName");
}

#[test]
fn detach_is_refused_with_what_to_do_instead() {
    let findings = VolumeResize::validate(&resize("restartPolicy: Detach"), None, &Gates::default());
    assert!(findings.errors[0].message.starts_with("Detach is not supported: use IfRequired"));
}

#[test]
fn a_resize_of_a_cloneset_follows_its_manifest_and_restarts_no_pod() {
    let by_hand = resize("statefulSetName: null, cloneSetName: web");
    assert_eq!(refused::<VolumeResize>(&by_hand, None), "spec.cloneSetName");
    let mut following = by_hand;
    following["metadata"]["labels"][super::FOLLOWS_MANIFEST] = "true".into();
    assert!(!VolumeResize::resolve(&following).unwrap().may_restart);
    for (spec, path) in [
        ("statefulSetName: db", "spec.cloneSetName"),
        ("restartPolicy: IfRequired", "spec.restartPolicy"),
        ("templatePolicy: Recreate", "spec.templatePolicy"),
    ] {
        assert_eq!(refused::<VolumeResize>(&with_spec(&following, spec), None), path, "{spec}");
    }
}
