//! Why a workload has not reached its declared state.

use std::fmt;

use refit_cache::Name;

/// How many subjects a message names before it only counts them.
pub(crate) const NAMED: usize = 5;

macro_rules! wait_reasons {
    ($($reason:ident => $text:literal,)*) => {
        /// Causes come before their consequences: the first reason that applies is the one reported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum WaitReason {
            $(#[doc = $text] $reason,)*
        }

        impl WaitReason {
            pub const ALL: &[Self] = &[$(Self::$reason,)*];

            /// The reason in conditions and metrics.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$reason => stringify!($reason),)*
                }
            }

            fn text(self) -> &'static str {
                match self {
                    $(Self::$reason => $text,)*
                }
            }
        }
    };
}

wait_reasons! {
    InvalidSpec => "the spec cannot be acted on",
    NativeOwner => "a native workload of this name still owns the pods",
    WriteRefused => "the API server refuses a change to",
    NameTaken => "a pod that does not belong to this workload has the name of",
    UnreadableUpdateState => "an in-place update cannot go on until an annotation is repaired or removed on",
    InPlaceNotPossible => "the policy is InPlaceOnly, and the change cannot be made in place on",
    NotUpgradable => "more than sidecar images changed, so only recreation updates",
    NotUpdate => "the strategy is NotUpdate, so only recreation updates",
    Paused => "the rollout is paused",
    OnDelete => "the strategy is OnDelete, so these are updated only when they are deleted:",
    ClaimCannotGrow => "a claim cannot follow its template:",
    NodeNotReady => "a node has failed since it got the new revision, under",
    ImagePull => "an image cannot be pulled for",
    Unschedulable => "the scheduler finds no node for",
    OutsideSubsets => "in no subset:",
    ContainerFailing => "a container does not start or keeps failing in",
    FailedPodBackoff => "pods keep failing on the same node, so the next attempt is delayed after",
    ResizePending => "the node has no room for the new size of",
    NodeDaemon => "the node daemon has not confirmed the new environment of",
    PodUnavailableBudget => "a PodUnavailableBudget holds back",
    PreDeleteHook => "the preDelete hook holds",
    InPlaceUpdateHook => "the inPlaceUpdate hook holds",
    PreNormalHook => "the preNormal hook holds",
    GracePeriod => "the grace period is running for",
    HotUpgrade => "both slots of a hot upgrade run in",
    InPlaceUpdate => "the kubelet has not finished updating",
    ClaimLeaving => "a pod is created only once its old claim is gone:",
    ClaimGrowing => "still growing:",
    PodNotReady => "not ready:",
    PodTerminating => "still terminating:",
    MinReadySeconds => "ready for less than minReadySeconds:",
    OrderedReady => "OrderedReady waits for the other pods; next in line:",
    ScaleLimit => "scaleStrategy.maxUnavailable allows no more new pods for now",
    MaxUnavailable => "maxUnavailable is used up; next in line:",
    MaxSurge => "maxSurge is used up; next in line:",
    Subset => "not scaled, updated and ready yet: subset",
    Replacement => "deleted once the other subsets are ready:",
}

/// One reason to wait, and whom it concerns.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: WaitReason,
    /// The first few subjects, each with a detail that may be empty.
    pub named: Vec<(Name, String)>,
    pub count: usize,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason.text())?;
        let mut last_detail = "";
        for (at, (subject, detail)) in self.named.iter().enumerate() {
            if !subject.is_empty() {
                write!(f, "{} {subject}", if at == 0 { "" } else { "," })?;
            }
            if !detail.is_empty() && detail != last_detail {
                write!(f, " ({detail})")?;
            }
            last_detail = detail;
        }
        match self.count - self.named.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// Cuts text from outside to at most `limit` bytes, and makes it one printable line.
pub(crate) fn printable(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let mut line: String = kept.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if kept.len() < text.len() {
        line.push('…');
    }
    line
}
