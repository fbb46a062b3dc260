use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::Kind;
use serde::Deserialize;
use serde_json::Value;

use crate::{Meta, Resource, View, WireMeta};

/// This annotation is a second copy of the whole manifest, which Refit does not read.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object of one of Refit's own kinds.
#[derive(Debug)]
pub struct Custom<K: Kind> {
    pub meta: Meta,
    /// These are all annotations, unlike those in `meta`.
    pub annotations: BTreeMap<String, String>,
    /// The spec with defaults resolved, or why it cannot be acted on.
    pub spec: Result<Arc<K>, String>,
    pub status: K::Status,
}

impl<K: Kind + PartialEq> PartialEq for Custom<K> {
    fn eq(&self, other: &Self) -> bool {
        (&self.meta, &self.annotations, &self.spec, &self.status)
            == (&other.meta, &other.annotations, &other.spec, &other.status)
    }
}

impl<K: Kind + PartialEq> View for Custom<K> {
    const RESOURCE: Resource = Resource::of::<K>();

    fn decode(json: &str) -> serde_json::Result<Self> {
        let meta = WireMeta::of(json)?;
        let annotations = meta.annotations().filter(|(key, _)| *key != LAST_APPLIED);
        let object = serde_json::from_str(json).map_err(|error| error.to_string());
        let object =
            object.and_then(|object| Self::RESOURCE.understood(object).map_err(|error| error.to_string()));
        let (spec, status) = match object {
            // A status that cannot be read is written anew.
            Ok(object) => (resolve(&object), K::Status::deserialize(&object["status"]).unwrap_or_default()),
            Err(error) => (Err(error), K::Status::default()),
        };
        let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Ok(Custom { meta: meta.view(), annotations, spec, status })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn inherit(&mut self, previous: &Self) {
        // The older copy has the normalized hash of its template computed already.
        if self.spec == previous.spec {
            self.spec = previous.spec.clone();
        }
    }
}

fn resolve<K: Kind>(object: &Value) -> Result<Arc<K>, String> {
    K::resolve(object)
        .map(Arc::new)
        .map_err(|errors| errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}
