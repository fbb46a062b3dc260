//! A history describes one simulation as data, so that it can be made from a seed and shrunk by removing steps.

mod seeded;
mod staged;

use std::collections::BTreeMap;
use std::fmt;

use refit_api::uniteddeployment::UnitedDeployment;
use refit_api::{Gates, Kind as _};
use refit_cache::Resource;
use serde_json::Value;

use self::seeded::VARIED_GATES;
pub use self::staged::Revisions;
use crate::companions::Companion;
use crate::edits::{self, SpecEdit};
use crate::kinds::{self, ObjectKind};
use crate::store::text;
use crate::{RefusedStep, SetKind, restart};

/// A cluster's initial state, and the edits and faults that then happen to it.
#[derive(Clone)]
pub struct ClusterHistory {
    /// The seed of all random delays and choices during the run.
    pub seed: u64,
    /// The kind of the set, or of a UnitedDeployment's workloads.
    pub workload: SetKind,
    /// A deliberate defect of the model. Seeded histories have none.
    pub sabotage: Option<Sabotage>,
    /// The managers' feature gates.
    pub gates: Gates,
    /// Whether the managers' flags leave a CloneSet's pods at the preDelete hook out of its count.
    pub excludes_preparing_delete: bool,
    /// Whether a second manager keeps its caches filled, ready to take over.
    pub has_standby: bool,
    /// Whether pods are stored in an etcd of their own, whose resourceVersions are lower than those of other kinds.
    pub pods_have_own_etcd: bool,
    /// The number of nodes at the start.
    pub nodes: usize,
    /// The set, or the UnitedDeployment that makes the sets.
    pub set: Value,
    /// The objects that act on the set's pods, claims or images, such as a budget.
    pub companions: BTreeMap<ObjectKind, Value>,
    /// Each step comes with the milliseconds that pass before it.
    pub steps: Vec<(u64, HistoryStep)>,
}

/// A defect of the model that takes a safeguard away from the managers, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// The API server ignores the UID and resourceVersion of a write.
    NoPreconditions,
    /// Managers see the spec of this kind with this merge patch applied, while the checks see the real spec.
    MisreadSpec(ObjectKind, &'static str),
    /// This is like `MisreadSpec`, but begins with the object's first edit.
    MisreadLaterSpec(ObjectKind, &'static str),
    /// Managers see the JSON of this kind with the first text replaced by the second.
    MisreadText(ObjectKind, &'static str, &'static str),
    /// The API server calls no webhook.
    NoAdmission,
    /// The API server drops the finalizers of the objects that managers create.
    NoFinalizers,
    /// Managers see every pod as if it matched the selector and had no owner.
    MisreadOwners,
    /// Managers see every pod without its labels.
    MisreadPodLabels,
    /// Managers do not see what a pod was last restarted for.
    MisreadRestartRecords,
    /// No edit of the set reaches a manager that is running.
    LostEdits,
    /// A new leader that asks for the latest resourceVersion of any kind is told that of the pods.
    PodsResourceVersionForAllKinds,
}

/// One edit or fault in a history. A number that picks an object counts through the objects in the order of their
/// names, and wraps around.
#[derive(Clone, Debug)]
pub enum HistoryStep {
    /// The user edits the set or a companion, unless admission would refuse the edit.
    Edit(ObjectKind, SpecEdit),
    /// The set is deleted, and created again under its name.
    Recreate {
        /// Whether the deletion leaves the set's dependents behind.
        orphans: bool,
    },
    /// Someone deletes a workload of the UnitedDeployment.
    WorkloadDeleted(usize),
    /// The job or schedule is deleted, if it still exists, and created as it first was.
    Resubmit(ObjectKind),
    /// Someone creates a ContainerRecreateRequest for this pod, with these settings in its spec.
    Restart(usize, SpecEdit),
    /// Someone deletes a ContainerRecreateRequest.
    RestartCancelled(usize),
    /// Something changes for which the set restarts its pods in place.
    RestartAll(crate::RestartCause),
    /// Something happens that concerns a staged rollout.
    Staged(crate::StagedStep),
    /// Something happens to an active pod.
    Pod(usize, PodEvent),
    /// Something happens to the node with this number. If there is no such node, it joins instead.
    Node(usize, NodeEvent),
    /// Some of the leader's next writes go wrong.
    Writes {
        /// This many writes succeed first.
        after: u32,
        /// This many writes then go wrong.
        times: u32,
        /// This is what happens to each of them.
        fault: Fault,
    },
    /// The API server is out of reach for this many seconds.
    Outage(u64),
    /// A manager's watches of one kind go wrong.
    Watch {
        /// Whether the manager is the standby instead of the leader.
        of_standby: bool,
        /// The watched kind.
        kind: ObjectKind,
        /// This is what happens to the watches.
        fault: WatchFault,
    },
    /// The cluster refuses something for this many seconds.
    Refuses(RefusedStep, u64),
    /// etcd is restored from a snapshot that is this many seconds old, while the managers keep running.
    Restore(u64),
    /// The history fails unless at least this many of the set's pods are in service now.
    ExpectReady(usize),
    /// The history fails if managers have created more than this many objects of the kind so far.
    ExpectCreatedAtMost(ObjectKind, usize),
    /// The leader dies.
    KillLeader,
    /// The wall clock jumps by this many seconds.
    ClockJumps(i64),
    /// Nothing happens, so the step only lets time pass.
    Nothing,
}

/// Something that happens to a pod without a manager's doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodEvent {
    /// The pod is deleted, and no webhook is asked.
    Deleted,
    /// A drain evicts the pod, if the webhooks allow it.
    Evicted,
    /// The pod is removed at once, as by a forced deletion.
    Vanishes,
    /// The pod is removed at once, and an unrelated pod takes its name.
    NameTaken,
    /// The pod enters the phase `Failed`.
    Fails,
    /// The pod's readiness probes fail.
    Unready,
    /// The pod's readiness probes succeed again.
    Recovers,
    /// The pod's containers restart with the images that they had.
    Crashes,
    /// The pod gets the label `specified-delete`.
    MarkedForDeletion,
    /// The pod is named in its CloneSet's `podsToDelete`.
    ListedForDeletion,
    /// The pod no longer matches the set's selector.
    Relabelled,
}

/// Something that happens to a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeEvent {
    /// The node's pods become unready and its kubelet stops, or a stopped kubelet resumes.
    FailsOrRecovers,
    /// The node is deleted, unless it is the last one.
    LeavesOrJoins,
    /// The node's `pool` label changes between `a` and `b`.
    ChangesPool,
    /// The node gets a taint with this effect, or loses its taint.
    Tainted(Option<&'static str>),
}

/// What happens to a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The manager dies.
    Crash {
        /// Whether the write is stored first.
        stored: bool,
    },
    /// The connection breaks.
    Reset {
        /// Whether the write is stored first.
        stored: bool,
    },
    /// No answer ever comes.
    Hang {
        /// Whether the write is stored nevertheless.
        stored: bool,
    },
    /// The answer has status 500.
    ServerError {
        /// Whether the write is stored nevertheless.
        stored: bool,
    },
    /// The connection breaks, and the write is stored after this many milliseconds.
    Late(u64),
    /// The request takes this many milliseconds to arrive.
    SlowRequest(u64),
    /// The reply takes this many milliseconds to arrive.
    SlowReply(u64),
    /// The answer has status 429.
    Throttled,
    /// The answer has status 403, as from a quota.
    Forbidden,
}

/// What happens to a watch.
#[derive(Clone, Copy, Debug)]
pub enum WatchFault {
    /// From now on events take this many milliseconds.
    Lags(u64),
    /// Events are held back for this many seconds.
    Stalls(u64),
    /// The open watches never send anything again.
    FallsSilent,
    /// No event is sent for this many seconds, and then the watch expires.
    Compacted(u64),
    /// This many of the kubelets' next events are left out, and the watch goes on.
    Drops(u32),
}

impl ClusterHistory {
    /// Returns a history without steps. Its set has the smallest valid spec, with this merge patch applied.
    pub fn without_steps(workload: SetKind, spec: &Value) -> Self {
        let mut set = edits::smallest_set(workload);
        json_patch::merge(&mut set["spec"], spec);
        ClusterHistory {
            seed: 0,
            workload,
            sabotage: None,
            gates: Gates::default(),
            excludes_preparing_delete: false,
            has_standby: false,
            pods_have_own_etcd: false,
            nodes: 2,
            set,
            companions: BTreeMap::new(),
            steps: Vec::new(),
        }
    }

    /// Whether admission accepts this state of the set.
    pub(crate) fn admits(&self, set: &Value, old: Option<&Value>) -> bool {
        match self.root_kind() {
            kinds::UNITED => UnitedDeployment::validate(set, old, &self.gates).errors.is_empty(),
            _ => self.workload.admits(set, old, &self.gates),
        }
    }

    /// Whether the history has a companion of this kind.
    pub fn has(&self, companion: ObjectKind) -> bool {
        self.companions.contains_key(&companion)
    }

    /// Returns the kinds of the objects that the user creates, beginning with that of [`ClusterHistory::set`].
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        let objects = [&self.set].into_iter().chain(self.companions.values());
        objects.map(|object| text(&object["kind"])).chain(self.restarts_containers().then_some(restart::KIND))
    }

    /// Whether the history's managers run the controller of this resource.
    pub fn runs_controller_of(&self, resource: &Resource) -> bool {
        let companions = self.companions.keys().copied();
        let needed = companions.clone().flat_map(|kind| Companion::of(kind).needs).copied();
        let restarts = self.restarts_containers().then_some(kinds::RECREATE_REQUEST);
        let mut used =
            [kinds::SET, self.root_kind()].into_iter().chain(companions).chain(needed).chain(restarts);
        used.any(|kind| kind.resource(self.workload) == *resource)
    }

    pub(crate) fn pulls_images(&self) -> bool {
        self.has(kinds::PULL_JOB) || self.has(kinds::LIST_PULL_JOB)
    }

    pub(crate) fn restarts_containers(&self) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, HistoryStep::Restart(..)))
    }
}

impl fmt::Display for ClusterHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gates: Vec<_> = VARIED_GATES.into_iter().filter(|gate| self.gates.is_on(*gate)).collect();
        writeln!(
            f,
            "seed {}: {} nodes, standby: {}, gates: {gates:?}",
            self.seed, self.nodes, self.has_standby
        )?;
        writeln!(f, "  excludes PreparingDelete: {}", self.excludes_preparing_delete)?;
        writeln!(f, "  pods have their own etcd: {}", self.pods_have_own_etcd)?;
        for object in [&self.set].into_iter().chain(self.companions.values()) {
            writeln!(f, "  {} {}", object["kind"], object["spec"])?;
        }
        self.steps.iter().try_for_each(|(pause, step)| writeln!(f, "  after {pause} ms: {step:?}"))
    }
}
