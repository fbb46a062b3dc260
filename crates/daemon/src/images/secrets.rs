//! Reads pull secrets, and decides whose pulls may use them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use refit_api::Kind;
use refit_api::images::{ImagePullJob, SECRET_SOURCE, SECRET_USERS, SecretReference, TagOwner};
use refit_cache::{Resource, transport};
use serde::Deserialize;

use super::keyring::{Credentials, Keyring};
use crate::Daemon;

const SECRETS: Resource = Resource::built_in("", "Secret", "secrets");

#[derive(Default, Deserialize)]
#[serde(default)]
struct PullSecret {
    metadata: PullSecretMetadata,
    /// An empty value may arrive as null.
    data: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PullSecretMetadata {
    namespace: String,
    annotations: BTreeMap<String, String>,
}

impl PullSecret {
    /// A copy serves only the jobs that named its original. Any other Secret serves the jobs of its own
    /// namespace, and tags that were written into the NodeImage directly.
    fn serves(&self, owners: &[&TagOwner]) -> bool {
        let PullSecretMetadata { namespace, annotations } = &self.metadata;
        let mut jobs = owners.iter().filter(|owner| owner.kind == ImagePullJob::KIND);
        let Some(source) = annotations.get(SECRET_SOURCE) else {
            return jobs.all(|job| job.namespace == *namespace);
        };
        let users = annotations.get(SECRET_USERS).map_or("", String::as_str);
        jobs.any(|job| {
            source.split_once('/').is_some_and(|(namespace, _)| namespace == job.namespace)
                && users.split(',').any(|user| user.split_once('/') == Some((&job.namespace, &job.name)))
        })
    }

    fn keyring(&self) -> Option<Keyring> {
        let config = self.data.get(".dockerconfigjson").or_else(|| self.data.get(".dockercfg"))?;
        Keyring::parse(&BASE64_STANDARD.decode(config.as_ref()?).ok()?)
    }
}

/// Adds the logins that `owners`, who share a namespace, may use. Secrets are read anew for each attempt, so a
/// corrected password counts at once and none stays in memory.
pub(super) async fn add(
    credentials: &mut Credentials,
    daemon: &Daemon,
    listed: &[SecretReference],
    owners: &[&TagOwner],
    repository: &str,
) {
    for reference in listed {
        match read(daemon, reference).await {
            Ok(Some(secret)) if secret.serves(owners) => match secret.keyring() {
                Some(keyring) => credentials.add(&keyring, repository),
                None => {
                    credentials.problems.push(format!("Secret {} holds no Docker config", reference.name))
                }
            },
            // The Secret belongs to another job, or is the copy for a job that has ended.
            Ok(_) => {}
            // The Secret may belong to another namespace, so the message does not name it.
            Err(problem) => credentials.problems.push(format!("a pull secret was skipped: {problem}")),
        }
    }
}

async fn read(daemon: &Daemon, reference: &SecretReference) -> Result<Option<PullSecret>, String> {
    if reference.namespace != *daemon.config_namespace {
        return Err(format!("the daemon reads Secrets only in {}", daemon.config_namespace));
    }
    let path = SECRETS.object_path(&reference.namespace, &reference.name);
    let reply =
        transport::get(&daemon.context.client, &path).await.map_err(|_| "the API server does not answer")?;
    match reply.code {
        200 => Ok(Some(serde_json::from_str(&reply.body).map_err(|_| "it is unreadable")?)),
        404 if reference.mode.is_empty() => Err("it does not exist".into()),
        404 => Ok(None),
        code => Err(format!("the API server answered with status {code}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn serves(annotations: &Value, jobs: &[(&str, &str)]) -> bool {
        let secret = json!({"metadata": {"namespace": "daemon", "annotations": annotations}});
        let owner = |(namespace, name): &(&str, &str)| TagOwner {
            kind: ImagePullJob::KIND.into(),
            namespace: (*namespace).into(),
            name: (*name).into(),
            ..TagOwner::default()
        };
        let owners: Vec<_> = jobs.iter().map(owner).collect();
        serde_json::from_value::<PullSecret>(secret).unwrap().serves(&owners.iter().collect::<Vec<_>>())
    }

    #[test]
    fn a_copy_serves_only_the_jobs_of_its_namespace_that_named_it() {
        let copy = json!({SECRET_SOURCE: "a/login", SECRET_USERS: "a/one,a/two,b/one"});
        assert!(serves(&copy, &[("a", "other"), ("a", "two")]));
        for jobs in [&[("b", "one")][..], &[("a", "on")], &[("daemon", "one")], &[]] {
            assert!(!serves(&copy, jobs), "{jobs:?}");
        }
    }

    #[test]
    fn a_secret_that_is_no_copy_serves_no_job_of_another_namespace() {
        assert!(serves(&json!({}), &[]));
        assert!(serves(&json!({}), &[("daemon", "one")]));
        assert!(!serves(&json!({}), &[("a", "one")]));
    }
}
