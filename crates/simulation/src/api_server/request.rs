//! Parses a manager's HTTP request.

use bytes::Bytes;
use http::Method;
use percent_encoding::percent_decode_str;
use refit_api::Selector;

use crate::kinds::ObjectKind;
use crate::store::StoredObject;
use crate::world::SimulatedWorld;

/// One request from a manager. A part that the path does not have is empty.
#[derive(Clone)]
pub(super) struct ApiRequest {
    pub(super) manager: usize,
    pub(super) method: Method,
    pub(super) uri: http::Uri,
    /// This is `None` for discovery, and for a collection that the model keeps empty.
    pub(super) kind: Option<ObjectKind>,
    pub(super) namespace: String,
    pub(super) plural: String,
    pub(super) name: String,
    pub(super) subresource: String,
    pub(super) content_type: String,
    pub(super) body: Bytes,
    /// The store's sequence number when the request was sent.
    pub(super) sent_at: u64,
}

impl ApiRequest {
    pub(super) fn new(
        world: &SimulatedWorld,
        manager: usize,
        head: http::request::Parts,
        body: Bytes,
    ) -> Self {
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let (group, version, scoped) = match segments.as_slice() {
            ["api", version, scoped @ ..] => ("", *version, scoped),
            ["apis", group, version, scoped @ ..] => (*group, *version, scoped),
            _ => ("", "", &[][..]),
        };
        let (namespace, rest) = match scoped {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => ((*namespace).to_owned(), rest),
            _ => (String::new(), scoped),
        };
        let [plural, name, subresource] = [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or("").to_owned());
        let kind = ObjectKind::find(world.history.workload, |it| it.plural == plural && it.group == group);
        let stored_version = kind.map(|kind| kind.resource(world.history.workload).version);
        assert!(stored_version.is_none_or(|it| it == version), "the model converts nothing: {}", head.uri);
        let content_type = head.headers.get("content-type").and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_owned();
        ApiRequest {
            manager,
            method: head.method,
            uri: head.uri,
            kind,
            namespace,
            plural,
            name,
            subresource,
            content_type,
            body,
            sent_at: world.store.sequence(),
        }
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub(super) fn scope(&self) -> RequestScope {
        let fields = self.parameter("fieldSelector").unwrap_or_default();
        let name = fields.strip_prefix("metadata.name%3D").map(str::to_owned);
        assert!(fields.is_empty() || name.is_some(), "the model selects by no other field: {}", self.uri);
        let labels =
            percent_decode_str(self.parameter("labelSelector").unwrap_or_default()).decode_utf8_lossy();
        let selector =
            (!labels.is_empty()).then(|| labels.parse().expect("a manager sends a valid selector"));
        RequestScope { namespace: self.namespace.clone(), name, selector }
    }
}

/// The objects of a kind that a request can see.
pub(super) struct RequestScope {
    /// This is empty for all namespaces.
    namespace: String,
    name: Option<String>,
    selector: Option<Selector>,
}

impl RequestScope {
    pub(super) fn contains(&self, object: &StoredObject) -> bool {
        (self.namespace.is_empty() || object["metadata"]["namespace"] == self.namespace)
            && self.name.as_ref().is_none_or(|name| object["metadata"]["name"] == *name)
            && self.selector.as_ref().is_none_or(|selector| selector.matches(|key| object.label(key)))
    }
}
