//! Restarts that give the containers new configuration.

use refit_api::restart::{ON, REQUEST, RESTARTED_FOR};
use refit_e2e::harness::{Bound, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{kubectl, refit, rolled_out, workload};

/// The first thing that each start of the container does is to note what it sees.
const SCRIPT: &str = "echo $MODE $(cat /config/mode) $(cat /single) $(cat /secret/pin) >> /notes/starts; \
                      trap exit TERM; while true; do sleep 0.2; done";

fn reader(checksum: &str) -> Value {
    let container = json!({
        "name": "app",
        "image": image("1"),
        "command": ["sh", "-c", SCRIPT],
        "env": [{"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "mode"}}}],
        "volumeMounts": [
            {"name": "config", "mountPath": "/config"},
            {"name": "config", "mountPath": "/single", "subPath": "mode"},
            {"name": "secret", "mountPath": "/secret"},
            {"name": "notes", "mountPath": "/notes"},
        ],
    });
    let volumes = json!([
        {"name": "config", "configMap": {"name": "app"}},
        {"name": "secret", "secret": {"secretName": "pin"}},
        {"name": "notes", "emptyDir": {}},
    ]);
    let spec = json!({"replicas": 1, "updateStrategy": {"type": "InPlaceIfPossible"}});
    let mut set = workload("apps.kruise.io/v1alpha1", "CloneSet", "web", spec);
    set["metadata"]["annotations"] = json!({ON: "secret/pin"});
    let template = &mut set["spec"]["template"];
    template["metadata"]["annotations"] = json!({"checksum/config": checksum});
    template["spec"] =
        json!({"nodeSelector": Nodes::Real.selector(), "containers": [container], "volumes": volumes});
    set
}

async fn configure(test: &Test, mode: &str, pin: &str) {
    test.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"mode": mode}}),
    )
    .await;
    test.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pin"}, "stringData": {"pin": pin}})).await;
}

/// Waits for the container's start with this number, and returns what all starts have seen.
async fn starts(test: &Test, pod: &str, count: usize) -> Vec<String> {
    let read = async || {
        let notes = test.try_exec(pod, "app", "cat /notes/starts").await?;
        anyhow::ensure!(notes.lines().count() >= count, "the starts so far are {notes:?}");
        Ok(notes.lines().map(str::to_owned).collect())
    };
    let starts = test.wait_for("the container to start", read).await;
    let is_back =
        |pod: &Value| pod.is_ready() && pod.container_status("app").int("/restartCount") + 1 >= count as i64;
    test.wait_for_object("pods", pod, "to be ready again", is_back).await;
    starts
}

#[tokio::test]
async fn a_checksum_a_secret_and_a_request_each_restart_once_with_the_new_env_and_files() {
    let Some(test) = Test::with_real_node().await else { return };
    configure(&test, "blue", "pin-1111").await;
    test.apply(reader("1")).await;
    let pod = test.ready_pods(1).await.remove(0);
    let is_known = |pod: &Value| {
        [refit_api::keys::RUNTIME_META, RESTARTED_FOR]
            .iter()
            .all(|key| pod["metadata"]["annotations"][key].is_string())
    };
    test.wait_for_object("pods", pod.name(), "to have a report and a digest", is_known).await;
    starts(&test, pod.name(), 1).await;
    rolled_out(&test, "cloneset/web").await;

    configure(&test, "green", "pin-1111").await;
    let plan = kubectl(&test, "refit plan -f - -o json", &reader("2").to_string()).await.json();
    assert_eq!(plan["workloads"][0]["inPlace"], json!([{"restarts": ["app"], "pods": [pod.name()]}]));
    test.apply(reader("2")).await;
    starts(&test, pod.name(), 2).await;

    configure(&test, "green", "pin-2222").await;
    starts(&test, pod.name(), 3).await;

    configure(&test, "red", "pin-2222").await;
    rolled_out(&test, "cloneset/web").await;
    refit(&test, "restart cloneset/web --timeout 3m").await.succeeds();
    assert_eq!(
        starts(&test, pod.name(), 4).await,
        [
            "blue blue blue pin-1111",
            "green green green pin-1111",
            "green green green pin-2222",
            "red red red pin-2222"
        ]
    );
    let (set, after) = (test.get("clonesets", "web").await, test.get("pods", pod.name()).await);
    assert!(set["metadata"]["annotations"][REQUEST].is_string(), "the controller made the restart");
    assert_eq!((after.uid(), after.container_status("app").int("/restartCount")), (pod.uid(), 3));
    assert!(!json!([set, after, test.events(&set).await]).to_string().contains("pin-2222"));
}

#[tokio::test]
async fn bad_restart_annotations_are_refused_and_a_missing_object_is_reported() {
    let test = Test::new().await;
    test.apply(workload("apps.kruise.io/v1alpha1", "CloneSet", "web", json!({"replicas": 0}))).await;
    let annotate = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    for (key, value) in
        [(ON, "pod/web".to_owned()), (ON, "secret/other/pin".into()), (REQUEST, "x".repeat(254))]
    {
        let error = test.try_patch("clonesets", "web", annotate(key, &value)).await.unwrap_err();
        assert!(
            error.code == 422 && error.message.contains(&format!("metadata.annotations[{key}]")),
            "{error:?}"
        );
    }

    let rules = json!([
        {"apiGroups": ["apps.kruise.io"], "resources": ["clonesets"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["mine"], "verbs": ["get"]},
    ]);
    let metadata = json!({"name": test.namespace});
    test.create(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules})).await;
    let user = test.user_with_role(&test.namespace, Bound::InNamespace).await;
    let error = user.try_patch("clonesets", "web", annotate(ON, "secret/theirs")).await.unwrap_err();
    assert!(error.code == 422 && error.message.contains("may not get secret/theirs"), "{error:?}");
    user.try_patch("clonesets", "web", annotate(ON, "secret/mine")).await.unwrap();

    let says_so = |set: &Value| {
        set.condition("FailedRestartOn").text("/message").contains("secret/mine does not exist")
    };
    test.wait_for_object("clonesets", "web", "to report the Secret", says_so).await;
}
