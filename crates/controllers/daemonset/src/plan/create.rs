//! Creating a pod for each node that needs one.

use std::collections::HashSet;

use refit_api::PodUpdatePolicy;
use refit_cache::Name;
use refit_pods::{NewPod, names, per_node};
use refit_rollout::TemplateRevision;
use refit_runtime::{Action, Intent, Plan};
use refit_scheduling::Fit;

use super::{NodeState, Planner, TEMPLATE_GENERATION};

impl<'a> Planner<'a> {
    /// The nodes that have no pod and may get one now.
    pub(super) fn vacancies(&self) -> Vec<&NodeState<'a>> {
        let (backoff, now) = (self.snapshot.backoff, self.snapshot.reconcile.now);
        let is_backing_off =
            |node: &NodeState<'_>| node.pods.iter().any(|member| backoff.holds(member.pod, now).is_some());
        let vacant = self.nodes.iter().filter(|node| node.is_vacant(self.limits.max_surge > 0));
        vacant.filter(|node| !node.is_held_back && !is_backing_off(node)).collect()
    }

    pub(super) fn create(&self, mut nodes: Vec<&NodeState<'a>>, plan: &mut Plan) {
        if nodes.is_empty() {
            return;
        }
        let reconcile = &self.snapshot.reconcile;
        let mut random = fastrand::Rng::with_seed(reconcile.seed);
        if reconcile.failures.iter().any(|failure| failure.intent == Intent::Create) {
            // Only the first creation is tried now, and the refusal may have been about one node alone.
            random.shuffle(&mut nodes);
        }
        let latest = self.prototype(self.frame.history.update());
        let previous = self.held.and_then(|held| Some((held, per_node::placement(&held.template).ok()?)));
        let revisions = previous.iter().map(|(revision, _)| *revision).chain([self.frame.history.update()]);
        let most = revisions.map(TemplateRevision::creations_per_plan).fold(self.limits.burst, usize::min);
        let previous = previous.map(|(revision, placement)| (self.prototype(revision), placement));
        for (node, name) in nodes.iter().take(most).zip(self.names(random)) {
            let previous = previous.as_ref().filter(|(_, placement)| {
                (self.frame.pace.is_paused || !node.is_in_window) && placement.fit(node.view) == Fit::Eligible
            });
            let mut pod = previous.map_or(&latest, |(pod, _)| pod).clone();
            match self.snapshot.assign_pods_by_scheduler {
                true => per_node::pin(&mut pod, &node.view.meta.name),
                false => per_node::bind(&mut pod, &node.view.meta.name),
            }
            let creation = Action::new(Intent::Create, &name, vec![pod.into_write(&name)]);
            let creation = Action { fails_together: true, ..creation };
            plan.actions.push(creation.announced("SuccessfulCreate", "Created pod"));
        }
    }

    fn prototype(&self, revision: &TemplateRevision) -> NewPod {
        let updates_in_place = self.spec.update.policy == PodUpdatePolicy::InPlaceIfPossible;
        let mut pod = self.frame.workload.new_pod(revision, updates_in_place);
        per_node::add_tolerations(&mut pod);
        if let Some(generation) = self.spec.template_generation.as_ref().filter(|g| g.parse::<u64>().is_ok())
        {
            pod.label(TEMPLATE_GENERATION, generation);
        }
        pod
    }

    /// Yields unused names. The names of failed creations come first, since the runtime tracks a failure by its name.
    fn names(&self, random: fastrand::Rng) -> impl Iterator<Item = Name> {
        let failed =
            self.snapshot.reconcile.failures.iter().filter(|failure| failure.intent == Intent::Create);
        let is_revision =
            |name: &Name| self.frame.history.revisions().iter().any(|revision| revision.name == *name);
        let retried = failed.map(|failure| failure.subject.clone()).filter(move |name| !is_revision(name));
        let fresh = names::generated(&self.frame.workload.meta.name, random);
        let mut chosen = HashSet::new();
        retried.chain(fresh).filter(move |name| self.pod_named(name).is_none() && chosen.insert(name.clone()))
    }
}
