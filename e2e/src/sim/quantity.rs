//! Quantities in the canonical form that the API server returns.

/// Returns the amount in thousandths, or zero if the text cannot be parsed.
pub(super) fn millis(quantity: &str) -> i128 {
    let (digits, suffix) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let position = |units: &[&str]| units.iter().position(|unit| *unit == suffix).map(|power| power as u32);
    let scale = position(&["m", "", "k", "M", "G", "T", "P", "E"])
        .map(|power| 1000_i128.pow(power))
        .or_else(|| position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1000 << (10 * power)))
        .or_else(|| 10_i128.checked_pow(suffix.get(1..)?.parse::<u32>().ok()?.checked_add(3)?));
    digits.parse::<i128>().unwrap_or_default().saturating_mul(scale.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn units_compare_exactly() {
        assert_eq!(millis("1Gi"), millis("1024Mi"));
        assert_eq!(millis("1e9"), millis("1G"));
        assert_eq!(millis("2"), millis("2000m"));
        assert!(millis("1Gi") > millis("1G"));
        assert_eq!(millis(""), 0);
    }
}
