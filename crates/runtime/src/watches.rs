//! The stores that a controller reads, each with the changes that wake its objects.

use refit_cache::{Cache, Key, Resource, Store, View};

use crate::Queue;

/// A controller is given this handle while it is being built.
pub struct Watches {
    pub(crate) cache: Cache,
    pub(crate) queue: Queue,
    /// The kind that the controller reconciles.
    pub(crate) kind: Resource,
}

impl Watches {
    /// Returns the store of a kind. A change to one of its objects wakes that object's controlling owner, if the
    /// owner is of the reconciled kind.
    pub fn owned<V: View>(&self) -> Store<V> {
        let store = self.cache.store();
        self.queue.wake_owners_of(&store, self.kind);
        store
    }

    /// Returns the store of a kind. Each change in the store wakes the objects that `keys` returns for the old and
    /// new state.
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
