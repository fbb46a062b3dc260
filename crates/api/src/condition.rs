//! Status conditions, and the two by which deploy tools judge an object.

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
    /// The type of the condition that is true once the object has reached its declared state.
    pub const READY: &str = "Ready";
    /// The type of the condition that tells Helm and Flux that the object has failed. It is absent unless it is true.
    pub const STALLED: &str = "Stalled";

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

/// What a deploy tool is to make of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    Underway,
    /// Waiting is of no use: the spec is invalid, a deadline has passed, or a job has failed.
    Stalled,
}

impl Health {
    /// Returns the condition `Ready`, followed by `Stalled` if that applies.
    pub fn conditions(
        self,
        reason: &str,
        message: impl Into<String>,
        previous: &[Condition],
        now: Time,
    ) -> Vec<Condition> {
        let message = message.into();
        let condition = |kind, is_true| Condition::new(kind, is_true, reason, &message, previous, now);
        let mut conditions = vec![condition(Condition::READY, self == Self::Ready)];
        conditions.extend((self == Self::Stalled).then(|| condition(Condition::STALLED, true)));
        conditions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalled_is_present_only_while_it_is_true() {
        let outline = |health: Health| -> Vec<_> {
            let conditions = health.conditions("Why", "", &[], Time::default());
            conditions.iter().map(|it| format!("{}={}", it.kind, it.status)).collect()
        };
        assert_eq!(outline(Health::Ready), ["Ready=True"]);
        assert_eq!(outline(Health::Underway), ["Ready=False"]);
        assert_eq!(outline(Health::Stalled), ["Ready=False", "Stalled=True"]);
    }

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
