//! Keeps each node's NodePodProbe and the marks of its pods, and deletes the NodePodProbes of other nodes.

use std::collections::BTreeSet;

use refit_cache::{Key, Node, Pod, Text};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use super::{ProbeStores, changes_probes};
use crate::plan::node::{plan, removal};
use crate::snapshot::node_probes::NodeProbes;
use crate::snapshot::{Marker, is_matched};

pub(crate) fn spawn(context: &Context, workers: usize) {
    let stores = ProbeStores::of(context);
    refit_runtime::spawn(context, workers, |watches| {
        let (for_pods, for_markers) = (stores.clone(), stores.clone());
        watches.mapped(|old: Option<&NodeProbes>, new| Some(new.or(old)?.meta.key()));
        watches.mapped(move |old, new| nodes_of_pod(&for_pods, old, new));
        watches.mapped(move |old, new| nodes_of_marker(&for_markers, old, new));
        ProbedNodes(stores.clone())
    });
    refit_runtime::spawn(context, 1, |watches| {
        watches.mapped(|old: Option<&Node>, new| Some(new.or(old)?.meta.key()));
        StrayNodeProbes(stores)
    });
}

fn node_key(pod: &Pod) -> Option<Key> {
    Some(Key { namespace: Text::default(), name: (&**pod.node.as_ref()?).into() })
}

fn nodes_of_pod(stores: &ProbeStores, old: Option<&Pod>, new: Option<&Pod>) -> Vec<Key> {
    let markers = new.or(old).map(|pod| stores.markers.in_namespace(&pod.meta.namespace)).unwrap_or_default();
    let matched =
        old.into_iter().chain(new).filter(|pod| markers.iter().any(|marker| is_matched(pod, marker)));
    matched.filter_map(node_key).collect()
}

fn nodes_of_marker(stores: &ProbeStores, old: Option<&Marker>, new: Option<&Marker>) -> BTreeSet<Key> {
    let Some(marker) = new.or(old).filter(|_| changes_probes(old, new)) else { return BTreeSet::new() };
    let (pods, all) = (stores.pods.in_namespace(&marker.meta.namespace), stores.node_probes.all());
    let matched = pods.iter().filter(|pod| old.into_iter().chain(new).any(|marker| is_matched(pod, marker)));
    let holders = all.iter().filter(|stored| stored.holds(&marker.meta));
    matched.filter_map(|pod| node_key(pod)).chain(holders.map(|stored| stored.meta.key())).collect()
}

struct ProbedNodes(ProbeStores);

impl Controller for ProbedNodes {
    type Object = Node;

    const NAME: &'static str = "nodepodprobe-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, node: &Node, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        self.0.node(&node.meta.name).map(|node| plan(&self.0.whole_node(node), reconcile)).unwrap_or_default()
    }

    /// An old result would undo a newer one, and a pod or marker that is missing would lose its results. Without
    /// markers, no pod has any to lose.
    fn rests_on(&self, node: &Node) -> Vec<Basis> {
        let ProbeStores { markers, pods, node_probes, .. } = &self.0;
        let pods = (!markers.all().is_empty()).then(|| Basis::whole(pods));
        [Basis::object(node_probes, node.meta.key()), Basis::whole(markers)].into_iter().chain(pods).collect()
    }
}

struct StrayNodeProbes(ProbeStores);

impl Controller for StrayNodeProbes {
    type Object = NodeProbes;

    const NAME: &'static str = "nodepodprobe-removal-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, stored: &NodeProbes) -> bool {
        !stored.meta.terminating && self.0.node(&stored.meta.name).is_none_or(|node| node.is_virtual())
    }

    fn plan(&self, stored: &NodeProbes, _: ReconcileContext<'_>, _: &Reads) -> Plan {
        removal(stored)
    }

    fn rests_on(&self, stored: &NodeProbes) -> Vec<Basis> {
        vec![Basis::object(&self.0.nodes, stored.meta.key())]
    }
}
