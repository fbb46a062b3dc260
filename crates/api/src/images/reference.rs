//! Image references, split as a NodeImage lists them.

use std::fmt;
use std::str::FromStr;

const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;
const HUB: &str = "docker.io";

/// An image's name without Docker Hub's implied prefixes, and its tag or digest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub name: String,
    pub tag: String,
}

impl Reference {
    pub(crate) fn is_digest(&self) -> bool {
        self.tag.contains(':')
    }

    /// The name with its registry, as runtimes and credentials spell it.
    pub fn repository(&self) -> String {
        match split_registry(&self.name) {
            (Some(_), _) => self.name.clone(),
            (None, path) if path.contains('/') => format!("{HUB}/{path}"),
            (None, path) => format!("{HUB}/library/{path}"),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.is_digest() { '@' } else { ':' }, self.tag)
    }
}

impl FromStr for Reference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (named, digest) = text.split_once('@').map_or((text, None), |(name, hash)| (name, Some(hash)));
        let (name, tag) =
            named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, "latest"));
        let (registry, path) = split_registry(name);
        if !registry.is_none_or(is_registry) {
            return Err("its registry is not a host name with an optional port");
        }
        if name.len() > MAX_NAME || !path.split('/').all(is_path_part) {
            return Err("its name must be at most 255 lower-case letters, digits and separators");
        }
        if !is_tag(tag) {
            return Err("its tag must be 1 to 128 letters, digits, '_', '.' or '-'");
        }
        if !digest.is_none_or(is_digest) {
            return Err("its digest must be sha256, sha384 or sha512, in lower-case hexadecimal");
        }
        let is_on_hub = registry.is_none_or(|registry| [HUB, "index.docker.io"].contains(&registry));
        // Without the prefix, a first part that looks like a host would name another registry.
        let name = match path.strip_prefix("library/") {
            Some(official) if is_on_hub && !official.contains('/') => official,
            _ if is_on_hub && split_registry(path).0.is_none() => path,
            _ => name,
        };
        Ok(Self { name: name.into(), tag: digest.unwrap_or(tag).into() })
    }
}

fn split_registry(name: &str) -> (Option<&str>, &str) {
    let is_host = |first: &str| {
        first == "localhost" || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
    };
    name.split_once('/')
        .filter(|(first, _)| is_host(first))
        .map_or((None, name), |(host, path)| (Some(host), path))
}

fn is_registry(text: &str) -> bool {
    let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, "443"));
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => crate::names::is_dns_subdomain(&host.to_ascii_lowercase()),
    };
    is_host && !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_path_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |between: &str| [".", "_", "__"].contains(&between) || between.bytes().all(|b| b == b'-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= MAX_TAG
        && tag.starts_with(is_word)
        && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hex)| {
        [("sha256", 64), ("sha384", 96), ("sha512", 128)].contains(&(algorithm, hex.len()))
            && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
