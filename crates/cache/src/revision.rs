//! The view of a ControllerRevision.

use std::any::Any;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use refit_api::Template;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::meta::is_refits_key;
use crate::{Meta, Resource, View, WireMeta};

/// A ControllerRevision.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub meta: Meta,
    pub number: i64,
    /// `None` if the revision holds something other than a pod template, or if another program controls it. Such a
    /// revision is cached for its name, and gets its template with the event that orphans it.
    pub template: Option<Template>,
    /// A revision of one of Refit's kinds has this if it holds no pod template; see [`Revision::decoded`].
    pub other_data: Option<Arc<RevisionData>>,
}

/// The `data` of a revision, in a form that only the controller that wrote it knows.
#[derive(Debug)]
pub struct RevisionData {
    /// The text is dropped once it has been decoded, so that the data is in memory only once.
    text: Mutex<Box<str>>,
    text_hash: u64,
    decoded: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
}

impl RevisionData {
    fn new(data: &RawValue) -> Self {
        let text_hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(data.get());
        RevisionData { text: Mutex::new(data.get().into()), text_hash, decoded: OnceLock::new() }
    }
}

impl PartialEq for RevisionData {
    fn eq(&self, other: &Self) -> bool {
        self.text_hash == other.text_hash
    }
}

impl Revision {
    /// Returns the pod template in the JSON of a revision, whoever controls it.
    pub fn template_in(json: &str) -> Option<Template> {
        serde_json::from_str::<WireRevision<'_>>(json).ok()?.data.and_then(template_of)
    }

    /// Returns what `decode` makes of a revision that holds no pod template.
    ///
    /// `decode` is given the revision with its `data` and its cached annotations. Only the first call decodes, and
    /// its result is kept, so a controller must call this only for its own revisions.
    pub fn decoded<T: Any + Send + Sync>(&self, decode: fn(&Value) -> Option<T>) -> Option<&T> {
        let data = self.other_data.as_ref()?;
        let decoded = data.decoded.get_or_init(|| {
            let data: Value = std::mem::take(&mut *data.text.lock()).parse().ok()?;
            let annotations: Value = self.meta.annotations.iter().collect();
            Some(Box::new(decode(&json!({"metadata": {"annotations": annotations}, "data": data}))?))
        });
        decoded.as_ref()?.downcast_ref()
    }
}

#[derive(Deserialize)]
struct WireRevision<'a> {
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
        let wire: WireRevision<'_> = serde_json::from_str(json)?;
        let meta = wire.metadata.view();
        // Other programs keep large objects in ControllerRevisions, which would only take up memory here.
        let data = wire.data.filter(|_| meta.controller().is_none_or(|by| is_refits_key(&by.api_version)));
        let template = data.and_then(template_of);
        let is_needed = template.is_none() && meta.labels.iter().any(|(key, _)| is_refits_key(key));
        let other_data = data.filter(|_| is_needed).map(|data| Arc::new(RevisionData::new(data)));
        Ok(Revision { meta, number: wire.revision, template, other_data })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(label: &str, data: Value) -> Revision {
        let metadata = json!({"labels": {label: "web"}, "annotations": {"kruise.io/hash": "h"}});
        Revision::decode(&json!({"metadata": metadata, "data": data}).to_string()).unwrap()
    }

    #[test]
    fn a_template_is_kept_only_if_refit_controls_the_revision_or_could_adopt_it() {
        for (api_version, controller, is_kept) in
            [("apps.kruise.io/v1beta1", true, true), ("apps/v1", false, true), ("apps/v1", true, false)]
        {
            let owner = json!({
                "apiVersion": api_version, "kind": "StatefulSet", "name": "db", "uid": "u", "controller": controller,
            });
            let metadata = json!({"labels": {"kruise.io/set": "db"}, "ownerReferences": [owner]});
            let json = json!({"metadata": metadata, "data": {"spec": {"template": {}}}}).to_string();
            let revision = Revision::decode(&json).unwrap();
            assert_eq!((revision.template.is_some(), revision.other_data), (is_kept, None));
            assert!(Revision::template_in(&json).is_some());
        }
    }

    #[test]
    fn other_data_is_kept_only_for_refits_kinds_and_is_decoded_once() {
        let own = revision("kruise.io/set", json!({"size": 1}));
        let whole = json!({"metadata": {"annotations": {"kruise.io/hash": "h"}}, "data": {"size": 1}});
        assert_eq!(own.decoded(|it| Some(it.clone())), Some(&whole));
        assert_eq!(own.decoded(|_| None::<Value>), Some(&whole));
        assert!(own.other_data.as_ref().unwrap().text.lock().is_empty());
        assert_eq!(own, revision("kruise.io/set", json!({"size": 1})));
        assert_ne!(own, revision("kruise.io/set", json!({"size": 2})));
        assert_eq!(revision("example.com/set", json!({"size": 1})).other_data, None);
        assert_eq!(revision("kruise.io/set", json!({"spec": {"template": {}}})).other_data, None);
    }
}
