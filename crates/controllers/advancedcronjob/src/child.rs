//! A child of any of the three kinds, reduced to what its schedule needs to know.

use refit_api::advancedcronjob::{ChildKind, SCHEDULED_AT};
use refit_api::broadcastjob::BroadcastJob;
use refit_api::images::ImageListPullJob;
use refit_api::{Condition, Gate, Time};
use refit_cache::{Cache, Custom, Labels, Meta, Resource, View, WireMeta};
use refit_runtime::Target;
use serde::Deserialize;

use crate::snapshot::CronJob;

/// One run of a schedule.
#[derive(Clone, Debug)]
pub(crate) struct ScheduledRun {
    pub(crate) resource: Resource,
    pub(crate) meta: Meta,
    pub(crate) started: Option<Time>,
    pub(crate) end: Option<RunEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RunEnd {
    Succeeded,
    Failed,
}

impl ScheduledRun {
    pub(crate) fn scheduled(&self) -> Option<Time> {
        Time::parse(self.meta.annotations.get(SCHEDULED_AT)?).map(Time::whole_second)
    }

    /// The child's own controller keeps changing it, and no decision here depends on those changes.
    pub(crate) fn target(&self) -> Target {
        let uid = Some(self.meta.uid.clone());
        Target { resource: self.resource, key: self.meta.key(), uid, resource_version: None }
    }
}

pub(crate) const fn resource(kind: ChildKind) -> Resource {
    match kind {
        ChildKind::Job => NativeJob::RESOURCE,
        ChildKind::BroadcastJob => Resource::of::<BroadcastJob>(),
        ChildKind::ImageListPullJob => Resource::of::<ImageListPullJob>(),
    }
}

/// Why this manager cannot run children of this kind. Without their controller, even the CRD may be absent.
pub(crate) fn why_unserved(kind: ChildKind, cache: &Cache) -> Option<String> {
    let gate = match kind {
        ChildKind::BroadcastJob if cache.started_store::<Custom<BroadcastJob>>().is_none() => {
            Gate::BroadcastJobController
        }
        ChildKind::ImageListPullJob if cache.started_store::<Custom<ImageListPullJob>>().is_none() => {
            Gate::ImagePullJobGate
        }
        _ => return None,
    };
    Some(format!("needs the feature gate {gate}, and the CRD of {}", resource(kind).kind))
}

/// Returns whether the object's controller is an AdvancedCronJob.
pub(crate) fn is_scheduled(meta: &Meta) -> bool {
    meta.controller().is_some_and(|owner| owner.is(&CronJob::RESOURCE))
}

/// The cached view of a kind that can be a child.
pub(crate) trait ChildView: View {
    fn started(&self) -> Option<Time>;
    fn end(&self) -> Option<RunEnd>;

    fn run(&self) -> ScheduledRun {
        ScheduledRun {
            resource: Self::RESOURCE,
            meta: self.meta().clone(),
            started: self.started(),
            end: self.end(),
        }
    }
}

fn end_by_condition(conditions: &[Condition]) -> Option<RunEnd> {
    conditions.iter().find_map(|condition| match (&*condition.kind, &*condition.status) {
        ("Complete", "True") => Some(RunEnd::Succeeded),
        ("Failed", "True") => Some(RunEnd::Failed),
        _ => None,
    })
}

impl ChildView for Custom<BroadcastJob> {
    fn started(&self) -> Option<Time> {
        self.status.start_time
    }

    fn end(&self) -> Option<RunEnd> {
        end_by_condition(&self.status.conditions)
    }
}

impl ChildView for Custom<ImageListPullJob> {
    fn started(&self) -> Option<Time> {
        self.status.start_time
    }

    fn end(&self) -> Option<RunEnd> {
        let end =
            if self.status.succeeded == self.status.desired { RunEnd::Succeeded } else { RunEnd::Failed };
        self.status.completion_time.map(|_| end)
    }
}

/// A Job of Kubernetes.
#[derive(PartialEq)]
pub(crate) struct NativeJob {
    meta: Meta,
    started: Option<Time>,
    end: Option<RunEnd>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireJob<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    status: WireJobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireJobStatus {
    start_time: Option<Time>,
    conditions: Vec<Condition>,
}

impl View for NativeJob {
    const RESOURCE: Resource = Resource::built_in("batch", "Job", "jobs");

    fn decode(json: &str) -> serde_json::Result<Self> {
        let WireJob { metadata, status } = serde_json::from_str(json)?;
        // No decision needs the labels, and they differ from Job to Job, so they would take most of the memory.
        let meta = Meta { labels: Labels::default(), ..metadata.view() };
        Ok(NativeJob { meta, started: status.start_time, end: end_by_condition(&status.conditions) })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

impl ChildView for NativeJob {
    fn started(&self) -> Option<Time> {
        self.started
    }

    fn end(&self) -> Option<RunEnd> {
        self.end
    }
}
