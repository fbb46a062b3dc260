//! The wall clock. Intervals are measured with `tokio::time::Instant`, which a simulation can pause.

use std::sync::OnceLock;
use std::time::SystemTime;

use refit_api::Time;

static CLOCK: OnceLock<fn() -> Time> = OnceLock::new();

/// Returns the present time. Planners take the time from their [`ReconcileContext`](crate::ReconcileContext)
/// instead.
pub fn now() -> Time {
    if let Some(clock) = CLOCK.get() {
        return clock();
    }
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Time::from_millis(since_epoch.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Replaces the system's clock for the whole process. Only the first call has an effect.
pub fn set_clock(clock: fn() -> Time) {
    CLOCK.get_or_init(|| clock);
}
