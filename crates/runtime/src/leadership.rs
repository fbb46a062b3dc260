use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Permission to write. It lapses by the clock, so a frozen leader that wakes up writes nothing.
#[derive(Clone, Default)]
pub struct Leadership {
    deadline: Arc<Mutex<Option<Instant>>>,
    /// Wakes in order, which a `watch` channel does not. A simulation must repeat.
    extended: Arc<Notify>,
    unopposed_since: Arc<OnceLock<Instant>>,
}

impl Leadership {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn hold_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
        self.extended.notify_waiters();
    }

    /// Says, before the fence is first held, that no other manager has written since `moment`.
    pub fn set_unopposed_since(&self, moment: Instant) {
        self.unopposed_since.get_or_init(|| moment);
    }

    pub(crate) fn unopposed_since(&self) -> Option<Instant> {
        self.unopposed_since.get().copied()
    }

    pub fn release(&self) {
        *self.deadline.lock() = None;
    }

    pub fn is_held(&self) -> bool {
        self.deadline.lock().is_some_and(|deadline| Instant::now() < deadline)
    }

    /// Waits until the fence is held.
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
