//! The arithmetic of partition, surge and unavailability.
//!
//! A pod is *new* at the update revision and *old* at any other. It is *marked* if it is named in `podsToDelete`
//! or labelled for deletion. Temporary surge pods take no part in the partition: they come on top of the others.

use refit_api::cloneset::CloneSet;
use refit_api::{Gate, PodUpdatePolicy};
use refit_cache::pod::LifecycleState;
use refit_rollout::Frame;

use super::Member;
use crate::snapshot::Snapshot;

/// The counts that scaling and updating work toward. They are signed because most uses are differences.
#[derive(Debug)]
pub(super) struct Numbers {
    pub(super) limits: PodLimits,
    /// How many pods to move to the update revision. A negative number moves pods back to the current revision.
    pub(super) to_update: i64,
    /// How many permanent pods there should be: `replicas`, and the surge pods that will stay.
    pub(super) target: i64,
    /// How many of the `target` pods should be old.
    pub(super) old_target: i64,
    /// The permanent pods that scaling compares with the targets.
    pub(super) counted: i64,
    pub(super) counted_old: i64,
    /// How many pods are being deleted or are unavailable. These limit scaling up.
    pub(super) disrupted: i64,
    /// Those pods use up `scaleStrategy.maxUnavailable`.
    pub(super) is_scaling_blocked: bool,
    pub(super) temporary: TemporaryPods,
}

/// The limits that the spec and the pace set, as counts of pods.
#[derive(Clone, Copy, Debug)]
pub(super) struct PodLimits {
    pub(super) replicas: i64,
    /// How many pods stay old.
    pub(super) partition: i64,
    /// How many pods would stay old without a stage's window.
    pub(super) own_partition: i64,
    /// This is 0 while the rollout is paused.
    pub(super) max_surge: i64,
    pub(super) max_unavailable: i64,
    /// The most pods that may exist after a creation. A pause does not lower this, because a lost pod could then not
    /// be replaced.
    pub(super) ceiling: i64,
    /// A staged rollout lets no pod change revision for now.
    pub(super) is_held: bool,
    /// Whether a higher partition moves new pods back.
    pub(super) may_revert: bool,
    /// Whether a rollout's surge pods are deleted at its end, so that the pods with the data stay.
    pub(super) is_surge_temporary: bool,
    pub(super) surge_use: SurgeUse,
}

/// What `maxSurge` does for a rollout. Marked pods get surge pods in any case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SurgeUse {
    AddsPods,
    /// The updates restart nothing, and go as far as `maxUnavailable` allows.
    Unused,
    /// The updates leave each pod available, so `maxSurge` adds to the number of pods that are updated at once.
    WidensWaves,
}

/// The counts of surge pods that are deleted at the end of a rollout.
#[derive(Debug)]
pub(super) struct TemporaryPods {
    pub(super) counted: i64,
    pub(super) to_create: i64,
    /// How many temporary pods may exist for now.
    pub(super) allowed: i64,
}

/// The surge pods that stay when the surge ends. As many other pods are deleted then.
struct Surge {
    pods: i64,
    old_pods: i64,
}

pub(super) fn count(members: &[Member<'_>], matches: impl Fn(&Member<'_>) -> bool) -> i64 {
    members.iter().filter(|member| matches(member)).count() as i64
}

/// Whether scaling counts the pod as old.
pub(super) fn scales_as_old(member: &Member<'_>, snapshot: &Snapshot<'_>) -> bool {
    let is_about_to_be_new = member.pod.state == Some(LifecycleState::PreparingUpdate)
        && snapshot.gates.is_on(Gate::PreparingUpdateAsUpdate);
    !member.is_new && !is_about_to_be_new
}

impl PodLimits {
    pub(super) fn new(snapshot: &Snapshot<'_>, spec: &CloneSet, frame: &Frame<'_>) -> Self {
        let revisions_differ = !frame.current_or_update().is_equivalent_to(frame.history.update());
        let (replicas, update) = (spec.replicas, &spec.update);
        let surge = i64::from(update.max_surge.round_up(replicas));
        let max_surge = if frame.pace.is_paused { 0 } else { surge };
        PodLimits {
            replicas: replicas.into(),
            partition: frame.pace.kept_old(replicas).into(),
            own_partition: frame.pace.partition_of(replicas).into(),
            max_surge,
            max_unavailable: i64::from(match max_surge {
                0 => update.max_unavailable.round_up(replicas),
                _ => update.max_unavailable.round_down(replicas),
            }),
            ceiling: i64::from(replicas) + surge,
            surge_use: SurgeUse::AddsPods,
            is_held: frame.pace.is_held,
            may_revert: revisions_differ
                && frame.pace.window.is_none()
                && snapshot.gates.is_on(Gate::CloneSetPartitionRollback),
            // Kruise Rollouts counts surge pods as updated ones, and relies on their staying.
            is_surge_temporary: spec.hands_claims_on()
                && update.policy == PodUpdatePolicy::InPlaceIfPossible
                && !refit_rollout::is_steered_by_kruise_rollouts(&snapshot.set.meta),
        }
    }

    /// The fewest available pods that Refit may leave.
    pub(super) fn floor(&self) -> i64 {
        self.replicas - self.max_unavailable
    }

    /// How many pods must change revision to meet the partition. The result is negative if new pods must go back. A
    /// pod changes only if its own side has too many pods and the other side too few. Scaling closes any other
    /// difference.
    ///
    /// Take 10 replicas with `partition: 4`, of which 7 old pods and 2 new pods exist. There are 3 old pods too many
    /// and 4 new pods too few, so 3 pods are updated. Scaling creates the fourth new pod.
    fn revision_changes(&self, members: &[Member<'_>], is_old: impl Fn(&Member<'_>) -> bool) -> i64 {
        let old = count(members, |member| !member.is_preparing_delete() && is_old(member));
        let new = count(members, |member| !member.is_preparing_delete() && !is_old(member));
        let extra_old = old - self.partition;
        let missing_new = self.replicas - self.partition - new;
        if self.is_held {
            0
        } else if extra_old > 0 && missing_new > 0 {
            extra_old.min(missing_new)
        } else if extra_old < 0 && missing_new < 0 && self.may_revert {
            extra_old.max(missing_new)
        } else {
            0
        }
    }

    /// How many surge pods the revision changes can use. An earlier surge normally ends before more pods are created.
    /// It cannot end while old pods serve and no pod is available, as in a blue-green rollout. So every extra old pod
    /// then keeps its surge pod, and a higher `maxSurge` still adds new pods.
    fn surge_for_changes(&self, members: &[Member<'_>], is_old: impl Fn(&Member<'_>) -> bool) -> i64 {
        let changes = self.revision_changes(members, &is_old);
        let keeps_old_pods = !members.iter().any(|member| member.is_available)
            && members.iter().any(|member| member.is_serving && is_old(member));
        match changes > 0 && keeps_old_pods {
            true => count(members, |member| !member.is_preparing_delete() && is_old(member)) - self.partition,
            false => changes,
        }
    }
}

impl Numbers {
    pub(super) fn new(
        snapshot: &Snapshot<'_>,
        spec: &CloneSet,
        limits: PodLimits,
        members: &[Member<'_>],
    ) -> Self {
        let is_old = |member: &Member<'_>| scales_as_old(member, snapshot);
        let excludes = spec.scale.exclude_preparing_delete || snapshot.exclude_preparing_delete;
        // A pod whose successor needs its claims cannot be replaced before it is gone.
        let is_counted =
            |member: &Member<'_>| !(excludes && member.is_preparing_delete()) || member.leaves_claims_behind;
        // A pod that a PodUnavailableBudget holds back does not count, since the budget may be waiting for the
        // missing pods.
        let limits_scaling = |member: &Member<'_>| {
            is_counted(member)
                && member.is_disrupted()
                && !snapshot.reconcile.awaits_budget(&member.pod.meta.name)
        };

        let permanent: Vec<_> = members.iter().filter(|member| !member.is_temporary).copied().collect();
        let counted = count(&permanent, is_counted);
        let temporary = count(members, is_counted) - counted;
        let surge = Surge::new(&limits, &permanent, limits.max_surge - temporary, is_old);
        let target = limits.replicas + surge.pods;
        let disrupted = count(members, limits_scaling);
        let is_scaling_blocked =
            spec.scale.max_unavailable.is_some_and(|limit| disrupted >= limit.round_up(spec.replicas).into());
        let mut to_update = pods_to_update(&limits, &permanent);
        let is_creation_due_later = is_scaling_blocked || permanent.iter().any(Member::awaits_deletion);
        if is_creation_due_later && limits.partition > limits.own_partition && !limits.is_held {
            to_update = to_update.max(repairs_within_window(&limits, &permanent));
        }
        Numbers {
            limits,
            to_update,
            target,
            old_target: limits.partition + surge.old_pods,
            counted,
            counted_old: count(&permanent, |member| is_counted(member) && is_old(member)),
            disrupted,
            is_scaling_blocked,
            temporary: TemporaryPods::new(&limits, temporary, counted.max(target), to_update),
        }
    }

    /// How many permanent pods to create. After `maxSurge` was lowered, the temporary pods beyond it must be deleted
    /// first.
    pub(super) fn missing(&self) -> i64 {
        (self.target.min(self.limits.ceiling - self.temporary.counted) - self.counted).max(0)
    }
}

impl Surge {
    /// Sizes the surge, which may use up to `unused_surge` pods. The same pods serve two purposes, so the larger need
    /// decides. A rollout can use one surge pod for each pod that must change revision. Marked pods need one surge
    /// pod for each of them that `maxUnavailable` does not cover.
    ///
    /// Take 10 replicas with `partition: 6`, `maxUnavailable: 2` and `maxSurge: 3`. There are 7 old pods and 3 new
    /// pods. Two old pods and one new pod are marked, and one other pod is unready.
    ///
    /// The rollout needs 1 surge pod, since there is 1 old pod too many and 1 new pod too few. The unready pod uses 1
    /// of `maxUnavailable`, which then covers only 1 of the 3 marked pods. The marked pods so need 2 surge pods, and
    /// that is the surge. The first surge pod replaces the marked new pod and is new. The second counts as old.
    ///
    /// So the target is 12 pods, of which 6 + 1 are old. There are 7 old pods already, so 2 new pods are created.
    fn new(
        limits: &PodLimits,
        members: &[Member<'_>],
        unused_surge: i64,
        is_old: impl Fn(&Member<'_>) -> bool,
    ) -> Self {
        let stays = limits.surge_use == SurgeUse::AddsPods && !limits.is_surge_temporary;
        let changes = if stays { limits.surge_for_changes(members, &is_old) } else { 0 };
        let marked = count(members, |member| member.awaits_deletion());
        let unused_budget = limits.max_unavailable - count(members, |member| member.is_disrupted());
        let for_marked = (marked - unused_budget).clamp(0, marked);

        let (needed, old_needed) = if for_marked >= changes.abs() {
            (for_marked, for_marked - count(members, |member| member.awaits_deletion() && !is_old(member)))
        } else {
            // The surge pods are old only when pods are going back, which makes `changes` negative.
            (changes.abs(), -changes)
        };
        let pods = needed.min(unused_surge.max(0));
        Surge { pods, old_pods: old_needed.clamp(0, pods) }
    }
}

impl TemporaryPods {
    /// Temporary pods may use the part of `maxSurge` that the `permanent` pods leave. They all stay until the last
    /// update has begun.
    ///
    /// Take 10 permanent pods for 10 replicas, `maxSurge: 3`, 2 pods still to update and 1 temporary pod. The surge
    /// allows 3 temporary pods but the updates can use only 2, so 1 more is created.
    fn new(limits: &PodLimits, counted: i64, permanent: i64, to_update: i64) -> Self {
        let is_used = limits.surge_use == SurgeUse::AddsPods && limits.is_surge_temporary;
        let allowed = if is_used && to_update != 0 { limits.max_surge } else { 0 };
        let unused_surge = limits.replicas + allowed - permanent;
        TemporaryPods { counted, to_create: (to_update.abs().min(unused_surge) - counted).max(0), allowed }
    }
}

/// The revision changes that the partition asks for, with two corrections for marked pods.
fn pods_to_update(limits: &PodLimits, members: &[Member<'_>]) -> i64 {
    // Marked old pods are deleted anyway. Updating other pods as well would leave fewer old pods than the partition.
    let is_staying_old =
        |member: &Member<'_>| !member.is_new && !member.is_marked && !member.is_preparing_delete();
    let extra_old = (count(members, is_staying_old) - limits.partition).max(0);
    let changes = limits.revision_changes(members, |member| !member.is_new).min(extra_old);

    // A marked new pod cannot be deleted while an unavailable old pod uses up `maxUnavailable`. That old pod would
    // not be updated either while the marked pod completes the count of new pods. To end this deadlock, one
    // unavailable old pod is updated for each marked new pod.
    let marked_new = count(members, |member| member.awaits_deletion() && member.is_new);
    let broken_old = count(members, |member| is_staying_old(member) && member.is_disrupted());
    match marked_new.min(broken_old).min(extra_old) {
        0 => changes,
        _ if limits.is_held => 0,
        repairs => changes.max(repairs),
    }
}

/// A window's free places normally go to the missing pods, and to the successors of marked pods. If broken old pods keep
/// those from being created, the broken pods take the places instead.
fn repairs_within_window(limits: &PodLimits, members: &[Member<'_>]) -> i64 {
    let is_staying_old = |member: &Member<'_>| !member.is_new && !member.is_leaving();
    let free = limits.replicas - limits.partition - count(members, |member| member.is_new);
    let broken = count(members, |member| is_staying_old(member) && member.is_disrupted());
    broken.min(free).min(count(members, is_staying_old) - limits.own_partition)
}
