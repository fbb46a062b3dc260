//! The manager's view of a NodeImage. Every node has a NodeImage, and most have the same content, so the parts that
//! they have in common are stored once.

use std::collections::BTreeMap;

use refit_api::Time;
use refit_api::images::{Image, NodeImage, NodeImageStatus, Tag, TagOwner, TagStatus};
use refit_cache::{Index, Meta, Resource, Shared, Text, View, WireMeta};
use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub(crate) struct NodeTasks {
    pub(crate) meta: Meta,
    /// The tags of the spec, sorted by image name.
    pub(crate) tasks: Box<[PullTask]>,
    /// The entries of the status, sorted by image name. Some may be left over from tags that are gone.
    reports: Box<[PullReport]>,
    /// Names that the spec lists without a tag.
    pub(crate) empty_names: Box<[Text]>,
}

/// One tag of the spec.
#[derive(Debug, PartialEq)]
pub(crate) struct PullTask {
    pub(crate) name: Text,
    /// The image's entry in the spec, without its tags.
    image: Shared<Image>,
    /// The tag without the two fields below, which differ from node to node.
    shared: Shared<Tag>,
    pub(crate) created: Option<Time>,
    pub(crate) ttl_seconds: Option<i32>,
}

/// One entry of the status.
#[derive(Debug, PartialEq)]
pub(crate) struct PullReport {
    name: Text,
    /// The entry without the two times below, which differ from node to node.
    shared: Shared<TagStatus>,
    started: Option<Time>,
    pub(crate) completed: Option<Time>,
}

impl PullTask {
    pub(crate) fn owners(&self) -> &[TagOwner] {
        &self.shared.owner_references
    }

    /// The tag without its creation time and time to live.
    pub(crate) fn request(&self) -> &Tag {
        &self.shared
    }

    pub(crate) fn is_of(&self, name: &str, tag: &str) -> bool {
        &*self.name == name && self.shared.tag == tag
    }

    pub(crate) fn deadline_seconds(&self) -> Option<i64> {
        self.shared.pull_policy.active_deadline_seconds
    }

    pub(crate) fn to_tag(&self) -> Tag {
        let mut tag = Tag { created_at: self.created, ..Tag::clone(&self.shared) };
        tag.pull_policy.ttl_seconds_after_finished = self.ttl_seconds;
        tag
    }
}

impl PullReport {
    pub(crate) fn failure_for(&self, namespace: &str) -> Option<&str> {
        self.shared.failure_for(namespace)
    }

    pub(crate) fn to_status(&self) -> TagStatus {
        TagStatus {
            start_time: self.started,
            completion_time: self.completed,
            ..TagStatus::clone(&self.shared)
        }
    }
}

impl NodeTasks {
    pub(crate) fn task(&self, name: &str, tag: &str) -> Option<&PullTask> {
        named(&self.tasks, name, |task| &task.name).iter().find(|task| task.shared.tag == tag)
    }

    /// Returns the report that has the same tag and `version` as the task.
    pub(crate) fn answer(&self, task: &PullTask) -> Option<&PullReport> {
        self.reports_on(&task.name).iter().find(|report| report.shared.answers(&task.shared))
    }

    /// The highest version that the status mentions for a tag.
    pub(crate) fn reported_version(&self, name: &str, tag: &str) -> Option<i64> {
        let reports = self.reports_on(name).iter().filter(|report| report.shared.tag == tag);
        reports.map(|report| report.shared.version).max()
    }

    /// What the spec has under this name.
    pub(crate) fn image(&self, name: &str) -> Option<Image> {
        let tasks = named(&self.tasks, name, |task| &task.name);
        Some(Image {
            tags: tasks.iter().map(PullTask::to_tag).collect(),
            ..Image::clone(&tasks.first()?.image)
        })
    }

    /// The tasks that `other` lacks, or has in another form or state.
    pub(crate) fn differences_from(&self, other: Option<&Self>) -> impl Iterator<Item = &PullTask> {
        self.tasks.iter().filter(move |task| {
            other.is_none_or(|other| {
                other.task(&task.name, &task.shared.tag) != Some(task)
                    || other.answer(task) != self.answer(task)
            })
        })
    }

    pub(crate) fn by_name(&self) -> impl Iterator<Item = &[PullTask]> {
        self.tasks.chunk_by(|a, b| a.name == b.name)
    }

    fn reports_on(&self, name: &str) -> &[PullReport] {
        named(&self.reports, name, |report| &report.name)
    }
}

fn named<'a, T>(sorted: &'a [T], name: &str, name_of: impl Fn(&T) -> &Text) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| &**name_of(item) < name)..];
    &rest[..rest.partition_point(|item| &**name_of(item) == name)]
}

/// Lists the nodes on which a job owns a tag.
pub(crate) fn owned_by(job: &Meta) -> Index {
    Index::OwnedBy(job.namespace.clone(), job.uid.clone())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeImage<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: NodeImage,
    status: NodeImageStatus,
}

fn tasks_of(images: BTreeMap<String, Image>) -> Box<[PullTask]> {
    let tasks = images.into_iter().flat_map(|(name, mut image)| {
        let tags = std::mem::take(&mut image.tags);
        let (name, image) = (Text::from(&*name), Shared::new(image));
        tags.into_iter().map(move |mut tag| PullTask {
            name: name.clone(),
            image: image.clone(),
            created: tag.created_at.take(),
            ttl_seconds: tag.pull_policy.ttl_seconds_after_finished.take(),
            shared: Shared::new(tag),
        })
    });
    tasks.collect()
}

fn reports_of(status: NodeImageStatus) -> Box<[PullReport]> {
    let reports = status.image_statuses.into_iter().flat_map(|(name, image)| {
        image.tags.into_iter().map(move |mut entry| PullReport {
            name: Text::from(&*name),
            started: entry.start_time.take(),
            completed: entry.completion_time.take(),
            shared: Shared::new(entry),
        })
    });
    reports.collect()
}

impl View for NodeTasks {
    const RESOURCE: Resource = Resource::of::<NodeImage>();

    fn decode(json: &str) -> serde_json::Result<Self> {
        let WireNodeImage { metadata, spec, status } = serde_json::from_str(json)?;
        let empty = spec.images.iter().filter(|(_, image)| image.tags.is_empty());
        Ok(NodeTasks {
            meta: metadata.view(),
            empty_names: empty.map(|(name, _)| Text::from(&**name)).collect(),
            tasks: tasks_of(spec.images),
            reports: reports_of(status),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn indexes(&self) -> Vec<Index> {
        let owners = self.tasks.iter().flat_map(PullTask::owners);
        owners.map(|owner| Index::OwnedBy((*owner.namespace).into(), (*owner.uid).into())).collect()
    }
}
