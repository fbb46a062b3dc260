//! What an in-place update keeps on the pod. All of its progress lives here, so any manager can resume it.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Time, go};

/// The message of `InPlaceUpdateReady` if the write that closed it recorded no update. Until a baseline is stored, the
/// pod has not been changed in any other way.
pub const CLOSED_AHEAD: &str = "Closed ahead of an in-place update";

/// Resource values by section (`requests`, `limits`) and name.
pub type ResourceValues = BTreeMap<String, BTreeMap<String, String>>;

/// The latest in-place update of a pod. It stays on the pod after the update has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdateState {
    pub revision: String,
    pub update_timestamp: Option<Time>,
    pub last_container_statuses: Option<BTreeMap<String, LastStatus>>,
    #[serde(skip_serializing_if = "is_default")]
    pub update_env_from_metadata: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub update_resources: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub update_images: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub next_container_images: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub next_container_ref_metadata: BTreeMap<String, MetadataPatch>,
    #[serde(skip_serializing_if = "is_default")]
    pub next_container_resources: BTreeMap<String, ResourceValues>,
    /// The restarts that are owed whichever revision the pod gets next.
    #[serde(skip_serializing_if = "is_default")]
    pub next_container_restarts: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pre_check_before_next: Option<PreCheck>,
    #[serde(skip_serializing_if = "is_default")]
    pub container_batches_record: Vec<Batch>,
}

impl UpdateState {
    /// Whether some containers still wait for their batch.
    pub fn has_next_batch(&self) -> bool {
        !(self.next_container_images.is_empty()
            && self.next_container_ref_metadata.is_empty()
            && self.next_container_resources.is_empty()
            && self.next_container_restarts.is_empty())
    }
}

/// A container's image ID from before its image was changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastStatus {
    #[serde(rename = "imageID", default, skip_serializing_if = "is_default")]
    pub image_id: String,
}

/// The containers that must be ready before the next batch starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PreCheck {
    pub containers_required_ready: Vec<String>,
}

/// Containers that were updated together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub timestamp: Option<Time>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<String>,
}

/// An update that is decided and recorded, but not yet applied to the pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Grace {
    pub revision: String,
    #[serde(skip_serializing_if = "is_default")]
    pub container_images: BTreeMap<String, String>,
    /// Metadata that a container reads as environment, so it is written with that container's batch.
    #[serde(skip_serializing_if = "is_default")]
    pub container_ref_metadata: BTreeMap<String, MetadataPatch>,
    #[serde(skip_serializing_if = "is_default")]
    pub container_resources: BTreeMap<String, ResourceValues>,
    /// The containers that restart to read their configuration again.
    #[serde(skip_serializing_if = "is_default")]
    pub container_restarts: BTreeSet<String>,
    #[serde(
        skip_serializing_if = "is_default",
        serialize_with = "to_base64",
        deserialize_with = "from_base64"
    )]
    pub meta_data_patch: MetadataPatch,
    #[serde(skip_serializing_if = "is_default")]
    pub update_env_from_metadata: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub grace_seconds: u32,
}

/// A strategic merge patch of an object's metadata. A key without a value is removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetadataPatch {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub annotations: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub finalizers: Vec<String>,
    #[serde(rename = "$deleteFromPrimitiveList/finalizers", skip_serializing_if = "is_default")]
    pub removed_finalizers: Vec<String>,
}

impl MetadataPatch {
    /// Adds `other` to this patch; `other` wins where both name a key.
    pub fn merge(&mut self, other: &MetadataPatch) {
        self.labels.extend(other.labels.clone());
        self.annotations.extend(other.annotations.clone());
        self.finalizers.extend_from_slice(&other.finalizers);
        self.removed_finalizers.extend_from_slice(&other.removed_finalizers);
    }
}

/// Holds what Refit needs beyond [`UpdateState`] to tell when an update is done. The manager removes the annotation
/// at that point. If the node daemon has opened the gate, the annotation stays, and means nothing once the pod's
/// status shows none of the `replaced` containers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    /// When the update began, in Unix milliseconds. Its second equals the state's `updateTimestamp`.
    pub started_ms: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub containers: BTreeMap<String, ContainerBaseline>,
    /// When the kubelet was known to have seen an update with restarts, in Unix milliseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub synced_ms: Option<i64>,
    /// The containers that the node daemon is to stop, each with its [instance](ContainerBaseline::instance).
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: BTreeMap<String, String>,
    /// The manager has written all of the work, and lets the node daemon open the gate.
    #[serde(skip_serializing_if = "is_default")]
    pub daemon_opens_gate: bool,
    /// No hook follows the update, so the daemon also sets the lifecycle state to `Normal`.
    #[serde(skip_serializing_if = "is_default")]
    pub daemon_ends_state: bool,
    /// The instances that had a successor in the runtime when the daemon opened the gate. They are spelled like
    /// [`ContainerBaseline::instance`].
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: BTreeSet<String>,
}

impl Baseline {
    /// Whether the node daemon has seen a successor of this instance of a container.
    pub fn is_replaced(&self, instance: Option<std::num::NonZeroU64>) -> bool {
        instance.is_some_and(|hash| self.replaced.contains(&instance_text(hash)))
    }
}

/// Spells the hash of a container's ID as a baseline stores it.
pub fn instance_text(hash: impl Into<u64>) -> String {
    format!("{:x}", hash.into())
}

/// A container as it was when its image was changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerBaseline {
    /// The container's ID is kept as the hexadecimal FNV-1a hash that the cache has. The text is empty if the
    /// container had no ID.
    #[serde(skip_serializing_if = "is_default")]
    pub instance: String,
    #[serde(rename = "imageID", skip_serializing_if = "is_default")]
    pub image_id: String,
    /// The image that the pod's spec named.
    pub image: String,
    pub changed_ms: i64,
    /// The kubelet was still working toward an earlier image, so the next container may run that one.
    #[serde(skip_serializing_if = "is_default")]
    pub unsettled: bool,
    /// If `unsettled` is set, this is the image that the container was most likely started from.
    #[serde(skip_serializing_if = "is_default")]
    pub made_from: String,
}

/// What the node daemon read from the container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeMeta {
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<RuntimeContainer>,
}

/// The node daemon's report on one container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RuntimeContainer {
    pub name: String,
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub restart_count: u32,
    pub hashes: RuntimeHashes,
}

/// The hashes of what a container was started with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RuntimeHashes {
    pub plain_hash: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub extracted_env_from_metadata_hash: Option<u64>,
}

/// The hash that kubelets from 1.31 give a container.
pub fn plain_hash(name: &str, image: &str) -> u64 {
    go::hash(&go::json(&BTreeMap::from([("image", image), ("name", name)]))).into()
}

/// The hash of the variables that a container takes from pod metadata, given as names and values.
pub fn env_hash<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> u64 {
    #[derive(Serialize)]
    struct Variable<'a> {
        name: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        value: &'a str,
    }
    let mut variables: Vec<_> = variables.into_iter().map(|(name, value)| Variable { name, value }).collect();
    variables.sort_by_key(|variable| variable.name);
    go::hash(&go::json(&(!variables.is_empty()).then_some(variables))).into()
}

/// One reason to keep a pod unready, listed in the message of its `KruisePodReady` condition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub user_agent: String,
    pub key: String,
}

impl Hold {
    /// The user agent of the holds that lifecycle hooks ask for.
    pub const OF_HOOKS: &str = "Lifecycle";
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

#[derive(Default, Serialize, Deserialize)]
struct PodPatch<T> {
    #[serde(default)]
    metadata: T,
}

fn to_base64<S: Serializer>(metadata: &MetadataPatch, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&STANDARD.encode(go::json(&PodPatch { metadata })))
}

fn from_base64<'de, D: Deserializer<'de>>(from: D) -> Result<MetadataPatch, D::Error> {
    use serde::de::Error;
    let Some(text) = Option::<String>::deserialize(from)? else { return Ok(MetadataPatch::default()) };
    let bytes = STANDARD.decode(text).map_err(Error::custom)?;
    let patch: PodPatch<MetadataPatch> = serde_json::from_slice(&bytes).map_err(Error::custom)?;
    Ok(patch.metadata)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_equal_those_of_the_kubelet_and_the_openkruise_daemon() {
        assert_eq!(plain_hash("app", "web:2"), 863474606);
        assert_eq!(env_hash([("MODE", "blue")]), 3468612582);
        assert_eq!(env_hash([]), 86995377);
    }

    #[test]
    fn a_state_always_has_its_first_three_fields() {
        let state = UpdateState {
            revision: "web-1".into(),
            update_timestamp: Some(Time::from_seconds(0)),
            ..UpdateState::default()
        };
        assert_eq!(
            go::json(&state),
            r#"{"revision":"web-1","updateTimestamp":"1970-01-01T00:00:00Z","lastContainerStatuses":null}"#
        );
    }

    #[test]
    fn a_grace_record_carries_its_metadata_patch_in_base64() {
        let patch = STANDARD.encode(r#"{"metadata":{"labels":{"gone":null,"tier":"web"}}}"#);
        let text = format!(r#"{{"revision":"web-1","metaDataPatch":"{patch}","graceSeconds":10}}"#);
        let grace: Grace = serde_json::from_str(&text).unwrap();
        assert_eq!(grace.meta_data_patch.labels["gone"], None);
        assert_eq!(go::json(&grace), text);
    }
}
