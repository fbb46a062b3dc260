//! The scale subresources of custom kinds, which cannot be watched. Each is read when its object changes.

use std::sync::Arc;

use anyhow::Result;
use refit_api::Selector;
use refit_cache::Meta;

use crate::Owners;
use crate::kinds::DiscoveredKind;
use crate::workload::size;

#[derive(Clone)]
pub(crate) struct ScaleSubresource {
    generation: i64,
    resource_version: u64,
    pub(crate) size: Option<u32>,
    pub(crate) selector: Option<Arc<Selector>>,
}

impl Owners {
    pub(crate) fn scale_of(&self, object: &Meta) -> Option<ScaleSubresource> {
        // A selector arrives with the status, and a change to the status does not increase the generation.
        let is_current = |scale: &&ScaleSubresource| match scale.selector {
            Some(_) => scale.generation >= object.generation,
            None => scale.resource_version >= object.resource_version,
        };
        self.0.scales.lock().get(&object.uid).filter(is_current).cloned()
    }

    /// Reads the scale, and shares it with other readers if a watch will report the object's deletion.
    pub(crate) async fn load_scale(&self, kind: &DiscoveredKind, object: &Meta) -> Result<ScaleSubresource> {
        let path = format!("{}/scale", kind.path(&kind.root, &object.namespace, &object.name));
        let wire = self.get(&path).await?;
        let selector = wire.as_ref().and_then(|wire| parse_selector(wire["status"]["selector"].as_str()?));
        let scale = ScaleSubresource {
            generation: object.generation,
            resource_version: object.resource_version,
            // The API server leaves out a size of 0.
            size: wire.map(|wire| size(&wire["spec"]["replicas"]).unwrap_or(0)),
            selector: selector.map(Arc::new),
        };
        if kind.watch.is_some() {
            self.0.scales.lock().insert(object.uid.clone(), scale.clone());
        }
        Ok(scale)
    }
}

/// Reads the form that `kubectl -l` takes. Returns `None` if the text is empty or malformed.
fn parse_selector(text: &str) -> Option<Selector> {
    text.parse().ok().filter(|selector: &Selector| !selector.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_read_from_its_string_form() {
        let parsed = parse_selector("a=1, b!=2,c in (x, y),!d,e").unwrap();
        assert_eq!(parsed.to_string(), "a in (1),b notin (2),c in (x,y),!d,e");
        assert_eq!((parse_selector(""), parse_selector("a>1")), (None, None));
    }
}
