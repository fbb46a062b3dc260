//! From a snapshot to the writes and the status.

mod membership;
mod reserve;
mod revisions;
mod schedulable;
mod status;
mod unblock;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

use refit_api::Time;
use refit_api::uniteddeployment::{REVISION, Subset, SubsetStatus, UnitedDeployment};
use refit_cache::Pod;
use refit_runtime::Plan;
use serde_json::Value;

use self::revisions::Revisions;
use crate::allocation::{Standing, allocate};
use crate::snapshot::{Member, Snapshot};
use crate::workload::Workload;

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let spec = match (&snapshot.united.spec, &snapshot.unserved) {
        (Err(error), _) | (_, Some(error)) => return status::invalid(snapshot, error),
        (Ok(spec), None) => spec,
    };
    let mut plan = Plan::default();
    let revisions = Revisions::resolve(snapshot, spec, &mut plan);
    let (members, leaving) = membership::sort_out(snapshot, spec);
    let template = spec.workload_template();
    let planner = Planner { snapshot, spec, now: snapshot.reconcile.now, template, revisions, leaving };

    let subsets = spec.subsets.iter().zip(&members);
    let subsets: Vec<_> = subsets.map(|(subset, member)| planner.subset_in_force(subset, *member)).collect();
    let mut parts: Vec<_> =
        subsets.iter().zip(members).map(|(subset, member)| planner.part(subset, member, &mut plan)).collect();
    let allocation = allocate(spec, &parts.iter().map(|part| part.standing).collect::<Vec<_>>());
    for (part, replicas) in parts.iter_mut().zip(allocation.replicas) {
        part.replicas = replicas;
        part.partition = part.partition.min(replicas);
    }
    planner.widen_rollouts(&mut parts);

    if snapshot.united.meta.terminating {
        plan.actions.clear();
    } else if planner.revisions.is_stored() {
        parts.iter().for_each(|part| planner.keep_workload(part, &mut plan));
        planner.retire(&parts, &mut plan);
        planner.revisions.prune(snapshot, spec, &mut plan);
    }
    planner.report(&parts, allocation.adjustment, &mut plan);
    plan
}

struct Planner<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a UnitedDeployment,
    now: Time,
    /// The `metadata` and `spec` that all workloads begin from.
    template: Value,
    revisions: Revisions<'a>,
    /// Workloads that are no subset's any more.
    leaving: Vec<&'a Member>,
}

/// One subset: what it has, and what it is to have.
struct Part<'a> {
    subset: &'a Subset,
    workload: Option<&'a Workload>,
    pods: &'a [Arc<Pod>],
    /// Its entry in the stored status.
    before: Option<&'a SubsetStatus>,
    /// The revision label of its updated pods.
    pod_revision: &'a str,
    standing: Standing,
    /// Pods that are ready and not reserved.
    dependable: u32,
    replicas: u32,
    partition: u32,
    /// Replaces the template's while stand-ins make up for more pods than that allows to be down.
    max_unavailable: Option<u32>,
}

impl Part<'_> {
    fn is_updated(&self, pod: &Pod) -> bool {
        pod.meta.labels.get(REVISION) == Some(self.pod_revision)
    }

    fn count(&self, matches: impl Fn(&Pod) -> bool) -> u32 {
        self.pods.iter().filter(|pod| matches(pod)).count() as u32
    }

    /// Of the allocated replicas. Pods and their workload's status must agree, as either may lag.
    fn available(&self) -> u32 {
        let reported = self.workload.map_or(0, |workload| workload.status.available.min(workload.replicas));
        reported.min(self.standing.ready).min(self.replicas)
    }
}

impl Planner<'_> {
    /// A rollback lifts a subset's partition until its pods have returned. Then it holds the next patch again.
    fn subset_in_force<'s>(&self, subset: &'s Subset, member: Option<&Member>) -> Cow<'s, Subset> {
        let is_returning = |member: &Member| {
            let (label, workload) = (self.revisions.for_pods_of(Some(member)), &member.workload);
            let ready = member.pods.iter().filter(|pod| pod.is_ready()).count() as u32;
            member.pods.iter().any(|pod| pod.meta.labels.get(REVISION) != Some(label))
                || (workload.partition == Some(0) && ready < workload.replicas)
        };
        match self.revisions.is_rolling_back && member.is_some_and(is_returning) {
            true => Cow::Owned(Subset { partition: 0, ..subset.clone() }),
            false => Cow::Borrowed(subset),
        }
    }

    fn part<'a>(&'a self, subset: &'a Subset, member: Option<&'a Member>, plan: &mut Plan) -> Part<'a> {
        let pods = member.map_or(&[][..], |member| &member.pods);
        let ready = pods.iter().filter(|pod| pod.is_ready()).count() as u32;
        let size = member.map_or(0, |member| member.workload.replicas);
        let mut part = Part {
            subset,
            workload: member.map(|member| &member.workload),
            pods,
            before: self.snapshot.united.status.subset_statuses.iter().find(|it| it.name == subset.name),
            pod_revision: self.revisions.for_pods_of(member),
            standing: Standing { size, ready, serving: pods.len() as u32, ..Standing::default() },
            dependable: ready,
            replicas: size,
            partition: if self.spec.takes_partition(&self.template["spec"]) { subset.partition } else { 0 },
            max_unavailable: None,
        };
        if let Some(adaptive) = self.spec.adaptive {
            part.standing.is_closed = self.is_closed(&part, adaptive, plan);
            if adaptive.reserves_pods {
                self.reserve(&mut part, adaptive, plan);
            }
        }
        part
    }
}
