//! Admission and conversion of every kind, through the webhook's own HTTP handler.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use http::StatusCode;
use http_body_util::{BodyExt, Full};
use refit_api::{Gate, Gates, Kind};
use refit_cache::{Custom, View};
use refit_webhook::{HttpApi, Webhooks};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{fuzz, generate};

struct Server {
    api: HttpApi,
    runtime: Runtime,
}

impl Server {
    fn of<K: Kind>() -> Self {
        let gates = Gate::all()
            .fold(Gates::default(), |gates, gate| gates.with(gate, gate != Gate::TemplateNoDefaults));
        let mut webhooks = Webhooks::new(gates);
        webhooks.add_kind::<K>(());
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        Server { api: HttpApi::new(Arc::new(webhooks)), runtime }
    }

    /// The review's response, or `None` for a request that cannot be read. A panic is answered with 500.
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

    fn admit<K: Kind>(&self, verb: &str, object: &Value, old: Option<&Value>) -> Value {
        self.post(&path::<K>(verb), &admission::<K>(object, old).to_string()).expect("the review is sound")
    }

    fn convert<K: Kind>(&self, object: &Value, version: &str) -> Value {
        let mut response = self.post("/convert", &conversion::<K>(object, version).to_string()).unwrap();
        assert_eq!(response["result"]["status"], "Success", "{response}");
        response["convertedObjects"][0].take()
    }
}

fn path<K: Kind>(verb: &str) -> String {
    format!("/{verb}-{}-{}", K::GROUP.replace('.', "-"), K::KIND.to_lowercase())
}

fn admission<K: Kind>(object: &Value, old: Option<&Value>) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "u", "kind": {"group": K::GROUP, "kind": K::KIND}, "namespace": "ns", "name": "web",
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "object": object, "oldObject": old,
    }})
}

fn conversion<K: Kind>(object: &Value, version: &str) -> Value {
    json!({"apiVersion": "apiextensions.k8s.io/v1", "request": {
        "uid": "u", "desiredAPIVersion": format!("{}/{version}", K::GROUP), "objects": [object],
    }})
}

/// Makes objects of any served version that fit its schema, with extreme values in any field.
fn objects<K: Kind>() -> impl Fn(&mut Rng) -> Value {
    let mut samples = generate::samples(K::KIND);
    samples
        .retain(|sample| sample["apiVersion"].as_str().is_some_and(|version| version.starts_with(K::GROUP)));
    let versions = json!(K::definition().spec.versions);
    move |rng| {
        let version = rng.choice(versions.as_array().unwrap()).unwrap();
        let (name, schema) = (version["name"].as_str().unwrap(), &version["schema"]["openAPIV3Schema"]);
        let sample =
            rng.choice(&samples).map(|sample| K::convert(sample.clone(), name).unwrap()).unwrap_or_default();
        let mut object = json!({
            "apiVersion": format!("{}/{name}", K::GROUP),
            "kind": K::KIND,
            "metadata": {"name": "web", "namespace": "ns", "uid": "u", "resourceVersion": "1"},
        });
        for part in ["spec", "status"] {
            object[part] = generate::fitting(rng, &schema["properties"][part], &sample[part]);
        }
        object
    }
}

fn conversion_loses_nothing<K: Kind>() {
    let server = Server::of::<K>();
    fuzz(60, objects::<K>(), |object| {
        let own = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
        for other in K::VERSIONS.iter().filter(|version| **version != own) {
            let back = server.convert::<K>(&server.convert::<K>(object, other), own);
            assert_eq!(json!(json_patch::diff(object, &back)), json!([]));
        }
    });
}

fn odd_objects_are_refused_by_field_or_usable<K: Kind + PartialEq>() {
    let (server, objects) = (Server::of::<K>(), objects::<K>());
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
            assert_eq!(server.admit::<K>("mutate", object, old)["allowed"], true);
            let verdict = server.admit::<K>("validate", object, old);
            let stored = K::convert(object.clone(), K::STORED_VERSION).unwrap();
            let cached = Custom::<K>::decode(&stored.to_string())
                .expect("a bad spec stays in the cache, to be reported");
            if verdict["allowed"] == false {
                assert!(verdict["status"]["details"]["causes"][0]["field"].is_string(), "{verdict}");
            } else if old.is_none() {
                // The API server drops a null before admission, except in a template.
                let error = cached.spec.err().filter(|error| !error.contains("invalid type: null"));
                assert_eq!(error, None, "it was admitted");
                admitted.set(admitted.get() + 1);
            }
        }
    });
    assert!(admitted.get() > 0, "no case got past the first checks");
}

fn damaged_reviews_get_an_answer<K: Kind>() {
    let (server, objects) = (Server::of::<K>(), objects::<K>());
    let review = |rng: &mut Rng| {
        let (object, version) = (objects(rng), rng.choice(K::VERSIONS).unwrap());
        let mut review = if rng.bool() {
            admission::<K>(&object, Some(&object))
        } else {
            conversion::<K>(&object, version)
        };
        generate::damage(rng, &mut review);
        let mut body = review.to_string();
        if rng.u8(..8) == 0 {
            body.truncate(body.floor_char_boundary(rng.usize(..body.len())));
        }
        body
    };
    fuzz(40, review, |body| {
        for path in [path::<K>("mutate"), path::<K>("validate")]
            .into_iter()
            .chain((K::VERSIONS.len() > 1).then(|| "/convert".into()))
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

macro_rules! for_kinds {
    ($($module:ident: $kind:ty,)*) => {
        $(mod $module {
            #[test]
            fn conversion_loses_nothing() {
                super::conversion_loses_nothing::<$kind>();
            }

            #[test]
            fn odd_objects_are_refused_by_field_or_usable() {
                super::odd_objects_are_refused_by_field_or_usable::<$kind>();
            }

            #[test]
            fn damaged_reviews_get_an_answer() {
                super::damaged_reviews_get_an_answer::<$kind>();
            }
        })*

        #[test]
        fn no_kind_is_left_out() {
            assert_eq!([$(<$kind>::KIND),*].len(), refit_api::definitions().len());
        }
    };
}

for_kinds! {
    clone_set: refit_api::cloneset::CloneSet,
    stateful_set: refit_api::statefulset::StatefulSet,
    daemon_set: refit_api::daemonset::DaemonSet,
    budget: refit_api::podunavailablebudget::PodUnavailableBudget,
    spread: refit_api::workloadspread::WorkloadSpread,
    united_deployment: refit_api::uniteddeployment::UnitedDeployment,
    sidecar_set: refit_api::sidecarset::SidecarSet,
    recreate_request: refit_api::containerrecreaterequest::ContainerRecreateRequest,
    node_image: refit_api::images::NodeImage,
    pull_job: refit_api::images::ImagePullJob,
    list_pull_job: refit_api::images::ImageListPullJob,
    volume_resize: refit_api::volumeresize::VolumeResize,
}
