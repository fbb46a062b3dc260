//! Shares the image names that a NodeImage can list between namespaces.

use std::collections::{BTreeMap, BTreeSet};

use refit_api::Kind;
use refit_api::images::{ImagePullJob, MAX_IMAGES, TagOwner};

use super::changes::NodeImageChange;
use crate::snapshot::Snapshot;
use crate::snapshot::node_image::{NodeTasks, PullTask};
use crate::snapshot::owners::{self, TagOwnerState};

/// How a job's image gets into a node's list.
#[derive(Clone, Copy)]
pub(super) enum ImagePlace<'a> {
    /// The list has the name already.
    Listed,
    Free,
    /// The image of this name has to leave.
    TakenFrom(&'a str),
}

/// Returns `None` if the job has to wait for room. `change` is what the same write does for other jobs.
///
/// On a full node, a name whose jobs have all ended leaves first. Otherwise the namespace with the most names gives one
/// up, if it has at least two more than the job's. It then still has no fewer, so it cannot take the place back.
pub(super) fn find<'a>(
    snapshot: &Snapshot<'_>,
    node: &'a NodeTasks,
    change: Option<&NodeImageChange<'_>>,
    name: &str,
) -> Option<ImagePlace<'a>> {
    let is_changed = |name: &str| change.is_some_and(|it| it.images.contains_key(name));
    let is_leaving = |name: &str| change.is_some_and(|it| it.leaving.contains(name));
    if is_leaving(name) {
        return None;
    } else if is_changed(name) || node.image(name).is_some() {
        return Some(ImagePlace::Listed);
    }
    let added = change.map_or(0, |it| it.added);
    if node.tasks.len() + added < MAX_IMAGES || node.by_name().count() + added < MAX_IMAGES {
        return Some(ImagePlace::Free);
    }
    let untouched: Vec<_> =
        node.by_name().filter(|tasks| !is_changed(&tasks[0].name) && !is_leaving(&tasks[0].name)).collect();
    let has_ended = |owner: &TagOwner| {
        matches!(owners::find(owner, snapshot.jobs), TagOwnerState::Completed | TagOwnerState::Gone)
    };
    let mut of_jobs = untouched.iter().copied().filter(|tasks| is_only_for_jobs(tasks));
    let spent = of_jobs.find(|tasks| tasks.iter().flat_map(PullTask::owners).all(has_ended));
    let changed = change.map_or(0, |it| it.images.len());
    let leaving =
        spent.or_else(|| beyond_fair_share(node, &untouched, &snapshot.job.meta.namespace, changed))?;
    Some(ImagePlace::TakenFrom(&leaving.first()?.name))
}

/// What a person or another program has listed never leaves.
fn is_only_for_jobs(tasks: &[PullTask]) -> bool {
    let is_job = |owner: &TagOwner| owner.kind == ImagePullJob::KIND;
    tasks.iter().all(|task| !task.owners().is_empty() && task.owners().iter().all(is_job))
}

fn namespaces(tasks: &[PullTask]) -> BTreeSet<&str> {
    tasks.iter().flat_map(PullTask::owners).map(|owner| &*owner.namespace).collect()
}

/// The namespace `asking` has `changed` names besides its share of `untouched`.
fn beyond_fair_share<'a>(
    node: &NodeTasks,
    untouched: &[&'a [PullTask]],
    asking: &str,
    changed: usize,
) -> Option<&'a [PullTask]> {
    let mut held = BTreeMap::from([(asking, changed)]);
    for namespace in untouched.iter().copied().flat_map(namespaces) {
        *held.entry(namespace).or_default() += 1;
    }
    let held_by = |namespace: &str| held.get(namespace).copied().unwrap_or_default();
    // A name that several namespaces want is as safe as the one of them with the fewest names.
    let share = |tasks: &[PullTask]| namespaces(tasks).into_iter().map(held_by).min().unwrap_or_default();
    let is_finished = |task: &PullTask| node.answer(task).is_some_and(|report| report.completed.is_some());
    untouched
        .iter()
        .copied()
        .filter(|tasks| is_only_for_jobs(tasks) && share(tasks) >= held_by(asking) + 2)
        .max_by_key(|tasks| (share(tasks), tasks.iter().all(is_finished)))
}
