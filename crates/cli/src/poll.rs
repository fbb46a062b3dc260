//! Reads the cluster repeatedly until something has happened.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use refit_runtime::process::parse_duration;

use crate::api;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A read is retried for this long, which is enough for an API server to restart.
const OUTAGE: Duration = Duration::from_secs(60);

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Timeout {
    /// Give up waiting after this long, such as 90s or 5m; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = parse_duration)]
    pub(crate) timeout: Duration,
}

/// Paces the rounds of one command, and ends them at its timeout.
pub(crate) struct Poll {
    started: Instant,
    round: Instant,
    timeout: Duration,
}

impl Poll {
    pub(crate) fn new(timeout: Duration) -> Self {
        Poll { started: Instant::now(), round: Instant::now(), timeout }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn left(&self) -> Duration {
        if self.timeout.is_zero() { Duration::MAX } else { self.timeout.saturating_sub(self.elapsed()) }
    }

    /// Waits for the next round. The pause grows with the time that the last round took, to spare a busy server.
    pub(crate) async fn pause(&mut self, awaited: &str) -> Result<()> {
        if self.left().is_zero() {
            bail!("timed out after {:?} waiting for {awaited}", self.timeout);
        }
        let pause = (self.round.elapsed() * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(pause.min(self.left())).await;
        self.round = Instant::now();
        Ok(())
    }

    /// Calls `read`, and retries it through a short outage of the API server.
    pub(crate) async fn read<T>(&mut self, mut read: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let since = Instant::now();
        loop {
            match read().await {
                Err(error) if is_transient(&error) && since.elapsed() < OUTAGE && !self.left().is_zero() => {
                    self.pause("the API server").await.map_err(|_| error)?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns the first value that `check` finds.
    pub(crate) async fn until<T>(
        &mut self,
        awaited: &str,
        mut check: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(found) = self.read(&mut check).await? {
                return Ok(found);
            }
            self.pause(awaited).await?;
        }
    }
}

fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<api::Unreachable>() || api::code(error).is_some_and(|code| code == 429 || code >= 500)
}
