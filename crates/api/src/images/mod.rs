//! Pulling images onto nodes ahead of time: NodeImage, ImagePullJob and ImageListPullJob.

mod job;
mod list_job;
mod node_image;
mod reference;
mod settings;
#[cfg(test)]
mod tests;

pub use job::{ImagePullJob, JobStatus};
pub use list_job::{FailedImage, ImageListPullJob, ListJobStatus};
pub use node_image::{
    Image, ImageStatus, MAX_IMAGES, NamespaceFailure, NodeImage, NodeImageStatus, SecretReference, Tag,
    TagOwner, TagPolicy, TagStatus, phase,
};
pub use reference::Reference;
use serde_json::Value;
pub use settings::{Completion, PullSettings, Sandbox, Targets};

use crate::conversion::{self, ALPHA, BETA};
use crate::crd::Builder;
use crate::{CustomResourceDefinition, FieldError, Kind};

/// Where the node daemon reads Secrets, unless `KRUISE_DAEMON_CONFIG_NS` names another namespace.
pub const DAEMON_NAMESPACE: &str = "kruise-daemon-config";
/// Annotation on the daemon's copy of a pull secret: the original, as `namespace/name`.
pub const SECRET_SOURCE: &str = "imagepulljobs.kruise.io/source-key";
/// Annotation on such a copy: the jobs that may use it, as `namespace/name,…`.
pub const SECRET_USERS: &str = "imagepulljobs.kruise.io/references";

/// With this pull policy, a node pulls an image even if it has the image already.
pub const ALWAYS: &str = "Always";
/// With this pull policy, a node pulls only an image that it lacks.
pub const IF_NOT_PRESENT: &str = "IfNotPresent";
pub(crate) const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
pub(crate) const DEFAULT_BACKOFF_LIMIT: u32 = 3;

/// Both versions have the same fields, so the API server converts them without a webhook.
fn define<K: Kind, Spec: schemars::JsonSchema, Status: schemars::JsonSchema>(
    builder: Builder<K>,
) -> CustomResourceDefinition {
    let mut definition = builder.version::<Spec, Status>(ALPHA).version::<Spec, Status>(BETA).build();
    definition.spec.conversion = None;
    definition
}

fn relabel<K: Kind>(object: Value, to_version: &str) -> Result<Value, FieldError> {
    conversion::convert::<K>(object, to_version, |_| {}, |_| {})
}
