//! Answers `/convert`. Conversion needs neither the caches nor the Lease, since filling the caches may depend on
//! conversion.

use anyhow::{Context, anyhow};
use refit_api::{FieldError, Kind};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub(crate) const PATH: &str = "/convert";

pub(crate) struct Converter {
    pub(crate) crd: String,
    group: &'static str,
    kind: &'static str,
    convert: fn(Value, &str) -> Result<Value, FieldError>,
}

impl Converter {
    pub(crate) fn of<K: Kind>() -> Self {
        Self {
            crd: format!("{}.{}", K::PLURAL, K::GROUP),
            group: K::GROUP,
            kind: K::KIND,
            convert: K::convert,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConversionReview<'a> {
    api_version: String,
    #[serde(borrow)]
    request: ConversionRequest<'a>,
}

/// Each object stays text until it is converted, because a long list would take many times its size as a tree.
#[derive(Deserialize)]
struct ConversionRequest<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AnsweredConversionReview {
    api_version: String,
    kind: &'static str,
    response: ConversionResponse,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ConversionResponse {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

pub(crate) fn answer(converters: &[Converter], body: &[u8]) -> serde_json::Result<Vec<u8>> {
    let ConversionReview { api_version, request } = serde_json::from_slice(body)?;
    let converted = request.objects.iter().map(|raw| convert(converters, raw, &request.desired_api_version));
    let (result, converted_objects) = match converted.collect() {
        Ok(objects) => (json!({ "status": "Success" }), objects),
        Err(error) => (json!({ "status": "Failure", "message": format!("{error:#}") }), Vec::new()),
    };
    let response = ConversionResponse { uid: request.uid, result, converted_objects };
    serde_json::to_vec(&AnsweredConversionReview { api_version, kind: "ConversionReview", response })
}

fn convert(converters: &[Converter], raw: &RawValue, api_version: &str) -> anyhow::Result<Box<RawValue>> {
    let object: Value = serde_json::from_str(raw.get())?;
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let converter = converters
        .iter()
        .find(|converter| converter.group == group && object["kind"] == converter.kind)
        .with_context(|| format!("Refit does not convert {} to {api_version:?}", object["kind"]))?;
    let name = object["metadata"]["name"].clone();
    let converted = (converter.convert)(object, version)
        .map_err(|error| anyhow!("{} {name}: {}: {}", converter.kind, error.path, error.message))?;
    Ok(to_raw_value(&converted)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_kind_fails_by_name() {
        let review = json!({ "apiVersion": "apiextensions.k8s.io/v1", "request": {
            "uid": "u", "desiredAPIVersion": "apps.kruise.io/v1beta1", "objects": [{ "kind": "Gadget" }],
        }});
        let answer: Value =
            serde_json::from_slice(&answer(&[], review.to_string().as_bytes()).unwrap()).unwrap();
        assert_eq!(answer["response"]["uid"], "u");
        assert_eq!(answer["response"]["result"]["status"], "Failure");
        assert!(answer["response"]["result"]["message"].as_str().unwrap().contains("Gadget"));
    }
}
