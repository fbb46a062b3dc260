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

/// All are counts of pods, signed because most uses are differences.
#[derive(Debug)]
pub(super) struct Numbers {
    pub(super) limits: Limits,
    /// How many to move to the update revision; if negative, back to the current one.
    pub(super) to_update: i64,
    /// How many permanent pods there should be: `replicas`, and the surge pods that will stay.
    pub(super) target: i64,
    /// How many of `target` should be old.
    pub(super) old_target: i64,
    /// The permanent pods that scaling compares with the targets.
    pub(super) counted: i64,
    pub(super) counted_old: i64,
    /// Pods that are on their way out or unavailable, which limits scaling up.
    pub(super) disrupted: i64,
    pub(super) temporary: Temporary,
}

/// What the spec allows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) replicas: i64,
    /// How many stay old.
    pub(super) partition: i64,
    /// 0 while paused.
    pub(super) max_surge: i64,
    pub(super) max_unavailable: i64,
    /// The most pods that a creation may leave. A pause does not lower it, or it could keep a pod from returning.
    pub(super) ceiling: i64,
    /// Whether a higher partition moves new pods back.
    pub(super) may_revert: bool,
    /// Whether a rollout's surge pods go at its end, so that the pods with the data stay.
    pub(super) is_surge_temporary: bool,
}

/// The surge pods that go at the end of a rollout.
#[derive(Debug)]
pub(super) struct Temporary {
    pub(super) counted: i64,
    pub(super) to_create: i64,
    /// How many may stay for now.
    pub(super) allowed: i64,
}

/// The surge pods that stay, while as many other pods go.
struct Surge {
    pods: i64,
    old_pods: i64,
}

pub(super) fn count(members: &[Member<'_>], matches: impl Fn(&Member<'_>) -> bool) -> i64 {
    members.iter().filter(|member| matches(member)).count() as i64
}

/// Whether scaling takes the pod as old.
pub(super) fn scales_as_old(member: &Member<'_>, snapshot: &Snapshot<'_>) -> bool {
    let is_about_to_be_new = member.pod.state == Some(LifecycleState::PreparingUpdate)
        && snapshot.gates.is_on(Gate::PreparingUpdateAsUpdate);
    !member.is_new && !is_about_to_be_new
}

impl Limits {
    pub(super) fn new(snapshot: &Snapshot<'_>, spec: &CloneSet, frame: &Frame<'_>) -> Self {
        let revisions_differ = !frame.current_or_update().means_the_same_as(frame.history.update());
        let (replicas, update) = (spec.replicas, &spec.update);
        let surge = i64::from(update.max_surge.round_up(replicas));
        let max_surge = if frame.pace.is_paused { 0 } else { surge };
        Limits {
            replicas: replicas.into(),
            partition: frame.pace.kept_old(replicas).into(),
            max_surge,
            max_unavailable: i64::from(match max_surge {
                0 => update.max_unavailable.round_up(replicas),
                _ => update.max_unavailable.round_down(replicas),
            }),
            ceiling: i64::from(replicas) + surge,
            may_revert: revisions_differ && snapshot.gates.is_on(Gate::CloneSetPartitionRollback),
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

    /// How many pods must change revision to meet the partition; negative if new ones must go back. A pod changes
    /// only if its own side has too many and the other side too few. Any other difference is for scaling to close.
    fn revision_changes(&self, members: &[Member<'_>], is_old: impl Fn(&Member<'_>) -> bool) -> i64 {
        let old = count(members, |member| !member.is_preparing_delete() && is_old(member));
        let new = count(members, |member| !member.is_preparing_delete() && !is_old(member));
        let extra_old = old - self.partition;
        let missing_new = self.replicas - self.partition - new;
        if extra_old > 0 && missing_new > 0 {
            extra_old.min(missing_new)
        } else if extra_old < 0 && missing_new < 0 && self.may_revert {
            extra_old.max(missing_new)
        } else {
            0
        }
    }
}

impl Numbers {
    pub(super) fn new(
        snapshot: &Snapshot<'_>,
        spec: &CloneSet,
        limits: Limits,
        members: &[Member<'_>],
    ) -> Self {
        let is_old = |member: &Member<'_>| scales_as_old(member, snapshot);
        let excludes = spec.scale.exclude_preparing_delete || snapshot.exclude_preparing_delete;
        // A pod whose successor needs its claims cannot be replaced before it is gone.
        let is_counted =
            |member: &Member<'_>| !(excludes && member.is_preparing_delete()) || member.leaves_claims_behind;
        // A budget that holds a pod back may be waiting for the very pods that are missing.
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
        let to_update = pods_to_update(&limits, &permanent);
        Numbers {
            limits,
            to_update,
            target,
            old_target: limits.partition + surge.old_pods,
            counted,
            counted_old: count(&permanent, |member| is_counted(member) && is_old(member)),
            disrupted: count(members, limits_scaling),
            temporary: Temporary::new(&limits, temporary, counted.max(target), to_update),
        }
    }

    /// How many permanent pods to create. Temporary pods that a lower `maxSurge` has no room for must go first.
    pub(super) fn missing(&self) -> i64 {
        (self.target.min(self.limits.ceiling - self.temporary.counted) - self.counted).max(0)
    }
}

impl Surge {
    /// Surge serves two ends with the same pods, so the larger need decides. A rollout can use one pod for each
    /// that must change revision. Marked pods need one for each of them that `maxUnavailable` has no place for.
    ///
    /// Take 10 replicas with `partition: 6`, `maxUnavailable: 2` and `maxSurge: 3`. There are 7 old pods and 3 new
    /// ones. Two old pods and one new pod are marked, and one other pod is unready.
    ///
    /// - The rollout needs 1, since there is 1 old pod too many and 1 new pod too few.
    /// - The unready pod leaves 1 of the 2 places for the 3 marked pods, so those need 2. That is the surge.
    /// - The marked new pod is replaced first, by a new pod. The other surge pod counts as old.
    ///
    /// So the target is 12 pods, of which 6 + 1 are old. There are 7 old ones already, and 2 new pods are created.
    fn new(limits: &Limits, members: &[Member<'_>], room: i64, is_old: impl Fn(&Member<'_>) -> bool) -> Self {
        let changes = if limits.is_surge_temporary { 0 } else { limits.revision_changes(members, &is_old) };
        let marked = count(members, |member| member.awaits_deletion());
        let free_places = limits.max_unavailable - count(members, |member| member.is_disrupted());
        let for_marks = (marked - free_places).clamp(0, marked);

        let (needed, old_needed) = if for_marks >= changes.abs() {
            (for_marks, for_marks - count(members, |member| member.awaits_deletion() && !is_old(member)))
        } else {
            // These are old only when pods are going back, which makes `changes` negative.
            (changes.abs(), -changes)
        };
        let pods = needed.min(room.max(0));
        Surge { pods, old_pods: old_needed.clamp(0, pods) }
    }
}

impl Temporary {
    /// They get the room that the `permanent` pods leave, and all stay until the last update has begun.
    fn new(limits: &Limits, counted: i64, permanent: i64, to_update: i64) -> Self {
        let allowed = if limits.is_surge_temporary && to_update != 0 { limits.max_surge } else { 0 };
        let room = limits.replicas + allowed - permanent;
        Temporary { counted, to_create: (to_update.abs().min(room) - counted).max(0), allowed }
    }
}

/// The revision changes that the partition asks for, with two corrections for marked pods.
fn pods_to_update(limits: &Limits, members: &[Member<'_>]) -> i64 {
    // Marked old pods go anyway. Updating others in their stead would leave fewer old pods than the partition.
    let is_staying_old =
        |member: &Member<'_>| !member.is_new && !member.is_marked && !member.is_preparing_delete();
    let extra_old = (count(members, is_staying_old) - limits.partition).max(0);
    let changes = limits.revision_changes(members, |member| !member.is_new).min(extra_old);

    // A marked new pod cannot go while a broken old pod uses up `maxUnavailable`, and the old pod would not be
    // updated while the marked one fills the last place among the new. So one is repaired for each that waits.
    let marked_new = count(members, |member| member.awaits_deletion() && member.is_new);
    let broken_old = count(members, |member| is_staying_old(member) && member.is_disrupted());
    match marked_new.min(broken_old).min(extra_old) {
        0 => changes,
        repairs => changes.max(repairs),
    }
}
