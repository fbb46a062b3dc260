//! Gathers snapshots from the caches, and says what wakes a budget.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::podunavailablebudget::Scope;
use refit_cache::{Key, Pod, Store};
use refit_owners::{Freshness, Owners, Reader};
use refit_runtime::{Basis, Context, Controller, Event, Plan, Reads, ReconcileContext, StatusRole, Target};
use refit_webhook::pods::Reach;

use crate::availability::{is_available, related_budget};
use crate::coverage::{CoveredPods, covers};
use crate::plan::{plan, plan_invalid, turned_off};
use crate::snapshot::{BudgetObject, Snapshot, Spec};

pub(crate) const NAME: &str = "podunavailablebudget-controller";

struct BudgetController {
    context: Context,
    budgets: Store<BudgetObject>,
    pods: Store<Pod>,
    reach: Arc<Reach<Spec>>,
}

pub(crate) fn spawn(context: &Context, reach: Arc<Reach<Spec>>, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let budgets = context.cache.store::<BudgetObject>();
        let (all, queue) = (budgets.clone(), watches.queue().clone());
        context.owners.subscribe(move |namespace| queue.wake_all(all.keys_in(namespace)));
        // The pods of a budget that has gone may now have to name another.
        let all = budgets.clone();
        watches.mapped(move |old: Option<&BudgetObject>, new| {
            old.filter(|_| new.is_none()).map(|gone| all.keys_in(&gone.meta.namespace)).unwrap_or_default()
        });
        let (all, owners) = (budgets.clone(), context.owners.clone());
        let pods = watches.mapped(move |old, new| budgets_of(&all, &owners, old, new));
        reach.wake_on_change(watches.queue());
        BudgetController { context: context.clone(), budgets, pods, reach }
    });
}

/// Starts the controller that runs in place of the usual one while both gates for budgets are off.
pub(crate) fn spawn_turned_off(context: &Context, reach: Arc<Reach<Spec>>) {
    refit_webhook::pods::spawn_turned_off::<BudgetController, _>(context, reach, turned_off);
}

impl Controller for BudgetController {
    type Object = BudgetObject;

    const NAME: &'static str = NAME;
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, budget: &BudgetObject, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let spec = match &budget.spec {
            Ok(spec) => spec,
            Err(error) => return plan_invalid(budget, error, reconcile.now),
        };
        let namespace = &budget.meta.namespace;
        let owners = || self.context.owners.reader(namespace, Freshness::Cached);
        let (counted, pods) = (spec.clone(), self.pods.in_namespace(namespace));
        let Ok(covered) =
            reads.with_owners(owners(), move |owners| CoveredPods::find(&counted, &pods, owners))
        else {
            return Plan::default();
        };
        let snapshot = Snapshot {
            budget,
            spec,
            covered,
            bypass: self.reach.bypass(budget),
            gates: self.context.gates,
            now: reconcile.now,
        };
        let owners = owners();
        let mut plan = plan(&snapshot, |pod| {
            let named = related_budget(pod).and_then(|name| self.budgets.get(namespace, name));
            named.is_some_and(|named| may_cover(&named, pod, &owners))
        });
        plan.events.extend(snapshot.undeleted().map(|pod| not_deleted(pod, &budget.meta.name)));
        plan
    }

    fn rests_on(&self, budget: &BudgetObject) -> Vec<Basis> {
        let any_labels = Selector::default();
        let selector = match budget.spec.as_ref().map(|spec| &spec.scope) {
            Ok(Scope::Selector(selector)) => selector,
            _ => &any_labels,
        };
        vec![Basis::selected(&self.pods, &budget.meta, selector)]
    }
}

fn not_deleted(pod: &Pod, budget: &str) -> Event {
    let text =
        format!("PodUnavailableBudget {budget:?} admitted a deletion that never came; the pod counts again");
    Event { on: Some(Target::any_state(pod)), ..Event::warning("NotDeleted", text) }
}

/// The budgets whose count this change to a pod may alter.
fn budgets_of(
    budgets: &Store<BudgetObject>,
    owners: &Owners,
    old: Option<&Pod>,
    new: Option<&Pod>,
) -> Vec<Key> {
    let Some(pod) = new.or(old) else { return Vec::new() };
    let budgets = budgets.in_namespace(&pod.meta.namespace);
    if budgets.is_empty() || old.zip(new).is_some_and(|(old, new)| is_counted_the_same(old, new)) {
        return Vec::new();
    }
    let owners = owners.reader(&pod.meta.namespace, Freshness::Cached);
    let is_concerned =
        |budget: &&Arc<BudgetObject>| old.iter().chain(&new).any(|pod| may_cover(budget, pod, &owners));
    budgets.iter().filter(is_concerned).map(|budget| budget.meta.key()).collect()
}

fn may_cover(budget: &BudgetObject, pod: &Pod, owners: &Reader) -> bool {
    budget.spec.as_ref().is_ok_and(|spec| covers(spec, pod, owners).unwrap_or(true))
}

fn is_counted_the_same(old: &Pod, new: &Pod) -> bool {
    let last_start = |pod: &Pod| pod.statuses.iter().filter_map(|status| status.running_since).max();
    let state = |pod: &Pod| {
        (pod.is_active(), is_available(pod), pod.update.is_some(), pod.has_false_gate(), last_start(pod))
    };
    (&old.meta.uid, &old.meta.labels, &old.meta.owners) == (&new.meta.uid, &new.meta.labels, &new.meta.owners)
        && (state(old), related_budget(old)) == (state(new), related_budget(new))
}
