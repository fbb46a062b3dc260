//! Checking that every claim can grow, and then raising them in turn.

use refit_api::volumeresize::ClaimState;
use refit_runtime::{Event, Target, Write};
use serde_json::json;

use super::claims::{Member, OUR_REQUEST};
use super::reason::{Reason, ReasonAndMessage};
use super::{Draft, Planner, Purpose};
use crate::manifest;

impl Planner<'_> {
    /// Returns why the sizes cannot be granted. No claim is written then.
    pub(super) fn grow(&self, plan: &mut Draft) -> Option<ReasonAndMessage> {
        self.members.iter().filter_map(|member| member.changes_at).for_each(|time| plan.look_again_at(time));
        let too_small: Vec<_> = self.members.iter().filter(|member| member.is_too_small()).collect();
        let obstacle = self.shrinkage().or_else(|| self.fixed_size(&too_small)).or_else(|| self.refusal());
        if obstacle.is_some() || self.spec.paused || self.snapshot.refusal.is_some() {
            return obstacle;
        }
        let raised = self.next_to_raise(&too_small);
        let is_new = self.snapshot.resize.status.accepted_sizes != manifest::printed(&self.targets);
        if !too_small.is_empty() && (!raised.is_empty() || (is_new && !self.is_halted())) {
            let growth = too_small.iter().map(|Member { claim, target, .. }| {
                (claim.spec.class.clone().unwrap_or_default(), target.saturating_sub(claim.spec.request))
            });
            plan.growth = growth.collect();
            for member in too_small.iter().filter(|_| is_new) {
                plan.writes.push(resize(member).dry_run());
            }
        }
        for member in self.members.iter().filter(|member| member.can_be_lowered()).chain(raised) {
            let name = &member.claim.meta.name;
            plan.writes.push(resize(member));
            let text = format!("Asked for {} for claim {name}", member.target);
            plan.events.push(Event::normal("SuccessfulResize", text));
        }
        None
    }

    /// Returns whether a claim has failed to grow. No further claim is raised then, since it would probably fail
    /// too.
    pub(super) fn is_halted(&self) -> bool {
        self.members.iter().any(|member| member.state == ClaimState::Failed)
    }

    fn next_to_raise<'m>(&self, too_small: &[&'m Member<'m>]) -> Vec<&'m Member<'m>> {
        // A claim that is already growing counts toward the limit anyway, and a larger size may cure its failure.
        let (under_way, idle): (Vec<_>, Vec<_>) = too_small.iter().partition(|it| it.claim.is_growing());
        let counts_as_concurrent = |member: &&Member<'_>| match member.state {
            // If Refit may not restart pods, the other claims go on, so that the user can restart all pods in one
            // go.
            ClaimState::RestartRequired => self.spec.may_restart,
            _ => member.claim.is_growing() && !member.is_grown(),
        };
        let taken = self.members.iter().filter(counts_as_concurrent).count();
        let free =
            if self.is_halted() { 0 } else { (self.spec.max_concurrent as usize).saturating_sub(taken) };
        under_way.into_iter().chain(idle.into_iter().take(free)).collect()
    }

    /// Finds a size that is below the requests of all claims of its template. A single claim that was grown further
    /// by hand does not count.
    fn shrinkage(&self) -> Option<ReasonAndMessage> {
        self.targets.iter().find_map(|(template, target)| {
            let of_template = self.members.iter().filter(|member| member.template == *template);
            let floors =
                of_template.map(|it| if it.can_be_lowered() { it.target } else { it.claim.spec.request });
            let floor = floors.min().or(self.set.sizes.get(template).copied())?;
            (*target < floor).then(|| {
                let message =
                    format!("volumes cannot shrink: {template} is at {floor}, above the {target} asked for");
                ReasonAndMessage::new(Reason::ShrinkNotSupported, message)
            })
        })
    }

    fn fixed_size(&self, too_small: &[&Member<'_>]) -> Option<ReasonAndMessage> {
        too_small.iter().find_map(|member| {
            let name = member.claim.spec.class.as_deref().unwrap_or_default();
            let why = match self.snapshot.classes.iter().find(|class| class.meta.name == name) {
                Some(class) if class.allows_expansion => return None,
                Some(_) => format!("its StorageClass {name} does not say allowVolumeExpansion: true"),
                None if name.is_empty() => "it has no StorageClass".to_owned(),
                None => format!("its StorageClass {name} does not exist"),
            };
            Some(ReasonAndMessage::new(
                Reason::ExpansionNotAllowed,
                format!("claim {} cannot grow: {why}", member.claim.meta.name),
            ))
        })
    }

    fn refusal(&self) -> Option<ReasonAndMessage> {
        let refusal = self.snapshot.refusal.as_ref()?;
        match refusal.purpose {
            Purpose::FitQuota => Some(ReasonAndMessage::new(Reason::QuotaExceeded, &refusal.message)),
            Purpose::Grow => {
                let reason = if refusal.message.contains("exceeded quota") {
                    Reason::QuotaExceeded
                } else {
                    Reason::ResizeRefused
                };
                Some(ReasonAndMessage::new(reason, format!("claim {}: {}", refusal.subject, refusal.message)))
            }
            _ => None,
        }
    }
}

fn resize(member: &Member<'_>) -> Write {
    let size = member.target.to_string();
    let patch = json!({
        "metadata": {"annotations": {OUR_REQUEST: size}},
        "spec": {"resources": {"requests": {"storage": size}}},
    });
    Write::patch(Target::unchanged(member.claim), patch)
}
