//! Cron schedules in the dialect of OpenKruise and of Kubernetes' CronJobs, with a built-in zone database.

mod calendar;
mod dialect;
#[cfg(test)]
mod tests;
mod wall_clock;
mod zone;

use refit_api::text::printable;
use refit_api::{FieldError, Time};
use refit_runtime::process::parse_duration;

use crate::calendar::Calendar;

const SCHEDULE: &str = "spec.schedule";
const TIME_ZONE: &str = "spec.timeZone";

/// The times at which runs are due. All of them are whole seconds.
pub struct Schedule(Rhythm);

enum Rhythm {
    Calendar(Box<Calendar>),
    EverySeconds(i64),
}

impl Schedule {
    /// Reads an AdvancedCronJob's `spec.schedule` and `spec.timeZone`. A date that never comes is an error.
    pub fn parse(schedule: &str, time_zone: Option<&str>) -> Result<Self, FieldError> {
        let at_schedule = |message: String| FieldError::new(SCHEDULE, message);
        let at_zone = |message: String| FieldError::new(TIME_ZONE, message);
        let prefixed = schedule.strip_prefix("TZ=").or_else(|| schedule.strip_prefix("CRON_TZ="));
        let (zone, text) = match (prefixed.map(|rest| rest.split_once(' ').unwrap_or((rest, ""))), time_zone)
        {
            (Some(_), Some(_)) => {
                return Err(at_schedule(format!("must not name a zone if {TIME_ZONE} is set")));
            }
            (Some(("Local", text)), None) => (zone::of_process(), text),
            (Some((name, text)), None) => (zone::named(name).map_err(at_schedule)?, text),
            (None, Some(name)) => (zone::named(name).map_err(at_zone)?, schedule),
            (None, None) => (zone::of_process(), schedule),
        };
        let rhythm = match text.trim().strip_prefix("@every ") {
            Some(duration) => interval_seconds(duration).map(Rhythm::EverySeconds),
            None => dialect::parse(text.trim())
                .and_then(|pattern| Calendar::new(pattern, zone))
                .map(|calendar| Rhythm::Calendar(Box::new(calendar))),
        };
        rhythm.map(Schedule).map_err(at_schedule)
    }

    /// Returns the first due time after `after`. An interval is counted from `since`, which is the time of the last
    /// run or of the schedule's creation. No time up to `since` is due.
    pub fn next(&self, since: Time, after: Time) -> Option<Time> {
        let (since, after) = (seconds(since), seconds(after.max(since)));
        let next = match &self.0 {
            Rhythm::Calendar(calendar) => calendar.first_from(after + 1)?,
            Rhythm::EverySeconds(interval) => after + interval - (after - since) % interval,
        };
        Some(Time::from_seconds(next))
    }

    /// Returns the latest due time after `since` and up to `now`. The cost does not depend on how many came before it.
    pub fn latest(&self, since: Time, now: Time) -> Option<Time> {
        let (since, now) = (seconds(since), seconds(now.max(since)));
        let latest = match &self.0 {
            Rhythm::Calendar(calendar) => calendar.last_until(now)?,
            Rhythm::EverySeconds(interval) => now - (now - since) % interval,
        };
        (latest > since).then_some(Time::from_seconds(latest))
    }

    /// Returns the seconds between the runs of an `@every` schedule.
    pub fn interval(&self) -> Option<i64> {
        if let Rhythm::EverySeconds(interval) = self.0 { Some(interval) } else { None }
    }
}

fn seconds(time: Time) -> i64 {
    time.millis().div_euclid(1000)
}

/// As in Go's library, a fraction of a second is dropped, and anything shorter than a second is one second.
fn interval_seconds(text: &str) -> Result<i64, String> {
    let duration = parse_duration(text).map_err(|why| format!("{} after @every: {why}", quoted(text)))?;
    Ok(duration.as_secs().max(1).cast_signed())
}

fn quoted(text: &str) -> String {
    format!("{:?}", printable(text, 60))
}
