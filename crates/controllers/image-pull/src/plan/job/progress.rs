//! How far each node has come with a job, and the status that sums it up.

use refit_api::images::{ImagePullJob, JobStatus};
use refit_api::{Time, text};
use refit_cache::Meta;

use super::request;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners;

/// How many nodes a message names before it only counts them.
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PullState<'a> {
    NotAsked,
    /// The node was asked at this time, and its daemon has not answered yet.
    Unanswered(Option<Time>),
    Pulling,
    Succeeded,
    Failed(&'a str),
}

impl PullState<'_> {
    pub(super) fn is_under_way(self) -> bool {
        matches!(self, PullState::Unanswered(_) | PullState::Pulling)
    }
}

/// The state of each node that the job selects, in order of name.
pub(super) struct JobProgress<'a>(Vec<(&'a NodeTasks, PullState<'a>)>);

impl<'a> JobProgress<'a> {
    pub(super) fn of(job: &Meta, spec: &ImagePullJob, targets: Vec<&'a NodeTasks>) -> Self {
        Self(targets.into_iter().map(|node| (node, pull_state(job, spec, node))).collect())
    }

    pub(super) fn states(&self) -> impl Iterator<Item = (&'a NodeTasks, PullState<'a>)> {
        self.0.iter().copied()
    }

    pub(super) fn nodes(&self, is_wanted: impl Fn(PullState<'_>) -> bool) -> Vec<&'a NodeTasks> {
        self.states().filter(|(_, pull_state)| is_wanted(*pull_state)).map(|(node, _)| node).collect()
    }

    /// The nodes that are pulling with settings that the job no longer has.
    pub(super) fn outdated_pulls(&self, spec: &ImagePullJob) -> Vec<&'a NodeTasks> {
        let mut nodes = self.nodes(|pull_state| pull_state.is_under_way());
        nodes.retain(|node| {
            let task = node.task(&spec.image.name, &spec.image.tag);
            task.is_some_and(|task| request::is_outdated(task, false, &spec.settings))
        });
        nodes
    }

    /// Counts the nodes. With `is_cut_short`, every node that has not succeeded counts as failed.
    pub(super) fn counts(&self, is_cut_short: bool) -> JobStatus {
        let failed = self.nodes(|pull_state| match pull_state {
            PullState::Succeeded => false,
            PullState::Failed(_) => true,
            _ => is_cut_short,
        });
        let active = self.nodes(|pull_state| !is_cut_short && pull_state.is_under_way());
        JobStatus {
            desired: self.0.len() as u32,
            active: active.len() as u32,
            succeeded: self.nodes(|pull_state| pull_state == PullState::Succeeded).len() as u32,
            failed: failed.len() as u32,
            failed_nodes: failed.iter().map(|node| node.meta.name.to_string()).collect(),
            ..JobStatus::default()
        }
    }

    pub(super) fn first_failure(&self) -> Option<String> {
        self.states().find_map(|(node, pull_state)| match pull_state {
            PullState::Failed(message) => Some(format!("on {}: {message}", node.meta.name)),
            _ => None,
        })
    }
}

/// A result that the job's present settings could change does not count, so the node is asked again.
pub(super) fn pull_state<'a>(job: &Meta, spec: &ImagePullJob, node: &'a NodeTasks) -> PullState<'a> {
    let task = node.task(&spec.image.name, &spec.image.tag);
    let Some(task) = task.filter(|task| task.owners().iter().any(|owner| owners::is(owner, job))) else {
        return PullState::NotAsked;
    };
    match node.answer(task) {
        None => PullState::Unanswered(task.created),
        Some(report) if report.completed.is_none() => PullState::Pulling,
        Some(report) => match report.failure_for(&job.namespace) {
            failure if request::is_outdated(task, failure.is_none(), &spec.settings) => PullState::NotAsked,
            failure => failure.map_or(PullState::Succeeded, PullState::Failed),
        },
    }
}

/// Returns a text such as `a, b, c and 2 more`, or `None` if there are no names.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    Some(text::listed(names, NAMED)).filter(|text| !text.is_empty())
}
