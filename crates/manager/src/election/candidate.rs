//! The decisions of leader election, without I/O.
//!
//! No two machines' clocks are ever compared. A leader acts until the renew deadline, counted from before it sent its
//! last good write. A standby waits the longer lease duration, counted from after it first saw that write. So the
//! leader has stopped before the standby starts. With the defaults, a write that is sent at second 0 and seen at second
//! 1 lets the leader act until second 10, and the standby waits until second 16.

use std::time::{Duration, Instant};

/// The Lease, as read.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct LeaseRecord {
    /// The holder is empty once the Lease has been released.
    pub(super) holder: String,
    pub(super) duration: Duration,
    pub(super) resource_version: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Move {
    /// This replica writes its name, on condition that the Lease is still as it was read.
    Acquire,
    WaitUntil(Instant),
    /// This replica has led, and no longer does.
    Stop,
}

pub(super) struct LeaseCandidate {
    identity: String,
    renew_deadline: Duration,
    state: CandidateState,
}

enum CandidateState {
    Fresh,
    Following { resource_version: String, expires: Instant },
    Leading { until: Instant },
}

impl LeaseCandidate {
    pub(super) fn new(identity: String, renew_deadline: Duration) -> Self {
        Self { identity, renew_deadline, state: CandidateState::Fresh }
    }

    pub(super) fn leads_until(&self) -> Option<Instant> {
        match self.state {
            CandidateState::Leading { until } => Some(until),
            _ => None,
        }
    }

    /// Decides the next move. `now` is a moment after `lease` was read.
    pub(super) fn observe(&mut self, lease: Option<&LeaseRecord>, now: Instant) -> Move {
        let foreign = lease.filter(|lease| lease.holder != self.identity);
        match (&self.state, foreign) {
            (CandidateState::Leading { until }, None) if now < *until => Move::Acquire,
            (CandidateState::Leading { .. }, _) => Move::Stop,
            (_, Some(lease)) if lease.holder.is_empty() => Move::Acquire,
            (CandidateState::Following { resource_version, expires }, Some(lease))
                if *resource_version == lease.resource_version =>
            {
                acquire_from(*expires, now)
            }
            (_, Some(lease)) => self.follow(&lease.resource_version, now + lease.duration),
            // Deleting the Lease does not stop its holder, who may have renewed the Lease since the last read.
            (CandidateState::Following { resource_version, expires }, None) if lease.is_none() => {
                match resource_version.as_str() {
                    DELETED => acquire_from(*expires, now),
                    _ => self.follow(DELETED, (*expires).max(now + self.renew_deadline)),
                }
            }
            (_, None) => Move::Acquire,
        }
    }

    /// Notes that a write that was sent at `sent` was stored. Returns the time until which this replica may act.
    pub(super) fn acquired(&mut self, sent: Instant) -> Instant {
        let until = sent + self.renew_deadline;
        self.state = CandidateState::Leading { until };
        until
    }

    fn follow(&mut self, resource_version: &str, expires: Instant) -> Move {
        self.state = CandidateState::Following { resource_version: resource_version.to_owned(), expires };
        Move::WaitUntil(expires)
    }
}

/// This stands in for the resourceVersion of a Lease that is gone.
const DELETED: &str = "";

fn acquire_from(expires: Instant, now: Instant) -> Move {
    if now < expires { Move::WaitUntil(expires) } else { Move::Acquire }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn candidate(identity: &str) -> LeaseCandidate {
        LeaseCandidate::new(identity.to_owned(), SECOND * 10)
    }

    fn held_by(holder: &str, resource_version: usize) -> LeaseRecord {
        LeaseRecord {
            holder: holder.to_owned(),
            duration: SECOND * 15,
            resource_version: resource_version.to_string(),
        }
    }

    #[test]
    fn a_missing_or_released_lease_is_claimed_at_once() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        assert_eq!(standby.observe(None, start), Move::Acquire);
        standby.observe(Some(&held_by("b", 1)), start);
        assert_eq!(standby.observe(Some(&held_by("", 2)), start), Move::Acquire);
    }

    #[test]
    fn a_held_lease_is_claimed_only_after_standing_still_for_its_duration() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        let mut see = |resource_version, at| {
            standby.observe(Some(&held_by("b", resource_version)), start + SECOND * at)
        };
        assert_eq!(see(1, 0), Move::WaitUntil(start + SECOND * 15));
        assert_eq!(see(2, 14), Move::WaitUntil(start + SECOND * 29));
        assert_eq!(see(2, 28), Move::WaitUntil(start + SECOND * 29));
        assert_eq!(see(2, 29), Move::Acquire);
    }

    #[test]
    fn a_deleted_lease_is_waited_out() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        standby.observe(Some(&held_by("b", 1)), start);
        assert_eq!(standby.observe(None, start + SECOND * 14), Move::WaitUntil(start + SECOND * 24));
        assert_eq!(standby.observe(None, start + SECOND * 24), Move::Acquire);
    }

    #[test]
    fn a_leader_stops_at_its_deadline_or_when_another_holds_the_lease() {
        let (mut leader, start) = (candidate("a"), Instant::now());
        leader.acquired(start);
        assert_eq!(leader.observe(Some(&held_by("a", 1)), start + SECOND * 9), Move::Acquire);
        assert_eq!(leader.observe(Some(&held_by("a", 1)), start + SECOND * 10), Move::Stop);
        assert_eq!(leader.observe(Some(&held_by("b", 2)), start + SECOND), Move::Stop);
    }

    /// Each step moves one replica's request along by one leg, so any leg can take any time.
    enum Leg {
        Idle,
        Read(Option<LeaseRecord>),
        Sent(Option<LeaseRecord>, Instant),
        Stored(Instant),
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn two_replicas_never_lead_at_once(steps in prop::collection::vec((0..3usize, 0..3u32, 0..8u32), 300)) {
            let mut replicas = ["a", "b", "c"].map(|name| (candidate(name), Leg::Idle));
            let (mut lease, mut now) = (None, Instant::now());
            for (resource_version, (index, seconds, luck)) in steps.into_iter().enumerate() {
                now += SECOND * seconds;
                let (replica, leg) = &mut replicas[index];
                *leg = match std::mem::replace(leg, Leg::Idle) {
                    Leg::Idle => Leg::Read(lease.clone()),
                    Leg::Read(read) => match replica.observe(read.as_ref(), now) {
                        Move::Acquire => Leg::Sent(read, now),
                        Move::WaitUntil(_) => Leg::Idle,
                        Move::Stop => {
                            *replica = candidate(&format!("restarted-{resource_version}"));
                            Leg::Idle
                        }
                    },
                    Leg::Sent(read, sent) if read == lease => {
                        lease = Some(held_by(&replica.identity, resource_version));
                        let is_reply_lost = luck == 0;
                        if is_reply_lost { Leg::Idle } else { Leg::Stored(sent) }
                    }
                    Leg::Sent(..) => Leg::Idle,
                    Leg::Stored(sent) => {
                        replica.acquired(sent);
                        Leg::Idle
                    }
                };
                let leaders = replicas.iter().filter(|(replica, _)| replica.leads_until() > Some(now));
                prop_assert!(leaders.count() <= 1);
            }
        }
    }
}
