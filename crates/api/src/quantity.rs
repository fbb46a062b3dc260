//! Kubernetes resource quantities, compared exactly.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

/// A quantity such as `500m` or `1.5Gi`, in billionths, which is as fine as Kubernetes goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// The text is not a valid quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a quantity such as \"500m\" or \"2Gi\"")]
pub struct QuantityError;

const UNIT: i128 = 1_000_000_000;
const MILLI: i128 = 1_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    /// Reads a JSON string or number.
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => text.trim().parse().ok(),
            Value::Number(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }

    /// Makes a quantity from billionths of its unit.
    pub const fn from_billionths(billionths: i128) -> Self {
        Self(billionths)
    }

    /// Returns the quantity in billionths of its unit.
    pub const fn billionths(self) -> i128 {
        self.0
    }

    /// Returns whether the quantity is 0.
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// Adds two quantities without overflow.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Subtracts a quantity without overflow.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The API server keeps requests and limits to a thousandth.
    pub(crate) fn rounded_up_to_milli(self) -> Self {
        Self(self.0.saturating_add((MILLI - self.0.rem_euclid(MILLI)) % MILLI))
    }

    /// Prints a quantity as Go does after reading it: in the largest unit of the family, decimal or binary, that it
    /// was given in.
    pub(crate) fn reprint(value: &Value) -> Option<String> {
        let quantity = Self::from_json(value)?;
        let given = value.as_str().unwrap_or_default();
        Some(match quantity.binary() {
            Some(binary) if given.ends_with('i') => binary,
            _ if given.trim_end_matches('E').contains(['e', 'E']) && !given.ends_with('i') => {
                given.to_owned()
            }
            _ => quantity.decimal(),
        })
    }

    fn decimal(self) -> String {
        in_largest_unit(self.0, 1000, &DECIMAL_SUFFIXES)
    }

    fn binary(self) -> Option<String> {
        (self.0 % UNIT == 0).then(|| in_largest_unit(self.0 / UNIT, 1024, &BINARY_SUFFIXES))
    }
}

fn in_largest_unit(mut number: i128, step: i128, suffixes: &[&str]) -> String {
    if number == 0 {
        return "0".into();
    }
    let mut unit = 0;
    while number % step == 0 && unit + 1 < suffixes.len() {
        number /= step;
        unit += 1;
    }
    format!("{number}{}", suffixes[unit])
}

/// Returns the factor and the power of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u128, i64)> {
    if let Some(unit) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * unit), 0));
    }
    if let Some(unit) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1, 3 * unit as i64 - 9));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
}

fn billionths(unsigned: &str) -> Option<i128> {
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (factor, exponent) = scale(suffix)?;
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor)?;
    let exponent = exponent + 9 - fraction.len() as i64;
    let power = u32::try_from(exponent.unsigned_abs()).ok().and_then(|n| 10u128.checked_pow(n));
    let billionths = if exponent < 0 {
        digits.div_ceil(power.unwrap_or(u128::MAX))
    } else {
        digits.checked_mul(power?)?
    };
    billionths.try_into().ok()
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let size = billionths(text.strip_prefix(['+', '-']).unwrap_or(text)).ok_or(QuantityError)?;
        Ok(Self(if text.starts_with('-') { -size } else { size }))
    }
}

/// Prints the decimal or the binary form, whichever is shorter.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = self.decimal();
        let binary = self.binary().filter(|binary| binary.len() < decimal.len());
        f.write_str(&binary.unwrap_or(decimal))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_equal_by_value_and_print_in_one_way() {
        for (given, printed) in [
            (json!("1024Mi"), "1Gi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("1e9"), "1G"),
            (json!("10G"), "10G"),
            (json!("2Ei"), "2Ei"),
            (json!(0.5), "500m"),
            (json!(2), "2"),
            (json!("-.1"), "-100m"),
            (json!("0.1n"), "1n"),
            (json!("0Gi"), "0"),
        ] {
            assert_eq!(Quantity::from_json(&given).unwrap().to_string(), printed);
        }
        assert!("1Gi".parse::<Quantity>().unwrap() > "1G".parse().unwrap());
    }

    #[test]
    fn malformed_and_overflowing_quantities_are_refused() {
        for text in ["", ".", "Gi", "1GB", "1.2.3", "--1", "1e", "1e999", "1 Gi"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_printed_reads_back(text in "-?[0-9]{0,22}(\\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,3})?") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
            }
        }
    }
}
