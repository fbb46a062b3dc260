//! Finds the policy that applies to an object, and wakes the object when that may have changed.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use refit_api::rolloutpolicy::{
    ClusterRolloutPolicy, INHERITED_POLICY, RolloutPolicy, StagedStatus, StagingRules,
};
use refit_api::uniteddeployment::UnitedDeployment;
use refit_api::{Kind, Selector};
use refit_cache::{Custom, Key, Meta, Namespace, Node, Pod, Revision, Store, Text, View};
use refit_runtime::{Basis, Context, Watches};

/// A verdict reads the nodes of at most this many pods from the API server.
const MOST_NODES_READ: usize = 20;

/// The policy that applies to one object. It prints as `KIND/NAME`.
#[derive(Clone, Debug)]
pub enum AppliedPolicy {
    Namespaced(NamedRules<RolloutPolicy>),
    ClusterWide(NamedRules<ClusterRolloutPolicy>),
}

/// A policy's name and spec.
#[derive(Clone, Debug)]
pub struct NamedRules<K> {
    name: refit_cache::Name,
    spec: Arc<K>,
}

impl AppliedPolicy {
    /// Finds the policy for an object of this `kind`: a namespaced one before a cluster-wide one, and then the first
    /// by name. The workload of a subset gets the policy that its UnitedDeployment names.
    pub fn find(
        kind: &str,
        object: &Meta,
        namespaced: &[Arc<Custom<RolloutPolicy>>],
        cluster_wide: &[Arc<Custom<ClusterRolloutPolicy>>],
        namespace: Option<&Namespace>,
    ) -> Option<Self> {
        let is_subset = object.controller().is_some_and(|by| by.is(&Custom::<UnitedDeployment>::RESOURCE));
        let inherited = object.annotations.get(INHERITED_POLICY).filter(|_| is_subset);
        let applies = |policy: &Self| match inherited {
            Some(name) => policy.to_string() == name,
            None => policy.selects(kind, object, namespace),
        };
        let own = namespaced.iter().filter(|policy| policy.meta.namespace == object.namespace);
        let own = own.filter_map(|policy| named(policy)).map(Self::Namespaced);
        let all = own.chain(cluster_wide.iter().filter_map(|policy| named(policy)).map(Self::ClusterWide));
        all.filter(applies).min_by(|a, b| a.precedence().cmp(&b.precedence()))
    }

    pub fn rules(&self) -> &StagingRules {
        match self {
            Self::Namespaced(policy) => &policy.spec.0,
            Self::ClusterWide(policy) => &policy.spec.0,
        }
    }

    fn precedence(&self) -> (bool, &str) {
        match self {
            Self::Namespaced(policy) => (false, &policy.name),
            Self::ClusterWide(policy) => (true, &policy.name),
        }
    }

    fn selects(&self, kind: &str, object: &Meta, namespace: Option<&Namespace>) -> bool {
        let StagingRules { kinds, selector, namespace_selector, .. } = self.rules();
        kinds.contains(&kind)
            && object.labels.matches(selector)
            && (namespace_selector.is_empty() || namespace.is_some_and(|it| it.matches(namespace_selector)))
    }
}

fn named<K: Kind>(policy: &Custom<K>) -> Option<NamedRules<K>> {
    Some(NamedRules { name: policy.meta.name.clone(), spec: policy.spec.as_ref().ok()?.clone() })
}

impl fmt::Display for AppliedPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespaced(policy) => write!(f, "{}/{}", RolloutPolicy::KIND, policy.name),
            Self::ClusterWide(policy) => write!(f, "{}/{}", ClusterRolloutPolicy::KIND, policy.name),
        }
    }
}

/// The caches that staged rollouts read. A cache is `None` while the policies that need it are not served.
pub struct PolicyStores {
    namespaced: Option<Store<Custom<RolloutPolicy>>>,
    cluster_wide: Option<Store<Custom<ClusterRolloutPolicy>>>,
    namespaces: Option<Store<Namespace>>,
    nodes: Option<Store<Node>>,
}

impl PolicyStores {
    /// Wakes the objects of `K` when their policy may have changed, and those in a staged rollout when a node has.
    /// The feature must be installed after `rollout-policy`.
    pub fn watch<K: Kind + PartialEq>(
        context: &Context,
        watches: &Watches,
        staged: fn(&K::Status) -> Option<&StagedStatus>,
    ) -> Self {
        let objects: Store<Custom<K>> = context.cache.store();
        let keys_where = |keep: fn(Option<&StagedStatus>) -> bool| {
            let objects = objects.clone();
            move |is_due: bool| -> Vec<Key> {
                let all = if is_due { objects.all() } else { Vec::new() };
                all.iter().filter(|it| keep(staged(&it.status))).map(|it| it.meta.key()).collect()
            }
        };
        let namespaced = context.cache.started_store::<Custom<RolloutPolicy>>().map(|_| {
            let objects = objects.clone();
            watches.mapped(move |old: Option<&Custom<RolloutPolicy>>, new| {
                new.or(old).map(|policy| objects.keys_in(&policy.meta.namespace)).unwrap_or_default()
            })
        });
        let cluster_wide = context.cache.started_store::<Custom<ClusterRolloutPolicy>>().map(|_| {
            let all = keys_where(|_| true);
            watches.mapped(move |_: Option<&Custom<ClusterRolloutPolicy>>, _| all(true))
        });
        let namespaces = cluster_wide.as_ref().map(|_| {
            let objects = objects.clone();
            watches.mapped(move |_, new: Option<&Namespace>| {
                new.map(|it| objects.keys_in(&it.meta.name.as_str().into())).unwrap_or_default()
            })
        });
        let nodes = (namespaced.is_some() || cluster_wide.is_some()).then(|| {
            let held = keys_where(|status| status.is_some_and(|status| status.phase.holds_pods()));
            watches.mapped(move |old, new| held(affects_stages(K::KIND, old, new)))
        });
        PolicyStores { namespaced, cluster_wide, namespaces, nodes }
    }

    /// The policy for an object of this `kind`.
    pub fn find(&self, kind: &str, object: &Meta) -> Option<AppliedPolicy> {
        let namespaced = self.namespaced.as_ref().map(|it| it.in_namespace(&object.namespace));
        let cluster_wide = self.cluster_wide.as_ref().map(Store::all).unwrap_or_default();
        let namespace = self.namespaces.as_ref().and_then(|it| it.get(&Text::default(), &object.namespace));
        AppliedPolicy::find(
            kind,
            object,
            &namespaced.unwrap_or_default(),
            &cluster_wide,
            namespace.as_deref(),
        )
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.as_ref()?.get(&Text::default(), name)
    }

    /// What the choice of a policy rests on.
    pub fn bases(&self) -> Vec<Basis> {
        let has_cluster_wide = self.cluster_wide.as_ref().is_some_and(|policies| !policies.all().is_empty());
        let namespaces = self.namespaces.as_ref().filter(|_| has_cluster_wide).map(Basis::whole);
        let policies =
            [self.namespaced.as_ref().map(Basis::whole), self.cluster_wide.as_ref().map(Basis::whole)];
        policies.into_iter().chain([namespaces]).flatten().collect()
    }

    /// What the staged rollout of a workload rests on, besides its pods.
    pub fn workload_bases<K: Kind>(
        &self,
        set: &Custom<K>,
        selector: &Selector,
        is_staged: bool,
        revisions: &Store<Revision>,
        pods: &Store<Pod>,
    ) -> Vec<Basis> {
        let mut bases = self.bases();
        if is_staged || self.find(K::KIND, &set.meta).is_some() {
            bases.push(Basis::selected(revisions, &set.meta, selector));
            bases.extend(self.node_bases(&pods.controlled_by(&set.meta)));
        }
        bases
    }

    /// The nodes of the pods that are unready or have restarted last. A pod must not be blamed because the failure
    /// or the reboot of its node has not been seen yet.
    pub fn node_bases(&self, pods: &[Arc<Pod>]) -> Vec<Basis> {
        let Some(nodes) = &self.nodes else { return Vec::new() };
        let has_restarted = |pod: &Pod| pod.statuses.iter().any(|status| status.restarts > 0);
        let mut suspects: Vec<_> = pods
            .iter()
            .filter(|pod| pod.is_active() && (!pod.containers_ready || has_restarted(pod)))
            .collect();
        let last_start = |pod: &Pod| pod.statuses.iter().filter_map(|status| status.running_since).max();
        suspects.sort_by_key(|pod| (pod.containers_ready, Reverse(last_start(pod))));
        let key = |name: &str| Key { namespace: Text::default(), name: name.into() };
        let keys = suspects.iter().filter_map(|pod| pod.node.as_deref()).take(MOST_NODES_READ).map(key);
        keys.map(|key| Basis::object(nodes, key)).collect()
    }
}

/// Verdicts depend on whether a node is up. A DaemonSet's windows also depend on the node's labels and taints.
fn affects_stages(kind: &str, old: Option<&Node>, new: Option<&Node>) -> bool {
    let readiness = |node: Option<&Node>| node.map(|node| (node.is_ready, node.ready_changed));
    let has_other_marks =
        |(old, new): (&Node, &Node)| old.meta.labels != new.meta.labels || old.taints != new.taints;
    readiness(old) != readiness(new) || (kind == "DaemonSet" && old.zip(new).is_some_and(has_other_marks))
}
