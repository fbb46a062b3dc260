//! Moving the nodes in the window to the present template, within `maxUnavailable` or `maxSurge`.

use refit_api::{PodUpdatePolicy, WaitReason};
use refit_rollout::Method;
use refit_runtime::{Event, Intent};

use super::{Draft, Member, Outcome, Planner, Site};

/// How much a node's agent can be relied on, worst first.
///
/// An agent may be taken down while fewer than `maxUnavailable` nodes are worse off than its own. So an
/// unready one always may, and one that is merely young never joins more than the budget allows.
#[derive(Clone, Copy, PartialEq)]
enum Health {
    Down,
    /// Ready, but in the middle of a change, or on the new template for less than `minReadySeconds`.
    Unproven,
    /// Ready on an older template for less than `minReadySeconds`.
    Young,
    Available,
}

impl Health {
    fn of(site: &Site<'_>) -> Health {
        // The pod of a failed node may be reported ready for a while longer.
        let ready = site.kept().find(|member| member.pod.is_ready() && !site.has_failed());
        let Some(member) = ready else { return Health::Down };
        if !member.is_serving || has_duplicate(site) {
            return Health::Unproven;
        }
        match (member.is_available, member.is_new) {
            (true, _) => Health::Available,
            (false, true) => Health::Unproven,
            (false, false) => Health::Young,
        }
    }
}

type Candidate<'s, 'a> = (&'s Site<'a>, &'s Member<'a>);

impl<'a> Planner<'a> {
    /// Returns the nodes that are to get a new pod beside their old one.
    pub(super) fn update(&self, draft: &mut Draft<'a>) -> Vec<&Site<'a>> {
        let (surges, strategy) = (self.limits.max_surge > 0, &self.spec.update);
        // A pod on an ineligible node could not be replaced, so it stays as it is.
        let window = self
            .eligible()
            .rev()
            .filter(|site| site.is_in_window && !site.is_spared && site.kept().count() == 1);
        let candidates = window.filter_map(|site| Some((site, site.kept().next()?)));
        let is_wanted = |(_, member): &Candidate<'_, 'a>| {
            !member.is_new || (!surges && self.frame.steps.has_outgrown_its_node(member.pod))
        };
        let wanted: Vec<_> = candidates.filter(is_wanted).collect();
        let spared = self.sites.iter().filter(|site| site.is_spared).count();
        if spared > 0 {
            let detail =
                format!("resuming removes the pods of {spared} nodes that the template does not fit");
            draft.plan.wait(WaitReason::Paused, "", &detail);
        }
        if strategy.on_delete {
            wanted.iter().for_each(|(_, old)| draft.plan.wait(WaitReason::OnDelete, &old.pod.meta.name, ""));
        } else if self.frame.pace.is_paused && !wanted.is_empty() {
            draft.plan.wait(WaitReason::Paused, "", &format!("{} still to update", wanted.len()));
        } else if surges {
            return self.surge(wanted, draft);
        } else {
            self.replace(wanted, draft);
        }
        Vec::new()
    }

    fn replace(&self, mut wanted: Vec<Candidate<'_, 'a>>, draft: &mut Draft<'a>) {
        let mut nodes_by_health = [0; 4];
        for site in self.eligible().filter(|site| !site.is_held_back) {
            nodes_by_health[Health::of(site) as usize] += 1;
        }
        if !self.is_proven() {
            nodes_by_health[Health::Down as usize] +=
                self.failed().filter(|site| !site.is_eligible()).count();
        }
        // Agents that are down go first, so that `burstReplicas` never keeps a fix from them.
        wanted.sort_by_key(|(_, member)| member.pod.is_ready());
        for (site, member) in wanted {
            let health = Health::of(site);
            let worse_off: usize = nodes_by_health[..health as usize].iter().sum();
            // A duplicate makes its node count against the others, but its agent no cheaper to take down.
            if health != Health::Down && (worse_off >= self.limits.max_unavailable || has_duplicate(site)) {
                draft.plan.wait(WaitReason::MaxUnavailable, &member.pod.meta.name, "");
                continue;
            }
            nodes_by_health[health as usize] -= 1;
            nodes_by_health[Health::Down as usize] += 1;
            self.take_down(member, draft);
        }
    }

    fn take_down(&self, member: &Member<'a>, draft: &mut Draft<'a>) {
        let (pod, target) = (member.pod, self.frame.history.update());
        let may_stay = self.spec.update.policy == PodUpdatePolicy::InPlaceIfPossible;
        let method = if member.is_new {
            Method::Recreate("its node cannot resize it".into())
        } else if may_stay && !pod.spec.has_in_place_gate {
            Method::Recreate("it was created without the InPlaceUpdateReady gate".into())
        } else {
            self.frame.steps.method(pod, target)
        };
        match method {
            Method::InPlace(_) if draft.updates >= self.limits.burst => return,
            Method::InPlace(work) => {
                self.frame.steps.update_in_place(pod, target, *work, &mut draft.plan);
                let is_failing =
                    draft.plan.actions.last().is_some_and(|a| self.snapshot.reconcile.is_failing(a));
                draft.updates += usize::from(!is_failing);
            }
            Method::Recreate(cause) | Method::Impossible(cause) => {
                let why = may_stay.then(|| {
                    let text = draft.plan.explain_recreation(&pod.meta.name, &target.name, &cause);
                    Event {
                        subject: Some(pod.meta.name.clone()),
                        ..Event::normal("SuccessfulUpdatePodReCreate", text)
                    }
                });
                self.delete(member, Intent::Recreate, why, draft);
            }
        }
        draft.picked.insert(&pod.meta.name);
    }

    fn surge<'s>(&self, wanted: Vec<Candidate<'s, 'a>>, draft: &mut Draft<'a>) -> Vec<&'s Site<'a>> {
        let is_proven = self.is_proven();
        let holds_a_place = |site: &&Site<'_>| {
            (site.is_eligible() && is_surging(site)) || (!is_proven && is_broken_by_update(site))
        };
        let mut surging = self.sites.iter().filter(holds_a_place).count();
        let mut chosen = Vec::new();
        for (site, old) in wanted.into_iter().filter(|(site, _)| !is_surging(site)) {
            if !old.pod.is_ready() {
                // The old pod goes as soon as the new one exists.
                chosen.push(site);
            } else if surging < self.limits.max_surge {
                surging += 1;
                chosen.push(site);
            } else {
                draft.plan.wait(WaitReason::MaxSurge, &old.pod.meta.name, "");
            }
        }
        chosen
    }
}

fn has_duplicate(site: &Site<'_>) -> bool {
    site.pods.iter().any(|other| other.is_live() && !other.is_kept)
}

/// The old pod may be gone by the time that the new one, or its node, fails.
fn is_broken_by_update(site: &Site<'_>) -> bool {
    let is_broken = |member: &Member<'_>| member.is_new && member.pod.node.is_some() && !member.is_serving;
    site.has_failed()
        || (site.is_eligible() && site.outcome != Outcome::DownBefore && site.pods.iter().any(is_broken))
}

/// A second pod holds its node's place in `maxSurge` until it is deleted, also while the preDelete hook has it.
fn is_surging(site: &Site<'_>) -> bool {
    site.pods.iter().filter(|member| !member.pod.meta.terminating).count() > 1
}
