//! The promises of staged rollouts: windows, gates, verdicts and requests.

use std::collections::BTreeSet;
use std::sync::Arc;

use refit_api::json::items;
use refit_api::keys;
use refit_api::rolloutpolicy::{REACHED_PODS, RECORD, TRIAL};
use serde_json::{Value, json};

use super::{any, claims, expect, is_member};
use crate::staged::{BAD_IMAGES, FAULTY_IMAGE, hash, image, is_failure, last_record, passed, record};
use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::workload::{ordinals, replicas, round_down, round_up};
use crate::world::SimulatedWorld;
use crate::{ObjectKind, SetKind, clock, kinds, pod, united};

/// The kind of the history's policy, if that selects the set. The set has no labels.
fn selecting_policy(world: &SimulatedWorld) -> Option<ObjectKind> {
    world.history.policy_kind().filter(|kind| world.history.companions[kind]["spec"]["selector"] == json!({}))
}

/// Without a policy that selects the set, no write has a trace of staged rollouts.
pub(super) fn check_unselected(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if change.actor != Actor::Manager || selecting_policy(world).is_some() {
        return Ok(());
    }
    let object = change.object();
    let has_key =
        [RECORD, REACHED_PODS, TRIAL].iter().any(|key| object["metadata"]["annotations"].get(key).is_some());
    expect(
        &format!("{} is staged", object.name()),
        has_key || object["status"].get("rollout").is_some(),
        false,
    )
}

fn revision_of(pod: &StoredObject) -> &str {
    hash(pod.label(keys::REVISION).unwrap_or_default())
}

/// The policy's stages, with the implied last one. No policy here lists a stage of 100%.
pub(super) fn stages(policy: &Value) -> Vec<Value> {
    items(&policy["spec"]["stages"]).iter().cloned().chain([json!({"pods": "100%"})]).collect()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

/// The changes since the revision became the target.
fn rollout_changes<'a>(world: &'a SimulatedWorld, revision: &StoredObject) -> &'a [StoredChange] {
    let all = world.store.changes_since(0);
    let begins = |it: &StoredChange| {
        it.object().uid() == revision.uid() && it.object()["revision"] == revision["revision"]
    };
    &all[all.iter().position(begins).unwrap_or(0)..]
}

/// The changes after the history's start that a leader may have learnt of since the revision became the target.
fn news<'a>(world: &'a SimulatedWorld, revision: &StoredObject) -> impl Iterator<Item = &'a StoredChange> {
    let (all, during) = (world.store.changes_since(0), rollout_changes(world, revision).len());
    let known = world.known_at_changes.iter().rev().take(during).min().copied().unwrap_or(0);
    let is_news =
        move |change: &&StoredChange| change.sequence > known || world.skipped.contains(&change.sequence);
    all.iter().filter(|change| change.at > all[0].at).filter(is_news)
}

fn node_changes(world: &SimulatedWorld, revision: &StoredObject) -> i64 {
    news(world, revision).filter(|change| change.kind == kinds::NODE).count() as i64
}

/// Whether a DaemonSet's revisions fit different nodes. A policy then decides which nodes are to have a pod.
pub(super) fn moves_between_nodes(world: &SimulatedWorld) -> bool {
    let has_selector =
        |it: &Arc<StoredObject>| it["data"]["spec"]["template"]["spec"]["nodeSelector"].is_object();
    world.history.policy_kind().is_some()
        && world.believable(kinds::REVISION).filter(|it| !it.is_bystander()).any(has_selector)
}

/// No write gives a pod a revision outside its stored window, or after its stored failure.
pub(super) fn check_window(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if world.history.staged_kind() != kinds::SET {
        return Ok(());
    }
    let (Some(policy), Some(pod)) = (selecting_policy(world), change.after.as_ref()) else { return Ok(()) };
    let given = revision_of(pod);
    if (change.actor, change.kind) != (Actor::Manager, kinds::POD)
        || change.before.as_ref().is_some_and(|before| revision_of(before) == given)
        || world.unseen_changes().any(|it| it.kind == policy && (it.before.is_none() || it.after.is_none()))
    {
        return Ok(());
    }
    let states = world.believable(kinds::REVISION).filter(|revision| hash(revision.name()) == given);
    any(states.flat_map(|revision| {
        world.believable_sets(pod).map(move |set| WindowCheck { world, change, set, revision }.check())
    }))
}

/// One state of the set and the revision in which a pod may have been given that revision.
struct WindowCheck<'a> {
    world: &'a SimulatedWorld,
    change: &'a StoredChange,
    set: &'a StoredObject,
    revision: &'a StoredObject,
}

impl WindowCheck<'_> {
    fn check(&self) -> Result<(), String> {
        let (world, record, pod) = (self.world, record(self.revision), self.change.object());
        let is_creation = self.change.before.is_none();
        let most = match text(&record["phase"]) {
            "Skipped" | "Passed" => return Ok(()),
            _ if passed(self.revision).is_some()
                && passed(self.revision) >= world.good_revision().and_then(|it| passed(it)) =>
            {
                return Ok(());
            }
            "" | "Running" | "Halted" if is_creation && self.has_left_good_before() => return Ok(()),
            "" if self.needs_no_record() => return Ok(()),
            "" => return Err(format!("{} got a revision that has no record", pod.name())),
            "Running" => self.window(&record) + self.superseded_pods(),
            "Halted" if is_creation => number(&record["needs"]),
            phase => return Err(format!("{} got a revision that is {phase}", pod.name())),
        };
        let (size, pods) = (self.size(), self.trial_pods());
        let most = most + round_up(&world.history.workload.rolling(self.set)["maxSurge"], size).unwrap_or(0);
        if pods <= most {
            Ok(())
        } else {
            Err(format!("{pods} pods have the target, and its window is {most}"))
        }
    }

    /// Whether the revision may spread before it has a record: because it is about to be skipped or to pass, or
    /// because there is no policy.
    fn needs_no_record(&self) -> bool {
        let (world, given) = (self.world, hash(self.revision.name()));
        let others = world.store.all(kinds::POD).filter(|pod| pod.uid() != self.change.object().uid());
        let (with_it, without): (Vec<_>, Vec<_>) = others
            .filter(|pod| is_member(pod, self.set) && pod::is_active(pod))
            .partition(|pod| revision_of(pod) == given);
        // A rollout that finds no pods is skipped, and the same plan may create pods of several revisions.
        let is_newly_created = |pod: &StoredObject| {
            world.unseen_changes().any(|it| it.before.is_none() && it.object().uid() == pod.uid())
        };
        passed(self.revision).is_some()
            || world
                .believable(kinds::REVISION)
                .all(|it| passed(it).is_none() || it.sequence > world.leader_knowledge.sequence)
            || world.history.policy_kind().is_some_and(|kind| world.store.all(kind).next().is_none())
            || self.set["spec"]["updateStrategy"]["type"] == "OnDelete"
            || without.iter().all(|pod| is_newly_created(pod))
            || !with_it.is_empty()
    }

    fn is_good(&self, hash_of_pod: &str) -> bool {
        self.world.good_revision().is_some_and(|good| hash(good.name()) == hash_of_pod)
    }

    /// Whether the pod's volumes have met another revision than the good one.
    fn has_left_good_before(&self) -> bool {
        let pod = self.change.object();
        let earlier = self.world.store.changes_since(0).iter().rev().map(StoredChange::object);
        let mut earlier = earlier.filter(|it| it.name() == pod.name() && it.uid() != pod.uid());
        self.set["spec"]["volumeClaimTemplates"].is_array()
            && earlier.any(|it| !self.is_good(revision_of(it)))
    }

    /// Counts the pods that have had a third revision during this rollout. Each may widen the window.
    fn superseded_pods(&self) -> i64 {
        let changes = rollout_changes(self.world, self.revision).iter().chain(self.world.unseen_changes());
        let earlier = changes.filter(|it| it.kind == kinds::POD).filter_map(|it| it.before.as_ref());
        let is_superseded = |pod: &&Arc<StoredObject>| {
            !pod.is_bystander()
                && revision_of(pod) != hash(self.revision.name())
                && !self.is_good(revision_of(pod))
        };
        let pods = earlier.chain(self.world.store.all(kinds::POD)).filter(is_superseded);
        pods.map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64
    }

    fn size(&self) -> i64 {
        match self.world.history.workload {
            SetKind::DaemonSet => self.nodes(|_| true),
            _ => replicas(self.set),
        }
    }

    /// Counts the nodes that the leader may believe to exist and to match.
    fn nodes(&self, matches: impl Fn(&StoredObject) -> bool) -> i64 {
        let nodes = self.world.believable(kinds::NODE).filter(|node| matches(node));
        nodes.map(|node| node.name()).collect::<BTreeSet<_>>().len() as i64
    }

    /// Counts the pods that have the revision and are to stay.
    fn trial_pods(&self) -> i64 {
        let is_wanted = |pod: &StoredObject| match self.world.history.workload {
            SetKind::StatefulSet => pod::ordinal(pod).is_some_and(|at| ordinals(self.set).contains(&at)),
            _ => {
                pod.label(keys::LIFECYCLE_STATE) != Some("PreparingDelete")
                    && !claims::is_marked(self.set, pod)
            }
        };
        let pods =
            self.world.store.all(kinds::POD).filter(|pod| is_member(pod, self.set) && pod::is_active(pod));
        pods.filter(|pod| revision_of(pod) == hash(self.revision.name()) && is_wanted(pod)).count() as i64
    }

    /// The largest window that a policy which the leader may believe in gives the stage.
    fn window(&self, record: &Value) -> i64 {
        let world = self.world;
        let among = |stage: &Value| match stage["nodes"]["matchLabels"]["pool"].as_str() {
            Some(pool) => self.nodes(|node| node.label("pool") == Some(pool)),
            None => self.size(),
        };
        let widen = |window: i64, stage: &Value| {
            let pods = round_up(&stage["pods"], among(stage)).unwrap_or(among(stage));
            if stage["nodes"].is_null() { window.max(pods) } else { window + pods }
        };
        let policies = world.history.policy_kind().into_iter().flat_map(|kind| world.believable(kind));
        let windows =
            policies.map(|it| stages(it).iter().take(number(&record["stage"]) as usize).fold(0, widen));
        // A held rollout replaces the trial pods that it has. A node that has changed may have left the window.
        let nodes =
            if world.history.workload == SetKind::DaemonSet { node_changes(world, self.revision) } else { 0 };
        // An edit may name other nodes, while the trial pods on the earlier ones stay.
        let is_edited = rollout_changes(world, self.revision)
            .iter()
            .any(|it| Some(it.kind) == world.history.policy_kind());
        if is_edited && world.history.workload == SetKind::DaemonSet {
            return self.size();
        }
        windows.max().unwrap_or(self.size()) + nodes
    }
}

/// A manager's change to the record of one rollout.
struct RecordChange<'a> {
    revision: &'a StoredObject,
    before: Value,
    after: Value,
}

impl<'a> RecordChange<'a> {
    fn of(change: &'a StoredChange) -> Option<Self> {
        let revision = change.after.as_ref().filter(|_| change.kind == kinds::REVISION)?;
        let (before, after) = (last_record(change.before.as_ref()?), last_record(revision));
        (before != after && before["number"] == after["number"]).then_some(RecordChange {
            revision,
            before,
            after,
        })
    }

    fn is_requested(&self) -> bool {
        self.before["request"] != self.after["request"]
    }

    fn passes_a_stage_unasked(&self) -> bool {
        let goes_on = self.after["phase"] == "Running" && self.after["stage"] != self.before["stage"];
        self.before["phase"] == "Running"
            && (goes_on || self.after["phase"] == "Passed")
            && !self.is_requested()
    }
}

/// No stage passes short of its bake, its checks or its approval, unless that is requested.
pub(super) fn check_gates(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if world.history.staged_kind() != kinds::SET {
        return Ok(());
    }
    let Some(step) = RecordChange::of(change).filter(RecordChange::passes_a_stage_unasked) else {
        return Ok(());
    };
    let policies = world.history.policy_kind().into_iter().flat_map(|kind| world.believable(kind));
    any(policies.map(|policy| {
        let stages = stages(policy);
        let at = (number(&step.before["stage"]) as usize).clamp(1, stages.len());
        let (stage, required) = (&stages[at - 1], required_pods(world, &step, policy, at == stages.len()));
        expect("the stage needs approval", stage["approval"] == true, false)?;
        let seconds = stage["bakeSeconds"].as_i64().unwrap_or(number(&policy["spec"]["bakeSeconds"]));
        let baked = baked_pods(world, step.revision, seconds);
        if baked < required {
            return Err(format!("{baked} pods have baked, and the stage needs {required}"));
        }
        let is_of_stage = |it: &&StoredChange| record(it.object())["stage"] == step.before["stage"];
        let changes = rollout_changes(world, step.revision)
            .iter()
            .filter(|it| it.object().uid() == step.revision.uid());
        let began = changes.filter(is_of_stage).map(|it| it.at).min();
        let answers = world.measurements.all_clear.iter().filter(|at| Some(**at) >= began).count();
        let lacks_answers = required > 0 && !items(&policy["spec"]["checks"]).is_empty() && answers < 3;
        expect("the checks lack answers", lacks_answers, false)
    }))
}

/// How many pods must have baked. An edit or a change of nodes may have lowered that since the stage began.
fn required_pods(world: &SimulatedWorld, step: &RecordChange<'_>, policy: &Value, is_last: bool) -> i64 {
    let (needs, is_by_node) = (number(&step.before["needs"]), world.history.workload == SetKind::DaemonSet);
    let is_edit = |it: &StoredChange| it.actor == Actor::Outside && it.kind != kinds::POD;
    if rollout_changes(world, step.revision).iter().chain(world.unseen_changes()).any(is_edit)
        || news(world, step.revision).any(|it| Some(it.kind) == world.history.policy_kind())
        || (is_by_node && node_changes(world, step.revision) > 0)
    {
        // Only the window of a DaemonSet, or of a set that is scaled to zero, can become empty.
        let may_be_empty = is_by_node || world.believable(kinds::SET).any(|set| replicas(set) == 0);
        return i64::from(is_last || !may_be_empty);
    }
    let trial_pods = world.store.all(kinds::POD).filter(|pod| revision_of(pod) == hash(step.revision.name()));
    let tolerated = round_down(&policy["spec"]["tolerance"], trial_pods.count() as i64).unwrap_or(0);
    (needs - tolerated).max(needs.min(1))
}

/// Counts the pods that the leader may believe to have had the revision, and to have served, for `seconds`.
fn baked_pods(world: &SimulatedWorld, revision: &StoredObject, seconds: i64) -> i64 {
    let seconds = if world.clock_jumped_at.is_some() { 0 } else { seconds };
    let has_it = |pod: &StoredObject| revision_of(pod) == hash(revision.name());
    let has_had_it_long = |pod: &StoredObject| {
        let mut states = world.store.changes_since(0).iter().filter(|it| it.object().uid() == pod.uid());
        states.find(|it| has_it(it.object())).is_some_and(|it| it.at.elapsed().as_secs() as i64 >= seconds)
    };
    let has_baked = |pod: &&Arc<StoredObject>| {
        let has_served =
            if seconds == 0 { pod::is_serving(pod) } else { pod::is_available(pod, seconds, clock::now()) };
        has_it(pod) && has_served && has_had_it_long(pod)
    };
    world.believable(kinds::POD).filter(has_baked).map(|pod| pod.uid()).collect::<BTreeSet<_>>().len() as i64
}

/// A sound revision never fails unasked, and a broken one never passes a stage that has pods.
pub(super) fn check_verdict(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    if world.history.staged_kind() != kinds::SET {
        return Ok(());
    }
    let Some(step) = RecordChange::of(change) else { return Ok(()) };
    let (image, history) = (image(step.revision), &world.history);
    let Some(policy) = history.policy_kind().map(|kind| &history.companions[&kind]) else { return Ok(()) };
    let is_broken = BAD_IMAGES.contains(&image)
        && (image != FAULTY_IMAGE || !items(&policy["spec"]["checks"]).is_empty());
    let fails = is_failure(&step.after) && !is_failure(&step.before) && !step.is_requested();
    if fails && !is_broken && !history.may_frame_a_revision() {
        Err(format!("a sound revision has failed: {}", step.after["message"]))
    } else if is_broken && step.passes_a_stage_unasked() && required_pods(world, &step, policy, false) > 0 {
        Err(format!("a revision with the image {image} has passed stage {}", step.before["stage"]))
    } else {
        Ok(())
    }
}

/// No verdict is lost and no stage is undone without a request, and no request acts twice.
pub(super) fn check_record(world: &SimulatedWorld, change: &StoredChange) -> Result<(), String> {
    let Some(step) = RecordChange::of(change) else { return Ok(()) };
    let (before, after) = (&step.before, &step.after);
    if step.is_requested() {
        let earlier = world.store.changes_since(0).iter().filter(|it| it.sequence < change.sequence);
        let mut earlier = earlier.filter(|it| it.object().uid() == step.revision.uid());
        let is_repeated = earlier.any(|it| last_record(it.object())["request"] == after["request"]);
        return expect(&format!("the request {} acts again", after["request"]), is_repeated, false);
    }
    // A UnitedDeployment's stage only says whose turn it is. Its subsets' records hold the progress.
    let is_position = step.revision.owners().iter().any(|owner| owner["kind"] == united::KIND);
    let goes_back = !is_position && number(&after["stage"]) < number(&before["stage"]);
    let is_undone = is_failure(before)
        || before["phase"] == "Passed"
        || (after["phase"] == "Running" && (before["phase"] != "Running" || goes_back));
    if is_undone { Err(format!("the record {before} became {after} without a new request")) } else { Ok(()) }
}
