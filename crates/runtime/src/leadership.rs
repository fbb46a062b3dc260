use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The permission to write. The permission expires by the clock, so a frozen leader that wakes up writes nothing.
#[derive(Clone, Default)]
pub struct Leadership {
    deadline: Arc<Mutex<Option<Instant>>>,
    /// `Notify` wakes tasks in the order in which they came. A `watch` channel does not, and a simulation must be
    /// repeatable.
    extended: Arc<Notify>,
    unopposed_since: Arc<OnceLock<Instant>>,
}

impl Leadership {
    /// Makes a leadership that is not held.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows writes until `deadline`.
    pub fn hold_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
        self.extended.notify_waiters();
    }

    /// Records, before the leadership is first held, that no other manager has written since `moment`.
    pub fn set_unopposed_since(&self, moment: Instant) {
        self.unopposed_since.get_or_init(|| moment);
    }

    pub(crate) fn unopposed_since(&self) -> Option<Instant> {
        self.unopposed_since.get().copied()
    }

    /// Forbids all further writes.
    pub fn release(&self) {
        *self.deadline.lock() = None;
    }

    /// Returns whether this manager may write now.
    pub fn is_held(&self) -> bool {
        self.deadline.lock().is_some_and(|deadline| Instant::now() < deadline)
    }

    /// Waits until the leadership is held.
    pub async fn held(&self) {
        loop {
            let extended = self.extended.notified();
            if self.is_held() {
                return;
            }
            extended.await;
        }
    }
}
