//! The webhook that new pods pass: which sets apply, and which revision of each.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use refit_api::sidecarset::{PinTarget, SidecarSet};
use refit_api::{Findings, Gate};
use refit_cache::{Labels, View};
use refit_runtime::{Context, now};
use refit_webhook::pods::{self, Cover, PodHook, PodOperation};
use refit_webhook::{Operation, Request, Verdict, Webhooks};

use crate::catalog::Entry;
use crate::directory::Directory;
use crate::history::{History, Version};
use crate::inject::{Injection, inject};
use crate::{Set, namespace};

const PATH: &str = "/mutate-pod-sidecarset";
/// On the API server's copy of a static pod, which the kubelet runs from a file whatever that copy says.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// With more sets than this, reading them all for each pod costs too much, and the cache is trusted.
const FEW_SETS: usize = 64;
/// A partial pin is decided by a lot below this.
pub(crate) const LOTS: u32 = 1_000_000;

struct PodAdmission {
    context: Context,
    directory: Arc<Directory>,
}

pub(crate) fn mount(context: &Context, directory: &Arc<Directory>, webhooks: &mut Webhooks) -> PodHook {
    let admission = Arc::new(PodAdmission { context: context.clone(), directory: directory.clone() });
    webhooks.mount([PATH], move |request| admission.clone().admit(request));
    PodHook::new("mpod-sidecarset.kb.io", PATH, PodOperation::Create)
}

pub(crate) fn covers(set: &SidecarSet) -> Vec<Cover> {
    let namespaces = match namespace::named_by(&set.namespace_selector) {
        _ if set.is_injection_paused => Vec::new(),
        Some(names) => names.iter().map(|name| Cover::namespace(name)).collect(),
        None => vec![Cover::namespaces(set.namespace_selector.clone())],
    };
    namespaces.into_iter().map(|cover| cover.labelled(set.selector.clone())).collect()
}

impl PodAdmission {
    async fn admit(self: Arc<Self>, request: Arc<Request>) -> Result<Verdict> {
        let (pod, metadata) = (&request.object, &request.object["metadata"]);
        if request.operation != Operation::Create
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
        let mut revisions = Vec::new();
        for set in &sets {
            revisions.push(self.directory.revisions_with_pin(&set.object, &set.spec).await?);
        }
        let histories: Vec<_> = sets
            .iter()
            .zip(&revisions)
            .map(|(set, found)| History::new(&set.object, &set.spec, found))
            .collect();
        let mut injections = Vec::new();
        for (set, history) in sets.iter().zip(&histories) {
            let version = choose(&set.spec, history, &labels, fastrand::u32(..LOTS));
            let version = version.with_context(|| format!("cannot inject SidecarSet {}", set.name()))?;
            injections.push(Injection { set: set.name(), version });
        }
        let sorts_by_name = self.context.gates.is_on(Gate::EnableSortSidecarContainerByName);
        Ok(match inject(pod, &injections, sorts_by_name, now()) {
            Ok(pod) => Verdict::Mutate(pod),
            Err(error) => Verdict::Judged(Findings { errors: vec![error], warnings: Vec::new() }),
        })
    }

    /// Sorted by name.
    async fn selecting(&self, namespace: &str, pod: &Labels) -> Result<Vec<Entry>> {
        let directory = &self.directory;
        self.context.cache.filled(&Set::RESOURCE).await;
        if directory.catalog().all().len() > FEW_SETS {
            directory.catch_up(|set| pod.matches(&set.selector)).await?;
            let known = match directory.namespace(namespace) {
                Some(known) => known,
                None => directory.read_namespace(namespace).await?,
            };
            return Ok(directory.catalog().selecting(&known, pod));
        }
        // The cache may lack a set that another replica has just admitted, or a namespace's new label.
        let (namespace, sets) =
            tokio::try_join!(directory.read_namespace(namespace), pods::list_live(&self.context, ""))?;
        Ok(sets.into_iter().filter_map(Entry::of).filter(|set| set.selects(&namespace, pod)).collect())
    }
}

/// Of the sets that select a pod, those that are neither paused nor displaced by a canary.
pub(crate) fn applying(mut sets: Vec<Entry>) -> Vec<Entry> {
    sets.retain(|set| !set.spec.is_injection_paused);
    let displaced: Vec<_> = sets.iter().filter_map(|set| set.spec.canary_of.clone()).collect();
    sets.retain(|set| !displaced.iter().any(|base| base == set.name()));
    sets
}

/// The revision that a new pod gets.
pub(crate) fn choose<'a>(
    set: &SidecarSet,
    history: &'a History<'_>,
    pod: &Labels,
    lot: u32,
) -> Result<Version<'a>> {
    let update = &set.update;
    let is_held_back = update.is_paused
        || !pod.matches(&update.selector)
        || (update.partition.is_percent() && lot < update.partition.round_up(LOTS));
    match set.pin.as_ref().filter(|pin| !pin.is_partial || is_held_back) {
        Some(pin) => history.find(&pin.target).with_context(|| lacking(&pin.target)),
        None => Ok(history.latest()),
    }
}

/// Says that a pin finds nothing.
pub(crate) fn lacking(target: &PinTarget) -> String {
    match target {
        PinTarget::Name(name) => format!("the set has no revision called {name:?}"),
        PinTarget::CustomVersion(version) => {
            format!("the set has no revision with the custom version {version:?}")
        }
    }
}
