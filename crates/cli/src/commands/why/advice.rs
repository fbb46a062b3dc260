//! Lists, for each reason to wait, the suggested commands that change something.
//!
//! The end-to-end tests include this file, and fail for an entry that has no case in which the command ends the wait.

/// A command that is meant to end a wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    DeletePod,
    EditQuota,
    EditWorkload,
    OrphanNative,
    Promote,
    PromoteInFull,
    RaiseBudget,
    ReleaseHook,
    RemoveAnnotation,
    ReplacePods,
    Resume,
    Retry,
    SetImage,
    Undo,
}

/// The remedies of each reason, best first.
pub(crate) const REMEDIES: &[(&str, &[Remedy])] = &[
    ("InvalidSpec", &[Remedy::EditWorkload]),
    ("NativeOwner", &[Remedy::OrphanNative]),
    ("RolledBack", &[Remedy::Undo, Remedy::Retry]),
    ("Halted", &[Remedy::Retry]),
    ("PolicyMissing", &[Remedy::PromoteInFull]),
    ("WriteRefused", &[Remedy::EditQuota]),
    ("UnreadableUpdateState", &[Remedy::RemoveAnnotation, Remedy::DeletePod]),
    ("InPlaceNotPossible", &[Remedy::DeletePod]),
    ("NotUpgradable", &[Remedy::DeletePod]),
    ("NotUpdate", &[Remedy::DeletePod]),
    ("Paused", &[Remedy::Resume]),
    ("OnDelete", &[Remedy::DeletePod]),
    ("NodeNotReady", &[Remedy::Undo]),
    ("ImagePull", &[Remedy::Undo, Remedy::SetImage]),
    ("Unschedulable", &[Remedy::Undo]),
    ("ContainerFailing", &[Remedy::Undo]),
    ("FailedPodBackoff", &[Remedy::Undo]),
    ("ResizePending", &[Remedy::DeletePod]),
    ("PodUnavailableBudget", &[Remedy::RaiseBudget]),
    ("PreDeleteHook", &[Remedy::ReleaseHook]),
    ("InPlaceUpdateHook", &[Remedy::ReleaseHook]),
    ("PreNormalHook", &[Remedy::ReleaseHook]),
    ("PodNotReady", &[Remedy::Undo]),
    ("Approval", &[Remedy::Promote]),
    ("PartitionReached", &[Remedy::Promote]),
    ("SelectorReached", &[Remedy::Promote]),
    ("NotInjected", &[Remedy::ReplacePods]),
    ("BudgetSpent", &[Remedy::RaiseBudget]),
];
