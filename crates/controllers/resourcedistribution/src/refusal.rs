//! Rewords the API server's refusal of a copy. A policy or a decoder may quote the object, and so its values.

/// Each row has words that mark a kind of refusal, and what is said instead.
const KNOWN: [(&str, &str); 4] = [
    ("is forbidden: exceeded quota", "a ResourceQuota of the namespace is used up"),
    ("because it is being terminated", "the namespace is terminating"),
    ("\" cannot ", "the manager's role does not allow it"),
    ("Too long", "the object is too large"),
];

/// Each row has the words that come before the name of whatever refused, and what is said of it.
const NAMED: [(&str, &str); 3] = [
    ("admission webhook \"", "refused by the admission webhook"),
    ("failed calling webhook \"", "no answer from the admission webhook"),
    ("ValidatingAdmissionPolicy '", "refused by the ValidatingAdmissionPolicy"),
];

/// Returns the cause in Refit's own words. Nothing but the name of a webhook or policy is taken from `message`.
pub(crate) fn without_values(message: &str) -> String {
    let named = NAMED.iter().filter_map(|(before, words)| Some((message.find(before)?, before, words)));
    // A value can come only after the first such mark, or after an opening brace or `Invalid value`.
    let is_before_values = |at: usize| !["{", "Invalid value"].iter().any(|it| message[..at].contains(it));
    if let Some((at, before, words)) = named.min().filter(|(at, ..)| is_before_values(*at)) {
        let name = message[at + before.len()..].split(['"', '\'']).next().unwrap_or_default();
        return format!("{words} {name}");
    }
    let known = KNOWN.iter().find(|(mark, _)| message.contains(mark));
    known.map_or("the API server's reason is withheld, as it may quote a value", |(_, words)| words).into()
}
