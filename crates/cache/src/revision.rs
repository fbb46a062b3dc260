use refit_api::Template;
use refit_api::sidecarset::{Content, marks};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Meta, Resource, View, WireMeta};

/// A ControllerRevision.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub meta: Meta,
    pub number: i64,
    /// `None` if the revision holds something other than a pod template.
    pub template: Option<Template>,
    /// What a SidecarSet's revision holds.
    pub sidecars: Option<Box<Content>>,
}

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    #[serde(default)]
    revision: i64,
    data: Option<&'a RawValue>,
}

fn template_of(data: &RawValue) -> Option<Template> {
    let mut data: Value = serde_json::from_str(data.get()).ok()?;
    let template = data.pointer_mut("/spec/template")?;
    template.as_object_mut()?.remove("$patch");
    Some(Template::new(template))
}

impl View for Revision {
    const RESOURCE: Resource = Resource::built_in("apps", "ControllerRevision", "controllerrevisions");

    fn decode(json: &str) -> serde_json::Result<Self> {
        let wire: Wire<'_> = serde_json::from_str(json)?;
        Ok(Revision {
            meta: wire.metadata.view(),
            number: wire.revision,
            template: wire.data.and_then(template_of),
            sidecars: (wire.metadata.label(marks::SET_NAME))
                .and_then(|_| Content::of_revision(&serde_json::from_str(json).ok()?))
                .map(Box::new),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
