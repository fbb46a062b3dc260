//! What happens in one simulation, as data: it is made from a seed, and shrinks by losing steps.

mod seeded;

use std::collections::BTreeMap;
use std::fmt;

use refit_api::uniteddeployment::UnitedDeployment;
use refit_api::{Gates, Kind as _};
use serde_json::Value;

use self::seeded::VARIED_GATES;
use crate::edits::{self, Edit};
use crate::store::{Kind, text};
use crate::{Workload, restart};

#[derive(Clone)]
pub struct History {
    pub seed: u64,
    pub workload: Workload,
    pub sabotage: Option<Sabotage>,
    pub gates: Gates,
    pub excludes_preparing_delete: bool,
    pub has_standby: bool,
    pub nodes: usize,
    /// The set, or the UnitedDeployment that makes the sets.
    pub set: Value,
    /// The budget, spread, SidecarSet, VolumeResize or pull job that goes with the set.
    pub companions: BTreeMap<Kind, Value>,
    /// Each with the milliseconds that pass before it.
    pub steps: Vec<(u64, Step)>,
}

/// A defect of the model that takes a safeguard away from the managers, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// The API server ignores the UID and resourceVersion of a write.
    NoPreconditions,
    /// Managers see this merge patch on the spec of this kind, while the checks go by the real one.
    MisreadSpec(Kind, &'static str),
    /// The same, from the object's first edit on.
    MisreadLaterSpec(Kind, &'static str),
    /// The API server calls no webhook.
    NoAdmission,
    /// Managers see every pod as if it matched the selector and had no owner.
    MisreadOwners,
    /// No edit of the set reaches a manager that is running.
    LostEdits,
}

#[derive(Clone, Debug)]
pub enum Step {
    Edit(Kind, Edit),
    /// The set is deleted, and created again under its name.
    Recreate {
        orphans: bool,
    },
    /// Someone deletes a workload of the UnitedDeployment.
    WorkloadDeleted(usize),
    /// The pull job or list job is deleted, if it still exists, and created as it first was.
    Resubmit(Kind),
    /// A ContainerRecreateRequest for this pod, with these settings in its spec.
    Restart(usize, Edit),
    /// Someone deletes such a request.
    RestartCancelled(usize),
    /// Pods are counted in the order of their names, round and round.
    Pod(usize, Mishap),
    Node(usize, NodeEvent),
    /// After so many more of the leader's writes, the next `times` go wrong.
    Writes {
        after: u32,
        times: u32,
        fault: Fault,
    },
    /// The API server is out of reach for so many seconds.
    Outage(u64),
    Watch {
        of_standby: bool,
        kind: Kind,
        fault: WatchFault,
    },
    KillLeader,
    ClockJumps(i64),
    /// Only the pause before it counts.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Deleted,
    Evicted,
    /// Removed at once, as by a forced deletion.
    Vanishes,
    /// Vanishes, and a stranger takes its name.
    Supplanted,
    Fails,
    Unready,
    Recovers,
    /// Its containers restart with the images that they had.
    Crashes,
    MarkedForDeletion,
    ListedForDeletion,
    /// No longer matches the selector.
    Relabelled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeEvent {
    /// Its pods become unready and freeze, or thaw again.
    FailsOrRecovers,
    LeavesOrJoins,
    ChangesPool,
    Tainted(Option<&'static str>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The manager dies.
    Crash {
        stored: bool,
    },
    /// The connection breaks.
    Reset {
        stored: bool,
    },
    /// No answer ever comes.
    Hang {
        stored: bool,
    },
    /// Status 500.
    ServerError {
        stored: bool,
    },
    /// The connection breaks, and the write is stored after so many milliseconds.
    Late(u64),
    /// It takes so many milliseconds to arrive.
    SlowRequest(u64),
    SlowReply(u64),
    Throttled,
    /// Status 403, as from a quota.
    Forbidden,
}

#[derive(Clone, Copy, Debug)]
pub enum WatchFault {
    /// From now on events take so many milliseconds.
    Lags(u64),
    /// Events are held back for so many seconds.
    Stalls(u64),
    /// The open watches never send anything again.
    FallsSilent,
    /// The events of so many seconds are never sent, and then the watch expires.
    Compacted(u64),
    /// So many of the kubelets' next events are left out, and the watch goes on.
    Drops(u32),
}

impl History {
    /// Nothing happens to a set with this merge patch on the smallest spec.
    pub fn calm(workload: Workload, spec: &Value) -> Self {
        let mut set = edits::smallest_set(workload);
        json_patch::merge(&mut set["spec"], spec);
        History {
            seed: 0,
            workload,
            sabotage: None,
            gates: Gates::default(),
            excludes_preparing_delete: false,
            has_standby: false,
            nodes: 2,
            set,
            companions: BTreeMap::new(),
            steps: Vec::new(),
        }
    }

    /// Whether admission takes this state of the set.
    pub(crate) fn admits(&self, set: &Value, old: Option<&Value>) -> bool {
        match self.top() {
            Kind::United => UnitedDeployment::validate(set, old, &self.gates).errors.is_empty(),
            _ => self.workload.admits(set, old, &self.gates),
        }
    }

    pub fn has(&self, companion: Kind) -> bool {
        self.companions.contains_key(&companion)
    }

    /// The kinds of the objects that the user makes, that of [`History::set`] first.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        let objects = [&self.set].into_iter().chain(self.companions.values());
        objects.map(|object| text(&object["kind"])).chain(self.restarts_containers().then_some(restart::KIND))
    }

    pub(crate) fn pulls_images(&self) -> bool {
        self.has(Kind::PullJob) || self.has(Kind::PullList)
    }

    pub(crate) fn restarts_containers(&self) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, Step::Restart(..)))
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gates: Vec<_> = VARIED_GATES.into_iter().filter(|gate| self.gates.is_on(*gate)).collect();
        writeln!(
            f,
            "seed {}: {} nodes, standby: {}, gates: {gates:?}",
            self.seed, self.nodes, self.has_standby
        )?;
        writeln!(f, "  excludes PreparingDelete: {}", self.excludes_preparing_delete)?;
        for object in [&self.set].into_iter().chain(self.companions.values()) {
            writeln!(f, "  {} {}", object["kind"], object["spec"])?;
        }
        self.steps.iter().try_for_each(|(pause, step)| writeln!(f, "  after {pause} ms: {step:?}"))
    }
}
