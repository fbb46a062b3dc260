//! Makes a history from a seed.

use fastrand::Rng;
use refit_api::Gate;
use serde_json::json;

use super::{Fault, History, Mishap, NodeEvent, Step, WatchFault};
use crate::edits::{self, Edit, pick};
use crate::store::Kind;
use crate::{Workload, companions, restart};

/// Gates that change what a simulated controller does. Each is on in some histories.
pub(super) const VARIED_GATES: [Gate; 8] = [
    Gate::CloneSetShortHash,
    Gate::CloneSetPartitionRollback,
    Gate::RecreatePodWhenChangeVCTInCloneSetGate,
    Gate::PreparingUpdateAsUpdate,
    Gate::StatefulSetStartOrdinal,
    Gate::StatefulSetAutoResizePVCGate,
    Gate::InPlaceWorkloadVerticalScaling,
    Gate::DaemonSetPruneIneligibleNodes,
];

/// Of the histories that can have such a companion, one in so many does.
const COMPANION_ODDS: [(Kind, u8); 6] = [
    (Kind::Budget, 4),
    (Kind::Spread, 6),
    (Kind::Sidecars, 7),
    (Kind::Resize, 4),
    (Kind::PullJob, 20),
    (Kind::PullList, 40),
];

impl History {
    pub fn from_seed(seed: u64) -> Self {
        // Neighbouring seeds would otherwise begin alike.
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let workload = pick(rng, &[Workload::CloneSet, Workload::StatefulSet, Workload::DaemonSet]);
        let calm = History::calm(workload, &json!({}));
        let gates = VARIED_GATES.into_iter().fold(calm.gates, |gates, gate| gates.with(gate, rng.bool()));
        let mut set = edits::first_set(workload, rng);
        for _ in 0..rng.usize(..8) {
            let mut edited = set.clone();
            edits::strategy(workload, rng).apply(&mut edited);
            if workload.admits(&edited, None, &gates) {
                set = edited;
            }
        }
        let is_possible = |kind: &Kind| match kind {
            Kind::Budget | Kind::Spread => workload != Workload::DaemonSet,
            Kind::Resize => {
                workload == Workload::StatefulSet && set["spec"]["volumeClaimTemplates"].is_array()
            }
            _ => true,
        };
        let kinds: Vec<_> = COMPANION_ODDS
            .into_iter()
            .filter(|(kind, one_in)| is_possible(kind) && rng.u8(..*one_in) == 0)
            .collect();
        let mut history = History {
            seed,
            gates,
            excludes_preparing_delete: rng.u8(..4) == 0,
            has_standby: rng.u8(..3) == 0,
            nodes: if workload == Workload::DaemonSet { rng.usize(2..=4) } else { 2 },
            set,
            companions: kinds
                .into_iter()
                .map(|(kind, _)| (kind, companions::first(kind, workload, rng)))
                .collect(),
            ..calm
        };
        if history.pulls_images() {
            history.invite_pre_download();
        }
        if history.has(Kind::Spread) && rng.bool() {
            // Subset `b` loses its only node.
            history.steps.push((0, Step::Node(1, NodeEvent::ChangesPool)));
        }
        let has_restarts = rng.u8(..12) == 0;
        for _ in 0..rng.usize(2..=5) {
            history.add_episode(has_restarts, rng);
        }
        if workload != Workload::DaemonSet && history.companions.is_empty() && rng.u8(..4) == 0 {
            history = history.united();
            history.vary_subsets(rng);
        }
        history
    }

    /// Except for a DaemonSet, that takes an update in place of more than three pods.
    fn invite_pre_download(&mut self) {
        for gate in [Gate::PreDownloadImageForInPlaceUpdate, Gate::PreDownloadImageForDaemonSetUpdate] {
            self.gates = self.gates.with(gate, true);
        }
        let mut edited = self.set.clone();
        let in_place = Edit::of(edits::policy_path(self.workload), json!("InPlaceIfPossible"));
        in_place.and("replicas", json!(4)).apply(&mut edited);
        if self.workload != Workload::DaemonSet && self.admits(&edited, None) {
            self.set = edited;
        }
    }

    /// A fault on an idle cluster shows nothing, so each is followed by changes that it can spoil.
    fn add_episode(&mut self, has_restarts: bool, rng: &mut Rng) {
        let mut steps: Vec<_> = (0..rng.usize(..=2)).map(|_| self.fault(rng)).collect();
        let is_rewind = self.has_standby && rng.u8(..3) == 0;
        for _ in (0..rng.usize(1..=2)).filter(|_| is_rewind) {
            let (kind, fault) = (self.watched_kind(rng), WatchFault::Stalls(rng.u64(30..80)));
            steps.push(Step::Watch { of_standby: true, kind, fault });
        }
        steps.extend((0..rng.usize(..=2)).filter(|_| has_restarts).map(|_| restart::step(rng)));
        steps.extend((0..rng.usize(1..=3)).map(|_| self.change(rng)));
        if self.has(Kind::Budget) && rng.bool() {
            // A drain.
            steps.extend((0..rng.usize(2..=3)).map(|_| Step::Pod(rng.usize(..60), Mishap::Evicted)));
        }
        if is_rewind {
            // The next leader knows less than the last one did.
            steps.extend([Step::KillLeader, self.change(rng)]);
        } else if rng.u8(..3) == 0 {
            steps.push(self.fault(rng));
        }
        for (at, step) in steps.into_iter().enumerate() {
            let longest = match at {
                0 => pick(rng, &[500, 8000, 30_000, 30_000]),
                _ => pick(rng, &[0, 20, 20, 300, 300, 2000, 2000, 8000]),
            };
            self.steps.push((rng.u64(..=longest), step));
        }
    }

    fn change(&self, rng: &mut Rng) -> Step {
        let pod = rng.usize(..60);
        for &kind in self.companions.keys() {
            match (kind, rng.u8(..20)) {
                (Kind::Budget, 0..3) => return Step::Pod(pod, Mishap::Evicted),
                (Kind::PullJob | Kind::PullList, 9..13) => return Step::Edit(Kind::Set, edits::image(rng)),
                (Kind::PullJob | Kind::PullList, 0..3) => return Step::Resubmit(kind),
                (Kind::Spread | Kind::PullJob | Kind::PullList, 7 | 8) => {
                    return Step::Node(rng.usize(..=self.nodes), node_event(rng));
                }
                (_, 3) | (Kind::Sidecars | Kind::Resize, 4..10) | (Kind::PullJob | Kind::PullList, 4..7) => {
                    return Step::Edit(kind, companions::edit(kind, self.workload, rng));
                }
                _ => {}
            }
        }
        match rng.u8(..100) {
            0..35 => Step::Edit(Kind::Set, edits::template(rng)),
            35..53 => Step::Edit(Kind::Set, edits::size(self.workload, rng)),
            53..66 => Step::Edit(Kind::Set, edits::strategy(self.workload, rng)),
            66..89 => Step::Pod(pod, mishap(rng)),
            89..97 => Step::Node(rng.usize(..=self.nodes), node_event(rng)),
            _ => Step::Recreate { orphans: rng.bool() },
        }
    }

    fn fault(&self, rng: &mut Rng) -> Step {
        match rng.u8(..20) {
            0..9 => write_fault(rng),
            9..17 => self.watch_fault(rng),
            17 => Step::KillLeader,
            18 => Step::Outage(pick(rng, &[1, 10, 40])),
            _ => Step::ClockJumps(pick(rng, &[-60, -5, 5, 3600])),
        }
    }

    fn watched_kind(&self, rng: &mut Rng) -> Kind {
        let mut kinds = vec![Kind::Pod, Kind::Pod, Kind::Pod, Kind::Set, Kind::Revision];
        kinds.push(if self.workload == Workload::DaemonSet { Kind::Node } else { Kind::Claim });
        kinds.extend(self.companions.keys());
        if self.pulls_images() {
            kinds.extend([Kind::PullJob, Kind::NodeImage, Kind::Node]);
        }
        kinds.extend(self.restarts_containers().then_some(Kind::Restart));
        pick(rng, &kinds)
    }

    fn watch_fault(&self, rng: &mut Rng) -> Step {
        let kind = self.watched_kind(rng);
        let fault = match rng.u8(..6) {
            0 => WatchFault::Lags(rng.u64(..3000)),
            1 => WatchFault::FallsSilent,
            2 => WatchFault::Compacted(rng.u64(..20)),
            3 if kind == Kind::Pod => WatchFault::Drops(rng.u32(1..=4)),
            _ => WatchFault::Stalls(rng.u64(1..60)),
        };
        Step::Watch { of_standby: self.has_standby && rng.u8(..4) == 0, kind, fault }
    }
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
    Step::Writes { after: rng.u32(..8), times: rng.u32(1..=most), fault }
}
