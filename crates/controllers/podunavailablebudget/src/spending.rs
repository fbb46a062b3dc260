//! Spends from a budget's count.

use std::sync::Arc;

use anyhow::Result;
use refit_api::podunavailablebudget::{Operation, Scope, Status};
use refit_api::{Selector, Time};
use refit_cache::Pod;
use refit_owners::Freshness;
use refit_runtime::{Context, now};
use refit_webhook::pods::{Ledger, needs_renewal};

use crate::coverage::CoveredPods;
use crate::plan::{is_about, is_overdrawn, is_seen_upgrading};
use crate::snapshot::{BudgetObject, Snapshot, Spec};

/// This limit keeps the status small enough to store while no leader removes entries.
const MOST_ENTRIES: usize = 2000;

pub(crate) struct DisruptionRequest {
    pub(crate) pod: Arc<Pod>,
    pub(crate) operation: Operation,
    pub(crate) is_dry_run: bool,
}

/// The error is the reason for a refusal.
pub(crate) type SpendResult = Result<(), String>;

pub(crate) fn spend(status: &mut Status, request: &DisruptionRequest, now: Time) -> SpendResult {
    let (pod, name) = (&request.pod, request.pod.meta.name.as_str());
    let under_way = status.disrupted_pods.len() + status.unavailable_pods.len();
    // A budget that requires nothing still notes the pod, because a larger workload may require some at any moment.
    let requires_nothing = status.desired_available <= 0;
    if requires_nothing && (status.total_replicas == 0 || under_way >= MOST_ENTRIES) {
        return Ok(());
    }
    let entries = [&status.disrupted_pods, &status.unavailable_pods];
    let reserved_at = entries
        .iter()
        .filter_map(|entries| entries.get(name))
        .filter(|at| is_about(**at, pod))
        .max()
        .copied();
    let is_allowed = match reserved_at {
        // Other pods may have failed since the entry was made, or the budget may have shrunk.
        Some(_) => !is_overdrawn(status),
        None => status.unavailable_allowed > 0,
    };
    if !is_allowed && !requires_nothing {
        return Err(format!("it keeps at least {} available", status.desired_available));
    } else if reserved_at.is_none() && under_way >= MOST_ENTRIES {
        return Err(format!("{under_way} admitted disruptions have not been seen yet"));
    }
    let is_lasting = |at: Time| !needs_renewal(at, now) && !is_seen_upgrading(status, name);
    if request.is_dry_run || reserved_at.is_some_and(is_lasting) {
        return Ok(());
    }
    status.upgrading_pods.retain(|upgrading| upgrading != name);
    status.unavailable_allowed = (status.unavailable_allowed - i32::from(reserved_at.is_none())).max(0);
    let entries = match request.operation {
        Operation::Delete | Operation::Evict => &mut status.disrupted_pods,
        Operation::Update | Operation::Resize => &mut status.unavailable_pods,
    };
    // The entry is dated after the pod's creation even if the clocks differ, which is how [`is_about`] tells the
    // pod from a later pod with the same name.
    entries.insert(name.into(), now.whole_second().max(pod.meta.created.plus_seconds(1)));
    Ok(())
}

pub(crate) struct BudgetLedger {
    pub(crate) context: Context,
}

impl Ledger for BudgetLedger {
    type Kind = Spec;
    type Reservation = DisruptionRequest;
    type Answer = SpendResult;

    async fn settle(
        &self,
        budget: &BudgetObject,
        status: &mut Status,
        requests: &[DisruptionRequest],
    ) -> Result<Vec<SpendResult>> {
        let Ok(spec) = &budget.spec else { return Ok(vec![Ok(()); requests.len()]) };
        let has_seen_no_workload = status.total_replicas == 0 && status.desired_available == 0;
        let mut counted = if status.observed_generation != budget.meta.generation || has_seen_no_workload {
            self.count(budget, spec).await?
        } else {
            status.clone()
        };
        let (before, now) = (counted.clone(), now());
        let answers = requests.iter().map(|request| spend(&mut counted, request, now)).collect();
        if counted != before {
            *status = counted;
        }
        Ok(answers)
    }
}

impl BudgetLedger {
    /// Computes the status that the controller would write, for a budget that the controller has not caught up
    /// with.
    async fn count(&self, budget: &BudgetObject, spec: &Spec) -> Result<Status> {
        let (cache, namespace) = (&self.context.cache, &budget.meta.namespace);
        // A standby's cached pods and workloads may be older than the stored count that this count replaces.
        let is_edited = budget.status.observed_generation != budget.meta.generation;
        if !cache.is_synced() || is_edited {
            let all = Selector::default();
            let selector = if let Scope::Selector(selector) = &spec.scope { selector } else { &all };
            cache.refresh_selected::<Pod>(&budget.meta, selector).await?;
        }
        let pods = cache.store::<Pod>().in_namespace(namespace);
        let freshness = if is_edited { Freshness::Live } else { Freshness::CachedIfPresent };
        let mut owners = self.context.owners.reader(namespace, freshness);
        let covered = owners.decide(|owners| CoveredPods::find(spec, &pods, owners)).await?;
        let counted =
            Snapshot { budget, spec, covered, bypass: None, gates: self.context.gates, now: now() }.status();
        // Only the controller knows whether the pods reach the webhook, so the conditions are left to it.
        Ok(Status { conditions: budget.status.conditions.clone(), ..counted })
    }
}
