//! Why a workload has not reached its declared state: the entries of `status.waiting`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};

macro_rules! wait_reasons {
    ($($reason:ident => $text:literal, $advice:literal;)*) => {
        /// Causes come before their consequences: the first reason that applies is the one reported.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum WaitReason {
            $(#[doc = $text] $reason,)*
            /// Another release of Refit wrote a reason that this release does not know.
            #[default]
            Unknown,
        }

        impl WaitReason {
            /// Lists every reason except [`WaitReason::Unknown`].
            pub const ALL: &[Self] = &[$(Self::$reason,)*];

            /// The reason in conditions and metrics.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$reason => stringify!($reason),)*
                    Self::Unknown => "Unknown",
                }
            }

            /// The words that a message begins with. The subjects follow them.
            fn text(self) -> &'static str {
                match self {
                    $(Self::$reason => $text,)*
                    Self::Unknown => "for a reason that this release does not know:",
                }
            }

            /// Says what a user can do about the wait.
            pub fn advice(self) -> &'static str {
                match self {
                    $(Self::$reason => $advice,)*
                    Self::Unknown => "Use the kubectl plugin of the manager's release.",
                }
            }
        }
    };
}

wait_reasons! {
    InvalidSpec => "the spec cannot be acted on",
        "Repair the field; nothing is done until then.";
    NativeOwner => "a native workload of this name still owns the pods",
        "Have it let go of them; no pod restarts.";
    RolledBack => "the revision has failed, and the pods go back to the good one",
        "Change the template, or try the revision again.";
    Halted => "the revision has failed, and no further pod is updated",
        "Change the template, try the revision again, or abort it if the older code can read the volumes.";
    UnreadableRecord => "the annotation refit.dev/rollout cannot be read on the ControllerRevision",
        "Remove the annotation; the rollout then begins again at its first stage.";
    PolicyMissing => "the rollout has no policy to go by",
        "Create or repair the policy, or end the rollout with a full promotion or an abort.";
    Inconclusive => "the good revision's pods are failing too, so the new revision is not blamed",
        "Look for a cause outside the workload. Judging begins anew once the pods recover.";
    WriteRefused => "the API server refuses a change to",
        "The write is tried again until it is accepted.";
    NameTaken => "a pod that does not belong to this workload has the name of",
        "Delete the other pod, if nothing needs it.";
    CopyRefused => "the copy cannot be read or written in",
        "This is tried again, at least as often as the copies are checked.";
    CopyConflict => "an object that is not a copy has the name in",
        "Delete the other object if nothing needs it, or exclude the namespace.";
    NamespaceMissing => "a target namespace does not exist or is terminating:",
        "The copy is made as soon as the namespace exists.";
    UnreadableUpdateState => "an in-place update cannot go on until an annotation is repaired or removed on",
        "Remove the annotation, or replace the pod.";
    InPlaceNotPossible => "the policy is InPlaceOnly, and the change cannot be made in place on",
        "Revert the change in an edit that also sets InPlaceIfPossible, or replace the pods yourself.";
    NotUpgradable => "more than sidecar images changed, so only recreation updates",
        "Replace the pods when it suits you.";
    NotUpdate => "the strategy is NotUpdate, so only recreation updates",
        "Replace the pods when it suits you.";
    Paused => "the rollout is paused",
        "Nothing new starts until the rollout is resumed.";
    JobPaused => "the job is paused",
        "Nothing new starts until spec.paused is false.";
    PausedByFailure => "the failure policy Pause holds the job because of",
        "Delete the failed pod to run it again, or change the policy.";
    NoFittingNode => "the pod fits no node",
        "Change the template or the nodes. The job starts once a node fits.";
    ContainerNameTaken => "an ephemeral container of the same name is already in",
        "A pod keeps its ephemeral containers for good. Create the job again with other container names.";
    NoMatchingPod => "the job has no pod to run in",
        "Check spec.selector and spec.replicas. The job starts once a pod matches.";
    OnDelete => "the strategy is OnDelete, so these are updated only when they are deleted:",
        "Replace the pods when it suits you.";
    ClaimCannotGrow => "a claim cannot follow its template:",
        "The PVC's events say more.";
    NodeNotReady => "a node has failed since it got the new revision, under",
        "The new revision may be the cause. Go back, or repair or delete the node.";
    ImagePull => "an image cannot be pulled for",
        "Check the image's name and the pull secrets.";
    Unschedulable => "the scheduler finds no node for",
        "Make room on a node, or relax what the pod asks for.";
    OutsideSubsets => "in no subset:",
        "Replace the pods, or give a subset room for them.";
    ContainerFailing => "a container does not start or keeps failing in",
        "If this lasts, the pod's log and events say why.";
    FailedPodBackoff => "pods keep failing, so the next attempt is delayed after",
        "If this lasts, the pod's log and events say why.";
    ResizePending => "the node has no room for the new size of",
        "Free cpu or memory on the node, or let the pod move.";
    NodeDaemon => "the node daemon has not restarted a container of",
        "The node daemon must run on the pod's node.";
    PodUnavailableBudget => "a PodUnavailableBudget holds back",
        "Bring back the budget's pods that are down, or let it allow more.";
    PreDeleteHook => "the preDelete hook holds",
        "The controller behind the hook has not answered. To go on without it:";
    InPlaceUpdateHook => "the inPlaceUpdate hook holds",
        "The controller behind the hook has not answered. To go on without it:";
    PreNormalHook => "the preNormal hook holds",
        "The controller behind the hook has not answered. To go on without it:";
    PreDownload => "the node has yet to pull the new image for",
        "This passes by itself. If it lasts, the workload's ImagePullJob says why.";
    GracePeriod => "the grace period is running for",
        "This passes by itself.";
    HotUpgrade => "both slots of a hot upgrade run in",
        "This passes by itself. If it lasts, the pod's events say why.";
    InPlaceUpdate => "the kubelet has not finished updating",
        "This passes by itself. If it lasts, the pod's events say why.";
    ClaimLeaving => "a pod is created only once its old claim is gone:",
        "The PVC's events say more.";
    ClaimGrowing => "still growing:",
        "The PVC's events say more.";
    PodNotReady => "not ready:",
        "If this lasts, the pod's log and events say why.";
    PodTerminating => "still terminating:",
        "This passes by itself. If it lasts, the pod's events say why.";
    MinReadySeconds => "ready for less than minReadySeconds:",
        "This passes by itself.";
    OrderedReady => "OrderedReady waits for the other pods; next in line:",
        "This passes once the other pods are available.";
    ScaleLimit => "scaleStrategy.maxUnavailable allows no more new pods for now",
        "This passes once the other pods are available.";
    MaxUnavailable => "maxUnavailable is used up; next in line:",
        "This passes once the other pods are available.";
    MaxSurge => "maxSurge is used up; next in line:",
        "This passes once the other pods are available.";
    NoData => "a check gives no result:",
        "The stage waits until Prometheus answers the query with one number.";
    Approval => "the rollout waits for approval",
        "The next stage begins once this one is promoted.";
    Baking => "the revision is on trial",
        "This passes by itself if the stage's pods stay ready.";
    Restarting => "still to restart:",
        "This passes once the other pods are available, unless a cause is named.";
    EarlierRun => "the concurrency policy is Forbid, and an earlier run has not finished:",
        "The run starts once that one has finished or is deleted.";
    PodActive => "not finished:",
        "This passes by itself. If it lasts, the pod's log and events say why.";
    Parallelism => "parallelism is used up; next in line:",
        "This passes as the others finish. Raise spec.parallelism to go faster.";
    Subset => "not scaled, updated and ready yet: subset",
        "This passes once the subsets' workloads are ready.";
    Replacement => "deleted once the other subsets are ready:",
        "This passes once the subsets' workloads are ready.";
}

impl<'de> Deserialize<'de> for WaitReason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Ok(Self::ALL.iter().copied().find(|reason| reason.as_str() == name).unwrap_or_default())
    }
}

/// The schema lists no values, so that a later release can add reasons before its CRDs are applied.
impl JsonSchema for WaitReason {
    fn schema_name() -> Cow<'static, str> {
        "WaitReason".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// One reason to wait, and what it concerns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wait {
    /// The reason, in one word for programs.
    pub reason: WaitReason,
    /// How many pods, PVCs or subsets it concerns.
    pub count: u32,
    /// The first five of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<WaitSubject>,
}

/// A pod, PVC or subset that is waited for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WaitSubject {
    /// Its namespace, if the object that waits has none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name. It is left out where the reason concerns the whole object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The node of a DaemonSet's or a BroadcastJob's pod.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node: String,
    /// The name of the budget, the image, the hook's label or finalizer, or the annotation that the reason is about.
    /// For other reasons, words for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Wait {
    /// How many subjects are named before the rest are only counted.
    pub const NAMED: usize = 5;
}

impl WaitSubject {
    /// Returns the subject's name, with its namespace if it has one.
    pub fn full_name(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{}{separator}{}", self.namespace, self.name)
    }

    /// The node and the detail, for people.
    fn remark(&self, reason: WaitReason) -> String {
        let label = if reason == WaitReason::PodUnavailableBudget { "budget " } else { "" };
        let node = (!self.node.is_empty()).then(|| format!("node {}", self.node));
        let detail = (!self.detail.is_empty()).then(|| format!("{label}{}", self.detail));
        node.into_iter().chain(detail).collect::<Vec<_>>().join(": ")
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason.text())?;
        let mut last_remark = String::new();
        for (at, subject) in self.subjects.iter().enumerate() {
            if !subject.name.is_empty() {
                write!(f, "{} {}", if at == 0 { "" } else { "," }, subject.full_name())?;
            }
            let remark = subject.remark(self.reason);
            if !remark.is_empty() && remark != last_remark {
                write!(f, " ({remark})")?;
            }
            last_remark = remark;
        }
        match (self.count as usize).saturating_sub(self.subjects.len()) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_wait_reads_back_from_the_status() {
        let detail = "pods \"a\" is forbidden: quota (small), used: 2; more and 3 more".to_owned();
        let subject =
            WaitSubject { namespace: "shop".into(), name: "web-0".into(), node: "n1".into(), detail };
        for &reason in WaitReason::ALL {
            let wait = Wait { reason, count: 7, subjects: vec![subject.clone(), WaitSubject::default()] };
            assert_eq!(json!(wait)["reason"], reason.as_str());
            assert_eq!(serde_json::from_value::<Wait>(json!(wait)).unwrap(), wait);
            assert!(!reason.advice().is_empty());
        }
    }

    #[test]
    fn a_wait_from_another_release_or_with_too_low_a_count_can_still_be_shown() {
        let odd = json!({"reason": "Teleporting", "subjects": [{"name": "web-0"}]});
        let wait: Wait = serde_json::from_value(odd).unwrap();
        assert_eq!(wait.to_string(), "for a reason that this release does not know: web-0");
    }

    #[test]
    fn a_message_names_the_node_and_the_budget() {
        let subjects = json!([{"name": "agent-x", "node": "n1", "detail": "web"}]);
        let wait = json!({"reason": "PodUnavailableBudget", "count": 3, "subjects": subjects});
        assert_eq!(
            serde_json::from_value::<Wait>(wait).unwrap().to_string(),
            "a PodUnavailableBudget holds back agent-x (node n1: budget web) and 2 more"
        );
    }
}
