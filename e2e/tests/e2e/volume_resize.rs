//! Growing the volumes of native and Advanced StatefulSets.

use std::{cell::RefCell, convert::Infallible, time::Duration};

use refit_e2e::{Object, Test, api::MERGE_PATCH, harness::Manifest};
use serde_json::{Value, json};

const SETS: &str = "statefulsets.apps";
const ADVANCED: &str = "statefulsets.apps.kruise.io";
const CLAIMS: &str = "persistentvolumeclaims";
const RESIZES: &str = "volumeresizes";
const JOURNALS: &str = "/api/v1/namespaces/kruise-system/secrets";
const SIZE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";

fn set(size: &str) -> Value {
    include_str!("../../../examples/volume-resize-statefulset.yaml").replace("10Gi", size).into_json()
}

fn set_of_class(class: &str) -> Value {
    let mut set = set("10Gi");
    set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = class.into();
    set
}

fn resize(size: &str, spec: Value) -> Value {
    let mut resize = include_str!("../../../examples/volume-resize.yaml").replace("20Gi", size).into_json();
    json_patch::merge(&mut resize["spec"], &spec);
    resize
}

fn quota(hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limits"}, "spec": {"hard": hard}})
}

async fn opt_in(test: &Test) {
    let label = json!({"metadata": {"labels": {"refit.dev/volume-resize": "enabled"}}});
    test.api.patch(&format!("/api/v1/namespaces/{}", test.namespace), MERGE_PATCH, &label).await.unwrap();
}

async fn fields(test: &Test, resource: &str, pointer: &str) -> Vec<String> {
    test.list(resource, "").await.iter().map(|object| object.text(pointer).to_owned()).collect()
}

/// Waits until three pods are ready and their claims report a capacity.
async fn ready_and_bound(test: &Test) {
    test.ready_pods(3).await;
    // The scheduler does not wait for a bound claim's status, so a pod can be ready before that is written.
    let are_bound = async || fields(test, CLAIMS, "/status/phase").await.iter().all(|phase| phase == "Bound");
    test.wait_until("the claims to be bound", are_bound).await;
}

/// Of the pods and the claims, once they are ready and bound.
async fn uids(test: &Test) -> [Vec<String>; 2] {
    ready_and_bound(test).await;
    [fields(test, "pods", "/metadata/uid").await, fields(test, CLAIMS, "/metadata/uid").await]
}

async fn says(test: &Test, condition: &str, reason: &str) -> Value {
    let is_said = |it: &Value| {
        it.condition(condition)["reason"] == reason
            && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    };
    test.wait_for_object(RESIZES, "db", &format!("to say {reason}"), is_said)
        .await
        .condition(condition)
        .clone()
}

async fn has_grown(test: &Test) {
    says(test, "Ready", "Grown").await;
    assert_eq!(fields(test, CLAIMS, "/status/capacity/storage").await, ["20Gi"; 3]);
}

/// The webhook entry for a namespace's claims is registered after its first VolumeResize, and fails open. A claim
/// that it misses is grown later instead.
async fn new_claims_get_the_size(test: &Test) {
    let claim = json!({
        "metadata": {"name": "data-db-3", "labels": test.get(CLAIMS, "data-db-0").await["metadata"]["labels"]},
        "spec": set("10Gi")["spec"]["volumeClaimTemplates"][0]["spec"],
    });
    let path = format!("{}?dryRun=All", test.path(CLAIMS).await);
    let is_enlarged = async || {
        test.api.post(&path, &claim).await.unwrap().object.text("/spec/resources/requests/storage") == "20Gi"
    };
    test.wait_until("admission to enlarge new claims", is_enlarged).await;
}

/// The claim is created at that size, not grown afterwards.
async fn fourth_replica_gets_the_size(test: &Test) {
    let claim = test.wait_for_object(CLAIMS, "data-db-3", "to exist", |_| true).await;
    assert_eq!(claim.text("/spec/resources/requests/storage"), "20Gi");
    assert!(claim["metadata"]["annotations"]["refit.dev/resize-request"].is_null());
    test.ready_pods(4).await;
}

/// Makes `set` the dependent of a stand-in for an operator's resource.
async fn owned(test: &Test, mut set: Value) -> Value {
    let owner =
        test.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}})).await;
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": owner.uid(), "controller": true}]);
    set
}

/// An operator. It creates the set when that is absent, and replaces it when its own spec changes. If the
/// update is refused, it deletes the set and the pods.
async fn operate(test: &Test, spec: &RefCell<Value>) -> Infallible {
    let (path, mut written) = (format!("{}/db", test.path(SETS).await), Value::Null);
    loop {
        let wanted = spec.borrow().clone();
        if test.try_get(SETS, "db").await.is_err_and(|error| error.code == 404) {
            _ = test.try_create(&wanted).await;
        } else if wanted != written {
            match test.api.put(&path, &wanted).await {
                Ok(_) => written = wanted,
                Err(error) if error.code == 422 => {
                    _ = test.api.delete(&path, &json!({"propagationPolicy": "Foreground"})).await
                }
                Err(_) => {}
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Runs `scenario` beside an operator whose spec says 20Gi as soon as three pods with 10Gi are ready.
async fn with_an_operator(test: &Test, scenario: impl AsyncFnOnce()) {
    opt_in(test).await;
    let spec = RefCell::new(owned(test, set("10Gi")).await);
    let script = async {
        let before = uids(test).await;
        *spec.borrow_mut().pointer_mut(SIZE).unwrap() = "20Gi".into();
        has_grown(test).await;
        scenario().await;
        assert_eq!(uids(test).await, before);
        new_claims_get_the_size(test).await;
        spec.borrow_mut()["spec"]["replicas"] = 4.into();
        fourth_replica_gets_the_size(test).await;
    };
    tokio::select! { () = script => {}, never = operate(test, &spec) => match never {} }
}

#[tokio::test]
async fn a_set_with_no_owner_grows_one_claim_at_a_time_under_its_pods() {
    let test = Test::new().await;
    test.apply(set("10Gi")).await;
    let (before, claims) = (uids(&test).await, test.record(CLAIMS).await);
    assert_eq!(test.try_apply(set("20Gi")).await.unwrap_err().code, 422, "the namespace has not opted in");

    test.apply(resize("20Gi", json!({}))).await;

    has_grown(&test).await;
    claims.finish().await.replay(|_, claims| {
        let is_growing = |it: &&&Value| it["spec"]["resources"]["requests"] != it["status"]["capacity"];
        assert!(claims.values().filter(is_growing).count() <= 1);
    });
    assert_eq!(uids(&test).await, before);
    new_claims_get_the_size(&test).await;
    test.patch(SETS, "db", json!({"spec": {"replicas": 4}})).await;
    fourth_replica_gets_the_size(&test).await;
}

#[tokio::test]
async fn an_owner_that_deletes_on_a_refusal_is_never_refused() {
    let test = Test::new().await;
    let sets = test.record(SETS).await;
    with_an_operator(&test, async || {
        assert_eq!(test.get(SETS, "db").await.text(SIZE), "10Gi");
        sets.finish().await.replay(|change, _| assert!(!change.deleted && !change.object.is_terminating()));
    })
    .await;
}

#[tokio::test]
async fn an_owner_that_recreates_the_set_brings_the_template_up_to_date() {
    let test = Test::new().await;
    with_an_operator(&test, async || {
        test.patch(RESIZES, "db", json!({"spec": {"templatePolicy": "Recreate"}})).await;
        says(&test, "TemplateInSync", "InSync").await;
        assert_eq!(test.get(SETS, "db").await.text(SIZE), "20Gi");
    })
    .await;
}

#[tokio::test]
async fn a_set_that_comes_back_with_a_larger_size_grows_its_old_claims() {
    let test = Test::new().await;
    opt_in(&test).await;
    test.apply(set("10Gi")).await;
    let before = uids(&test).await;
    test.kubectl(&["delete", SETS, "db", "--cascade=orphan"]).await;

    test.apply(set("20Gi")).await;

    has_grown(&test).await;
    assert_eq!(uids(&test).await, before);
}

#[tokio::test]
async fn an_advanced_set_gets_a_warning_until_its_namespace_opts_in() {
    let test = Test::new().await;
    let advanced = |size| {
        let mut set = set(size);
        set["apiVersion"] = "apps.kruise.io/v1beta1".into();
        set
    };
    test.apply(advanced("10Gi")).await;
    let before = uids(&test).await;
    let warnings = test.try_apply(advanced("15Gi")).await.unwrap().warnings.join("\n");
    assert!(warnings.contains("grows no existing claim"), "{warnings}");

    opt_in(&test).await;
    let is_taken_up = async || {
        let templates =
            json!({"spec": {"volumeClaimTemplates": advanced("20Gi")["spec"]["volumeClaimTemplates"]}});
        let reply = test.try_patch(ADVANCED, "db?dryRun=All", templates).await.unwrap();
        reply.warnings.concat().contains("request to grow")
    };
    test.wait_until("admission to see the label", is_taken_up).await;
    test.apply(advanced("20Gi")).await;

    has_grown(&test).await;
    assert_eq!(uids(&test).await, before);
}

#[tokio::test]
async fn what_cannot_be_granted_is_named_and_changes_nothing() {
    let test = Test::new().await;
    let detach = test.try_apply(resize("20Gi", json!({"restartPolicy": "Detach"}))).await.unwrap_err();
    assert!(detach.message.contains("Detach is not supported"), "{detach}");
    test.apply(resize("5Gi", json!({}))).await;
    says(&test, "Ready", "StatefulSetNotFound").await;
    test.apply(set("10Gi")).await;
    ready_and_bound(&test).await;
    says(&test, "Ready", "ShrinkNotSupported").await;

    // Any one claim would fit.
    test.apply(quota(json!({"requests.storage": "50Gi"}))).await;
    let is_counted = |quota: &Value| quota["status"]["used"]["requests.storage"] == "30Gi";
    test.wait_for_object("resourcequotas", "limits", "to be counted", is_counted).await;
    test.apply(resize("20Gi", json!({}))).await;
    assert!(says(&test, "Ready", "QuotaExceeded").await.text("/message").contains("need 30Gi more"));
    assert_eq!(fields(&test, CLAIMS, "/spec/resources/requests/storage").await, ["10Gi"; 3]);

    test.delete("resourcequotas", "limits").await;
    has_grown(&test).await;
}

#[tokio::test]
async fn a_class_that_cannot_expand_or_must_detach_is_reported() {
    for (class, reason, last) in
        [("fixed-size", "ExpansionNotAllowed", "10Gi"), ("expand-detached", "DetachRequired", "20Gi")]
    {
        let test = Test::new().await;
        test.apply(set_of_class(class)).await;
        ready_and_bound(&test).await;
        test.apply(resize("20Gi", json!({}))).await;
        says(&test, "Ready", reason).await;
        assert_eq!(fields(&test, CLAIMS, "/spec/resources/requests/storage").await, ["10Gi", "10Gi", last]);
    }
}

#[tokio::test]
async fn a_mistyped_size_that_the_driver_refuses_can_be_lowered() {
    let test = Test::new().await;
    test.create(json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": test.namespace},
        "provisioner": "sim.refit.dev",
        "allowVolumeExpansion": true,
        "parameters": {"expansion": "backend-fails"},
    }))
    .await;
    test.apply(set_of_class(&test.namespace)).await;
    ready_and_bound(&test).await;
    test.apply(resize("20Ti", json!({}))).await;
    assert_eq!(
        says(&test, "Ready", "Infeasible").await["message"],
        "claim data-db-2: the size is out of range"
    );

    test.apply(resize("20Gi", json!({}))).await;

    let is_lowered = |claim: &Value| claim.text("/spec/resources/requests/storage") == "20Gi";
    test.wait_for_object(CLAIMS, "data-db-2", "to be lowered", is_lowered).await;
}

#[tokio::test]
async fn a_driver_that_needs_a_remount_gets_evictions_within_the_budget() {
    let test = Test::new().await;
    test.apply(set_of_class("expand-at-mount")).await;
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}});
    test.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec}))
        .await;
    let (before, pods) = (uids(&test).await, test.record_pods().await);

    test.apply(resize("20Gi", json!({"maxConcurrent": 3, "restartAfterSeconds": 2}))).await;

    let is_held = |it: &Value| it.condition("Ready").text("/message").contains("disruption budget");
    test.wait_for_object(RESIZES, "db", "to name the budget", is_held).await;
    assert_eq!(uids(&test).await, before);
    test.delete("poddisruptionbudgets", "db").await;
    // `Grown` is said as soon as the last pod is evicted, and its claim grows only when the next pod mounts it.
    let have_grown = async || fields(&test, CLAIMS, "/status/capacity/storage").await == ["20Gi"; 3];
    test.wait_until("the claims to grow", have_grown).await;
    has_grown(&test).await;
    pods.finish().await.replay(|_, pods| {
        assert!(pods.values().filter(|pod| pod.is_ready() && !pod.is_terminating()).count() >= 2);
    });
}

#[tokio::test]
async fn a_manager_killed_at_each_step_of_the_journal_loses_nothing() {
    let test = Test::exclusive().await;
    let mut manifest = set("10Gi");
    manifest["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    let old = test.apply(&manifest).await;
    let before = uids(&test).await;
    // This holds the recreation just before the deletion, since the set could not be created again.
    test.apply(quota(json!({"count/statefulsets.apps": 1}))).await;
    test.wait_for_object("resourcequotas", "limits", "to be counted", |it| it["status"]["used"].is_object())
        .await;
    let request = test.apply(resize("20Gi", json!({"maxConcurrent": 3}))).await;
    has_grown(&test).await;

    // One manager needs no Lease to run out, and slow writes let each kill land before the next step.
    let flags = ["--enable-leader-election=false", "--rest-config-qps=2", "--rest-config-burst=1"];
    test.restart_managers(&flags).await;
    let [manager, other] = &test.cluster.managers()[..] else { panic!("this needs two managers") };
    other.process.kill().await.unwrap();
    let crash = async || {
        manager.process.kill().await.unwrap();
        manager.start(&flags).await.unwrap();
    };
    crash().await;
    let journal = format!("{JOURNALS}/volume-resize-{}", request.uid());
    let has_finalizer = |it: &Value| !it.items("/metadata/finalizers").is_empty();
    let is_new = |set: &Value| set.uid() != old.uid();

    test.patch(RESIZES, "db", json!({"spec": {"templatePolicy": "Recreate"}})).await;
    test.wait_for_object(RESIZES, "db", "to get its finalizer", has_finalizer).await;
    crash().await;
    says(&test, "Ready", "RecreateRefused").await;
    test.api.get(&journal).await.expect("the journal is saved");
    test.delete("resourcequotas", "limits").await;
    crash().await;
    test.wait_until("the deletion", async || {
        test.try_get(SETS, "db").await.ok().is_none_or(|it| is_new(&it))
    })
    .await;
    crash().await;
    test.wait_for_object(SETS, "db", "to be created again", is_new).await;
    crash().await;
    test.wait_until("the journal to go", async || test.api.get(&journal).await.is_err()).await;
    crash().await;

    test.wait_for_object(RESIZES, "db", "to lose its finalizer", |it| !has_finalizer(it)).await;
    has_grown(&test).await;
    assert_eq!(uids(&test).await, before);
    let new = test.get(SETS, "db").await;
    assert_eq!(new.text(SIZE), "20Gi");
    let has_replicas = |entry: &&Value| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object();
    let managers: Vec<_> = new.items("/metadata/managedFields").iter().filter(has_replicas).collect();
    assert!(matches!(managers[..], [only] if only["manager"] == "e2e"), "{managers:?}");
}

#[tokio::test]
async fn without_the_label_a_native_set_needs_no_manager_and_nothing_grows_unasked() {
    let test = Test::exclusive().await;
    let mut manifest = set("10Gi");
    manifest["metadata"]["annotations"] = json!({"refit.dev/requested-storage": r#"{"data":"20Gi"}"#});
    let name = manifest.name().to_owned();
    let is_refused_by_kubernetes = async || {
        let edit = json!([{"op": "replace", "path": SIZE, "value": "20Gi"}]);
        test.try_patch(SETS, &name, edit).await.unwrap_err().code == 422
    };
    test.stop_managers().await;

    test.apply(&manifest).await;
    test.patch(SETS, &name, json!({"spec": {"minReadySeconds": 1}})).await;
    assert!(is_refused_by_kubernetes().await);
    let before = uids(&test).await;

    test.start_managers(&[]).await;
    test.leader().await;
    assert!(is_refused_by_kubernetes().await);
    // The answer to a request for another set shows that the controller is at work.
    test.apply(resize("20Gi", json!({"statefulSetName": "other"}))).await;
    says(&test, "Ready", "StatefulSetNotFound").await;
    assert_eq!(fields(&test, RESIZES, "/spec/statefulSetName").await, ["other"]);
    assert_eq!(fields(&test, CLAIMS, "/spec/resources/requests/storage").await, ["10Gi"; 3]);
    assert_eq!(uids(&test).await, before);
}

#[tokio::test]
async fn a_clonesets_claims_grow_with_its_template_and_outlast_a_rollout_in_the_same_edit() {
    let test = Test::new().await;
    opt_in(&test).await;
    let cloneset = |size: &str, arguments: &[&str]| {
        let mut spec = set(size)["spec"].take();
        spec["template"]["spec"]["containers"][0]["args"] = json!(arguments);
        let spec = json!({
            "replicas": 3,
            "selector": spec["selector"],
            "template": spec["template"],
            "volumeClaimTemplates": spec["volumeClaimTemplates"],
            "updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": 3},
        });
        json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "metadata": {"name": "db"}, "spec": spec})
    };
    test.apply(cloneset("10Gi", &["a"])).await;
    let before = uids(&test).await;

    let warnings = test.try_apply(cloneset("20Gi", &["a"])).await.unwrap().warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains("grow the claims of data to 20Gi")),
        "{warnings:?}"
    );
    has_grown(&test).await;
    assert_eq!(uids(&test).await, before);

    // The pause makes sure that the pods are recreated before any claim has the new size.
    test.patch(RESIZES, "db", json!({"spec": {"paused": true}})).await;
    let warnings = test.try_apply(cloneset("30Gi", &["b"])).await.unwrap().warnings;
    assert!(warnings.iter().all(|warning| !warning.contains("delete")), "{warnings:?}");
    test.patch("clonesets", "db", json!({"metadata": {"annotations": null}})).await;
    let is_rolled_out =
        |set: &Value| set.is_ready() && set["status"]["observedGeneration"] == set["metadata"]["generation"];
    test.wait_for_object("clonesets", "db", "to be rolled out", is_rolled_out).await;
    test.patch(RESIZES, "db", json!({"spec": {"paused": false}})).await;
    test.wait_until("the claims to grow", async || {
        fields(&test, CLAIMS, "/status/capacity/storage").await == ["30Gi"; 3]
    })
    .await;
    let [pods, claims] = uids(&test).await;
    assert!(claims == before[1] && pods.iter().all(|pod| !before[0].contains(pod)));
}
