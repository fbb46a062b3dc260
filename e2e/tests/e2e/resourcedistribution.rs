//! ResourceDistribution on the real API server.

use std::collections::BTreeSet;

use refit_e2e::api::MERGE_PATCH;
use refit_e2e::harness::Bound;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const KIND: &str = "resourcedistributions";
const PASSWORD: &str = "tr0ub4dor";
const ENCODED: &str = "dHIwdWI0ZG9y";

fn distribution(test: &Test, targets: Value) -> Value {
    let resource = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": PASSWORD},
    });
    json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "ResourceDistribution",
        "metadata": {"name": test.namespace}, "spec": {"resource": resource, "targets": targets},
    })
}

fn listing(names: &[&str]) -> Value {
    json!({"includedNamespaces": {"list": names.iter().map(|name| json!({"name": name})).collect::<Value>()}})
}

fn copy_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/secrets/login")
}

async fn labelled_namespace(test: &Test, suffix: &str) -> String {
    let name =
        format!("{}-{suffix}", &test.namespace[test.namespace.len().saturating_sub(20)..].trim_matches('-'));
    let metadata = json!({"name": name, "labels": {"for": test.namespace}});
    test.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
    name
}

/// Refuses the copy in one namespace, with a message that quotes its value.
async fn refuse_quoting_the_value(test: &Test, namespace: &str) {
    let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": namespace}));
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": "false", "message": format!("{PASSWORD} or {ENCODED} is too weak")}],
    });
    test.create(json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec}))
        .await;
    let (kind, spec) =
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": namespace, "validationActions": ["Deny"]}));
    test.create(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})).await;
    let (path, probe) =
        (format!("/api/v1/namespaces/{namespace}/secrets?dryRun=All"), json!({"metadata": metadata}));
    test.wait_until("the policy to be in force", async || test.api.post(&path, &probe).await.is_err()).await;
}

#[tokio::test]
async fn copies_follow_the_distribution_and_harm_nothing_else() {
    let test = Test::new().await;
    let (taken, refusing) =
        (labelled_namespace(&test, "taken").await, labelled_namespace(&test, "refusing").await);
    let own = json!({"metadata": {"name": "login"}, "stringData": {"own": "1"}});
    let own = test.api.post(&format!("/api/v1/namespaces/{taken}/secrets"), &own).await.unwrap().object;
    refuse_quoting_the_value(&test, &refusing).await;

    let mut targets = listing(&[&test.namespace]);
    targets["namespaceLabelSelector"] = json!({"matchLabels": {"for": test.namespace}});
    let created = test.try_create(distribution(&test, targets)).await.unwrap();
    assert_eq!(created.warnings.len(), 2, "{:?}", created.warnings);
    let counted = async |succeeded: i64, failed: i64| {
        let has_counts = |it: &Value| {
            [it.int("/status/succeeded"), it.int("/status/failed")] == [succeeded, failed]
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
        };
        test.wait_for_object(KIND, &test.namespace, "to have its counts", has_counts).await
    };
    let stored = counted(1, 2).await;
    assert_eq!(stored.condition("ConflictOccurred")["failedNamespace"], json!([taken]));
    assert_eq!(stored.condition("CreateResourceFailed")["failedNamespace"], json!([refusing]));
    assert_eq!(test.get("secrets", "login").await["data"], json!({"password": ENCODED}));
    assert_eq!(test.api.get(&copy_path(&taken)).await.unwrap(), own);

    test.wait_until("an event of the refusal", async || !test.events(&stored).await.is_empty()).await;
    let logs = test.cluster.managers().into_iter().map(|manager| manager.process.log());
    let said = format!("{} {:?} {}", stored["status"], test.events(&stored).await, logs.collect::<String>());
    assert!(
        said.contains("ValidatingAdmissionPolicy") && !said.contains(PASSWORD) && !said.contains(ENCODED)
    );

    let later = labelled_namespace(&test, "later").await;
    test.api.delete(&copy_path(&taken), &json!({})).await.unwrap();
    counted(3, 1).await;
    let unlabel = json!({"metadata": {"labels": {"for": null}}});
    for namespace in [&later, &refusing] {
        test.api.patch(&format!("/api/v1/namespaces/{namespace}"), MERGE_PATCH, &unlabel).await.unwrap();
    }
    counted(2, 0).await;
    assert_eq!(test.api.get(&copy_path(&later)).await.unwrap_err().code, 404);

    let before = test.patch("secrets", "login", json!({"metadata": {"labels": {"own": "1"}}})).await;
    let edit =
        json!({"metadata": {"labels": {"team": "shop"}}, "stringData": {"password": null, "user": "me"}});
    test.patch(KIND, &test.namespace, json!({"spec": {"resource": edit}})).await;
    counted(2, 0).await;
    let after = test.get("secrets", "login").await;
    assert_eq!((after.uid(), &after["data"]), (before.uid(), &json!({"user": "bWU="})));
    assert_eq!(after["metadata"]["labels"], json!({"own": "1", "team": "shop"}));

    test.delete(KIND, &test.namespace).await;
    test.wait_until_gone("secrets", "login").await;
}

#[tokio::test]
async fn an_author_distributes_nothing_that_they_could_not_write() {
    let test = Test::new().await;
    let own = listing(&[&test.namespace]);
    let editor = test.user_with_role("edit", Bound::ClusterWide).await;
    assert_eq!(editor.try_create(distribution(&test, own.clone())).await.unwrap_err().code, 403);
    assert_eq!(editor.api.get(&test.path(KIND).await).await.unwrap_err().code, 403);

    // This user may also write distributions.
    let author = test.user_with_role("edit", Bound::InNamespace).await;
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": test.namespace}));
    let rule = json!({"apiGroups": ["apps.kruise.io"], "resources": [KIND], "verbs": ["*"]});
    test.create(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}))
        .await;
    test.create(json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": test.namespace},
        "subjects": [{"kind": "User", "name": author.name}],
    }))
    .await;
    test.wait_until("the role to be in force", async || author.api.get(&test.path(KIND).await).await.is_ok())
        .await;

    let other = labelled_namespace(&test, "other").await;
    let with_resource = |patch: Value| {
        let mut object = distribution(&test, own.clone());
        json_patch::merge(&mut object["spec"]["resource"], &patch);
        object
    };
    let selector = json!({"namespaceLabelSelector": {"matchLabels": {"for": test.namespace}}});
    for (object, words) in [
        (distribution(&test, listing(&[&other])), format!("may not create secrets in the namespace {other}")),
        (distribution(&test, selector), "may not create secrets in all namespaces".into()),
        (distribution(&test, json!({"allNamespaces": true})), "spec.targets: is forbidden".into()),
        (with_resource(json!({"type": "kubernetes.io/service-account-token"})), "spec.resource.type".into()),
        (with_resource(json!({"type": "kubernetes.io/tls"})), "spec.resource.data[tls.crt]".into()),
    ] {
        let refusal = author.try_create(object).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(&words), "{refusal}");
    }

    author.try_create(distribution(&test, own.clone())).await.unwrap();
    test.wait_for_object("secrets", "login", "to be copied", |_| true).await;
    // Neither its content nor its targets are the author's to change once it reaches further.
    test.patch(KIND, &test.namespace, json!({"spec": {"targets": listing(&[&other])}})).await;
    for spec in [json!({"targets": own}), json!({"resource": {"stringData": {"a": "b"}}})] {
        let refusal = author.try_patch(KIND, &test.namespace, json!({"spec": spec})).await.unwrap_err();
        assert!(refusal.message.contains(&format!("in the namespace {other}")), "{refusal}");
    }
    let role = test.get("clusterroles", "kruise-manager-role").await;
    let on_secrets =
        role.items("/rules").iter().filter(|it| it.items("/resources").contains(&json!("secrets")));
    let verbs: BTreeSet<_> =
        on_secrets.flat_map(|rule| rule.items("/verbs")).filter_map(Value::as_str).collect();
    assert_eq!(verbs, ["create", "delete", "get", "patch"].into());
}
