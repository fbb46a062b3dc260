//! Finds the instants at which a zone's clocks show a time that a cron pattern matches.
//!
//! Each stretch between two changes of the zone's offset is searched by itself. A local time that a change skips is
//! thus never found, and one that it repeats is found twice. `croner`'s own rules would move the first and drop the
//! second.

use croner::Cron;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::tz::{Offset, TimeZone};

use crate::wall_clock::WallClock;

/// This many changes of offset cover far more than the eight years that may lie between two leap days.
const MOST_STRETCHES: usize = 100;

/// Times are in seconds since the Unix epoch.
pub(crate) struct Calendar {
    pattern: Cron,
    zone: TimeZone,
}

impl Calendar {
    pub(crate) fn new(pattern: Cron, zone: TimeZone) -> Result<Self, String> {
        match pattern.find_next_occurrence(&WallClock::at(Timestamp::UNIX_EPOCH, Offset::UTC), true) {
            Ok(_) => Ok(Calendar { pattern, zone }),
            Err(_) => Err("would never run, since none of its months has such a day".into()),
        }
    }

    /// Returns the first match at or after `second`.
    pub(crate) fn first_from(&self, second: i64) -> Option<i64> {
        let mut from = Timestamp::from_second(second).ok()?;
        for _ in 0..MOST_STRETCHES {
            let offset = self.zone.to_offset(from);
            let found = self.pattern.find_next_occurrence(&WallClock::at(from, offset), true).ok()?;
            let found = found.instant(offset)?;
            match self.zone.following(from).next() {
                Some(change) if change.timestamp() <= found => from = change.timestamp(),
                _ => return Some(found.as_second()),
            }
        }
        None
    }

    /// Returns the last match at or before `second`.
    pub(crate) fn last_until(&self, mut second: i64) -> Option<i64> {
        for _ in 0..MOST_STRETCHES {
            let until = Timestamp::from_second(second).ok()?;
            let offset = self.zone.to_offset(until);
            let found = self.pattern.find_previous_occurrence(&WallClock::at(until, offset), true).ok()?;
            let found = found.instant(offset)?;
            match self.zone.preceding(Timestamp::from_second(second + 1).ok()?).next() {
                Some(change) if change.timestamp() > found => second = change.timestamp().as_second() - 1,
                _ => return Some(found.as_second()),
            }
        }
        None
    }
}
