//! Removes the temporary surge pods of a set that keeps its claims. These pods are deleted with their claims, and the
//! permanent pods stay.

use refit_rollout::TemplateRevision;

use super::{Member, Planner, delete_order};

impl<'a> Planner<'a> {
    /// The revision that pods are being moved to.
    pub(super) fn rollout_target(&self) -> &'a TemplateRevision {
        if self.numbers.to_update < 0 { self.frame.current_or_update() } else { self.frame.history.update() }
    }

    /// Finds the temporary pods that the rollout no longer needs. A pod of an earlier revision is needed while it
    /// serves.
    pub(super) fn spent_temporary_pods(&self) -> Vec<&Member<'a>> {
        let (mut useful, mut spent): (Vec<_>, Vec<_>) =
            (self.members.iter()).filter(|member| member.is_temporary && !member.is_leaving()).partition(
                |member| member.is_serving || self.frame.history.is_at(member.pod, self.rollout_target()),
            );
        let allowed = usize::try_from(self.numbers.temporary.allowed).unwrap_or(0);
        if useful.len() > allowed {
            delete_order::sort(&mut useful, &self.spec.template, self.snapshot.node_label);
            spent.extend(useful.drain(..useful.len() - allowed));
        }
        spent
    }
}
