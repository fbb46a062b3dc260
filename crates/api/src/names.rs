//! Kubernetes' rules for names, label keys and label values.

fn is_word(text: &str, limit: usize, at_ends: fn(u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= limit
        && [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(|b| at_ends(*b)))
        && bytes.iter().all(|b| at_ends(*b) || inside.contains(b))
}

fn is_lower_alphanumeric(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

pub fn is_dns_label(text: &str) -> bool {
    is_word(text, 63, is_lower_alphanumeric, b"-")
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, 253, is_lower_alphanumeric, b"-"))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63, |b| b.is_ascii_alphanumeric(), b"-_.")
}

/// Also the rule for finalizers.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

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
