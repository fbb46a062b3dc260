//! The long run, and the replay of one seed. Start it with `hack/simulate`.

use std::collections::BTreeMap;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use parking_lot::Mutex;
use refit_simulation::{ClusterHistory, Revisions, run, run_traced, shrink};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A manager is built to live as long as its process, so each history leaks a little. Each batch
/// therefore runs in a process of its own.
const BATCH: u64 = 500;
const FAILURES_SHOWN: usize = 20;

/// Runs seeded histories of edits and faults, and checks Refit's promises.
#[derive(Parser)]
#[command(name = "hack/simulate")]
struct Flags {
    /// How many histories to run.
    #[arg(default_value_t = 1_000_000)]
    count: u64,
    /// The first seed.
    #[arg(default_value_t = 0)]
    start: u64,
    /// How many run at a time. Defaults to the number of cores.
    #[arg(long)]
    jobs: Option<usize>,
    /// Skip the seeds whose history has no object of this kind, such as SidecarSet. With --staged, the policy is
    /// for the UnitedDeployment or SidecarSet that this names.
    #[arg(long, value_name = "KIND")]
    with: Option<String>,
    /// Run the histories that have a rollout policy, with such revisions.
    #[arg(long, value_name = "REVISIONS")]
    staged: Option<Revisions>,
    /// Restore etcd from a snapshot once in each history.
    #[arg(long)]
    restore: bool,
    /// Instead, shrink the history of this seed if it fails, and print every step and write.
    #[arg(long, value_name = "SEED")]
    replay: Option<u64>,
    /// Run in this process, and print the tally as JSON.
    #[arg(long, hide = true)]
    batch: bool,
}

impl Flags {
    fn history(&self, seed: u64) -> ClusterHistory {
        let history = self.staged.map_or_else(
            || ClusterHistory::from_seed(seed),
            |revisions| {
                ClusterHistory::staged(seed, revisions)
                    .with_policy_for(self.with.as_deref().unwrap_or_default())
            },
        );
        if self.restore { history.with_restore() } else { history }
    }

    /// The flags that choose the same histories in another process.
    fn choice(&self) -> Vec<String> {
        let staged = self.staged.and_then(|revisions| revisions.to_possible_value());
        let staged = staged.map(|revisions| format!("--staged={}", revisions.get_name()));
        let with = self.with.as_ref().map(|kind| format!("--with={kind}"));
        [staged, with, self.restore.then(|| "--restore".into())].into_iter().flatten().collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    histories: u64,
    writes: u64,
    by_kind: BTreeMap<String, u64>,
    failures: BTreeMap<u64, String>,
}

fn main() -> Result<ExitCode> {
    let flags = Flags::parse();
    let end = flags.start.checked_add(flags.count).context("the last seed is too large")?;
    let has_passed = match flags.replay {
        Some(seed) => replay(&flags.history(seed)),
        None if flags.batch => {
            println!("{}", serde_json::to_string(&batch(flags.start..end, &flags))?);
            true
        }
        None => long_run(&flags)?,
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn replay(history: &ClusterHistory) -> bool {
    let history = shrink(history);
    let report = run_traced(&history);
    println!("{}\n\n{history}", report.trace.join("\n"));
    println!("{}", report.violation.as_ref().map_or("All promises were kept.".into(), ToString::to_string));
    report.violation.is_none()
}

fn batch(seeds: std::ops::Range<u64>, flags: &Flags) -> Tally {
    let (mut tally, with) = (Tally::default(), flags.with.as_deref());
    let is_wanted =
        |history: &ClusterHistory| with.is_none_or(|wanted| history.kinds().any(|kind| kind == wanted));
    for history in seeds.map(|seed| flags.history(seed)).filter(is_wanted) {
        let (report, workload) = (run(&history), history.set["kind"].as_str().unwrap_or_default().to_owned());
        tally.histories += 1;
        tally.writes += report.writes;
        tally
            .failures
            .extend(report.violation.map(|violation| (history.seed, format!("{workload}, {violation}"))));
        let companions = history.kinds().skip(1).map(|kind| format!("with {kind}"));
        let rollouts = report.rollouts.iter().map(|phase| format!("staged rollouts ended as {phase}"));
        companions
            .chain([workload])
            .chain(rollouts)
            .for_each(|kind| *tally.by_kind.entry(kind).or_default() += 1);
    }
    tally
}

fn batch_in_child(start: u64, count: u64, flags: &Flags) -> Result<Tally> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command
        .args(flags.choice())
        .args(["--batch", &count.to_string(), &start.to_string()])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the {count} seeds from {start} on ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn long_run(flags: &Flags) -> Result<bool> {
    let jobs = flags.jobs.map_or_else(|| std::thread::available_parallelism().map(usize::from), Ok)?.max(1);
    let (started, taken, total) = (Instant::now(), AtomicU64::new(0), Mutex::new(Tally::default()));
    let work = || loop {
        let offset = taken.fetch_add(BATCH, Ordering::Relaxed);
        if offset >= flags.count {
            return anyhow::Ok(());
        }
        let tally = batch_in_child(flags.start + offset, BATCH.min(flags.count - offset), flags)?;
        let mut total = total.lock();
        total.histories += tally.histories;
        total.writes += tally.writes;
        tally.by_kind.into_iter().for_each(|(kind, count)| *total.by_kind.entry(kind).or_default() += count);
        tally.failures.iter().for_each(|(seed, failure)| eprintln!("seed {seed}: {failure}"));
        total.failures.extend(tally.failures);
        if offset % (20 * BATCH) == 19 * BATCH {
            eprintln!("{} histories after {:.0?}", total.histories, started.elapsed());
        }
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker only waits for processes"))
    })?;

    let Tally { histories, writes, by_kind, failures } = total.into_inner();
    ensure!(histories > 0, "no history was run");
    println!(
        "{histories} histories from seed {}, {writes} writes, {:.0?}, {jobs} at a time",
        flags.start,
        started.elapsed()
    );
    by_kind.iter().for_each(|(kind, count)| println!("{count:>10} {kind}"));
    println!("{:>10} failed", failures.len());
    let command = [vec!["hack/simulate".into()], flags.choice()].concat().join(" ");
    failures.keys().take(FAILURES_SHOWN).for_each(|seed| println!("{command} --replay {seed}"));
    Ok(failures.is_empty())
}
