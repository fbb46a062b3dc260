//! Stops the pulls that an edit of their job has made unwanted.

use std::collections::{BTreeMap, HashSet};

use refit_api::images::ImagePullJob;
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::json;

use super::progress::{JobProgress, PullState, pull_state};
use crate::snapshot::Snapshot;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners;

/// The nodes whose unfinished pull is to be stopped.
pub(super) struct Unwanted<'a> {
    nodes: BTreeMap<&'a str, &'a NodeTasks>,
    /// The number of these nodes that the job no longer selects, and so does not count as active.
    pub(super) deselected: u32,
}

impl<'a> Unwanted<'a> {
    pub(super) fn find(
        snapshot: &'a Snapshot<'_>,
        spec: &ImagePullJob,
        progress: &JobProgress<'a>,
        is_overdue: bool,
    ) -> Self {
        let mut nodes = deselected(snapshot, spec, progress);
        let deselected = nodes.len() as u32;
        if is_overdue {
            // The deadline has been lowered, and these pulls would go on until the former deadline.
            nodes.extend(progress.outdated_pulls(spec));
        } else {
            // A shared pull goes on for its other jobs, which may also have begun it again.
            let is_own = |node: &&NodeTasks| {
                node.task(&spec.image.name, &spec.image.tag).is_some_and(|task| task.owners().len() == 1)
            };
            let own = progress
                .nodes(|pull_state: PullState<'_>| pull_state.is_under_way())
                .into_iter()
                .filter(is_own);
            nodes.extend(own.skip(spec.settings.parallelism as usize));
        }
        Unwanted { nodes: nodes.into_iter().map(|node| (&*node.meta.name, node)).collect(), deselected }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub(super) fn contains(&self, node: &NodeTasks) -> bool {
        self.nodes.contains_key(&*node.meta.name)
    }

    /// Removes the job from the owners of its tag on each node. A tag is removed with its last owner.
    pub(super) fn withdraw(&self, snapshot: &Snapshot<'_>, spec: &ImagePullJob, plan: &mut Plan) {
        for (name, node) in self.nodes.iter().take(Plan::MAX_ACTIONS) {
            let mut tags = node.image(&spec.image.name).unwrap_or_default().tags;
            tags.retain_mut(|tag| {
                tag.tag != spec.image.tag || {
                    tag.owner_references.retain(|owner| !owners::is(owner, &snapshot.job.meta));
                    !tag.owner_references.is_empty()
                }
            });
            let image = (!tags.is_empty()).then(|| json!({"tags": tags}));
            let patch = json!({"spec": {"images": {&spec.image.name: image}}});
            plan.actions.push(Action::new(
                Intent::Maintain,
                name,
                vec![Write::patch(Target::unchanged(*node), patch)],
            ));
        }
    }
}

fn deselected<'a>(
    snapshot: &'a Snapshot<'_>,
    spec: &ImagePullJob,
    progress: &JobProgress<'_>,
) -> Vec<&'a NodeTasks> {
    let job = snapshot.job;
    // A rollout's job loses a node when the pod there is updated, and that pod needs the very same image.
    if job.meta.controller().is_some() && owners::list_of(job).is_none() {
        return Vec::new();
    }
    let selected: HashSet<&str> = progress.states().map(|(node, _)| &*node.meta.name).collect();
    let others =
        snapshot.nodes.iter().map(|node| &**node).filter(|node| !selected.contains(&*node.meta.name));
    others.filter(|node| pull_state(&job.meta, spec, node).is_under_way()).collect()
}
