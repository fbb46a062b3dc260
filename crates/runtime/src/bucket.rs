use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A token bucket that tells callers how long to wait, and never refuses them.
pub(crate) struct Bucket {
    interval: Duration,
    burst: Duration,
    /// When the bucket would be full again.
    full_at: Mutex<Instant>,
}

/// Returns the time between two tokens at this rate.
pub(crate) fn interval(per_second: f64) -> Duration {
    Duration::try_from_secs_f64(1.0 / per_second).unwrap_or_default().min(Duration::from_secs(3600))
}

impl Bucket {
    /// Makes a full bucket. A rate that is not positive stands for no limit.
    pub(crate) fn new(per_second: f64, burst: u32) -> Self {
        let interval = interval(per_second);
        Bucket { interval, burst: interval * burst.max(1), full_at: Mutex::new(Instant::now()) }
    }

    /// Takes a token, and returns how long to wait before using it.
    ///
    /// For example, at 10 tokens per second and a burst of 2, each token moves `full_at` 100 ms further out, and
    /// 200 ms are free. Four callers at the same moment therefore wait for 0, 0, 100 and 200 ms.
    pub(crate) fn reserve(&self, now: Instant) -> Duration {
        let mut full_at = self.full_at.lock();
        *full_at = now.max(*full_at) + self.interval;
        full_at.duration_since(now).saturating_sub(self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let bucket = Bucket::new(10.0, 2);
        let now = Instant::now();
        let waits: Vec<_> = (0..4).map(|_| bucket.reserve(now).as_millis()).collect();
        assert_eq!(waits, [0, 0, 100, 200]);
        assert_eq!(Bucket::new(0.0, 0).reserve(Instant::now()), Duration::ZERO);
    }
}
