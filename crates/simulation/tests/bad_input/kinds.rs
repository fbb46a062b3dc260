//! Admission and conversion of every kind, through the webhook's own HTTP handler.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use http::StatusCode;
use http_body_util::{BodyExt, Full};
use refit_api::{Gate, Gates};
use refit_suite::ServedKind;
use refit_webhook::{HttpApi, Webhooks};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{fuzz, generate};

struct KindServer {
    kind: &'static ServedKind,
    api: HttpApi,
    runtime: Runtime,
}

impl KindServer {
    fn of(kind: &'static ServedKind) -> Self {
        let gates = Gate::all()
            .fold(Gates::default(), |gates, gate| gates.with(gate, gate != Gate::TemplateNoDefaults));
        let mut webhooks = Webhooks::new(gates);
        (kind.add_admission)(&mut webhooks);
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        Self { kind, api: HttpApi::new(Arc::new(webhooks)), runtime }
    }

    /// Returns the review's response, or `None` for a request that cannot be read. A panic is answered with 500.
    fn post(&self, path: &str, body: &str) -> Option<Value> {
        let request =
            http::Request::post(path).body(Full::new(Bytes::copy_from_slice(body.as_bytes()))).unwrap();
        let (head, body) = self.runtime.block_on(self.api.respond(request)).into_parts();
        if head.status == StatusCode::BAD_REQUEST {
            return None;
        }
        assert_eq!(head.status, StatusCode::OK);
        let body = self.runtime.block_on(body.collect()).unwrap().to_bytes();
        Some(serde_json::from_slice::<Value>(&body).unwrap()["response"].take())
    }

    fn admit(&self, verb: &str, object: &Value, old: Option<&Value>) -> Value {
        self.post(&path(self.kind, verb), &admission(self.kind, object, old).to_string())
            .expect("the review is well formed")
    }

    fn convert(&self, object: &Value, version: &str) -> Value {
        let mut response =
            self.post("/convert", &conversion(self.kind, object, version).to_string()).unwrap();
        assert_eq!(response["result"]["status"], "Success", "{response}");
        response["convertedObjects"][0].take()
    }
}

fn path(kind: &ServedKind, verb: &str) -> String {
    format!("/{verb}-{}-{}", kind.resource.group.replace('.', "-"), kind.resource.kind.to_lowercase())
}

fn admission(kind: &ServedKind, object: &Value, old: Option<&Value>) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "u", "kind": {"group": kind.resource.group, "kind": kind.resource.kind}, "namespace": "ns", "name": "web",
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "object": object, "oldObject": old,
    }})
}

fn conversion(kind: &ServedKind, object: &Value, version: &str) -> Value {
    json!({"apiVersion": "apiextensions.k8s.io/v1", "request": {
        "uid": "u", "desiredAPIVersion": format!("{}/{version}", kind.resource.group), "objects": [object],
    }})
}

fn versions(kind: &ServedKind) -> Vec<String> {
    (kind.definition)().spec.versions.into_iter().map(|version| version.name).collect()
}

/// Makes objects of any served version that fit its schema, with extreme values in any field.
fn objects(kind: &'static ServedKind) -> impl Fn(&mut Rng) -> Value {
    let mut samples = generate::samples(kind.resource.kind);
    samples.retain(|sample| {
        sample["apiVersion"].as_str().is_some_and(|version| version.starts_with(kind.resource.group))
    });
    let versions = json!((kind.definition)().spec.versions);
    move |rng| {
        let version = rng.choice(versions.as_array().unwrap()).unwrap();
        let (name, schema) = (version["name"].as_str().unwrap(), &version["schema"]["openAPIV3Schema"]);
        let sample = rng
            .choice(&samples)
            .map(|sample| (kind.convert)(sample.clone(), name).unwrap())
            .unwrap_or_default();
        let mut object = json!({
            "apiVersion": format!("{}/{name}", kind.resource.group),
            "kind": kind.resource.kind,
            "metadata": {"name": "web", "namespace": "ns", "uid": "u", "resourceVersion": "1"},
        });
        for part in ["spec", "status"] {
            object[part] = generate::fitting(rng, &schema["properties"][part], &sample[part]);
        }
        object
    }
}

fn check_conversion(kind: &'static ServedKind) {
    let (server, versions) = (KindServer::of(kind), versions(kind));
    fuzz(60, objects(kind), |object| {
        let own = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
        for other in versions.iter().filter(|version| **version != own) {
            let back = server.convert(&server.convert(object, other), own);
            assert_eq!(json!(json_patch::diff(object, &back)), json!([]));
        }
    });
}

fn check_odd_objects(kind: &'static ServedKind) {
    let (server, objects) = (KindServer::of(kind), objects(kind));
    let pair = |rng: &mut Rng| {
        let old = objects(rng);
        let mut new = old.clone();
        // The schema keeps most of this from a webhook, but not from a template, which it leaves open.
        generate::damage(rng, &mut new["spec"]);
        json!([old, new])
    };
    let admitted = Cell::new(0);
    fuzz(60, pair, |pair| {
        for (object, old) in
            [(&pair[0], None), (&pair[1], None), (&pair[1], Some(&pair[0])), (&pair[0], Some(&pair[1]))]
        {
            assert_eq!(server.admit("mutate", object, old)["allowed"], true);
            let verdict = server.admit("validate", object, old);
            let stored = (kind.convert)(object.clone(), kind.resource.version).unwrap();
            let spec_error = (kind.cached_spec_error)(&stored.to_string())
                .expect("a bad spec stays in the cache, to be reported");
            if verdict["allowed"] == false {
                assert!(verdict["status"]["details"]["causes"][0]["field"].is_string(), "{verdict}");
            } else if old.is_none() {
                // The API server drops a null before admission, except in a template.
                let error = spec_error.filter(|error| !error.contains("invalid type: null"));
                assert_eq!(error, None, "it was admitted");
                admitted.set(admitted.get() + 1);
            }
        }
    });
    assert!(admitted.get() > 0, "no case got past the first checks");
}

fn check_damaged_reviews(kind: &'static ServedKind) {
    let (server, objects) = (KindServer::of(kind), objects(kind));
    let versions = versions(kind);
    let review = |rng: &mut Rng| {
        let (object, version) = (objects(rng), rng.choice(&versions).unwrap());
        let mut review = if rng.bool() {
            admission(kind, &object, Some(&object))
        } else {
            conversion(kind, &object, version)
        };
        generate::damage(rng, &mut review);
        let mut body = review.to_string();
        if rng.u8(..8) == 0 {
            body.truncate(body.floor_char_boundary(rng.usize(..body.len())));
        }
        body
    };
    fuzz(40, review, |body| {
        for path in [path(kind, "mutate"), path(kind, "validate")]
            .into_iter()
            .chain((versions.len() > 1).then(|| "/convert".into()))
        {
            if let Some(response) = server.post(&path, body) {
                assert!(
                    response["allowed"].is_boolean() || response["result"]["status"].is_string(),
                    "{response}"
                );
            }
        }
    });
}

/// Runs `test` for every kind of the suite, each in a thread that a failure names.
fn for_every_kind(test: fn(&'static ServedKind)) {
    assert_eq!(refit_suite::kinds().count(), refit_api::definitions().len());
    for kind in refit_suite::kinds() {
        let thread = std::thread::Builder::new().name(kind.resource.kind.into()).spawn(move || test(kind));
        assert!(thread.unwrap().join().is_ok(), "it fails for {}", kind.resource.kind);
    }
}

#[test]
fn conversion_loses_nothing() {
    for_every_kind(check_conversion);
}

#[test]
fn odd_objects_are_refused_by_field_or_usable() {
    for_every_kind(check_odd_objects);
}

#[test]
fn damaged_reviews_get_an_answer() {
    for_every_kind(check_damaged_reviews);
}
