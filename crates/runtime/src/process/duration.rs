use std::time::Duration;

/// This is Go's limit, which also keeps the sum of a duration and an `Instant` from overflowing.
const MAX_NANOSECONDS: f64 = i64::MAX as f64;

/// Parses a duration as Go programs spell it: `0`, `250ms`, `1.5h`, `2m30s`.
///
/// `kube::core::Duration` is not used, since it also accepts the empty string and typing errors such as `1s0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = || "expected a duration such as 500ms, 15s or 1h30m".to_owned();
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(invalid)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return Err(invalid()),
        };
        nanoseconds += number.parse::<f64>().map_err(|_| invalid())? * scale;
        if nanoseconds > MAX_NANOSECONDS {
            return Err("the duration is too long".to_owned());
        }
        if tail.is_empty() {
            return Ok(Duration::from_nanos(nanoseconds.round() as u64));
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_and_fractions_add_up() {
        for (text, milliseconds) in [("0", 0), ("0s", 0), ("5ms", 5), ("1.5s", 1500), ("1h2m3s", 3_723_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "5", "s", "-1s", "1d", "1.2.3s", "1s5", " 1s", "99999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
