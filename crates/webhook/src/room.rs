//! A limited resource, such as connections or buffered bytes, that slow clients cannot keep from others.
//!
//! When it runs out, those who have waited longest lose their seats. Turning newcomers away instead would let a
//! few stalled clients shut the API server out.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) struct Room(Mutex<State>);

struct State {
    free: usize,
    tickets_given: u64,
    /// The seats that can be taken away, longest wait first.
    waiting: BTreeMap<u64, (usize, CancellationToken)>,
}

/// A share of a room, given back on drop.
pub(crate) struct Seat<'a> {
    room: &'a Room,
    ticket: u64,
    /// The size, once the seat can no longer be taken away.
    secured: usize,
    evicted: CancellationToken,
}

impl Room {
    pub(crate) fn new(capacity: usize) -> Self {
        Self(Mutex::new(State { free: capacity, tickets_given: 0, waiting: BTreeMap::new() }))
    }

    /// A seat of no size, behind all others.
    pub(crate) fn enter(&self) -> Seat<'_> {
        let mut state = self.0.lock();
        state.tickets_given += 1;
        Seat { room: self, ticket: state.tickets_given, secured: 0, evicted: CancellationToken::new() }
    }
}

impl Seat<'_> {
    /// Evicts as many seats as it takes, which may end with this one.
    pub(crate) fn grow(&self, amount: usize) -> bool {
        let mut state = self.room.0.lock();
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

    /// The holder no longer waits for its client, so it keeps the seat until it is done.
    pub(crate) fn secure(&mut self) {
        self.secured += self.room.0.lock().waiting.remove(&self.ticket).map_or(0, |(size, _)| size);
    }

    /// The holder must then let go of what the seat stood for.
    pub(crate) async fn evicted(&self) {
        self.evicted.cancelled().await;
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.secure();
        self.room.0.lock().free += self.secured;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat(room: &Room, size: usize) -> Seat<'_> {
        let seat = room.enter();
        assert!(seat.grow(size));
        seat
    }

    #[test]
    fn a_newcomer_evicts_only_as_many_as_it_needs_from_the_front() {
        let room = Room::new(10);
        let seats = [4, 4, 2, 3].map(|size| seat(&room, size));
        assert_eq!(seats.each_ref().map(|seat| seat.evicted.is_cancelled()), [true, false, false, false]);
        assert!(!seats[0].grow(1));
        drop(seats);
        assert_eq!(room.0.lock().free, 10);
    }

    #[test]
    fn the_oldest_cannot_grow_at_the_cost_of_later_ones() {
        let room = Room::new(10);
        let (old, young) = (seat(&room, 5), seat(&room, 5));
        assert!(!old.grow(1) && young.grow(5));
    }

    #[test]
    fn a_secured_seat_is_kept() {
        let room = Room::new(10);
        let mut secured = seat(&room, 8);
        secured.secure();
        assert!(!room.enter().grow(3) && !secured.evicted.is_cancelled());
        drop(secured);
        assert!(room.enter().grow(10));
    }
}
