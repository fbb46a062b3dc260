//! Finds a pod's budgets and asks them, for webhooks and for Refit's own controllers.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::podunavailablebudget::Operation;
use refit_cache::{Name, Pod, Store, Text, transport};
use refit_owners::{Freshness, Owners};
use refit_runtime::Context;
use refit_runtime::budget::{self, Disruption};
use refit_webhook::pods::{Reservations, is_exempt, list_live};
use serde_json::Value;

use crate::availability::is_worth_guarding;
use crate::census::covers;
use crate::reports::Reports;
use crate::spending::{Reservation, Spending};
use crate::{Budget, Spec};

#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) context: Context,
    pub(crate) reports: Reports,
    budgets: Store<Budget>,
    workloads: Owners,
    reservations: Reservations<Spending>,
}

pub(crate) struct Refusal {
    pub(crate) budget: Arc<Budget>,
    pub(crate) cause: String,
}

impl Guard {
    pub(crate) fn new(context: &Context, workloads: &Owners, reports: &Reports) -> Self {
        let spending = Spending { context: context.clone(), workloads: workloads.clone() };
        Self {
            context: context.clone(),
            reports: reports.clone(),
            budgets: context.cache.store(),
            workloads: workloads.clone(),
            reservations: Reservations::new(context, spending),
        }
    }

    /// The budgets of a pod that reached a webhook. If the cache has none, it may lack a new one,
    /// so they are listed live, and the cached workloads are then believed as far as `freshness` says.
    pub(crate) async fn budgets_of(
        &self,
        pod: &Pod,
        namespace: &Text,
        freshness: Freshness,
    ) -> Result<Vec<Arc<Budget>>> {
        if self.context.cache.is_synced() {
            let cached =
                self.covering(self.budgets.in_namespace(namespace), pod, Freshness::CachedIfPresent).await?;
            if !cached.is_empty() {
                return Ok(cached);
            }
        }
        self.covering(list_live::<Spec>(&self.context, namespace).await?, pod, freshness).await
    }

    async fn covering(
        &self,
        budgets: Vec<Arc<Budget>>,
        pod: &Pod,
        freshness: Freshness,
    ) -> Result<Vec<Arc<Budget>>> {
        let Some(first) = budgets.first() else { return Ok(budgets) };
        let mut owners = self.workloads.reader(&first.meta.namespace, freshness);
        let mut covering = Vec::new();
        for budget in budgets {
            if let Ok(spec) = &budget.spec
                && owners.decide(|owners| covers(spec, pod, owners)).await?
            {
                covering.push(budget);
            }
        }
        Ok(covering)
    }

    /// Spends from each of `budgets` that guards one of `operations`.
    pub(crate) async fn spend(
        &self,
        mut budgets: Vec<Arc<Budget>>,
        pod: &Arc<Pod>,
        operations: &[Operation],
        is_dry_run: bool,
    ) -> Result<Option<Refusal>> {
        let is_guarding = |spec: &Arc<Spec>| {
            operations.iter().any(|operation| spec.guards(*operation, &self.context.gates))
                && !spec.ignored_pods.as_ref().is_some_and(|ignored| pod.meta.labels.matches(ignored))
        };
        budgets.retain(|budget| budget.spec.as_ref().is_ok_and(is_guarding));
        // The others are asked in trial first, so that a request that one refuses does not drain the rest.
        let trials = budgets.iter().skip(1).filter(|_| !is_dry_run).map(|budget| (budget, true));
        let turns: Vec<_> = trials.chain(budgets.iter().map(|budget| (budget, is_dry_run))).collect();
        for (budget, is_dry_run) in turns {
            let claim = Reservation { pod: pod.clone(), operation: operations[0], is_dry_run };
            if let Some(Err(cause)) = self.reservations.reserve(budget.meta.key(), claim).await? {
                return Ok(Some(Refusal { budget: budget.clone(), cause }));
            }
        }
        Ok(None)
    }

    /// Whether the pod's namespace or workload is going, which the caches may not show yet.
    pub(crate) async fn is_torn_down(&self, pod: &Pod, budget: &Arc<Budget>) -> Result<bool> {
        let path = format!("/api/v1/namespaces/{}", budget.meta.namespace);
        let namespace = transport::get(&self.context.client, &path);
        let (namespace, covering) =
            futures::try_join!(namespace, self.covering(vec![budget.clone()], pod, Freshness::Live))?;
        let namespace: Value = serde_json::from_str(&namespace.body)?;
        Ok(covering.is_empty() || !namespace["metadata"]["deletionTimestamp"].is_null())
    }

    async fn answer(&self, pod: Arc<Pod>, disruption: Disruption) -> Result<Option<Name>> {
        let namespace = &pod.meta.namespace;
        if !is_worth_guarding(&pod) || is_exempt(namespace, &self.context) {
            return Ok(None);
        }
        let operations: &[_] = match disruption {
            Disruption::Delete => &[Operation::Delete],
            Disruption::Recreate => &[Operation::Delete, Operation::Update],
            Disruption::Update => &[Operation::Update],
            Disruption::Resize => &[Operation::Resize],
        };
        let budgets =
            self.covering(self.budgets.in_namespace(namespace), &pod, Freshness::CachedIfPresent).await?;
        let refusal = self.spend(budgets, &pod, operations, false).await?;
        Ok(refusal.map(|refusal| {
            self.reports.count_refusal(&pod, "kruise-manager");
            refusal.budget.meta.name.clone()
        }))
    }
}

impl budget::Budget for Guard {
    fn ask(&self, pod: Arc<Pod>, disruption: Disruption) -> BoxFuture<'_, Result<Option<Name>>> {
        self.answer(pod, disruption).boxed()
    }
}
