//! Plans the writes and the status of one UnitedDeployment.

mod membership;
mod reserve;
mod revisions;
mod schedulable;
mod stages;
mod status;
mod unblock;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

use refit_api::Time;
use refit_api::uniteddeployment::{REVISION, Subset, SubsetStatus, UnitedDeployment};
use refit_cache::Pod;
use refit_rollout::TemplateRevision;
use refit_runtime::Plan;
use serde_json::Value;

use self::revisions::Revisions;
use self::stages::{SubsetOrder, UnitedStages};
use crate::allocation::{ObservedSubset, allocate};
use crate::snapshot::{Member, Snapshot};
use crate::workload::SubsetWorkload;

/// Plans the workloads of a UnitedDeployment's subsets, its revisions and its status.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let spec = match (&snapshot.united.spec, &snapshot.unserved) {
        (Err(error), _) | (_, Some(error)) => return status::invalid(snapshot, error),
        (Ok(spec), None) => spec,
    };
    let mut plan = Plan::default();
    let revisions = Revisions::resolve(snapshot, spec, &mut plan);
    let (members, leaving) = membership::assign_workloads(snapshot, spec);
    let template = spec.workload_template();
    let stages = UnitedStages::decide(snapshot, spec, &revisions, &members, &mut plan);
    let now = snapshot.reconcile.now;
    let planner = Planner { snapshot, spec, now, template, revisions: &revisions, stages, leaving };

    let orders = members.iter().enumerate().map(|(at, member)| planner.order_for(at, *member));
    let subsets: Vec<_> = (spec.subsets.iter().zip(&members).zip(orders))
        .map(|((subset, member), order)| (planner.subset_in_force(subset, *member, &order), *member, order))
        .collect();
    let mut subset_plans: Vec<_> = subsets
        .iter()
        .map(|(subset, member, order)| planner.plan_subset(subset, *member, order, &mut plan))
        .collect();
    let allocation = allocate(spec, &subset_plans.iter().map(|planned| planned.observed).collect::<Vec<_>>());
    for (planned, replicas) in subset_plans.iter_mut().zip(allocation.replicas) {
        planned.replicas = replicas;
        planned.partition = planned.partition.min(replicas);
    }
    planner.widen_rollouts(&mut subset_plans);

    if snapshot.united.meta.terminating {
        plan.actions.clear();
    } else if planner.revisions.is_stored() {
        subset_plans.iter().for_each(|planned| planner.keep_workload(planned, &mut plan));
        planner.delete_leftovers(&subset_plans, &mut plan);
        let spared: Vec<_> =
            subset_plans.iter().map(|it| it.order.revision).chain(revisions.good()).collect();
        revisions.prune(snapshot, &spared, &mut plan);
    }
    planner.report(&subset_plans, allocation.adjustment, &mut plan);
    plan
}

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a UnitedDeployment,
    now: Time,
    /// The `metadata` and `spec` that all workloads begin from.
    template: Value,
    revisions: &'a Revisions<'a>,
    /// This is `None` unless a policy or a record has a say in the rollout.
    stages: Option<UnitedStages<'a>>,
    /// Workloads that are no subset's any more.
    leaving: Vec<&'a Member>,
}

/// The present state of one subset, and the size and partition that it is to have.
struct SubsetPlan<'a> {
    subset: &'a Subset,
    workload: Option<&'a SubsetWorkload>,
    pods: &'a [Arc<Pod>],
    /// The subset's entry in the stored status.
    before: Option<&'a SubsetStatus>,
    order: &'a SubsetOrder<'a>,
    /// The revision label of the pods that have the ordered revision.
    pod_revision: &'a str,
    observed: ObservedSubset,
    /// The number of pods that are ready and not reserved.
    dependable: u32,
    replicas: u32,
    partition: u32,
    /// This replaces the template's `maxUnavailable` while other subsets make up for more pods than that allows to
    /// be down.
    max_unavailable: Option<u32>,
}

impl SubsetPlan<'_> {
    fn is_updated(&self, pod: &Pod) -> bool {
        pod.meta.labels.get(REVISION) == Some(self.pod_revision)
    }

    fn count(&self, matches: impl Fn(&Pod) -> bool) -> u32 {
        self.pods.iter().filter(|pod| matches(pod)).count() as u32
    }

    /// Returns how many of the allocated replicas are available. It takes the lower of the pods' count and the
    /// workload's, since either may lag.
    fn available(&self) -> u32 {
        let reported = self.workload.map_or(0, |workload| workload.status.available.min(workload.replicas));
        reported.min(self.observed.ready).min(self.replicas)
    }
}

impl<'p> Planner<'p> {
    fn order_for(&self, position: usize, member: Option<&Member>) -> SubsetOrder<'p> {
        match &self.stages {
            Some(stages) => stages.order_for(position, member),
            None => SubsetOrder { revision: self.revisions.update(), policy: None },
        }
    }

    fn is_update(&self, revision: &TemplateRevision) -> bool {
        revision.name == self.revisions.update().name
    }

    /// Returns the subset without its partition while a rollback is returning its pods. Afterwards the partition
    /// applies again, and holds back the next patch.
    fn subset_in_force<'s>(
        &self,
        subset: &'s Subset,
        member: Option<&Member>,
        order: &SubsetOrder<'_>,
    ) -> Cow<'s, Subset> {
        let is_returning = |member: &Member| {
            let (label, workload) =
                (self.revisions.for_pods_of(Some(member), order.revision), &member.workload);
            let ready = member.pods.iter().filter(|pod| pod.is_ready()).count() as u32;
            member.pods.iter().any(|pod| pod.meta.labels.get(REVISION) != Some(label))
                || (workload.partition == Some(0) && ready < workload.replicas)
        };
        let is_rolled_back = self.stages.as_ref().is_some_and(UnitedStages::is_rolled_back);
        match (self.revisions.is_rolling_back || is_rolled_back) && member.is_some_and(is_returning) {
            true => Cow::Owned(Subset { partition: 0, ..subset.clone() }),
            false => Cow::Borrowed(subset),
        }
    }

    fn plan_subset<'a>(
        &'a self,
        subset: &'a Subset,
        member: Option<&'a Member>,
        order: &'a SubsetOrder<'a>,
        plan: &mut Plan,
    ) -> SubsetPlan<'a> {
        let pods = member.map_or(&[][..], |member| &member.pods);
        let ready = pods.iter().filter(|pod| pod.is_ready()).count() as u32;
        let size = member.map_or(0, |member| member.workload.replicas);
        let mut planned = SubsetPlan {
            subset,
            workload: member.map(|member| &member.workload),
            pods,
            before: self.snapshot.united.status.subset_statuses.iter().find(|it| it.name == subset.name),
            order,
            pod_revision: self.revisions.for_pods_of(member, order.revision),
            observed: ObservedSubset { size, ready, serving: pods.len() as u32, ..ObservedSubset::default() },
            dependable: ready,
            replicas: size,
            partition: if self.spec.takes_partition(&self.template["spec"]) { subset.partition } else { 0 },
            max_unavailable: None,
        };
        if let Some(adaptive) = self.spec.adaptive {
            planned.observed.is_unschedulable = self.is_unschedulable(&planned, adaptive, plan);
            if adaptive.reserves_pods {
                self.reserve(&mut planned, adaptive, plan);
            }
        }
        planned
    }
}
