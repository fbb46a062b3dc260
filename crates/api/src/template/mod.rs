//! Pod templates. They stay raw JSON from the workload to the pod, so fields that Refit has never heard
//! of survive.

mod defaults;
mod difference;
mod normal;
mod revision;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use defaults::apply_defaults;
pub(crate) use defaults::{fill_container, fill_volume};
pub use difference::{InPlaceDifference, first_difference, gate_for_in_place, in_place_difference};
pub use normal::normalize;
pub use revision::{claim_templates_hash, revision_data, revision_hash};
use serde_json::Value;

/// A pod template as compact JSON text, cheap to keep and to clone. `==` compares the text.
#[derive(Clone)]
pub struct Template(Arc<SharedTemplate>);

struct SharedTemplate {
    text: Box<str>,
    normalized_hash: OnceLock<u64>,
}

impl Template {
    /// Keeps the template as compact text.
    pub fn new(template: &Value) -> Self {
        Self(Arc::new(SharedTemplate { text: template.to_string().into(), normalized_hash: OnceLock::new() }))
    }

    /// Parses the template.
    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.as_json()).unwrap_or_default()
    }

    /// Returns the template's JSON text.
    pub fn as_json(&self) -> &str {
        &self.0.text
    }

    /// Returns a hash that is equal for templates that give the same pods, however they are written. It is 64-bit
    /// FNV-1a over the [`normalize`]d JSON.
    pub fn normalized_hash(&self) -> u64 {
        *self.0.normalized_hash.get_or_init(|| crate::go::fnv1a_64(&normalize(&self.to_value()).to_string()))
    }
}

impl Default for Template {
    fn default() -> Self {
        Self::new(&Value::Object(Default::default()))
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}

impl Eq for Template {}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_json())
    }
}
