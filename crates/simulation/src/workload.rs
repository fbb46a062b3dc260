//! The kinds of set, and what their specs allow. The arithmetic shares no code with the planners.

use refit_api::cloneset::CloneSet;
use refit_api::daemonset::DaemonSet;
use refit_api::json::items;
use refit_api::statefulset::StatefulSet;
use refit_api::{Gates, Kind};
use refit_cache::Resource;
use serde_json::Value;

use crate::store::{StoredObject, text};

/// The name of the set, and of each of its companions.
pub(crate) const NAME: &str = "web";

/// The kind of a history's set, which is the workload that owns its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetKind {
    /// A CloneSet.
    CloneSet,
    /// An Advanced StatefulSet.
    StatefulSet,
    /// An Advanced DaemonSet.
    DaemonSet,
}

/// The limits count pods, or of nodes for a DaemonSet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RolloutLimits {
    pub(crate) max_unavailable: i64,
    pub(crate) max_surge: i64,
}

impl SetKind {
    pub(crate) fn resource(self) -> Resource {
        match self {
            Self::CloneSet => Resource::of::<CloneSet>(),
            Self::StatefulSet => Resource::of::<StatefulSet>(),
            Self::DaemonSet => Resource::of::<DaemonSet>(),
        }
    }

    pub(crate) fn admits(self, set: &Value, old: Option<&Value>, gates: &Gates) -> bool {
        let validate = match self {
            Self::CloneSet => CloneSet::validate,
            Self::StatefulSet => StatefulSet::validate,
            Self::DaemonSet => DaemonSet::validate,
        };
        validate(set, old, gates).errors.is_empty()
    }

    /// Returns the path below `spec` of the object that holds `maxUnavailable` and `maxSurge`.
    pub(crate) fn rolling_path(self) -> &'static str {
        if self == Self::CloneSet { "updateStrategy" } else { "updateStrategy/rollingUpdate" }
    }

    pub(crate) fn rolling(self, set: &Value) -> &Value {
        self.rolling_path().split('/').fold(&set["spec"], |value, key| &value[key])
    }

    pub(crate) fn min_ready_seconds(self, set: &Value) -> i64 {
        let of = |part: &Value| part["minReadySeconds"].as_i64().unwrap_or(0);
        of(&set["spec"]).max(of(self.rolling(set)))
    }

    /// Resolves the limits of a rollout. `size` is `replicas`, or the number of eligible nodes.
    ///
    /// For example, a CloneSet of 5 with `maxUnavailable: 30%` may have 2 pods down, because 1.5 is rounded up. With
    /// `maxSurge: 1` it is rounded down to 1 instead. A paused CloneSet has no surge.
    pub(crate) fn limits(self, set: &Value, size: i64) -> RolloutLimits {
        let rolling = self.rolling(set);
        let (unavailable, surge) =
            (&rolling["maxUnavailable"], round_up(&rolling["maxSurge"], size).unwrap_or(0));
        let (max_unavailable, max_surge) = match self {
            Self::CloneSet => {
                let default = Value::from("20%");
                let unavailable = if unavailable.is_null() { &default } else { unavailable };
                match if rolling["paused"] == true { 0 } else { surge } {
                    0 => (round_up(unavailable, size).unwrap_or(0), 0),
                    surge => (round_down(unavailable, size).unwrap_or(0), surge),
                }
            }
            Self::StatefulSet => (round_down(unavailable, size).unwrap_or(1).max(1), 0),
            Self::DaemonSet => (round_up(unavailable, size).unwrap_or(0).max((surge == 0).into()), surge),
        };
        RolloutLimits { max_unavailable, max_surge }
    }
}

pub(crate) fn replicas(set: &Value) -> i64 {
    set["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn hundredths(amount: &Value, total: i64) -> Option<i64> {
    let of_total = || Some(amount.as_str()?.strip_suffix('%')?.parse::<i64>().ok()? * total);
    amount.as_i64().map(|count| count * 100).or_else(of_total)
}

pub(crate) fn round_up(amount: &Value, total: i64) -> Option<i64> {
    hundredths(amount, total).map(|exact| (exact + 99) / 100)
}

pub(crate) fn round_down(amount: &Value, total: i64) -> Option<i64> {
    hundredths(amount, total).map(|exact| exact / 100)
}

/// Returns the ordinals that a StatefulSet should have.
pub(crate) fn ordinals(set: &Value) -> Vec<i64> {
    let (start, reserved) =
        (set["spec"]["ordinals"]["start"].as_i64(), items(&set["spec"]["reserveOrdinals"]));
    let is_free = |ordinal: &i64| !reserved.iter().any(|found| found == ordinal);
    (start.unwrap_or(0)..).filter(is_free).take(replicas(set) as usize).collect()
}

/// Whether a DaemonSet should put a pod on this node. No template here has a toleration.
pub(crate) fn is_eligible(set: &Value, node: &StoredObject) -> bool {
    let pool = &set["spec"]["template"]["spec"]["nodeSelector"]["pool"];
    items(&node["spec"]["taints"]).is_empty() && (pool.is_null() || node.label("pool") == Some(text(pool)))
}
