//! Runs background programs that outlive the process which started them. Files record their pids.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::wait;

/// A named program of a cluster: `<name>.pid` and `logs/<name>.log` in its folder.
#[derive(Debug, Clone)]
pub struct Process {
    dir: PathBuf,
    name: String,
}

impl Process {
    pub(super) fn new(dir: &Path, name: &str) -> Self {
        Self { dir: dir.to_owned(), name: name.to_owned() }
    }

    pub(super) fn all(dir: &Path) -> Vec<Self> {
        let files = fs::read_dir(dir).into_iter().flatten().flatten();
        files
            .filter_map(|file| Some(Self::new(dir, file.file_name().to_str()?.strip_suffix(".pid")?)))
            .collect()
    }

    pub fn log_file(&self) -> PathBuf {
        self.dir.join("logs").join(format!("{}.log", self.name))
    }

    fn pid_file(&self) -> PathBuf {
        self.dir.join(format!("{}.pid", self.name))
    }

    /// This file holds the start time, which tells the program apart from a later process with the same pid.
    fn start_time_file(&self) -> PathBuf {
        self.dir.join("data").join(format!("{}.start-time", self.name))
    }

    /// Starts `command` in a process group of its own, with none of the caller's stdio.
    pub fn start(&self, command: &mut Command) -> anyhow::Result<()> {
        ensure!(self.pid().is_none(), "{} is already running", self.name);
        let log = File::options().create(true).append(true).open(self.log_file())?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        // Everything that these programs talk to is on this machine.
        command.env("NO_PROXY", "*").env("no_proxy", "*").current_dir(&self.dir);
        let mut child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
        let pid = child.id() as i32;
        fs::write(self.start_time_file(), start_time(pid).unwrap_or_default())?;
        fs::write(self.pid_file(), format!("{pid}\n"))?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    /// Returns the pid, or `None` if the program does not run.
    pub fn pid(&self) -> Option<i32> {
        let pid = fs::read_to_string(self.pid_file()).ok()?.trim().parse().ok()?;
        (start_time(pid)? == fs::read_to_string(self.start_time_file()).ok()?).then_some(pid)
    }

    /// Sends a signal, such as STOP to freeze the program. Does nothing if it has ended.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid() {
            // Sending the signal can only fail because the program has ended meanwhile.
            let _ = killpg(Pid::from_raw(pid), signal);
        }
    }

    /// Ends the program with TERM, or with KILL if that takes too long.
    pub async fn stop(&self) -> anyhow::Result<()> {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        let _ = self.ended(Duration::from_secs(30)).await;
        self.kill().await
    }

    pub async fn kill(&self) -> anyhow::Result<()> {
        self.signal(Signal::SIGKILL);
        self.ended(wait::DEADLINE).await?;
        let _ = fs::remove_file(self.pid_file());
        Ok(())
    }

    async fn ended(&self, deadline: Duration) -> anyhow::Result<()> {
        wait::until(&format!("{} to end", self.name), deadline, async || match self.pid() {
            Some(pid) => Err(anyhow!("pid {pid} still runs")),
            None => Ok(()),
        })
        .await
    }

    /// Waits for `check`. Fails with the end of the log, at once if the program ends.
    pub async fn wait_ready(&self, mut check: impl AsyncFnMut() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let start = Instant::now();
        loop {
            let problem = match check().await {
                _ if self.pid().is_none() => "has ended".to_owned(),
                Ok(()) => return Ok(()),
                Err(error) if start.elapsed() > 2 * wait::DEADLINE => format!("is not ready: {error:#}"),
                Err(_) => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            anyhow::bail!("{} {problem}\n{}", self.name, self.log_tail(20));
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        format!(
            "--- end of {}\n{}",
            self.log_file().display(),
            all[all.len().saturating_sub(lines)..].join("\n")
        )
    }
}

/// Returns a live process's start time. A zombie counts as gone once its last thread has closed its files.
fn start_time(pid: i32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, threads, started) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
    (!matches!((state, threads), ("Z" | "X", "0" | "1"))).then(|| started.to_owned())
}

/// Runs a command to its end and returns its output; a failure carries its stderr.
pub fn run(command: &mut Command) -> anyhow::Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("running {command:?}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}
