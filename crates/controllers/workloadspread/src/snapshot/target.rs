//! What the planner must know of a spread's target, and of the pods that it might adopt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use refit_api::names::revision_hash;
use refit_api::workloadspread::{BuiltIn, WorkloadSpread};
use refit_cache::{Owner, Pod, Uid, View};
use refit_owners::{NotLoaded, Reader};
use refit_runtime::{Plan, Reads, Unread};

use crate::allow_list::{AllowedKinds, CONFIG_MAP};
use crate::membership::{is_versioned, revision_of};
use crate::plan::Fitness;
use crate::workloads::{leads_to, reference, size};

/// By the pod's UID, the subsets that pods with a node but no subset would suit.
pub(crate) type Adoptable = HashMap<Uid, Arc<Fitness>>;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct TargetState {
    /// The controllers of the target's pods.
    pub(crate) controllers: Vec<Uid>,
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
    pub(crate) spread: Arc<WorkloadSpread>,
    pub(crate) allowed: Arc<AllowedKinds>,
    /// The pods that may be the target's.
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
        let controllers = samples.iter().map(|(controller, _)| controller.uid.clone()).collect();
        let newest = self.newest_revision(owners, &samples)?;
        let size = size(owners, &self.allowed, &self.spread)?;
        let workload = if target.built_in().is_some() { owners.get(&reference(target))? } else { None };
        let wanted_pods = workload.and_then(|workload| workload.parallelism.or(workload.size));
        Ok(size.map(|size| TargetState {
            controllers,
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
            && !self.pods.is_empty()
            && target.built_in().is_none()
            && let Some(selector) = owners.get(&reference(target))?.and_then(|workload| workload.selector)
        {
            return Ok(by_controller(self.pods.iter().filter(|pod| pod.meta.labels.matches(&selector))));
        }
        Ok(samples)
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
