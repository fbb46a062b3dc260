use std::convert::Infallible;

use kube::Client;
use kube::client::Body;
use refit_api::protection::LABEL;
use refit_api::{Gate, Gates};
use refit_webhook::{AdmissionPhase, Request, Verdict};
use serde_json::{Value, json};

use crate::kinds::{KINDS, inherited_paths};
use crate::refusal::{FORBIDDEN, judge};
use crate::{registration, warning};

/// A client whose server answers each URL with the code and body that `answer` gives.
fn client(answer: fn(&str) -> (u16, Value)) -> Client {
    let serve = move |request: http::Request<Body>| {
        let (code, body) = answer(&request.uri().to_string());
        let response = http::Response::builder().status(code).body(Body::from(body.to_string().into_bytes()));
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    };
    Client::new(tower::service_fn(serve), "default")
}

fn unused() -> Client {
    client(|url| panic!("{url} was read"))
}

fn page(items: Value, next: &str) -> (u16, Value) {
    (200, json!({"metadata": {"continue": next}, "items": items}))
}

fn terminating() -> Value {
    json!({"metadata": {"name": "going", "deletionTimestamp": "2030-01-01T00:00:00Z"}, "status": {"phase": "Bound"}})
}

fn labelled(value: &str, spec: Value) -> Value {
    json!({"metadata": {"name": "shop", "labels": {LABEL: value}}, "spec": spec})
}

fn request((group, kind): (&str, &str), operation: &str, object: Value, old: Value) -> Request {
    let kind = json!({"group": group, "kind": kind});
    let request =
        json!({"uid": "u", "kind": kind, "operation": operation, "object": object, "oldObject": old});
    serde_json::from_value(request).unwrap()
}

async fn refusal(client: Client, gates: Gates, kind: (&str, &str), object: Value) -> Option<String> {
    match judge(&client, gates, &request(kind, "DELETE", Value::Null, object)).await.unwrap() {
        Verdict::Allow => None,
        Verdict::Refuse { code: 403, message, .. } if message.starts_with(FORBIDDEN) => Some(message),
        other => panic!("{other:?}"),
    }
}

async fn is_refused(kind: (&str, &str), object: Value) -> bool {
    refusal(unused(), Gates::default(), kind, object).await.is_some()
}

#[tokio::test]
async fn always_protects_every_kind_until_its_deletion_has_begun() {
    let off = Gates::default().with(Gate::ResourcesDeletionProtection, false);
    for kind in KINDS.iter().map(|it| (it.group, it.kind)) {
        let mut object = labelled("Always", json!({"replicas": 0}));
        assert!(is_refused(kind, object.clone()).await, "{kind:?}");
        assert_eq!(refusal(unused(), off, kind, object.clone()).await, None);
        assert!(!is_refused(kind, labelled("always", json!({"replicas": 1}))).await);
        object["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        assert!(!is_refused(kind, object).await, "{kind:?}");
    }
}

#[tokio::test]
async fn cascading_protects_a_workload_only_while_it_wants_pods() {
    for kind in [("apps", "Deployment"), ("apps.kruise.io", "CloneSet")] {
        assert!(is_refused(kind, labelled("Cascading", json!({"replicas": 1}))).await);
        assert!(is_refused(kind, labelled("Cascading", json!({}))).await);
        assert!(!is_refused(kind, labelled("Cascading", json!({"replicas": 0}))).await);
    }
    for (nodes, is_protected) in [(Value::Null, true), (json!(2), true), (json!(0), false)] {
        let mut set = labelled("Cascading", json!({}));
        set["status"]["desiredNumberScheduled"] = nodes;
        assert_eq!(is_refused(("apps.kruise.io", "DaemonSet"), set).await, is_protected);
    }
    assert!(!is_refused(("", "Service"), labelled("Cascading", json!({}))).await);
}

#[tokio::test]
async fn cascading_protects_a_namespace_with_an_active_pod_or_a_bound_claim_on_any_page() {
    let ask = |client| refusal(client, Gates::default(), ("", "Namespace"), labelled("Cascading", json!({})));
    let with_pod = client(|url| match url.contains("continue=2") {
        false => page(json!([terminating()]), "2"),
        true => page(json!([{"metadata": {"name": "web-0"}}]), "2"),
    });
    assert!(ask(with_pod).await.unwrap().contains("active pods, such as web-0"));
    let with_claim = client(|url| match url.contains("/pods") {
        true => page(json!([]), ""),
        false => page(json!([{"metadata": {"name": "data"}, "status": {"phase": "Bound"}}]), ""),
    });
    assert!(ask(with_claim).await.unwrap().contains("bound claims, such as data"));
    let emptied = client(|url| match url.contains("/pods") {
        true => page(json!([terminating()]), ""),
        false => {
            page(json!([terminating(), {"metadata": {"name": "new"}, "status": {"phase": "Pending"}}]), "")
        }
    });
    assert_eq!(ask(emptied).await, None);
}

#[tokio::test]
async fn cascading_protects_a_crd_unless_it_is_known_to_have_no_objects() {
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
        "versions": [version("v1", true), version("v2", false)],
    });
    let (kind, crd) = (("apiextensions.k8s.io", "CustomResourceDefinition"), labelled("Cascading", spec));
    let gates = Gates::default().with(Gate::DeletionProtectionForCRDCascadingGate, true);
    let ask = |client| refusal(client, gates, kind, crd.clone());

    let without_gate = refusal(unused(), Gates::default(), kind, crd.clone()).await.unwrap();
    assert!(without_gate.contains("DeletionProtectionForCRDCascadingGate"));
    assert!(ask(client(|_| page(json!([{"metadata": {"name": "a"}}]), ""))).await.is_some());
    let forbidden = client(|_| (403, json!({"status": "Failure", "code": 403})));
    assert!(ask(forbidden).await.unwrap().contains("add example.com to installation.roleListGroups"));
    let emptied = client(|url| {
        assert!(url.starts_with("/apis/example.com/v1/things?"), "{url}");
        page(json!([terminating()]), "")
    });
    assert_eq!(ask(emptied).await, None);
    let failing = client(|_| (500, json!({"status": "Failure", "code": 500})));
    assert!(judge(&failing, gates, &request(kind, "DELETE", Value::Null, crd.clone())).await.is_err());
}

#[test]
fn a_label_that_protects_nothing_gets_a_warning_when_it_is_written() {
    let (on, service) = (Gates::default(), ("", "Service"));
    let warnings = |gates, kind, value, old: Value| {
        warning::about_label(gates, &request(kind, "UPDATE", labelled(value, json!({})), old))
            .warnings
            .concat()
    };
    let off = on.with(Gate::ResourcesDeletionProtection, false);
    for (gates, kind, value, named) in [
        (on, service, "always", "\"always\" protects nothing"),
        (on, service, "Cascading", "use Always"),
        (on, ("apps", "DaemonSet"), "Always", "this kind"),
        (on, ("apiextensions.k8s.io", "CustomResourceDefinition"), "Cascading", "CRDCascadingGate"),
        (off, service, "Always", "ResourcesDeletionProtection"),
    ] {
        assert!(warnings(gates, kind, value, json!({})).contains(named), "{named}");
        assert_eq!(warnings(gates, kind, value, labelled(value, json!({}))), "");
    }
    assert_eq!(warnings(on, service, "Always", json!({})), "");
}

#[test]
fn only_the_deletion_of_a_labelled_object_depends_on_a_manager() {
    for entry in registration::deletion_entries() {
        assert!(entry.object_selector.match_labels.unwrap().contains_key(LABEL));
        assert!(entry.rules.iter().all(|rule| rule.operations == Some(vec!["DELETE".into()])));
        assert_eq!(entry.ignore_failure, entry.phase == AdmissionPhase::Mutating);
    }
    assert!(registration::warning_entry().ignore_failure);
}

#[test]
fn the_paths_of_openkruises_entries_are_answered() {
    let paths: Vec<_> = inherited_paths().collect();
    let named = "apps-deployment apps-replicaset apps-statefulset customresourcedefinition ingress namespace \
        service apps-kruise-io-statefulset apps-kruise-io-v1alpha1-cloneset apps-kruise-io-v1alpha1-uniteddeployment";
    named.split(' ').for_each(|name| assert!(paths.contains(&format!("/validate-{name}")), "{name}"));
}
