//! Plans the pulls and the status of one ImagePullJob.

mod changes;
mod progress;
mod request;
mod room;
mod withdraw;

use std::collections::BTreeSet;

use refit_api::images::{Completion, ImagePullJob, JobStatus, MAX_IMAGES, Targets};
use refit_api::{Health, Time};
use refit_cache::Key;
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::json;

use self::changes::NodeImageChanges;
use self::progress::{JobProgress, PullState, listed};
use self::request::PullRequester;
use self::room::ImagePlace;
use self::withdraw::Unwanted;
use crate::plan::{expire, is_behind};
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners;
use crate::snapshot::{JobSecrets, Snapshot};

/// This finalizer keeps a job until the copies of its secrets no longer name it.
pub(crate) const FINALIZER: &str = "apps.kruise.io/deletion-protection";
/// A daemon answers at once, so after this long the status reports that no daemon has answered.
const SILENCE_SECONDS: i64 = 10;
/// Nothing wakes a job when a full NodeImage has room again.
const FULL_RECHECK_SECONDS: i64 = 30;
/// A list's jobs are created in one burst. A write waits at most this long for one of them to start.
const START_SECONDS: i64 = 3;
/// A job whose pulls a sibling is to write reminds it this often, since that sibling may end or leave them out.
const REMINDER_SECONDS: i64 = 2;

pub(crate) struct PullJobPlan {
    pub(crate) plan: Plan,
    /// The sibling that has to be reconciled for this job's nodes to be asked.
    pub(crate) wakes: Option<Key>,
}

/// The jobs of one list would conflict on every NodeImage, so the first of them by name asks the nodes for all.
pub(crate) fn plan(snapshot: &Snapshot<'_>) -> PullJobPlan {
    let (job, now) = (snapshot.job, snapshot.reconcile.now);
    let mut changes = NodeImageChanges::for_jobs(snapshot.siblings.len());
    let mut plan = plan_one(snapshot, &mut changes);
    if !snapshot.siblings.is_empty() && !changes.is_empty() {
        plan.look_again_at(now.plus_seconds(REMINDER_SECONDS));
    }
    if let Some(first) = snapshot.siblings.first().filter(|first| first.meta.uid != job.meta.uid) {
        return PullJobPlan { plan, wakes: (!changes.is_empty()).then(|| first.meta.key()) };
    }
    let others = snapshot.siblings.iter().skip(1);
    let is_starting = others.clone().any(|other| {
        other.spec.is_ok()
            && other.status.start_time.is_none()
            && now < other.meta.created.plus_seconds(START_SECONDS)
    });
    if !is_starting {
        // The rest of a sibling's plan is left to its own reconcile.
        others.for_each(|other| drop(plan_one(&Snapshot { job: other, ..*snapshot }, &mut changes)));
        plan.actions.extend(changes.into_actions());
    }
    PullJobPlan { plan, wakes: None }
}

/// Adds the job's further pulls to `changes`, and returns the rest of its plan.
fn plan_one<'a>(snapshot: &Snapshot<'a>, changes: &mut NodeImageChanges<'a>) -> Plan {
    let (job, mut plan) = (snapshot.job, Plan::default());
    if let Some(action) = change_finalizer(snapshot) {
        plan.actions.push(action);
        return plan;
    }
    match (&job.spec, job.status.completion_time) {
        _ if job.meta.terminating => {}
        (Ok(spec), None) => run(snapshot, spec, changes, &mut plan),
        // A list job needs its children's results for as long as it exists.
        (Ok(spec), Some(completed)) if owners::list_of(job).is_none() => {
            expire(job, spec.settings.completion, completed, snapshot.reconcile.now, &mut plan);
        }
        (Err(fault), None) => {
            let message = format!("the spec cannot be acted on: {fault}");
            plan.events.push(Event::warning("InvalidSpec", &message));
            let (before, now) = (&job.status, snapshot.reconcile.now);
            let conditions = Health::Stalled.conditions("InvalidSpec", &message, &before.conditions, now);
            let observed_generation = job.meta.generation;
            let status = JobStatus { observed_generation, message, conditions, ..before.clone() };
            plan.set_status(job, before, &status, true);
        }
        (_, Some(_)) => {}
    }
    if job.status.completion_time.is_some() && is_behind(job.status.observed_generation, &job.meta) {
        let status = JobStatus { observed_generation: job.meta.generation, ..job.status.clone() };
        plan.set_status(job, &job.status, &status, true);
    }
    plan
}

fn change_finalizer(snapshot: &Snapshot<'_>) -> Option<Action> {
    let job = snapshot.job;
    let has_secrets = job.spec.as_ref().is_ok_and(|spec| !spec.settings.secrets.is_empty());
    let mut finalizers: Vec<&str> = job.meta.finalizers.iter().map(|finalizer| &**finalizer).collect();
    match (job.meta.has_finalizer(FINALIZER), owners::is_running(job)) {
        (false, true) if has_secrets => finalizers.push(FINALIZER),
        (true, false) if !snapshot.has_copies => finalizers.retain(|finalizer| *finalizer != FINALIZER),
        _ => return None,
    }
    let patch = Write::patch(Target::unchanged(job), json!({"metadata": {"finalizers": finalizers}}));
    Some(Action::new(Intent::Maintain, &job.meta.name, vec![patch]))
}

fn run<'a>(
    snapshot: &Snapshot<'a>,
    spec: &ImagePullJob,
    changes: &mut NodeImageChanges<'a>,
    plan: &mut Plan,
) {
    let (job, now) = (snapshot.job, snapshot.reconcile.now);
    let started = job.status.start_time.unwrap_or(now.whole_second());
    let progress = JobProgress::of(&job.meta, spec, targets(snapshot, &spec.settings.targets, plan));
    let mut status = progress.counts(false);
    let is_done = status.succeeded + status.failed == status.desired;
    let (ends, deadline) = match spec.settings.completion {
        Completion::Always { deadline_seconds, .. } => {
            (true, deadline_seconds.map(|seconds| started.plus_seconds(seconds.into())))
        }
        Completion::Never => (false, None),
    };
    let is_overdue = !is_done && deadline.is_some_and(|deadline| deadline <= now);
    let unwanted = Unwanted::find(snapshot, spec, &progress, is_overdue);
    unwanted.withdraw(snapshot, spec, plan);
    // The job does not end while it has pulls to withdraw, since an ended job could not retry a failed withdrawal.
    let is_complete =
        ends && is_done && (unwanted.is_empty() || deadline.is_some_and(|deadline| deadline <= now));
    let mut notes = Vec::new();
    if is_overdue {
        status = progress.counts(true);
        notes.push("stopped at activeDeadlineSeconds".to_owned());
    } else if is_complete {
        notes.push("completed".to_owned());
    } else {
        deadline.into_iter().for_each(|deadline| plan.look_again_at(deadline));
        notes.push("running".to_owned());
        let obstacle = ask_further_nodes(snapshot, spec, &progress, &unwanted, status.active, changes, plan);
        if matches!(spec.settings.targets, Targets::Hosting(_)) {
            // The copies of pull secrets take a moment at the start of every job.
            let is_held_up =
                obstacle.is_some() && plan.has_passed(started.plus_seconds(SILENCE_SECONDS), now);
            (status.pulling_nodes, status.next_node) = queue(&progress, spec, is_held_up, now, plan);
        }
        notes.extend(obstacle);
    }
    notes.insert(1, summary(&status));
    notes.extend(silent_nodes(&progress, snapshot, is_overdue, plan));
    notes.extend(progress.first_failure());

    status.message = notes.join("; ");
    status.start_time = Some(started);
    status.completion_time = (is_overdue || is_complete).then_some(now.whole_second());
    let (health, reason) = match status.failed {
        _ if is_overdue => (Health::Stalled, "DeadlineExceeded"),
        _ if !is_done || (ends && !is_complete) => (Health::Underway, "Pulling"),
        0 => (Health::Ready, "Pulled"),
        _ => (Health::Stalled, "PullFailed"),
    };
    status.conditions = health.conditions(reason, summary(&status), &job.status.conditions, now);
    status.observed_generation = job.meta.generation;
    let is_urgent = job.status.start_time.is_none() || status.completion_time.is_some();
    plan.set_status(job, &job.status, &status, is_urgent);
}

/// Names the nodes that are pulling, and the next in line. Rollouts wait for those, so a node whose daemon has not
/// answered, or has not finished within the time for all attempts, is left out.
fn queue(
    progress: &JobProgress<'_>,
    spec: &ImagePullJob,
    is_held_up: bool,
    now: Time,
    plan: &mut Plan,
) -> (Vec<String>, String) {
    let settings = &spec.settings;
    let pull_seconds =
        i64::from(settings.timeout_seconds).saturating_mul(i64::from(settings.backoff_limit) + 1);
    let (mut pulling, mut silent) = (Vec::new(), 0);
    for (node, pull_state) in progress.states().filter(|(_, pull_state)| pull_state.is_under_way()) {
        let asked = node.task(&spec.image.name, &spec.image.tag).and_then(|task| task.created);
        let allowed = if pull_state == PullState::Pulling { pull_seconds } else { 0 };
        match plan
            .has_passed(asked.unwrap_or_default().plus_seconds(allowed).plus_seconds(SILENCE_SECONDS), now)
        {
            true => silent += 1,
            false => pulling.push(node.meta.name.to_string()),
        }
    }
    let waiting = progress.nodes(|pull_state| pull_state == PullState::NotAsked);
    let next = waiting.first().filter(|_| !is_held_up && silent < settings.parallelism);
    (pulling, next.map(|node| node.meta.name.to_string()).unwrap_or_default())
}

fn summary(status: &JobStatus) -> String {
    match status {
        JobStatus { desired: 0, .. } => "no node is selected".into(),
        JobStatus { succeeded, desired, failed: 0, .. } => {
            format!("{succeeded} of {desired} nodes have the image")
        }
        JobStatus { succeeded, desired, failed, .. } => {
            format!("{succeeded} of {desired} nodes have the image, {failed} failed")
        }
    }
}

fn targets<'a>(snapshot: &Snapshot<'a>, targets: &Targets, plan: &mut Plan) -> Vec<&'a NodeTasks> {
    let all = snapshot.nodes.iter().map(|node| &**node);
    let mut wanted: BTreeSet<&str> = BTreeSet::new();
    let found: Vec<_> = match targets {
        Targets::Labelled(selector) => all.filter(|node| node.meta.labels.matches(selector)).collect(),
        Targets::Named(names) => {
            wanted.extend(names.iter().map(String::as_str));
            all.filter(|node| wanted.remove(&*node.meta.name)).collect()
        }
        Targets::Hosting(selector) => {
            let pods =
                snapshot.pods.iter().filter(|pod| pod.is_active() && pod.meta.labels.matches(selector));
            wanted.extend(pods.filter_map(|pod| pod.node.as_deref()));
            all.filter(|node| wanted.remove(&*node.meta.name)).collect()
        }
    };
    if let Some(names) = listed(wanted) {
        plan.events.push(Event::warning("UnknownNodes", format!("No NodeImage exists for {names}")));
    }
    // A job that has had targets, and whose pods have since moved on, is not at fault.
    if found.is_empty() && snapshot.job.status.desired == 0 {
        plan.events.push(Event::warning("NoTargets", "The job selects no node"));
    }
    found
}

/// Asks more nodes to pull, up to `parallelism`, and returns what keeps nodes from being asked.
fn ask_further_nodes<'a>(
    snapshot: &Snapshot<'_>,
    spec: &ImagePullJob,
    progress: &JobProgress<'a>,
    unwanted: &Unwanted<'_>,
    active: u32,
    changes: &mut NodeImageChanges<'a>,
    plan: &mut Plan,
) -> Option<String> {
    let JobSecrets { references, skipped, awaited } = (snapshot.secrets_of)(snapshot.job);
    plan.events.extend(skipped.iter().map(|why| Event::warning("PullSecretSkipped", why)));
    if spec.settings.parallelism == 0 {
        return Some("paused, since parallelism is 0".into());
    }
    if awaited.is_some() {
        return awaited;
    }
    let (name, mut requester) = (&spec.image.name, PullRequester::new(snapshot, spec, &references));
    // These nodes already count toward `parallelism`.
    for node in progress.outdated_pulls(spec).into_iter().filter(|node| !unwanted.contains(node)) {
        changes.edit(node, name, ImagePlace::Listed, |image| requester.ask(node, image));
    }
    let mut free_slots = spec.settings.parallelism.saturating_sub(active + unwanted.deselected);
    let mut full = Vec::new();
    for node in progress.nodes(|pull_state| pull_state == PullState::NotAsked) {
        if free_slots == 0 {
            break;
        }
        match room::find(snapshot, node, changes.of(node), name) {
            Some(place) => {
                free_slots -= 1;
                changes.edit(node, name, place, |image| requester.ask(node, image));
            }
            None => full.push(node),
        }
    }

    if let Some(names) = listed(full.iter().map(|node| &*node.meta.name)) {
        plan.look_again_at(snapshot.reconcile.now.plus_seconds(FULL_RECHECK_SECONDS));
        return Some(format!("waiting for room, since {MAX_IMAGES} images are already listed for {names}"));
    }
    let failure = snapshot.reconcile.failures.first()?;
    Some(format!("cannot ask {}: {}", failure.subject, failure.error.message))
}

fn silent_nodes(
    progress: &JobProgress<'_>,
    snapshot: &Snapshot<'_>,
    is_final: bool,
    plan: &mut Plan,
) -> Option<String> {
    let silent = progress.states().filter(|(_, pull_state)| {
        let PullState::Unanswered(asked) = pull_state else { return false };
        let due = asked.unwrap_or_default().plus_seconds(SILENCE_SECONDS);
        let is_silent = is_final || due <= snapshot.reconcile.now;
        if !is_silent {
            plan.look_again_at(due);
        }
        is_silent
    });
    let names = listed(silent.map(|(node, _)| &*node.meta.name))?;
    Some(format!("no node daemon has answered on {names}"))
}
