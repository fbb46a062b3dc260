//! Which pods a budget covers, and how many there should be.
//!
//! No budget covers the pods of a workload that is deleted or scaled to 0, so teardown is never blocked.

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::TargetRef;
use refit_api::podunavailablebudget::Scope;
use refit_cache::{Name, Owner, Pod, Uid};
use refit_owners::{Chain, FindWorkload, NotLoaded, ResolvedWorkload, WorkloadRef, follow};
use refit_webhook::pods::owns_pods_directly;

use crate::snapshot::Spec;

#[derive(Default)]
pub(crate) struct CoveredPods {
    /// The covered pods that are active, sorted by name.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) total: u32,
    /// A pod that adds nothing to the total, since it has no workload with a size.
    pub(crate) uncounted: Option<Name>,
    pub(crate) lacks_target: bool,
}

impl CoveredPods {
    /// Finds the budget's pods among `pods`, which are all pods of the namespace, sorted by name.
    pub(crate) fn find(
        spec: &Spec,
        pods: &[Arc<Pod>],
        owners: &impl FindWorkload,
    ) -> Result<Self, NotLoaded> {
        let mut covered = Self::default();
        let active = pods.iter().filter(|pod| pod.is_active());
        match &spec.scope {
            Scope::Selector(selector) => {
                covered.add_selected(active.filter(|pod| pod.meta.labels.matches(selector)), owners)?;
            }
            Scope::Target(target) => covered.add_targeted(target, active, owners)?,
        }
        if let Some(total) = spec.total_replicas {
            (covered.total, covered.uncounted) = (total, None);
        }
        Ok(covered)
    }

    fn add_selected<'a>(
        &mut self,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
        owners: &impl FindWorkload,
    ) -> Result<(), NotLoaded> {
        let mut sizes: HashMap<Uid, u32> = HashMap::new();
        for pod in pods {
            let Some(workload) = workload_of(pod, owners)? else { continue };
            match workload.uid.zip(workload.size) {
                Some((uid, size)) => drop(sizes.insert(uid, size)),
                None => drop(self.uncounted.get_or_insert_with(|| pod.meta.name.clone())),
            }
            self.pods.push(pod.clone());
        }
        self.total = sizes.into_values().fold(0, u32::saturating_add);
        Ok(())
    }

    fn add_targeted<'a>(
        &mut self,
        target: &TargetRef,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
        owners: &impl FindWorkload,
    ) -> Result<(), NotLoaded> {
        let Some(workload) = owners.find(&reference(target))? else {
            self.lacks_target = true;
            return Ok(());
        };
        for pod in pods {
            if belongs_to(target, &workload, pod, owners)? {
                self.pods.push(pod.clone());
            }
        }
        self.total = workload.size.unwrap_or(0);
        self.uncounted =
            self.pods.first().filter(|_| workload.size.is_none()).map(|pod| pod.meta.name.clone());
        Ok(())
    }

    pub(crate) fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(self.pods.binary_search_by(|pod| pod.meta.name.as_str().cmp(name)).ok()?)
    }
}

pub(crate) fn covers(spec: &Spec, pod: &Pod, owners: &impl FindWorkload) -> Result<bool, NotLoaded> {
    match &spec.scope {
        Scope::Selector(selector) => {
            Ok(pod.meta.labels.matches(selector) && workload_of(pod, owners)?.is_some())
        }
        Scope::Target(target) if !may_belong_to(target, pod) => Ok(false),
        Scope::Target(target) => match owners.find(&reference(target))? {
            Some(workload) => belongs_to(target, &workload, pod, owners),
            None => Ok(false),
        },
    }
}

pub(crate) fn is_deployment(target: &TargetRef) -> bool {
    (target.group(), target.kind.as_str()) == ("apps", "Deployment")
}

fn is_replica_set(owner: &Owner) -> bool {
    &*owner.kind == "ReplicaSet" && owner.api_version.starts_with("apps/")
}

fn reference(target: &TargetRef) -> WorkloadRef {
    WorkloadRef::new(&target.api_version, &target.kind, &target.name)
}

/// Returns whether the pod can belong to the target, as far as the pod's own controller reference shows.
fn may_belong_to(target: &TargetRef, pod: &Pod) -> bool {
    if owns_pods_directly(&target.api_version, &target.kind) {
        pod.meta.controller().is_some_and(|owner| reference(target).is(owner))
    } else {
        !is_deployment(target) || pod.meta.controller().is_some_and(is_replica_set)
    }
}

fn belongs_to(
    target: &TargetRef,
    workload: &ResolvedWorkload,
    pod: &Pod,
    owners: &impl FindWorkload,
) -> Result<bool, NotLoaded> {
    if workload.size == Some(0) || !may_belong_to(target, pod) {
        return Ok(false);
    }
    let may_pass = |owner: &Owner| !is_deployment(target) || is_replica_set(owner);
    Ok(match follow(pod.meta.controller(), &reference(target), may_pass, |between| owners.find(between))? {
        Chain::Reaches(owner) => workload.is(&owner),
        Chain::Broken => false,
        Chain::Elsewhere => {
            workload.selector.as_ref().is_some_and(|selector| pod.meta.labels.matches(selector))
        }
    })
}

/// Returns the workload whose size includes the pod, or `None` if that workload is being torn down.
fn workload_of(pod: &Pod, owners: &impl FindWorkload) -> Result<Option<ResolvedWorkload>, NotLoaded> {
    let Some(owner) = pod.meta.controller() else { return Ok(Some(ResolvedWorkload::default())) };
    let Some(mut workload) = existing(owner, owners)? else { return Ok(None) };
    // A ReplicaSet is only one revision of its Deployment or other controller, so the controller's size counts.
    if let Some(parent) = workload.controller.as_ref().filter(|_| is_replica_set(owner)) {
        let Some(parent) = existing(parent, owners)? else { return Ok(None) };
        if parent.size.is_some() {
            workload = parent;
        }
    }
    Ok((workload.size != Some(0)).then_some(workload))
}

fn existing(owner: &Owner, owners: &impl FindWorkload) -> Result<Option<ResolvedWorkload>, NotLoaded> {
    Ok(owners.find(&owner.into())?.filter(|workload| workload.is(owner)))
}
