//! A claim template replaces the pod template's volume of the same name, as in a native StatefulSet.

use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::cloneset::web;

/// `other` is a second volume, listed after the one that is replaced.
fn spec(name: &str, other: &Value) -> Value {
    let (mut template, labels) = (web(1)["spec"]["template"].take(), json!({"app": name}));
    template["metadata"]["labels"] = labels.clone();
    template["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, other]);
    template["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    json!({"selector": {"matchLabels": labels}, "template": template, "volumeClaimTemplates": claims})
}

/// Each with the path of its workload's spec.
fn workloads(other: Value) -> Vec<(String, Value)> {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let plain = [("StatefulSet", "db"), ("CloneSet", "web")];
    let plain = plain.map(|(kind, name)| ("spec".to_owned(), object(kind, name, spec(name, &other))));
    let united = ["statefulSetTemplate", "advancedStatefulSetTemplate", "cloneSetTemplate"].map(|field| {
        let name = field.to_lowercase();
        let spec = spec(&name, &other);
        let united = json!({
            "replicas": 1, "selector": spec["selector"], "topology": {"subsets": [{"name": "a"}]},
            "template": {field: {"metadata": spec["template"]["metadata"], "spec": spec}},
        });
        (format!("spec.template.{field}.spec"), object("UnitedDeployment", &name, united))
    });
    plain.into_iter().chain(united).collect()
}

#[tokio::test]
async fn a_volume_named_like_a_claim_template_is_accepted_and_replaced() {
    let test = Test::new().await;
    for (root, workload) in workloads(json!({"name": "logs", "hostPath": {"path": "/a", "type": "Odd"}})) {
        let refusal = test.try_create(workload).await.unwrap_err().message;
        assert!(refusal.contains(&format!("{root}.template.spec.volumes[1].hostPath.type: ")), "{refusal}");
        assert!(!refusal.contains("Duplicate"), "{refusal}");
    }
    for (_, workload) in workloads(json!({"name": "logs", "emptyDir": {}})) {
        test.create(workload).await;
    }
    for pod in test.ready_pods(5).await {
        let volumes = pod.items("/spec/volumes").iter().filter(|volume| volume["name"] == "data");
        let claims: Vec<_> = volumes.map(|volume| volume.text("/persistentVolumeClaim/claimName")).collect();
        assert_eq!(claims, [format!("data-{}", pod.name())]);
    }
}
