//! What only histories with a rollout policy have: requests, a Prometheus, and nodes that report their readiness.

pub(crate) mod other_kinds;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::json::items;
use refit_api::keys;
use refit_api::rolloutpolicy::{RECORD, REQUEST};
use refit_runtime::{CheckQuery, MetricSource};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::store::{Actor, StoredChange, StoredObject, text};
use crate::workload::{NAME, is_eligible};
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{SetKind, clock, kinds, steps};

/// Pods with this image are ready, but report errors to Prometheus.
pub(crate) const FAULTY_IMAGE: &str = "web:faulty";
pub(crate) const BAD_IMAGES: [&str; 3] = ["web:broken", "web:missing", FAULTY_IMAGE];

/// A step that concerns a staged rollout.
#[derive(Clone, Copy, Debug)]
pub enum StagedStep {
    /// The user sends `promote`, `skip`, `abort` or `retry` for the rollout that the status shows.
    Request(&'static str),
    /// The policy is deleted, or is created again as it first was.
    PolicyGoesOrReturns,
    /// Prometheus gives no answer for this many seconds.
    PrometheusFallsSilent(u64),
}

/// The state of the model's Prometheus.
#[derive(Default)]
pub(crate) struct Measurements {
    pub(crate) silent_until: Option<Instant>,
    /// When it has answered that there are no errors.
    pub(crate) all_clear: Vec<Instant>,
}

/// Answers a query that consists of `$newPods` with the number of those pods that run an image tagged `faulty`.
pub(crate) struct ModelPrometheus(pub(crate) SharedWorld);

impl MetricSource for ModelPrometheus {
    fn interval(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn measure<'a>(&'a self, query: &'a CheckQuery) -> BoxFuture<'a, Result<f64, String>> {
        let measure = move || {
            let world = &mut *self.0.lock();
            if world.measurements.silent_until > Some(Instant::now()) {
                return Err("no answer".into());
            }
            let pods =
                query.text.trim_matches('"').split('|').filter_map(|name| world.store.get(kinds::POD, name));
            let is_faulty = |container: &Value| text(&container["image"]).ends_with(":faulty");
            let faulty = pods.filter(|pod| items(&pod["spec"]["containers"]).iter().any(is_faulty)).count();
            world.measurements.all_clear.extend((faulty == 0).then(Instant::now));
            Ok(faulty as f64)
        };
        async move { measure() }.boxed()
    }
}

pub(crate) fn take(world: &mut SimulatedWorld, step: StagedStep) {
    match step {
        StagedStep::Request(verb) => {
            let kind = world.history.staged_kind();
            let Some(set) = world.store.get(kind, NAME) else { return };
            let (rollout, nonce) = (&set["status"]["rollout"], world.store.sequence());
            let stage = if verb == "promote" { format!(":{}", rollout["stage"]) } else { String::new() };
            let value = format!("{verb}:{}{stage}:{nonce}", text(&rollout["revision"]));
            world.edit(Actor::Outside, kind, &set, |set| {
                set["metadata"]["annotations"][REQUEST] = value.into()
            });
        }
        StagedStep::PolicyGoesOrReturns => {
            let Some(kind) = world.history.policy_kind() else { return };
            match world.store.get(kind, NAME) {
                Some(policy) => world.remove(Actor::Outside, kind, &policy),
                None => _ = world.create(Actor::Outside, kind, world.history.companions[&kind].clone()),
            }
        }
        StagedStep::PrometheusFallsSilent(seconds) => {
            world.measurements.silent_until = Some(Instant::now() + Duration::from_secs(seconds));
        }
    }
}

/// Reports a node's failure or return. Its containers are unready meanwhile, and it returns from a reboot.
pub(crate) fn report_node(world: &mut SimulatedWorld, name: &str, is_ready: bool) {
    let node = world.store.get(kinds::NODE, name).filter(|_| world.history.policy_kind().is_some());
    let Some(node) = node else { return };
    let status = if is_ready { "True" } else { "False" };
    let ready = json!([{"type": "Ready", "status": status, "lastTransitionTime": clock::now()}]);
    world.edit(Actor::Outside, kinds::NODE, &node, |node| node["status"]["conditions"] = ready);
    for pod in world
        .store
        .copies(kinds::POD)
        .iter()
        .filter(|it| it["spec"]["nodeName"] == name && !it.is_bystander())
    {
        steps::probe(world, pod, is_ready);
        if let Some(pod) = world.store.get(kinds::POD, pod.name()).filter(|_| is_ready) {
            world.edit(Actor::Outside, kinds::POD, &pod, steps::crash);
        }
    }
}

/// Ends the faults that only staged histories have.
pub(crate) fn heal(world: &mut SimulatedWorld) {
    let Some(kind) = world.history.policy_kind() else { return };
    world.measurements.silent_until = None;
    if world.store.get(kind, NAME).is_none() {
        take(world, StagedStep::PolicyGoesOrReturns);
    }
    world.failed_nodes.clone().iter().for_each(|node| report_node(world, node, true));
}

/// Replaces a bad image, or else retries a revision that has failed.
pub(crate) fn repair(world: &mut SimulatedWorld) {
    let edit = steps::last_edit(world);
    world.note(|| format!("=== At last {edit:?}"));
    if !edit.0.is_empty() {
        steps::apply(world, kinds::SET, &edit);
    } else if world.target_revision().is_some_and(|target| is_failure(&record(target))) {
        take(world, StagedStep::Request("retry"));
    }
}

/// Whether the set is a DaemonSet whose template no pod can try. Its rollout waits until the user skips the stages.
pub(crate) fn fits_no_node(world: &SimulatedWorld) -> bool {
    let set = world.store.get(kinds::SET, NAME).filter(|_| world.history.workload == SetKind::DaemonSet);
    set.is_some_and(|set| !world.store.all(kinds::NODE).any(|node| is_eligible(&set, node)))
}

/// If the change ends a rollout that had stages, returns the phase in which it has ended.
pub(crate) fn ending(change: &StoredChange) -> Option<String> {
    let after = record(change.after.as_ref().filter(|_| change.kind == kinds::REVISION)?);
    let has_ended = after["phase"] == "Passed" || is_failure(&after);
    (has_ended && record(change.before.as_ref()?)["phase"] == "Running").then(|| text(&after["phase"]).into())
}

pub(crate) fn is_failure(record: &Value) -> bool {
    matches!(text(&record["phase"]), "RolledBack" | "Halted")
}

/// The hash that ends a revision's name or a pod's revision label.
pub(crate) fn hash(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

/// The revision's record, even if that is of an earlier rollout. It is null if there is none.
pub(crate) fn last_record(revision: &Value) -> Value {
    revision["metadata"]["annotations"][RECORD].as_str().and_then(|it| it.parse().ok()).unwrap_or_default()
}

/// The record of the revision's present rollout, or null.
pub(crate) fn record(revision: &Value) -> Value {
    Some(last_record(revision)).filter(|record| record["number"] == revision["revision"]).unwrap_or_default()
}

/// The revision's number when it last passed, or worked without a policy.
pub(crate) fn passed(revision: &Value) -> Option<i64> {
    let worked = text(&revision["metadata"]["annotations"][keys::WORKED_AT]).parse().ok();
    last_record(revision)["passed"].as_i64().max(worked)
}

/// The image of the revision's first container.
pub(crate) fn image(revision: &Value) -> &str {
    text(&revision["data"]["spec"]["template"]["spec"]["containers"][0]["image"])
}

impl SimulatedWorld {
    pub(crate) fn own_revisions(&self) -> impl Iterator<Item = &Arc<StoredObject>> {
        self.store.all(kinds::REVISION).filter(|revision| !revision.is_bystander())
    }

    pub(crate) fn target_revision(&self) -> Option<&Arc<StoredObject>> {
        self.own_revisions().max_by_key(|revision| revision["revision"].as_i64())
    }

    pub(crate) fn good_revision(&self) -> Option<&Arc<StoredObject>> {
        let passes = self.own_revisions().filter_map(|revision| Some((passed(revision)?, revision)));
        passes.max_by_key(|(number, _)| *number).map(|(_, revision)| revision)
    }
}
