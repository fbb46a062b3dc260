//! The namespaces whose pods reach no hook, because a cluster needs them in order to bring the manager back.

use refit_cache::{Namespace, Text};
use refit_runtime::Context;

use super::hook::SYSTEM_NAMESPACE;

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
    namespace == SYSTEM_NAMESPACE || namespace == context.settings.namespace
}
