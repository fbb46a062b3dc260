//! Pod templates. They stay raw JSON from the workload to the pod, so fields that Refit has never heard
//! of survive.

mod defaults;
mod difference;
mod normal;
mod pieces;
mod revision;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use defaults::apply_defaults;
pub(crate) use defaults::{fill_container, fill_volume};
pub use difference::{InPlaceDifference, first_difference, gate_for_in_place, in_place_difference};
pub use normal::normalize;
use pieces::TextPieces;
pub use revision::{claim_templates_hash, revision_data, revision_hash};
use serde_json::Value;

/// A pod template as compact JSON text, cheap to keep and to clone. `==` compares the text.
#[derive(Clone)]
pub struct Template(Arc<SharedTemplate>);

struct SharedTemplate {
    text: TextPieces,
    normalized_hash: OnceLock<u64>,
}

impl Template {
    /// Keeps the template as compact text.
    pub fn new(template: &Value) -> Self {
        let text = TextPieces::new(&template.to_string());
        Self(Arc::new(SharedTemplate { text, normalized_hash: OnceLock::new() }))
    }

    /// Parses the template.
    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.0.text.join()).unwrap_or_default()
    }

    /// Returns the length of the template's JSON text.
    pub fn json_bytes(&self) -> usize {
        self.0.text.len()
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
        self.0.text == other.0.text
    }
}

impl Eq for Template {}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text.join())
    }
}
