//! A CloneSet's claims grow, and its pods are left alone.

use refit_api::Gates;
use refit_api::keys::INSTANCE_ID;
use refit_api::template::claim_templates_hash;
use refit_api::volumeresize::{ClaimState, FOLLOWS_MANIFEST, SizeEdits};
use refit_cache::{Pod, Pvc, StorageClass, View};
use refit_model::Cluster;
use refit_runtime::Verb;
use refit_webhook::Verdict;
use serde_json::{Value, json};

use super::fixture::{manifest, size};
use crate::admission::cloneset::record_edit;
use crate::plan::plan;
use crate::snapshot::set::{CloneSetObject, TargetSet};
use crate::snapshot::{ResizeObject, Snapshot};

fn cloneset(size: &str) -> Value {
    let mut set = manifest(size);
    set["apiVersion"] = "apps.kruise.io/v1alpha1".into();
    set["spec"]["template"] = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}});
    set
}

fn admitted(old: &Value, new: &Value) -> Value {
    match record_edit(old, new) {
        Verdict::Mutate(set) | Verdict::MutateAndWarn(set, _) => set,
        verdict => panic!("{verdict:?}"),
    }
}

fn hash(set: &Value) -> String {
    claim_templates_hash(set["spec"]["volumeClaimTemplates"].as_array().unwrap())
}

#[test]
fn size_edits_are_remembered_through_an_update_that_drops_the_annotations() {
    let first = cloneset("10Gi");
    let second = admitted(&first, &cloneset("20Gi"));
    let third = admitted(&second, &cloneset("30Gi"));
    assert_eq!(admitted(&third, &cloneset("30Gi")), third);
    let edits = SizeEdits::of(&third);
    assert_eq!(edits.sizes["data"], size("30Gi"));
    assert!(edits.are_all_between(&hash(&first), &hash(&third)));
}

#[test]
fn an_edit_of_more_than_the_size_is_not_taken_for_a_size_edit() {
    let (first, mut slower) = (cloneset("10Gi"), cloneset("20Gi"));
    slower["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "slow".into();
    let second = admitted(&first, &slower);
    assert!(!SizeEdits::of(&second).are_all_between(&hash(&first), &hash(&second)));
}

#[test]
fn only_its_own_claims_grow_and_a_pod_that_must_mount_anew_is_not_evicted() {
    let mut cluster = Cluster::default();
    cluster.insert::<StorageClass>(json!({"metadata": {"name": "fast"}, "allowVolumeExpansion": true}));
    cluster.insert::<CloneSetObject>(admitted(&cloneset("10Gi"), &cloneset("20Gi")));
    let set = cluster.view::<CloneSetObject>("db").unwrap();
    let ours = json!([CloneSetObject::RESOURCE.controller_reference(&set.meta)]);
    for (id, owners) in [("aaaaa", &ours), ("bbbbb", &ours), ("0", &Value::Null)] {
        let metadata = |name: String| json!({"name": name, "labels": {"app": "db", INSTANCE_ID: id}, "ownerReferences": owners});
        let mut claim = manifest("10Gi")["spec"]["volumeClaimTemplates"][0].take();
        claim["metadata"] = metadata(format!("data-db-{id}"));
        claim["status"] = json!({"phase": "Bound", "capacity": {"storage": "10Gi"}});
        cluster.insert::<Pvc>(claim);
        let volumes =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-db-{id}")}}]);
        cluster.insert::<Pod>(json!({
            "metadata": metadata(format!("db-{id}")),
            "spec": {"nodeName": "n", "containers": [{"name": "db", "image": "db:1"}], "volumes": volumes},
        }));
    }
    cluster.insert::<ResizeObject>(json!({
        "metadata": {"name": "db", "labels": {FOLLOWS_MANIFEST: "true"}},
        "spec": {"cloneSetName": "db", "claims": [{"name": "data", "size": "20Gi"}]},
    }));

    for _ in 0..5 {
        let snapshot = Snapshot {
            resize: cluster.view("db").unwrap(),
            resizes_of_set: cluster.views(),
            set: TargetSet::of_cloneset(&set).map(Into::into),
            claims: cluster.views(),
            pods: cluster.views(),
            nodes: cluster.views(),
            classes: cluster.views(),
            live: None,
            refusal: None,
            gates: Gates::default(),
            now: cluster.now,
        };
        let planned = plan(snapshot, &|| Ok(Vec::new()), &cluster.reconcile_context());
        for mut action in planned.actions {
            assert!(action.writes.iter().all(|write| write.target.resource != Pod::RESOURCE));
            action.writes.retain(|write| !matches!(write.verb, Verb::DryRun(_)));
            cluster.run(&action, usize::MAX);
        }
        for claim in cluster.views::<Pvc>().iter().filter(|it| it.is_growing() && it.expansion.is_none()) {
            let pending = json!({"type": "FileSystemResizePending", "status": "True", "lastTransitionTime": cluster.now});
            cluster.patch::<Pvc>(&claim.meta.name, json!({"status": {"conditions": [pending]}}));
        }
        cluster.wait(400);
    }

    let requests: Vec<_> =
        cluster.views::<Pvc>().iter().map(|claim| claim.spec.request.to_string()).collect();
    assert_eq!(requests, ["10Gi", "20Gi", "20Gi"]);
    let resize = cluster.view::<ResizeObject>("db").unwrap();
    assert_eq!(resize.status.total_claims, 2);
    for claim in &resize.status.claims {
        assert_eq!(claim.state, ClaimState::RestartRequired);
        assert!(claim.message.ends_with("its replacement gets the claim"), "{}", claim.message);
    }
}
