//! Makes a copy, and compares an object with what a copy should be.

use std::collections::BTreeMap;

use refit_api::Findings;
use refit_api::json::{items, set};
use refit_api::resourcedistribution::{DISTRIBUTED_KEYS, FROM, HASH, Payload, SourceKind, SourceObject};
use refit_cache::{Key, Meta, Resource, View};
use refit_runtime::{Target, Verb, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::snapshot::DistributionObject;

type Entries = BTreeMap<String, String>;

/// The value of the annotation [`DISTRIBUTED_KEYS`]. A key that is taken out of the source is removed by it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct DistributedKeys {
    labels: Vec<String>,
    annotations: Vec<String>,
    finalizers: Vec<String>,
}

impl DistributedKeys {
    fn of(source: &SourceObject) -> Self {
        let keys = |entries: &Entries| entries.keys().cloned().collect();
        Self {
            labels: keys(&source.labels),
            annotations: keys(&source.annotations),
            finalizers: source.finalizers.clone(),
        }
    }
}

/// The parts of a copy's metadata that a distribution writes to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct CopyMetadata {
    labels: Entries,
    annotations: Entries,
    finalizers: Vec<String>,
}

impl CopyMetadata {
    /// Returns the metadata with the source's entries in, and with those that the source has lost out.
    fn following(mut self, source: &SourceObject, distribution: &Meta) -> Self {
        let earlier = self.annotations.get(DISTRIBUTED_KEYS).and_then(|keys| serde_json::from_str(keys).ok());
        let earlier: DistributedKeys = earlier.unwrap_or_default();
        earlier.labels.iter().for_each(|key| drop(self.labels.remove(key)));
        earlier.annotations.iter().for_each(|key| drop(self.annotations.remove(key)));
        self.finalizers.retain(|name| source.finalizers.contains(name) || !earlier.finalizers.contains(name));
        self.labels.extend(source.labels.clone());
        self.annotations.extend(source.annotations.clone());
        let missing: Vec<_> = source.finalizers.iter().filter(|it| !self.finalizers.contains(it)).collect();
        self.finalizers.extend(missing.into_iter().cloned());
        self.annotations.insert(FROM.into(), distribution.name.to_string());
        self.annotations.insert(HASH.into(), source.hash.clone());
        match DistributedKeys::of(source) {
            keys if keys == DistributedKeys::default() => self.annotations.remove(DISTRIBUTED_KEYS),
            keys => self.annotations.insert(DISTRIBUTED_KEYS.into(), json!(keys).to_string()),
        };
        self
    }

    /// OpenKruise's copies have no record of keys, and rewriting one for that alone would wake every reloader.
    fn without_keys(mut self) -> Self {
        self.annotations.remove(DISTRIBUTED_KEYS);
        self
    }
}

pub(crate) fn resource(source: &SourceObject) -> Resource {
    match source.kind {
        SourceKind::Secret => Resource::SECRETS,
        SourceKind::ConfigMap => Resource::CONFIG_MAPS,
    }
}

/// Returns the source as an object, with no namespace and no sign of its distribution.
pub(crate) fn manifest(source: &SourceObject) -> Value {
    let SourceObject { name, labels, annotations, finalizers, content, .. } = source.clone();
    let mut metadata = json!(CopyMetadata { labels, annotations, finalizers });
    metadata["name"] = name.into();
    let mut object = json!({"apiVersion": "v1", "kind": resource(source).kind, "metadata": metadata});
    content_fields(&content).into_iter().for_each(|(field, value)| set(&mut object, field, value));
    object
}

fn content_fields(content: &Payload) -> [(&'static str, Value); 3] {
    let own = match &content.secret_type {
        Some(secret_type) => ("type", json!(secret_type)),
        None => ("binaryData", json!(content.binary_data)),
    };
    [("data", json!(content.data)), own, ("immutable", json!(content.is_immutable.then_some(true)))]
}

pub(super) fn create(source: &SourceObject, distribution: &Meta, key: Key) -> Write {
    let mut object = manifest(source);
    let metadata = &mut object["metadata"];
    metadata["annotations"] = json!(CopyMetadata::default().following(source, distribution).annotations);
    metadata["ownerReferences"] = json!([DistributionObject::RESOURCE.controller_reference(distribution)]);
    Write::create(resource(source), key, object)
}

/// A copy is known only by its controller's UID, whatever the version in the reference.
pub(super) fn is_copy(object: &Value, distribution: &Meta) -> bool {
    let uid = distribution.uid.to_string();
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|it| it["controller"] == true && it["uid"] == *uid)
}

/// Targets a copy in exactly the state in which it was read.
pub(super) fn target(source: &SourceObject, key: Key, copy: &Value) -> Target {
    let field = |name| copy["metadata"][name].as_str().unwrap_or_default();
    let (uid, resource_version) = (field("uid").into(), field("resourceVersion").parse().unwrap_or_default());
    Target { resource: resource(source), key, uid: Some(uid), resource_version: Some(resource_version) }
}

/// Returns the writes that make a copy current. There are none if it is.
pub(super) fn repair(source: &SourceObject, distribution: &Meta, key: Key, copy: &Value) -> Vec<Write> {
    let content = Payload::read(source.kind, copy, &mut Findings::default());
    let target = target(source, key.clone(), copy);
    let is_frozen = content.is_immutable || content.secret_type != source.content.secret_type;
    if content != source.content && is_frozen {
        // The dry run keeps a copy that could not be made again.
        let create = create(source, distribution, key);
        return vec![create.clone().dry_run(), Write::delete(target), create];
    }
    let present = CopyMetadata::deserialize(&copy["metadata"]).unwrap_or_default();
    let wanted = present.clone().following(source, distribution);
    if content == source.content && present.without_keys() == wanted.clone().without_keys() {
        return Vec::new();
    }
    let metadata = [
        ("metadata/labels", json!(wanted.labels)),
        ("metadata/annotations", json!(wanted.annotations)),
        ("metadata/finalizers", json!(wanted.finalizers)),
    ];
    let fields = metadata.into_iter().chain(content_fields(&source.content));
    let operations =
        fields.map(|(path, value)| json!({"op": "add", "path": format!("/{path}"), "value": value}));
    vec![Write { target, verb: Verb::JsonPatch(operations.collect()) }]
}
