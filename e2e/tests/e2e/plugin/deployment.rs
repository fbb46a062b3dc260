//! A Deployment's pods go to a CloneSet and back, and a CloneSet takes back the pods that it orphaned.

use refit_e2e::harness::{Bound, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::migrate::{interrupt, natively_rolled_out};
use super::{claim_templates, kubectl, lives, refit, rolled_out, workload};

const FORTH: &str = "migrate deployment/web --timeout 2m";
const BACK: &str = "migrate cloneset/web --to native --timeout 2m";
const TARGET: &str = "{apiVersion: apps/v1, kind: Deployment, name: web}";

fn autoscaler() -> String {
    format!(
        "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: web}},
          spec: {{scaleTargetRef: {TARGET}, minReplicas: 3, maxReplicas: 5}}}}"
    )
}

/// The kinds of the controllers of the pods that are not terminating.
async fn owners(test: &Test) -> Vec<String> {
    let pods = test.list("pods", "app=web").await;
    let pods = pods.iter().filter(|pod| !pod.is_terminating());
    pods.map(|pod| pod.text("/metadata/ownerReferences/0/kind").into()).collect()
}

/// Applies the manifest that `migrate` has printed, and checks that it changes nothing.
async fn apply_printed(test: &Test, printed: &str, resource: &str) {
    let (manifest, before) = (printed.split_once("---\n").unwrap().1, test.get(resource, "web").await);
    assert!(
        manifest.contains("imagePullPolicy: IfNotPresent") && !manifest.contains("replicas:"),
        "{manifest}"
    );
    for line in ["apply --server-side --field-manager git -f -", "apply -f -"] {
        kubectl(test, line, manifest).await.succeeds();
        assert_eq!(test.get(resource, "web").await["spec"], before["spec"]);
    }
}

#[tokio::test]
async fn a_deployment_behind_a_service_is_migrated_updated_twice_and_migrated_back() {
    if !Test::has_real_node() {
        return;
    }
    let test = Test::exclusive().await;
    let container = json!({
        "name": "app",
        "image": image("1"),
        "readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5},
        // A deleted pod has to outlast its endpoint, under a Deployment as under a CloneSet.
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "4"]}}},
    });
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let mut deployment =
        workload("apps/v1", "Deployment", "web", json!({"replicas": 3, "strategy": strategy}));
    deployment["spec"]["template"]["spec"] =
        json!({"nodeSelector": Nodes::Real.selector(), "containers": [container]});
    test.apply(deployment).await;
    test.apply(autoscaler()).await;
    test.apply(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web},
          spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 1}}",
    )
    .await;
    natively_rolled_out(&test, "deployment").await;
    let requests = test.steady_requests("web").await;
    let recorder = test.record_pods().await;
    let budget_counts = async |pods: i64| {
        let counts =
            |budget: &Value| ["/status/expectedPods", "/status/disruptionsAllowed"].map(|at| budget.int(at));
        test.wait_for_object("poddisruptionbudgets", "web", "to count", |budget| counts(budget) == [pods, 1])
            .await;
    };
    let uids = async || -> Vec<String> {
        test.ready_pods(4).await;
        test.list("pods", "app=web").await.iter().map(|pod| pod.uid().into()).collect()
    };

    let (before, adopted) = (lives(&test).await, uids().await);
    refit(&test, FORTH).await.succeeds();
    rolled_out(&test, "cloneset/web").await;
    assert_eq!((lives(&test).await, owners(&test).await), (before, vec!["CloneSet".to_owned(); 3]));
    budget_counts(3).await;

    let mut kept = Vec::new();
    let mut former = adopted;
    for tag in ["2", "1"] {
        refit(&test, &format!("set image cloneset/web app={}", image(tag))).await.succeeds();
        rolled_out(&test, "cloneset/web").await;
        requests.none_failed_until(tag).await;
        let present = uids().await;
        kept.push(present.iter().filter(|uid| former.contains(uid)).count());
        former = present;
    }
    // The adopted pods are replaced. Their successors are updated in place, apart from the one that the surge replaces.
    assert_eq!(kept, [0, 2]);

    let before = lives(&test).await;
    refit(&test, BACK).await.succeeds();
    natively_rolled_out(&test, "deployment").await;
    assert_eq!((lives(&test).await, owners(&test).await), (before, vec!["ReplicaSet".to_owned(); 3]));
    test.patch("horizontalpodautoscalers", "web", json!({"spec": {"minReplicas": 4}})).await;
    test.ready_pods(5).await;
    budget_counts(4).await;

    assert!(requests.none_failed_until("1").await > 100);
    recorder.finish().await.replay(|_, pods| {
        let serving =
            pods.values().filter(|pod| pod.name() != "client" && pod.is_ready() && !pod.is_terminating());
        assert!(serving.count() >= 3);
    });
}

#[tokio::test]
async fn a_migration_goes_on_wherever_it_was_interrupted_and_takes_the_referrers_along() {
    let test = Test::new().await;
    let policies = [
        ("policy.kruise.io", "PodUnavailableBudget", "maxUnavailable: 1"),
        ("apps.kruise.io", "WorkloadSpread", "subsets: [{name: all}]"),
    ];
    for (group, kind, spec) in policies {
        let spec = format!("{{targetRef: {TARGET}, {spec}}}");
        test.apply(format!(
            "{{apiVersion: {group}/v1alpha1, kind: {kind}, metadata: {{name: web}}, spec: {spec}}}"
        ))
        .await;
    }
    test.apply(autoscaler()).await;
    let targets = async || {
        let mut kinds =
            vec![test.get("horizontalpodautoscalers", "web").await["spec"]["scaleTargetRef"]["kind"].take()];
        for resource in ["podunavailablebudgets", "workloadspreads"] {
            kinds.push(test.get(resource, "web").await["spec"]["targetRef"]["kind"].take());
        }
        kinds
    };
    let mut deployment = workload("apps/v1", "Deployment", "web", json!({"replicas": 3}));
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image("missing").into();
    test.apply(&deployment).await;
    test.wait_for_object("deployments", "web", "to count its pods", |it| it["status"]["replicas"] == 3).await;
    refit(&test, FORTH).await.fails(1, "finish its rollout first");
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image("1").into();
    test.apply(&deployment).await;
    natively_rolled_out(&test, "deployment").await;
    test.ready_pods(3).await;
    let first = test.get("deployments", "web").await;
    let user = test.user_with_role("edit", Bound::InNamespace).await.name;
    let [forth, back] = [FORTH, BACK].map(|line| format!("{line} --as {user}"));
    let (before, recorder) = (lives(&test).await, test.record_pods().await);

    assert!(refit(&test, &format!("{forth} --dry-run")).await.succeeds().contains("kind: CloneSet"));
    assert!(test.list("clonesets", "").await.is_empty());
    for step in [". create", ". mark", ". delete deployment"] {
        // A run that is killed late deletes the Deployment. The next would skip its step, and finish the migration.
        if test.try_get("deployments", "web").await.is_ok_and(|it| !it.is_terminating()) {
            interrupt(&test, &forth, step).await;
        }
    }
    let why = refit(&test, "why cloneset/web").await.succeeds();
    assert!(why.contains("kubectl refit migrate deployment/web") && !why.contains("--cascade"), "{why}");
    for step in [". point", ". point", ". delete replicaset", ". wait"] {
        interrupt(&test, &forth, step).await;
    }
    let printed = refit(&test, &forth).await.succeeds();
    rolled_out(&test, "cloneset/web").await;
    assert_eq!(owners(&test).await, ["CloneSet"; 3]);
    assert_eq!(targets().await, ["CloneSet"; 3]);
    assert!(test.list("replicasets", "").await.is_empty() && test.list("deployments", "").await.is_empty());
    apply_printed(&test, &printed, "clonesets").await;
    test.wait_for_object("podunavailablebudgets", "web", "to cover the pods", |budget| {
        budget.int("/status/currentAvailable") == 3 && budget["status"]["observedGeneration"] == 2
    })
    .await;

    for step in [
        ". save",
        ". delete cloneset",
        ". point",
        ". create replicaset",
        ". create deployment",
        ". delete configmap",
    ] {
        interrupt(&test, &back, step).await;
    }
    let printed = refit(&test, &back).await.succeeds();
    natively_rolled_out(&test, "deployment").await;
    assert_eq!(owners(&test).await, ["ReplicaSet"; 3]);
    assert_eq!(targets().await, ["Deployment"; 3]);
    assert_eq!(test.get("deployments", "web").await["spec"], first["spec"]);
    apply_printed(&test, &printed, "deployments").await;
    kubectl(
        &test,
        "apply --server-side --field-manager e2e -f -",
        &autoscaler().replace("Deployment", "ReplicaSet"),
    )
    .await
    .succeeds();

    assert_eq!(lives(&test).await, before);
    recorder.finish().await.replay(|change, pods| {
        assert!(pods.len() == 3 && change.object.is_ready() && !change.object.is_terminating());
    });
}

#[tokio::test]
async fn a_cloneset_that_orphaned_its_pods_takes_them_back_with_their_claims() {
    let test = Test::new().await;
    let spec = json!({"replicas": 3, "volumeClaimTemplates": claim_templates()});
    let set = workload("apps.kruise.io/v1alpha1", "CloneSet", "web", spec);
    test.apply(&set).await;
    rolled_out(&test, "cloneset/web").await;
    refit(&test, BACK).await.fails(1, "has spec.volumeClaimTemplates");
    let mut stranger = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-debug"}});
    json_patch::merge(&mut stranger, &set["spec"]["template"]);
    test.apply(stranger).await;
    test.ready_pods(4).await;
    let before = lives(&test).await;

    kubectl(&test, "delete cloneset web --cascade=orphan", "").await.succeeds();
    let preview = kubectl(&test, "refit plan -f -", &set.to_string()).await.succeeds();
    assert!(!preview.contains("create 3"), "{preview}");
    let uid = test.apply(&set).await.uid().to_owned();

    rolled_out(&test, "cloneset/web").await;
    assert_eq!(lives(&test).await, before);
    let objects = [test.pods().await, test.list("persistentvolumeclaims", "").await].concat();
    let others = objects.iter().filter(|object| object.text("/metadata/ownerReferences/0/uid") != uid);
    assert_eq!((objects.len(), others.map(Object::name).collect::<Vec<_>>()), (7, vec!["web-debug"]));
}
