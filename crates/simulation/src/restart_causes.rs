//! What makes a set restart all of its pods in place.

use fastrand::Rng;
use refit_api::restart::{ON, REQUEST};
use refit_cache::Resource;
use refit_model::kubelet;
use serde_json::json;

use crate::edits::pick;
use crate::kinds::{self, ObjectKind};
use crate::store::Actor;
use crate::world::SimulatedWorld;
use crate::{ClusterHistory, HistoryStep, SetKind, SpecEdit, clock, pod};

pub(crate) const CONFIG_MAP: ObjectKind = ObjectKind::Other(&Resource::CONFIG_MAPS);
pub(crate) const CHECKSUM: &str = "checksum/config";
const CONFIG: &str = "config";

/// Each step gives its cause a value that it has never had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestartCause {
    /// The user sets `refit.dev/restart`.
    Request,
    /// The data of a ConfigMap in `refit.dev/restart-on` changes.
    Data,
    /// The template's checksum annotation changes.
    Checksum,
}

impl ClusterHistory {
    /// Adds restarts between the steps of a seeded history.
    #[must_use]
    pub fn with_restarts_in_place(mut self) -> Self {
        let rng = &mut Rng::with_seed(self.seed);
        for _ in 0..rng.usize(2..=4) {
            let cause = pick(rng, &[RestartCause::Request, RestartCause::Data, RestartCause::Checksum]);
            let step = (pick(rng, &[0, 300, 3000, 20_000]), HistoryStep::RestartAll(cause));
            self.steps.insert(rng.usize(..=self.steps.len()), step);
        }
        if self.workload != SetKind::StatefulSet {
            // A restart in place cannot surge, so it would wait for ever where `maxUnavailable` is 0.
            let path = |field| format!("{}/{field}", self.workload.rolling_path());
            let edit = SpecEdit::of(path("maxUnavailable"), json!(1)).and(path("maxSurge"), json!(0));
            self.steps.push((20_000, HistoryStep::Edit(kinds::SET, edit)));
        }
        self
    }

    pub(crate) fn restarts_in_place(&self) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, HistoryStep::RestartAll(_)))
    }
}

pub(crate) fn set_up(world: &mut SimulatedWorld) {
    if world.history.restarts_in_place() {
        world.create(Actor::Outside, CONFIG_MAP, json!({"metadata": {"name": CONFIG}}));
        world.edit(Actor::Outside, kinds::SET, &world.set(), |set| {
            set["metadata"]["annotations"][ON] = format!("configmap/{CONFIG}").into();
        });
    }
}

pub(crate) fn change(world: &mut SimulatedWorld, cause: RestartCause) {
    let value = world.store.sequence().to_string();
    let (kind, patch) = match cause {
        RestartCause::Request => (kinds::SET, json!({"metadata": {"annotations": {REQUEST: value}}})),
        RestartCause::Data => (CONFIG_MAP, json!({"data": {"key": value}})),
        RestartCause::Checksum => {
            (kinds::SET, json!({"spec": {"template": {"metadata": {"annotations": {CHECKSUM: value}}}}}))
        }
    };
    for object in world.store.copies(kind) {
        world.edit(Actor::Outside, kind, &object, |object| json_patch::merge(object, &patch));
    }
}

/// Lets the daemons of working nodes report on their pods, and restart the containers that updates list.
pub(crate) fn run_daemons(world: &mut SimulatedWorld) {
    if !world.history.restarts_in_place() {
        return;
    }
    for pod in world.store.copies(kinds::POD).iter().filter(|pod| !pod.is_bystander() && pod::is_active(pod))
    {
        if pod::node(pod).is_some_and(|node| !world.failed_nodes.contains(node)) {
            world.edit(Actor::Kubelet, kinds::POD, pod, |pod| kubelet::restart_listed(pod, clock::now()));
        }
    }
}
