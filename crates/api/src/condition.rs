//! Status conditions of workloads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// One aspect of the object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["type", "status"]))]
pub struct Condition {
    /// Which aspect this is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, in one word for programs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// When the condition was last renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
}

impl Condition {
    /// Makes a condition that is `True`, `False` or, for `None`, `Unknown`.
    ///
    /// If `previous` has a condition of the same type and status, its transition time is kept. Otherwise the
    /// transition time is `now`, cut to the whole second that the API server stores.
    pub fn new(
        kind: &str,
        is_true: impl Into<Option<bool>>,
        reason: &str,
        message: impl Into<String>,
        previous: &[Condition],
        now: Time,
    ) -> Self {
        let status = is_true.into().map_or("Unknown", |is_true| if is_true { "True" } else { "False" });
        let unchanged = previous.iter().find(|before| before.kind == kind && before.status == status);
        let since = unchanged.and_then(|before| before.last_transition_time).unwrap_or(now.whole_second());
        Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(since),
            last_update_time: None,
        }
    }

    /// Makes the condition `Waiting`, which says in words what `status.waiting` holds.
    pub fn waiting(waits: &[crate::Wait], previous: &[Condition], now: Time) -> Self {
        /// A message gives at most this many reasons, so that it stays readable.
        const REASONS_SHOWN: usize = 4;
        let reasons: Vec<_> = waits.iter().take(REASONS_SHOWN).map(ToString::to_string).collect();
        let reason = waits.first().map_or("NotWaiting", |wait| wait.reason.as_str());
        Self::new("Waiting", !waits.is_empty(), reason, reasons.join("; "), previous, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_when_the_status_changes() {
        let (earlier, now) = (Time::default(), Time::default().plus_seconds(60));
        let previous = [Condition::new("Ready", true, "Up", "", &[], earlier)];
        let next = |is_true: Option<bool>| {
            let condition = Condition::new("Ready", is_true, "Other", "", &previous, now);
            (condition.status, condition.last_transition_time)
        };
        assert_eq!(next(Some(true)), ("True".into(), Some(earlier)));
        assert_eq!(next(Some(false)), ("False".into(), Some(now)));
        assert_eq!(next(None), ("Unknown".into(), Some(now)));
    }
}
