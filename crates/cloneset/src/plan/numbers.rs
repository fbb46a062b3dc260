//! The arithmetic of partition, surge and unavailability.

use refit_api::Gate;
use refit_api::cloneset::CloneSet;
use refit_cache::pod::LifecycleState;

use super::Member;
use crate::snapshot::Snapshot;

/// All are counts of pods, signed because most uses are differences.
#[derive(Debug)]
pub(super) struct Numbers {
    pub(super) replicas: i64,
    /// How many stay old.
    pub(super) partition: i64,
    pub(super) max_surge: i64,
    pub(super) max_unavailable: i64,
    /// How many to move to the update revision; if negative, back to the current one.
    pub(super) to_update: i64,
    /// Pods beyond `replicas` that the rollout needs now.
    pub(super) surge: i64,
    /// How many of `replicas` plus `surge` should be old.
    pub(super) old_target: i64,
    /// The pods that scaling compares with the targets.
    pub(super) counted: i64,
    pub(super) counted_old: i64,
    /// Counted pods that are on their way out or unavailable, which limits scaling up.
    pub(super) disrupted: i64,
    pub(super) may_roll_back: bool,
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

impl Numbers {
    pub(super) fn new(
        snapshot: &Snapshot<'_>,
        spec: &CloneSet,
        members: &[Member<'_>],
        revisions_differ: bool,
    ) -> Self {
        let (replicas, partition) = (i64::from(spec.replicas), partition(spec));
        let max_surge =
            if spec.update.paused { 0 } else { spec.update.max_surge.round_up(spec.replicas).into() };
        let max_unavailable = i64::from(match max_surge {
            0 => spec.update.max_unavailable.round_up(spec.replicas),
            _ => spec.update.max_unavailable.round_down(spec.replicas),
        });
        let may_roll_back = revisions_differ && snapshot.gates.is_on(Gate::CloneSetPartitionRollback);
        let staying = count(members, |member| !member.is_preparing_delete());
        let moves = |is_old: &dyn Fn(&Member<'_>) -> bool| {
            let old = count(members, |member| !member.is_preparing_delete() && is_old(member));
            moves(old - partition, (replicas - partition) - (staying - old), may_roll_back)
        };
        let is_old = |member: &Member<'_>| scales_as_old(member, snapshot);

        let is_waiting_mark = |member: &Member<'_>| member.is_marked && !member.is_preparing_delete();
        let is_disrupted =
            |member: &Member<'_>| member.is_preparing_delete() || !(member.is_marked || member.is_available);
        let marked = count(members, is_waiting_mark);
        let for_marks = (count(members, is_disrupted) + marked - max_unavailable).clamp(0, marked);
        let for_update = moves(&is_old);
        let surge = max_surge.min(for_marks.max(for_update.abs()));
        let old_surge = if for_marks >= for_update.abs() {
            for_marks - count(members, |member| is_waiting_mark(member) && !is_old(member))
        } else {
            -for_update
        };

        // A marked new pod may be waiting for a broken old one, so its place among the new is as good as free.
        let is_lasting_old =
            |member: &Member<'_>| !member.is_new && !member.is_marked && !member.is_preparing_delete();
        let spare_old = count(members, is_lasting_old) - partition;
        let repairs = count(members, |member| is_waiting_mark(member) && member.is_new)
            .min(count(members, |member| is_lasting_old(member) && is_disrupted(member)))
            .min(spare_old);
        // A marked old pod is no reason to update another, which may have just been created to replace it.
        let to_update = moves(&|member| !member.is_new).min(spare_old.max(0));

        let excludes = spec.scale.exclude_preparing_delete || snapshot.exclude_preparing_delete;
        let is_counted = |member: &Member<'_>| !(excludes && member.is_preparing_delete());
        Numbers {
            replicas,
            partition,
            max_surge,
            max_unavailable,
            to_update: if repairs > 0 { to_update.max(repairs) } else { to_update },
            surge,
            old_target: partition + old_surge.clamp(0, surge),
            counted: count(members, is_counted),
            counted_old: count(members, |member| is_counted(member) && is_old(member)),
            // A budget that holds a pod back may be waiting for the very pods that are missing.
            disrupted: count(members, |member| {
                is_counted(member)
                    && is_disrupted(member)
                    && !snapshot.pass.awaits_budget(&member.pod.meta.name)
            }),
            may_roll_back,
        }
    }

    pub(super) fn target(&self) -> i64 {
        self.replicas + self.surge
    }

    /// The fewest available pods that Refit may leave.
    pub(super) fn floor(&self) -> i64 {
        self.replicas - self.max_unavailable
    }
}

/// A percentage short of 100% always lets one pod through, or a canary of a small set would do nothing.
fn partition(spec: &CloneSet) -> i64 {
    let amount = spec.update.partition;
    let partition = amount.round_up(spec.replicas).min(spec.replicas);
    let keeps_one_back = amount.is_percent() && !amount.is_hundred_percent() && partition == spec.replicas;
    i64::from(partition) - i64::from(keeps_one_back && spec.replicas > 1)
}

/// A pod changes revision only if its own side has too many, and the other too few.
fn moves(spare_old: i64, missing_new: i64, may_roll_back: bool) -> i64 {
    if spare_old > 0 && missing_new > 0 {
        spare_old.min(missing_new)
    } else if spare_old < 0 && missing_new < 0 && may_roll_back {
        spare_old.max(missing_new)
    } else {
        0
    }
}
