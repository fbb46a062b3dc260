//! NodeImage: what one node is asked to pull, and what its daemon reports.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ALWAYS, DEFAULT_BACKOFF_LIMIT, DEFAULT_TIMEOUT_SECONDS, IF_NOT_PRESENT, Reference, Sandbox};
use crate::conversion::{ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, fill};
use crate::wire::{decode_spec, is_zero};
use crate::workload::{self, Faults};
use crate::{CustomResourceDefinition, FieldError, Findings, Gates, Kind, Time};

/// The most image names that one node may be asked for.
pub const MAX_IMAGES: usize = 256;

/// The values of [`TagStatus::phase`].
pub mod phase {
    /// The pull waits for a free worker.
    pub const WAITING: &str = "Waiting";
    /// The pull is under way.
    pub const PULLING: &str = "Pulling";
    /// The node has the image.
    pub const SUCCEEDED: &str = "Succeeded";
    /// The pull has ended without the image.
    pub const FAILED: &str = "Failed";
}

/// The images that the node of the same name should pull.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeImage {
    /// By image name, without tag. At most 256.
    pub images: BTreeMap<String, Image>,
}

/// The tags of one image to pull.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["tags"]))]
pub struct Image {
    /// Secrets in the daemon's namespace. A tag that jobs own is pulled only with those jobs' own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<SecretReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_config: Option<Sandbox>,
    /// Each is pulled once for each of its versions.
    pub tags: Vec<Tag>,
}

/// A pull secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretReference {
    /// The daemon's namespace; it can read no other.
    pub namespace: String,
    /// The Secret's name.
    pub name: String,
    /// `batch` for a copy that the manager made for jobs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mode: String,
}

/// One pull.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["tag"]))]
pub struct Tag {
    /// A tag, or a digest such as sha256:….
    pub tag: String,
    /// Raise it to pull again.
    pub version: i64,
    /// When this version was asked for. Defaults to now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// IfNotPresent skips the pull where the node has the image. Otherwise the registry is always asked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image_pull_policy: String,
    /// Who asked. The tag is removed with the last of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<TagOwner>,
    pub pull_policy: TagPolicy,
}

/// An object that asked for a pull.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TagOwner {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its state when it asked, for information.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// The part of it that asked, for information.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_path: String,
}

/// How long a pull is tried, and how long its result is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TagPolicy {
    /// How long one attempt may take. Defaults to 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
    /// How often a failed attempt is repeated. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_limit: Option<i32>,
    /// How long all attempts together may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_deadline_seconds: Option<i64>,
    /// How long after the pull has ended the tag is removed from this object. The image stays on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<i32>,
}

impl TagPolicy {
    /// Returns the time limit of one attempt, or its default.
    pub fn timeout_seconds(&self) -> u32 {
        let given = self.timeout_seconds.filter(|seconds| *seconds > 0);
        given.map_or(DEFAULT_TIMEOUT_SECONDS, i32::unsigned_abs)
    }

    /// Returns how often a failed pull is tried again, or its default.
    pub fn backoff_limit(&self) -> u32 {
        self.backoff_limit.map_or(DEFAULT_BACKOFF_LIMIT, |limit| limit.max(0).unsigned_abs())
    }
}

/// What the node's daemon reports. The counters count tags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeImageStatus {
    /// Tags in the spec.
    pub desired: u32,
    /// Tags that wait for their turn.
    pub waiting: u32,
    /// Tags that are being pulled.
    pub pulling: u32,
    /// Tags that are on the node.
    pub succeeded: u32,
    /// Tags that were given up on.
    pub failed: u32,
    /// By image name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub image_statuses: BTreeMap<String, ImageStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_sync_status: Option<FirstSync>,
}

/// Never set; it is here so that stored objects stay valid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct FirstSync {
    /// Unused.
    status: String,
    /// Unused.
    message: String,
    /// Unused.
    sync_at: Option<Time>,
}

/// The pulls of one image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImageStatus {
    /// One entry for each tag.
    pub tags: Vec<TagStatus>,
}

/// The state of one pull.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TagStatus {
    /// The tag or digest.
    pub tag: String,
    /// The version in the spec that this answers.
    pub version: i64,
    /// Waiting, Pulling, Succeeded or Failed.
    pub phase: String,
    /// 100 once the pull has succeeded; runtimes report nothing in between.
    #[serde(skip_serializing_if = "is_zero")]
    pub progress: u32,
    /// When the first attempt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the pull ended. From then on this entry is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The image's name and the runtime's ID for it.
    #[serde(rename = "imageID", skip_serializing_if = "String::is_empty")]
    pub image_id: String,
    /// The last error.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// A tag with owners in several namespaces is pulled for each with its own secrets. These failed,
    /// whatever the phase says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_namespaces: Vec<NamespaceFailure>,
}

/// Why a pull failed for the owners in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamespaceFailure {
    /// The owners' namespace.
    pub namespace: String,
    /// The last error.
    pub message: String,
}

impl TagStatus {
    /// Returns whether this status reports on the pull that `tag` asks for, and not on an earlier pull.
    pub fn answers(&self, tag: &Tag) -> bool {
        self.tag == tag.tag && self.version == tag.version
    }

    /// Why the finished pull failed for the owners in `namespace`, if it did.
    pub fn failure_for(&self, namespace: &str) -> Option<&str> {
        let own = self.failed_namespaces.iter().find(|failure| failure.namespace == namespace);
        own.map(|failure| &*failure.message).or((self.phase != phase::SUCCEEDED).then_some(&self.message))
    }
}

impl NodeImageStatus {
    /// Builds the status of a spec that has `desired` tags. Each entry comes with its image's name.
    pub fn of(desired: usize, entries: impl IntoIterator<Item = (String, TagStatus)>) -> Self {
        let mut status = Self { desired: desired.try_into().unwrap_or(u32::MAX), ..Self::default() };
        for (name, entry) in entries {
            match &*entry.phase {
                phase::SUCCEEDED => status.succeeded += 1,
                phase::FAILED => status.failed += 1,
                phase::PULLING => status.pulling += 1,
                _ => status.waiting += 1,
            }
            status.image_statuses.entry(name).or_default().tags.push(entry);
        }
        status
    }

    /// Returns the status of the pull that `tag` of the image `name` asks for, if the daemon has reported on it.
    pub fn answer(&self, name: &str, tag: &Tag) -> Option<&TagStatus> {
        self.image_statuses.get(name)?.tags.iter().find(|entry| entry.answers(tag))
    }
}

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".status.desired"),
    Column::count("PULLING", ".status.pulling"),
    Column::count("SUCCEED", ".status.succeeded"),
    Column::count("FAILED", ".status.failed"),
    Column::AGE,
];

impl Kind for NodeImage {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "NodeImage";
    const PLURAL: &'static str = "nodeimages";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = false;

    type Status = NodeImageStatus;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Lists the images that one node should pull, and how far it has come.";
        super::define::<Self, Self, NodeImageStatus>(Builder::new(description, &[], COLUMNS))
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        super::relabel::<Self>(object, to_version)
    }

    fn apply_defaults(object: &mut Value, _: Option<&Value>, _: &Gates) {
        let images = object.pointer_mut("/spec/images").and_then(Value::as_object_mut);
        for image in images.into_iter().flat_map(|images| images.values_mut()) {
            each(image, "tags", &mut |tag| {
                fill(tag, "pullPolicy.timeoutSeconds", DEFAULT_TIMEOUT_SECONDS);
                fill(tag, "pullPolicy.backoffLimit", DEFAULT_BACKOFF_LIMIT);
            });
            if let Some(Value::Array(tags)) = image.get_mut("tags") {
                tags.sort_by(|a, b| a["tag"].as_str().cmp(&b["tag"].as_str()));
            }
        }
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        workload::admit(object, old, read).1
    }
}

fn read(object: &Value, faults: &mut Faults) -> Option<NodeImage> {
    if object["spec"].is_null() {
        return Some(NodeImage::default());
    }
    let spec: NodeImage = decode_spec(object, &mut faults.fatal)?;
    if spec.images.len() > MAX_IMAGES {
        faults.minor.error("spec.images", format_args!("must have at most {MAX_IMAGES} names"));
    }
    for (name, image) in &spec.images {
        let mut seen = BTreeSet::new();
        for tag in &image.tags {
            // The path names the tag and not its position, so that a stored fault is still recognised after other
            // tags change.
            let path = format!("spec.images[{name}].tags[{}]", tag.tag);
            if !seen.insert(&tag.tag) {
                faults.minor.error(&path, "is listed twice");
            }
            check_tag(&path, name, tag, &mut faults.minor);
        }
    }
    Some(spec)
}

fn check_tag(path: &str, name: &str, tag: &Tag, findings: &mut Findings) {
    let reference = Reference { name: name.into(), tag: tag.tag.clone() };
    if let Err(fault) = reference.to_string().parse::<Reference>() {
        findings.error(path, format_args!("is not an image: {fault}"));
    }
    let policies = [(ALWAYS, ()), (IF_NOT_PRESENT, ())];
    findings.choice(format_args!("{path}.imagePullPolicy"), Some(&tag.image_pull_policy), &policies);
    let policy = &tag.pull_policy;
    if policy.ttl_seconds_after_finished.is_none() {
        findings.error(format_args!("{path}.pullPolicy.ttlSecondsAfterFinished"), "is required");
    }
    for (field, number, least) in [
        ("version", Some(tag.version), 0),
        ("pullPolicy.timeoutSeconds", policy.timeout_seconds.map(i64::from), 1),
        ("pullPolicy.backoffLimit", policy.backoff_limit.map(i64::from), 0),
        ("pullPolicy.activeDeadlineSeconds", policy.active_deadline_seconds, 1),
        ("pullPolicy.ttlSecondsAfterFinished", policy.ttl_seconds_after_finished.map(i64::from), 0),
    ] {
        if number.is_some_and(|number| number < least) {
            findings.error(format_args!("{path}.{field}"), format_args!("must be at least {least}"));
        }
    }
}
