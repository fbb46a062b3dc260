//! Gathers snapshots from the caches, and says what wakes a DaemonSet.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_api::Gate;
use refit_api::daemonset::DaemonSet;
use refit_cache::{Custom, Index, Namespace, Node, Pod, Resource, Revision, Store, Text, Uid, View};
use refit_pods::{names, per_node};
use refit_rollout::stages::{PolicyStores, StagingInputs};
use refit_rollout::{History, SourceFollower, native, predownload, wake_on_orphans};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::is_down;
use crate::{Backoff, Snapshot, plan};

pub(crate) const DAEMON_SETS: Resource = Custom::<DaemonSet>::RESOURCE;

struct DaemonSets {
    context: Context,
    assign_pods_by_scheduler: bool,
    pods: Store<Pod>,
    revisions: Store<Revision>,
    nodes: Store<Node>,
    namespaces: Store<Namespace>,
    pull_jobs: predownload::Jobs,
    follower: SourceFollower,
    policies: PolicyStores,
    /// The key is a set's UID. Only sets with recent failures have an entry.
    backoffs: Arc<Mutex<HashMap<Uid, Backoff>>>,
}

pub(crate) fn spawn(context: &Context, assign_pods_by_scheduler: bool, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let sets: Store<Custom<DaemonSet>> = context.cache.store();
        let (pods, revisions, queue) = (watches.owned(), watches.owned(), watches.queue());
        queue.wake_owners_of(&pods, native::counterpart(DAEMON_SETS));
        queue.wake_owners_of(&revisions, native::counterpart(DAEMON_SETS));
        wake_on_orphans(queue, &pods, sets.clone(), |spec| &spec.selector);
        wake_on_orphans(queue, &revisions, sets.clone(), |spec| &spec.selector);
        let backoffs = Arc::<Mutex<HashMap<_, _>>>::default();
        let remembered = backoffs.clone();
        sets.subscribe(move |old, new| {
            if let (Some(gone), None) = (old, new) {
                remembered.lock().remove(&gone.meta.uid);
            }
        });
        let woken = sets.clone();
        let namespaces = watches.mapped(move |_, new: Option<&Namespace>| {
            new.map_or_else(Vec::new, |namespace| woken.keys_in(&namespace.meta.name.as_str().into()))
        });
        let selectors = namespaces.clone();
        let nodes = watches.mapped(move |old: Option<&Node>, new| {
            let crosses_selector = |set: &Custom<DaemonSet>| {
                let namespace = selectors.get(&Text::default(), &set.meta.namespace);
                namespace.is_some_and(|it| old.map(|old| it.admits(old)) != new.map(|new| it.admits(new)))
            };
            let mut all = sets.all();
            all.retain(|set| {
                set.spec.as_ref().is_ok_and(|spec| is_affected(spec, old, new) || crosses_selector(set))
            });
            all.into_iter().map(|set| set.meta.key())
        });
        let pull_jobs = predownload::Jobs::watch(context, watches, Gate::PreDownloadImageForDaemonSetUpdate);
        DaemonSets {
            context: context.clone(),
            follower: SourceFollower::default(),
            policies: PolicyStores::watch::<DaemonSet>(context, watches, |status| status.rollout.as_deref()),
            assign_pods_by_scheduler,
            pods,
            revisions,
            nodes,
            namespaces,
            pull_jobs,
            backoffs,
        }
    });
}

/// Whether a change to a node can change the set's plan.
pub(crate) fn is_affected(spec: &DaemonSet, old: Option<&Node>, new: Option<&Node>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return true };
    if is_down(old) != is_down(new) {
        return true;
    }
    if (&old.meta.labels, &old.taints) == (&new.meta.labels, &new.taints) {
        return false;
    }
    let is_selected = |node: &Node| node.meta.labels.matches(&spec.update.node_selector);
    // During a pause, the placements of earlier templates count too.
    spec.update.paused
        || is_selected(old) != is_selected(new)
        || per_node::placement(&spec.template).is_ok_and(|placement| placement.fit(old) != placement.fit(new))
}

impl Controller for DaemonSets {
    type Object = Custom<DaemonSet>;

    const NAME: &'static str = "daemonset-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, set: &Custom<DaemonSet>, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let meta = &set.meta;
        // The lists are read in the order in which a pod changes owners, so that a pod that is being adopted is in at
        // least one of them.
        let mut similarly_named = self.pods.with_prefix(&meta.namespace, &names::prefix(&meta.name));
        similarly_named.retain(|pod| !pod.meta.is_controlled_by(meta));
        let mut orphans = self.pods.indexed(&Index::AwaitingAdoption(meta.namespace.clone()));
        orphans.retain(|pod| pod.meta.is_orphan_for(&DAEMON_SETS, meta));
        let pods = self.pods.controlled_by(meta);

        let mut backoff = self.backoffs.lock().remove(&meta.uid).unwrap_or_default();
        backoff.observe(meta.generation, &pods, reconcile.now);
        let plan = plan(&Snapshot {
            set,
            pods,
            orphans,
            similarly_named,
            revisions: History::candidates(&self.revisions, meta),
            pull_jobs: self.pull_jobs.of(meta),
            staging: StagingInputs {
                policy: self.policies.find(DAEMON_SETS.kind, &set.meta),
                node: &|name| self.policies.node(name),
            },
            followed: self.follower.observe(meta, &self.context.gates, reads, reconcile.now),
            nodes: self.nodes.all(),
            namespace: self.namespaces.get(&Text::default(), &meta.namespace),
            backoff: &backoff,
            gates: self.context.gates,
            assign_pods_by_scheduler: self.assign_pods_by_scheduler,
            reconcile,
        });
        if !backoff.is_empty() {
            self.backoffs.lock().insert(meta.uid.clone(), backoff);
        }
        plan
    }

    fn rests_on(&self, set: &Custom<DaemonSet>) -> Vec<Basis> {
        let Ok(spec) = &set.spec else { return Vec::new() };
        let mut bases = self.policies.workload_bases(
            set,
            &spec.selector,
            set.status.rollout.is_some(),
            &self.revisions,
            &self.pods,
        );
        bases.extend([Basis::whole(&self.nodes), Basis::selected(&self.pods, &set.meta, &spec.selector)]);
        bases
    }
}
