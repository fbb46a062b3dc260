//! The wall clock of the history that runs on this thread. It follows virtual time, and can jump.

use std::cell::Cell;

use refit_api::Time;
use tokio::time::Instant;

const START: Time = Time::from_seconds(1_800_000_000);
/// A controller that plans again and again without any I/O would keep virtual time from advancing.
const MOST_READS_AT_ONCE: u32 = 10_000;

#[derive(Clone, Copy)]
struct Clock {
    origin: Instant,
    offset_ms: i64,
    /// The time of the latest read, and how many earlier reads were made at that same time.
    last_read: (Instant, u32),
}

thread_local!(static CLOCK: Cell<Option<Clock>> = const { Cell::new(None) });

pub(crate) fn start() {
    refit_runtime::set_clock(now);
    CLOCK.set(Some(Clock { origin: Instant::now(), offset_ms: 0, last_read: (Instant::now(), 0) }));
}

fn get() -> Clock {
    CLOCK.get().expect("a history runs on this thread")
}

pub(crate) fn jump(seconds: i64) {
    CLOCK.set(Some(Clock { offset_ms: get().offset_ms + seconds * 1000, ..get() }));
}

/// Returns the virtual time since the history began.
pub(crate) fn elapsed_ms() -> i64 {
    get().origin.elapsed().as_millis() as i64
}

pub(crate) fn now() -> Time {
    let (clock, instant) = (get(), Instant::now());
    let reads = if clock.last_read.0 == instant { clock.last_read.1 + 1 } else { 0 };
    CLOCK.set(Some(Clock { last_read: (instant, reads % MOST_READS_AT_ONCE), ..clock }));
    assert!(reads < MOST_READS_AT_ONCE, "a controller spins");
    START.plus_millis(elapsed_ms() + clock.offset_ms)
}
