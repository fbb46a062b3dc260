//! What happens in one simulation, as data: it is made from a seed, and shrinks by losing steps.

use std::fmt;

use fastrand::Rng;
use refit_api::{Gate, Gates};
use serde_json::Value;

use crate::Workload;
use crate::edits::{self, Edit, pick};
use crate::store::Kind;

/// Gates that change what a simulated controller does. Each is on in some histories.
const VARIED_GATES: [Gate; 8] = [
    Gate::CloneSetShortHash,
    Gate::CloneSetPartitionRollback,
    Gate::RecreatePodWhenChangeVCTInCloneSetGate,
    Gate::PreparingUpdateAsUpdate,
    Gate::StatefulSetStartOrdinal,
    Gate::StatefulSetAutoResizePVCGate,
    Gate::InPlaceWorkloadVerticalScaling,
    Gate::DaemonSetPruneIneligibleNodes,
];

#[derive(Clone)]
pub struct History {
    pub seed: u64,
    pub workload: Workload,
    pub sabotage: Option<Sabotage>,
    pub(crate) gates: Gates,
    pub(crate) excludes_preparing_delete: bool,
    pub(crate) has_standby: bool,
    pub(crate) nodes: usize,
    pub(crate) set: Value,
    pub(crate) budget: Option<Value>,
    pub(crate) spread: Option<Value>,
    /// Each with the milliseconds that pass before it.
    pub(crate) steps: Vec<(u64, Step)>,
}

/// A defect of the model that takes a safeguard away from the managers, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// The API server ignores the UID and resourceVersion of a write.
    NoPreconditions,
    /// Managers see this merge patch on the set's spec, while the checks go by the real one.
    MisreadSpec(&'static str),
    /// The API server calls no webhook.
    NoAdmission,
    /// Managers see every pod as if it matched the selector and had no owner.
    MisreadOwners,
    /// No edit of the set reaches a manager that is running.
    LostEdits,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Edit(Kind, Edit),
    /// The set is deleted, and created again under its name.
    Recreate {
        orphans: bool,
    },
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mishap {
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
pub(crate) enum NodeEvent {
    /// Its pods become unready and freeze, or thaw again.
    FailsOrRecovers,
    LeavesOrJoins,
    ChangesPool,
    Tainted(Option<&'static str>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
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
pub(crate) enum WatchFault {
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
    pub fn from_seed(seed: u64) -> Self {
        // Neighbouring seeds would otherwise begin alike.
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let workload = pick(rng, &[Workload::CloneSet, Workload::StatefulSet, Workload::DaemonSet]);
        let gates = Gates::default().with(Gate::PodUnavailableBudgetUpdateGate, true);
        let gates = VARIED_GATES.into_iter().fold(gates, |gates, gate| gates.with(gate, rng.bool()));
        let mut set = edits::first_set(workload, rng);
        for _ in 0..rng.usize(..8) {
            let mut edited = set.clone();
            edits::strategy(workload, rng).apply(&mut edited);
            if workload.admits(&edited, None, &gates) {
                set = edited;
            }
        }
        let has_budget = workload != Workload::DaemonSet && rng.u8(..4) == 0;
        let has_spread = workload == Workload::CloneSet && rng.u8(..5) == 0;
        let mut history = History {
            seed,
            workload,
            sabotage: None,
            gates,
            excludes_preparing_delete: rng.u8(..4) == 0,
            has_standby: rng.u8(..3) == 0,
            nodes: if workload == Workload::DaemonSet { rng.usize(2..=4) } else { 2 },
            set,
            budget: has_budget.then(|| edits::first_budget(workload, rng)),
            spread: has_spread.then(|| edits::first_spread(workload, rng)),
            steps: Vec::new(),
        };
        for at in 0..rng.usize(4..=16) {
            // Most histories begin with a set that runs.
            let longest = if at == 0 { pick(rng, &[500, 30_000, 30_000]) } else { pause(rng) };
            let step = history.step(rng);
            history.steps.push((rng.u64(..=longest), step));
        }
        history
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub fn has_spread(&self) -> bool {
        self.spread.is_some()
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    fn step(&self, rng: &mut Rng) -> Step {
        let pod = rng.usize(..60);
        if self.has_budget() && rng.u8(..5) == 0 {
            let edit = Step::Edit(Kind::Budget, edits::budget(rng));
            return if rng.u8(..5) == 0 { edit } else { Step::Pod(pod, Mishap::Evicted) };
        }
        if self.has_spread() && rng.u8(..12) == 0 {
            return Step::Edit(Kind::Spread, edits::spread(rng));
        }
        match rng.u8(..100) {
            0..20 => Step::Edit(Kind::Set, edits::template(rng)),
            20..30 => Step::Edit(Kind::Set, edits::size(self.workload, rng)),
            30..40 => Step::Edit(Kind::Set, edits::strategy(self.workload, rng)),
            40..55 => Step::Pod(pod, mishap(rng)),
            55..61 => Step::Node(rng.usize(..=self.nodes), node_event(rng)),
            61..76 => write_fault(rng),
            76..90 => self.watch_fault(rng),
            90..94 => Step::KillLeader,
            94..96 => Step::Outage(pick(rng, &[1, 10, 40])),
            96..98 => Step::ClockJumps(pick(rng, &[-60, -5, 5, 3600])),
            _ => Step::Recreate { orphans: rng.bool() },
        }
    }

    fn watch_fault(&self, rng: &mut Rng) -> Step {
        let mut kinds = vec![Kind::Pod, Kind::Pod, Kind::Pod, Kind::Set, Kind::Revision];
        kinds.push(if self.workload == Workload::DaemonSet { Kind::Node } else { Kind::Claim });
        kinds.extend(self.has_budget().then_some(Kind::Budget));
        kinds.extend(self.has_spread().then_some(Kind::Spread));
        let kind = pick(rng, &kinds);
        let fault = match rng.u8(..6) {
            0 => WatchFault::Lags(rng.u64(..3000)),
            1 => WatchFault::FallsSilent,
            2 => WatchFault::Compacted(rng.u64(..20)),
            3 if kind == Kind::Pod => WatchFault::Drops(rng.u32(1..=4)),
            _ => WatchFault::Stalls(rng.u64(1..60)),
        };
        Step::Watch { of_standby: self.has_standby && rng.bool(), kind, fault }
    }
}

fn pause(rng: &mut Rng) -> u64 {
    pick(rng, &[0, 20, 20, 300, 300, 2000, 2000, 2000, 8000, 30_000])
}

fn mishap(rng: &mut Rng) -> Mishap {
    use Mishap::*;
    let often = [Deleted, Vanishes, Fails, Unready, Unready, Crashes];
    let seldom = [Supplanted, Recovers, MarkedForDeletion, ListedForDeletion, Relabelled];
    if rng.u8(..3) == 0 { pick(rng, &seldom) } else { pick(rng, &often) }
}

fn node_event(rng: &mut Rng) -> NodeEvent {
    use NodeEvent::*;
    let taint = pick(rng, &[None, Some("NoSchedule"), Some("NoExecute")]);
    pick(rng, &[FailsOrRecovers, LeavesOrJoins, ChangesPool, Tainted(taint)])
}

fn write_fault(rng: &mut Rng) -> Step {
    let stored = rng.bool();
    let (fault, most) = match rng.u8(..12) {
        0..=3 => (Fault::Crash { stored }, 1),
        4 => (Fault::Reset { stored }, 4),
        5 => (Fault::Hang { stored }, 2),
        6 => (Fault::ServerError { stored }, 12),
        7 => (Fault::Late(rng.u64(..200)), 2),
        8 => (Fault::SlowRequest(rng.u64(..5000)), 3),
        9 => (Fault::SlowReply(rng.u64(..5000)), 3),
        10 => (Fault::Throttled, 4),
        _ => (Fault::Forbidden, 12),
    };
    Step::Writes { after: rng.u32(..10), times: rng.u32(1..=most), fault }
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
        for object in [&self.set].into_iter().chain(&self.budget).chain(&self.spread) {
            writeln!(f, "  {} {}", object["kind"], object["spec"])?;
        }
        self.steps.iter().try_for_each(|(pause, step)| writeln!(f, "  after {pause} ms: {step:?}"))
    }
}
