//! The webhook for new pods, which chooses the sets that apply and the revision of each.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use refit_api::sidecarset::{PinTarget, SidecarSet};
use refit_api::{Findings, Gate};
use refit_cache::{Labels, View};
use refit_rollout::stages::AppliedPolicy;
use refit_runtime::{Context, now};
use refit_webhook::pods::{self, Cover, PodHook, PodOperation};
use refit_webhook::{AdmissionOperation, Request, Verdict, Webhooks};

use crate::history::{SetHistory, SetRevision};
use crate::index::ActiveSet;
use crate::inject::{Injection, inject};
use crate::namespace;
use crate::snapshot::SidecarSetObject;
use crate::stores::SidecarStores;

const PATH: &str = "/mutate-pod-sidecarset";
/// This annotation marks the API server's copy of a static pod. The kubelet runs such a pod from a file, whatever
/// the copy says.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// With more sets than this, reading them all for each pod costs too much, and the cache is trusted.
const MAX_SETS_LISTED_LIVE: usize = 64;
/// With a partial pin, each new pod draws a random number below this. With a partition of 30%, the pods that draw
/// less than 300,000 get the pinned revision.
pub(crate) const DRAW_RANGE: u32 = 1_000_000;

struct SidecarPodAdmission {
    context: Context,
    stores: Arc<SidecarStores>,
}

pub(crate) fn mount(context: &Context, stores: &Arc<SidecarStores>, webhooks: &mut Webhooks) -> PodHook {
    let admission = Arc::new(SidecarPodAdmission { context: context.clone(), stores: stores.clone() });
    webhooks.mount([PATH], move |request| admission.clone().admit(request));
    // Sidecars are chosen and sized by the labels and resources that a WorkloadSpread has given the pod.
    PodHook::new("mpod-sidecarset.kb.io", PATH, PodOperation::Create).with_order(10)
}

pub(crate) fn covers(set: &SidecarSet) -> Vec<Cover> {
    let namespaces = match namespace::named_by(&set.namespace_selector) {
        _ if set.is_injection_paused => Vec::new(),
        Some(names) => names.iter().map(|name| Cover::namespace(name)).collect(),
        None => vec![Cover::namespaces(set.namespace_selector.clone())],
    };
    namespaces.into_iter().map(|cover| cover.labelled(set.selector.clone())).collect()
}

impl SidecarPodAdmission {
    async fn admit(self: Arc<Self>, request: Arc<Request>) -> Result<Verdict> {
        let (pod, metadata) = (&request.object, &request.object["metadata"]);
        if request.operation != AdmissionOperation::Create
            || !(pod["spec"].is_object() && metadata.is_object())
            || metadata["annotations"].get(MIRROR).is_some()
            || pods::is_exempt_by_name(&request.namespace, &self.context)
        {
            return Ok(Verdict::Allow);
        }
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let labels: Labels =
            labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect();
        let sets = applying(self.selecting(&request.namespace, &labels).await?);
        if sets.is_empty() {
            return Ok(Verdict::Allow);
        }
        let (mut policies, mut revisions) = (Vec::new(), Vec::new());
        for set in &sets {
            policies.push(self.stores.policy_for(&set.object).await);
            revisions.push(self.stores.revisions_with_pin(&set.object, &set.spec).await?);
        }
        let histories: Vec<_> = sets
            .iter()
            .zip(&revisions)
            .map(|(set, found)| SetHistory::new(&set.object, &set.spec, found))
            .collect();
        let mut injections = Vec::new();
        for ((set, history), policy) in sets.iter().zip(&histories).zip(&policies) {
            let revision = choose(&set.spec, history, policy.as_ref(), &labels, fastrand::u32(..DRAW_RANGE));
            let revision = revision.with_context(|| format!("cannot inject SidecarSet {}", set.name()))?;
            injections.push(Injection { set: set.name(), revision });
        }
        let sorts_by_name = self.context.gates.is_on(Gate::EnableSortSidecarContainerByName);
        Ok(match inject(pod, &injections, sorts_by_name, now()) {
            Ok(pod) => Verdict::Mutate(pod),
            Err(error) => Verdict::Judged(Findings { errors: vec![error], warnings: Vec::new() }),
        })
    }

    /// Returns the sets that select the pod, sorted by name.
    async fn selecting(&self, namespace: &str, pod: &Labels) -> Result<Vec<ActiveSet>> {
        let stores = &self.stores;
        self.context.cache.filled(&SidecarSetObject::RESOURCE).await;
        if stores.index().all().len() > MAX_SETS_LISTED_LIVE {
            stores.catch_up(|set| pod.matches(&set.selector)).await?;
            let known = match stores.namespace(namespace) {
                Some(known) => known,
                None => stores.read_namespace(namespace).await?,
            };
            return Ok(stores.index().selecting(&known, pod));
        }
        // The cache may lack a set that another replica has just admitted, or a namespace's new label.
        let (namespace, sets) =
            tokio::try_join!(stores.read_namespace(namespace), pods::list_live(&self.context, ""))?;
        Ok(sets.into_iter().filter_map(ActiveSet::of).filter(|set| set.selects(&namespace, pod)).collect())
    }
}

/// Of the sets that select a pod, those that are neither paused nor displaced by a canary.
pub(crate) fn applying(mut sets: Vec<ActiveSet>) -> Vec<ActiveSet> {
    sets.retain(|set| !set.spec.is_injection_paused);
    let displaced: Vec<_> = sets.iter().filter_map(|set| set.spec.canary_of.clone()).collect();
    sets.retain(|set| !displaced.iter().any(|base| base == set.name()));
    sets
}

/// The revision that a new pod gets.
pub(crate) fn choose<'a>(
    set: &SidecarSet,
    history: &'a SetHistory<'_>,
    policy: Option<&AppliedPolicy>,
    pod: &Labels,
    draw: u32,
) -> Result<SetRevision<'a>> {
    let update = &set.update;
    let is_held_back = update.is_paused
        || !pod.matches(&update.selector)
        || (update.partition.is_percent() && draw < update.partition.round_up(DRAW_RANGE));
    match set.pin.as_ref().filter(|pin| !pin.is_partial || is_held_back) {
        Some(pin) => history.find(&pin.target).with_context(|| missing_revision_message(&pin.target)),
        None => Ok(history.stand_in(policy).unwrap_or_else(|| history.latest())),
    }
}

/// Returns the message for a pin that matches no revision.
pub(crate) fn missing_revision_message(target: &PinTarget) -> String {
    match target {
        PinTarget::Name(name) => format!("the set has no revision called {name:?}"),
        PinTarget::CustomVersion(version) => {
            format!("the set has no revision with the custom version {version:?}")
        }
    }
}
