//! The marker controller: gathers snapshots, and says what wakes a marker.

use std::collections::BTreeSet;

use refit_cache::{Index, Key, Node, Pod};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use super::{ProbeStores, changes_probes};
use crate::plan::marker::{plan, release};
use crate::snapshot::node_probes::{NodeProbes, ProbeReport, ProbedPod};
use crate::snapshot::{Marker, Snapshot, in_force, is_matched};

pub(crate) const NAME: &str = "podprobemarker-controller";

pub(crate) fn spawn(context: &Context, workers: usize) {
    let stores = ProbeStores::of(context);
    refit_runtime::spawn(context, workers, |watches| {
        let (markers, for_pods, for_nodes) = (stores.markers.clone(), stores.clone(), stores.clone());
        // The markers of a namespace share the limits and the condition types of its pods.
        watches.mapped(move |old: Option<&Marker>, new| {
            let changed = new.or(old).filter(|_| changes_probes(old, new));
            changed.map(|marker| markers.keys_in(&marker.meta.namespace)).unwrap_or_default()
        });
        watches.mapped(move |old, new| markers_of_pod(&for_pods, old, new));
        watches.mapped(move |old, new| markers_of_node(&for_nodes, old, new));
        watches.mapped(markers_of_changed_reports);
        ProbeMarkers(stores)
    });
}

fn markers_of_pod(stores: &ProbeStores, old: Option<&Pod>, new: Option<&Pod>) -> Vec<Key> {
    let Some(pod) = new.or(old) else { return Vec::new() };
    let outline = |pod: Option<&Pod>, marker: &Marker| {
        let pod = pod.filter(|pod| is_matched(pod, marker))?;
        Some((pod.meta.uid.clone(), pod.watched_marks.as_ref().map_or(0, |marks| marks.conditions.len())))
    };
    let markers = stores.markers.in_namespace(&pod.meta.namespace);
    markers.iter().filter(|it| outline(old, it) != outline(new, it)).map(|it| it.meta.key()).collect()
}

fn markers_of_node(stores: &ProbeStores, old: Option<&Node>, new: Option<&Node>) -> Vec<Key> {
    let outline = |node: &Node| (node.meta.terminating, node.meta.labels.get("type").map(String::from));
    let Some(node) = new.or(old).filter(|_| old.map(outline) != new.map(outline)) else { return Vec::new() };
    let pods = stores.pods.indexed(&Index::OnNode(node.meta.name.as_str().into()));
    pods.iter().flat_map(|pod| markers_of_pod(stores, None, Some(pod))).collect()
}

/// A marker's status does not depend on whether its probes succeed, so most reports wake no marker.
fn markers_of_changed_reports(old: Option<&NodeProbes>, new: Option<&NodeProbes>) -> BTreeSet<Key> {
    let outline = |report: &ProbeReport| (report.state.is_some(), report.problem.clone());
    let is_alike = |this: &ProbedPod, that: &ProbedPod| {
        this.probes == that.probes && this.reports.iter().map(outline).eq(that.reports.iter().map(outline))
    };
    let mut markers = BTreeSet::new();
    for (this, other) in [(old, new), (new, old)] {
        for pod in this.iter().flat_map(|stored| &stored.pods) {
            if !other.and_then(|other| other.pod(&pod.uid)).is_some_and(|other| is_alike(pod, other)) {
                markers.extend(pod.markers());
            }
        }
    }
    markers
}

struct ProbeMarkers(ProbeStores);

impl Controller for ProbeMarkers {
    type Object = Marker;

    const NAME: &'static str = NAME;
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, marker: &Marker, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let (stores, meta) = (&self.0, &marker.meta);
        if meta.terminating {
            return release(marker, stores.node_probes.all().iter().any(|stored| stored.holds(meta)));
        }
        plan(&Snapshot {
            marker,
            markers: in_force(stores.markers.in_namespace(&meta.namespace)),
            pods: stores.pods.in_namespace(&meta.namespace),
            node: &|name| stores.node(name),
            whole_node: &|node| stores.whole_node(node),
            serves_virtual_nodes: stores.serves_virtual_nodes,
            now: reconcile.now,
        })
    }

    fn rests_on(&self, marker: &Marker) -> Vec<Basis> {
        Vec::from_iter(marker.meta.terminating.then(|| Basis::whole(&self.0.node_probes)))
    }
}
