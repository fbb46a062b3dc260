//! Kubernetes' rules for names, label keys and label values, and the parts of generated names.

/// The length of the suffix that Kubernetes gives a generated name.
pub const SUFFIX_LENGTH: usize = 5;

/// Makes the suffix of a generated name from Kubernetes' alphabet, which cannot spell words.
///
/// `pick` chooses each letter: it is given the size of the alphabet, and returns a smaller number.
pub fn suffix(mut pick: impl FnMut(usize) -> usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..SUFFIX_LENGTH).map(|_| char::from(ALPHABET[pick(ALPHABET.len())])).collect()
}

/// The hash that ends a revision's name: `5d4f` for `web-5d4f`. A bare hash is returned as it is.
pub fn revision_hash(revision: &str) -> &str {
    revision.rsplit_once('-').map_or(revision, |(_, hash)| hash)
}

/// The group of an `apiVersion`: `apps` for `apps/v1`, and the empty string for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn is_word(text: &str, limit: usize, at_ends: fn(u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= limit
        && [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(|b| at_ends(*b)))
        && bytes.iter().all(|b| at_ends(*b) || inside.contains(b))
}

fn is_lower_alphanumeric(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// Returns whether the text is a DNS label, as the name of a namespace or a container must be.
pub fn is_dns_label(text: &str) -> bool {
    is_word(text, 63, is_lower_alphanumeric, b"-")
}

/// Returns whether the text is a DNS subdomain, as the names of most objects must be.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, 253, is_lower_alphanumeric, b"-"))
}

/// Returns whether the text may be the value of a label.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63, |b| b.is_ascii_alphanumeric(), b"-_.")
}

/// Returns whether the text may be the key of a label. Finalizers follow the same rule.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_and_taken_apart_as_kubernetes_does() {
        assert_eq!([suffix(|_| 0), suffix(|size| size - 1)], ["bbbbb", "99999"]);
        assert_eq!(["my-web-5d4f", "5d4f"].map(revision_hash), ["5d4f", "5d4f"]);
        assert_eq!(["apps/v1", "v1"].map(group_of), ["apps", ""]);
    }

    #[test]
    fn label_keys_have_an_optional_dns_prefix() {
        for key in ["app", "App_1.x", "example.com/a-b"] {
            assert!(is_label_key(key), "{key}");
        }
        for key in ["", "/a", "a/", "a/b/c", "Example.com/a", "a b", "-a", &"a".repeat(64)] {
            assert!(!is_label_key(key), "{key}");
        }
    }
}
