//! Evicting a pod whose file system grows only when it is mounted again.

use refit_api::keys;
use refit_api::volumeresize::ClaimState;
use refit_cache::Pod;
use refit_runtime::{Event, Target, Verb, Write};

use super::{Draft, Planner, Purpose};

impl Planner<'_> {
    pub(super) fn restart(&mut self, plan: &mut Draft) {
        let mut is_taken = false;
        for at in 0..self.members.len() {
            let member = &self.members[at];
            let Some(pod) = member.pod.filter(|_| member.state == ClaimState::RestartRequired) else {
                continue;
            };
            let next_in_line = || is_taken.then(|| "pods are evicted one at a time".to_owned());
            if let Some(why) = self.why_not_evict(pod).or_else(next_in_line) {
                self.members[at].message += &format!(", but {why}");
            } else if self.snapshot.refusal.is_none() {
                is_taken = true;
                plan.writes.push(Write { target: Target::any_state(pod), verb: Verb::Evict });
                let text =
                    format!("Evicted pod {} to finish growing {}", pod.meta.name, member.claim.meta.name);
                plan.events.push(Event::normal("Evicted", text));
            }
        }
    }

    fn why_not_evict(&self, pod: &Pod) -> Option<String> {
        let is_its_node = |name: &str| pod.node.as_deref() == Some(name);
        Some(if let Some(cloneset) = &self.set.cloneset {
            match cloneset.scale.reuse_claims {
                true => "Refit replaces no pod of a CloneSet for this; if you evict it, its replacement gets the claim".into(),
                false => "claim reuse is off, so the claim would be deleted with the pod".into(),
            }
        } else if !self.spec.may_restart {
            "restartPolicy is Never".into()
        } else if self.spec.paused {
            "this VolumeResize is paused".into()
        } else if pod.meta.terminating {
            "it is still terminating".into()
        } else if !pod.meta.is_controlled_by(&self.set.meta) {
            "the set has not adopted it".into()
        } else if !self.snapshot.nodes.iter().any(|node| node.is_ready && is_its_node(&node.meta.name)) {
            "its node is not ready".into()
        } else if !self.is_updated(pod) {
            "it might come back at another revision".into()
        } else if let Some(why) = self.why_unsettled(Some(pod)) {
            why
        } else if self.members.iter().any(|it| it.pod == Some(pod) && it.state == ClaimState::Growing) {
            "another of its claims is still growing".into()
        } else {
            format!("the eviction is refused: {}", self.snapshot.refusal_of(Purpose::Restart)?.message)
        })
    }

    pub(super) fn own_pods(&self) -> impl Iterator<Item = &Pod> {
        self.snapshot.pods.iter().map(|pod| &**pod).filter(|pod| pod.meta.is_controlled_by(&self.set.meta))
    }

    pub(super) fn is_updated(&self, pod: &Pod) -> bool {
        let revision = pod.meta.labels.get(keys::REVISION);
        revision.is_some() && revision == self.set.update_revision.as_deref()
    }

    /// Why the set does not have exactly its replicas, all ready.
    pub(super) fn why_unsettled(&self, except: Option<&Pod>) -> Option<String> {
        let mut others = self.own_pods().filter(|pod| except.is_none_or(|it| it.meta.uid != pod.meta.uid));
        if let Some(pod) = others.find(|pod| !pod.is_settled()) {
            return Some(format!("pod {} is not ready", pod.meta.name));
        }
        let (count, replicas) = (self.own_pods().count(), self.set.replicas);
        (count != replicas as usize).then(|| format!("the set has {count} pods instead of {replicas}"))
    }
}
