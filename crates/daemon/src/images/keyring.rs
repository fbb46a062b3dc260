//! Registry credentials, and the kubelet's rules for which of them go with an image.
//!
//! No type here can be printed, and no error here quotes its input.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::Deserialize;

const REDACTED: &str = "[redacted]";
const MAX_MESSAGE: usize = 600;
/// Runtimes pass on a registry's refusal only as text.
const REFUSALS: [&str; 5] = ["authoriz", "authenticat", "forbidden", "access denied", "no basic auth"];
const NO_LOGIN: &str = "the daemon has no login for this registry, and cannot use the node's own credentials as the \
    kubelet does: name a pull secret, or set the chart's daemon.credentialProvider";

#[derive(Clone, PartialEq)]
pub(super) struct Login {
    pub(super) username: String,
    pub(super) password: String,
}

/// Logins by registry pattern.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Keyring(BTreeMap<String, DockerConfigEntry>);

#[derive(Clone, Deserialize)]
struct DockerConfigEntry {
    username: Option<String>,
    password: Option<String>,
    /// This is `username:password` in base64, and takes precedence over the other two fields.
    auth: Option<String>,
}

/// The logins to try for one image, in order, and why there may be some missing.
#[derive(Default)]
pub(super) struct Credentials {
    pub(super) logins: Vec<Login>,
    pub(super) problems: Vec<String>,
}

impl Keyring {
    /// Reads a `config.json`, or the older `.dockercfg`.
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        let mut config: serde_json::Value = serde_json::from_slice(json).ok()?;
        serde_json::from_value(config.get_mut("auths").map(serde_json::Value::take).unwrap_or(config)).ok()
    }

    /// Returns the logins that match the repository, the most specific first.
    fn logins_for(&self, repository: &str) -> Vec<Login> {
        let entries = self.0.iter().map(|(pattern, entry)| (normalize(pattern), entry));
        let mut matching: Vec<_> = entries.filter(|(pattern, _)| matches(pattern, repository)).collect();
        matching.sort_by(|(a, _), (b, _)| b.cmp(a));
        matching.into_iter().filter_map(|(_, entry)| entry.login()).collect()
    }
}

impl DockerConfigEntry {
    fn login(&self) -> Option<Login> {
        let (username, password) = match self.auth.as_deref().map(str::trim).filter(|auth| !auth.is_empty()) {
            Some(auth) => {
                let pair = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth.trim_end_matches('=')).ok()?)
                    .ok()?;
                pair.split_once(':').map(|(username, password)| (username.into(), password.into()))?
            }
            None => (self.username.clone().unwrap_or_default(), self.password.clone()?),
        };
        Some(Login { username, password })
    }
}

impl Credentials {
    pub(super) fn add(&mut self, keyring: &Keyring, repository: &str) {
        for login in keyring.logins_for(repository) {
            if !self.logins.contains(&login) {
                self.logins.push(login);
            }
        }
    }

    /// Adds the logins from the first of `files` that exists.
    pub(super) async fn add_file(&mut self, files: &[PathBuf], repository: &str) {
        for file in files {
            let Ok(json) = tokio::fs::read(file).await else { continue };
            match Keyring::parse(&json) {
                Some(keyring) => self.add(&keyring, repository),
                None => self.problems.push(format!("{} is not a Docker config", file.display())),
            }
            return;
        }
    }

    /// A failure as one short line that is safe to show. A registry may echo what it was sent, and the query of
    /// a URL may hold a signature.
    pub(super) fn explain(&self, error: &str) -> String {
        let mut secrets = Vec::new();
        for Login { username, password } in self.logins.iter().filter(|login| !login.password.is_empty()) {
            let escaped = format!("{password:?}");
            secrets.push(
                BASE64_STANDARD.encode(format!("{username}:{password}")).trim_end_matches('=').to_owned(),
            );
            secrets.extend([escaped[1..escaped.len() - 1].to_owned(), password.clone()]);
        }
        // One password may be part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let error = secrets.iter().fold(error.to_owned(), |error, secret| error.replace(secret, REDACTED));
        let words = error.split(|c: char| c.is_whitespace() || c.is_control()).map(|word| {
            word.split_once('?').filter(|(url, _)| url.contains("://")).map_or(word, |(url, _)| url)
        });
        let mut line = words.collect::<Vec<_>>().join(" ");
        line.truncate(line.floor_char_boundary(MAX_MESSAGE));
        let lowercase = error.to_lowercase();
        if self.logins.is_empty() && REFUSALS.iter().any(|refusal| lowercase.contains(refusal)) {
            line = format!("{line}; {NO_LOGIN}");
        }
        if !self.problems.is_empty() {
            line = format!("{line} ({})", self.problems[..self.problems.len().min(3)].join("; "));
        }
        line
    }
}

/// Where the kubelet looks for a Docker config.
pub(super) fn usual_files() -> Vec<PathBuf> {
    let home = std::env::var_os("HOME").map_or_else(|| "/".into(), PathBuf::from);
    let in_both = |name: &str| [home.join(name), Path::new("/").join(name)];
    [vec!["config.json".into()], in_both(".docker/config.json").into(), in_both(".dockercfg").into()].concat()
}

/// Reduces a pattern to `host[:port]/path`, without a scheme or an API version, and with one name for Docker Hub.
fn normalize(pattern: &str) -> String {
    let pattern = pattern.split_once("://").map_or(pattern, |(_, rest)| rest);
    let (host, path) = pattern.split_once('/').unwrap_or((pattern, ""));
    let path = ["v1/", "v2/"].iter().find_map(|version| path.strip_prefix(version)).unwrap_or(path);
    format!("{}/{path}", if host == "index.docker.io" { "docker.io" } else { host })
}

/// The ports must be equal, each part of the host must match its glob, and the path must be a prefix.
pub(super) fn matches(pattern: &str, repository: &str) -> bool {
    let [(globs, port, prefix), (host, own_port, path)] = [pattern, repository].map(|text| {
        let (address, path) = text.split_once('/').unwrap_or((text, ""));
        let (host, port) =
            address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
        (host.split('.').collect::<Vec<_>>(), port, path)
    });
    port == own_port
        && path.starts_with(prefix)
        && globs.len() == host.len()
        && globs.iter().zip(host).all(|(glob, part)| fits(glob, part))
}

/// `*` stands for any text.
fn fits(glob: &str, text: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn credentials(config: &Value, repository: &str) -> Credentials {
        let mut credentials = Credentials::default();
        credentials.add(&Keyring::parse(config.to_string().as_bytes()).unwrap(), repository);
        credentials
    }

    #[test]
    fn a_login_goes_only_to_the_registry_that_it_names() {
        for (pattern, repository, expected) in [
            ("https://index.docker.io/v1/", "docker.io/library/redis", true),
            ("http://r.example:5000/v2/", "r.example:5000/app", true),
            ("r.example", "r.example:5000/app", false),
            ("r.example", "r.example.other/app", false),
            ("*.example", "r.example/app", true),
            ("*.example", "a.b.example/app", false),
            ("eu-*-r*.example", "eu-west-reg.example/app", true),
            ("a*a.example", "a.example/app", false),
            ("r.example/team", "r.example/team/app", true),
            ("r.example/team", "r.example/other/app", false),
            ("", "r.example/app", false),
        ] {
            let found = credentials(&json!({pattern: {"password": "pw"}}), repository);
            assert_eq!(found.logins.len(), usize::from(expected), "{pattern} {repository}");
        }
    }

    #[test]
    fn the_most_specific_login_is_tried_first_and_a_broken_one_is_skipped() {
        let config = json!({"auths": {
            "r.example": {"username": "wide", "password": "pw"},
            "r.example/team": {"auth": BASE64_STANDARD.encode("narrow:p:w")},
            "*.example": {"auth": "!"},
        }});
        let logins = credentials(&config, "r.example/team/app").logins;
        let pairs: Vec<_> = logins.iter().map(|login| (&*login.username, &*login.password)).collect();
        assert_eq!(pairs, [("narrow", "p:w"), ("wide", "pw")]);
    }

    #[test]
    fn a_refused_pull_without_a_login_points_to_the_nodes_own_credentials() {
        let config = json!({"r": {"username": "me", "password": "secret"}});
        for (repository, error, is_pointed) in [
            ("ecr.example/app", "pull access denied: no basic auth credentials", true),
            ("pkg.example/app", "failed to fetch anonymous token: 403 Forbidden", true),
            ("acr.example/app", "unauthorized: authentication required", true),
            ("acr.example/app", "not found", false),
            ("r/app", "401 Unauthorized", false),
        ] {
            assert_eq!(
                credentials(&config, repository).explain(error).ends_with(NO_LOGIN),
                is_pointed,
                "{error}"
            );
        }
    }

    #[test]
    fn an_error_never_shows_a_password_or_a_signed_url() {
        let known = credentials(&json!({"r": {"username": "me", "password": "hun\"ter"}}), "r/app");
        let basic = BASE64_STANDARD.encode("me:hun\"ter");
        let error = format!("bad hun\"ter\nor hun\\\"ter in {basic} at https://r/blob?signature=abc");
        assert_eq!(known.explain(&error), "bad [redacted] or [redacted] in [redacted]== at https://r/blob");
        assert_eq!(known.explain(&"é".repeat(9000)).len(), MAX_MESSAGE);
    }
}
