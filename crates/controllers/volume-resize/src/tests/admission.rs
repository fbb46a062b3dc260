use refit_api::volumeresize::FOLLOWS_MANIFEST;
use refit_api::{Findings, Gate, Gates};
use refit_webhook::Verdict;
use serde_json::{Value, json};

use super::fixture::{World, manifest, size};
use crate::admission::{check_follows_manifest, enlarged, idle_edit, record_edit};
use crate::manifest::{LAST_APPLIED, requested, sizes};
use crate::snapshot::set::TargetSet;

fn admitted(old: &Value, new: &Value) -> Value {
    match record_edit(old, new, &Gates::default()) {
        Verdict::Mutate(set) | Verdict::MutateAndWarn(set, _) => set,
        verdict => panic!("{verdict:?}"),
    }
}

fn advanced(size: &str) -> Value {
    let mut set = manifest(size);
    set["apiVersion"] = "apps.kruise.io/v1beta1".into();
    set
}

#[test]
fn a_native_set_keeps_its_stored_size_and_nothing_else_is_put_back() {
    let mut new = manifest("20Gi");
    new["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "slow".into();
    let set = admitted(&manifest("10Gi"), &new);
    assert_eq!((sizes(&set)["data"], requested(&set)["data"]), (size("10Gi"), size("20Gi")));
    assert_eq!(set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"], "slow");
}

#[test]
fn an_advanced_set_takes_the_new_size() {
    let set = admitted(&advanced("10Gi"), &advanced("20Gi"));
    assert_eq!((sizes(&set)["data"], requested(&set)["data"]), (size("20Gi"), size("20Gi")));
}

#[test]
fn only_applying_the_stored_size_withdraws_the_request() {
    let old = admitted(&manifest("10Gi"), &manifest("20Ti"));
    let mut new = old.clone();
    new["spec"]["replicas"] = 4.into();
    assert_eq!(admitted(&old, &new), new);
    new["metadata"]["annotations"][LAST_APPLIED] = manifest("10Gi").to_string().into();
    assert!(requested(&admitted(&old, &new)).is_empty());
}

#[test]
fn the_warning_names_the_gate_only_while_that_is_off() {
    let warning = |to, is_on| {
        idle_edit(&advanced("10Gi"), &advanced(to), &Gates::default().with(Gate::VolumeResize, is_on))
    };
    assert!(warning("20Gi", false).unwrap().contains("feature gate"));
    assert!(!warning("20Gi", true).unwrap().contains("feature gate"));
    assert_eq!(warning("10240Mi", true), None);
}

#[test]
fn a_new_claim_is_enlarged_unless_it_is_larger_or_has_a_source() {
    let claim = |size| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    assert_eq!(enlarged(&claim("10Gi"), size("20Gi")), Some(claim("20Gi")));
    assert_eq!(enlarged(&claim("30Gi"), size("20Gi")), None);
    let mut restored = claim("10Gi");
    restored["spec"]["dataSource"] = json!({"kind": "VolumeSnapshot"});
    assert_eq!(enlarged(&restored, size("20Gi")), None);
}

#[test]
fn a_resize_that_follows_the_manifest_takes_no_other_size() {
    let mut world = World::new();
    world.edit_size("30Gi");
    let set = world.cluster.view::<TargetSet>("db").unwrap();
    let resize = |size: &str, follows: Option<&str>| {
        let spec = json!({"statefulSetName": "db", "claims": [{"name": "data", "size": size}]});
        json!({"metadata": {"labels": {FOLLOWS_MANIFEST: follows}}, "spec": spec})
    };
    for (size, follows, errors) in
        [("40Gi", Some("true"), 1), ("30Gi", Some("true"), 0), ("20Gi", Some("true"), 0), ("40Gi", None, 0)]
    {
        let mut findings = Findings::default();
        check_follows_manifest(&resize("20Gi", Some("true")), &resize(size, follows), &set, &mut findings);
        assert_eq!(findings.errors.len(), errors, "{size}");
    }
}
