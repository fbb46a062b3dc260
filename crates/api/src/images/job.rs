//! ImagePullJob: one image, on a set of nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{IF_NOT_PRESENT, ImageListPullJob, PullSettings, Reference, settings};
use crate::conversion::{ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::{each, fill, items};
use crate::workload::{self, Faults};
use crate::{Condition, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Time};

const IMMUTABLE: &str = "cannot be changed; create a new job";

/// An ImagePullJob's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct ImagePullJob {
    pub image: Reference,
    pub settings: PullSettings,
}

/// The image to pull, and where and how.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Spec {
    /// The image, with a tag or a digest. The tag defaults to latest.
    image: String,
    #[schemars(flatten)]
    settings: settings::WirePullSettings,
}

/// How far the job has come. The counters count nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// When the controller first saw the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job ended. From then on the status is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Nodes that the job selects.
    pub desired: u32,
    /// Nodes that have been asked and have not finished.
    pub active: u32,
    /// Nodes that have the image.
    pub succeeded: u32,
    /// Nodes that gave up, or did not finish in time.
    pub failed: u32,
    /// Their names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<String>,
    /// For a job with a podSelector, the nodes that are pulling, apart from those whose daemon does not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pulling_nodes: Vec<String>,
    /// For a job with a podSelector, the first node by name that waits for its turn. It is empty while the job is
    /// held up.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub next_node: String,
    /// The progress, what the job waits for, and why the first node failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Ready once every node has the image. Stalled if a node has failed, or the spec is invalid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

const COLUMNS: &[Column] = &[
    Column::count("TOTAL", ".status.desired"),
    Column::count("ACTIVE", ".status.active"),
    Column::count("SUCCEED", ".status.succeeded"),
    Column::count("FAILED", ".status.failed"),
    Column::AGE,
    Column::new("MESSAGE", "string", ".status.message"),
];

impl Kind for ImagePullJob {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "ImagePullJob";
    const PLURAL: &'static str = "imagepulljobs";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = JobStatus;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Pulls an image onto nodes before any pod needs it.";
        super::define::<Self, Spec, JobStatus>(Builder::new(description, &[], COLUMNS))
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        super::relabel::<Self>(object, to_version)
    }

    fn apply_defaults(object: &mut Value, _: Option<&Value>, _: &Gates) {
        settings::apply_defaults(object);
        each(object, "spec", &mut |spec| fill(spec, "imagePullPolicy", IF_NOT_PRESENT));
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (job, mut findings) = workload::admit(object, old, read);
        let Some(old) = old else { return findings };
        if items(&old["spec"]["pullSecrets"]) != items(&object["spec"]["pullSecrets"]) {
            findings.error("spec.pullSecrets", IMMUTABLE);
        } else if let (Some(job), Ok(before)) = (job, Self::resolve(old)) {
            check_edit(&job, &before, old, &mut findings);
        }
        findings
    }
}

fn check_edit(job: &ImagePullJob, before: &ImagePullJob, old: &Value, findings: &mut Findings) {
    let specs = [before, job].map(|job| job.settings.job_spec(&job.image.to_string()));
    let Some(path) = settings::changed_field(&specs[0], &specs[1]) else { return };
    let mut owners = items(&old["metadata"]["ownerReferences"]).iter();
    if let Some(list) = owners.find(|it| it["controller"] == true && it["kind"] == ImageListPullJob::KIND) {
        findings.error(path, format_args!("is set by ImageListPullJob {}; change it there", list["name"]));
    } else if job.settings.sandbox != before.settings.sandbox {
        // A NodeImage has one sandbox config for each image name, so a node cannot tell with which config a job's
        // pull began.
        findings.error("spec.sandboxConfig", IMMUTABLE);
    } else {
        settings::check_has_not_ended(old, specs, findings);
    }
}

fn read(object: &Value, faults: &mut Faults) -> Option<ImagePullJob> {
    let settings = settings::read(object, faults)?;
    let image = settings::read_image("spec.image", &object["spec"]["image"], &mut faults.fatal)?;
    Some(ImagePullJob { image, settings })
}
