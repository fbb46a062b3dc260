//! What a set's revisions say about its staged rollout. The controller and the webhook must agree on this.

use refit_api::names::revision_hash;
use refit_cache::Revision;
use refit_rollout::current::is_steered_by_kruise_rollouts;
use refit_rollout::stages::{self, AppliedPolicy};

use super::{SetHistory, SetRevision, set_revision_of};

impl<'a> SetHistory<'a> {
    /// The latest revision, once it is stored and has the highest number.
    pub(crate) fn target(&self) -> Option<&'a Revision> {
        self.stored.filter(|stored| self.own.iter().all(|other| other.number <= stored.number))
    }

    /// The revision that last passed.
    pub(crate) fn good(&self) -> Option<SetRevision<'a>> {
        set_revision_of(stages::good(self.own.iter().copied())?)
    }

    /// Why the latest revision cannot be tried on a few running pods.
    pub(crate) fn reason_to_skip(&self) -> Option<&'static str> {
        if !self.spec.update.is_rolling {
            return Some("the strategy is NotUpdate");
        } else if is_steered_by_kruise_rollouts(&self.set.meta) {
            return Some("Kruise Rollouts steers the set");
        }
        let (good, latest) = (self.good()?.content, &self.spec.content);
        if good.hash_without_image != latest.hash_without_image {
            Some("the sidecars differ in more than their images, which running pods cannot take")
        } else {
            (good.hash == latest.hash).then_some("no sidecar's image differs from the good revision's")
        }
    }

    /// Returns the good revision while new pods must get it instead of the latest. That begins with the edit itself,
    /// before the controller has stored anything.
    pub(crate) fn stand_in(&self, policy: Option<&AppliedPolicy>) -> Option<SetRevision<'a>> {
        let target = self.target();
        if !stages::has_a_say(policy, target) {
            return None;
        }
        let is_held = match target.map(|target| (target.number, stages::record_of(target))) {
            Some((_, Err(_))) => true,
            Some((number, Ok(Some(record)))) if record.number == number => record.phase.holds_pods(),
            _ => {
                self.reason_to_skip().is_none()
                    && !stages::has_passed_lately(revision_hash(&self.latest_name), &self.own)
            }
        };
        self.good().filter(|_| is_held)
    }
}
