//! The reasons that the conditions of a VolumeResize give.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    InvalidSpec,
    Terminating,
    Conflict,
    StatefulSetNotFound,
    CloneSetNotFound,
    ClaimTemplateNotFound,
    ShrinkNotSupported,
    ExpansionNotAllowed,
    QuotaExceeded,
    ResizeRefused,
    Paused,
    Growing,
    Infeasible,
    DetachRequired,
    RestartRequired,
    Grown,
    InSync,
    TemplateKept,
    TemplateReverted,
    OwnerDisagrees,
    WaitingToRecreate,
    Recreating,
    RecreateRefused,
}

impl Reason {
    /// Whether waiting is of no use. What the same deploy may yet bring, such as the set or a quota, is no failure.
    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::InvalidSpec | Self::ShrinkNotSupported | Self::Infeasible)
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::InvalidSpec => "InvalidSpec",
            Self::Terminating => "Terminating",
            Self::Conflict => "Conflict",
            Self::StatefulSetNotFound => "StatefulSetNotFound",
            Self::CloneSetNotFound => "CloneSetNotFound",
            Self::ClaimTemplateNotFound => "ClaimTemplateNotFound",
            Self::ShrinkNotSupported => "ShrinkNotSupported",
            Self::ExpansionNotAllowed => "ExpansionNotAllowed",
            Self::QuotaExceeded => "QuotaExceeded",
            Self::ResizeRefused => "ResizeRefused",
            Self::Paused => "Paused",
            Self::Growing => "Growing",
            Self::Infeasible => "Infeasible",
            Self::DetachRequired => "DetachRequired",
            Self::RestartRequired => "RestartRequired",
            Self::Grown => "Grown",
            Self::InSync => "InSync",
            Self::TemplateKept => "TemplateKept",
            Self::TemplateReverted => "TemplateReverted",
            Self::OwnerDisagrees => "OwnerDisagrees",
            Self::WaitingToRecreate => "WaitingToRecreate",
            Self::Recreating => "Recreating",
            Self::RecreateRefused => "RecreateRefused",
        }
    }
}

/// A condition's reason and message.
#[derive(Clone)]
pub(super) struct ReasonAndMessage {
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl ReasonAndMessage {
    pub(super) fn new(reason: Reason, message: impl Into<String>) -> Self {
        ReasonAndMessage { reason, message: message.into() }
    }
}
