use crate::{Meta, Resource, View, WireMeta};

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub meta: Meta,
}

impl View for Claim {
    const RESOURCE: Resource = Resource::built_in("", "PersistentVolumeClaim", "persistentvolumeclaims");

    fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Claim { meta: WireMeta::of(json)?.view() })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
