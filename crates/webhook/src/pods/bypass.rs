//! Why the pods of a policy, such as a budget, do not reach its webhook.

use std::fmt;

use refit_api::Gate;

use super::exemption::EXEMPTING_LABEL;

/// While there is a bypass, the object is not in force: its pods come and go as if it did not exist.
#[derive(Clone, Debug, PartialEq)]
pub enum Bypass {
    GateOff(Gate),
    ExemptNamespace,
    /// The webhook configuration of this name has been deleted.
    ConfigurationMissing(&'static str),
    /// The entry of this name is absent from its configuration, or leaves out the object's pods.
    EntryMissing(String),
}

impl Bypass {
    /// The condition that a policy reports a bypass in. Only budgets have `Protecting`.
    pub const CONDITION: &str = "InForce";

    /// Returns the reason for conditions and for the metric.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::GateOff(_) => "FeatureGateOff",
            Self::ExemptNamespace => "ExemptNamespace",
            Self::ConfigurationMissing(_) => "WebhookConfigurationMissing",
            Self::EntryMissing(_) => "WebhookEntryMissing",
        }
    }

    /// Returns whether [`Self::CONDITION`] is true, with its reason and message.
    pub fn condition(bypass: Option<&Self>) -> (bool, &'static str, String) {
        match bypass {
            Some(bypass) => (false, bypass.reason(), bypass.to_string()),
            None => (true, "WebhookRegistered", "its pods go through Refit's webhooks".into()),
        }
    }
}

impl fmt::Display for Bypass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its pods do not go through Refit's webhooks: ")?;
        let (key, value) = EXEMPTING_LABEL;
        match self {
            Self::GateOff(gate) => write!(f, "the feature gate {gate} is off"),
            Self::ExemptNamespace => {
                write!(
                    f,
                    "kube-system, the manager's namespace, its --exempt-namespaces and those labelled {key}={value} are exempt"
                )
            }
            Self::ConfigurationMissing(name) => write!(
                f,
                "{name} has been deleted; unless a manager restores it within a minute, \
                 install the chart or deploy/ again"
            ),
            Self::EntryMissing(name) => {
                write!(f, "the entry {name} does not cover them; if that lasts, see the manager's log")
            }
        }
    }
}
