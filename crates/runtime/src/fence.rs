use std::time::Instant;

use tokio::sync::watch;

/// Permission to write. It lapses by the clock, so a frozen leader that wakes up writes nothing.
#[derive(Clone, Default)]
pub struct Fence(watch::Sender<Option<Instant>>);

impl Fence {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn hold_until(&self, deadline: Instant) {
        self.0.send_replace(Some(deadline));
    }

    pub fn release(&self) {
        self.0.send_replace(None);
    }

    pub fn is_held(&self) -> bool {
        is_ahead(&self.0.borrow())
    }

    /// Waits until the fence is held.
    pub async fn held(&self) {
        // `self` is a sender, so the channel cannot close.
        _ = self.0.subscribe().wait_for(is_ahead).await;
    }
}

fn is_ahead(deadline: &Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() < deadline)
}
