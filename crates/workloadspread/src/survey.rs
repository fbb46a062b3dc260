//! What the planner must know of a spread beyond the caches. It is read in the background, on the leader.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use refit_api::Selector;
use refit_api::workloadspread::{BuiltIn, WorkloadSpread};
use refit_cache::{Meta, Owner, Pod, Store, Uid, View};
use refit_runtime::{Context, Plan};

use crate::allow_list::CONFIG_MAP;
use crate::membership::{hash_of, is_versioned, membership, version};
use crate::plan::Fitness;
use crate::workloads::{Workloads, may_lead_to};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const READS_AT_ONCE: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Survey {
    /// The controllers of the target's pods.
    pub(crate) controllers: Vec<Uid>,
    /// Read only if a limit depends on it.
    pub(crate) size: u32,
    /// `None` if no version is older than another.
    pub(crate) newest: Option<String>,
    /// For pods that have a node but no subset. Some may still be missing.
    pub(crate) adoptable: HashMap<Uid, Arc<Fitness>>,
    /// Not all such pods have been read yet.
    pub(crate) is_partial: bool,
}

pub(crate) struct Surveyor {
    pub(crate) context: Context,
    pub(crate) workloads: Arc<Workloads>,
    pub(crate) pods: Store<Pod>,
}

impl Surveyor {
    /// `last` is the previous survey for the same spec.
    pub(crate) async fn survey(
        &self,
        object: &Meta,
        spread: &WorkloadSpread,
        last: &Survey,
    ) -> Result<Survey> {
        let (namespace, target) = (&*object.namespace, &spread.target);
        if target.built_in().is_none() {
            let is_allowed =
                self.workloads.allow_list().await?.find(&target.api_version, &target.kind).is_some();
            ensure!(is_allowed, "{} is not listed in the ConfigMap {CONFIG_MAP}", target.kind);
        }
        let mut pods = self.pods.in_namespace(&object.namespace);
        pods.retain(|pod| pod.meta.controller().is_some_and(|controller| may_lead_to(controller, target)));
        let samples = self.one_pod_of_each_controller(namespace, spread, &pods).await?;
        let controllers: Vec<Uid> = samples.iter().map(|(controller, _)| controller.uid.clone()).collect();
        pods.retain(|pod| {
            pod.is_active()
                && pod.node.is_some()
                && pod.meta.controller().is_some_and(|controller| controllers.contains(&controller.uid))
                && pod.meta.labels.matches(&spread.selector)
                && membership(&pod.meta, &object.name).is_none()
        });
        let mut survey = Survey {
            size: if spread.needs_size() { self.workloads.size(namespace, spread).await? } else { 0 },
            newest: self.newest_version(namespace, spread, &samples).await?,
            controllers,
            ..Survey::default()
        };
        self.read_adoptable(spread, pods, last, &mut survey).await?;
        Ok(survey)
    }

    async fn one_pod_of_each_controller(
        &self,
        namespace: &str,
        spread: &WorkloadSpread,
        pods: &[Arc<Pod>],
    ) -> Result<Vec<(Owner, Arc<Pod>)>> {
        let mut samples = Vec::new();
        for (controller, pod) in by_controller(pods.iter()) {
            if self.workloads.leads_to(namespace, &controller, &spread.target).await? {
                samples.push((controller, pod));
            }
        }
        if samples.is_empty() && !pods.is_empty() && spread.target.built_in().is_none() {
            let scale = self.workloads.target(namespace, &spread.target, "/scale").await?.unwrap_or_default();
            let selector =
                scale["status"]["selector"].as_str().and_then(|text| text.parse::<Selector>().ok());
            if let Some(selector) = selector.filter(|selector| !selector.is_empty()) {
                return Ok(by_controller(pods.iter().filter(|pod| pod.meta.labels.matches(&selector))));
            }
        }
        Ok(samples)
    }

    async fn newest_version(
        &self,
        namespace: &str,
        spread: &WorkloadSpread,
        samples: &[(Owner, Arc<Pod>)],
    ) -> Result<Option<String>> {
        let (target, versioned_kinds) = (&spread.target, &self.context.settings.spread_versioned_kinds);
        match target.built_in() {
            Some(BuiltIn::Deployment) if samples.len() > 1 => {
                let mut revisions = Vec::new();
                for (replica_set, pod) in samples {
                    let object = self.workloads.owner(namespace, replica_set).await?.unwrap_or_default();
                    let revision = object["metadata"]["annotations"][DEPLOYMENT_REVISION].as_str();
                    revisions.push((revision.and_then(|text| text.parse::<u64>().ok()), pod));
                }
                let newest = revisions.into_iter().max_by_key(|(revision, _)| *revision);
                Ok(newest.map(|(_, pod)| version(&pod.meta, target, versioned_kinds).to_owned()))
            }
            Some(BuiltIn::CloneSet) if is_versioned(&target.kind, versioned_kinds) => {
                let set = self.workloads.target(namespace, target, "").await?.unwrap_or_default();
                Ok(set["status"]["updateRevision"].as_str().map(|revision| hash_of(revision).to_owned()))
            }
            _ => Ok(None),
        }
    }

    /// Whether a pod suits a subset depends on more of it than the cache keeps.
    async fn read_adoptable(
        &self,
        spread: &WorkloadSpread,
        pods: Vec<Arc<Pod>>,
        last: &Survey,
        survey: &mut Survey,
    ) -> Result<()> {
        let (known, mut unread): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| last.adoptable.contains_key(&pod.meta.uid));
        let kept = known.iter().map(|pod| (pod.meta.uid.clone(), last.adoptable[&pod.meta.uid].clone()));
        survey.adoptable.extend(kept);
        survey.is_partial = unread.len() > Plan::MAX_ACTIONS;
        unread.truncate(Plan::MAX_ACTIONS);
        let reads = unread.into_iter().map(|pod| async move {
            let path = Pod::RESOURCE.object_path(&pod.meta.namespace, &pod.meta.name);
            let whole = self.workloads.get(&path).await?;
            anyhow::Ok(whole.map(|whole| (pod.meta.uid.clone(), Fitness::of(&whole, spread))))
        });
        let read: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let mut previous: Option<Arc<Fitness>> = None;
        for (uid, fitness) in read.into_iter().flatten() {
            // The pods of one revision are alike, and next to each other.
            let shared = previous.filter(|it| **it == fitness).unwrap_or_else(|| Arc::new(fitness));
            survey.adoptable.insert(uid, shared.clone());
            previous = Some(shared);
        }
        Ok(())
    }
}

fn by_controller<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<(Owner, Arc<Pod>)> {
    let mut seen = HashSet::new();
    let with_controller = pods.filter_map(|pod| Some((pod.meta.controller()?, pod)));
    let firsts = with_controller.filter(|(controller, _)| seen.insert(&controller.uid));
    firsts.map(|(controller, pod)| (controller.clone(), pod.clone())).collect()
}
