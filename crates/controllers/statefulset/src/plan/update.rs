//! Replacing and updating wanted pods, within the partition and `maxUnavailable`.

use refit_api::{PodUpdatePolicy, WaitReason};
use refit_rollout::{Method, order};
use refit_runtime::{Event, Intent};

use super::growth::ClaimGrowth;
use super::{Draft, Member, Planner};
use crate::names;

/// How many more pods the rollout may take down.
struct UpdateBudget {
    /// This is `maxUnavailable`, less the wanted ordinals that are down for any reason.
    left: u32,
    /// This is `maxUnavailable`, less only the ordinals that serve no traffic. A pod that counts as down only because
    /// it is within `minReadySeconds`, or its claim is growing, still serves. Taking it down is not free, since all
    /// pods may be in that state at once.
    left_serving: u32,
    /// This is false while `OrderedReady` waits for a pod.
    is_open: bool,
    /// Under `OrderedReady`, the one ordinal whose pod would be created again at once.
    repairable: Option<u32>,
}

impl UpdateBudget {
    /// Takes the pod from the budget, or says why the pod has to wait.
    fn spend(&mut self, member: &Member<'_>, is_down: bool) -> Result<(), WaitReason> {
        if !self.is_open && !member.is_preparing() && self.repairable != Some(member.ordinal) {
            return Err(WaitReason::OrderedReady);
        }
        let left = self.left.checked_sub((!is_down).into());
        let left_serving = self.left_serving.checked_sub(member.is_serving.into());
        (self.left, self.left_serving) = left.zip(left_serving).ok_or(WaitReason::MaxUnavailable)?;
        Ok(())
    }
}

impl<'a> Planner<'a> {
    pub(super) fn update(&self, draft: &mut Draft) {
        let growth = ClaimGrowth::observe(self, &mut draft.plan);
        let window = self.window();
        if self.frame.pace.is_paused || self.spec.update.on_delete {
            self.explain_held_updates(&window, &growth, draft);
        } else {
            let mut budget = self.budget(&growth);
            for member in self.active().rev().filter(|member| member.is_marked()) {
                match budget.spend(member, growth.is_down(member)) {
                    Ok(()) => self.delete(member, Intent::Delete, "Deleted pod", draft),
                    Err(reason) => draft.plan.wait(reason, member.name(), ""),
                }
            }
            for member in window {
                self.bring_up_to_date(member, &growth, &mut budget, draft);
            }
        }
        // A pod that can never get its new size has counted as down since its resize began, so recreating it needs
        // no budget.
        for member in self.active() {
            if let Some(obstacle) = self.frame.steps.resize_obstacle(member.pod)
                && !draft.handled.contains(&member.ordinal)
            {
                self.recreate(member, obstacle, draft);
            }
        }
    }

    fn active(&self) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.wanted_members().filter(|member| member.pod.is_active())
    }

    fn budget(&self, growth: &ClaimGrowth<'_>) -> UpdateBudget {
        let limit = self.spec.update_budget();
        let holds_up =
            |ordinal: &u32| !self.members.get(ordinal).is_some_and(|it| self.unblocks_higher_ordinals(it));
        let repairable = if self.spec.parallel { None } else { self.wanted.iter().find(holds_up) };
        let is_settled = || self.first_unavailable().is_none() && self.surplus_members().next().is_none();
        UpdateBudget {
            left: limit.saturating_sub(self.count_down(|member| !growth.is_down(member))),
            left_serving: limit.saturating_sub(self.count_down(|member| member.is_serving)),
            is_open: self.spec.parallel || is_settled(),
            repairable,
        }
    }

    /// The pods that neither the partition nor a stage keeps as they are, in the order of their updates.
    fn window(&self) -> Vec<&Member<'a>> {
        let update = &self.spec.update;
        let mut pods: Vec<_> = self.active().rev().filter(|member| !member.is_marked()).collect();
        let size = match &update.unordered {
            None => pods.partition_point(|member| member.rank >= Some(self.partition())),
            Some(priority) => {
                let mut sorted: Vec<_> = pods.iter().map(|member| member.pod).collect();
                self.frame.downloads().pulled_first(&mut sorted);
                order::by_priority(&mut sorted, priority);
                let ordinals = sorted.iter().filter_map(|pod| names::split_ordinal(&pod.meta.name));
                pods = ordinals.filter_map(|(_, ordinal)| self.members.get(&ordinal)).collect();
                pods.sort_by_key(|member| {
                    let is_up = self.frame.pace.window.is_some() && member.pod.is_ready();
                    (!member.is_new, order::chosen_rank(member.pod), self.frame.trial_rank(member.pod), is_up)
                });
                pods.len().saturating_sub(self.staged_partition() as usize)
            }
        };
        let is_rolling_back = self.frame.pace.is_rolling_back;
        let kept = pods.split_off(size);
        pods.extend(kept.into_iter().filter(|member| is_rolling_back && !member.is_new));
        if self.frame.pace.window.is_some() {
            let (ranks, is_held) = (self.stage_ranks(), self.frame.pace.is_held);
            pods.retain(|it| it.is_new || (!is_held && it.rank.is_some_and(|rank| ranks.contains(rank))));
            pods.sort_by_cached_key(|member| self.frame.trial_rank(member.pod));
        }
        pods
    }

    /// Decides how the pod is updated, or returns `None` if it is up to date.
    fn method(&self, member: &Member<'a>, growth: &ClaimGrowth<'_>) -> Option<Method> {
        let lacking = self.claims.lacking_in(member.pod, member.ordinal);
        let lacking =
            lacking.map(|template| format!("claim template {template} cannot be added to a running pod"));
        match lacking.or_else(|| growth.needs_remount(member)) {
            Some(cause) if self.spec.update.policy == PodUpdatePolicy::InPlaceOnly => {
                Some(Method::Impossible(cause))
            }
            Some(cause) => Some(Method::Recreate(cause)),
            None => {
                (!member.is_new).then(|| self.frame.steps.method(member.pod, self.frame.history.update()))
            }
        }
    }

    fn is_outdated(&self, member: &Member<'a>, growth: &ClaimGrowth<'_>) -> bool {
        !member.is_new
            || self.claims.lacking_in(member.pod, member.ordinal).is_some()
            || growth.needs_remount(member).is_some()
    }

    fn bring_up_to_date(
        &self,
        member: &Member<'a>,
        growth: &ClaimGrowth<'_>,
        budget: &mut UpdateBudget,
        draft: &mut Draft,
    ) {
        let (is_down, is_outdated) = (growth.is_down(member), self.is_outdated(member, growth));
        let resizes = growth.resizes(member, &mut draft.plan);
        // A refused resize is tried again and again, and must not hold up the pod meanwhile.
        let (refused, resizes): (Vec<_>, Vec<_>) =
            resizes.into_iter().partition(|resize| self.snapshot.reconcile.is_failing(resize));
        growth.retry(refused, &mut draft.plan);
        let awaits_claims = member.is_serving && (!resizes.is_empty() || growth.delays_update(member));
        if resizes.is_empty() && (awaits_claims || !is_outdated) {
            return;
        }
        let before = (budget.left, budget.left_serving);
        if let Err(reason) = budget.spend(member, is_down) {
            return draft.plan.wait(reason, member.name(), "");
        }
        draft.plan.actions.extend(resizes);
        match if awaits_claims { None } else { self.method(member, growth) } {
            None => {}
            Some(Method::Impossible(cause)) => {
                (budget.left, budget.left_serving) = before;
                draft.plan.wait(WaitReason::InPlaceNotPossible, member.name(), &cause);
            }
            Some(Method::Recreate(cause)) => self.recreate(member, &cause, draft),
            Some(Method::InPlace(_)) if self.frame.downloads().holds(member.pod, &mut draft.plan) => {}
            Some(Method::InPlace(work)) => {
                draft.handled.insert(member.ordinal);
                self.frame.steps.update_in_place(
                    member.pod,
                    self.frame.history.update(),
                    *work,
                    &mut draft.plan,
                );
            }
        }
    }

    fn recreate(&self, member: &Member<'_>, cause: &str, draft: &mut Draft) {
        let text =
            draft.plan.explain_recreation(&member.pod.meta.name, &self.frame.history.update().name, cause);
        self.delete(member, Intent::Recreate, &text, draft);
    }

    /// Reports the updates and deletions that a pause or `OnDelete` holds back.
    fn explain_held_updates(&self, window: &[&Member<'a>], growth: &ClaimGrowth<'_>, draft: &mut Draft) {
        let (plan, is_paused) = (&mut draft.plan, self.frame.pace.is_paused);
        let why = if is_paused { "the rollout is paused" } else { "the strategy is OnDelete" };
        let marked: Vec<_> = self.active().filter(|member| member.is_marked()).collect();
        if !marked.is_empty() {
            let text = format!("Pods labelled specified-delete stay while {why}");
            plan.events.push(Event::warning("SpecifiedDeleteIgnored", text));
        }
        let is_due = |member: &&&Member<'a>| self.is_outdated(member, growth) || growth.is_too_small(member);
        let due: Vec<_> = window.iter().filter(is_due).chain(&marked).collect();
        if !is_paused {
            return due.iter().for_each(|member| plan.wait(WaitReason::OnDelete, member.name(), ""));
        }
        if !due.is_empty() {
            plan.wait(WaitReason::Paused, "", &format!("{} still to update", due.len()));
        }
    }
}
