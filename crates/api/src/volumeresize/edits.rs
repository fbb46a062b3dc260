//! The annotations in which admission records that a claim template's size was edited.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{REQUESTED_STORAGE, RESIZED_TEMPLATES, Sizes};
use crate::Quantity;

/// The JSON pointer to the size in a PVC or a claim template.
pub const REQUEST: &str = "/spec/resources/requests/storage";

/// Parses the value of [`REQUESTED_STORAGE`]. Entries that cannot be read are ignored.
pub fn parse_sizes(annotation: Option<&str>) -> Sizes {
    let given: BTreeMap<String, Value> =
        annotation.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let sizes =
        given.into_iter().filter_map(|(template, size)| Some((template, Quantity::from_json(&size)?)));
    sizes.filter(|(_, size)| *size > Quantity::default()).collect()
}

/// The edits of a CloneSet's sizes that its PVCs follow by growing. No rollout replaces a PVC for such an edit.
#[derive(Debug, Default)]
pub struct SizeEdits {
    pub sizes: Sizes,
    /// Hashes of claim templates that differ from each other only in sizes, oldest first.
    pub hashes: Vec<String>,
}

impl SizeEdits {
    /// Reads the edits from a CloneSet's annotations.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        let hashes = annotation(RESIZED_TEMPLATES).unwrap_or_default().split_terminator(',');
        SizeEdits {
            sizes: parse_sizes(annotation(REQUESTED_STORAGE)),
            hashes: hashes.map(String::from).collect(),
        }
    }

    /// Reads the edits from a CloneSet's JSON.
    pub fn of(set: &Value) -> Self {
        Self::read(|key| set["metadata"]["annotations"][key].as_str())
    }

    /// Returns whether the PVCs of this claim template grow to its present size.
    pub fn cover(&self, template: &Value) -> bool {
        let requested = template["metadata"]["name"].as_str().and_then(|name| self.sizes.get(name));
        requested.is_some_and(|size| template.pointer(REQUEST).and_then(Quantity::from_json) == Some(*size))
    }

    /// Returns whether the claim templates with these two hashes are the same, apart from such edits.
    pub fn are_all_between(&self, one: &str, other: &str) -> bool {
        one == other || [one, other].iter().all(|hash| self.hashes.iter().any(|known| known == hash))
    }

    /// Gives the claim templates `earlier` the sizes of `present` that these edits cover.
    pub fn carry_back(&self, present: &[Value], earlier: &mut [Value]) {
        for template in present.iter().filter(|template| self.cover(template)) {
            let before = earlier.iter_mut().find(|it| it["metadata"]["name"] == template["metadata"]["name"]);
            if let Some((size, request)) =
                template.pointer(REQUEST).zip(before.and_then(|it| it.pointer_mut(REQUEST)))
            {
                *request = size.clone();
            }
        }
    }
}
