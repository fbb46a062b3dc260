//! Creates a VolumeResize for each set whose manifest asks for other sizes, unless the set already has one.

use std::marker::PhantomData;

use refit_api::volumeresize::{ENABLED, FOLLOWS_MANIFEST, NAMESPACE_LABEL, REQUESTED_STORAGE, SetKind};
use refit_cache::{Key, Resource, View, WireMeta};
use refit_runtime::{
    Action, Basis, Controller, Event, Intent, Plan, Reads, ReconcileContext, StatusRole, Write,
};
use serde_json::json;

use crate::manifest;
use crate::snapshot::ResizeObject;
use crate::snapshot::set::{Advanced, CloneSetObject, TargetSet};
use crate::stores::{ResizeStores, set_name};

/// A kind of set.
trait Followed: View {
    const CONTROLLER: &'static str;
    const KIND: SetKind;
}

impl Followed for TargetSet {
    const CONTROLLER: &'static str = "volumeresize-native";
    const KIND: SetKind = SetKind::StatefulSet;
}

impl Followed for Advanced {
    const CONTROLLER: &'static str = "volumeresize-advanced";
    const KIND: SetKind = SetKind::StatefulSet;
}

impl Followed for CloneSetObject {
    const CONTROLLER: &'static str = "volumeresize-cloneset";
    const KIND: SetKind = SetKind::CloneSet;
}

struct Follower<V>(ResizeStores, PhantomData<V>);

pub(crate) fn spawn(stores: &ResizeStores) {
    follow::<TargetSet>(stores);
    if stores.advanced.is_some() {
        follow::<Advanced>(stores);
    }
    if stores.clonesets.is_some() {
        follow::<CloneSetObject>(stores);
    }
}

fn follow<V: Followed>(stores: &ResizeStores) {
    refit_runtime::spawn(&stores.context, 1, |watches| {
        watches.mapped(|old: Option<&ResizeObject>, new| {
            let gone = old.filter(|_| new.is_none())?;
            Some(Key { namespace: gone.meta.namespace.clone(), name: set_name(gone)?.1.into() })
        });
        Follower::<V>(stores.clone(), PhantomData)
    });
}

impl<V: Followed> Controller for Follower<V> {
    type Object = V;

    const NAME: &'static str = V::CONTROLLER;
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, set: &V) -> bool {
        !set.meta().terminating && set.meta().annotations.has(REQUESTED_STORAGE)
    }

    fn plan(&self, set: &V, _: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let (stores, meta) = (&self.0, set.meta());
        let name = (V::KIND, meta.name.as_str());
        let Some(set) = stores.set(&meta.namespace, name).filter(|set| set.meta.uid == meta.uid) else {
            return Plan::default();
        };
        // The namespace must have opted in, since the annotation may have been copied with a manifest from
        // elsewhere.
        if !stores.resizes_of(&meta.namespace, name).is_empty() || !has_opted_in(&meta.namespace, reads) {
            return Plan::default();
        }
        let sizes = set.requested();
        if sizes.is_empty() {
            let text = format!(
                "Annotation {REQUESTED_STORAGE} gives no claim template a size, as in {{\"data\":\"20Gi\"}}"
            );
            return Plan { events: vec![Event::warning("InvalidRequestedStorage", text)], ..Plan::default() };
        }
        let mut key = meta.key();
        if stores.resizes.get(&key.namespace, &key.name).is_some() {
            key.name = format!("{}-{}", meta.name, meta.uid).into();
        }
        let resize = json!({
            "metadata": {"labels": {FOLLOWS_MANIFEST: "true"}},
            "spec": {V::KIND.field(): meta.name, "claims": manifest::listed(&sizes)},
        });
        Action::new(
            Intent::Create,
            &key.name.clone(),
            vec![Write::create(ResizeObject::RESOURCE, key, resize)],
        )
        .into()
    }

    fn rests_on(&self, _: &V) -> Vec<Basis> {
        vec![Basis::whole(&self.0.resizes)]
    }
}

fn has_opted_in(namespace: &str, reads: &Reads) -> bool {
    let key = Key { namespace: Default::default(), name: namespace.into() };
    let Ok(Some(json)) = reads.json(Resource::NAMESPACES, &key) else { return false };
    let namespace = WireMeta::of(&json).map(|meta| meta.view());
    namespace.is_ok_and(|it| !it.terminating && it.labels.get(NAMESPACE_LABEL) == Some(ENABLED))
}
