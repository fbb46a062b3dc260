//! Encodings that must agree with Go programs byte for byte.

use serde::Serialize;
use serde_json::Value;

/// Compact JSON with Go's escapes. Fields keep their order; a value that JSON cannot hold gives `null`.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string(value).unwrap_or_else(|_| "null".into());
    let mut escaped = String::with_capacity(plain.len());
    for character in plain.chars() {
        match character {
            '<' => escaped.push_str("\\u003c"),
            '>' => escaped.push_str("\\u003e"),
            '&' => escaped.push_str("\\u0026"),
            '\u{2028}' => escaped.push_str("\\u2028"),
            '\u{2029}' => escaped.push_str("\\u2029"),
            other => escaped.push(other),
        }
    }
    escaped
}

/// Lowers the case of all keys and drops nulls, because Go ignores both when it decodes JSON.
pub fn with_lenient_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_lenient_keys).collect(),
        Value::Object(fields) => (fields.into_iter())
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.to_lowercase(), with_lenient_keys(field)))
            .collect(),
        scalar => scalar,
    }
}

/// The hash that the kubelet and OpenKruise take of JSON text: FNV-1a over Go's dump of its bytes.
pub fn hash(text: &str) -> u32 {
    let bytes: Vec<_> = text.bytes().map(|byte| byte.to_string()).collect();
    let dump = format!("([]uint8)[{}]", bytes.join(" "));
    dump.bytes().fold(FNV_OFFSET, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME))
}

/// Computes FNV-1, the hash that revisions are named with.
pub(crate) fn fnv1(text: &str) -> u32 {
    text.bytes().fold(FNV_OFFSET, |hash, byte| hash.wrapping_mul(FNV_PRIME) ^ u32::from(byte))
}

/// Computes the 64-bit FNV-1a hash, which is the same in every release and so can be stored.
pub fn fnv1a_64(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

const FNV_OFFSET: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_agree_with_the_kubelet_and_openkruise() {
        assert_eq!(hash("null"), 86_995_377);
        assert_eq!(hash(r#"{"image":"web:2","name":"app"}"#), 863_474_606);
        assert_eq!(hash(r#"[{"name":"MODE","value":"blue"}]"#), 3_468_612_582);
    }

    #[test]
    fn json_escapes_what_go_escapes() {
        let escapes = ["003c", "003e", "0026", "2028", "2029"].map(|code| format!("\\u{code}")).concat();
        assert_eq!(json(&"<>&\u{2028}\u{2029}é"), format!("\"{escapes}é\""));
    }
}
