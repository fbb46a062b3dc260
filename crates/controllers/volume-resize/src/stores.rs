//! The stores that the controller and the webhooks read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use refit_api::Time;
use refit_api::volumeresize::SetKind;
use refit_cache::{Index, Node, Pod, Pvc, StorageClass, Store, Text};
use refit_runtime::Context;

use crate::snapshot::set::{Advanced, CloneSetObject, TargetSet, claim_prefix};
use crate::snapshot::{ResizeObject, Snapshot};

#[derive(Clone)]
pub(crate) struct ResizeStores {
    pub(crate) context: Context,
    pub(crate) resizes: Store<ResizeObject>,
    pub(crate) native: Store<TargetSet>,
    /// This is `None` unless the Advanced StatefulSet controller runs.
    pub(crate) advanced: Option<Store<Advanced>>,
    /// This is `None` unless the CloneSet controller runs.
    pub(crate) clonesets: Option<Store<CloneSetObject>>,
    pub(crate) claims: Store<Pvc>,
    pub(crate) pods: Store<Pod>,
    pub(crate) nodes: Store<Node>,
    pub(crate) classes: Store<StorageClass>,
}

impl ResizeStores {
    pub(crate) fn new(context: &Context) -> Self {
        let cache = &context.cache;
        ResizeStores {
            context: context.clone(),
            resizes: cache.store(),
            native: cache.store(),
            advanced: cache.started_store(),
            clonesets: cache.started_store(),
            claims: cache.store(),
            pods: cache.store(),
            nodes: cache.store(),
            classes: cache.store(),
        }
    }

    /// Finds a set. If a native and an Advanced StatefulSet have the name, the native set owns the pods, and the
    /// claims are the same.
    pub(crate) fn set(&self, namespace: &Text, (kind, name): SetName<'_>) -> Option<Arc<TargetSet>> {
        match kind {
            SetKind::StatefulSet => {
                self.native.get(namespace, name).or_else(|| self.advanced_set(namespace, name))
            }
            SetKind::CloneSet => {
                TargetSet::of_cloneset(&*self.clonesets.as_ref()?.get(namespace, name)?).map(Arc::new)
            }
        }
    }

    pub(crate) fn advanced_set(&self, namespace: &Text, name: &str) -> Option<Arc<TargetSet>> {
        TargetSet::of_advanced(&*self.advanced.as_ref()?.get(namespace, name)?).map(Arc::new)
    }

    pub(crate) fn resizes_of(&self, namespace: &Text, set: SetName<'_>) -> Vec<Arc<ResizeObject>> {
        let mut resizes = self.resizes.in_namespace(namespace);
        resizes.retain(|resize| set_name(resize) == Some(set));
        resizes
    }

    pub(crate) fn claims_of(&self, namespace: &Text, template: &str, set: &str) -> Vec<Arc<Pvc>> {
        self.claims.with_prefix(namespace, &claim_prefix(template, set))
    }

    pub(crate) fn snapshot(
        &self,
        resize: Arc<ResizeObject>,
        set: Option<Arc<TargetSet>>,
        now: Time,
    ) -> Snapshot {
        let namespace = &resize.meta.namespace;
        let (mut claims, mut pods) = (BTreeMap::new(), BTreeMap::new());
        if let Some(set) = &set {
            let named =
                set.sizes.keys().flat_map(|template| self.claims_of(namespace, template, &set.meta.name));
            claims.extend(named.map(|claim| (claim.meta.name.clone(), claim)));
            let users = claims
                .keys()
                .flat_map(|it| self.pods.indexed(&Index::Mounting(namespace.clone(), it.clone())));
            pods.extend(
                users.chain(self.pods.controlled_by(&set.meta)).map(|pod| (pod.meta.name.clone(), pod)),
            );
        }
        let nodes: BTreeSet<_> = pods.values().filter_map(|pod| pod.node.clone()).collect();
        Snapshot {
            resizes_of_set: set_name(&resize)
                .map(|name| self.resizes_of(namespace, name))
                .unwrap_or_default(),
            set,
            claims: claims.into_values().collect(),
            pods: pods.into_values().collect(),
            nodes: nodes.iter().filter_map(|name| self.nodes.get(&Text::default(), name)).collect(),
            classes: self.classes.all(),
            live: None,
            refusal: None,
            gates: self.context.gates,
            now,
            resize,
        }
    }
}

/// The kind and the name of a set.
pub(crate) type SetName<'a> = (SetKind, &'a str);

pub(crate) fn set_name(resize: &ResizeObject) -> Option<SetName<'_>> {
    let spec = resize.spec.as_ref().ok()?;
    Some((spec.set_kind, &spec.set_name))
}
