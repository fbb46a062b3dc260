//! Makes a VolumeResize for each set whose manifest asks for other sizes, and that has none.

use std::marker::PhantomData;

use anyhow::Result;
use refit_api::Time;
use refit_api::volumeresize::{ENABLED, FOLLOWS_MANIFEST, NAMESPACE_LABEL, REQUESTED_STORAGE};
use refit_cache::{Key, Resource, Store, View, WireMeta, transport};
use refit_runtime::{Event, Task, Write};
use serde_json::json;

use crate::caches::{Caches, set_name};
use crate::manifest;
use crate::snapshot::Resize;

const NAMESPACES: Resource =
    Resource { namespaced: false, ..Resource::built_in("", "Namespace", "namespaces") };

struct Follower<V>(Caches, PhantomData<V>);

pub(crate) fn spawn(caches: &Caches) {
    follow(caches, &caches.native);
    caches.advanced.iter().for_each(|advanced| follow(caches, advanced));
}

fn follow<V: View>(caches: &Caches, sets: &Store<V>) {
    let queue =
        refit_runtime::spawn_task(&caches.context, sets.clone(), Follower(caches.clone(), PhantomData), 1);
    caches.resizes.subscribe(move |old, new| {
        if let Some((gone, name)) =
            old.filter(|_| new.is_none()).and_then(|gone| Some((gone, set_name(gone)?)))
        {
            queue.wake(Key { namespace: gone.meta.namespace.clone(), name: name.into() });
        }
    });
}

impl<V: View> Task for Follower<V> {
    type Object = V;

    const NAME: &'static str =
        if V::RESOURCE.group.len() == "apps".len() { "volumeresize-native" } else { "volumeresize-advanced" };

    fn concerns(&self, set: &V) -> bool {
        !set.meta().terminating && set.meta().annotations.has(REQUESTED_STORAGE)
    }

    async fn pass(&self, set: &V) -> Result<Option<Time>> {
        let (caches, context, meta) = (&self.0, &self.0.context, set.meta());
        context.cache.synced().await;
        let Some(set) = caches.set(&meta.namespace, &meta.name).filter(|set| set.meta.uid == meta.uid) else {
            return Ok(None);
        };
        if !caches.resizes_of(&meta.namespace, &meta.name).is_empty() {
            return Ok(None);
        }
        // The annotation may have come along with a manifest from elsewhere.
        let namespace = transport::get(&context.client, &NAMESPACES.object_path("", &meta.namespace)).await?;
        let namespace = WireMeta::of(&namespace.success()?)?.view();
        if namespace.terminating || namespace.labels.get(NAMESPACE_LABEL) != Some(ENABLED) {
            return Ok(None);
        }
        let sizes = set.requested();
        if sizes.is_empty() {
            let text = format!(
                "Annotation {REQUESTED_STORAGE} gives no claim template a size, as in {{\"data\":\"20Gi\"}}"
            );
            context.record(Self::NAME, V::RESOURCE, meta, Event::warning("InvalidRequestedStorage", text));
            return Ok(None);
        }
        let mut key = meta.key();
        if caches.resizes.get(&key.namespace, &key.name).is_some() {
            key.name = format!("{}-{}", meta.name, meta.uid).into();
        }
        let resize = json!({
            "metadata": {"labels": {FOLLOWS_MANIFEST: "true"}},
            "spec": {"statefulSetName": meta.name, "claims": manifest::listed(&sizes)},
        });
        context.apply(&[Write::create(Resize::RESOURCE, key, resize)]).await.map(|()| None)
    }
}
