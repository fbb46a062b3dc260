//! Gathers snapshots from the caches, and says what wakes a SidecarSet.

use std::sync::Arc;

use refit_api::Kind;
use refit_api::sidecarset::SidecarSet;
use refit_cache::{Key, Node, Pod, Store, Text, View, WireMeta};
use refit_rollout::stages::{PolicyStores, StagingInputs};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::{Reach, is_exempt};

use crate::index::ActiveSet;
use crate::namespace::{self, Namespace};
use crate::plan::plan;
use crate::snapshot::{SidecarSetObject, Snapshot};
use crate::stores::{SidecarStores, cluster_key};

struct SidecarSetController {
    context: Context,
    stores: Arc<SidecarStores>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    policies: PolicyStores,
    reach: Arc<Reach<SidecarSet>>,
}

pub(crate) fn spawn(
    context: &Context,
    stores: Arc<SidecarStores>,
    reach: Arc<Reach<SidecarSet>>,
    workers: usize,
) {
    refit_runtime::spawn(context, workers, |watches| {
        watches.queue().wake_owners_of(&stores.revisions, SidecarSetObject::RESOURCE);
        let known = stores.clone();
        let pods = watches.mapped(move |old: Option<&Pod>, new| {
            let relabelled = old.filter(|old| new.is_none_or(|new| new.meta.labels != old.meta.labels));
            let selecting = |pod: &Pod| {
                let namespace = known.namespace(&pod.meta.namespace)?;
                Some(known.index().selecting(&namespace, &pod.meta.labels))
            };
            keys(relabelled.into_iter().chain(new).filter_map(selecting).flatten())
        });
        let known = stores.clone();
        watches.mapped(move |old: Option<&Namespace>, new| {
            keys(old.into_iter().chain(new).flat_map(|namespace| known.index().reaching(namespace)))
        });
        // When a canary is deleted, its base has to report on the canary's pods.
        watches.mapped(|old: Option<&SidecarSetObject>, new| {
            Some(cluster_key(old.filter(|_| new.is_none())?.spec.as_ref().ok()?.canary_of.as_deref()?))
        });
        // A newer kubelet may make pods upgradable.
        let sets = stores.sets.clone();
        let nodes = watches.mapped(move |old: Option<&Node>, new| {
            let is_upgraded = old.zip(new).is_some_and(|(old, new)| old.kubelet_minor != new.kubelet_minor);
            if is_upgraded { sets.keys_in(&Text::default()) } else { Vec::new() }
        });
        let policies =
            PolicyStores::watch::<SidecarSet>(context, watches, |status| status.rollout.as_deref());
        reach.wake_on_change(watches.queue());
        SidecarSetController { context: context.clone(), stores, pods, nodes, policies, reach }
    });
}

fn keys(sets: impl Iterator<Item = ActiveSet>) -> Vec<Key> {
    sets.map(|set| set.object.meta.key()).collect()
}

impl Controller for SidecarSetController {
    type Object = SidecarSetObject;

    const NAME: &'static str = "sidecarset-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, set: &SidecarSetObject, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        if set.meta.terminating {
            return Plan::default();
        }
        let is_canary = |other: &str| {
            let index = self.stores.index();
            index.get(other).is_some_and(|it| it.spec.canary_of.as_deref() == Some(&set.meta.name))
        };
        // The pod cache leaves out the annotations of other programs.
        let annotations_of = &|pod: &Pod| {
            let json = reads.in_full(pod).ok()?;
            let meta = WireMeta::of(&json).ok()?;
            Some(meta.annotations().map(|(key, value)| (key.into(), value.into())).collect())
        };
        plan(&Snapshot {
            set,
            pods: set.spec.as_ref().map(|spec| self.selected_pods(spec)).unwrap_or_default(),
            revisions: self.stores.revisions_for(&set.meta.name),
            revision_namespace: self.stores.own_namespace(),
            annotations_of,
            is_canary: &is_canary,
            is_exempt: &|namespace| is_exempt(namespace, &self.context),
            bypass: self.reach.bypass(set),
            staging: StagingInputs {
                policy: self.policies.find(SidecarSet::KIND, &set.meta),
                node: &|name| self.nodes.get(&Text::default(), name),
            },
            reconcile,
        })
    }

    fn rests_on(&self, set: &SidecarSetObject) -> Vec<Basis> {
        let Ok(spec) = &set.spec else { return Vec::new() };
        let mut bases = self.policies.bases();
        bases.push(Basis::selected(&self.pods, &set.meta, &spec.selector));
        if set.status.rollout.is_some() || self.policies.find(SidecarSet::KIND, &set.meta).is_some() {
            let (owner, selector) = self.stores.revision_scope(set);
            bases.push(Basis::selected(&self.stores.revisions, &owner, &selector));
            bases.extend(self.policies.node_bases(&self.selected_pods(spec)));
        }
        bases
    }
}

impl SidecarSetController {
    fn selected_pods(&self, spec: &SidecarSet) -> Vec<Arc<Pod>> {
        let mut namespaces: Vec<Arc<Namespace>> = match namespace::named_by(&spec.namespace_selector) {
            Some(names) => names.iter().filter_map(|name| self.stores.namespace(name)).collect(),
            None => self.stores.namespaces.all(),
        };
        namespaces
            .retain(|it| it.matches(&spec.namespace_selector) && self.context.cache.watches(&it.meta.name));
        namespaces.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
        namespaces.dedup();
        let pods = namespaces.iter().flat_map(|it| self.pods.in_namespace(&it.meta.name.as_str().into()));
        pods.filter(|pod| pod.meta.labels.matches(&spec.selector)).collect()
    }
}
