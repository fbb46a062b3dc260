//! What the daemon's copy of one pull secret should be.

use std::collections::{BTreeMap, BTreeSet};

use refit_api::go;
use refit_api::images::{SECRET_SOURCE, SECRET_USERS};
use refit_cache::{Key, Resource, Uid};
use refit_runtime::{Target, Write};
use serde::Deserialize;
use serde_json::json;

/// This mode marks copies, and the references to them.
pub(crate) const BATCH: &str = "batch";

const MODE: &str = "imagepulljobs.kruise.io/mode";
/// This annotation holds the whole Secret once more, so it is not copied.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The types that hold registry credentials, each with its key. Nothing else is ever copied.
const TYPES: [(&str, &str); 2] =
    [("kubernetes.io/dockerconfigjson", ".dockerconfigjson"), ("kubernetes.io/dockercfg", ".dockercfg")];
const MAX_NAME_PREFIX: usize = 246;

/// A Secret. It is deliberately not `Debug`, so that its data cannot reach a log.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RegistrySecret {
    metadata: RegistrySecretMeta,
    #[serde(rename = "type")]
    kind: String,
    /// An empty value may arrive as null.
    data: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RegistrySecretMeta {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl RegistrySecret {
    pub(crate) fn name(&self) -> &str {
        &self.metadata.name
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Returns the `namespace/name` of the original, if this Secret is a copy.
    pub(crate) fn source(&self) -> Option<&str> {
        self.metadata.annotations.get(SECRET_SOURCE).map(String::as_str)
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = &str> {
        self.metadata.annotations.get(SECRET_USERS).into_iter().flat_map(|users| users.split(','))
    }

    /// The one entry of the data that matters, if this is a pull secret.
    pub(crate) fn credentials(&self) -> Option<(&str, &str)> {
        let (_, key) = TYPES.iter().find(|(kind, _)| *kind == self.kind)?;
        Some((key, self.data.get(*key)?.as_deref()?))
    }

    pub(crate) fn delete(&self) -> Write {
        Write::delete(self.target())
    }

    fn target(&self) -> Target {
        let RegistrySecretMeta { namespace, name, uid, resource_version, .. } = &self.metadata;
        Target {
            resource: Resource::SECRETS,
            key: Key { namespace: (**namespace).into(), name: (**name).into() },
            uid: Some(Uid::from(&**uid)),
            resource_version: resource_version.parse().ok(),
        }
    }
}

/// Returns the name of the copy of `original` for the jobs `users`, and the writes that make it so. `present`
/// is what the daemon's namespace holds.
pub(crate) fn copy(
    original: &RegistrySecret,
    users: &BTreeSet<String>,
    present: &[RegistrySecret],
    daemon_namespace: &str,
) -> (String, Vec<Write>) {
    let source = format!("{}/{}", original.metadata.namespace, original.name());
    let users = users.iter().map(String::as_str).collect::<Vec<_>>().join(",");
    let data: BTreeMap<_, _> = original.credentials().into_iter().collect();
    let (mut name, mut writes) = (None, Vec::new());
    // Older releases made several copies, and a node may have been told of any of them, so all are kept up to date.
    for copy in present.iter().filter(|copy| copy.source() == Some(&source)) {
        if copy.kind != original.kind {
            writes.push(copy.delete());
            continue;
        }
        name.get_or_insert_with(|| copy.name().to_owned());
        if copy.credentials() != original.credentials() || !copy.users().eq(users.split(',')) {
            let patch = json!({"metadata": {"annotations": {SECRET_USERS: users}}, "data": data});
            writes.push(Write::patch(copy.target(), patch));
        }
    }
    if let Some(name) = name {
        return (name, writes);
    }
    let name = free_name(original.name(), &source, present);
    let mut annotations = original.metadata.annotations.clone();
    annotations.remove(LAST_APPLIED);
    annotations.extend([
        (SECRET_SOURCE.into(), source),
        (SECRET_USERS.into(), users),
        (MODE.into(), BATCH.into()),
    ]);
    let metadata = json!({"labels": original.metadata.labels, "annotations": annotations});
    let key = Key { namespace: daemon_namespace.into(), name: name.as_str().into() };
    writes.push(Write::create(
        Resource::SECRETS,
        key,
        json!({"metadata": metadata, "type": original.kind, "data": data}),
    ));
    (name, writes)
}

fn free_name(original: &str, source: &str, present: &[RegistrySecret]) -> String {
    let prefix = original[..original.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
    let mut suffix = go::hash(source);
    loop {
        let name = format!("{prefix}-{:06x}", suffix & 0xff_ffff);
        if !present.iter().any(|taken| taken.name() == name && taken.source() != Some(source)) {
            return name;
        }
        suffix = suffix.wrapping_add(1);
    }
}
