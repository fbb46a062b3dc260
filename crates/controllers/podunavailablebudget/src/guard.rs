//! Finds a pod's budgets and asks them, for webhooks and for Refit's own controllers.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::podunavailablebudget::Operation;
use refit_cache::{Name, Pod, Store, Text, transport};
use refit_owners::Freshness;
use refit_runtime::Context;
use refit_runtime::budget::{self, Disruption};
use refit_webhook::pods::{Reservations, is_exempt, list_live};
use serde_json::Value;

use crate::availability::needs_guarding;
use crate::coverage::covers;
use crate::refusals::RefusalReports;
use crate::snapshot::{BudgetObject, Spec};
use crate::spending::{BudgetLedger, DisruptionRequest};

#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) context: Context,
    pub(crate) reports: RefusalReports,
    budgets: Store<BudgetObject>,

    reservations: Reservations<BudgetLedger>,
}

enum Spending {
    Granted,
    Refused(BudgetRefusal),
    /// A budget no longer exists.
    Outdated,
}

pub(crate) struct BudgetRefusal {
    pub(crate) budget: Arc<BudgetObject>,
    pub(crate) cause: String,
}

impl Guard {
    pub(crate) fn new(context: &Context) -> Self {
        let spending = BudgetLedger { context: context.clone() };
        Self {
            context: context.clone(),
            reports: RefusalReports::new(context),
            budgets: context.cache.store(),

            reservations: Reservations::new(context, spending),
        }
    }

    /// Returns the budgets of a pod that reached a webhook. If the cache has no such budget, it may lack a new one.
    /// The budgets are then listed live, and `freshness` says how far the cached workloads are trusted.
    pub(crate) async fn budgets_of(
        &self,
        pod: &Pod,
        namespace: &Text,
        freshness: Freshness,
    ) -> Result<Vec<Arc<BudgetObject>>> {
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
        budgets: Vec<Arc<BudgetObject>>,
        pod: &Pod,
        freshness: Freshness,
    ) -> Result<Vec<Arc<BudgetObject>>> {
        let Some(first) = budgets.first() else { return Ok(budgets) };
        let mut owners = self.context.owners.reader(&first.meta.namespace, freshness);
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
        mut budgets: Vec<Arc<BudgetObject>>,
        pod: &Arc<Pod>,
        operations: &[Operation],
        is_dry_run: bool,
    ) -> Result<Option<BudgetRefusal>> {
        loop {
            let Some(namespace) = budgets.first().map(|it| it.meta.namespace.clone()) else {
                return Ok(None);
            };
            match self.try_spending(budgets, pod, operations, is_dry_run).await? {
                Spending::Granted => return Ok(None),
                Spending::Refused(refusal) => return Ok(Some(refusal)),
                // A cache that has missed the deletion also lacks the budget that replaces it.
                Spending::Outdated => {
                    let live = list_live::<Spec>(&self.context, &namespace).await?;
                    budgets = self.covering(live, pod, Freshness::CachedIfPresent).await?;
                }
            }
        }
    }

    async fn try_spending(
        &self,
        mut budgets: Vec<Arc<BudgetObject>>,
        pod: &Arc<Pod>,
        operations: &[Operation],
        is_dry_run: bool,
    ) -> Result<Spending> {
        let is_guarding = |spec: &Arc<Spec>| {
            operations.iter().any(|operation| spec.guards(*operation, &self.context.gates))
                && !spec.ignored_pods.as_ref().is_some_and(|ignored| pod.meta.labels.matches(ignored))
        };
        budgets.retain(|budget| budget.spec.as_ref().is_ok_and(is_guarding));
        // All budgets but the first get a dry run beforehand, so that a request which one budget refuses spends
        // nothing from the others.
        let dry_runs = budgets.iter().skip(1).filter(|_| !is_dry_run).map(|budget| (budget, true));
        let attempts: Vec<_> = dry_runs.chain(budgets.iter().map(|budget| (budget, is_dry_run))).collect();
        for (budget, is_dry_run) in attempts {
            let request = DisruptionRequest { pod: pod.clone(), operation: operations[0], is_dry_run };
            match self.reservations.reserve(budget.meta.key(), request).await? {
                Some(Ok(())) => {}
                Some(Err(cause)) => {
                    return Ok(Spending::Refused(BudgetRefusal { budget: budget.clone(), cause }));
                }
                None => return Ok(Spending::Outdated),
            }
        }
        Ok(Spending::Granted)
    }

    /// Returns whether the pod's namespace or workload is being deleted, which the caches may not show yet.
    pub(crate) async fn is_torn_down(&self, pod: &Pod, budget: &Arc<BudgetObject>) -> Result<bool> {
        let path = format!("/api/v1/namespaces/{}", budget.meta.namespace);
        let namespace = transport::get(&self.context.client, &path);
        let (namespace, covering) =
            futures::try_join!(namespace, self.covering(vec![budget.clone()], pod, Freshness::Live))?;
        let namespace: Value = serde_json::from_str(&namespace.body)?;
        Ok(covering.is_empty() || !namespace["metadata"]["deletionTimestamp"].is_null())
    }

    async fn answer(&self, pod: Arc<Pod>, disruption: Disruption) -> Result<Option<Name>> {
        let namespace = &pod.meta.namespace;
        if !needs_guarding(&pod) || is_exempt(namespace, &self.context) {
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
