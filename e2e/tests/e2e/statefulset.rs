//! Advanced StatefulSets through the real API server, garbage collector and native controller.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::identities;

pub(crate) const SETS: &str = "statefulsets.apps.kruise.io";
pub(crate) const NATIVE_SETS: &str = "statefulsets.apps";
pub(crate) const CLAIMS: &str = "persistentvolumeclaims";
pub(crate) const OURS: &str = "apps.kruise.io/v1beta1";
pub(crate) const NATIVE: &str = "apps/v1";

/// A manifest that is valid for both kinds, with `spec` merged into it.
pub(crate) fn manifest(api_version: &str, name: &str, spec: Value) -> Value {
    let container =
        json!({"name": "app", "image": image("1"), "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let mut set = json!({
        "apiVersion": api_version,
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": 2,
            "serviceName": "peers",
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": [claim_template("1Gi", "standard")],
        },
    });
    json_patch::merge(&mut set["spec"], &spec);
    set
}

fn claim_template(size: &str, class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    json!({"metadata": {"name": "data"}, "spec": spec})
}

pub(crate) fn retention(when_deleted: &str, when_scaled: &str) -> Value {
    json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted, "whenScaled": when_scaled}})
}

pub(crate) fn image_patch(image: &str) -> Value {
    json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}])
}

async fn observed(test: &Test, name: &str, reason: &str) -> Value {
    test.wait_for_object(SETS, name, reason, |set| {
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && set.condition("Ready")["reason"] == reason
    })
    .await
}

async fn rolled_out(test: &Test, name: &str) -> Vec<Value> {
    observed(test, name, "RolloutComplete").await;
    test.list("pods", &format!("app={name}")).await
}

async fn scale(test: &Test, replicas: u32) {
    test.patch(SETS, "web/scale", json!({"spec": {"replicas": replicas}})).await;
}

fn texts<'a>(objects: &'a [Value], pointer: &str) -> Vec<&'a str> {
    objects.iter().map(|object| object.text(pointer)).collect()
}

#[tokio::test]
async fn the_example_rolls_a_quarter_at_a_time_and_keeps_its_volumes() {
    let test = Test::new().await;
    test.apply(include_str!("../../../examples/statefulset.yaml")).await;
    rolled_out(&test, "store").await;
    let (claims, recorder) = (test.list(CLAIMS, "").await, test.record_pods().await);

    test.patch(SETS, "store", image_patch("redis:7.4")).await;

    let pods = rolled_out(&test, "store").await;
    assert_eq!(texts(&pods, "/spec/containers/0/image"), ["redis:7.4"; 8]);
    assert_eq!(
        texts(&pods, "/spec/volumes/0/persistentVolumeClaim/claimName"),
        texts(&claims, "/metadata/name")
    );
    assert_eq!(texts(&test.list(CLAIMS, "").await, "/metadata/uid"), texts(&claims, "/metadata/uid"));
    let mut fewest = 8;
    recorder.finish().await.replay(|_, pods| {
        fewest = fewest.min(pods.values().filter(|pod| pod.is_ready() && !pod.is_terminating()).count());
    });
    assert_eq!(fewest, 6);
    assert_eq!(
        test.get(SETS, "store/scale").await["status"],
        json!({"replicas": 8, "selector": "app=store"})
    );
}

#[tokio::test]
async fn the_in_place_example_keeps_its_pods_and_recovers_from_a_bad_image() {
    let test = Test::new().await;
    test.apply(include_str!("../../../examples/statefulset-in-place.yaml")).await;
    let before = rolled_out(&test, "queue").await;
    assert_eq!(texts(&before, "/metadata/name"), ["queue-0", "queue-2", "queue-3"]);

    test.patch(SETS, "queue", image_patch("nats:missing")).await;
    assert!(
        observed(&test, "queue", "ImagePull").await.condition("Waiting").text("/message").contains("queue-3")
    );
    // A write through the older version must not lose the reserved ordinal.
    test.patch("statefulsets.v1alpha1.apps.kruise.io", "queue", image_patch("nats:2.11")).await;
    observed(&test, "queue", "PartitionReached").await;

    let after = test.pods().await;
    assert_eq!(identities(&after), identities(&before));
    assert_eq!(texts(&after, "/spec/containers/0/image"), ["nats:2.10", "nats:2.11", "nats:2.11"]);
}

#[tokio::test]
async fn a_native_set_is_left_alone_until_it_is_orphaned_and_then_adopted_without_a_restart() {
    let test = Test::new().await;
    let mut spec = retention("Delete", "Delete");
    spec["minReadySeconds"] = json!(1);
    spec["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": 2}});
    test.apply(manifest(NATIVE, "web", spec.clone())).await;
    let before = test.ready_pods(2).await;
    let claims = test.list(CLAIMS, "").await;

    let warnings = test.try_apply(manifest(OURS, "web", spec.clone())).await.unwrap().warnings;
    let command = format!("kubectl -n {} delete statefulsets.apps web --cascade=orphan", test.namespace);
    assert!(warnings.iter().any(|warning| warning.ends_with(&command)), "{warnings:?}");
    assert!(
        observed(&test, "web", "NativeOwner").await.condition("Ready").text("/message").contains(&command)
    );
    assert_eq!(texts(&test.pods().await, "/metadata/ownerReferences/0/apiVersion"), [NATIVE; 2]);

    test.kubectl(&["delete", NATIVE_SETS, "web", "--cascade=orphan"]).await;
    assert_eq!(identities(&rolled_out(&test, "web").await), identities(&before));

    // The other order: the pods are orphans before the set exists.
    test.kubectl(&["delete", SETS, "web", "--cascade=orphan"]).await;
    assert_eq!(test.try_apply(manifest(OURS, "web", spec.clone())).await.unwrap().warnings, [""; 0]);
    test.apply(manifest(OURS, "web", spec)).await;
    let after = rolled_out(&test, "web").await;
    assert_eq!(identities(&after), identities(&before));
    assert_eq!(texts(&after, "/metadata/ownerReferences/0/apiVersion"), [OURS; 2]);
    assert_eq!(test.list("controllerrevisions", "").await.len(), 1);
    let kept = test.list(CLAIMS, "").await;
    assert_eq!(texts(&kept, "/metadata/uid"), texts(&claims, "/metadata/uid"));
    assert_eq!(texts(&kept, "/metadata/ownerReferences/0/apiVersion"), [OURS; 2]);
}

#[tokio::test]
async fn a_cancelled_scale_down_keeps_the_claim_and_a_finished_one_deletes_it() {
    let test = Test::new().await;
    let mut spec = retention("Retain", "Delete");
    spec["template"] = json!({"metadata": {"finalizers": ["example.com/drain"]}});
    test.apply(manifest(OURS, "web", spec)).await;
    rolled_out(&test, "web").await;
    let claim = test.get(CLAIMS, "data-web-1").await;
    let let_go = async |pod| test.patch("pods", pod, json!({"metadata": {"finalizers": null}})).await;
    let owned_by = async |owners: &[&str]| {
        let is_so = |claim: &Value| texts(claim.items("/metadata/ownerReferences"), "/name") == owners;
        test.wait_for_object(CLAIMS, "data-web-1", "to change hands", is_so).await
    };

    scale(&test, 1).await;
    owned_by(&["web-1"]).await;
    scale(&test, 2).await;
    owned_by(&[]).await;
    let_go("web-1").await;
    rolled_out(&test, "web").await;
    assert_eq!(owned_by(&[]).await.uid(), claim.uid());

    let_go("web-0").await;
    let_go("web-1").await;
    scale(&test, 1).await;
    test.wait_until_gone(CLAIMS, "data-web-1").await;
    assert!(!test.get(CLAIMS, "data-web-0").await.is_terminating());
}

#[tokio::test]
async fn a_set_that_is_deleted_right_after_a_change_to_retain_keeps_its_claims() {
    let test = Test::new().await;
    let mut spec = retention("Delete", "Retain");
    json_patch::merge(&mut spec, &json!({"replicas": 6, "podManagementPolicy": "Parallel"}));
    test.apply(manifest(OURS, "web", spec)).await;
    rolled_out(&test, "web").await;

    test.patch(SETS, "web", json!({"spec": retention("Retain", "Retain")})).await;
    test.wait_for("the deletion to be admitted", async || Ok(test.try_delete(SETS, "web").await?)).await;

    test.ready_pods(0).await;
    let claims = test.list(CLAIMS, "").await;
    assert_eq!(claims.len(), 6);
    assert!(
        claims
            .iter()
            .all(|claim| !claim.is_terminating() && claim.items("/metadata/ownerReferences").is_empty())
    );
}

#[tokio::test]
async fn a_claim_outlives_a_set_that_went_during_its_adoption_and_goes_with_the_next() {
    let test = Test::new().await;
    let first = test.apply(manifest(OURS, "web", retention("Retain", "Retain"))).await;
    rolled_out(&test, "web").await;
    test.wait_for("the deletion to be admitted", async || Ok(test.try_delete(SETS, "web").await?)).await;
    test.ready_pods(0).await;
    let owned_by = async |owners: &[&str]| {
        let is_so = |claim: &Value| texts(claim.items("/metadata/ownerReferences"), "/name") == owners;
        test.wait_for_object(CLAIMS, "data-web-0", "to change hands", is_so).await
    };

    let claim = test.get(CLAIMS, "data-web-0").await;
    let late_first_step = json!([
        {"apiVersion": OURS, "kind": "StatefulSet", "name": "web", "uid": first.uid()},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": "data-web-0", "uid": claim.uid()},
    ]);
    test.patch(CLAIMS, "data-web-0", json!({"metadata": {"ownerReferences": late_first_step}})).await;
    assert!(!owned_by(&["data-web-0"]).await.is_terminating());

    test.apply(manifest(OURS, "web", retention("Delete", "Retain"))).await;
    assert_eq!(owned_by(&["web"]).await.uid(), claim.uid());
    test.wait_for("the deletion to be admitted", async || Ok(test.try_delete(SETS, "web").await?)).await;
    test.wait_until_gone(CLAIMS, "data-web-0").await;
}

#[tokio::test]
async fn bad_input_is_refused_with_its_path() {
    let test = Test::new().await;
    for (spec, path) in [
        (json!({"reserveOrdinals": ["5-3"]}), "spec.reserveOrdinals[0]"),
        (json!({"ordinals": {"start": 3}}), "spec.ordinals.start"),
        (json!({"volumeClaimTemplates": []}), "spec.template.spec.containers[0].volumeMounts[0].name"),
    ] {
        let error = test.try_apply(manifest(OURS, "web", spec)).await.unwrap_err();
        assert!(error.code == 422 && error.message.contains(path), "{error}");
    }
}

#[tokio::test]
async fn claims_grow_with_their_template_unless_their_class_forbids_it() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=StatefulSetAutoResizePVCGate=true"]).await;
    let sized = |name: &str, size, class| {
        let strategy = json!({"type": "OnPodRollingUpdate"});
        manifest(
            OURS,
            name,
            json!({"volumeClaimUpdateStrategy": strategy, "volumeClaimTemplates": [claim_template(size, class)]}),
        )
    };
    let sets = [("online", "standard"), ("mounted", "expand-at-mount"), ("fixed", "fixed-size")];
    for (name, class) in sets {
        test.apply(sized(name, "1Gi", class)).await;
    }
    test.ready_pods(6).await;
    // A pod can be ready before its claim's status is written, and admission looks only at bound claims.
    let are_bound = async || texts(&test.list(CLAIMS, "").await, "/status/phase") == ["Bound"; 6];
    test.wait_until("the claims to be bound", are_bound).await;
    let before = rolled_out(&test, "online").await;

    let error = test.try_apply(sized("fixed", "2Gi", "fixed-size")).await.unwrap_err();
    assert!(error.code == 422 && error.message.contains("data-fixed-0"), "{error}");
    test.apply(sized("online", "2Gi", "standard")).await;
    let mut with_new_pods = sized("mounted", "2Gi", "expand-at-mount");
    with_new_pods["spec"]["template"]["spec"]["containers"][0]["image"] = image("2").into();
    test.apply(with_new_pods).await;

    for name in ["online", "mounted"] {
        let set = observed(&test, name, "RolloutComplete").await;
        assert_eq!(set["status"]["volumeClaims"][0]["compatibleReadyReplicas"], 2);
        assert_eq!(
            texts(&test.list(CLAIMS, &format!("app={name}")).await, "/status/capacity/storage"),
            ["2Gi"; 2]
        );
    }
    assert_eq!(identities(&rolled_out(&test, "online").await), identities(&before));
}
