//! Gathers snapshots from the caches and from reads, and says what wakes a VolumeResize.

mod follower;

use std::sync::Arc;

use anyhow::{Context as _, Result};
use refit_api::volumeresize::SetKind;
use refit_cache::{Key, Node, Resource, StorageClass, Store, View};
use refit_runtime::{Basis, Controller, Event, Plan, Reads, ReconcileContext, StatusRole, Watches};
use serde_json::Value;

use crate::journal::RecreationJournal;
use crate::plan::{FINALIZER, plan};
use crate::snapshot::set::TargetSet;
use crate::snapshot::{LiveReads, ResizeObject, Snapshot};
use crate::stores::{ResizeStores, set_name};

const QUOTAS: Resource = Resource::built_in("", "ResourceQuota", "resourcequotas");

struct ResizeController(ResizeStores);

pub(crate) fn spawn(stores: &ResizeStores, workers: usize) {
    follower::spawn(stores);
    refit_runtime::spawn(&stores.context, workers, |watches| {
        wake(stores, watches, &stores.resizes, |_, _| true);
        wake(stores, watches, &stores.native, |name, set| name == set);
        stores.advanced.iter().for_each(|advanced| wake(stores, watches, advanced, |name, set| name == set));
        stores.clonesets.iter().for_each(|sets| wake(stores, watches, sets, |name, set| name == set));
        wake(stores, watches, &stores.pods, |name, set| name.starts_with(set));
        wake(stores, watches, &stores.claims, |name, set| name.contains(set));
        let resizes = stores.resizes.clone();
        let all = move || resizes.all().iter().map(|resize| resize.meta.key()).collect::<Vec<_>>();
        let on_class = all.clone();
        watches.mapped(move |_: Option<&StorageClass>, _| on_class());
        watches.mapped(move |old: Option<&Node>, new| match old.zip(new) {
            Some((old, new)) if new.is_ready && !old.is_ready => all(),
            _ => Vec::new(),
        });
        ResizeController(stores.clone())
    });
}

/// `may_concern` is given the names of the object that changed and of a VolumeResize's set.
fn wake<V: View>(
    stores: &ResizeStores,
    watches: &Watches,
    store: &Store<V>,
    may_concern: fn(&str, &str) -> bool,
) {
    let (resizes, queue) = (stores.resizes.clone(), watches.queue().clone());
    store.subscribe(move |old, new| {
        let Some(changed) = new.or(old).map(View::meta) else { return };
        for resize in resizes.in_namespace(&changed.namespace) {
            if set_name(&resize).is_none_or(|(_, set)| may_concern(&changed.name, set)) {
                queue.wake(resize.meta.key());
            }
        }
    });
}

impl Controller for ResizeController {
    type Object = ResizeObject;

    const NAME: &'static str = "volumeresize-controller";
    /// New claims are given the sizes that the status has accepted.
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, resize: &ResizeObject, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        match self.snapshot(&resize.meta.key(), &reconcile, reads) {
            Ok(Some(snapshot)) => plan(snapshot, &|| reads.list(QUOTAS, &resize.meta.namespace), &reconcile),
            Ok(None) => Plan::default(),
            Err(error) => Plan {
                events: vec![Event::warning("FailedRead", format!("{error:#}"))],
                look_again: Some(reconcile.now.plus_seconds(crate::plan::RETRY_SECONDS)),
                ..Plan::default()
            },
        }
    }

    /// The set's pods are read, because the cache may lack the last eviction, which another leader may have made.
    fn rests_on(&self, resize: &ResizeObject) -> Vec<Basis> {
        let set = set_name(resize).and_then(|name| self.0.set(&resize.meta.namespace, name));
        set.iter().map(|set| Basis::selected(&self.0.pods, &set.meta, &set.selector)).collect()
    }
}

impl ResizeController {
    /// Gathers the snapshot, or returns `None` if the VolumeResize is gone. During a recreation, the VolumeResize,
    /// its journal and its set are read live, in this order.
    fn snapshot(
        &self,
        key: &Key,
        reconcile: &ReconcileContext<'_>,
        reads: &Reads,
    ) -> Result<Option<Snapshot>> {
        let Some(resize) = self.0.resizes.get(&key.namespace, &key.name) else { return Ok(None) };
        if !resize.meta.has_finalizer(FINALIZER) {
            let set = set_name(&resize).and_then(|name| self.0.set(&key.namespace, name));
            return Ok(Some(self.0.snapshot(resize, set, reconcile.now)));
        }
        reads.json(ResizeObject::RESOURCE, key)?;
        let journal_key = RecreationJournal::key(&self.0.context.settings.namespace, &resize.meta);
        let journal = read::<RecreationJournal>(&journal_key, reads)?.map(|(journal, _)| journal);
        let name =
            set_name(&resize).filter(|(kind, _)| *kind == SetKind::StatefulSet).map_or("", |(_, name)| name);
        let name = journal.as_ref().map_or(name, |journal| &journal.saved.name);
        let set_key = Key { namespace: key.namespace.clone(), name: name.into() };
        let native = if name.is_empty() { None } else { read::<TargetSet>(&set_key, reads)? };
        let (set, whole) = native.unzip();
        let set = set.or_else(|| self.0.advanced_set(&key.namespace, name));
        let live = LiveReads { journal_key, journal, set: whole };
        Ok(Some(Snapshot { live: Some(live), ..self.0.snapshot(resize, set, reconcile.now) }))
    }
}

fn read<V: View>(key: &Key, reads: &Reads) -> Result<Option<(Arc<V>, Value)>> {
    let unreadable = || format!("cannot read {} {key}", V::RESOURCE.kind);
    let Some(json) = reads.json(V::RESOURCE, key).with_context(unreadable)? else { return Ok(None) };
    Ok(Some((Arc::new(V::decode(&json).with_context(unreadable)?), json.parse()?)))
}
