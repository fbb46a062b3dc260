//! Gathers snapshots from the caches, and says what wakes a SidecarSet.

use std::sync::Arc;

use refit_api::sidecarset::SidecarSet;
use refit_cache::{Key, Pod, Store, View, WireMeta};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::{Reach, is_exempt};

use crate::Set;
use crate::catalog::Entry;
use crate::directory::{Directory, cluster_key};
use crate::namespace::{self, Namespace};
use crate::plan::{self, Snapshot};

struct SidecarSets {
    context: Context,
    directory: Arc<Directory>,
    pods: Store<Pod>,
    reach: Arc<Reach<SidecarSet>>,
}

pub(crate) fn spawn(
    context: &Context,
    directory: Arc<Directory>,
    reach: Arc<Reach<SidecarSet>>,
    workers: usize,
) {
    refit_runtime::spawn(context, workers, |watches| {
        watches.queue().wake_owners_of(&directory.revisions, Set::RESOURCE);
        let known = directory.clone();
        let pods = watches.mapped(move |old: Option<&Pod>, new| {
            let relabelled = old.filter(|old| new.is_none_or(|new| new.meta.labels != old.meta.labels));
            let selecting = |pod: &Pod| {
                let namespace = known.namespace(&pod.meta.namespace)?;
                Some(known.catalog().selecting(&namespace, &pod.meta.labels))
            };
            keys(relabelled.into_iter().chain(new).filter_map(selecting).flatten())
        });
        let known = directory.clone();
        watches.mapped(move |old: Option<&Namespace>, new| {
            keys(old.into_iter().chain(new).flat_map(|namespace| known.catalog().reaching(namespace)))
        });
        // The pods that a canary had are its base's to report once the canary has gone.
        watches.mapped(|old: Option<&Set>, new| {
            Some(cluster_key(old.filter(|_| new.is_none())?.spec.as_ref().ok()?.canary_of.as_deref()?))
        });
        reach.wake_on_change(watches.queue());
        SidecarSets { context: context.clone(), directory, pods, reach }
    });
}

fn keys(sets: impl Iterator<Item = Entry>) -> Vec<Key> {
    sets.map(|set| set.object.meta.key()).collect()
}

impl Controller for SidecarSets {
    type Object = Set;

    const NAME: &'static str = "sidecarset-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, set: &Set, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let spec = match &set.spec {
            _ if set.meta.terminating => return Plan::default(),
            Ok(spec) => spec,
            Err(error) => return plan::invalid(set, error, &reconcile),
        };
        let is_canary = |other: &str| {
            let catalog = self.directory.catalog();
            catalog.get(other).is_some_and(|it| it.spec.canary_of.as_deref() == Some(&set.meta.name))
        };
        // The pod cache leaves out the annotations of other programs.
        let annotations_of = &|pod: &Pod| {
            let json = reads.in_full(pod).ok()?;
            let meta = WireMeta::of(&json).ok()?;
            Some(meta.annotations().map(|(key, value)| (key.into(), value.into())).collect())
        };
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
            reconcile,
        })
    }

    fn rests_on(&self, set: &Set) -> Vec<Basis> {
        set.spec.iter().map(|spec| Basis::selected(&self.pods, &set.meta, &spec.selector)).collect()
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
