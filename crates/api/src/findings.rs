//! What validation has to say about an object.

use std::fmt::Display;

use crate::{Amount, Gate, Gates, IntOrString, names};

const UNKNOWN_FIELD: &str = "there is no field ";

/// A fault in one field, such as `spec.updateStrategy.partition`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub struct FieldError {
    pub path: String,
    pub message: String,
}

impl FieldError {
    /// Makes an error for the field at `path`.
    pub fn new(path: impl Display, message: impl Display) -> Self {
        Self { path: path.to_string(), message: message.to_string() }
    }

    /// Makes the error for a field that Kubernetes does not know. The webhook refuses it, warns of it or ignores it,
    /// as the request's field validation asks.
    pub fn unknown_field(path: &str) -> Self {
        let name = path.rsplit('.').next().unwrap_or(path);
        Self::new(path, format_args!("{UNKNOWN_FIELD}{name:?} here"))
    }

    /// Returns whether [`Self::unknown_field`] made this error, whatever has become of its path since.
    pub fn is_unknown_field(&self) -> bool {
        self.message.starts_with(UNKNOWN_FIELD)
    }
}

/// Errors refuse a write; warnings are shown to whoever made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Notes a fault that refuses the write.
    pub fn error(&mut self, path: impl Display, message: impl Display) {
        self.errors.push(FieldError::new(path, message));
    }

    /// Notes a warning for whoever made the write.
    pub fn warn(&mut self, path: impl Display, message: impl Display) {
        self.warnings.push(format!("{path}: {message}"));
    }

    /// Warns that the field does nothing, if `gate` is off.
    pub fn warn_unless_on(&mut self, path: impl Display, gate: Gate, gates: &Gates) {
        if !gates.is_on(gate) {
            self.warn(path, format_args!("has no effect until feature gate {gate} is on"));
        }
    }

    /// Returns `value`, unless there are errors.
    pub fn into_result<T>(self, value: T) -> Result<T, Vec<FieldError>> {
        if self.errors.is_empty() { Ok(value) } else { Err(self.errors) }
    }

    /// Reads a number that must not be negative.
    pub fn count(&mut self, path: impl Display, given: Option<impl Into<i64>>) -> Option<u32> {
        let count = IntOrString::Int(given?.into());
        self.amount(path, Some(&count)).map(|count| count.round_down(0))
    }

    /// Reads a count or percentage.
    pub fn amount(&mut self, path: impl Display, given: Option<&IntOrString>) -> Option<Amount> {
        Amount::try_from(given?).map_err(|error| self.error(path, error)).ok()
    }

    /// Reads one of a closed set of words. As in Go, an empty string is unset.
    pub fn choice<T: Copy>(
        &mut self,
        path: impl Display,
        given: Option<&str>,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let given = given.filter(|given| !given.is_empty())?;
        let found = choices.iter().find(|(word, _)| *word == given);
        if found.is_none() {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.error(path, format_args!("{given:?} is not one of {}", words.join(", ")));
        }
        found.map(|(_, choice)| *choice)
    }

    pub(crate) fn label_key(&mut self, path: impl Display, key: &str) {
        if !names::is_label_key(key) {
            self.error(path, format_args!("{key:?} is not a name such as \"tier\" or \"example.com/tier\""));
        }
    }

    pub(crate) fn label_value(&mut self, path: impl Display, value: &str) {
        if !names::is_label_value(value) {
            let rule = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
            self.error(path, format_args!("{value:?} is not a label value: {rule}"));
        }
    }
}
