//! Holds `croner` to the dialect of Go's `robfig/cron`, which OpenKruise and Kubernetes use.
//!
//! `croner` accepts more (`L`, `W`, `#`, weekday 7, seconds), and reads `?` and the two fields for days differently.
//! So each term is checked here, and handed on as an explicit range.

use croner::Cron;
use croner::parser::CronParser;

use crate::quoted;

const WORDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

struct CronField {
    name: &'static str,
    min: u32,
    max: u32,
    /// The names of the values, from `min` on.
    words: &'static [&'static str],
}

const FIELDS: [CronField; 5] = [
    CronField { name: "minute", min: 0, max: 59, words: &[] },
    CronField { name: "hour", min: 0, max: 23, words: &[] },
    CronField { name: "day", min: 1, max: 31, words: &[] },
    CronField {
        name: "month",
        min: 1,
        max: 12,
        words: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    CronField { name: "weekday", min: 0, max: 6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

/// One field as `croner` is given it.
struct ExplicitField {
    ranges: String,
    /// The field has a `*` or a `?` with no step above 1.
    is_unrestricted: bool,
}

pub(crate) fn parse(text: &str) -> Result<Cron, String> {
    let text = WORDS.iter().find(|(word, _)| *word == text).map_or(text, |(_, fields)| fields);
    if text.starts_with('@') {
        let words = WORDS.map(|(word, _)| word).join(", ");
        return Err(format!("{} is not one of {words}, or @every with a duration", quoted(text)));
    }
    let given: Vec<_> = text.split_whitespace().collect();
    if given.len() != FIELDS.len() {
        return Err(format!("must have 5 fields (minute, hour, day, month, weekday), not {}", given.len()));
    }
    let fields = FIELDS.iter().zip(given).map(|(field, text)| field.read(text));
    let fields = fields.collect::<Result<Vec<_>, _>>()?;
    let needs_both_days = fields[2].is_unrestricted || fields[4].is_unrestricted;
    let pattern = fields.iter().map(|field| field.ranges.as_str()).collect::<Vec<_>>().join(" ");
    CronParser::builder()
        .dom_and_dow(needs_both_days)
        .build()
        .parse(&pattern)
        .map_err(|error| error.to_string())
}

impl CronField {
    fn read(&self, text: &str) -> Result<ExplicitField, String> {
        let (mut ranges, mut is_unrestricted) = (Vec::new(), false);
        // Go's library skips the empty terms of `1,,2`, so stored schedules may have them.
        for term in text.split(',').filter(|term| !term.is_empty()) {
            let (range, step) =
                term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
            let step = step.map(|step| self.step(step)).transpose()?;
            let is_wildcard = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                _ if is_wildcard => (self.min, self.max),
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if step.is_some() => (self.value(range)?, self.max),
                None => (self.value(range)?, self.value(range)?),
            };
            if first > last {
                return Err(format!("the {} range {} ends before it begins", self.name, quoted(range)));
            }
            is_unrestricted |= is_wildcard && step.is_none_or(|step| step == 1);
            ranges.push(format!("{first}-{last}/{}", step.unwrap_or(1)));
        }
        if ranges.is_empty() {
            return Err(format!("the {} has no value", self.name));
        }
        Ok(ExplicitField { ranges: ranges.join(","), is_unrestricted })
    }

    fn value(&self, text: &str) -> Result<u32, String> {
        let Self { name, min, max, words } = self;
        let named = (*min..).zip(*words).find(|(_, word)| word.eq_ignore_ascii_case(text));
        let value = named.map(|(value, _)| value).or_else(|| text.parse().ok());
        value.filter(|value| (min..=max).contains(&value)).ok_or_else(|| {
            let or_words =
                words.first().zip(words.last()).map(|(first, last)| format!(" or {first} to {last}"));
            format!("the {name} {} is not from {min} to {max}{}", quoted(text), or_words.unwrap_or_default())
        })
    }

    fn step(&self, text: &str) -> Result<u32, String> {
        let step = text.parse::<u32>().ok().filter(|step| *step > 0);
        let step =
            step.ok_or_else(|| format!("the {} step {} is not a number above 0", self.name, quoted(text)))?;
        // Every step beyond the field's length gives only the first value.
        Ok(step.min(self.max + 1))
    }
}
