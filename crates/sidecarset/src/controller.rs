//! Gathers snapshots from the caches, and says what wakes a SidecarSet.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::sidecarset::SidecarSet;
use refit_cache::{Pod, Store, View};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};
use refit_webhook::pods::{Reach, is_exempt};

use crate::Set;
use crate::catalog::Entry;
use crate::directory::{Directory, cluster_key};
use crate::namespace::{self, Namespace};
use crate::plan::{self, Snapshot};
use crate::readings::Readings;

struct SidecarSets {
    context: Context,
    directory: Arc<Directory>,
    pods: Store<Pod>,
    readings: Arc<Readings>,
    reach: Arc<Reach<SidecarSet>>,
}

pub(crate) fn spawn(
    context: &Context,
    directory: Arc<Directory>,
    reach: Arc<Reach<SidecarSet>>,
    workers: usize,
) {
    let (pods, readings) = (context.cache.store::<Pod>(), Readings::new(context));
    let controller = SidecarSets {
        context: context.clone(),
        directory: directory.clone(),
        pods: pods.clone(),
        readings: readings.clone(),
        reach: reach.clone(),
    };
    let queue = refit_runtime::spawn(context, controller, workers);
    reach.wake_on_change(&queue);
    readings.queue.get_or_init(|| queue.clone());
    queue.wake_owners_of(&directory.revisions, Set::RESOURCE);
    let (known, woken) = (directory.clone(), queue.clone());
    pods.subscribe(move |old, new| {
        let relabelled = old.filter(|old| new.is_none_or(|new| new.meta.labels != old.meta.labels));
        for pod in relabelled.into_iter().chain(new) {
            let Some(namespace) = known.namespace(&pod.meta.namespace) else { continue };
            let sets = known.catalog().selecting(&namespace, &pod.meta.labels);
            wake(&woken, sets);
        }
    });
    let (known, woken) = (directory.clone(), queue.clone());
    directory.namespaces.subscribe(move |old, new| {
        for namespace in old.into_iter().chain(new) {
            let sets = known.catalog().reaching(namespace);
            wake(&woken, sets);
        }
    });
    directory.sets.subscribe(move |old, new| {
        let Some(gone) = old.filter(|_| new.is_none()) else { return };
        readings.forget(&gone.meta.name);
        // The pods that a canary had are its base's to report now.
        let base = gone.spec.iter().filter_map(|spec| spec.canary_of.as_deref());
        base.for_each(|base| queue.wake(cluster_key(base)));
    });
}

fn wake(queue: &Queue, sets: Vec<Entry>) {
    sets.into_iter().for_each(|set| queue.wake(set.object.meta.key()));
}

impl Controller for SidecarSets {
    type Object = Set;

    const NAME: &'static str = "sidecarset-controller";

    fn plan(&self, set: &Set, pass: Pass<'_>) -> Plan {
        let spec = match &set.spec {
            _ if set.meta.terminating => return Plan::default(),
            Ok(spec) => spec,
            Err(error) => return plan::invalid(set, error, &pass),
        };
        let is_canary = |other: &str| {
            let catalog = self.directory.catalog();
            catalog.get(other).is_some_and(|it| it.spec.canary_of.as_deref() == Some(&set.meta.name))
        };
        self.readings.lend(&set.meta.name, |annotations_of| {
            plan::plan(&Snapshot {
                set,
                spec,
                pods: self.selected_pods(spec),
                revisions: self.directory.revisions_for(&set.meta.name),
                revision_namespace: self.directory.own_namespace(),
                annotations_of,
                is_canary: &is_canary,
                is_exempt: &|namespace| is_exempt(namespace, &self.context),
                bypass: self.reach.bypass(set),
                pass,
            })
        })
    }

    fn pod_selector<'a>(&self, set: &'a Set) -> Option<&'a Selector> {
        Some(&set.spec.as_ref().ok()?.selector)
    }
}

impl SidecarSets {
    fn selected_pods(&self, spec: &SidecarSet) -> Vec<Arc<Pod>> {
        let mut namespaces: Vec<Arc<Namespace>> = match namespace::named_by(&spec.namespace_selector) {
            Some(names) => names.iter().filter_map(|name| self.directory.namespace(name)).collect(),
            None => self.directory.namespaces.all(),
        };
        namespaces
            .retain(|it| it.matches(&spec.namespace_selector) && self.context.cache.watches(&it.meta.name));
        namespaces.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
        namespaces.dedup();
        let pods = namespaces.iter().flat_map(|it| self.pods.in_namespace(&it.meta.name.as_str().into()));
        pods.filter(|pod| pod.meta.labels.matches(&spec.selector)).collect()
    }
}
