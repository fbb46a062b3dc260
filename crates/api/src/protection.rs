//! The label that protects an object from deletion.

/// This label asks for protection from deletion. Its value is a [`Policy`].
pub const LABEL: &str = "policy.kruise.io/delete-protection";

/// A value of [`LABEL`] that protects something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Always,
    /// The object is protected only while its deletion would delete other objects too.
    Cascading,
}

impl Policy {
    /// Values are case-sensitive.
    pub fn parse(value: &str) -> Option<Self> {
        [Self::Always, Self::Cascading].into_iter().find(|policy| policy.as_str() == value)
    }

    /// Returns the label's value for this policy.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::Cascading => "Cascading",
        }
    }
}
