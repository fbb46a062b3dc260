//! Steps that the API server's admission refuses, and pods that fail at once.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::sizing_webhook;
use crate::cloneset::{identities, observed, rolled_out, web};
use crate::statefulset::{CLAIMS, OURS, SETS, manifest};

/// Claims are made for this many pods that do not exist yet.
const CLAIMS_AHEAD: usize = 4;

/// The set `web`, with this cpu request and image tag.
fn sized(policy: &str, cpu: &str, tag: &str) -> Value {
    let mut set = web(2);
    set["spec"]["updateStrategy"]["type"] = policy.into();
    let container = &mut set["spec"]["template"]["spec"]["containers"][0];
    container["resources"] = json!({"requests": {"cpu": cpu, "memory": "64Mi"}});
    container["image"] = image(tag).into();
    set
}

/// Leaves the set `web` with two ready pods.
pub(super) async fn of_updates(test: &Test) {
    let first = sized("InPlaceIfPossible", "100m", "1");
    a_webhook_that_sets_resources(test).await;

    let defaults = json!({"type": "Container", "default": {"cpu": "200m", "memory": "64Mi"}});
    test.create(built_in("LimitRange", json!({"limits": [defaults]}))).await;
    let has_limits = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"].is_object();
    test.wait_until("the defaults to apply", async || {
        try_pod(test, "1").await.is_ok_and(|it| has_limits(&it))
    })
    .await;
    test.apply(&first).await;
    rolled_out(test, "web").await;

    test.create(built_in("ResourceQuota", json!({"hard": {"requests.cpu": "200m"}}))).await;
    new_pods_are_refused(test, "1", "exceeded quota").await;
    waits_in_service(test, &sized("InPlaceIfPossible", "150m", "2"), "exceeded quota", &first).await;
    test.delete("resourcequotas", "rules").await;
    test.wait_until("the quota to go", async || try_pod(test, "1").await.is_ok()).await;

    test.apply_all(POLICY).await;
    new_pods_are_refused(test, "3", "the image is not signed").await;
    waits_in_service(test, &sized("InPlaceIfPossible", "100m", "3"), "the image is not signed", &first).await;

    // With the default limit, this request would make the pods Guaranteed.
    let guaranteed = sized("InPlaceIfPossible", "200m", "2");
    let file = test.cluster.dir().join("guaranteed.json");
    std::fs::write(&file, guaranteed.to_string()).unwrap();
    let plan = test
        .kubectl(&["refit", "plan", "--server-side", "--force-conflicts", "-f", file.to_str().unwrap()])
        .await;
    assert!(plan.contains("the new size would change its QoS class"), "{plan}");
    let recorder = test.record_pods().await;
    test.apply(guaranteed).await;
    assert!(rolled_out(test, "web").await.iter().all(|pod| pod["status"]["qosClass"] == "Guaranteed"));
    recorder.finish().await.replay(|change, pods| {
        assert_ne!(change.object.condition("InPlaceUpdateReady")["reason"], "StartInPlaceUpdate");
        assert!(pods.values().any(|pod| pod.is_ready() && !pod.is_terminating()));
    });
}

/// The webhook makes the pods Guaranteed, which the template's request would end.
async fn a_webhook_that_sets_resources(test: &Test) {
    let becomes = async |class: &str| {
        let has_class = async || try_pod(test, "1").await.is_ok_and(|pod| pod["status"]["qosClass"] == class);
        test.wait_until(&format!("new pods to be {class}"), has_class).await;
    };
    test.create(sizing_webhook::start().await).await;
    becomes("Guaranteed").await;
    let first = sized("InPlaceOnly", "100m", "1");
    test.apply(&first).await;
    rolled_out(test, "web").await;
    waits_in_service(test, &sized("InPlaceOnly", "150m", "2"), "Pod QOS Class may not change", &first).await;
    test.delete("mutatingwebhookconfigurations", "sizes").await;
    becomes("Burstable").await;
    test.delete("clonesets", "web").await;
    test.wait_until("the pods to go", async || test.pods().await.is_empty()).await;
}

/// Applies `refused`, waits until the set names the refusal, and goes back. No pod may be unready meanwhile.
async fn waits_in_service(test: &Test, refused: &Value, words: &str, back: &Value) {
    let (before, recorder) = (test.ready_pods(2).await, test.record_pods().await);
    test.apply(refused).await;
    observed(test, "web", "to name the refusal", |set| names_refusal(set, words)).await;
    test.apply(back).await;
    let after = rolled_out(test, "web").await;
    assert_eq!(identities(&after), identities(&before));
    for change in recorder.finish().await.changes {
        assert!(change.object.is_ready(), "{}", change.object);
        assert!(before.iter().any(|pod| pod["spec"] == change.object["spec"]), "{}", change.object);
    }
}

fn names_refusal(set: &Value, words: &str) -> bool {
    let waiting = set.condition("Waiting");
    waiting["reason"] == "WriteRefused" && waiting.text("/message").contains(words)
}

pub(super) async fn of_new_pods(test: &Test) {
    let stateful_set = manifest(OURS, "db", json!({"replicas": 300, "podManagementPolicy": "Parallel"}));
    let with_claims = |replicas: u32| {
        let mut set = web(replicas);
        set["spec"]["volumeClaimTemplates"] = stateful_set["spec"]["volumeClaimTemplates"].clone();
        set
    };
    let claims_of = async |set: &str| test.list(CLAIMS, &format!("app={set}")).await.len();
    test.wait_for_object("serviceaccounts", "default", "to exist", |_| true).await;

    let mut failing = with_claims(1);
    failing["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "none"});
    test.apply(failing).await;
    test.wait_until("the replacements to be delayed", async || {
        for pod in test.pods().await.iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            _ = test
                .try_patch("pods", &format!("{}/status", pod.name()), json!({"status": {"phase": "Failed"}}))
                .await;
        }
        test.get("clonesets", "web").await.condition("Waiting")["reason"] == "FailedPodBackoff"
    })
    .await;
    // The delay reaches a minute with the eighth failure.
    assert!(test.pods().await.len() <= 10 && claims_of("web").await <= 10);
    test.delete("clonesets", "web").await;
    test.wait_until("its objects to go", async || {
        test.pods().await.is_empty() && claims_of("web").await == 0
    })
    .await;

    test.create(built_in("ResourceQuota", json!({"hard": {"pods": "0"}}))).await;
    new_pods_are_refused(test, "1", "exceeded quota").await;
    test.patch("resourcequotas", "rules", json!({"spec": {"hard": {"pods": "3"}}})).await;
    test.wait_until("the quota to have room", async || try_pod(test, "1").await.is_ok()).await;
    test.apply(&stateful_set).await;
    test.ready_pods(3).await;
    test.wait_for_object(SETS, "db", "to name the quota", |set| names_refusal(set, "exceeded quota")).await;
    test.apply(with_claims(300)).await;
    observed(test, "web", "to name the quota", |set| names_refusal(set, "exceeded quota")).await;
    let refusals = async || {
        test.metrics()
            .await
            .value("refit_api_writes_total", &[("resource", "pods"), ("code", "403")])
            .unwrap_or(0.0)
    };
    let so_far = refusals().await;
    test.wait_until("both sets to try again", async || refusals().await >= so_far + 2.0).await;
    let claims = [claims_of("db").await, claims_of("web").await];
    assert!(
        (3..=3 + CLAIMS_AHEAD).contains(&claims[0]) && (1..=CLAIMS_AHEAD).contains(&claims[1]),
        "{claims:?}"
    );
}

fn built_in(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rules"}, "spec": spec})
}

/// Creates a pod like those of `web` as a dry run, which shows the rules that admission has learnt so far.
async fn try_pod(test: &Test, tag: &str) -> Result<Value, String> {
    let spec = sized("InPlaceIfPossible", "100m", tag)["spec"]["template"]["spec"].take();
    let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
    let reply = test.api.post(&format!("{}?dryRun=All", test.path("pods").await), &pod).await;
    reply.map(|reply| reply.object).map_err(|error| error.to_string())
}

async fn new_pods_are_refused(test: &Test, tag: &str, words: &str) {
    test.wait_until(words, async || try_pod(test, tag).await.is_err_and(|error| error.contains(words))).await;
}

const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: signed-images}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations:
    - {expression: "object.spec.containers.all(c, !c.image.endsWith(':3'))", message: the image is not signed}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: signed-images}
spec: {policyName: signed-images, validationActions: [Deny]}
"#;
