//! How far each node has come with a job, and the status that sums it up.

use std::fmt::Write as _;

use refit_api::Time;
use refit_api::images::{ImagePullJob, JobStatus};
use refit_cache::Meta;

use super::hand_out;
use crate::owners;
use crate::view::NodeTasks;

/// How many nodes a message names before it only counts them.
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step<'a> {
    NotAsked,
    /// Asked at this time, with no word from the daemon yet.
    Unanswered(Option<Time>),
    Pulling,
    Succeeded,
    Failed(&'a str),
}

impl Step<'_> {
    pub(super) fn is_under_way(self) -> bool {
        matches!(self, Step::Unanswered(_) | Step::Pulling)
    }
}

/// The job's targets, in order of name.
pub(super) struct Progress<'a>(Vec<(&'a NodeTasks, Step<'a>)>);

impl<'a> Progress<'a> {
    pub(super) fn of(job: &Meta, spec: &ImagePullJob, targets: Vec<&'a NodeTasks>) -> Self {
        Self(targets.into_iter().map(|node| (node, step(job, spec, node))).collect())
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = (&'a NodeTasks, Step<'a>)> {
        self.0.iter().copied()
    }

    pub(super) fn nodes(&self, is_wanted: impl Fn(Step<'_>) -> bool) -> Vec<&'a NodeTasks> {
        self.steps().filter(|(_, step)| is_wanted(*step)).map(|(node, _)| node).collect()
    }

    /// The nodes that are pulling with settings that the job no longer has.
    pub(super) fn outdated_pulls(&self, spec: &ImagePullJob) -> Vec<&'a NodeTasks> {
        let mut nodes = self.nodes(|step| step.is_under_way());
        nodes.retain(|node| {
            let task = node.task(&spec.image.name, &spec.image.tag);
            task.is_some_and(|task| hand_out::is_outdated(task, false, &spec.settings))
        });
        nodes
    }

    /// With `is_cut_short`, every node that has not succeeded has failed.
    pub(super) fn counts(&self, is_cut_short: bool) -> JobStatus {
        let failed = self.nodes(|step| match step {
            Step::Succeeded => false,
            Step::Failed(_) => true,
            _ => is_cut_short,
        });
        let active = self.nodes(|step| !is_cut_short && step.is_under_way());
        JobStatus {
            desired: self.0.len() as u32,
            active: active.len() as u32,
            succeeded: self.nodes(|step| step == Step::Succeeded).len() as u32,
            failed: failed.len() as u32,
            failed_nodes: failed.iter().map(|node| node.meta.name.to_string()).collect(),
            ..JobStatus::default()
        }
    }

    pub(super) fn first_failure(&self) -> Option<String> {
        self.steps().find_map(|(node, step)| match step {
            Step::Failed(message) => Some(format!("on {}: {message}", node.meta.name)),
            _ => None,
        })
    }
}

/// A result that the job's present settings could change does not count, so the node is asked again.
pub(super) fn step<'a>(job: &Meta, spec: &ImagePullJob, node: &'a NodeTasks) -> Step<'a> {
    let task = node.task(&spec.image.name, &spec.image.tag);
    let Some(task) = task.filter(|task| task.owners().iter().any(|owner| owners::is(owner, job))) else {
        return Step::NotAsked;
    };
    match node.answer(task) {
        None => Step::Unanswered(task.created),
        Some(report) if report.completed.is_none() => Step::Pulling,
        Some(report) => match report.failure_for(&job.namespace) {
            failure if hand_out::is_outdated(task, failure.is_none(), &spec.settings) => Step::NotAsked,
            failure => failure.map_or(Step::Succeeded, Step::Failed),
        },
    }
}

/// `a, b, c and 2 more`, or `None` if there are no names.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut names = names.into_iter();
    let mut text = names.by_ref().take(NAMED).collect::<Vec<_>>().join(", ");
    if let more @ 1.. = names.count() {
        _ = write!(text, " and {more} more");
    }
    (!text.is_empty()).then_some(text)
}
