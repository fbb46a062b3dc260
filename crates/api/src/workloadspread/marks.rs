//! What a spread writes on its pods.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::items;

/// Pod annotation holding a [`Membership`].
pub const MEMBERSHIP: &str = "apps.kruise.io/matched-workloadspread";
/// Pod annotation holding [`Pinned`].
pub const PINNED: &str = "refit.dev/set-by-subset";

/// The only record of which subset a pod is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// The spread's name.
    pub name: String,
    pub subset: String,
    /// This is the ID under which the pod was reserved, if the pod had no name yet. It is not the pod's UID.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Membership {
    /// The membership in the spread of this name that a pod's annotation states.
    pub fn parse(annotation: Option<&str>, spread: &str) -> Option<Self> {
        serde_json::from_str(annotation?).ok().filter(|membership: &Self| membership.name == spread)
    }
}

/// The fields that a subset's patch has set and an in-place update must leave alone, as words such as
/// `image:app`, `limits.cpu:app` or `labels:tier`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pinned<'a>(pub &'a str);

impl Pinned<'_> {
    /// Returns the annotation for a pod that got this patch. The text is empty if the patch sets nothing that
    /// changes in place.
    pub fn by(patch: &Value) -> String {
        let mut words = Vec::new();
        for map in ["labels", "annotations"] {
            let keys = patch["metadata"][map].as_object().into_iter().flat_map(|entries| entries.keys());
            words.extend(keys.map(|key| format!("{map}:{key}")));
        }
        for container in items(&patch["spec"]["containers"]) {
            let name = container["name"].as_str().unwrap_or_default();
            words.extend(container.get("image").map(|_| format!("image:{name}")));
            for section in ["limits", "requests"] {
                let set =
                    ["cpu", "memory"].into_iter().filter(|it| sets(container, &["resources", section, it]));
                words.extend(set.map(|resource| format!("{section}.{resource}:{name}")));
            }
        }
        words.join(" ")
    }

    /// `field` is `labels` or `annotations` with a key, or else a container's field with its name.
    pub fn has(self, field: &str, name: &str) -> bool {
        self.0.split(' ').any(|word| word.split_once(':') == Some((field, name)))
    }
}

/// Whether a patch decides the value at `path`, be it by replacing or deleting something that holds it.
fn sets(patch: &Value, path: &[&str]) -> bool {
    let Some((key, rest)) = path.split_first() else { return true };
    patch.is_null() || patch.get("$patch").is_some() || patch.get(key).is_some_and(|part| sets(part, rest))
}
