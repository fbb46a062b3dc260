//! Points in time, as planners compare them and as the API prints them.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time in milliseconds since the Unix epoch. On the wire, a time is RFC 3339 in whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// RFC 3339 has no years before 0000, which begins at this second.
const EARLIEST_SECOND: i64 = -62_167_219_200;

impl Time {
    /// Makes a time from milliseconds since the Unix epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Makes a time from seconds since the Unix epoch.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// Returns the milliseconds since the Unix epoch.
    pub const fn millis(self) -> i64 {
        self.0
    }

    /// Returns the time that is this many milliseconds later.
    #[must_use]
    pub const fn plus_millis(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    /// Returns the time that is this many seconds later.
    #[must_use]
    pub const fn plus_seconds(self, seconds: i64) -> Self {
        self.plus_millis(seconds.saturating_mul(1000))
    }

    /// The start of this second: what is left of the time after a trip through the API.
    #[must_use]
    pub const fn whole_second(self) -> Self {
        Self::from_seconds(self.0.div_euclid(1000))
    }

    /// Reads RFC 3339, with any offset and fraction.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<Timestamp>().ok().map(|time| Self(time.as_millisecond()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let second = self.0.div_euclid(1000).clamp(EARLIEST_SECOND, Timestamp::MAX.as_second());
        Timestamp::from_second(second).unwrap_or_default().fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Time;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an RFC 3339 time")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
                Time::parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_str(Text)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_print_in_whole_seconds_and_utc() {
        let time = Time::parse("2026-01-05T11:00:00.750+01:00").unwrap();
        assert_eq!(serde_json::to_string(&time).unwrap(), r#""2026-01-05T10:00:00Z""#);
        assert_eq!(serde_json::from_str::<Time>(r#""2026-01-05T10:00:00Z""#).unwrap(), time.whole_second());
        assert_eq!(time.millis() - time.whole_second().millis(), 750);
    }

    #[test]
    fn extreme_times_saturate_and_still_print() {
        for seconds in [i64::MAX, i64::MIN] {
            let time = Time::from_seconds(1).plus_seconds(seconds).whole_second();
            assert!(Time::parse(&time.to_string()).is_some());
        }
        assert_eq!(Time::parse("yesterday"), None);
    }
}
