//! Finds out early whether the API server refuses an in-place update, and decides what becomes of the pod then.

use std::collections::HashMap;

use refit_api::json::items;
use refit_api::{PodUpdatePolicy, Quantity};
use refit_cache::Pod;
use refit_cache::pod::{Container, LifecycleState, Resize};
use refit_inplace_update::{self as inplace, Work};
use refit_runtime::{Action, Cause, Failure, Intent, Plan, Write};

use super::PodSteps;
use crate::{TemplateRevision, hooks};

pub(super) fn of_updates(failures: &[Failure]) -> HashMap<&str, &Failure> {
    let is_refusal = |it: &&Failure| it.intent == Intent::UpdateInPlace && it.error.cause == Cause::Refused;
    failures.iter().filter(is_refusal).map(|failure| (failure.subject.as_str(), failure)).collect()
}

impl PodSteps<'_> {
    /// If a resize that has begun can never finish, and the policy allows a new pod instead, says why. The text is
    /// worded to follow "because".
    pub fn resize_obstacle(&self, pod: &Pod) -> Option<&'static str> {
        let update = pod.update.as_deref().filter(|_| self.may_recreate())?;
        if pod.resize == Some(Resize::Infeasible) && update.state.update_resources && update.grace.is_none() {
            return Some(inplace::NODE_TOO_SMALL);
        }
        self.lasting_refusal(pod).filter(|_| inplace::has_resize_ahead(pod))
    }

    /// Says why the pod's refused resize calls for a new pod, if it does.
    pub(super) fn lasting_refusal(&self, pod: &Pod) -> Option<&'static str> {
        let failure = self.refused.get(pod.meta.name.as_str()).filter(|_| self.may_recreate())?;
        inplace::lasting_resize_obstacle(&failure.error.message)
    }

    fn may_recreate(&self) -> bool {
        self.strategy.policy == PodUpdatePolicy::InPlaceIfPossible
    }

    /// Returns the dry runs that come before the pod is touched. The answer to a resize depends on the pod and its
    /// node. An image is tried only until one pod has it, and again while any update is refused.
    pub(super) fn dry_runs(&self, pod: &Pod, target: &TemplateRevision, work: &Work) -> Vec<Write> {
        let is_in_doubt = || !self.refused.is_empty() || !self.is_accepted(target);
        match work.resizes() || (!work.is_instant() && is_in_doubt()) {
            true => work.dry_runs(pod, &self.options),
            false => Vec::new(),
        }
    }

    fn is_accepted(&self, revision: &TemplateRevision) -> bool {
        let has_it = |pod: &&Pod| self.history.is_at(pod, revision) && inplace::is_written(pod);
        let mut accepted = self.accepted.borrow_mut();
        *accepted.entry(revision.name.clone()).or_insert_with(|| self.pods.iter().any(has_it))
    }

    /// Returns the pod to its Services if its update was refused after it had left them. This write and the retry are
    /// both conditional on the pod's present state, so only one of them takes effect.
    pub(super) fn serve_while_refused(&self, pod: &Pod, plan: &mut Plan) {
        if self.refused.contains_key(pod.meta.name.as_str())
            && let Some(mut edit) = inplace::return_to_service(pod, &self.options)
        {
            // Without the gate, nothing would take the pod out of service again for the retry.
            if pod.spec.has_in_place_gate {
                hooks::lift_hold_for_update(pod, &mut edit);
            }
            plan.actions.extend(self.action(Intent::Maintain, pod, edit));
        }
    }

    /// Keeps asking for the refused resize of each pod whose recreation waits for a hook or a budget. The runtime
    /// forgets a failure whose action is no longer planned, and the pod would then be updated in place again.
    pub(crate) fn remember_lasting_refusals(&self, plan: &mut Plan) {
        let target = self.history.update();
        for pod in self.pods.iter().filter(|pod| pod.is_active() && self.lasting_refusal(pod).is_some()) {
            let has =
                |intent| plan.actions.iter().any(|it| it.intent == intent && it.subject == pod.meta.name);
            let is_leaving = has(Intent::Recreate) || pod.state == Some(LifecycleState::PreparingDelete);
            if is_leaving
                && !has(Intent::UpdateInPlace)
                && let Some(Ok(change)) = self.history.of(pod).map(|own| self.change(own, target)).as_deref()
            {
                let work = self.work(change, pod, target);
                if work.resizes() {
                    let writes = work.dry_runs(pod, &self.options);
                    plan.actions.push(Action::new(Intent::UpdateInPlace, &pod.meta.name, writes));
                }
            }
        }
    }

    /// Whether `target` is the revision that last worked, and no template had the container's present value. A webhook
    /// has then set that value, and writing the template's might be refused like the resize that is being undone.
    pub(super) fn returns_to_foreign_size(
        &self,
        target: &TemplateRevision,
        container: &Container,
        section: &str,
        resource: &str,
    ) -> bool {
        let had_it = |revision: &TemplateRevision| {
            let template = revision.template.to_value();
            items(&template["spec"]["containers"]).iter().filter(|it| it["name"] == *container.name).any(
                |it| {
                    let of = |section: &str| Quantity::from_json(&it["resources"][section][resource]);
                    of(section).or_else(|| of("limits")) == container.resources.get(section, resource)
                },
            )
        };
        self.history.last_worked().is_some_and(|worked| worked.is_equivalent_to(target))
            && !self.history.revisions().iter().any(had_it)
    }
}
