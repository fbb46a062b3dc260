//! Moves a staged history's policy from its set to a UnitedDeployment or a SidecarSet.

use std::sync::Arc;

use fastrand::Rng;
use refit_api::json::items;
use serde_json::{Value, json};

use super::{StagedStep, is_failure, passed, record};
use crate::companions::Companion;
use crate::edits::IMAGE;
use crate::kinds::sidecars::{SIDECAR, SIDECAR_IMAGE};
use crate::kinds::{self, ObjectKind};
use crate::store::{StoredObject, text};
use crate::workload::NAME;
use crate::world::SimulatedWorld;
use crate::{ClusterHistory, HistoryStep, SetKind, SpecEdit, pod, steps, united};

impl ClusterHistory {
    /// Returns this staged history with its policy on an object of `kind`, which is `UnitedDeployment` or `SidecarSet`.
    /// The history stays as it is for any other kind, and a DaemonSet cannot be united.
    pub fn with_policy_for(mut self, kind: &str) -> Self {
        let Some(mut policy) = self.policy_kind() else { return self };
        match kind {
            united::KIND if self.workload != SetKind::DaemonSet => {
                // The history's budget may name the set, which no longer exists.
                self.companions.remove(&kinds::BUDGET);
                self = self.united();
            }
            "SidecarSet" => {
                self.add_sidecars_under(policy);
                policy = kinds::CLUSTER_POLICY;
            }
            _ => return self,
        }
        self.companions.entry(policy).and_modify(|policy| policy["spec"]["kinds"] = json!([kind]));
        self
    }

    /// Makes the policy cluster-wide, and gives the edits of the set's image to a SidecarSet.
    fn add_sidecars_under(&mut self, policy: ObjectKind) {
        let (sidecars, rng) = (Companion::of(kinds::SIDECAR_SET), &mut Rng::with_seed(self.seed));
        let mut set = sidecars.first(self.workload, rng);
        set["spec"] = (sidecars.base_spec)(self.workload, rng);
        set["spec"]["updateStrategy"] = json!({"maxUnavailable": rng.u8(1..=3)});
        let mut moved = self.companions.remove(&policy).unwrap_or_default();
        moved["kind"] = "ClusterRolloutPolicy".into();
        if items(&moved["spec"]["stages"]).iter().any(|stage| stage["nodes"].is_object()) {
            moved["spec"]["stages"] = json!([{"pods": 1}]);
        }
        self.companions.extend([(kinds::SIDECAR_SET, set), (kinds::CLUSTER_POLICY, moved)]);
        for (_, step) in &mut self.steps {
            let HistoryStep::Edit(kind, edit) = step else { continue };
            if *kind == policy {
                *kind = kinds::CLUSTER_POLICY;
            } else if let Some((_, image)) = edit.0.iter().find(|(path, _)| path == IMAGE) {
                *edit = SpecEdit::of(SIDECAR_IMAGE, text(image).replace(NAME, SIDECAR).into());
                *kind = kinds::SIDECAR_SET;
            }
        }
    }

    /// The kind of the object whose rollouts the history's policy stages.
    pub(crate) fn staged_kind(&self) -> ObjectKind {
        let policy = self.policy_kind().map(|kind| &self.companions[&kind]);
        match policy.is_some_and(|policy| policy["spec"]["kinds"][0] == "SidecarSet") {
            true => kinds::SIDECAR_SET,
            false => self.root_kind(),
        }
    }
}

impl SimulatedWorld {
    /// Whether the revision is one of the staged object's own, and not one of a workload under or beside it.
    pub(crate) fn is_staged_revision(&self, revision: &StoredObject) -> bool {
        let kind = self.history.staged_kind().resource(self.history.workload).kind;
        revision.owners().iter().any(|owner| owner["kind"] == kind)
    }

    pub(crate) fn staged_revisions(&self) -> impl Iterator<Item = &Arc<StoredObject>> {
        self.store.all(kinds::REVISION).filter(|revision| self.is_staged_revision(revision))
    }

    /// The image that a revision of the UnitedDeployment or the SidecarSet rolls out.
    pub(crate) fn staged_image<'a>(&self, revision: &'a Value) -> &'a str {
        let spec = match self.history.staged_kind() {
            kinds::SIDECAR_SET => &revision["data"]["spec"],
            _ => {
                &revision["data"]["spec"]["template"][united::field(self.history.workload)]["spec"]["template"]
                    ["spec"]
            }
        };
        text(&spec["containers"][0]["image"])
    }

    fn staged_record(&self) -> Value {
        let target = self.staged_revisions().max_by_key(|revision| revision["revision"].as_i64());
        target.map(|target| record(target)).unwrap_or_default()
    }
}

pub(crate) fn is_bad(image: &str) -> bool {
    [":broken", ":missing", ":faulty"].iter().any(|tag| image.ends_with(tag))
}

/// After a rollback to a revision that works, every pod is ready and runs that revision's image.
pub(crate) fn check_rolled_back(world: &SimulatedWorld) -> Result<(), String> {
    let good = world.staged_revisions().filter(|it| passed(it).is_some()).max_by_key(|it| passed(it));
    let good = good.map(|good| world.staged_image(good)).filter(|image| !is_bad(image));
    let Some(image) = good.filter(|_| world.staged_record()["phase"] == "RolledBack") else { return Ok(()) };
    let runs_it =
        |pod: &StoredObject| items(&pod["spec"]["containers"]).iter().any(|it| it["image"] == image);
    let mut pods = world.store.all(kinds::POD).filter(|pod| !pod.is_bystander() && pod::is_active(pod));
    match pods.find(|pod| !runs_it(pod) || !pod::is_ready(pod)) {
        Some(pod) => Err(format!("{} is not back on {image}", pod.name())),
        None => Ok(()),
    }
}

/// Replaces a bad image, or else retries a revision that has failed.
pub(crate) fn repair(world: &mut SimulatedWorld) {
    let (kind, root) = (world.history.staged_kind(), world.history.root_kind());
    let spec = |world: &SimulatedWorld| world.store.get(kind, NAME).map(|object| object["spec"].clone());
    let before = spec(world);
    steps::apply(world, root, &steps::last_edit(world));
    if kind == kinds::SIDECAR_SET
        && before.as_ref().is_some_and(|spec| is_bad(text(&spec["containers"][0]["image"])))
    {
        steps::apply(world, kind, &SpecEdit::of(SIDECAR_IMAGE, format!("{SIDECAR}:1").into()));
    }
    if spec(world) == before && is_failure(&world.staged_record()) {
        super::take(world, StagedStep::Request("retry"));
    }
}

/// A subset that has halted with the repaired template still has its verdict. An abort that no rollout has noted yet
/// hits the repaired template if it names that revision.
pub(crate) fn retry_if_halted_or_aborted(world: &mut SimulatedWorld) {
    let record = world.staged_record();
    if record["phase"] == "Halted" || record["cause"] == "Aborted" {
        super::take(world, StagedStep::Request("retry"));
    }
}
