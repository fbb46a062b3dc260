//! Admission requests and answers, and their wire form.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use refit_api::{FieldError, Findings};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A refusal lists no more errors than this, however many the object has.
const MAX_CAUSES: usize = 50;
/// A path is cut to this length, which is enough to find the field.
const MAX_PATH: usize = 120;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdmissionReview {
    pub(crate) api_version: String,
    pub(crate) request: Request,
}

/// What a request does to its object.
#[derive(Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum AdmissionOperation {
    Create,
    Update,
    Delete,
    Connect,
}

/// What the API server asks about.
#[derive(Clone, Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    kind: GroupKind,
    pub operation: AdmissionOperation,
    #[serde(default)]
    pub namespace: String,
    /// The name is empty while the API server has yet to generate it.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub(crate) user_info: UserInfo,
    #[serde(default)]
    pub dry_run: bool,
    /// The object is null for a deletion.
    #[serde(default)]
    pub object: Value,
    pub old_object: Option<Value>,
    /// The options of the write. A patch arrives with those of the creation or update that it amounts to.
    #[serde(default)]
    pub(crate) options: Value,
}

#[derive(Clone, Deserialize, Debug)]
struct GroupKind {
    group: String,
    kind: String,
}

#[derive(Clone, Deserialize, Debug, Default)]
#[serde(default)]
pub(crate) struct UserInfo {
    pub(crate) username: String,
    pub(crate) uid: String,
    pub(crate) groups: Option<Vec<String>>,
    pub(crate) extra: Option<Value>,
}

impl Request {
    /// Returns the API group of the object.
    pub fn group(&self) -> &str {
        &self.kind.group
    }

    /// Returns the kind of the object.
    pub fn kind(&self) -> &str {
        &self.kind.kind
    }

    /// Returns the name of the user who made the request.
    pub fn username(&self) -> &str {
        &self.user_info.username
    }

    /// Returns whether the value at a JSON pointer is new or differs from the stored value.
    pub fn changes(&self, pointer: &str) -> bool {
        self.object.pointer(pointer) != self.old_object.as_ref().and_then(|old| old.pointer(pointer))
    }

    /// Returns whether the object is already being deleted.
    pub fn is_terminating(&self) -> bool {
        self.old_object.as_ref().is_some_and(|old| !old["metadata"]["deletionTimestamp"].is_null())
    }
}

/// The answer to a [`Request`].
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// Admits the request, with the object changed to this value.
    Mutate(Value),
    /// Acts like `Mutate`, and gives the user a warning.
    MutateAndWarn(Value, String),
    /// Refuses with 422 if there are errors. Warnings reach the user either way.
    Judged(Findings),
    Refuse {
        code: u16,
        reason: &'static str,
        message: String,
    },
    /// Acts like `Refuse`, and adds a cause that programs can read in the status's `details`.
    RefuseBecause {
        code: u16,
        reason: &'static str,
        message: String,
        cause: (&'static str, String),
    },
}

impl Verdict {
    pub(crate) fn into_review(self, api_version: &str, request: &Request) -> Value {
        let mut response = json!({ "uid": request.uid, "allowed": true });
        match self {
            Self::Allow => {}
            Self::Mutate(object) => {
                let patch = json_patch::diff(&request.object, &object);
                if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
                }
            }
            Self::MutateAndWarn(object, warning) => {
                let mut review = Self::Mutate(object).into_review(api_version, request);
                review["response"]["warnings"] = json!([warning]);
                return review;
            }
            Self::Judged(Findings { errors, warnings }) => {
                if !warnings.is_empty() {
                    response["warnings"] = warnings.iter().map(ToString::to_string).collect();
                }
                if !errors.is_empty() {
                    response["status"] = invalid(request, &errors);
                }
            }
            Self::Refuse { code, reason, message } => response["status"] = failure(code, reason, &message),
            Self::RefuseBecause { code, reason, message, cause: (cause, value) } => {
                response["status"] = failure(code, reason, &message);
                response["status"]["details"] = json!({"causes": [{"reason": cause, "message": value}]});
            }
        }
        response["allowed"] = response.get("status").is_none().into();
        json!({ "apiVersion": api_version, "kind": "AdmissionReview", "response": response })
    }
}

/// Answers a well-formed review whose object the API server can read but Refit cannot. An HTTP error would tell the
/// user nothing, and would admit the object wherever failures are ignored.
pub(crate) fn refuse_unreadable_object(body: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Envelope<'a> {
        api_version: String,
        #[serde(borrow)]
        request: BTreeMap<&'a str, &'a RawValue>,
    }

    let mut json = serde_json::Deserializer::from_slice(body);
    let error = serde_path_to_error::deserialize::<_, AdmissionReview>(&mut json).err()?;
    let path = error.path().to_string();
    let path = path.strip_prefix("request.object.").or(path.strip_prefix("request.oldObject."))?;
    let is_too_deep = error.inner().to_string().starts_with("recursion limit");
    let error = FieldError {
        path: path[..path.floor_char_boundary(MAX_PATH)].to_owned(),
        message: if is_too_deep { "is nested too deeply" } else { "cannot be read" }.to_owned(),
    };

    let Envelope { api_version, mut request } = serde_json::from_slice(body).ok()?;
    request.retain(|field, _| !matches!(*field, "object" | "oldObject"));
    let request = serde_json::from_str(&serde_json::to_string(&request).ok()?).ok()?;
    Some(
        Verdict::Judged(Findings { errors: vec![error], warnings: Vec::new() })
            .into_review(&api_version, &request),
    )
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({ "status": "Failure", "code": code, "reason": reason, "message": message })
}

fn invalid(request: &Request, errors: &[FieldError]) -> Value {
    let (listed, unlisted) = errors.split_at(errors.len().min(MAX_CAUSES));
    let mut lines: Vec<_> = listed.iter().map(|error| format!("{}: {}", error.path, error.message)).collect();
    if !unlisted.is_empty() {
        lines.push(format!("and {} more", unlisted.len()));
    }
    let message = format!("{} {:?} is invalid: {}", request.kind(), request.name, lines.join("; "));
    let cause = |error: &FieldError| json!({ "reason": "FieldValueInvalid", "field": error.path, "message": error.message });
    let mut status = failure(422, "Invalid", &message);
    status["details"] = json!({
        "group": request.kind.group,
        "kind": request.kind(),
        "name": request.name,
        "causes": listed.iter().map(cause).collect::<Value>(),
    });
    status
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn request(operation: &str, object: Value, old: Value) -> Request {
        serde_json::from_value(json!({
            "uid": "u", "kind": { "group": "apps.kruise.io", "kind": "CloneSet" }, "operation": operation,
            "namespace": "shop", "name": "web", "object": object, "oldObject": old,
        }))
        .unwrap()
    }

    fn answer(verdict: Verdict) -> Value {
        verdict.into_review("admission.k8s.io/v1", &request("CREATE", json!({ "a": 1 }), Value::Null))["response"]
            .take()
    }

    #[test]
    fn a_refusal_names_the_field_in_its_message_and_its_causes() {
        let errors = vec![FieldError { path: "spec.replicas".into(), message: "too few".into() }];
        let response = answer(Verdict::Judged(Findings { errors, warnings: vec![] }));
        assert_eq!(response["allowed"], false);
        assert_eq!(response["status"]["code"], 422);
        assert_eq!(response["status"]["message"], "CloneSet \"web\" is invalid: spec.replicas: too few");
        assert_eq!(response["status"]["details"]["causes"][0]["field"], "spec.replicas");
    }

    #[test]
    fn only_a_changed_object_gives_a_patch() {
        assert_eq!(answer(Verdict::Mutate(json!({ "a": 1 }))), json!({ "uid": "u", "allowed": true }));
        let response = answer(Verdict::Mutate(json!({ "a": 1, "b": 2 })));
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
        let patch: Value = serde_json::from_slice(&patch).unwrap();
        assert_eq!(patch, json!([{ "op": "add", "path": "/b", "value": 2 }]));
    }
}
