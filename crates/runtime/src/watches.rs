//! The stores that a controller reads, each with the changes that wake its objects.

use refit_cache::{Cache, Key, Resource, Store, View};

use crate::Queue;

/// Given to a controller while it is being built.
pub struct Watches {
    pub(crate) cache: Cache,
    pub(crate) queue: Queue,
    /// The kind that the controller reconciles.
    pub(crate) kind: Resource,
}

impl Watches {
    /// The store of a kind whose objects wake their controller, if that is one of this controller's objects.
    pub fn owned<V: View>(&self) -> Store<V> {
        let store = self.cache.store();
        self.queue.wake_owners_of(&store, self.kind);
        store
    }

    /// The store of a kind, each change to which wakes the objects that `keys` gives for the old and new state.
    pub fn mapped<V: View, Keys: IntoIterator<Item = Key>>(
        &self,
        keys: impl Fn(Option<&V>, Option<&V>) -> Keys + Send + Sync + 'static,
    ) -> Store<V> {
        let (store, queue) = (self.cache.store(), self.queue.clone());
        store.subscribe(move |old, new| queue.wake_all(keys(old, new)));
        store
    }

    /// The controller's queue, for any other source of changes.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }
}
