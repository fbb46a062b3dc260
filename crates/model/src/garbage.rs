//! Kubernetes' garbage collector and its protection of mounted PVCs, for pods and PVCs.

use std::collections::HashSet;

use anyhow::Result;
use refit_api::json::items;
use refit_cache::{Key, Pod, Pvc, Uid, View};
use serde_json::Value;

use crate::Cluster;

impl Cluster {
    /// Makes the garbage collector assume that every owner which is named but not stored now exists elsewhere.
    ///
    /// A caller that has copied only a part of a real cluster calls this once, after it has added the objects.
    pub fn assume_missing_owners_exist(&mut self) {
        let stored = self.stored_uids();
        let owners = self.metadata().flat_map(|metadata| items(&metadata["ownerReferences"]));
        let missing = owners.filter_map(uid_in).filter(|uid| !stored.contains(uid));
        self.outside_owners = missing.collect();
    }

    /// Deletes the pods and PVCs whose owners are all gone, and removes the terminating PVCs that no pod mounts.
    /// Returns whether anything changed.
    pub fn run_garbage_collector(&mut self) -> Result<bool> {
        let stored = self.stored_uids();
        let has_deleted = self.delete_ownerless::<Pod>(&stored)? | self.delete_ownerless::<Pvc>(&stored)?;
        Ok(self.remove_unmounted_pvcs()? | has_deleted)
    }

    fn delete_ownerless<V: View>(&mut self, stored: &HashSet<Uid>) -> Result<bool> {
        let mut has_deleted = false;
        for object in self.list::<V>()? {
            let (meta, exists) =
                (object.meta(), |uid| stored.contains(uid) || self.outside_owners.contains(uid));
            if !meta.owners.is_empty() && !meta.owners.iter().any(|owner| exists(&owner.uid)) {
                has_deleted |= self.begin_deletion(V::RESOURCE, &meta.key())?;
            }
        }
        Ok(has_deleted)
    }

    fn remove_unmounted_pvcs(&mut self) -> Result<bool> {
        let terminating = self.list::<Pvc>()?.into_iter().filter(|pvc| pvc.meta.terminating);
        let mut unmounted: HashSet<Key> = terminating.map(|pvc| pvc.meta.key()).collect();
        if unmounted.is_empty() {
            return Ok(false);
        }
        for pod in self.list::<Pod>()? {
            for name in pod.claims.iter() {
                unmounted.remove(&Key { namespace: pod.meta.namespace.clone(), name: name.clone() });
            }
        }
        unmounted.iter().for_each(|key| _ = self.force_delete(Pvc::RESOURCE, key));
        Ok(!unmounted.is_empty())
    }

    fn stored_uids(&self) -> HashSet<Uid> {
        self.metadata().filter_map(uid_in).collect()
    }

    fn metadata(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().flat_map(|objects| objects.values()).map(|stored| &stored.json["metadata"])
    }
}

fn uid_in(fields: &Value) -> Option<Uid> {
    fields["uid"].as_str().map(Uid::from)
}
