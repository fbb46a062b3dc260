//! What the planner must know of a spread's target, and of the pods that it might adopt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use refit_api::Selector;
use refit_api::names::revision_hash;
use refit_api::workloadspread::{BuiltIn, WorkloadSpread};
use refit_cache::{Name, Owner, Pod, Uid, View};
use refit_owners::{NotLoaded, Reader};
use refit_runtime::{Plan, Reads, Unread};
use serde::Deserialize;

use crate::allow_list::{AllowedKinds, CONFIG_MAP};
use crate::membership::{is_versioned, membership, revision_of};
use crate::plan::Fitness;
use crate::workloads::{leads_to, reference, size};

/// By the pod's UID, the subsets that pods with a node but no subset would suit.
pub(crate) type Adoptable = HashMap<Uid, Arc<Fitness>>;

#[derive(Debug, Default)]
pub(crate) struct TargetState {
    /// The controllers of the target's pods.
    pub(crate) controllers: Vec<Uid>,
    /// Members that have lost their workload, and that the target may adopt. They keep their places, because an
    /// adoption does not pass admission, and the next pod may come before the status has followed it.
    pub(crate) orphans: Vec<Arc<Pod>>,
    /// The target's size, which is read only if a limit depends on it.
    pub(crate) size: u32,
    /// How many pods the target wants, if it is of a built-in kind.
    pub(crate) wanted_pods: Option<u32>,
    /// The target's newest revision, or `None` if no revision is older than another.
    pub(crate) newest: Option<String>,
    /// This may lack pods that have not been read yet.
    pub(crate) adoptable: Adoptable,
}

pub(crate) struct TargetReader {
    /// The spread's name.
    pub(crate) name: Name,
    pub(crate) spread: Arc<WorkloadSpread>,
    pub(crate) allowed: Arc<AllowedKinds>,
    /// The pods that may be the target's, and those without a controller.
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) versioned_kinds: Vec<String>,
}

impl TargetReader {
    /// Returns the target's state without the adoptable pods, or why the target cannot be used.
    pub(crate) fn read(&self, owners: &Reader) -> Result<Result<TargetState>, NotLoaded> {
        let target = &self.spread.target;
        if !self.allowed.allows(target) {
            return Ok(Err(anyhow!("{} is not listed in the ConfigMap {CONFIG_MAP}", target.kind)));
        }
        let samples = self.one_pod_of_each_controller(owners)?;
        let controllers: Vec<_> = samples.iter().map(|(controller, _)| controller.uid.clone()).collect();
        let orphans = self.orphans(owners, &controllers)?;
        let newest = self.newest_revision(owners, &samples)?;
        let size = size(owners, &self.allowed, &self.spread)?;
        let workload = if target.built_in().is_some() { owners.get(&reference(target))? } else { None };
        let wanted_pods = workload.and_then(|workload| workload.parallelism.or(workload.size));
        Ok(size.map(|size| TargetState {
            controllers,
            orphans,
            size,
            wanted_pods,
            newest,
            adoptable: Adoptable::new(),
        }))
    }

    fn one_pod_of_each_controller(&self, owners: &Reader) -> Result<Vec<(&Owner, &Pod)>, NotLoaded> {
        let (target, mut samples) = (&self.spread.target, Vec::new());
        for (controller, pod) in by_controller(self.pods.iter()) {
            if leads_to(owners, &self.allowed, controller, target)? {
                samples.push((controller, pod));
            }
        }
        if samples.is_empty()
            && self.pods.iter().any(|pod| pod.meta.controller().is_some())
            && target.built_in().is_none()
            && let Some(selector) = owners.get(&reference(target))?.and_then(|workload| workload.selector)
        {
            return Ok(by_controller(self.pods.iter().filter(|pod| pod.meta.labels.matches(&selector))));
        }
        Ok(samples)
    }

    fn orphans(&self, owners: &Reader, controllers: &[Uid]) -> Result<Vec<Arc<Pod>>, NotLoaded> {
        let mut orphans = Vec::new();
        for pod in self.pods.iter().filter(|pod| pod.is_active()) {
            let is_orphan = match pod.meta.controller() {
                None => true,
                Some(controller) if controllers.contains(&controller.uid) => false,
                // A Deployment leaves its ReplicaSets behind, and they keep their pods.
                Some(controller) => {
                    self.spread.target.built_in() == Some(BuiltIn::Deployment)
                        && owners.get(&controller.into())?.is_some_and(|it| it.controller.is_none())
                }
            };
            if is_orphan && membership(&pod.meta, &self.name).is_some() {
                orphans.push(pod.clone());
            }
        }
        if !orphans.is_empty() {
            let selector = self.selector(owners)?;
            orphans.retain(|pod| selector.as_ref().is_some_and(|it| pod.meta.labels.matches(it)));
        }
        Ok(orphans)
    }

    /// Returns which pods the target would adopt. One that does not exist may yet adopt any.
    fn selector(&self, owners: &Reader) -> Result<Option<Arc<Selector>>, NotLoaded> {
        let (target, any) = (reference(&self.spread.target), Some(Arc::default()));
        Ok(match self.spread.target.built_in() {
            Some(_) => owners
                .json(&target)?
                .map_or(any, |it| Selector::deserialize(&it["spec"]["selector"]).ok().map(Arc::new)),
            None => owners.get(&target)?.map_or(any, |it| it.selector),
        })
    }

    fn newest_revision(
        &self,
        owners: &Reader,
        samples: &[(&Owner, &Pod)],
    ) -> Result<Option<String>, NotLoaded> {
        let target = &self.spread.target;
        match target.built_in() {
            Some(BuiltIn::Deployment) if samples.len() > 1 => {
                let mut revisions = Vec::new();
                for (replica_set, pod) in samples {
                    let replica_set = owners.get(&(*replica_set).into())?;
                    revisions.push((replica_set.and_then(|it| it.deployment_revision), pod));
                }
                let newest = revisions.into_iter().max_by_key(|(revision, _)| *revision);
                Ok(newest.map(|(_, pod)| revision_of(&pod.meta, target, &self.versioned_kinds).to_owned()))
            }
            Some(BuiltIn::CloneSet) if is_versioned(&target.kind, &self.versioned_kinds) => {
                let revision = owners.get(&reference(target))?.and_then(|set| set.update_revision);
                Ok(revision.map(|revision| revision_hash(&revision).to_owned()))
            }
            _ => Ok(None),
        }
    }
}

/// Reads each of `pods` that is not `known` yet, since whether a pod suits a subset depends on fields that the
/// cache does not keep. It also returns whether the next plan should follow at once to read more.
pub(crate) fn read_adoptable<'a>(
    spread: &WorkloadSpread,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    known: &Adoptable,
    reads: &Reads,
) -> (Adoptable, bool) {
    let (mut adoptable, mut asked, mut has_failed) = (Adoptable::new(), 0, false);
    let mut previous: Option<Arc<Fitness>> = None;
    for pod in pods {
        if let Some(fitness) = known.get(&pod.meta.uid) {
            adoptable.insert(pod.meta.uid.clone(), fitness.clone());
            continue;
        }
        asked += 1;
        let whole = match asked <= Plan::MAX_ACTIONS {
            true => reads.get(Pod::RESOURCE, &pod.meta.key()),
            false => Err(Unread::NotYet),
        };
        has_failed |= matches!(whole, Err(Unread::Failed(_)));
        let Ok(Some(whole)) = whole else { continue };
        // The pods of one revision are alike and adjacent, so they can share one value.
        let fitness = Fitness::of(&whole, spread);
        let shared = previous.filter(|it| **it == fitness).unwrap_or_else(|| Arc::new(fitness));
        adoptable.insert(pod.meta.uid.clone(), shared.clone());
        previous = Some(shared);
    }
    // After a failed read the runtime plans again with a backoff, which an immediate plan would defeat.
    (adoptable, asked > Plan::MAX_ACTIONS && !has_failed)
}

fn by_controller<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<(&'a Owner, &'a Pod)> {
    let mut seen = HashSet::new();
    let with_controller = pods.filter_map(|pod| Some((pod.meta.controller()?, &**pod)));
    with_controller.filter(|(controller, _)| seen.insert(&controller.uid)).collect()
}
