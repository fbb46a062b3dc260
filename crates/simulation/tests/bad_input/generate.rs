//! Generates unusual text, unusual JSON, and real objects with unusual parts.

use std::fs;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Pieces of quantities, percentages, ranges, selectors, images, times and JSON, and characters that break them.
const FRAGMENTS: &str = "0 1 7 100 007 2147483647 2147483648 9223372036854775808 99999999999999999999999999999999999999999 \
    - + . % e E e-9 e999 m Mi Gi Ei k , = != ! ( ) in notin / : @ sha256 a web A_b é ９ 💥 \0 \u{1b} \\ \" { } [ ] $patch \
    2026-01-05T10:00:00Z T Z";

pub(crate) fn text(rng: &mut Rng) -> String {
    let fragments: Vec<_> = FRAGMENTS.split(' ').chain([" ", "\n"]).collect();
    (0..rng.usize(..=5)).map(|_| fragments[rng.usize(..fragments.len())]).collect()
}

fn integer(rng: &mut Rng) -> Value {
    rng.choice([0, 0, 1, 1, 2, 50, -1, 2_000_000_000, i32::MAX, i32::MIN]).into()
}

pub(crate) fn value(rng: &mut Rng) -> Value {
    match rng.u8(..12) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 | 3 => integer(rng),
        4 => {
            rng.choice([json!(1e300), json!(-0.5), json!(u64::MAX), json!(i64::MIN), json!(i64::MAX)]).into()
        }
        5 => (0..rng.usize(..3)).map(|_| value(rng)).collect(),
        6 => (0..rng.usize(..3)).map(|_| (text(rng), value(rng))).collect(),
        _ => text(rng).into(),
    }
}

/// Returns a random part of `value`, at any depth.
pub(crate) fn part<'a>(rng: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let size = value.as_object().map(Map::len).or(value.as_array().map(Vec::len)).unwrap_or(0);
    if size == 0 || rng.u8(..8) == 0 {
        return value;
    }
    let at = rng.usize(..size);
    let child = match value {
        Value::Object(fields) => fields.values_mut().nth(at),
        list => list.get_mut(at),
    };
    part(rng, child.expect("it has that many"))
}

/// Changes a few parts. JSON that is held as text, as in annotations, is damaged from within.
pub(crate) fn damage(rng: &mut Rng, whole: &mut Value) {
    for _ in 0..rng.usize(1..=3) {
        let target = part(rng, whole);
        let inner = target.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        match (target, inner.filter(|inner| inner.is_object() || inner.is_array())) {
            (target, Some(mut inner)) if rng.u8(..4) > 0 => {
                damage(rng, &mut inner);
                *target = inner.to_string().into();
            }
            (Value::Array(list), _) if rng.bool() => list.extend(list.clone()),
            (Value::Object(fields), _) if rng.bool() => fields.retain(|_, _| rng.u8(..3) > 0),
            (Value::String(string), _) if rng.bool() => string.push_str(&text(rng)),
            (target @ Value::Number(_), _) if rng.bool() => *target = integer(rng),
            (target, _) => *target = value(rng),
        }
    }
}

/// Returns a value that the API server lets through under this OpenAPI schema. Where `sample` has a value, it is often kept.
pub(crate) fn fitting(rng: &mut Rng, schema: &Value, sample: &Value) -> Value {
    if !sample.is_null() && rng.u8(..3) == 0 {
        return sample.clone();
    }
    if let Some(choices) = schema["enum"].as_array() {
        return rng.choice(choices).cloned().into();
    }
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(fields)) => {
            let is_required =
                |key: &str| schema["required"].as_array().is_some_and(|all| all.contains(&key.into()));
            let mut object = Map::new();
            for (key, field) in fields {
                if is_required(key) || rng.u8(..8) < if sample[key].is_null() { 3 } else { 7 } {
                    object.insert(key.clone(), fitting(rng, field, &sample[key]));
                }
            }
            object.into()
        }
        (Some("object"), _) if schema["additionalProperties"].is_object() => {
            let field =
                |at| (format!("key{at}"), fitting(rng, &schema["additionalProperties"], &Value::Null));
            (0..2).map(field).collect()
        }
        (Some("object"), _) => Some(sample.clone()).filter(Value::is_object).unwrap_or_else(|| json!({})),
        (Some("array"), _) => {
            (0..rng.usize(..3)).map(|at| fitting(rng, &schema["items"], &sample[at])).collect()
        }
        (Some("boolean"), _) => rng.bool().into(),
        (Some("integer" | "number"), _) => integer(rng),
        (Some("string"), _) if schema["format"] == "date-time" => "2026-01-05T10:00:00Z".into(),
        (Some("string"), _) => {
            let choices = [text(rng), "web".into(), "RollingUpdate".into(), "OnDelete".into()];
            rng.choice(choices).into()
        }
        _ => {
            let choices = [integer(rng), "50%".into(), "1Gi".into(), text(rng).into()];
            rng.choice(choices).into()
        }
    }
}

/// Returns the objects of this kind among the examples, and among those that OpenKruise left in a cluster.
pub(crate) fn samples(kind: &str) -> Vec<Value> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let files =
        ["examples", "crates/api/testdata"].map(|folder| fs::read_dir(format!("{root}/{folder}")).unwrap());
    let mut files: Vec<_> = files.into_iter().flatten().map(|file| file.unwrap().path()).collect();
    files.sort();
    let mut objects = Vec::new();
    for text in
        files.iter().filter_map(|file| fs::read_to_string(file).ok()).filter(|text| text.contains(kind))
    {
        match serde_json::from_str::<Value>(&text) {
            Ok(list) => objects.extend(list["items"].as_array().into_iter().flatten().cloned()),
            Err(_) => objects
                .extend(serde_yaml::Deserializer::from_str(&text).map(|it| Value::deserialize(it).unwrap())),
        }
    }
    objects.retain(|object| object["kind"] == kind);
    objects
}
