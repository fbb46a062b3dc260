//! The label that protects an object from deletion.

pub const LABEL: &str = "policy.kruise.io/delete-protection";

/// A value of [`LABEL`] that protects something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Always,
    /// Only while the deletion would take other objects along.
    Cascading,
}

impl Policy {
    /// Values are case-sensitive.
    pub fn parse(value: &str) -> Option<Self> {
        [Self::Always, Self::Cascading].into_iter().find(|policy| policy.as_str() == value)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::Cascading => "Cascading",
        }
    }
}
