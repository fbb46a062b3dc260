//! Runs one history from its first write to its verdict.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic;
use std::sync::Once;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use crate::promises::convergence::{self, Ending};
use crate::workload::NAME;
use crate::world::{Shared, World};
use crate::{History, Promise, Violation, clock, cluster, companions, manager, steps};

/// Longer than a silent watch is trusted, so a cluster that is quiet for this long has no news on its way.
const QUIET: Duration = Duration::from_secs(100);
/// How many such periods a cluster gets to settle.
const PATIENCE: usize = 20;
/// Far more than any history needs.
const MOST_WRITES: u64 = 3000;

pub struct Report {
    pub violation: Option<Violation>,
    /// The managers' attempts to write, events aside.
    pub writes: u64,
    /// Of every stored change and its time. Equal for equal runs.
    pub digest: u64,
    /// Every step, request and change, if that was asked for.
    pub trace: Vec<String>,
}

pub fn run(history: &History) -> Report {
    run_and_compare(history, false)
}

pub fn run_traced(history: &History) -> Report {
    run_and_compare(history, true)
}

fn run_and_compare(history: &History, is_traced: bool) -> Report {
    let (mut report, ending) = simulate(history, None, is_traced);
    let Some(ending) = ending.filter(|_| report.violation.is_none()) else { return report };
    // However it got there, the set must have ended as if it had been created so.
    let set = ending.manifest.clone();
    let creation = History {
        set,
        steps: Vec::new(),
        companions: BTreeMap::new(),
        has_standby: false,
        ..history.clone()
    };
    let (fresh, expected) = simulate(&creation, Some(ending.nodes.clone()), false);
    report.violation = fresh.violation.or_else(|| ending.compare(&expected?).err());
    report
}

fn simulate(history: &History, nodes: Option<Vec<Value>>, is_traced: bool) -> (Report, Option<Ending>) {
    note_panics();
    fastrand::seed(history.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime without I/O can be built");
    let (shared, ending) = runtime.block_on(async {
        clock::start();
        let shared = Shared::new(history, is_traced);
        steps::set_up(&mut shared.lock(), nodes);
        tokio::spawn(cluster::run(shared.clone()));
        tokio::spawn(manager::elect(shared.clone()));
        let ending = play(&shared, history).await;
        (shared, ending)
    });
    drop(runtime);

    let mut world = shared.lock();
    // Managers hold on to the world, and to themselves, so whatever is left in it would never be freed.
    let (store, managers) = (std::mem::take(&mut world.store), std::mem::take(&mut world.managers));
    let (mut digest, start) = (DefaultHasher::new(), store.changes_since(0)[0].at);
    for change in store.changes_since(0) {
        (change.at - start, &change.object().text).hash(&mut digest);
    }
    let panic = PANIC.take().map(|message| Violation::new(Promise::Convergence, message));
    let violation = panic.or(ending.as_ref().err().cloned());
    let trace = world.trace.take().unwrap_or_default();
    let report = Report { violation, writes: world.writes, digest: digest.finish(), trace };
    drop(world);
    drop(managers);
    (report, ending.ok())
}

async fn play(shared: &Shared, history: &History) -> Result<Ending, Violation> {
    for (pause, step) in &history.steps {
        wait(shared, Duration::from_millis(*pause)).await?;
        steps::take(shared, step);
    }
    // The last steps get a moment to work on the faults that are still armed.
    wait(shared, Duration::from_secs(3)).await?;
    steps::heal(&mut shared.lock());
    let last_edit = steps::last_edit(&shared.lock());
    // A rollout that is held up must come to rest too. Only one that admission refuses keeps asking.
    if !companions::may_refuse_pods(&shared.lock()) && !last_edit.0.is_empty() {
        settle(shared, |_| Ok(())).await?;
    }
    for &kind in history.companions.keys() {
        let world = &mut *shared.lock();
        let edit = world.store.get(kind, NAME).map(|object| companions::last_edit(kind, &object));
        steps::apply(world, kind, &edit.unwrap_or_default());
    }
    shared.lock().note(|| format!("=== At last {last_edit:?}"));
    steps::apply(&mut shared.lock(), history.top(), &last_edit);
    if companions::may_leave_pods_alone(history) {
        // From then on, every manager injects the latest spec.
        wait(shared, QUIET).await?;
        steps::replace_pods_beyond_upgrade(&mut shared.lock());
    }
    settle(shared, convergence::check).await?;
    Ok(Ending::of(&shared.lock()))
}

async fn wait(shared: &Shared, duration: Duration) -> Result<(), Violation> {
    let mut left = duration;
    // In ever longer naps, so that a manager that writes in a loop is stopped early.
    for nap in (0..).map(|doublings| Duration::from_secs(4 << doublings)) {
        sleep(nap.min(left)).await;
        left = left.saturating_sub(nap);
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
async fn settle(shared: &Shared, is_reached: fn(&World) -> Result<(), String>) -> Result<(), Violation> {
    let progress = || {
        let world = shared.lock();
        (world.store.version(), world.writes)
    };
    let mut outcome = Ok(());
    for _ in 0..PATIENCE {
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

/// A manager survives a panic, which would otherwise go unnoticed.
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
