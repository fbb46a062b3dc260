//! Spreads the retries of failed actions over time, so that one namespace's failures do not delay another's retry.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use refit_cache::Text;
use tokio::time::Instant;

use crate::Settings;

/// A token bucket for each namespace. The namespaces whose buckets are not full share the rate equally.
pub(crate) struct RetryTurns {
    interval: Duration,
    burst: Duration,
    longest_wait: Duration,
    /// When each bucket would be full again. A full bucket has no entry.
    full_at: Mutex<HashMap<Text, Instant>>,
}

impl RetryTurns {
    pub(crate) fn new(settings: &Settings) -> Self {
        let interval = crate::bucket::interval(settings.retry_qps);
        RetryTurns {
            interval,
            burst: interval * settings.retry_burst.max(1),
            longest_wait: settings.retry_max_delay,
            full_at: Mutex::default(),
        }
    }

    /// Takes a turn, and returns how long to wait for it.
    pub(crate) fn reserve(&self, namespace: &Text) -> Duration {
        let (now, mut full_at) = (Instant::now(), self.full_at.lock());
        full_at.retain(|_, at| *at > now);
        let debt = full_at.remove(namespace).map_or(Duration::ZERO, |at| at - now);
        let sharers = u32::try_from(full_at.len() + 1).unwrap_or(u32::MAX);
        // No retry waits beyond the longest wait, so a larger debt would only outlast the failures.
        let most = self.burst.saturating_add(self.longest_wait);
        full_at.insert(namespace.clone(), now + (debt + self.interval * sharers).min(most));
        (debt + self.interval).saturating_sub(self.burst).min(self.longest_wait)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Returns the wait of the last of `count` retries.
    fn last_wait(turns: &RetryTurns, namespace: &str, count: usize) -> Duration {
        let waits: Vec<_> = (0..count).map(|_| turns.reserve(&namespace.into())).collect();
        waits[count - 1]
    }

    #[tokio::test(start_paused = true)]
    async fn a_noisy_namespace_delays_no_other_and_its_debt_is_bounded() {
        let turns = RetryTurns::new(&Settings::default());
        assert_eq!(last_wait(&turns, "noisy", 100), Duration::ZERO);
        assert_eq!(last_wait(&turns, "noisy", 10), Duration::from_secs(1));
        assert_eq!(last_wait(&turns, "noisy", 10_000), Duration::from_secs(30));
        assert_eq!(last_wait(&turns, "quiet", 10), Duration::ZERO);
        sleep(Duration::from_secs(40)).await;
        assert_eq!(last_wait(&turns, "noisy", 100), Duration::ZERO);
        assert_eq!(turns.full_at.lock().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn failing_namespaces_share_the_rate() {
        let turns = RetryTurns::new(&Settings::default());
        for namespace in ["a", "b", "c", "d"] {
            last_wait(&turns, namespace, 40);
        }
        let before = last_wait(&turns, "d", 1);
        assert_eq!(last_wait(&turns, "d", 1) - before, Duration::from_millis(400));
    }
}
