//! The decisions of leader election, without I/O.
//!
//! No two machines' clocks are ever compared. A leader acts until the renew deadline, counted from before
//! it sent its last good write. A standby waits the longer lease duration, counted from after it first saw
//! that write. So the leader has stopped before the standby starts.

use std::time::{Duration, Instant};

/// The Lease, as read.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    /// Empty once released.
    pub(super) holder: String,
    pub(super) duration: Duration,
    pub(super) version: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Move {
    /// Write our name, on condition that the Lease is still as read.
    Claim,
    WaitUntil(Instant),
    /// We led, and no longer do.
    Stop,
}

pub(super) struct Candidate {
    identity: String,
    renew_deadline: Duration,
    state: State,
}

enum State {
    Fresh,
    Following { version: String, expires: Instant },
    Leading { until: Instant },
}

impl Candidate {
    pub(super) fn new(identity: String, renew_deadline: Duration) -> Self {
        Self { identity, renew_deadline, state: State::Fresh }
    }

    pub(super) fn leads_until(&self) -> Option<Instant> {
        match self.state {
            State::Leading { until } => Some(until),
            _ => None,
        }
    }

    /// `now` is a moment after `lease` was read.
    pub(super) fn observe(&mut self, lease: Option<&Record>, now: Instant) -> Move {
        let foreign = lease.filter(|lease| lease.holder != self.identity);
        match (&self.state, foreign) {
            (State::Leading { until }, None) if now < *until => Move::Claim,
            (State::Leading { .. }, _) => Move::Stop,
            (_, Some(lease)) if lease.holder.is_empty() => Move::Claim,
            (State::Following { version, expires }, Some(lease)) if *version == lease.version => {
                claim_from(*expires, now)
            }
            (_, Some(lease)) => self.follow(&lease.version, now + lease.duration),
            // Deleting the Lease does not stop its holder, who may have renewed it since we last looked.
            (State::Following { version, expires }, None) if lease.is_none() => match version.as_str() {
                DELETED => claim_from(*expires, now),
                _ => self.follow(DELETED, (*expires).max(now + self.renew_deadline)),
            },
            (_, None) => Move::Claim,
        }
    }

    /// A claim sent at `sent` was stored. Returns the time until which we may act.
    pub(super) fn claimed(&mut self, sent: Instant) -> Instant {
        let until = sent + self.renew_deadline;
        self.state = State::Leading { until };
        until
    }

    fn follow(&mut self, version: &str, expires: Instant) -> Move {
        self.state = State::Following { version: version.to_owned(), expires };
        Move::WaitUntil(expires)
    }
}

/// Stands in for the version of a Lease that is gone.
const DELETED: &str = "";

fn claim_from(expires: Instant, now: Instant) -> Move {
    if now < expires { Move::WaitUntil(expires) } else { Move::Claim }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn candidate(identity: &str) -> Candidate {
        Candidate::new(identity.to_owned(), SECOND * 10)
    }

    fn held_by(holder: &str, version: usize) -> Record {
        Record { holder: holder.to_owned(), duration: SECOND * 15, version: version.to_string() }
    }

    #[test]
    fn a_missing_or_released_lease_is_claimed_at_once() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        assert_eq!(standby.observe(None, start), Move::Claim);
        standby.observe(Some(&held_by("b", 1)), start);
        assert_eq!(standby.observe(Some(&held_by("", 2)), start), Move::Claim);
    }

    #[test]
    fn a_held_lease_is_claimed_only_after_standing_still_for_its_duration() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        let mut see = |version, at| standby.observe(Some(&held_by("b", version)), start + SECOND * at);
        assert_eq!(see(1, 0), Move::WaitUntil(start + SECOND * 15));
        assert_eq!(see(2, 14), Move::WaitUntil(start + SECOND * 29));
        assert_eq!(see(2, 28), Move::WaitUntil(start + SECOND * 29));
        assert_eq!(see(2, 29), Move::Claim);
    }

    #[test]
    fn a_deleted_lease_is_waited_out() {
        let (mut standby, start) = (candidate("a"), Instant::now());
        standby.observe(Some(&held_by("b", 1)), start);
        assert_eq!(standby.observe(None, start + SECOND * 14), Move::WaitUntil(start + SECOND * 24));
        assert_eq!(standby.observe(None, start + SECOND * 24), Move::Claim);
    }

    #[test]
    fn a_leader_stops_at_its_deadline_or_when_another_holds_the_lease() {
        let (mut leader, start) = (candidate("a"), Instant::now());
        leader.claimed(start);
        assert_eq!(leader.observe(Some(&held_by("a", 1)), start + SECOND * 9), Move::Claim);
        assert_eq!(leader.observe(Some(&held_by("a", 1)), start + SECOND * 10), Move::Stop);
        assert_eq!(leader.observe(Some(&held_by("b", 2)), start + SECOND), Move::Stop);
    }

    /// Each step moves one replica's request along by one leg, so any leg can take any time.
    enum Leg {
        Idle,
        Read(Option<Record>),
        Sent(Option<Record>, Instant),
        Stored(Instant),
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn two_replicas_never_lead_at_once(steps in prop::collection::vec((0..3usize, 0..3u32, 0..8u32), 300)) {
            let mut replicas = ["a", "b", "c"].map(|name| (candidate(name), Leg::Idle));
            let (mut lease, mut now) = (None, Instant::now());
            for (version, (index, seconds, luck)) in steps.into_iter().enumerate() {
                now += SECOND * seconds;
                let (replica, leg) = &mut replicas[index];
                *leg = match std::mem::replace(leg, Leg::Idle) {
                    Leg::Idle => Leg::Read(lease.clone()),
                    Leg::Read(read) => match replica.observe(read.as_ref(), now) {
                        Move::Claim => Leg::Sent(read, now),
                        Move::WaitUntil(_) => Leg::Idle,
                        Move::Stop => {
                            *replica = candidate(&format!("restarted-{version}"));
                            Leg::Idle
                        }
                    },
                    Leg::Sent(read, sent) if read == lease => {
                        lease = Some(held_by(&replica.identity, version));
                        let is_reply_lost = luck == 0;
                        if is_reply_lost { Leg::Idle } else { Leg::Stored(sent) }
                    }
                    Leg::Sent(..) => Leg::Idle,
                    Leg::Stored(sent) => {
                        replica.claimed(sent);
                        Leg::Idle
                    }
                };
                let leaders = replicas.iter().filter(|(replica, _)| replica.leads_until() > Some(now));
                prop_assert!(leaders.count() <= 1);
            }
        }
    }
}
