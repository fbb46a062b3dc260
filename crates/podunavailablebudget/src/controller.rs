//! Gathers snapshots from the caches, and says what wakes a budget.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use refit_api::Selector;
use refit_api::podunavailablebudget::Scope;
use refit_cache::{Key, Pod, Store};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};
use refit_webhook::pods::Reach;

use crate::availability::{is_available, related_budget};
use crate::census::{Census, covers};
use crate::plan::{Snapshot, plan, plan_invalid};
use crate::reports::Reports;
use crate::workloads::{Reader, Trust, Workloads};
use crate::{Budget, Spec};

const LOAD_RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Budgets {
    context: Context,
    budgets: Store<Budget>,
    pods: Store<Pod>,
    workloads: Workloads,
    reports: Reports,
    reach: Arc<Reach<Spec>>,
    queue: Arc<OnceLock<Queue>>,
    /// The budgets whose workloads are being loaded.
    loading: Arc<Mutex<HashSet<Key>>>,
}

pub(crate) fn spawn(
    context: &Context,
    workloads: Workloads,
    reports: Reports,
    reach: Arc<Reach<Spec>>,
    workers: usize,
) {
    let (budgets, pods) = (context.cache.store(), context.cache.store());
    let (queue, loading) = Default::default();
    let controller =
        Budgets { context: context.clone(), budgets, pods, workloads, reports, reach, queue, loading };
    let queue = controller.queue.get_or_init(|| refit_runtime::spawn(context, controller.clone(), workers));
    controller.reach.wake_on_change(queue);
    let this = controller.clone();
    controller.workloads.subscribe(move |namespace| {
        this.budgets.in_namespace(namespace).iter().for_each(|budget| this.wake(budget.meta.key()));
    });
    let this = controller.clone();
    controller.pods.subscribe(move |old, new| this.wake_budgets_of(old, new));
    let this = controller.clone();
    controller.budgets.subscribe(move |old, new| {
        // Its pods may now have to name another budget.
        let others =
            old.filter(|_| new.is_none()).map(|gone| this.budgets.in_namespace(&gone.meta.namespace));
        others.iter().flatten().for_each(|budget| this.wake(budget.meta.key()));
    });
}

impl Controller for Budgets {
    type Object = Budget;

    const NAME: &'static str = "podunavailablebudget-controller";
    const STATUS_IS_A_DECISION: bool = true;

    fn plan(&self, budget: &Budget, pass: Pass<'_>) -> Plan {
        let spec = match &budget.spec {
            Ok(spec) => spec,
            Err(error) => return plan_invalid(budget, error, pass.now),
        };
        let namespace = &budget.meta.namespace;
        let owners = self.workloads.reader(namespace, Trust::Fully);
        let Ok(census) = Census::take(spec, &self.pods.in_namespace(namespace), &owners) else {
            self.load_workloads(budget, owners);
            return Plan::default();
        };
        let snapshot = Snapshot {
            budget,
            spec,
            census,
            bypass: self.reach.bypass(budget),
            gates: self.context.gates,
            now: pass.now,
        };
        snapshot.undeleted().for_each(|pod| self.reports.not_deleted(pod, &budget.meta.name));
        plan(&snapshot, |pod| {
            let named = related_budget(pod).and_then(|name| self.budgets.get(namespace, name));
            named.is_some_and(|named| may_cover(&named, pod, &owners))
        })
    }

    fn pod_selector<'a>(&self, budget: &'a Budget) -> Option<&'a Selector> {
        match &budget.spec.as_ref().ok()?.scope {
            Scope::Selector(selector) => Some(selector),
            Scope::Target(_) => None,
        }
    }

    async fn read_others(&self, _budget: &Budget, version: u64) -> anyhow::Result<()> {
        self.workloads.forget_watches_behind(version);
        Ok(())
    }
}

impl Budgets {
    fn wake(&self, budget: Key) {
        self.queue.get().inspect(|queue| queue.wake(budget));
    }

    fn wake_budgets_of(&self, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(pod) = new.or(old) else { return };
        let budgets = self.budgets.in_namespace(&pod.meta.namespace);
        if budgets.is_empty() || old.zip(new).is_some_and(|(old, new)| counts_alike(old, new)) {
            return;
        }
        let owners = self.workloads.reader(&pod.meta.namespace, Trust::Fully);
        let is_concerned =
            |budget: &&Arc<Budget>| old.iter().chain(&new).any(|pod| may_cover(budget, pod, &owners));
        budgets.iter().filter(is_concerned).for_each(|budget| self.wake(budget.meta.key()));
    }

    fn load_workloads(&self, budget: &Budget, mut owners: Reader) {
        let (this, key) = (self.clone(), budget.meta.key());
        let Some(spec) = budget.spec.clone().ok().filter(|_| self.loading.lock().insert(key.clone())) else {
            return;
        };
        tokio::spawn(async move {
            let pods = this.pods.in_namespace(&key.namespace);
            if let Err(error) = owners.decide(|owners| Census::take(&spec, &pods, owners)).await {
                tracing::warn!(object = %key, "cannot read the workloads of a budget: {error:#}");
                tokio::time::sleep(LOAD_RETRY).await;
            }
            this.loading.lock().remove(&key);
            this.wake(key);
        });
    }
}

fn may_cover(budget: &Budget, pod: &Pod, owners: &Reader) -> bool {
    budget.spec.as_ref().is_ok_and(|spec| covers(spec, pod, owners).unwrap_or(true))
}

fn counts_alike(old: &Pod, new: &Pod) -> bool {
    let last_start = |pod: &Pod| pod.statuses.iter().filter_map(|status| status.running_since).max();
    let state = |pod: &Pod| {
        (pod.is_active(), is_available(pod), pod.update.is_some(), pod.has_false_gate(), last_start(pod))
    };
    (&old.meta.uid, &old.meta.labels, &old.meta.owners) == (&new.meta.uid, &new.meta.labels, &new.meta.owners)
        && (state(old), related_budget(old)) == (state(new), related_budget(new))
}
