//! Numbers of pods, given outright or as a percentage.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A field that takes an integer or a string, as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be an integer or a string")]
pub enum IntOrString {
    Int(i64),
    String(String),
}

impl JsonSchema for IntOrString {
    fn schema_name() -> Cow<'static, str> {
        "IntOrString".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

/// A count, or a percentage of some total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Amount {
    Count(u32),
    Percent(Percent),
}

/// A percentage, exact to nine decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Percent(u64);

const DECIMALS: usize = 9;
const ONE_PERCENT: u64 = 1_000_000_000;
const WHOLE: u64 = 100 * ONE_PERCENT;

/// Says why a text or a number is not a valid amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("must not be negative")]
    Negative,
    #[error("must be at most {}", i32::MAX)]
    TooLarge,
    #[error("must be an integer, or a percentage such as \"20%\"")]
    Malformed,
}

impl Amount {
    /// Makes a whole percentage.
    pub const fn percent(percent: u32) -> Self {
        Self::Percent(Percent(percent as u64 * ONE_PERCENT))
    }

    /// Returns this amount of `total`, rounded up: 25% of 10 is 3. The result may exceed `total`.
    pub fn round_up(self, total: u32) -> u32 {
        self.of(total, u128::div_ceil)
    }

    /// Returns this amount of `total`, rounded down: 25% of 10 is 2. The result may exceed `total`.
    pub fn round_down(self, total: u32) -> u32 {
        self.of(total, u128::div_euclid)
    }

    fn of(self, total: u32, divide: fn(u128, u128) -> u128) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(Percent(share)) => {
                let count = divide(u128::from(share) * u128::from(total), WHOLE.into());
                // The result is capped as a count is, so that two amounts can be added without overflow.
                count.min(i32::MAX as u128) as u32
            }
        }
    }

    /// Returns whether the amount is 0 or 0%.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(Percent(0)))
    }

    /// Returns whether the amount was given as a percentage.
    pub fn is_percent(self) -> bool {
        matches!(self, Self::Percent(_))
    }

    /// Returns whether the amount is exactly 100%.
    pub fn is_hundred_percent(self) -> bool {
        self == Self::percent(100)
    }

    /// Returns whether the amount is a percentage above 100%.
    pub fn exceeds_hundred_percent(self) -> bool {
        matches!(self, Self::Percent(Percent(share)) if share > WHOLE)
    }

    fn count(count: i64) -> Result<Self, AmountError> {
        match i32::try_from(count) {
            _ if count < 0 => Err(AmountError::Negative),
            Ok(count) => Ok(Self::Count(count.unsigned_abs())),
            Err(_) => Err(AmountError::TooLarge),
        }
    }

    fn percentage(text: &str) -> Result<Self, AmountError> {
        let number = text.strip_suffix('%').ok_or(AmountError::Malformed)?;
        let unsigned = number.strip_prefix('-').unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        if ![whole, fraction].iter().all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()))
        {
            return Err(AmountError::Malformed);
        }
        if number.starts_with('-') {
            return Err(AmountError::Negative);
        }
        let whole = whole.parse::<i32>().map_err(|_| AmountError::TooLarge)?;
        let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(DECIMALS);
        let share =
            digits.fold(u64::from(whole.unsigned_abs()), |sum, digit| sum * 10 + u64::from(digit - b'0'));
        Ok(Self::Percent(Percent(share)))
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self::Count(0)
    }
}

/// In a field, a string must be a percentage.
impl TryFrom<&IntOrString> for Amount {
    type Error = AmountError;

    fn try_from(wire: &IntOrString) -> Result<Self, AmountError> {
        match wire {
            IntOrString::Int(count) => Self::count(*count),
            IntOrString::String(text) => Self::percentage(text),
        }
    }
}

/// In an annotation, a count is text too.
impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        text.parse().map_or_else(|_| Self::percentage(text), Self::count)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(Percent(share)) => {
                let number = format!("{}.{:0DECIMALS$}", share / ONE_PERCENT, share % ONE_PERCENT);
                write!(f, "{}%", number.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_exactly() {
        for (text, total, down, up) in [
            ("20%", 7, 1, 2),
            ("12.5%", 16, 2, 2),
            ("7%", 100, 7, 7),
            ("0.1%", 1, 0, 1),
            ("150%", 2, 3, 3),
            ("3", 1, 3, 3),
        ] {
            let amount: Amount = text.parse().unwrap();
            assert_eq!((amount.round_down(total), amount.round_up(total)), (down, up), "{text}");
            assert_eq!(amount.to_string(), text);
        }
    }

    #[test]
    fn a_string_in_a_field_must_be_a_percentage() {
        let read = |text: &str| Amount::try_from(&IntOrString::String(text.into()));
        for text in ["3", "", "%", "1.%", "1e2%", " 5%", "five%"] {
            assert_eq!(read(text), Err(AmountError::Malformed), "{text}");
        }
        assert_eq!(read("-5%"), Err(AmountError::Negative));
        assert_eq!(read("99999999999%"), Err(AmountError::TooLarge));
        assert!(read("100.0%").unwrap().is_hundred_percent());
    }

    #[test]
    fn huge_percentages_saturate() {
        assert_eq!(Amount::percent(u32::MAX).round_up(u32::MAX), i32::MAX as u32);
    }
}
