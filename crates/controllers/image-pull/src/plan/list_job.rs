//! Plans one ImagePullJob for each image of an ImageListPullJob, and sums up their results.

use std::sync::Arc;

use refit_api::images::{Completion, FailedImage, ImageListPullJob, ListJobStatus};
use refit_api::{Health, Time, go, keys};
use refit_cache::{Key, View};
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::json;

use crate::plan::{expire, is_behind};
use crate::snapshot::ListJob;
use crate::snapshot::owners::PullJob;

/// A child's name is cut to this length, so that a hash fits after it.
const MAX_NAME_PREFIX: usize = 244;

pub(crate) fn plan(list: &ListJob, children: &[Arc<PullJob>], now: Time) -> Plan {
    let mut plan = Plan::default();
    let observed = || ListJobStatus { observed_generation: list.meta.generation, ..list.status.clone() };
    match (&list.spec, list.status.completion_time) {
        _ if list.meta.terminating => {}
        (Err(fault), _) => {
            plan.events.push(Event::warning("InvalidSpec", fault));
            let conditions = Health::Stalled.conditions("InvalidSpec", fault, &list.status.conditions, now);
            plan.set_status(list, &list.status, &ListJobStatus { conditions, ..observed() }, true);
        }
        (Ok(_), Some(_)) if is_behind(list.status.observed_generation, &list.meta) => {
            plan.set_status(list, &list.status, &observed(), true);
        }
        (Ok(spec), Some(completed)) => expire(list, spec.settings.completion, completed, now, &mut plan),
        (Ok(spec), None) => run(list, spec, children, now, &mut plan),
    }
    plan
}

fn run(list: &ListJob, spec: &ImageListPullJob, children: &[Arc<PullJob>], now: Time, plan: &mut Plan) {
    let hash = format!("{:08x}", go::hash(&spec.settings.job_spec("").to_string()));
    if list.meta.labels.get(keys::REVISION) != Some(&hash) {
        let label =
            Write::patch(Target::unchanged(list), json!({"metadata": {"labels": {keys::REVISION: hash}}}));
        plan.actions.push(Action::new(Intent::Maintain, &list.meta.name, vec![label]));
        return;
    }
    let mut status = ListJobStatus {
        start_time: list.status.start_time.or(Some(now.whole_second())),
        desired: spec.images.len() as u32,
        observed_generation: list.meta.generation,
        ..ListJobStatus::default()
    };
    // Children are matched by their spec, so the children of another release are kept whatever their hash.
    let mut unmatched: Vec<&PullJob> = children.iter().map(|child| &**child).collect();
    for (text, image) in &spec.images {
        let pulls_the_image = |child: &&PullJob| {
            child.spec.as_ref().is_ok_and(|own| own.image == *image && own.settings == spec.settings)
        };
        match unmatched.iter().position(pulls_the_image).map(|at| unmatched.remove(at)) {
            // The replacement needs this child's name, so it waits until the child has gone.
            Some(child) if child.meta.terminating => {}
            Some(child) => count(child, text, &mut status),
            None => plan.actions.push(create(list, spec, text, &hash)),
        }
    }
    for child in unmatched.into_iter().filter(|child| !child.meta.terminating) {
        plan.actions.push(Action::new(
            Intent::Delete,
            &child.meta.name,
            vec![Write::delete(Target::any_state(child))],
        ));
    }
    if spec.settings.completion != Completion::Never
        && status.completed == status.desired
        && plan.actions.is_empty()
    {
        status.completion_time = Some(now.whole_second());
    }
    let (health, reason) = match status.failed_image_statuses.len() {
        _ if status.completed < status.desired || !plan.actions.is_empty() => (Health::Underway, "Pulling"),
        0 => (Health::Ready, "Pulled"),
        _ => (Health::Stalled, "PullFailed"),
    };
    let message = format!("{} of {} images are on every node", status.succeeded, status.desired);
    status.conditions = health.conditions(reason, message, &list.status.conditions, now);
    plan.set_status(list, &list.status, &status, status.completion_time.is_some());
}

fn count(child: &PullJob, image: &str, status: &mut ListJobStatus) {
    let own = &child.status;
    if own.start_time.is_none() {
        return;
    }
    status.active += u32::from(own.active > 0);
    status.completed += u32::from(own.succeeded.saturating_add(own.failed) == own.desired);
    status.succeeded += u32::from(own.succeeded == own.desired);
    if own.failed > 0 {
        let (name, image_pull_job) = (image.into(), child.meta.name.to_string());
        status.failed_image_statuses.push(FailedImage { name, image_pull_job, message: own.message.clone() });
    }
}

fn create(list: &ListJob, spec: &ImageListPullJob, image: &str, hash: &str) -> Action {
    let meta = &list.meta;
    let prefix = meta.name[..meta.name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
    // A child that was edited by hand keeps its name until it has been deleted; the creation is then retried.
    let name = format!("{prefix}-{:08x}", go::hash(&format!("{} {image} {hash}", meta.uid)));
    let owner = ListJob::RESOURCE.controller_reference(meta);
    let child = json!({
        "metadata": {"labels": {keys::REVISION: hash}, "ownerReferences": [owner]},
        "spec": spec.settings.job_spec(image),
    });
    let key = Key { namespace: meta.namespace.clone(), name: name.as_str().into() };
    Action::new(Intent::Create, &name, vec![Write::create(PullJob::RESOURCE, key, child)])
}
