//! Matches tolerations against taints.

use refit_cache::Taint;
use serde::Deserialize;

use crate::or_default;

/// The effect of a taint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    /// The effect as Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

/// A toleration, without its time limit. An empty key or effect stands for all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "or_default")]
    key: String,
    #[serde(deserialize_with = "or_default")]
    operator: String,
    #[serde(deserialize_with = "or_default")]
    value: String,
    #[serde(deserialize_with = "or_default")]
    effect: String,
}

impl Toleration {
    /// Makes a toleration that covers every taint of this key and effect, whatever its value.
    pub fn exists(key: &str, effect: Effect) -> Self {
        Toleration {
            key: key.into(),
            operator: "Exists".into(),
            value: String::new(),
            effect: effect.as_str().into(),
        }
    }

    /// Whether this toleration tolerates the taint.
    pub fn covers(&self, taint: &Taint) -> bool {
        let compared = || Some(taint.value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect.is_empty() || self.effect == *taint.effect)
            && (self.key.is_empty() || self.key == *taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == *taint.value,
                "Gt" => compared().is_some_and(|order| order.is_gt()),
                "Lt" => compared().is_some_and(|order| order.is_lt()),
                _ => false,
            }
    }
}
