//! Scaling up.

use std::collections::HashSet;

use refit_api::keys;
use refit_cache::pod::LifecycleState;
use refit_rollout::{NewClaim, NewPod, Version};
use refit_runtime::{Action, Event, Intent, Plan, Target, WaitReason, Write};

use super::{Draft, Planner};

/// No vowels, so that no id spells a word.
const ID_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const ID_LENGTH: usize = 5;

impl<'a> Planner<'a> {
    pub(super) fn create_missing(&self, draft: &mut Draft<'a>) {
        let (numbers, plan) = (&self.numbers, &mut draft.plan);
        let missing = numbers.target() - numbers.counted;
        let limit =
            self.spec.scale.max_unavailable.map(|limit| i64::from(limit.round_up(self.spec.replicas)));
        let allowed = limit.map_or(missing, |limit| missing.min((limit - numbers.disrupted).max(0)));
        if allowed < missing {
            plan.wait(WaitReason::ScaleLimit, "", &format!("{} still to create", missing - allowed));
            plan.events
                .push(Event::warning("ScaleUpLimited", "scaleStrategy.maxUnavailable holds back new pods"));
        }
        let Ok(wanted @ 1..) = usize::try_from(allowed) else { return };

        let old = usize::try_from(numbers.old_target - numbers.counted_old).unwrap_or(0);
        let [old_pod, new_pod] = [self.current, self.history.update()].map(|version| self.prototype(version));
        let most = self.current.creations_per_plan().min(self.history.update().creations_per_plan());
        for (at, id) in self.choose_ids(wanted.min(most), plan).iter().enumerate() {
            plan.actions.push(self.creation(if at < old { old_pod.clone() } else { new_pod.clone() }, id));
        }
    }

    /// Up to `wanted` ids: fewer if kept claims have to wait until their last pod is gone.
    fn choose_ids(&self, mut wanted: usize, plan: &mut Plan) -> Vec<String> {
        let mut taken: HashSet<String> = self
            .snapshot
            .pods
            .iter()
            .filter_map(|pod| self.claims.id_in(&pod.meta.name))
            .map(Into::into)
            .collect();
        let is_usable = |id: &str| {
            let name = self.claims.pod_name(id);
            !self.spec.scale.pods_to_delete.contains(&name)
                && !self.claims.with_id(id).iter().any(|c| c.meta.terminating)
        };
        let mut ids = Vec::new();
        let mut kept = if self.spec.scale.reuse_claims { self.claims.unused() } else { Vec::new() };
        kept.sort_by_key(|unused| unused.last_pod.is_some());
        for unused in kept.iter().filter(|unused| is_usable(unused.id)).take(wanted) {
            taken.insert(unused.id.into());
            let Some(pod) = unused.last_pod else {
                ids.push(unused.id.to_owned());
                continue;
            };
            wanted -= 1;
            plan.wait(WaitReason::PodTerminating, &pod.meta.name, "its successor will reuse its claims");
            if !pod.meta.terminating {
                let deletion =
                    Action::new(Intent::Delete, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
                plan.actions.push(deletion.announced("SuccessfulDelete", "Deleted pod"));
            }
        }

        // A failed creation is tried again under the same name, so that claims made for it are not made anew.
        let failed = self.snapshot.pass.failures.iter().filter(|failure| failure.intent == Intent::Create);
        let retried = failed.filter_map(|failure| self.claims.id_in(&failure.subject));
        let retried = retried.filter(|id| id.len() == ID_LENGTH && is_usable(id)).map(str::to_owned);
        let mut random = fastrand::Rng::with_seed(self.snapshot.pass.seed);
        let mut letter = || char::from(ID_ALPHABET[random.usize(..ID_ALPHABET.len())]);
        let fresh = std::iter::repeat_with(|| (0..ID_LENGTH).map(|_| letter()).collect::<String>());
        let others = retried.chain(fresh.filter(|id| self.claims.with_id(id).is_empty()));
        let still_wanted = wanted - ids.len();
        ids.extend(others.filter(|id| taken.insert(id.clone())).take(still_wanted));
        ids
    }

    fn prototype(&self, version: &Version) -> NewPod {
        let mut pod = NewPod::new(&self.workload, version, true);
        pod.label(keys::TEMPLATE_HASH, version.hash());
        pod.set_state(LifecycleState::PreparingNormal, self.snapshot.pass.now);
        pod
    }

    fn creation(&self, mut pod: NewPod, id: &str) -> Action {
        let name = self.claims.pod_name(id);
        let claims: Vec<_> = self
            .spec
            .claim_templates
            .iter()
            .map(|template| NewClaim::new(&self.workload, template, &name))
            .collect();
        pod.label(keys::INSTANCE_ID, id);
        pod.mount(&claims);
        let exists =
            |claim: &NewClaim| self.claims.with_id(id).iter().any(|found| found.meta.name == claim.name);
        let claims = claims.into_iter().filter(|claim| !exists(claim)).map(|mut claim| {
            claim.label(keys::INSTANCE_ID, id);
            claim.set_owner(self.workload.controller_reference());
            claim.into_write(&self.workload)
        });
        let writes = claims.chain([pod.into_write(&self.workload, &name)]).collect();
        let action = Action { fails_together: true, ..Action::new(Intent::Create, &name, writes) };
        action.announced("SuccessfulCreate", "Created pod")
    }
}
