use refit_api::Kind;
use serde_json::{Value, json};

use crate::Meta;

/// A kind of object, at the version of Refit's types. Requests use [`Resource::served_version`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    /// A CustomResourceDefinition defines the kind, so the kind takes no strategic merge patch.
    pub is_custom: bool,
}

impl Resource {
    /// Kubernetes' ConfigMaps.
    pub const CONFIG_MAPS: Resource = Resource::built_in("", "ConfigMap", "configmaps");
    /// Kubernetes' namespaces.
    pub const NAMESPACES: Resource = Resource::built_in("", "Namespace", "namespaces").cluster_scoped();
    /// Kubernetes' Secrets.
    pub const SECRETS: Resource = Resource::built_in("", "Secret", "secrets");

    /// A namespaced kind that is built into Kubernetes.
    pub const fn built_in(group: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Resource { group, version: "v1", kind, plural, namespaced: true, is_custom: false }
    }

    /// Marks the kind as having no namespace.
    #[must_use]
    pub const fn cluster_scoped(self) -> Self {
        Resource { namespaced: false, ..self }
    }

    /// One of Refit's kinds, at its storage version, which needs no conversion.
    pub const fn of<K: Kind>() -> Self {
        Resource {
            group: K::GROUP,
            version: K::STORED_VERSION,
            kind: K::KIND,
            plural: K::PLURAL,
            namespaced: K::NAMESPACED,
            is_custom: true,
        }
    }

    /// Returns the `apiVersion` of the kind's objects, as the cluster serves them.
    pub fn api_version(&self) -> String {
        let version = self.served_version();
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }

    /// An owner reference to `owner`, an object of this kind, that does not make it the controller.
    pub fn owner_reference(&self, owner: &Meta) -> Value {
        json!({
            "apiVersion": self.api_version(),
            "kind": self.kind,
            "name": owner.name,
            "uid": owner.uid.to_string(),
        })
    }

    /// An owner reference that makes `owner`, an object of this kind, the controller of another object.
    pub fn controller_reference(&self, owner: &Meta) -> Value {
        let mut reference = self.owner_reference(owner);
        reference["controller"] = json!(true);
        reference["blockOwnerDeletion"] = json!(true);
        reference
    }

    /// The path of the objects in `namespace`, or of all if that is empty.
    pub fn collection_path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{}/namespaces/{}/{}", self.api_version(), escape(namespace), self.plural)
        } else {
            format!("/{root}/{}/{}", self.api_version(), self.plural)
        }
    }

    /// Returns the path of one object.
    pub fn object_path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), escape(name))
    }
}

/// Makes any text safe as one path segment or query value.
pub(crate) fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}
