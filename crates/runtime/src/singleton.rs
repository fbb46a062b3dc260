//! The object of a controller whose work belongs to no object in the cluster.

use refit_cache::{Key, Meta, Resource, Store, View, WireMeta};

/// This object exists only in memory, so it has no status, and its events must be [on](crate::Event::on) another
/// object.
#[derive(PartialEq)]
pub struct Singleton(Meta);

impl Singleton {
    /// Returns the key that wakes the controller.
    pub fn key() -> Key {
        Key { namespace: Default::default(), name: Default::default() }
    }

    /// What such a controller returns from [`Controller::objects`](crate::Controller::objects).
    pub fn store() -> Store<Singleton> {
        Store::of(Singleton(WireMeta::default().view()))
    }
}

impl View for Singleton {
    const RESOURCE: Resource = Resource::built_in("", "Singleton", "singletons").cluster_scoped();

    fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Singleton(WireMeta::of(json)?.view()))
    }

    fn meta(&self) -> &Meta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.0
    }
}
