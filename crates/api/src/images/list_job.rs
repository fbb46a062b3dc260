//! ImageListPullJob: several images, each through an ImagePullJob of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PullSettings, Reference, settings};
use crate::conversion::{ALPHA, BETA};
use crate::crd::{Builder, Column};
use crate::json::items;
use crate::workload::{self, Faults};
use crate::{Condition, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Time};

const MAX_LISTED: usize = 255;

/// An ImageListPullJob's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageListPullJob {
    /// Each image is kept both as it was written and as it was parsed.
    pub images: Vec<(String, Reference)>,
    pub settings: PullSettings,
}

/// The images to pull, and where and how. The settings apply to each image by itself.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Spec {
    /// From 1 to 255 images, each with a tag or a digest.
    images: Vec<String>,
    #[schemars(flatten)]
    settings: settings::WirePullSettings,
}

/// How far the job has come. The counters count images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListJobStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// When the controller first saw the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job ended. From then on the status is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Images in the spec.
    pub desired: u32,
    /// Images that some node is pulling.
    pub active: u32,
    /// Images that every node has pulled or given up on.
    pub completed: u32,
    /// Images that every node has.
    pub succeeded: u32,
    /// Images that failed on some node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_image_statuses: Vec<FailedImage>,
    /// Ready once every node has every image. Stalled if an image has failed, or the spec is invalid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// An image that failed on some node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedImage {
    /// The image.
    pub name: String,
    /// The ImagePullJob that lists the nodes.
    pub image_pull_job: String,
    /// That job's message.
    pub message: String,
}

const COLUMNS: &[Column] = &[
    Column::count("TOTAL", ".status.desired"),
    Column::count("SUCCEEDED", ".status.succeeded"),
    Column::count("COMPLETED", ".status.completed"),
    Column::AGE,
];

impl Kind for ImageListPullJob {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "ImageListPullJob";
    const PLURAL: &'static str = "imagelistpulljobs";
    const STORED_VERSION: &'static str = BETA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = ListJobStatus;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Pulls several images onto nodes before any pod needs them.";
        super::define::<Self, Spec, ListJobStatus>(Builder::new(description, &[], COLUMNS))
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        super::relabel::<Self>(object, to_version)
    }

    fn apply_defaults(object: &mut Value, _: Option<&Value>, _: &Gates) {
        settings::apply_defaults(object);
    }

    fn validate(object: &Value, old: Option<&Value>, _: &Gates) -> Findings {
        let (job, mut findings) = workload::admit(object, old, read);
        if let (Some(job), Some(old), Some(Ok(before))) = (job, old, old.map(Self::resolve)) {
            let specs = [before, job].map(|job| {
                let mut spec = job.settings.job_spec("");
                spec["images"] = job.images.iter().map(|(_, image)| image.to_string()).collect();
                spec
            });
            settings::check_has_not_ended(old, specs, &mut findings);
        }
        findings
    }
}

fn read(object: &Value, faults: &mut Faults) -> Option<ImageListPullJob> {
    let settings = settings::read(object, faults)?;
    let listed = items(&object["spec"]["images"]);
    if !(1..=MAX_LISTED).contains(&listed.len()) {
        faults.fatal.error("spec.images", format_args!("must list from 1 to {MAX_LISTED} images"));
        return None;
    }
    let mut images: Vec<(String, Reference)> = Vec::new();
    for (index, given) in listed.iter().enumerate() {
        let path = format!("spec.images[{index}]");
        let Some(image) = settings::read_image(&path, given, &mut faults.fatal) else { continue };
        match images.iter().find(|(_, known)| *known == image) {
            Some((first, _)) => faults.minor.error(path, format_args!("is the same image as {first:?}")),
            None => images.push((given.as_str().unwrap_or_default().into(), image)),
        }
    }
    Some(ImageListPullJob { images, settings })
}
