//! The annotations that restart a workload's containers in place.

use std::collections::BTreeMap;
use std::fmt;

use ring::hmac;
use serde::Deserialize;

use crate::{go, names};

/// Workload annotation: a new value restarts every pod.
pub const REQUEST: &str = "refit.dev/restart";
/// Workload annotation: the ConfigMaps and Secrets whose changes restart every pod.
pub const ON: &str = "refit.dev/restart-on";
/// Pod annotation: a JSON map of what the pod's containers were last started for. It has the value of [`REQUEST`]
/// under [`REQUEST_ENTRY`], and a digest under the name of each [`ConfigSource`].
pub const RESTARTED_FOR: &str = "refit.dev/restarted-for";
/// The key of the request in [`RESTARTED_FOR`].
pub const REQUEST_ENTRY: &str = "request";
/// The reason that Refit writes into a pod's `Ready` condition before a restart. The kubelet owns that condition, and
/// puts its own reason back once it has seen the write.
pub const ANNOUNCED: &str = "RestartAnnounced";

const MAX_SOURCES: usize = 10;
/// Every pod carries a copy of the request.
const MAX_REQUEST_BYTES: usize = 253;
const DIGEST_BYTES: usize = 16;

/// Whether a change to this annotation of a pod template means a restart, as it does for Helm's charts and for
/// `kubectl rollout restart`.
pub fn is_trigger(key: &str) -> bool {
    key.starts_with("checksum/") || key == "kubectl.kubernetes.io/restartedAt"
}

/// Checks a value of [`REQUEST`].
pub fn check_request(value: &str) -> Result<(), String> {
    match value.len() <= MAX_REQUEST_BYTES {
        true => Ok(()),
        false => Err(format!("must be at most {MAX_REQUEST_BYTES} bytes long")),
    }
}

/// A ConfigMap or Secret in a workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConfigSource {
    pub is_secret: bool,
    pub name: String,
}

impl ConfigSource {
    /// Reads a value of [`ON`], such as `configmap/app,secret/tls`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let entries = || list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        if entries().count() > MAX_SOURCES {
            return Err(format!("must name at most {MAX_SOURCES} objects"));
        }
        let mut sources = entries().map(Self::parse).collect::<Result<Vec<_>, _>>()?;
        sources.sort();
        sources.dedup();
        Ok(sources)
    }

    fn parse(entry: &str) -> Result<Self, String> {
        match entry.split_once('/') {
            Some((kind @ ("configmap" | "secret"), name)) if names::is_dns_subdomain(name) => {
                Ok(ConfigSource { is_secret: kind == "secret", name: name.into() })
            }
            _ => Err(format!(
                "{:?} is not configmap/NAME or secret/NAME, for an object in the same namespace",
                &entry[..entry.floor_char_boundary(100)]
            )),
        }
    }

    /// Returns a value that changes with the object's data.
    ///
    /// Whoever can read pods sees it, and could try passwords against a plain hash. A Secret's digest is therefore
    /// keyed with its UID, which is random and is not in any pod.
    pub fn digest(&self, content: &ConfigContent) -> String {
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            if self.is_secret { content.metadata.uid.as_bytes() } else { b"" },
        );
        let tag = hmac::sign(&key, go::json(&(&content.data, &content.binary_data)).as_bytes());
        tag.as_ref()[..DIGEST_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", if self.is_secret { "secret" } else { "configmap" }, self.name)
    }
}

/// What a digest covers. It is not `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigContent {
    metadata: ConfigIdentity,
    data: BTreeMap<String, String>,
    binary_data: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigIdentity {
    uid: String,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn digest(source: &str, object: Value) -> String {
        ConfigSource::parse(source).unwrap().digest(&serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_list_names_configmaps_and_secrets_of_the_same_namespace() {
        let sources = ConfigSource::parse_list(" secret/tls, configmap/app,\nconfigmap/app,").unwrap();
        assert_eq!(
            sources.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["configmap/app", "secret/tls"]
        );
        for bad in
            ["app", "pod/app", "secret/", "secret/other/tls", "secret/../x", "secret/a?b", "configmap/Ä"]
        {
            assert!(ConfigSource::parse_list(bad).unwrap_err().contains(bad), "{bad}");
        }
        assert!(ConfigSource::parse_list(&"secret/a,".repeat(11)).unwrap_err().contains("at most 10"));
    }

    #[test]
    fn a_digest_follows_the_data_and_that_of_a_secret_cannot_be_made_from_a_guess_alone() {
        let object = |uid: &str, pin: &str| json!({"metadata": {"uid": uid, "resourceVersion": uid}, "data": {"pin": pin}});
        assert_eq!(digest("configmap/a", object("1", "x")), digest("configmap/a", object("2", "x")));
        assert_ne!(digest("configmap/a", object("1", "x")), digest("configmap/a", object("1", "y")));
        assert_ne!(digest("configmap/a", json!({})), digest("configmap/a", json!({"binaryData": {"a": ""}})));
        assert_ne!(digest("secret/a", object("1", "x")), digest("secret/a", object("2", "x")));
    }

    /// Pods store the digest, so another result would restart them all at an upgrade.
    #[test]
    fn the_digest_never_changes() {
        assert_eq!(
            digest("secret/a", json!({"metadata": {"uid": "u"}, "data": {"b": "2", "a": "1"}})),
            "8ddd60b877f61359784475ae099dfb92"
        );
    }
}
