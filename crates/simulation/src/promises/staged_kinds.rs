//! The promises of staged rollouts for UnitedDeployments and SidecarSets.

use std::collections::BTreeSet;

use refit_api::json::items;
use refit_api::rolloutpolicy::REQUEST;
use refit_api::uniteddeployment::REVISION;

use super::stages::stages;
use crate::kinds::sidecars::EMPTY_SIDECAR;
use crate::staged::other_kinds::is_bad;
use crate::staged::{self, is_failure, last_record, passed, record};
use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::workload::{replicas, round_up};
use crate::world::SimulatedWorld;
use crate::{kinds, pod};

/// Whether the policy was ever missing. A revision may then have spread as it does without one.
fn has_lacked_the_policy(world: &SimulatedWorld) -> bool {
    let policy = world.history.policy_kind();
    world.store.changes_since(0).iter().any(|change| Some(change.kind) == policy && change.after.is_none())
}

/// Whether a subset's workload got the image while it had no pods, and so took it without stages.
fn has_reached_an_empty_subset(world: &SimulatedWorld, image: &str) -> bool {
    let revisions = world.store.changes_since(0).iter().filter(|change| change.kind == kinds::REVISION);
    revisions.map(StoredChange::object).any(|revision| {
        staged::image(revision) == image && record(revision)["message"] == "there are no pods"
    })
}

/// Checks a write that spreads a revision against that revision's record, which only leaders write and so always know.
/// `in_stage` judges the write if the revision is at that stage.
fn check_spread(
    world: &SimulatedWorld,
    is_it: impl Fn(&StoredObject) -> bool,
    in_stage: impl Fn(usize) -> Result<(), String>,
) -> Result<(), String> {
    // The pods may be returning to a revision that passed earlier.
    let Some(revision) = world.staged_revisions().find(|it| is_it(it) && passed(it).is_none()) else {
        return Ok(());
    };
    // Without a policy, a revision that becomes the target again spreads while it is renumbered.
    let is_newer = |other: &StoredObject| other["revision"].as_i64() > revision["revision"].as_i64();
    if has_lacked_the_policy(world) && world.staged_revisions().any(|other| is_newer(other)) {
        return Ok(());
    }
    let record = record(revision);
    match text(&record["phase"]) {
        // A rollout that is skipped, or has no policy, needs no record first.
        "" | "Skipped" => Ok(()),
        "Running" => in_stage(record["stage"].as_u64().unwrap_or(0) as usize),
        phase => Err(format!("{} spreads, although it is {phase}", revision.name())),
    }
}

/// A subset gets the target only while no other subset is trying it, and none gets it after a failure.
pub(super) fn check_subset_turn(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let is_staged = world.history.policy_kind().is_some() && world.history.staged_kind() == kinds::UNITED;
    let set = change
        .after
        .as_ref()
        .filter(|_| is_staged && (change.actor, change.kind) == (Actor::Manager, kinds::SET));
    let Some(set) = set else { return Ok(()) };
    let given = set.label(REVISION);
    if change.before.as_ref().is_some_and(|before| before.label(REVISION) == given) {
        return Ok(());
    }
    let has_passed = |state: &StoredObject| {
        state.label(REVISION) == given
            && state["status"]["observedGeneration"] == state["metadata"]["generation"]
            && state["status"]["rollout"]["phase"] == "Passed"
    };
    let is_trying = |other: &StoredObject| {
        other.label(REVISION) == given
            && replicas(other) > world.history.workload.rolling(other)["partition"].as_i64().unwrap_or(0)
            && !world.believable(kinds::SET).any(|state| state.uid() == other.uid() && has_passed(state))
    };
    let others = || world.store.all(kinds::SET).filter(|other| other.uid() != set.uid());
    check_spread(
        world,
        |revision| Some(revision.name()) == given,
        |_| match others().find(|other| is_trying(other)) {
            Some(other) => Err(format!("{} gets the target before {} has passed", set.name(), other.name())),
            None => Ok(()),
        },
    )
}

/// No sidecar that has passed is upgraded outside the stored window, and none gets the target after its failure.
pub(super) fn check_sidecar_window(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let is_staged = world.history.staged_kind() == kinds::SIDECAR_SET;
    let is_update = is_staged && (change.actor, change.kind) == (Actor::Manager, kinds::POD);
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()).filter(|_| is_update)
    else {
        return Ok(());
    };
    let earlier = pod::sidecar_images(before);
    let Some(image) = pod::sidecar_images(after).into_iter().find(|image| !earlier.contains(image)) else {
        return Ok(());
    };
    let good = world.staged_revisions().filter(|it| passed(it).is_some()).max_by_key(|it| passed(it));
    // The pod of a superseded revision may be updated beyond the window.
    // During a hot upgrade, it has the good image too.
    let is_superseded = good
        .is_none_or(|good| earlier.iter().any(|it| *it != world.staged_image(good) && *it != EMPTY_SIDECAR));
    let selected = || world.believable(kinds::POD).filter(|pod| pod.is_selected() && pod::is_active(pod));
    let size = selected().map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64;
    let is_trial = |pod: &StoredObject| {
        pod.is_selected() && pod::is_active(pod) && pod::sidecar_images(pod).contains(&image)
    };
    let trial_pods = world.store.all(kinds::POD).filter(|pod| is_trial(pod)).count() as i64;
    check_spread(
        world,
        |revision| world.staged_image(revision) == image,
        |stage| {
            let so_far =
                world.believable(kinds::CLUSTER_POLICY).flat_map(|it| stages(it).into_iter().take(stage));
            match so_far.filter_map(|stage| round_up(&stage["pods"], size)).max() {
                Some(window) if trial_pods > window && !is_superseded => {
                    Err(format!("{trial_pods} pods have {image}, and its window is {window}"))
                }
                _ => Ok(()),
            }
        },
    )
}

/// A sound revision never fails unasked, and a broken one never passes unasked.
pub(super) fn check_verdict(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(policy) = world.history.policy_kind().filter(|_| world.history.staged_kind() != kinds::SET)
    else {
        return Ok(());
    };
    let revisions = change.before.as_ref().zip(change.after.as_ref());
    let Some((before, after)) =
        revisions.filter(|it| change.kind == kinds::REVISION && world.is_staged_revision(it.1))
    else {
        return Ok(());
    };
    // An image can pass unjudged, and a later revision that keeps it changes no pod.
    let has_its_image =
        |it: &StoredObject| it.uid() != after.uid() && world.staged_image(it) == world.staged_image(after);
    let is_image_in_use = world.staged_revisions().any(|it| passed(it).is_some() && has_its_image(it));
    let (image, before, after) = (world.staged_image(after), record(before), last_record(after));
    if before["phase"] != "Running" || before["request"] != after["request"] {
        return Ok(());
    }
    let has_checks = !items(&world.history.companions[&policy]["spec"]["checks"]).is_empty();
    let is_broken = is_bad(image) && (has_checks || !image.ends_with(":faulty"));
    let has_request = world
        .believable(world.history.staged_kind())
        .any(|it| it["metadata"]["annotations"][REQUEST].is_string());
    if is_failure(&after) && !is_broken && !world.history.may_frame_a_revision() {
        Err(format!("a sound revision has failed: {}", after["message"]))
    } else if after["phase"] == "Passed"
        && is_broken
        && !is_image_in_use
        && !has_request
        && !has_lacked_the_policy(world)
        && !has_reached_an_empty_subset(world, image)
    {
        Err(format!("a revision with the image {image} has passed"))
    } else {
        Ok(())
    }
}
