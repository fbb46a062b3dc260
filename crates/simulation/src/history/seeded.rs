//! Makes a history from a seed.

use fastrand::Rng;
use refit_api::Gate;
use serde_json::json;

use super::{ClusterHistory, Fault, HistoryStep, NodeEvent, PodEvent, WatchFault};
use crate::companions::Companion;
use crate::edits::{self, SpecEdit, pick};
use crate::kinds::{self, COMPANIONS, ObjectKind};
use crate::{RefusedStep, SetKind, restart};

/// These gates change what a simulated controller does. Each is on in some histories.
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

impl ClusterHistory {
    /// Returns the history that belongs to this seed.
    pub fn from_seed(seed: u64) -> Self {
        // Neighbouring seeds would otherwise begin alike.
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let bare = ClusterHistory::without_companions(seed, rng);
        let workload = bare.workload;
        let companions: Vec<_> = COMPANIONS
            .iter()
            .filter(|companion| (companion.suits)(workload, &bare.set) && rng.u8(..companion.one_in) == 0)
            .collect();
        let mut history = ClusterHistory {
            excludes_preparing_delete: rng.u8(..4) == 0,
            has_standby: rng.u8(..3) == 0,
            nodes: if workload == SetKind::DaemonSet { rng.usize(2..=4) } else { 2 },
            companions: companions.into_iter().map(|it| (it.kind, it.first(workload, rng))).collect(),
            ..bare
        };
        if history.pulls_images() {
            history.enable_pre_download();
        }
        if history.has(kinds::SPREAD) && rng.bool() {
            // Subset `b` loses its only node.
            history.steps.push((0, HistoryStep::Node(1, NodeEvent::ChangesPool)));
        }
        let has_restarts = rng.u8(..12) == 0;
        for _ in 0..rng.usize(2..=5) {
            history.add_faults_and_changes(has_restarts, rng);
        }
        if workload != SetKind::DaemonSet && history.companions.is_empty() && rng.u8(..4) == 0 {
            history = history.united();
            history.vary_subsets(rng);
        }
        if rng.u8(..8) == 0 {
            let refusal = HistoryStep::Refuses(refused_step(rng), pick(rng, &[5, 20, 60]));
            history.steps.insert(rng.usize(..history.steps.len()), (0, refusal));
        }
        history
    }

    /// Returns this history with a restore of etcd before one of its steps, or after the last.
    pub fn with_restore(mut self) -> Self {
        let rng = &mut Rng::with_seed(self.seed);
        let restore = (rng.u64(..2000), HistoryStep::Restore(pick(rng, &[1, 5, 20, 60])));
        self.steps.insert(rng.usize(..=self.steps.len()), restore);
        self
    }

    /// Returns a history that has only a set of a random kind, with a random strategy, and random gates.
    pub(super) fn without_companions(seed: u64, rng: &mut Rng) -> Self {
        let workload = pick(rng, &[SetKind::CloneSet, SetKind::StatefulSet, SetKind::DaemonSet]);
        let without_steps = ClusterHistory::without_steps(workload, &json!({}));
        let gates =
            VARIED_GATES.into_iter().fold(without_steps.gates, |gates, gate| gates.with(gate, rng.bool()));
        let mut set = edits::first_set(workload, rng);
        for _ in 0..rng.usize(..8) {
            let mut edited = set.clone();
            edits::strategy(workload, rng).apply(&mut edited);
            if workload.admits(&edited, None, &gates) {
                set = edited;
            }
        }
        ClusterHistory { seed, gates, pods_have_own_etcd: seed % 4 == 3, set, ..without_steps }
    }

    /// Turns pre-download on. A CloneSet or StatefulSet pre-downloads only for an in-place update of more than three pods.
    fn enable_pre_download(&mut self) {
        for gate in [Gate::PreDownloadImageForInPlaceUpdate, Gate::PreDownloadImageForDaemonSetUpdate] {
            self.gates = self.gates.with(gate, true);
        }
        let mut edited = self.set.clone();
        let in_place = SpecEdit::of(edits::policy_path(self.workload), json!("InPlaceIfPossible"));
        in_place.and("replicas", json!(4)).apply(&mut edited);
        if self.workload != SetKind::DaemonSet && self.admits(&edited, None) {
            self.set = edited;
        }
    }

    /// Adds some faults and then some changes, because a fault has no effect on an idle cluster.
    fn add_faults_and_changes(&mut self, has_restarts: bool, rng: &mut Rng) {
        let mut steps: Vec<_> = (0..rng.usize(..=2)).map(|_| self.fault(rng)).collect();
        let standby_lags = self.has_standby && rng.u8(..3) == 0;
        for _ in (0..rng.usize(1..=2)).filter(|_| standby_lags) {
            let (kind, fault) = (self.watched_kind(rng), WatchFault::Stalls(rng.u64(30..80)));
            steps.push(HistoryStep::Watch { of_standby: true, kind, fault });
        }
        steps.extend((0..rng.usize(..=2)).filter(|_| has_restarts).map(|_| restart::step(rng)));
        steps.extend((0..rng.usize(1..=3)).map(|_| self.change(rng)));
        if self.has(kinds::BUDGET) && rng.bool() {
            // A drain evicts several pods.
            steps.extend((0..rng.usize(2..=3)).map(|_| HistoryStep::Pod(rng.usize(..60), PodEvent::Evicted)));
        }
        if standby_lags {
            // The next leader knows less than the last one did.
            steps.extend([HistoryStep::KillLeader, self.change(rng)]);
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

    fn change(&self, rng: &mut Rng) -> HistoryStep {
        let pod = rng.usize(..60);
        for &kind in self.companions.keys() {
            match (kind, rng.u8(..20)) {
                (kinds::CRON_JOB, 0..10) => return kinds::schedules::step(rng),
                (kinds::BROADCAST_JOB, 10..15) => return HistoryStep::Resubmit(kind),
                (kinds::BROADCAST_JOB, 15..) => {
                    return HistoryStep::Node(rng.usize(..=self.nodes), node_event(rng));
                }
                (kinds::BUDGET, 0..3) => return HistoryStep::Pod(pod, PodEvent::Evicted),
                (kinds::PULL_JOB | kinds::LIST_PULL_JOB, 9..13) => {
                    return HistoryStep::Edit(kinds::SET, edits::image(rng));
                }
                (kinds::PULL_JOB | kinds::LIST_PULL_JOB, 0..3) => return HistoryStep::Resubmit(kind),
                (kinds::SPREAD | kinds::PULL_JOB | kinds::LIST_PULL_JOB, 7 | 8) => {
                    return HistoryStep::Node(rng.usize(..=self.nodes), node_event(rng));
                }
                (_, 3)
                | (kinds::SIDECAR_SET | kinds::VOLUME_RESIZE | kinds::EPHEMERAL_JOB, 4..10)
                | (kinds::BROADCAST_JOB, 4..10)
                | (kinds::PULL_JOB | kinds::LIST_PULL_JOB | kinds::MARKER, 4..7) => {
                    return HistoryStep::Edit(kind, (Companion::of(kind).random_edit)(self.workload, rng));
                }
                _ => {}
            }
        }
        match rng.u8(..100) {
            0..35 => HistoryStep::Edit(kinds::SET, edits::template(rng)),
            35..53 => HistoryStep::Edit(kinds::SET, edits::size(self.workload, rng)),
            53..66 => HistoryStep::Edit(kinds::SET, edits::strategy(self.workload, rng)),
            66..89 => HistoryStep::Pod(pod, pod_event(rng)),
            89..97 => HistoryStep::Node(rng.usize(..=self.nodes), node_event(rng)),
            _ => HistoryStep::Recreate { orphans: rng.bool() },
        }
    }

    pub(super) fn fault(&self, rng: &mut Rng) -> HistoryStep {
        match rng.u8(..20) {
            0..9 => write_fault(rng),
            9..17 => self.watch_fault(rng),
            17 => HistoryStep::KillLeader,
            18 => HistoryStep::Outage(pick(rng, &[1, 10, 40])),
            _ => HistoryStep::ClockJumps(pick(rng, &[-60, -5, 5, 3600])),
        }
    }

    fn watched_kind(&self, rng: &mut Rng) -> ObjectKind {
        let mut kinds = vec![kinds::POD, kinds::POD, kinds::POD, kinds::SET, kinds::REVISION];
        kinds.push(if self.workload == SetKind::DaemonSet { kinds::NODE } else { kinds::PVC });
        kinds.extend(self.companions.keys());
        if self.has(kinds::CRON_JOB) {
            kinds.extend([kinds::JOB, kinds::JOB, kinds::CRON_JOB]);
        }
        if self.has(kinds::MARKER) {
            kinds.extend([kinds::NODE_PROBES, kinds::NODE_PROBES, kinds::NODE]);
        }
        if self.pulls_images() {
            kinds.extend([kinds::PULL_JOB, kinds::NODE_IMAGE, kinds::NODE]);
        }
        kinds.extend(self.has(kinds::BROADCAST_JOB).then_some(kinds::NODE));
        kinds.extend(self.restarts_containers().then_some(kinds::RECREATE_REQUEST));
        pick(rng, &kinds)
    }

    fn watch_fault(&self, rng: &mut Rng) -> HistoryStep {
        let kind = self.watched_kind(rng);
        let fault = match rng.u8(..6) {
            0 => WatchFault::Lags(rng.u64(..3000)),
            1 => WatchFault::FallsSilent,
            2 => WatchFault::Compacted(rng.u64(..20)),
            3 if kind == kinds::POD => WatchFault::Drops(rng.u32(1..=4)),
            _ => WatchFault::Stalls(rng.u64(1..60)),
        };
        HistoryStep::Watch { of_standby: self.has_standby && rng.u8(..4) == 0, kind, fault }
    }
}

fn pod_event(rng: &mut Rng) -> PodEvent {
    use PodEvent::*;
    let often = [Deleted, Vanishes, Fails, Unready, Unready, Crashes];
    let seldom = [NameTaken, Recovers, MarkedForDeletion, ListedForDeletion, Relabelled];
    if rng.u8(..3) == 0 { pick(rng, &seldom) } else { pick(rng, &often) }
}

pub(super) fn refused_step(rng: &mut Rng) -> RefusedStep {
    use RefusedStep::*;
    let (for_good, most) = (rng.bool(), rng.usize(..4));
    pick(rng, &[Resizes { for_good }, Images, Images, PodsBeyond(most), PodStarts])
}

pub(super) fn node_event(rng: &mut Rng) -> NodeEvent {
    use NodeEvent::*;
    let taint = pick(rng, &[None, Some("NoSchedule"), Some("NoExecute")]);
    pick(rng, &[FailsOrRecovers, LeavesOrJoins, ChangesPool, Tainted(taint)])
}

fn write_fault(rng: &mut Rng) -> HistoryStep {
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
    HistoryStep::Writes { after: rng.u32(..8), times: rng.u32(1..=most), fault }
}
