//! The request's field validation, for the templates that a CRD's schema leaves open.

use refit_api::Findings;
use serde_json::Value;

use crate::Request;

/// Keeps the errors about unknown fields under `Strict`, drops them under `Ignore`, and otherwise turns them into
/// warnings, worded as the API server's own.
///
/// A field that the stored object has too gives only a warning. Unlike a built-in kind, a template keeps its unknown
/// fields, so a refusal would block every later edit.
pub(crate) fn apply(request: &Request, findings: &mut Findings) {
    let asked = request.options["fieldValidation"].as_str().unwrap_or_default();
    let is_stored = |path: &str| request.old_object.as_ref().is_some_and(|old| has_field(old, path));
    let Findings { errors, warnings } = findings;
    errors.retain(|error| {
        if !error.is_unknown_field() || (asked == "Strict" && !is_stored(&error.path)) {
            return true;
        }
        warnings.extend((asked != "Ignore").then(|| format!("unknown field {:?}", error.path)));
        false
    });
}

/// Whether `value` has a field at a path such as `spec.containers[0].name`. Any item of a list counts, since the
/// write may have moved the items. A key may itself hold dots.
fn has_field(value: &Value, path: &str) -> bool {
    match value {
        _ if path.is_empty() => true,
        Value::Array(items) => {
            let rest = path.strip_prefix('[').and_then(|path| path.split_once(']'));
            rest.is_some_and(|(_, rest)| items.iter().any(|item| has_field(item, rest)))
        }
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            let rest = path.strip_prefix('.').unwrap_or(path).strip_prefix(key.as_str());
            rest.is_some_and(|rest| {
                (rest.is_empty() || rest.starts_with(['.', '['])) && has_field(field, rest)
            })
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use refit_api::FieldError;
    use serde_json::json;

    use super::*;
    use crate::review::tests::request;

    /// Returns how many errors and warnings a misspelt field and one other error come to.
    fn outcome(asked: Value, old: Value) -> (usize, usize) {
        let mut request = request("UPDATE", json!({}), old);
        request.options = json!({"fieldValidation": asked});
        let errors =
            vec![FieldError::unknown_field("spec.containers[1].a.b"), FieldError::new("spec", "is bad")];
        let mut findings = Findings { errors, warnings: Vec::new() };
        apply(&request, &mut findings);
        (findings.errors.len(), findings.warnings.len())
    }

    #[test]
    fn an_unknown_field_is_refused_warned_of_or_ignored_as_the_request_asks() {
        assert_eq!(outcome(json!("Strict"), Value::Null), (2, 0));
        assert_eq!(outcome(json!("Warn"), Value::Null), (1, 1));
        assert_eq!(outcome(Value::Null, Value::Null), (1, 1));
        assert_eq!(outcome(json!("Ignore"), Value::Null), (1, 0));
    }

    #[test]
    fn an_unknown_field_that_is_already_stored_blocks_no_edit() {
        let stored = |container: Value| json!({"spec": {"containers": [container]}});
        assert_eq!(outcome(json!("Strict"), stored(json!({"a.b": 1}))), (1, 1));
        assert_eq!(outcome(json!("Strict"), stored(json!({"a": 1, "b": 1, "a.": 1}))), (2, 0));
    }
}
