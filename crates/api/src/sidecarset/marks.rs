//! The labels and annotations of sets, their revisions and their pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Time;

/// On a set or a revision, this annotation is the hash of its containers. On a pod, it holds a [`Stamp`] for each
/// set.
pub const HASH: &str = "kruise.io/sidecarset-hash";
/// Like [`HASH`], with the images left out. While it is equal, a pod can be upgraded in place.
pub const HASH_WITHOUT_IMAGE: &str = "kruise.io/sidecarset-hash-without-image";
/// Pod annotation: the names of its sets, joined by commas.
pub const INJECTED_LIST: &str = "kruise.io/sidecarset-injected-list";
/// Pod annotation: an [`UpdateState`](crate::inplace::UpdateState) for each set.
pub const UPDATE_STATE: &str = "kruise.io/sidecarset-inplace-update-state";
/// Pod annotation: for each set, what Refit notes about an upgrade beyond [`UPDATE_STATE`].
pub const UPGRADE_NOTES: &str = "refit.dev/sidecarset-upgrade";
/// Pod annotation: for each hot-upgraded sidecar, the container that serves.
pub const WORKING_SLOTS: &str = "kruise.io/sidecarset-working-hotupgrade-container";
/// Pod condition whose message says, for each set, whether the pod can be upgraded in place.
pub const UPGRADABLE: &str = "SidecarSetUpgradable";
/// Revision label: the set's name.
pub const SET_NAME: &str = "kruise.io/sidecarset-name";
/// Label of a revision, or of a v1alpha1 set: the user's name for the version.
pub const CUSTOM_VERSION: &str = "apps.kruise.io/sidecarset-custom-version";
/// Set annotation: `true` makes the set a canary of [`BASE`].
pub const CANARY: &str = "apps.kruise.io/sidecarset-canary";
/// Set annotation: the set that a canary displaces.
pub const BASE: &str = "apps.kruise.io/sidecarset-base";

/// Records which revision and sidecars of one set a pod has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stamp {
    pub update_timestamp: Option<Time>,
    pub hash: String,
    pub sidecar_set_name: String,
    pub sidecar_list: Option<Vec<String>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub controller_revision: String,
}

impl Stamp {
    /// The readable stamps of an annotation, by set. Early releases wrote the bare hash.
    pub fn all(annotation: Option<&str>) -> BTreeMap<String, Self> {
        let entries: BTreeMap<String, Value> =
            annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let read = |entry| match entry {
            Value::String(hash) => Some(Self { hash, ..Self::default() }),
            entry => serde_json::from_value(entry).ok(),
        };
        entries.into_iter().filter_map(|(set, entry)| Some((set, read(entry)?))).collect()
    }
}
