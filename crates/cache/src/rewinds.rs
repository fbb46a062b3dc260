//! Counts the times that the API server's resourceVersions went backwards, as they do when etcd is restored from a
//! snapshot. After each such rewind, every informer lists again, and the list outranks all that was known.

use std::time::Duration;

use anyhow::Result;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::warn;

use crate::{WireMeta, transport};

/// A rewind that follows another within this time is not an ordinary restore, so its lists wait.
const REPEATS_WITHIN: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_secs(300);
/// A list of one name costs the API server a single key, and tells the kind's resourceVersion like any other list.
pub(crate) const PROBE_QUERY: &str = "?fieldSelector=metadata.name%3Dnone";

#[derive(Default)]
pub(crate) struct Rewinds {
    state: Mutex<RewindState>,
    /// `Notify` wakes tasks in the order in which they came, and a simulation must be repeatable.
    noticed: Notify,
    pub(crate) refilled: Notify,
}

#[derive(Default)]
struct RewindState {
    count: u32,
    pause: Duration,
    lists_from: Option<Instant>,
}

impl Rewinds {
    pub(crate) fn count(&self) -> u32 {
        self.state.lock().count
    }

    /// Returns when the lists after the latest rewind may begin.
    pub(crate) fn lists_from(&self) -> Option<Instant> {
        self.state.lock().lists_from
    }

    /// Waits until the count is no longer `count`.
    pub(crate) async fn after(&self, count: u32) {
        loop {
            let noticed = self.noticed.notified();
            if self.count() != count {
                return;
            }
            noticed.await;
        }
    }

    /// Notes that the API server is at `found`, although a store had reached `known`. `count` is the number of rewinds
    /// that this store had recovered from, so that a rewind which many stores notice counts once.
    pub(crate) fn notice(&self, count: u32, known: u64, found: u64) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if state.count != count {
            return;
        }
        let repeats = state.lists_from.is_some_and(|last| now < last + REPEATS_WITHIN);
        let pause = if repeats { (state.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE) } else { Duration::ZERO };
        *state = RewindState { count: count + 1, pause, lists_from: Some(now + pause) };
        drop(state);
        warn!(
            known,
            found,
            ?pause,
            "resourceVersions went backwards, so nothing is done until all is listed again"
        );
        self.noticed.notify_waiters();
    }

    /// Asks the API server whether it is behind `known`. A list that names no resourceVersion is as new as etcd, also
    /// on an API server whose watch cache lags.
    pub(crate) async fn check(&self, client: &Client, probe: &str, count: u32, known: u64) -> Result<()> {
        // A refusal proves nothing: an API server that is starting refuses everything until it has read the roles.
        let reply = transport::get(client, probe).await?;
        let found = WireMeta::of(&reply.success()?)?.resource_version();
        if (1..known).contains(&found) {
            self.notice(count, known, found);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewind_counts_once_and_rewinds_in_a_row_wait_longer_and_longer() {
        let rewinds = Rewinds::default();
        let pauses = [0, 0, 1, 2, 2, 3].map(|count| {
            rewinds.notice(count, 9, 5);
            rewinds.state.lock().pause.as_secs()
        });
        assert_eq!((pauses, rewinds.count()), ([0, 0, 1, 2, 2, 4], 4));
    }
}
