//! Restarts one pod's containers, alone or as part of an in-place update.

use refit_api::restart::RESTARTED_FOR;
use refit_api::{Gate, PodUpdatePolicy, keys};
use refit_cache::Pod;
use refit_inplace_update::{self as inplace, PodEdit, TemplateChange, Work};
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Intent, Plan};

use super::{Method, PodSteps};
use crate::TemplateRevision;

impl PodSteps<'_> {
    /// Returns the method for an update whose restarts cannot be made in place.
    pub(super) fn instead_of_restart(
        &self,
        pod: &Pod,
        change: &TemplateChange,
        work: &Work,
    ) -> Option<Method> {
        let mut left_to_daemon = work.left_to_daemon();
        if self.strategy.policy == PodUpdatePolicy::InPlaceOnly {
            let runs = |name: &String| pod.status_of(name).is_some_and(|it| it.running_since.is_some());
            return left_to_daemon
                .find(|name| runs(name))
                .and_then(|_| self.lack_of_daemon(pod))
                .map(Method::Impossible);
        }
        let obstacle = change.restart_obstacle(pod).map(str::to_owned);
        obstacle
            .or_else(|| left_to_daemon.next().and_then(|_| self.lack_of_daemon(pod)))
            .map(Method::Recreate)
    }

    /// Says why no daemon would restart the pod's containers, if none would.
    pub(crate) fn lack_of_daemon(&self, pod: &Pod) -> Option<String> {
        let (gate, node) = (Gate::DaemonWatchingPod, pod.node.as_deref().unwrap_or_default());
        match self.gates.is_on(gate) {
            false => Some(format!("a restart needs the node daemon, and feature gate {gate} is off")),
            true if pod.has_daemon_report => None,
            true => Some(format!("a restart needs the node daemon, and none has reported from node {node}")),
        }
    }

    /// Adds a restart that is due to an update that takes the pod down anyway.
    pub(super) fn with_due_restart(
        &self,
        pod: &Pod,
        target: &TemplateRevision,
        work: Work,
        edit: &mut PodEdit,
    ) -> Work {
        let causes = self.workload.restart_causes;
        if work.restarting().is_empty() || causes.of(pod).is_none() || self.lack_of_daemon(pod).is_some() {
            return work;
        }
        edit.annotate(RESTARTED_FOR, causes.new_record(pod));
        work.with_restart(pod, &target.template.to_value())
    }

    /// Begins a restart. The pod keeps its revision and its lifecycle state, so no hook is called.
    pub(crate) fn restart(&self, pod: &Pod, cause: &str, plan: &mut Plan) {
        let own = self.history.of(pod).unwrap_or(self.history.update());
        let work = Work::default().with_restart(pod, &own.template.to_value());
        let mut edit = PodEdit::default();
        edit.annotate(RESTARTED_FOR, self.workload.restart_causes.new_record(pod));
        let revision = pod.meta.labels.get(keys::REVISION).unwrap_or_default();
        let writes = inplace::begin(pod, work, revision, edit, &self.options);
        let action = Action::new(Intent::UpdateInPlace, &pod.meta.name, writes).because(cause.to_owned());
        let action = Action { disruption: Some(Disruption::Update), begins_update: true, ..action };
        plan.actions
            .push(action.announced("RestartingInPlace", format!("Restarting in place because {cause}:")));
    }

    /// Brings the record of a pod that needs no restart up to date.
    pub(crate) fn record_restart_causes(&self, pod: &Pod, plan: &mut Plan) {
        if let Some(record) = self.workload.restart_causes.new_record(pod) {
            let mut edit = PodEdit::default();
            edit.annotate(RESTARTED_FOR, Some(record));
            plan.actions.extend(self.action(Intent::Maintain, pod, edit));
        }
    }
}
