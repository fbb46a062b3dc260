//! Decides which namespaces to look at, and what to write there.

pub(crate) mod copy;
mod status;

use std::collections::HashSet;

use refit_api::Time;
use refit_api::resourcedistribution::{Obstacle, ResourceDistribution};
use refit_cache::{Key, Namespace};
use refit_runtime::{Action, Cause, Intent, Outcome, Plan, Unread, Write};

use crate::refusal;
use crate::snapshot::{DistributionObject, Snapshot};
use crate::survey::{CopyGoal, CopyState, Sighting, Survey, goal_of};

/// One plan deals with at most this many namespaces, and holds at most about this much of the source.
const BATCH: usize = 128;
const BATCH_BYTES: usize = 4 << 20;

/// What a look at one namespace has shown.
enum LookResult {
    Reached,
    Blocked(Obstacle, String),
    Needs(Intent, Vec<Write>),
    NotYetRead,
}

/// Returns what a manager can tell of a distribution before it has read anything.
pub(crate) fn first_survey(Snapshot { distribution, namespaces, now, .. }: &Snapshot<'_>) -> Option<Survey> {
    let (spec, status) = (distribution.spec.as_ref().ok()?, &distribution.status);
    let targets = namespaces.iter().filter(|it| goal(spec, it).is_some()).count();
    let was_settled = status.observed_generation == distribution.meta.generation
        && [status.desired as usize, status.succeeded as usize] == [targets; 2];
    let sighting = |namespace: &Namespace| {
        let goal = goal(spec, namespace);
        let state = match goal {
            // A creation overwrites nothing, so it needs no read first.
            Some(_) if status.observed_generation == 0 => return None,
            Some(_) if !was_settled => CopyState::Unknown,
            // These are read in their turn, so that a new leader causes no flood of reads.
            _ => CopyState::Reached,
        };
        Some((namespace.meta.uid.clone(), Sighting { goal, state, at: *now }))
    };
    Some(Survey(namespaces.iter().filter_map(|it| sighting(it)).collect()))
}

fn goal(spec: &ResourceDistribution, namespace: &Namespace) -> CopyGoal {
    let is_target = spec.targets.contains(&namespace.meta.name, |selector| namespace.matches(selector));
    goal_of(&spec.source).filter(|_| is_target)
}

/// Plans the next batch of namespaces, and notes in `survey` what the reads have shown.
pub(crate) fn plan(snapshot: &Snapshot<'_>, survey: &mut Survey) -> Plan {
    let Snapshot { distribution, now, .. } = *snapshot;
    let spec = match &distribution.spec {
        // The garbage collector is deleting the copies, or letting go of them.
        _ if distribution.meta.terminating => return Plan::default(),
        Ok(spec) => spec,
        Err(fault) => return status::report_invalid(distribution, fault, now),
    };
    let active = snapshot.namespaces.iter().filter(|it| !it.meta.terminating);
    let active: Vec<_> = active.map(|it| (&**it, goal(spec, it))).collect();
    let uids: HashSet<_> = active.iter().map(|(namespace, _)| &namespace.meta.uid).collect();
    survey.0.retain(|uid, _| uids.contains(uid));

    let due =
        active.iter().filter_map(|&(it, goal)| Some((next_look(snapshot, survey, it, goal)?, it, goal)));
    let mut due: Vec<_> = due.filter(|(time, ..)| *time <= now).collect();
    due.sort_by_key(|(time, namespace, _)| (*time, &namespace.meta.name));
    due.truncate((BATCH_BYTES / spec.source.content.size().max(1)).clamp(1, BATCH));
    let results: Vec<_> = due.iter().map(|(_, it, goal)| look(snapshot, spec, survey, it, *goal)).collect();
    let mut plan = Plan::default();
    if results.iter().any(|result| matches!(result, LookResult::NotYetRead)) {
        return plan;
    }
    for ((_, Namespace { meta }, goal), result) in due.into_iter().zip(results) {
        match result {
            LookResult::Reached => survey.reached(&meta.uid, goal, now),
            LookResult::Blocked(obstacle, cause) => survey.blocked(&meta.uid, goal, obstacle, &cause, now),
            LookResult::Needs(intent, writes) => plan.actions.push(Action::new(intent, &meta.name, writes)),
            LookResult::NotYetRead => {}
        }
    }
    let next = active.iter().filter_map(|&(it, goal)| next_look(snapshot, survey, it, goal)).min();
    next.into_iter().for_each(|time| plan.look_again_at(time));
    report(&mut plan, snapshot, spec, survey);
    plan
}

/// Returns when a namespace needs looking at, or `None` if it neither has a copy nor should have one.
fn next_look(
    snapshot: &Snapshot<'_>,
    survey: &Survey,
    namespace: &Namespace,
    goal: CopyGoal,
) -> Option<Time> {
    match survey.0.get(&namespace.meta.uid) {
        Some(seen) if seen.goal == goal && seen.state != CopyState::Unknown => {
            Some(seen.next_look(&snapshot.distribution.meta.name, &namespace.meta.name, snapshot.copies))
        }
        None if goal.is_none() => None,
        // What the status waits for goes before every routine read.
        _ => Some(Time::default()),
    }
}

fn look(
    snapshot: &Snapshot<'_>,
    ResourceDistribution { source, .. }: &ResourceDistribution,
    survey: &Survey,
    namespace: &Namespace,
    goal: CopyGoal,
) -> LookResult {
    let distribution = &snapshot.distribution.meta;
    let key = Key { namespace: namespace.meta.name.as_str().into(), name: source.name.as_str().into() };
    let is_new = !survey.0.contains_key(&namespace.meta.uid);
    let found = match if is_new { Ok(None) } else { (snapshot.read)(copy::resource(source), &key) } {
        Ok(found) => found,
        Err(Unread::NotYet) => return LookResult::NotYetRead,
        Err(Unread::Failed(cause)) => return LookResult::Blocked(Obstacle::Get, cause),
    };
    let is_leaving = found.as_ref().is_some_and(|it| !it["metadata"]["deletionTimestamp"].is_null());
    let is_copy = found.as_ref().is_some_and(|it| copy::is_copy(it, distribution));
    match (found, goal) {
        (Some(copy), None) if is_copy && !is_leaving => {
            LookResult::Needs(Intent::Delete, vec![Write::delete(copy::target(source, key, &copy))])
        }
        (_, None) => LookResult::Reached,
        (None, Some(_)) => LookResult::Needs(Intent::Create, vec![copy::create(source, distribution, key)]),
        (Some(_), Some(_)) if !is_copy => {
            LookResult::Blocked(Obstacle::Conflict, "an object of this name is not a copy".into())
        }
        (Some(_), Some(_)) if is_leaving => {
            LookResult::Blocked(Obstacle::Create, "finalizers still hold the earlier copy".into())
        }
        (Some(copy), Some(_)) => match copy::repair(source, distribution, key, &copy) {
            writes if writes.is_empty() => LookResult::Reached,
            writes => LookResult::Needs(Intent::Maintain, writes),
        },
    }
}

/// Plans the status, unless some namespace has yet to be looked at for the present spec.
fn report(plan: &mut Plan, snapshot: &Snapshot<'_>, spec: &ResourceDistribution, survey: &Survey) {
    const MISSING: &str = "the namespace does not exist or is terminating";
    let (mut desired, mut succeeded, mut blocked) = (0, 0, Vec::new());
    let mut missing: HashSet<_> = spec.targets.listed.iter().map(String::as_str).collect();
    for namespace in &snapshot.namespaces {
        let (name, goal) = (namespace.meta.name.as_str(), goal(spec, namespace));
        missing.remove(name);
        desired += u32::from(goal.is_some());
        match survey.0.get(&namespace.meta.uid) {
            None if goal.is_none() => {}
            None if namespace.meta.terminating => {
                blocked.push((name.into(), Obstacle::NoNamespace, MISSING.into()))
            }
            Some(Sighting { goal: same, state: CopyState::Reached, .. }) if *same == goal => {
                succeeded += u32::from(goal.is_some());
            }
            Some(Sighting { goal: same, state: CopyState::Blocked { obstacle, cause, .. }, .. })
                if *same == goal =>
            {
                blocked.push((name.into(), *obstacle, cause.to_string()));
            }
            _ => return,
        }
    }
    desired += missing.len() as u32;
    blocked.extend(missing.into_iter().map(|name| (name.into(), Obstacle::NoNamespace, MISSING.into())));
    status::report(plan, snapshot.distribution, (desired, succeeded), blocked, snapshot.now);
}

/// Notes what became of an action in `namespace`, and takes any value of the source out of its error.
pub(crate) fn learn(
    survey: &mut Survey,
    distribution: &DistributionObject,
    namespace: Option<&Namespace>,
    action: &Action,
    outcome: &mut Outcome,
    now: Time,
) {
    if let Outcome::Failed(error) = outcome {
        error.message = match error.cause {
            Cause::NoAnswer => "the API server did not answer".into(),
            _ => refusal::without_values(&error.message),
        };
    }
    let (Ok(spec), Some(Namespace { meta })) = (&distribution.spec, namespace) else { return };
    let (goal, obstacle) = match action.intent {
        Intent::Delete => (None, Obstacle::Delete),
        Intent::Create => (goal_of(&spec.source), Obstacle::Create),
        _ => (goal_of(&spec.source), Obstacle::Update),
    };
    match outcome {
        Outcome::Applied => survey.reached(&meta.uid, goal, now),
        Outcome::Failed(error) => survey.blocked(&meta.uid, goal, obstacle, &error.message, now),
        Outcome::Stale | Outcome::Abandoned => survey.unknown(&meta.uid, goal, now),
    }
}
