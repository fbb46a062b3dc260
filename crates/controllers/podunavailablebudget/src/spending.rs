//! Spends from a budget's count.

use std::sync::Arc;

use anyhow::Result;
use refit_api::podunavailablebudget::{Operation, Scope, Status};
use refit_api::{Selector, Time};
use refit_cache::Pod;
use refit_owners::{Freshness, Owners};
use refit_runtime::{Context, now};
use refit_webhook::pods::Ledger;

use crate::census::Census;
use crate::plan::{Snapshot, is_about, is_overdrawn};
use crate::{Budget, Spec};

/// Keeps the status small enough to store while no leader clears it.
const MOST_ENTRIES: usize = 2000;
/// An entry is renewed from this age on, lest it expire while the request that relies on it is under way.
const RENEWAL_SECONDS: i64 = 5;

pub(crate) struct Reservation {
    pub(crate) pod: Arc<Pod>,
    pub(crate) operation: Operation,
    pub(crate) is_dry_run: bool,
}

/// The error says why not.
pub(crate) type Answer = Result<(), String>;

pub(crate) fn spend(status: &mut Status, claim: &Reservation, now: Time) -> Answer {
    let (pod, name) = (&claim.pod, claim.pod.meta.name.as_str());
    if status.desired_available <= 0 {
        return Ok(());
    }
    let entries = [&status.disrupted_pods, &status.unavailable_pods];
    let booked = entries
        .iter()
        .filter_map(|entries| entries.get(name))
        .filter(|at| is_about(**at, pod))
        .max()
        .copied();
    let has_room = match booked {
        // Others may have failed since it was booked, or the budget may have shrunk.
        Some(_) => !is_overdrawn(status),
        None => status.unavailable_allowed > 0,
    };
    let under_way = status.disrupted_pods.len() + status.unavailable_pods.len();
    if !has_room {
        return Err(format!("it keeps at least {} available", status.desired_available));
    } else if booked.is_none() && under_way >= MOST_ENTRIES {
        return Err(format!("{under_way} admitted disruptions have not been seen yet"));
    }
    if claim.is_dry_run || booked.is_some_and(|at| now < at.plus_seconds(RENEWAL_SECONDS)) {
        return Ok(());
    }
    status.unavailable_allowed -= i32::from(booked.is_none());
    let entries = match claim.operation {
        Operation::Delete | Operation::Evict => &mut status.disrupted_pods,
        Operation::Update | Operation::Resize => &mut status.unavailable_pods,
    };
    // Later than the pod's creation whatever the clocks say, which tells the pod from its successor.
    entries.insert(name.into(), now.whole_second().max(pod.meta.created.plus_seconds(1)));
    Ok(())
}

pub(crate) struct Spending {
    pub(crate) context: Context,
    pub(crate) workloads: Owners,
}

impl Ledger for Spending {
    type Kind = Spec;
    type Reservation = Reservation;
    type Answer = Answer;

    async fn settle(
        &self,
        budget: &Budget,
        status: &mut Status,
        claims: &[Reservation],
    ) -> Result<Vec<Answer>> {
        let Ok(spec) = &budget.spec else { return Ok(vec![Ok(()); claims.len()]) };
        let has_seen_no_workload = status.total_replicas == 0 && status.desired_available == 0;
        let mut counted = if status.observed_generation != budget.meta.generation || has_seen_no_workload {
            self.count(budget, spec).await?
        } else {
            status.clone()
        };
        let (before, now) = (counted.clone(), now());
        let answers = claims.iter().map(|claim| spend(&mut counted, claim, now)).collect();
        if counted != before {
            *status = counted;
        }
        Ok(answers)
    }
}

impl Spending {
    /// What the controller would write, for a budget that it has not caught up with.
    async fn count(&self, budget: &Budget, spec: &Spec) -> Result<Status> {
        let (cache, namespace) = (&self.context.cache, &budget.meta.namespace);
        // A standby's pods and workloads may be older than the last count, which this one replaces.
        let is_edited = budget.status.observed_generation != budget.meta.generation;
        if !cache.is_synced() || is_edited {
            let all = Selector::default();
            let selector = if let Scope::Selector(selector) = &spec.scope { selector } else { &all };
            cache.refresh_selected::<Pod>(&budget.meta, selector).await?;
        }
        let pods = cache.store::<Pod>().in_namespace(namespace);
        let freshness = if is_edited { Freshness::Live } else { Freshness::CachedIfPresent };
        let mut owners = self.workloads.reader(namespace, freshness);
        let census = owners.decide(|owners| Census::take(spec, &pods, owners)).await?;
        let counted =
            Snapshot { budget, spec, census, bypass: None, gates: self.context.gates, now: now() }.status();
        // Only the controller knows whether the pods reach the webhook, so the conditions are left to it.
        Ok(Status { conditions: budget.status.conditions.clone(), ..counted })
    }
}
