//! Runs one history from its first write to its verdict.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic;
use std::sync::Once;
use std::time::Duration;

use refit_cache::Resource;
use serde_json::Value;
use tokio::time::sleep;

use crate::companions::Companion;
use crate::kinds::{self, ObjectKind, sidecars};
use crate::promises::convergence::{self, FinalState};
use crate::promises::schedules;
use crate::staged::{StagedStep, other_kinds};
use crate::store::Actor;
use crate::workload::NAME;
use crate::world::{SharedWorld, SimulatedWorld};
use crate::{
    ClusterHistory, HistoryStep, Promise, Violation, clock, cluster, companions, manager, staged, steps,
};

/// A manager reopens a silent watch sooner than this, so a cluster that is quiet for this long has no event pending.
const QUIET: Duration = Duration::from_secs(100);
/// This long after the last fault, a schedule must be running again. It is then paused, so that the writes can stop.
const SCHEDULE_RECOVERY: Duration = Duration::from_secs(150);
/// A cluster must settle within this many periods of [`QUIET`].
const MOST_QUIET_PERIODS: usize = 20;
/// No history needs nearly this many writes.
const MOST_WRITES: u64 = 3000;

/// The result of running one history.
pub struct RunReport {
    /// The first promise that was broken.
    pub violation: Option<Violation>,
    /// How many writes the managers attempted, not counting events.
    pub writes: u64,
    /// The resources of which a manager has changed an object.
    pub written: Vec<Resource>,
    /// The phase in which each rollout that had stages has ended.
    pub rollouts: Vec<String>,
    /// A hash of every stored change and its time, which is equal for equal runs.
    pub digest: u64,
    /// A line for every step, request and change. Only [`run_traced`] fills it.
    pub trace: Vec<String>,
}

/// Runs a history, and checks the promises.
pub fn run(history: &ClusterHistory) -> RunReport {
    run_and_compare(history, false)
}

/// Runs a history like [`run`], and keeps a trace.
pub fn run_traced(history: &ClusterHistory) -> RunReport {
    run_and_compare(history, true)
}

fn run_and_compare(history: &ClusterHistory, is_traced: bool) -> RunReport {
    let (mut report, final_state) = simulate(history, None, is_traced);
    let Some(final_state) = final_state.filter(|_| report.violation.is_none()) else { return report };
    if history.policy_kind().is_some() && !final_state.is_rolled_back {
        // A revision that has passed ends as it would without a policy, which the other histories compare.
        return report;
    }
    // The set must end in the same state as a new set that is created with its final spec.
    let set = final_state.manifest.clone();
    let creation = ClusterHistory {
        set,
        steps: Vec::new(),
        companions: BTreeMap::new(),
        has_standby: false,
        ..history.clone()
    };
    let (fresh, expected) = simulate(&creation, Some(final_state.nodes.clone()), false);
    report.violation = fresh.violation.or_else(|| final_state.compare(&expected?).err());
    report
}

fn simulate(
    history: &ClusterHistory,
    nodes: Option<Vec<Value>>,
    is_traced: bool,
) -> (RunReport, Option<FinalState>) {
    note_panics();
    fastrand::seed(history.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime without I/O can be built");
    let (shared, final_state) = runtime.block_on(async {
        clock::start();
        let shared = SharedWorld::new(history, is_traced);
        steps::set_up(&mut shared.lock(), nodes);
        tokio::spawn(cluster::run(shared.clone()));
        tokio::spawn(manager::elect(shared.clone()));
        let final_state = play(&shared, history).await;
        (shared, final_state)
    });
    drop(runtime);

    let mut world = shared.lock();
    // Managers refer to the world and to themselves, so whatever is left in the world would never be freed.
    let (store, managers) = (std::mem::take(&mut world.store), std::mem::take(&mut world.managers));
    let (mut digest, start) = (DefaultHasher::new(), store.changes_since(0)[0].at);
    for change in store.changes_since(0) {
        (change.at - start, &change.object().text).hash(&mut digest);
    }
    let by_managers = store.changes_since(0).iter().filter(|change| change.actor == Actor::Manager);
    let written: BTreeSet<_> = by_managers.map(|change| change.kind).collect();
    let written = written.into_iter().map(|kind| kind.resource(history.workload)).collect();
    let panic = PANIC.take().map(|message| Violation::new(Promise::Convergence, message));
    let violation = panic.or(final_state.as_ref().err().cloned());
    let trace = world.trace.take().unwrap_or_default();
    let rollouts = store.changes_since(0).iter().filter_map(staged::ending).collect();
    let report =
        RunReport { violation, writes: world.writes, written, rollouts, digest: digest.finish(), trace };
    drop(world);
    drop(managers);
    (report, final_state.ok())
}

async fn play(shared: &SharedWorld, history: &ClusterHistory) -> Result<FinalState, Violation> {
    for (pause, step) in &history.steps {
        wait(shared, Duration::from_millis(*pause)).await?;
        steps::take(shared, step);
    }
    // The writes that follow the last steps may still meet the armed faults.
    wait(shared, Duration::from_secs(3)).await?;
    steps::heal(&mut shared.lock());
    if history.policy_kind().is_some() && history.staged_kind() != kinds::SET {
        return end_staged_other_kind(shared, history).await;
    } else if history.policy_kind().is_some() {
        return end_staged(shared, history).await;
    }
    if history.has(kinds::CRON_JOB) {
        // A timer that was set while the clock was behind runs that much longer.
        let set_back = history.steps.iter().map(|(_, step)| match step {
            HistoryStep::ClockJumps(seconds) => seconds.min(&0).unsigned_abs(),
            _ => 0,
        });
        wait(shared, SCHEDULE_RECOVERY + Duration::from_secs(set_back.sum())).await?;
        let world = &mut *shared.lock();
        schedules::check_is_running(world)
            .map_err(|message| Violation::new(Promise::Convergence, message))?;
        steps::apply(world, kinds::CRON_JOB, &kinds::schedules::pause());
    }
    let last_edit = steps::last_edit(&shared.lock());
    // A rollout that is held up must stop writing too, unless admission refuses its writes and it retries them.
    if !companions::may_refuse_pods(&shared.lock()) && !last_edit.0.is_empty() {
        settle(shared, |_| Ok(())).await?;
    }
    make_last_edits_of_companions(&mut shared.lock(), history);
    shared.lock().note(|| format!("=== At last {last_edit:?}"));
    steps::apply(&mut shared.lock(), history.root_kind(), &last_edit);
    if sidecars::may_leave_pods_alone(history) {
        // After this wait, every manager injects the SidecarSet's latest spec.
        wait(shared, QUIET).await?;
        steps::replace_pods_beyond_upgrade(&mut shared.lock());
    }
    settle(shared, convergence::check).await?;
    Ok(FinalState::of(&shared.lock()))
}

fn make_last_edits_of_companions(world: &mut SimulatedWorld, history: &ClusterHistory) {
    history.companions.keys().for_each(|kind| make_last_edit_of_companion(world, *kind));
}

fn make_last_edit_of_companion(world: &mut SimulatedWorld, kind: ObjectKind) {
    let edit = world.store.get(kind, NAME).map(|object| (Companion::of(kind).last_edit)(&object));
    steps::apply(world, kind, &edit.unwrap_or_default());
}

/// Lets the policy deal with the last template. A user steps in only if that leaves pods broken or halted.
async fn end_staged(shared: &SharedWorld, history: &ClusterHistory) -> Result<FinalState, Violation> {
    let mut last_edit = steps::last_edit(&shared.lock());
    last_edit.0.retain(|(path, _)| path != crate::edits::IMAGE);
    make_last_edits_of_companions(&mut shared.lock(), history);
    steps::apply(&mut shared.lock(), kinds::SET, &last_edit);
    let is_sound = steps::last_edit(&shared.lock()).0.is_empty();
    // A budget's refusals are retried for as long as pods are broken, so those writes need not stop.
    match is_sound || !history.has(kinds::BUDGET) {
        true => settle(shared, |_| Ok(())).await?,
        false => wait(shared, 2 * QUIET).await?,
    }
    if convergence::rolled_back_set(&shared.lock()).is_some() {
        settle(shared, convergence::check_rolled_back).await?;
    } else if !is_sound || convergence::check(&shared.lock()).is_err() {
        staged::repair(&mut shared.lock());
        if staged::fits_no_node(&shared.lock()) {
            settle(shared, |_| Ok(())).await?;
            staged::take(&mut shared.lock(), StagedStep::Request("skip"));
        }
        settle(shared, convergence::check).await?;
    }
    Ok(FinalState::of(&shared.lock()))
}

/// Does what [`end_staged`] does, for a policy on a UnitedDeployment or a SidecarSet.
async fn end_staged_other_kind(
    shared: &SharedWorld,
    history: &ClusterHistory,
) -> Result<FinalState, Violation> {
    {
        let world = &mut *shared.lock();
        let mut last_edit = steps::last_edit(world);
        last_edit.0.retain(|(path, _)| !path.ends_with(crate::edits::IMAGE));
        steps::apply(world, history.root_kind(), &last_edit);
        for &kind in history.companions.keys().filter(|kind| **kind != kinds::SIDECAR_SET) {
            make_last_edit_of_companion(world, kind);
        }
    }
    // A budget's refusals are retried for as long as pods are broken, so those writes need not stop.
    match history.has(kinds::BUDGET) {
        false => settle(shared, other_kinds::check_rolled_back).await?,
        true => wait(shared, 4 * QUIET).await?,
    }
    other_kinds::repair(&mut shared.lock());
    wait(shared, QUIET).await?;
    other_kinds::retry_if_halted_or_aborted(&mut shared.lock());
    settle(shared, convergence::check).await?;
    Ok(FinalState::of(&shared.lock()))
}

async fn wait(shared: &SharedWorld, duration: Duration) -> Result<(), Violation> {
    let mut left = duration;
    // The first intervals are short, so that a manager that writes in a loop is stopped early.
    for interval in (0..).map(|doublings| Duration::from_secs(4 << doublings)) {
        sleep(interval.min(left)).await;
        left = left.saturating_sub(interval);
        let world = shared.lock();
        world.violation.clone().map_or(Ok(()), Err)?;
        if world.writes > MOST_WRITES {
            return Err(Violation::new(Promise::Convergence, "the managers write without end"));
        } else if left.is_zero() {
            break;
        }
    }
    Ok(())
}

/// Waits for a period in which nothing is written, and after which `is_reached` holds.
async fn settle(
    shared: &SharedWorld,
    is_reached: fn(&SimulatedWorld) -> Result<(), String>,
) -> Result<(), Violation> {
    let progress = || {
        let world = shared.lock();
        (world.store.sequence(), world.writes)
    };
    let mut outcome = Ok(());
    for _ in 0..MOST_QUIET_PERIODS {
        let before = progress();
        wait(shared, QUIET).await?;
        outcome = if before == progress() {
            is_reached(&shared.lock())
        } else {
            Err("the writes do not stop".into())
        };
        if outcome.is_ok() {
            break;
        }
    }
    outcome.map_err(|message| Violation::new(Promise::Convergence, message))
}

thread_local!(static PANIC: RefCell<Option<String>> = const { RefCell::new(None) });

/// Records the first panic on this thread. A manager survives a panic, so it would otherwise go unnoticed.
fn note_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            report(panic);
        }));
    });
    PANIC.take();
}
