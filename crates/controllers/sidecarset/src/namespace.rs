//! What a selector says of the namespaces and labels that it can match.

use refit_api::Selector;
use refit_api::sidecarset::NAMESPACE_NAME;
pub(crate) use refit_cache::Namespace;

/// The only namespaces that the selector can match, if it names them.
pub(crate) fn named_by(selector: &Selector) -> Option<&[String]> {
    required_labels(selector).find(|(key, _)| *key == NAMESPACE_NAME).map(|(_, names)| names)
}

/// The keys that an object must have to match, each with the values that will do.
pub(crate) fn required_labels(selector: &Selector) -> impl Iterator<Item = (&str, &[String])> {
    let labels = selector.match_labels.iter().map(|(key, value)| (&**key, std::slice::from_ref(value)));
    let lists = selector.match_expressions.iter().filter(|term| term.operator == "In");
    labels.chain(lists.map(|term| (&*term.key, &*term.values)))
}
