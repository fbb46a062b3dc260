//! Plans the creation of a node's NodeImage, and the removal of its finished and abandoned pulls.

use std::collections::BTreeMap;

use refit_api::Time;
use refit_api::images::{Completion, NodeImageStatus, Tag, TagOwner, TagStatus, phase};
use refit_cache::{Node, View};
use refit_runtime::{Action, Intent, Plan, StatusWrite, Target, Verb, Write};
use serde_json::{Map, Value, json};

use crate::snapshot::node_image::{NodeTasks, PullReport, PullTask};
use crate::snapshot::owners::{self, FindJob, TagOwnerState};

/// A NodeImage with this label is kept without a node.
const FAKE: &str = "apps.kruise.io/fake-nodeimage";
/// How long a daemon may leave a task unanswered, or overrun its deadline.
const DAEMON_TIMEOUT_SECONDS: i64 = 600;

/// The plan for a node that has no NodeImage.
pub(crate) fn creation(node: &Node, delay_millis: i64, now: Time) -> Plan {
    let mut plan = Plan::default();
    if !node.is_ready || node.meta.terminating || node.meta.labels.get("type") == Some("virtual-kubelet") {
        return plan;
    }
    let due = node.ready_changed.unwrap_or(node.meta.created).plus_millis(delay_millis);
    if !plan.has_passed(due, now) {
        return plan;
    }
    let labels: BTreeMap<_, _> = node.meta.labels.iter().collect();
    let object = json!({"metadata": {"labels": labels}, "spec": {}});
    let create = Write::create(NodeTasks::RESOURCE, node.meta.key(), object);
    plan.actions.push(Action::new(Intent::Create, &node.meta.name, vec![create]));
    plan
}

pub(crate) fn upkeep(images: &NodeTasks, node: Option<&Node>, jobs: FindJob<'_>, now: Time) -> Plan {
    let mut plan = Plan::default();
    let (name, target) = (&images.meta.name, Target::unchanged(images));
    let node = node.filter(|node| !node.meta.terminating);
    if images.meta.terminating {
        return plan;
    }
    if node.is_none() && !images.meta.labels.has(FAKE) {
        plan.actions.push(Action::new(Intent::Delete, name, vec![Write::delete(target)]));
        return plan;
    }
    let labels = node.map(|node| label_changes(images, node)).unwrap_or_default();
    let cleared = image_changes(images, jobs, now, &mut plan);
    if labels.is_empty() && cleared.is_empty() {
        let status = status_with_overdue_failed(images, now, &mut plan);
        plan.status = status.map(|status| StatusWrite {
            write: Write { target, verb: Verb::ReplaceStatus(json!(status)) },
            is_urgent: true,
        });
    } else {
        let mut patch = json!({"metadata": {"labels": labels}});
        if !cleared.is_empty() {
            patch["spec"] = json!({"images": cleared});
        }
        plan.actions.push(Action::new(Intent::Maintain, name, vec![Write::patch(target, patch)]));
    }
    plan
}

fn label_changes(images: &NodeTasks, node: &Node) -> Map<String, Value> {
    let (own, wanted) = (&images.meta.labels, &node.meta.labels);
    let removed = own.iter().filter(|(key, _)| *key != FAKE && !wanted.has(key));
    let changed = wanted.iter().filter(|(key, value)| own.get(key) != Some(value));
    let removed = removed.map(|(key, _)| (key.into(), Value::Null));
    removed.chain(changed.map(|(key, value)| (key.into(), value.into()))).collect()
}

/// A merge patch for `spec.images`.
fn image_changes(images: &NodeTasks, jobs: FindJob<'_>, now: Time, plan: &mut Plan) -> Map<String, Value> {
    let mut changes: Map<_, _> =
        images.empty_names.iter().map(|name| (name.to_string(), Value::Null)).collect();
    for tasks in images.by_name() {
        let kept: Vec<Tag> =
            tasks.iter().filter_map(|task| keep(task, images.answer(task), jobs, now, plan)).collect();
        if !kept.iter().cloned().eq(tasks.iter().map(PullTask::to_tag)) {
            let image = (!kept.is_empty()).then(|| json!({"tags": kept}));
            changes.insert(tasks[0].name.to_string(), json!(image));
        }
    }
    changes
}

/// Returns the tag without the owners that no longer want it, or `None` if the tag is to be removed.
fn keep(
    task: &PullTask,
    answer: Option<&PullReport>,
    jobs: FindJob<'_>,
    now: Time,
    plan: &mut Plan,
) -> Option<Tag> {
    let mut tag = task.to_tag();
    tag.owner_references.retain(|owner| still_asks_for(owner, task, jobs));
    if tag.owner_references.is_empty() && !task.owners().is_empty() {
        return None;
    }
    let completed = answer.and_then(|answer| answer.completed);
    if let Some((completed, ttl)) = completed.zip(task.ttl_seconds)
        && !task.owners().iter().any(|owner| still_counts_on(owner, task, jobs))
        && plan.has_passed(completed.plus_seconds(ttl.into()), now)
    {
        return None;
    }
    Some(tag)
}

/// Returns false for a job that is gone, or whose image has been changed.
fn still_asks_for(owner: &TagOwner, task: &PullTask, jobs: FindJob<'_>) -> bool {
    match owners::find(owner, jobs) {
        TagOwnerState::Gone => false,
        TagOwnerState::Running(job) => {
            job.spec.as_ref().ok().is_none_or(|spec| task.is_of(&spec.image.name, &spec.image.tag))
        }
        TagOwnerState::Completed | TagOwnerState::Foreign => true,
    }
}

/// Returns whether a running job still needs the tag's result. If the tag expired before the job's end, the job
/// would ask the node again, and might never end.
fn still_counts_on(owner: &TagOwner, task: &PullTask, jobs: FindJob<'_>) -> bool {
    let TagOwnerState::Running(job) = owners::find(owner, jobs) else { return false };
    job.spec.as_ref().is_ok_and(|spec| {
        spec.settings.completion != Completion::Never && task.is_of(&spec.image.name, &spec.image.tag)
    })
}

/// Returns the status with the overdue pulls marked as failed, or `None` if no pull is overdue.
fn status_with_overdue_failed(images: &NodeTasks, now: Time, plan: &mut Plan) -> Option<NodeImageStatus> {
    let mut has_overdue = false;
    let mut entries = Vec::new();
    for task in &images.tasks {
        let mut entry = images.answer(task).map(PullReport::to_status);
        match time_limit(task, entry.as_ref()) {
            Some((limit, _)) if limit > now => plan.look_again_at(limit),
            Some((_, message)) => {
                has_overdue = true;
                let Tag { tag, version, .. } = task.to_tag();
                entry = Some(TagStatus {
                    tag,
                    version,
                    phase: phase::FAILED.into(),
                    completion_time: Some(now),
                    message: message.into(),
                    ..entry.unwrap_or_default()
                });
            }
            None => {}
        }
        entries.extend(entry.map(|entry| (task.name.to_string(), entry)));
    }
    has_overdue.then(|| NodeImageStatus::of(images.tasks.len(), entries))
}

fn time_limit(task: &PullTask, entry: Option<&TagStatus>) -> Option<(Time, &'static str)> {
    let timeout = task.created?.plus_seconds(DAEMON_TIMEOUT_SECONDS);
    match entry {
        None => Some((timeout, "no node daemon answered within 10 minutes")),
        Some(entry) if entry.completion_time.is_some() => None,
        Some(_) => Some((
            timeout.plus_seconds(task.deadline_seconds()?),
            "the pull was still unfinished 10 minutes after activeDeadlineSeconds",
        )),
    }
}
