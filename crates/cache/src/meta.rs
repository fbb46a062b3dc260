//! The part of an object's metadata that every view keeps.

use std::collections::BTreeMap;
use std::fmt;

use refit_api::{Time, keys, names, restart, rolloutpolicy};
use serde::{Deserialize, Deserializer};

use crate::protobuf::Field;
use crate::{Labels, Name, Resource, Shared, Str, Text};

/// Annotations that differ from pod to pod. The pod view keeps what it needs of them in its own fields.
const PER_POD: [&str; 6] = [
    rolloutpolicy::TRIAL,
    keys::LIFECYCLE_TIMESTAMP,
    keys::UPDATE_STATE,
    keys::UPDATE_GRACE,
    keys::UPDATE_BASELINE,
    keys::RUNTIME_META,
];

/// The metadata that the cache keeps of every object.
#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    /// The namespace is empty for a cluster-scoped object.
    pub namespace: Text,
    pub name: Name,
    pub uid: Uid,
    /// Within one kind, a larger resourceVersion is newer.
    pub resource_version: u64,
    pub generation: i64,
    pub created: Time,
    pub terminating: bool,
    pub labels: Labels,
    /// Only the annotations under `kruise.io` and `refit.dev`, and those that mean a restart, are kept.
    pub annotations: Labels,
    pub owners: Shared<Vec<Owner>>,
    pub finalizers: Shared<Vec<Text>>,
}

impl Meta {
    /// Returns the object's namespace and name.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Returns the owner reference that is marked as the controller.
    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    /// Returns whether `owner` is the object's controller, by UID.
    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid)
    }

    /// Returns whether the object names itself as an owner, as it does between the two steps of an adoption.
    pub fn owns_itself(&self) -> bool {
        self.owners.iter().any(|owner| owner.uid == self.uid)
    }

    /// Returns whether the object has no controller, or one whose adoption is not complete.
    pub fn awaits_adoption(&self) -> bool {
        self.controller().is_none() || self.owns_itself()
    }

    /// Returns whether `adopter` finds the object without a controller. An earlier object of its kind and name that went
    /// halfway through an adoption does not count, since the garbage collector is about to remove that reference.
    pub fn is_orphan_for(&self, resource: &Resource, adopter: &Meta) -> bool {
        self.controller().is_none_or(|by| {
            by.uid != adopter.uid && by.name == adopter.name && by.is(resource) && self.owns_itself()
        })
    }

    /// Returns whether the object has this finalizer.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == name)
    }
}

/// Where an object is found among those of its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Text,
    pub name: Name,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

/// An owner reference.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Text,
    pub kind: Text,
    pub name: Name,
    pub uid: Uid,
    #[serde(default)]
    pub controller: bool,
    #[serde(default)]
    pub block_owner_deletion: bool,
}

impl Owner {
    fn from_protobuf(reference: Field<'_>) -> anyhow::Result<Self> {
        let text = |tag| reference.at(&[tag]).map(Field::text);
        Ok(Owner {
            api_version: Text::from(&*text(5)?),
            kind: Text::from(&*text(1)?),
            name: Name::from(&*text(3)?),
            uid: Uid::from(&*text(4)?),
            controller: reference.at(&[6])?.is_true(),
            block_owner_deletion: reference.at(&[7])?.is_true(),
        })
    }

    /// Whether the owner is of this kind, at any version.
    pub fn is(&self, resource: &Resource) -> bool {
        &*self.kind == resource.kind && names::group_of(&self.api_version) == resource.group
    }
}

/// An object's UID. The API server makes UUIDs, but an owner reference may hold any text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Uid(UidForm);

#[derive(Clone, PartialEq, Eq, Hash)]
enum UidForm {
    Uuid([u8; 16]),
    Other(Text),
}

const UUID_DASHES: [usize; 4] = [8, 13, 18, 23];

fn parse_uuid(text: &str) -> Option<u128> {
    if text.len() != 36 {
        return None;
    }
    text.bytes().enumerate().try_fold(0u128, |bits, (at, byte)| match (UUID_DASHES.contains(&at), byte) {
        (true, b'-') => Some(bits),
        (false, b'0'..=b'9') => Some(bits << 4 | u128::from(byte - b'0')),
        (false, b'a'..=b'f') => Some(bits << 4 | u128::from(byte - b'a' + 10)),
        _ => None,
    })
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Uid(parse_uuid(text)
            .map_or_else(|| UidForm::Other(text.into()), |bits| UidForm::Uuid(bits.to_be_bytes())))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            UidForm::Other(text) => f.write_str(text),
            UidForm::Uuid(bytes) => {
                let hex = format!("{:032x}", u128::from_be_bytes(*bytes));
                write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
            }
        }
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> Deserialize<'de> for Uid {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Uid::from(&*Str::deserialize(from)?))
    }
}

/// Metadata as it arrives. A view reads what else it needs from here, and keeps [`WireMeta::view`].
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WireMeta<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    namespace: Str<'a>,
    uid: Str<'a>,
    #[serde(deserialize_with = "decimal")]
    resource_version: u64,
    generation: i64,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: BTreeMap<Str<'a>, Str<'a>>,
    annotations: BTreeMap<Str<'a>, Str<'a>>,
    owner_references: Vec<Owner>,
    finalizers: Vec<Text>,
}

/// Returns whether a label or an annotation belongs to Refit's API.
pub(crate) fn is_refits_key(key: &str) -> bool {
    key.contains("kruise.io/") || key.contains("refit.dev/")
}

fn decimal<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let text = Str::deserialize(from)?;
    if text.is_empty() { Ok(0) } else { text.parse().map_err(serde::de::Error::custom) }
}

impl<'a> WireMeta<'a> {
    /// Reads the metadata of a whole object.
    pub fn of(object: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: WireMeta<'a>,
        }
        Ok(serde_json::from_str::<Object<'a>>(object)?.metadata)
    }

    /// Reads the metadata of a whole object, by the tags in Kubernetes' `meta/v1/generated.proto`.
    pub(crate) fn from_protobuf(object: Field<'a>) -> anyhow::Result<Self> {
        object.at(&[1])?.read(|meta: &mut Self, tag, field| {
            match tag {
                1 => meta.name = field.text(),
                3 => meta.namespace = field.text(),
                5 => meta.uid = field.text(),
                6 => meta.resource_version = field.text().parse()?,
                7 => meta.generation = field.int(),
                8 => meta.creation_timestamp = field.time()?,
                9 => meta.deletion_timestamp = field.time()?,
                11 => meta.labels.extend([field.pair()?]),
                12 => meta.annotations.extend([field.pair()?]),
                13 => meta.owner_references.push(Owner::from_protobuf(field)?),
                14 => meta.finalizers.push(Text::from(&*field.text())),
                _ => {}
            }
            Ok(())
        })
    }

    /// Returns the resourceVersion, or 0 if there is none.
    pub fn resource_version(&self) -> u64 {
        self.resource_version
    }

    pub(crate) fn key(&self) -> Key {
        Key { namespace: Text::from(&*self.namespace), name: Name::from(&*self.name) }
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Returns the value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|value| &**value)
    }

    /// Returns the value of any annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| &**value)
    }

    /// Returns all annotations, including those that [`WireMeta::view`] leaves out.
    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.annotations.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Copies out the part of the metadata that the cache keeps.
    pub fn view(&self) -> Meta {
        Meta {
            namespace: Text::from(&*self.namespace),
            name: Name::from(&*self.name),
            uid: Uid::from(&*self.uid),
            resource_version: self.resource_version,
            generation: self.generation,
            created: self.creation_timestamp.unwrap_or_default(),
            terminating: self.is_terminating(),
            labels: self.labels.iter().map(|(key, value)| (&**key, &**value)).collect(),
            annotations: self
                .annotations()
                .filter(|(key, _)| (is_refits_key(key) && !PER_POD.contains(key)) || restart::is_trigger(key))
                .collect(),
            owners: Shared::new(self.owner_references.clone()),
            finalizers: Shared::new(self.finalizers.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_reads_back_as_it_was_written() {
        for text in ["0043ab92-6da1-4ccc-a862-b1514a406902", "2043AB92-6DA1-4CCC-A862-B1514A406902", "é", ""]
        {
            assert_eq!(Uid::from(text).to_string(), text);
        }
    }
}
