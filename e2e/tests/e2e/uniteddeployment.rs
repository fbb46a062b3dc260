//! UnitedDeployments through the real API server, scheduler and workload controllers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const UNITED: &str = "uniteddeployments.v1alpha1.apps.kruise.io";
const ZONE: &str = "topology.kubernetes.io/zone";
const SUBSET: &str = "apps.kruise.io/subset-name";
const RESERVED: &str = "apps.kruise.io/united-deployment-reserved-pod";

const CLONE_SET: &str = "cloneSetTemplate";
const ADVANCED_SET: &str = "advancedStatefulSetTemplate";
const NATIVE_SET: &str = "statefulSetTemplate";
const DEPLOYMENT: &str = "deploymentTemplate";

fn zone(name: &str) -> Value {
    let term = json!({"key": ZONE, "operator": "In", "values": [name]});
    json!({"name": name, "nodeSelectorTerm": {"matchExpressions": [term]}})
}

fn template(tag: &str) -> Value {
    let metadata = json!({"labels": {"app": "web"}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": image(tag)}]}});
    json!({"metadata": metadata, "spec": {"template": pod}})
}

/// The UnitedDeployment `web`, over the zones a and b.
fn web(kind: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "UnitedDeployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {kind: template("1")},
            "topology": {"subsets": [zone("a"), zone("b")]},
        },
    })
}

async fn edit(test: &Test, spec: Value) {
    test.patch(UNITED, "web", json!({"spec": spec})).await;
}

async fn set_image(test: &Test, kind: &str, tag: &str) {
    let path = format!("/spec/template/{kind}/spec/template/spec/containers/0/image");
    test.patch(UNITED, "web", json!([{"op": "replace", "path": path, "value": image(tag)}])).await;
}

async fn scale(test: &Test, replicas: u32) {
    test.patch(UNITED, "web/scale", json!({"spec": {"replicas": replicas}})).await;
}

/// Waits until the status of the present generation passes `check`.
async fn observed(test: &Test, description: &str, check: impl Fn(&Value) -> bool) -> Value {
    let is_current = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
    test.wait_for_object(UNITED, "web", description, |it| is_current(it) && check(it)).await
}

async fn live_pods(test: &Test) -> Vec<Value> {
    test.pods().await.into_iter().filter(|pod| !pod.is_terminating()).collect()
}

async fn rolled_out(test: &Test) -> Vec<Value> {
    observed(test, "to be ready", Value::is_ready).await;
    live_pods(test).await
}

/// Such as `a=2 b=1`.
fn tally<'a>(pods: impl IntoIterator<Item = &'a Value>) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    for pod in pods {
        *counts.entry(pod["metadata"]["labels"][SUBSET].as_str().unwrap()).or_default() += 1;
    }
    counts.iter().map(|(subset, count)| format!("{subset}={count}")).collect::<Vec<_>>().join(" ")
}

fn running(pods: &[Value], tag: &str) -> String {
    tally(pods.iter().filter(|pod| pod.text("/spec/containers/0/image") == image(tag)))
}

fn uids(pods: &[Value]) -> BTreeSet<&str> {
    pods.iter().map(Value::uid).collect()
}

/// What must work with every kind. `more` joins the template's spec. Returns the pods at the end.
async fn is_placed_scaled_patched_and_updated(test: &Test, kind: &str, more: Value) -> Vec<Value> {
    let mut united = web(kind, 3);
    let spec = &mut united["spec"]["template"][kind]["spec"];
    spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    assert_eq!(test.try_create(united).await.unwrap().warnings, [""; 0]);
    let first = rolled_out(test).await;
    assert_eq!(tally(first.iter().filter(|pod| pod["spec"]["nodeName"] == "sim-0")), "a=1");
    assert_eq!(tally(first.iter().filter(|pod| pod["spec"]["nodeName"] == "sim-1")), "b=2");

    // Neither a new size nor a new revision that leaves the pod template alone touches a pod.
    scale(test, 4).await;
    edit(test, json!({"template": {kind: {"metadata": {"annotations": {"team": "shop"}}}}})).await;
    let scaled = rolled_out(test).await;
    assert_eq!(tally(&scaled), "a=2 b=2");
    assert!(uids(&scaled).is_superset(&uids(&first)));
    let scale = test.get(UNITED, "web/scale").await;
    assert_eq!(scale["status"], json!({"replicas": 4, "selector": "app=web"}));

    let patch = json!({"spec": {"containers": [{"name": "app", "env": [{"name": "ZONE", "value": "b"}]}]}});
    test.patch(
        UNITED,
        "web",
        json!([{"op": "add", "path": "/spec/topology/subsets/1/patch", "value": patch}]),
    )
    .await;
    let patched = rolled_out(test).await;
    assert_eq!(tally(patched.iter().filter(|pod| pod.text("/spec/containers/0/env/0/value") == "b")), "b=2");
    assert_eq!(tally(patched.iter().filter(|pod| uids(&scaled).contains(pod.uid()))), "a=2");

    if kind != DEPLOYMENT {
        edit(test, json!({"updateStrategy": {"manualUpdate": {"partitions": {"a": 1, "b": 2}}}})).await;
        set_image(test, kind, "2").await;
        assert_eq!(running(&rolled_out(test).await, "2"), "a=1");
        let held = test.get(UNITED, "web").await;
        assert_eq!(held.condition("Ready")["reason"], "PartitionReached");
        assert_eq!(held.condition("UnitedDeploymentUpdated")["status"], "False");
        edit(test, json!({"updateStrategy": null})).await;
    }
    set_image(test, kind, "2").await;
    let updated = rolled_out(test).await;
    assert_eq!((running(&updated, "2"), updated.len()), ("a=2 b=2".into(), 4));
    assert_eq!(test.get(UNITED, "web").await.condition("UnitedDeploymentUpdated")["status"], "True");
    updated
}

fn stateful() -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"serviceName": "web", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]})
}

#[tokio::test]
async fn subsets_can_be_clone_sets() {
    let test = Test::new().await;
    let strategy =
        json!({"type": "RollingUpdate", "rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"}});
    let pods =
        is_placed_scaled_patched_and_updated(&test, CLONE_SET, json!({"updateStrategy": strategy})).await;
    assert!(pods.iter().all(|pod| pod.container_status("app")["restartCount"] == 1));
}

#[tokio::test]
async fn subsets_can_be_advanced_stateful_sets() {
    let test = Test::new().await;
    is_placed_scaled_patched_and_updated(&test, ADVANCED_SET, stateful()).await;
    assert_eq!(test.list("statefulsets.apps.kruise.io", "").await.len(), 2);
}

#[tokio::test]
async fn subsets_can_be_native_stateful_sets_and_recover_from_a_broken_revision() {
    let test = Test::new().await;
    is_placed_scaled_patched_and_updated(&test, NATIVE_SET, stateful()).await;
    assert_eq!(test.list("persistentvolumeclaims", "").await.len(), 4);

    set_image(&test, NATIVE_SET, "missing").await;
    observed(&test, "to name the image", |it| it.condition("Waiting")["reason"] == "ImagePull").await;
    set_image(&test, NATIVE_SET, "1").await;
    assert_eq!(running(&rolled_out(&test).await, "1"), "a=2 b=2");
}

#[tokio::test]
async fn subsets_can_be_deployments() {
    let test = Test::new().await;
    is_placed_scaled_patched_and_updated(&test, DEPLOYMENT, json!({})).await;
    let deployments = test.list("deployments", "").await;
    assert_eq!(deployments.iter().filter(|it| it["metadata"]["annotations"]["team"] == "shop").count(), 2);
}

#[tokio::test]
async fn the_example_runs_in_both_versions_and_is_taken_up_again_after_an_orphaning_delete() {
    let test = Test::with_all_versions().await;
    let apply = ["apply", "--filename", "examples/uniteddeployment.yaml"];
    test.kubectl(&apply).await;
    let pods = rolled_out(&test).await;
    assert_eq!(tally(&pods), "a=2 b=1 c=1");
    let alpha = test.get(UNITED, "web").await["status"].take();
    let beta = test.get("uniteddeployments.v1beta1.apps.kruise.io", "web").await["status"].take();
    assert_eq!(alpha["subsetReplicas"], json!({"a": 2, "b": 1, "c": 1}));
    assert_eq!(beta["updatedRevision"], alpha["updateStatus"]["updatedRevision"]);

    test.kubectl(&["delete", "ud", "web", "--cascade=orphan"]).await;
    test.kubectl(&apply).await;
    assert_eq!(uids(&rolled_out(&test).await), uids(&pods));
    test.delete(UNITED, "web").await;
    test.ready_pods(0).await;
}

#[tokio::test]
async fn any_total_set_through_scale_is_distributed() {
    let test = Test::new().await;
    let mut united = web(CLONE_SET, 2);
    (0..2).for_each(|at| united["spec"]["topology"]["subsets"][at]["replicas"] = "50%".into());
    test.create(united).await;
    scale(&test, 3).await;
    assert_eq!(tally(&rolled_out(&test).await), "a=1 b=2");
    assert_eq!(test.get(UNITED, "web").await.condition("AllocationAdjusted")["status"], "True");
    set_image(&test, CLONE_SET, "2").await;
    scale(&test, 4).await;
    assert_eq!(running(&rolled_out(&test).await, "2"), "a=2 b=2");
    assert!(test.get(UNITED, "web").await.condition("AllocationAdjusted").is_null());
}

#[tokio::test]
async fn removing_a_subset_or_changing_the_kind_never_lowers_the_ready_pods() {
    let test = Test::new().await;
    let slow = |tag: &str| {
        let mut template = template(tag);
        template["spec"]["template"]["metadata"]["labels"]["start-ms"] = "1000".into();
        template
    };
    let mut united = web(DEPLOYMENT, 4);
    united["spec"]["template"][DEPLOYMENT] = slow("1");
    test.create(united).await;
    rolled_out(&test).await;
    let recorder = test.record_pods().await;

    edit(&test, json!({"topology": {"subsets": [zone("a")]}})).await;
    rolled_out(&test).await;
    edit(&test, json!({"template": {DEPLOYMENT: null, CLONE_SET: slow("2")}})).await;
    rolled_out(&test).await;

    assert_eq!(running(&test.ready_pods(4).await, "2"), "a=4");
    assert_eq!(test.list("deployments", "").await, [] as [Value; 0]);
    recorder.finish().await.replay(|_, pods| {
        let ready = pods.values().filter(|pod| pod.is_ready() && !pod.is_terminating()).count();
        assert!(ready >= 4, "only {ready} pods were ready");
    });
}

/// Subset `full` comes first and takes two replicas, but no node has its label.
fn adaptive(settings: Value) -> Value {
    let mut united = web(DEPLOYMENT, 3);
    let full =
        json!({"name": "full", "maxReplicas": 2, "patch": {"spec": {"nodeSelector": {"no-such": "node"}}}});
    let strategy = json!({"type": "Adaptive", "adaptive": settings});
    united["spec"]["topology"] = json!({"subsets": [full, zone("b")], "scheduleStrategy": strategy});
    united
}

#[tokio::test]
async fn pods_that_find_no_node_move_to_the_next_subset() {
    let test = Test::new().await;
    test.create(adaptive(json!({"rescheduleCriticalSeconds": 1}))).await;
    assert_eq!(tally(&rolled_out(&test).await), "b=3");
    let united = test.get(UNITED, "web").await;
    assert_eq!(united.text("/status/subsetStatuses/0/conditions/0/status"), "False");
}

#[tokio::test]
async fn reserved_pods_have_stand_ins_until_they_run() {
    let test = Test::new().await;
    let settings =
        json!({"rescheduleCriticalSeconds": 1, "unschedulableDuration": 2, "reserveUnschedulablePods": true});
    test.create(adaptive(settings)).await;
    let counts =
        |it: &Value| ["replicas", "readyReplicas", "reservedPods"].map(|count| it["status"][count].clone());
    let united = observed(&test, "to have stand-ins", |it| counts(it) == [3, 3, 2]).await;
    assert_eq!(united.condition("Waiting")["reason"], "Unschedulable");
    test.wait_for("the selector to pick the serving pods", async || {
        let serving = tally(&test.list("pods", united.text("/status/labelSelector")).await);
        let reserved = tally(&test.list("pods", &format!("{RESERVED}=true")).await);
        ensure!((&*serving, &*reserved) == ("b=3", "full=2"), "{serving} serve, and {reserved} are reserved");
        Ok(())
    })
    .await;

    let path = "/spec/topology/subsets/0/patch/spec/nodeSelector";
    test.patch(UNITED, "web", json!([{"op": "replace", "path": path, "value": {ZONE: "a"}}])).await;
    assert_eq!(tally(&rolled_out(&test).await), "b=1 full=2");
}

#[tokio::test]
async fn bad_input_is_refused_at_its_field() {
    let test = Test::new().await;
    let subsets = |subsets: Value| ("/spec/topology/subsets".to_owned(), subsets);
    let patch = |patch: Value| subsets(json!([{"name": "a"}, {"name": "b", "patch": patch}]));
    let container =
        |field: &str, value: Value| patch(json!({"spec": {"containers": [{"name": "app", field: value}]}}));
    let spec = |kind: &str, field: &str, value: Value| {
        let mut spec = template("1")["spec"].take();
        spec[field] = value;
        (format!("/spec/template/{kind}/spec"), spec)
    };
    let image_of =
        |kind: &str| (format!("/spec/template/{kind}/spec/template/spec/containers/0/image"), json!(""));
    for (kind, (pointer, value), path) in [
        (CLONE_SET, subsets(json!([{"name": "a"}, {"name": "a"}])), "subsets[1].name"),
        (CLONE_SET, subsets(json!([{"name": "a", "replicas": 9}, {"name": "b"}])), "spec.topology.subsets:"),
        (CLONE_SET, subsets(json!([{"name": "a", "minReplicas": "x"}])), "subsets[0].minReplicas"),
        (
            CLONE_SET,
            patch(json!({"spec": {"containers": [{"image": "x"}]}})),
            "[1].patch.spec.containers[0].name",
        ),
        (
            CLONE_SET,
            container("ports", json!([{"containerPort": 70000}])),
            "[1].patch.spec.containers[0].ports[0]",
        ),
        (
            DEPLOYMENT,
            container("resources", json!({"limits": {"cpu": "lots"}})),
            "[1].patch.spec.containers[0].resources",
        ),
        (DEPLOYMENT, patch(json!({"spec": {"restartPolicy": "Never"}})), "[1].patch.spec.restartPolicy"),
        (
            DEPLOYMENT,
            spec(DEPLOYMENT, "strategy", json!({"type": "Fast"})),
            "deploymentTemplate.spec.strategy",
        ),
        (DEPLOYMENT, spec(DEPLOYMENT, "paused", json!("yes")), "spec.template.deploymentTemplate.spec:"),
        (
            NATIVE_SET,
            spec(NATIVE_SET, "replicas", json!(2)),
            "spec.template.statefulSetTemplate.spec.replicas",
        ),
        (
            ADVANCED_SET,
            image_of(ADVANCED_SET),
            "advancedStatefulSetTemplate.spec.template.spec.containers[0].image",
        ),
    ] {
        let mut united = web(kind, 2);
        *united.pointer_mut(&pointer).unwrap() = value;
        let refusal = test.try_create(united).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(path), "{path}: {refusal}");
    }

    let mut united = web(DEPLOYMENT, 0);
    united["spec"]["template"][DEPLOYMENT]["spec"]["stratgy"] = json!({"type": "Recreate"});
    let warnings = test.try_create(united).await.unwrap().warnings;
    assert!(warnings.concat().contains("spec.template.deploymentTemplate.spec.stratgy"), "{warnings:?}");
}

#[tokio::test]
async fn an_edit_that_the_workloads_could_not_follow_is_refused() {
    let test = Test::new().await;
    let mut united = web(CLONE_SET, 0);
    united["spec"]["template"][CLONE_SET]["spec"]["updateStrategy"] = json!({"type": "InPlaceOnly"});
    test.create(united).await;
    let args = json!({"spec": {"containers": [{"name": "app", "args": ["-v"]}]}});
    for (pointer, value, path) in [
        ("/spec/selector/matchExpressions", json!([{"key": "app", "operator": "Exists"}]), "spec.selector"),
        ("/spec/topology/subsets/0/tolerations", json!([{"key": "spot"}]), "subsets[0].tolerations"),
        ("/spec/topology/subsets/1/patch", args, "subsets[1].patch.spec.containers[0].args"),
    ] {
        let patch = json!([{"op": "add", "path": pointer, "value": value}]);
        let refusal = test.try_patch(UNITED, "web", patch).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(path), "{path}: {refusal}");
    }
    set_image(&test, CLONE_SET, "2").await;
    rolled_out(&test).await;
}

/// No stage can pass before a bad image has failed, and a good one cannot fail, however slow the machine is.
#[tokio::test]
async fn under_a_policy_a_bad_image_reaches_one_pod_and_a_good_one_goes_from_subset_to_subset() {
    let test = Test::new().await;
    let stages = json!([{"pods": 1, "approval": true}]);
    let spec = json!({"selector": {}, "stages": stages, "bakeSeconds": 0, "readySeconds": 1});
    let metadata = json!({"name": "careful"});
    test.apply(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": metadata, "spec": spec}))
        .await;
    let mut united = web(CLONE_SET, 4);
    let strategy = json!({"type": "InPlaceIfPossible", "maxUnavailable": 2});
    united["spec"]["template"][CLONE_SET]["spec"]["updateStrategy"] = strategy;
    test.create(united).await;
    let has_passed = |it: &Value| it["status"]["rollout"]["phase"] == "Passed" && it.is_ready();
    observed(&test, "to pass", has_passed).await;
    for set in test.list("clonesets", "").await {
        test.wait_for_object("clonesets", set.name(), "to pass", has_passed).await;
    }
    let (before, recorder) = (live_pods(&test).await, test.record_pods().await);

    set_image(&test, CLONE_SET, "broken").await;
    let failed = observed(&test, "to fail", |it| it["status"]["rollout"]["phase"] == "RolledBack").await;
    assert!(
        failed.condition("Stalled").text("/message").contains("subset a: NotReady"),
        "{}",
        failed["status"]
    );
    test.wait_until("all pods to be back", async || {
        let pods = live_pods(&test).await;
        running(&pods, "1") == "a=2 b=2" && pods.iter().all(Value::is_ready)
    })
    .await;
    let history = recorder.finish().await;
    let states = history.changes.iter().map(|change| &change.object);
    let reached = states.filter(|pod| pod.text("/spec/containers/0/image") == image("broken"));
    assert_eq!(reached.map(Value::name).collect::<BTreeSet<_>>().len(), 1);

    test.patch("rolloutpolicies", "careful", json!({"spec": {"readySeconds": 3600}})).await;
    set_image(&test, CLONE_SET, "2").await;
    for (stage, updated) in [(1, "a=1"), (3, "a=2 b=1")] {
        let awaits_approval = |it: &Value| {
            it["status"]["rollout"]["stage"] == stage
                && it.items("/status/waiting").iter().any(|wait| wait["reason"] == "Approval")
        };
        let united = observed(&test, "to wait for approval", awaits_approval).await;
        test.wait_until("the stage's pods", async || running(&live_pods(&test).await, "2") == updated).await;
        let request = format!("promote:{}:{stage}", united.text("/status/rollout/revision"));
        test.patch(UNITED, "web", json!({"metadata": {"annotations": {"refit.dev/request": request}}})).await;
    }
    observed(&test, "to pass", has_passed).await;
    let after = live_pods(&test).await;
    assert_eq!((&*running(&after, "2"), uids(&after)), ("a=2 b=2", uids(&before)));
}
