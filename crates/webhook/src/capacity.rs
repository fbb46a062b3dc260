//! A limited resource, such as connections or buffered bytes, that slow clients cannot keep from others.
//!
//! When the resource runs out, the clients that have waited longest lose their shares. Turning new clients away instead
//! would let a few stalled clients shut the API server out. For example, with a size of 10 and waiting shares of 4, 4
//! and 2, a new share of 3 evicts the first share and leaves 1 free.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) struct Capacity(Mutex<Shares>);

struct Shares {
    free: usize,
    tickets_given: u64,
    /// These shares can be taken away. The share that has waited longest comes first.
    waiting: BTreeMap<u64, (usize, CancellationToken)>,
}

/// One client's share of the capacity, which is given back on drop.
pub(crate) struct Share<'a> {
    capacity: &'a Capacity,
    ticket: u64,
    /// This much of the share can no longer be taken away.
    secured: usize,
    evicted: CancellationToken,
}

impl Capacity {
    pub(crate) fn new(size: usize) -> Self {
        Self(Mutex::new(Shares { free: size, tickets_given: 0, waiting: BTreeMap::new() }))
    }

    /// Returns an empty share, which is the last to be evicted.
    pub(crate) fn enter(&self) -> Share<'_> {
        let mut state = self.0.lock();
        state.tickets_given += 1;
        Share { capacity: self, ticket: state.tickets_given, secured: 0, evicted: CancellationToken::new() }
    }
}

impl Share<'_> {
    /// Evicts as many shares as it takes to free `amount`. Returns false if this share was evicted.
    pub(crate) fn grow(&self, amount: usize) -> bool {
        let mut state = self.capacity.0.lock();
        if self.evicted.is_cancelled() {
            return false;
        }
        state.waiting.entry(self.ticket).or_insert_with(|| (0, self.evicted.clone()));
        while state.free < amount {
            let Some((ticket, (size, evicted))) = state.waiting.pop_first() else { return false };
            state.free += size;
            evicted.cancel();
            if ticket == self.ticket {
                return false;
            }
        }
        state.free -= amount;
        state.waiting.entry(self.ticket).and_modify(|(size, _)| *size += amount);
        true
    }

    /// Protects the share from eviction, because its holder no longer waits for the client.
    pub(crate) fn secure(&mut self) {
        self.secured += self.capacity.0.lock().waiting.remove(&self.ticket).map_or(0, |(size, _)| size);
    }

    /// Resolves when the share has been evicted. The holder must then free what the share stood for.
    pub(crate) async fn evicted(&self) {
        self.evicted.cancelled().await;
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.secure();
        self.capacity.0.lock().free += self.secured;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(capacity: &Capacity, size: usize) -> Share<'_> {
        let share = capacity.enter();
        assert!(share.grow(size));
        share
    }

    #[test]
    fn a_newcomer_evicts_only_as_many_as_it_needs_from_the_front() {
        let capacity = Capacity::new(10);
        let shares = [4, 4, 2, 3].map(|size| share(&capacity, size));
        assert_eq!(shares.each_ref().map(|share| share.evicted.is_cancelled()), [true, false, false, false]);
        assert!(!shares[0].grow(1));
        drop(shares);
        assert_eq!(capacity.0.lock().free, 10);
    }

    #[test]
    fn the_oldest_cannot_grow_at_the_cost_of_later_ones() {
        let capacity = Capacity::new(10);
        let (old, young) = (share(&capacity, 5), share(&capacity, 5));
        assert!(!old.grow(1) && young.grow(5));
    }

    #[test]
    fn a_secured_share_is_kept() {
        let capacity = Capacity::new(10);
        let mut secured = share(&capacity, 8);
        secured.secure();
        assert!(!capacity.enter().grow(3) && !secured.evicted.is_cancelled());
        drop(secured);
        assert!(capacity.enter().grow(10));
    }
}
