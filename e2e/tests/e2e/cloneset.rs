//! CloneSets through the real API server: scaling, claims, hooks, failures and takeover.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

/// A CloneSet `web` of one container, updated in place one pod at a time.
pub(crate) fn web(replicas: u32) -> Value {
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1",
        "kind": "CloneSet",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "app", "image": image("1"), "imagePullPolicy": "IfNotPresent"}]},
            },
            "updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": 1},
        },
    })
}

pub(crate) async fn set_container(test: &Test, set: &str, field: &str, value: Value) {
    let path = format!("/spec/template/spec/containers/0/{field}");
    test.patch("clonesets", set, json!([{"op": "add", "path": path, "value": value}])).await;
}

/// Waits until the status of the present generation passes `check`.
pub(crate) async fn observed(
    test: &Test,
    set: &str,
    description: &str,
    check: impl Fn(&Value) -> bool,
) -> Value {
    let is_current = |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"];
    test.wait_for_object("clonesets", set, description, |set| is_current(set) && check(set)).await
}

/// Waits until the set is ready, and returns its pods.
pub(crate) async fn rolled_out(test: &Test, set: &str) -> Vec<Value> {
    observed(test, set, "to be ready", Value::is_ready).await;
    test.list("pods", &format!("app={set}")).await.into_iter().filter(|pod| !pod.is_terminating()).collect()
}

pub(crate) async fn waiting_for(test: &Test, reason: &str) -> String {
    let set = observed(test, "web", reason, |set| set.condition("Waiting")["reason"] == reason).await;
    set.condition("Waiting").text("/message").to_owned()
}

/// Each pod's name, UID, IP and node.
pub(crate) fn identities(pods: &[Value]) -> Vec<[&str; 4]> {
    pods.iter()
        .map(|pod| [pod.name(), pod.uid(), pod.text("/status/podIP"), pod.text("/spec/nodeName")])
        .collect()
}

async fn event(test: &Test, set: &Value, reason: &str) -> String {
    test.wait_for(&format!("a {reason} event"), async || {
        let events = test.events(set).await;
        Ok(events
            .iter()
            .find(|event| event["reason"] == reason)
            .context("there is none")?
            .text("/message")
            .to_owned())
    })
    .await
}

fn images(pods: &[Value]) -> Vec<&str> {
    let mut images: Vec<_> = pods.iter().map(|pod| pod.text("/spec/containers/0/image")).collect();
    images.sort();
    images
}

#[tokio::test]
async fn the_example_is_updated_in_place_and_kubectl_can_wait_for_it() {
    let test = Test::new().await;
    let set = test.apply(include_str!("../../../examples/cloneset.yaml")).await;
    let before = rolled_out(&test, "web").await;

    set_container(&test, "web", "image", json!("nginx:1.27")).await;
    test.kubectl(&["wait", "--for", "condition=Ready", "--timeout", "120s", "cloneset/web"]).await;

    let after = test.pods().await;
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| pod.is_ready() && pod.container_status("nginx").text("/image").ends_with("nginx:1.27")));
    assert!(event(&test, &set, "SuccessfulUpdatePodInPlace").await.contains("web-"));
    let labels = [("namespace", &*test.namespace), ("name", "web"), ("state", "updated")];
    assert_eq!(test.metrics().await.value("refit_workload_pods", &labels), Some(5.0));
    test.delete("clonesets", "web").await;
    test.wait_until("its series to go", async || {
        test.metrics().await.value("refit_workload_pods", &labels).is_none()
    })
    .await;
}

#[tokio::test]
async fn the_canary_example_stops_at_its_partition_and_reuses_claims() {
    let test = Test::new().await;
    test.apply(include_str!("../../../examples/cloneset-canary.yaml")).await;
    rolled_out(&test, "cache").await;
    set_container(&test, "cache", "image", json!("redis:7.4")).await;
    let pods = rolled_out(&test, "cache").await;
    assert_eq!(images(&pods), ["redis:7.2", "redis:7.2", "redis:7.2", "redis:7.4"]);

    let (evicted, claim) = (&pods[0], format!("data-{}", pods[0].name()));
    let before = test.get("persistentvolumeclaims", &claim).await;
    test.delete("pods", evicted.name()).await;
    test.wait_for_object("pods", evicted.name(), "to return", |pod| {
        pod.uid() != evicted.uid() && pod.is_ready()
    })
    .await;
    assert_eq!(test.get("persistentvolumeclaims", &claim).await.uid(), before.uid());

    let scale_down = json!({"spec": {"replicas": 3, "scaleStrategy": {"podsToDelete": [evicted.name()]}}});
    test.patch("clonesets", "cache", scale_down).await;
    test.wait_until_gone("persistentvolumeclaims", &claim).await;
    observed(&test, "cache", "to forget the name", |set| {
        set.items("/spec/scaleStrategy/podsToDelete").is_empty()
    })
    .await;
    assert_eq!(rolled_out(&test, "cache").await.len(), 3);
}

#[tokio::test]
async fn an_autoscaler_can_scale_it_and_an_absurd_size_harms_nothing() {
    let test = Test::new().await;
    let set = test.apply(web(1)).await;
    test.kubectl(&["scale", "cloneset/web", "--replicas", "3"]).await;
    let pods = rolled_out(&test, "web").await;
    assert_eq!(
        test.get("clonesets", "web/scale").await["status"],
        json!({"replicas": 3, "selector": "app=web"})
    );

    // `/scale` passes no webhook, so this is stored.
    test.kubectl(&["scale", "cloneset/web", "--replicas", "2000000000"]).await;
    assert!(event(&test, &set, "InvalidSpec").await.contains("spec.replicas"));
    waiting_for(&test, "InvalidSpec").await;
    test.apply(include_str!("../../../examples/cloneset-canary.yaml")).await;
    rolled_out(&test, "cache").await;

    test.kubectl(&["scale", "cloneset/web", "--replicas", "3"]).await;
    assert_eq!(identities(&rolled_out(&test, "web").await), identities(&pods));
}

#[tokio::test]
async fn a_change_that_needs_new_pods_surges_and_names_its_field() {
    let test = Test::new().await;
    let mut set = web(4);
    set["spec"]["updateStrategy"] = json!({"type": "InPlaceIfPossible", "maxUnavailable": 0, "maxSurge": 1});
    let set = test.apply(set).await;
    let before = rolled_out(&test, "web").await;
    let recorder = test.record_pods().await;

    set_container(&test, "web", "args", json!(["--verbose"])).await;

    let after = rolled_out(&test, "web").await;
    assert!(after.iter().all(|pod| before.iter().all(|old| old.uid() != pod.uid())));
    assert!(
        event(&test, &set, "SuccessfulUpdatePodReCreate")
            .await
            .contains("spec.template.spec.containers[0].args")
    );
    recorder.finish().await.replay(|_, pods| {
        let active: Vec<_> = pods.values().filter(|pod| !pod.is_terminating()).collect();
        assert!(active.len() <= 5 && active.iter().filter(|pod| pod.is_ready()).count() >= 4);
    });
}

const ALPHA_SETS: &str = "clonesets.v1alpha1.apps.kruise.io";

fn claim_templates(size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    json!([{"metadata": {"name": "data"}, "spec": spec}])
}

/// Edits the spec of `web`, and returns the warnings.
async fn edit(test: &Test, path: &str, value: Value) -> String {
    let patch = json!([{"op": "add", "path": format!("/spec/{path}"), "value": value}]);
    test.try_patch(ALPHA_SETS, "web", patch).await.unwrap().warnings.join("\n")
}

/// The UIDs of the claims that are not being deleted.
async fn claim_uids(test: &Test) -> BTreeSet<String> {
    let claims = test.list("persistentvolumeclaims", "").await;
    claims.iter().filter(|claim| !claim.is_terminating()).map(|claim| claim.uid().to_owned()).collect()
}

#[tokio::test]
async fn a_fallback_to_recreation_keeps_every_volume_and_surge_pods_go() {
    const ARGS: &str = "template/spec/containers/0/args";
    let test = Test::new().await;
    let mut set = web(3);
    set["spec"]["volumeClaimTemplates"] = claim_templates("1Gi");
    set["spec"]["template"]["metadata"]["labels"]["stop-ms"] = json!("300");
    test.apply(set).await;
    let (first, claims) = (rolled_out(&test, "web").await, claim_uids(&test).await);

    assert_eq!(edit(&test, ARGS, json!(["--verbose"])).await, "");
    let recreated = rolled_out(&test, "web").await;
    assert!(
        recreated.iter().zip(&first).all(|(new, old)| new.name() == old.name() && new.uid() != old.uid())
    );
    assert_eq!(claim_uids(&test).await, claims);

    edit(&test, "updateStrategy", json!({"type": "InPlaceIfPossible", "maxUnavailable": 0, "maxSurge": 1}))
        .await;
    let recorder = test.record_pods().await;
    assert_eq!(edit(&test, "template/spec/containers/0/image", json!(image("2"))).await, "");
    assert_eq!(identities(&rolled_out(&test, "web").await), identities(&recreated));
    assert_eq!(edit(&test, ARGS, json!(["--quiet"])).await, "");
    let last = rolled_out(&test, "web").await;
    assert!(last.iter().zip(&first).all(|(new, old)| new.name() == old.name()));
    assert!(last.iter().all(|pod| pod["spec"]["containers"][0]["args"] == json!(["--quiet"])));
    test.wait_until("the surge pods' claims to go", async || claim_uids(&test).await == claims).await;
    recorder.finish().await.replay(|_, pods| {
        let active: Vec<_> = pods.values().filter(|pod| !pod.is_terminating()).collect();
        assert!(active.len() <= 4 && active.iter().filter(|pod| pod.is_ready()).count() >= 3);
    });
}

#[tokio::test]
async fn admission_warns_of_claims_that_an_earlier_edit_has_outdated() {
    let test = Test::new().await;
    let mut set = web(1);
    set["spec"]["volumeClaimTemplates"] = claim_templates("1Gi");
    test.apply(set).await;
    rolled_out(&test, "web").await;
    let before = claim_uids(&test).await;

    let warning = edit(&test, "volumeClaimTemplates", claim_templates("2Gi")).await;
    assert!(warning.contains("existing claims keep their size") && !warning.contains("Gate"), "{warning}");
    rolled_out(&test, "web").await;
    let warning = edit(&test, "template/spec/containers/0/args", json!(["--verbose"])).await;
    assert!(warning.contains("deletes the claims"), "{warning}");

    rolled_out(&test, "web").await;
    assert!(claim_uids(&test).await.is_disjoint(&before));
}

#[tokio::test]
async fn restoring_the_template_repairs_a_canary_despite_the_partition() {
    let test = Test::new().await;
    let mut set = web(4);
    set["spec"]["updateStrategy"]["partition"] = json!(3);
    test.apply(set).await;
    let before = rolled_out(&test, "web").await;
    set_container(&test, "web", "image", json!(image("broken"))).await;
    observed(&test, "web", "to have a broken canary", |set| {
        (set.int("/status/updatedReplicas"), set.int("/status/readyReplicas")) == (1, 3)
    })
    .await;

    set_container(&test, "web", "image", json!(image("1"))).await;

    let after = rolled_out(&test, "web").await;
    assert_eq!((images(&after), identities(&after)), (images(&before), identities(&before)));
    assert!(after.iter().all(Value::is_ready));
}

#[tokio::test]
async fn a_quota_is_named_until_it_is_raised_and_makes_no_claims_come_and_go() {
    let test = Test::new().await;
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": {"hard": {"pods": "2"}}});
    test.apply(quota).await;
    test.wait_for_object("resourcequotas", "pods", "to be in force", |quota| {
        quota["status"]["used"].is_object()
    })
    .await;
    let claims = test.record("persistentvolumeclaims").await;
    let mut set = web(4);
    set["spec"]["volumeClaimTemplates"] = claim_templates("1Gi");
    set["spec"]["scaleStrategy"] = json!({"disablePVCReuse": true});
    set["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "TOKEN", "value": "hunter2"}]);
    let set = test.apply(set).await;

    assert!(waiting_for(&test, "WriteRefused").await.contains("exceeded quota"));
    let warning = event(&test, &set, "FailedCreate").await;
    assert!(warning.contains("exceeded quota") && !warning.contains("hunter2"), "{warning}");
    test.patch("resourcequotas", "pods", json!({"spec": {"hard": {"pods": "4"}}})).await;

    rolled_out(&test, "web").await;
    observed(&test, "web", "to drop the failure", |set| set.condition("FailedScale").is_null()).await;
    let history = claims.finish().await;
    assert_eq!(history.changes.iter().map(|change| change.object.uid()).collect::<BTreeSet<_>>().len(), 4);
}

#[tokio::test]
async fn hooks_hold_a_pod_out_of_service_until_their_finalizer_goes() {
    let test = Test::new().await;
    let hook = json!({"finalizersHandler": ["example.com/balancer"], "markPodNotReady": true});
    let finalizers =
        |finalizers: Value| json!([{"op": "add", "path": "/metadata/finalizers", "value": finalizers}]);
    let mut set = web(1);
    set["spec"]["lifecycle"] = json!({"inPlaceUpdate": hook, "preDelete": hook});
    set["spec"]["template"]["metadata"]["finalizers"] = hook["finalizersHandler"].clone();
    test.apply(set).await;
    let pod = rolled_out(&test, "web").await.remove(0);
    let reaches = async |state: &str, is_ready: bool| {
        let is_there = |pod: &Value| pod["metadata"]["labels"]["lifecycle.apps.kruise.io/state"] == state;
        test.wait_for_object("pods", pod.name(), state, |pod| is_there(pod) && pod.is_ready() == is_ready)
            .await
    };

    set_container(&test, "web", "image", json!(image("2"))).await;
    assert!(waiting_for(&test, "InPlaceUpdateHook").await.contains(pod.name()));
    assert_eq!(images(&[reaches("PreparingUpdate", false).await]), [image("1")]);
    test.patch("pods", pod.name(), finalizers(json!([]))).await;
    assert_eq!(images(&[reaches("Updated", true).await]), [image("2")]);
    test.patch("pods", pod.name(), finalizers(hook["finalizersHandler"].clone())).await;
    reaches("Normal", true).await;

    test.patch("clonesets", "web", json!({"spec": {"replicas": 0}})).await;
    assert!(!reaches("PreparingDelete", false).await.is_terminating());
    test.patch("pods", pod.name(), finalizers(json!([]))).await;
    test.wait_until_gone("pods", pod.name()).await;
}

#[tokio::test]
async fn a_pod_that_is_relabelled_is_released_and_replaced() {
    let test = Test::new().await;
    test.apply(web(1)).await;
    let pod = rolled_out(&test, "web").await.remove(0);

    test.patch("pods", pod.name(), json!({"metadata": {"labels": {"app": "debug"}}})).await;

    test.wait_for_object("pods", pod.name(), "to be released", |pod| {
        pod.items("/metadata/ownerReferences").is_empty()
    })
    .await;
    test.ready_pods(2).await;
}

#[tokio::test]
async fn a_field_that_refit_does_not_know_is_kept_for_the_pod() {
    let test = Test::new().await;
    let mut set = web(1);
    set["spec"]["template"]["spec"]["fromTheFuture"] = json!({"level": 9});
    let reply = test.try_apply(set).await.unwrap();
    assert!(reply.warnings.iter().any(|warning| warning.contains("fromTheFuture")), "{:?}", reply.warnings);

    rolled_out(&test, "web").await;

    // Pods are made from the revision. This server then drops the field, as a newer one would not.
    let revision = test.list("controllerrevisions", "").await.remove(0);
    assert_eq!(revision["data"]["spec"]["template"]["spec"]["fromTheFuture"], json!({"level": 9}));
}

#[tokio::test]
async fn a_rollout_of_200_pods_keeps_max_unavailable_while_its_leader_is_killed() {
    const REPLICAS: usize = 200;
    const MAX_UNAVAILABLE: usize = 20;
    let test = Test::exclusive().await;
    let mut set = web(REPLICAS as u32);
    set["spec"]["updateStrategy"]["maxUnavailable"] = json!("10%");
    set["spec"]["template"]["metadata"]["labels"]["start-ms"] = json!("600");
    test.apply(set).await;
    let before = rolled_out(&test, "web").await;
    let recorder = test.record_pods().await;

    set_container(&test, "web", "image", json!(image("2"))).await;
    observed(&test, "web", "to get going", |set| set.int("/status/updatedReplicas") >= 40).await;
    test.kill_leader().await;
    assert!(images(&test.pods().await).contains(&&*image("1")), "the leader was killed too late");

    let after = rolled_out(&test, "web").await;
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| pod.container_status("app")["restartCount"] == 1));
    let mut most_down = 0;
    recorder.finish().await.replay(|_, pods| {
        // A pod whose container is about to be stopped is down, whatever its conditions say.
        let is_up = |pod: &Value| {
            pod.is_ready() && pod.container_status("app")["image"] == pod["spec"]["containers"][0]["image"]
        };
        most_down = most_down.max(REPLICAS - pods.values().filter(|pod| is_up(pod)).count());
    });
    assert_eq!(most_down, MAX_UNAVAILABLE);
}

#[tokio::test]
async fn a_new_leader_writes_nothing_to_a_settled_set() {
    let test = Test::exclusive().await;
    test.apply(web(3)).await;
    rolled_out(&test, "web").await;
    set_container(&test, "web", "image", json!(image("2"))).await;
    let pods = rolled_out(&test, "web").await;
    let set =
        observed(&test, "web", "to wait for nothing", |set| set.condition("Waiting")["status"] == "False")
            .await;

    test.restart_managers(&[]).await;

    test.wait_for("the new leader's pass", async || {
        let labels = [("namespace", &*test.namespace)];
        ensure!(test.metrics().await.value("refit_workload_pods", &labels).is_some(), "it has none yet");
        Ok(())
    })
    .await;
    assert_eq!((test.pods().await, test.get("clonesets", "web").await), (pods, set));
}
