//! The namespaces whose pods reach no hook, because a cluster needs them in order to bring the manager back.

use refit_cache::{Namespace, Text};
use refit_runtime::{Context, Settings};

/// No pod runs in the second, but GKE reports a webhook as unsafe unless it leaves out both.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

/// The key and value of the label that exempts a namespace.
pub(super) const EXEMPTING_LABEL: (&str, &str) = ("control-plane", "openkruise");

/// Whether the pods of this namespace never reach a hook, whatever covers them.
pub fn is_exempt(namespace: &str, context: &Context) -> bool {
    let (key, value) = EXEMPTING_LABEL;
    let cached = || context.cache.started_store::<Namespace>()?.get(&Text::default(), namespace);
    is_exempt_by_name(namespace, context) || cached().is_some_and(|it| it.meta.labels.get(key) == Some(value))
}

/// The part of [`is_exempt`] that a pod's handler may apply. The API server has already looked at the label,
/// and may know of its removal before the cache does.
pub fn is_exempt_by_name(namespace: &str, context: &Context) -> bool {
    exempt_names(&context.settings).any(|name| name == namespace)
}

pub(super) fn exempt_names(settings: &Settings) -> impl Iterator<Item = &str> {
    let further = settings.exempt_namespaces.iter().map(String::as_str);
    SYSTEM_NAMESPACES.into_iter().chain([settings.namespace.as_str()]).chain(further)
}
