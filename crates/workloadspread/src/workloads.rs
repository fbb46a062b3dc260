//! Reads targets, and the objects between them and their pods, when they are needed.
//!
//! None of them is watched: a change to a workload matters only once its pods change.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::Mutex;
use refit_api::cloneset::CloneSet;
use refit_api::workloadspread::{BuiltIn, Target, WorkloadSpread};
use refit_api::{Kind, MAX_REPLICAS, names};
use refit_cache::{Owner, Uid, transport};
use refit_runtime::Context;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::allow_list::{self, AllowList};

/// More owners than this between a pod and its workload can only be a cycle.
const LONGEST_CHAIN: usize = 8;

pub(crate) struct Workloads {
    context: Context,
    allow_list: Memo<(), Arc<AllowList>>,
    /// By `apiVersion` and kind.
    plurals: Memo<(String, String), String>,
    controllers: Memo<Uid, Option<Owner>>,
}

/// Whether pods with this controller can be the target's, as far as that is known without a read.
pub(crate) fn may_lead_to(controller: &Owner, target: &Target) -> bool {
    match target.built_in() {
        Some(BuiltIn::Deployment) => {
            // A ReplicaSet is named after its Deployment, or after the start of a very long name.
            let stem = controller.name.rsplit_once('-').map_or("", |(stem, _)| stem);
            BuiltIn::of(&controller.api_version, &controller.kind) == Some(BuiltIn::ReplicaSet)
                && (controller.name.starts_with(&target.name) || target.name.starts_with(stem))
        }
        Some(_) => is_target(controller, target),
        None => true,
    }
}

fn is_target(owner: &Owner, target: &Target) -> bool {
    target.is(&owner.api_version, &owner.kind, &owner.name)
}

impl Workloads {
    pub(crate) fn new(context: &Context) -> Self {
        Workloads {
            context: context.clone(),
            allow_list: Memo::lasting(5),
            plurals: Memo::lasting(60),
            controllers: Memo::lasting(120),
        }
    }

    /// Whether the chain of controllers that begins with a pod's reaches the target.
    pub(crate) async fn leads_to(&self, namespace: &str, first: &Owner, target: &Target) -> Result<bool> {
        if !may_lead_to(first, target) {
            return Ok(false);
        }
        if target.built_in().is_some() {
            return Ok(is_target(first, target)
                || self.controller_of(namespace, first).await?.is_some_and(|next| is_target(&next, target)));
        }
        let allowed = self.allow_list().await?;
        let mut next = allowed.find(&target.api_version, &target.kind).map(|_| first.clone());
        for _ in 0..LONGEST_CHAIN {
            let Some(owner) = next.take() else { break };
            if is_target(&owner, target) {
                return Ok(true);
            }
            let (version, kind) = (&*owner.api_version, &*owner.kind);
            if BuiltIn::of(version, kind).is_some() || allowed.mentions(version, kind) {
                next = self.controller_of(namespace, &owner).await?;
            }
        }
        Ok(false)
    }

    /// The size that the spread's percentages are of; 0 if the target does not exist.
    pub(crate) async fn size(&self, namespace: &str, spread: &WorkloadSpread) -> Result<u32> {
        let Target { api_version, kind, name } = &spread.target;
        let (subresource, paths) = match spread.target.built_in() {
            _ if !spread.replicas_paths.is_empty() => ("", spread.replicas_paths.clone()),
            Some(BuiltIn::Job) => ("", vec!["spec.parallelism".into()]),
            Some(_) => ("", vec!["spec.replicas".into()]),
            None => match self.allow_list().await?.find(api_version, kind) {
                Some(allowed) if !allowed.replicas_path.is_empty() => {
                    ("", vec![allowed.replicas_path.clone()])
                }
                _ => ("/scale", vec!["spec.replicas".into()]),
            },
        };
        match self.target(namespace, &spread.target, subresource).await? {
            // A scale leaves out a zero.
            Some(scale) if !subresource.is_empty() && scale["spec"]["replicas"].is_null() => Ok(0),
            Some(object) => sum_at(&object, &paths).with_context(|| format!("the size of {kind} {name}")),
            None if !subresource.is_empty()
                && self.target(namespace, &spread.target, "").await?.is_some() =>
            {
                bail!("{kind} {name} has no scale subresource; give the kind a replicasPath")
            }
            None => Ok(0),
        }
    }

    /// `subresource` is empty, or begins with a slash.
    pub(crate) async fn target(
        &self,
        namespace: &str,
        it: &Target,
        subresource: &str,
    ) -> Result<Option<Value>> {
        self.read(namespace, &it.api_version, &it.kind, &it.name, subresource).await
    }

    pub(crate) async fn owner(&self, namespace: &str, owner: &Owner) -> Result<Option<Value>> {
        self.read(namespace, &owner.api_version, &owner.kind, &owner.name, "").await
    }

    /// As it was at most a few seconds ago.
    pub(crate) async fn allow_list(&self) -> Result<Arc<AllowList>> {
        match self.allow_list.get(&()) {
            Some(list) => Ok(list),
            None => self.fresh_allow_list().await,
        }
    }

    pub(crate) async fn fresh_allow_list(&self) -> Result<Arc<AllowList>> {
        let namespace = &self.context.settings.namespace;
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{}", allow_list::CONFIG_MAP);
        let list = Arc::new(AllowList::of(&self.get(&path).await?.unwrap_or_default())?);
        Ok(self.allow_list.keep((), list))
    }

    async fn controller_of(&self, namespace: &str, owner: &Owner) -> Result<Option<Owner>> {
        if let Some(known) = self.controllers.get(&owner.uid) {
            return Ok(known);
        }
        let Some(object) = self.owner(namespace, owner).await? else { return Ok(None) };
        if object["metadata"]["uid"] != owner.uid.to_string() {
            return Ok(None);
        }
        let owners = Vec::<Owner>::deserialize(&object["metadata"]["ownerReferences"]).unwrap_or_default();
        Ok(self.controllers.keep(owner.uid.clone(), owners.into_iter().find(|owner| owner.controller)))
    }

    async fn read(
        &self,
        namespace: &str,
        api_version: &str,
        kind: &str,
        name: &str,
        subresource: &str,
    ) -> Result<Option<Value>> {
        // An owner reference may hold any text, and these become parts of a path.
        if !api_version.splitn(2, '/').chain([name]).all(names::is_dns_subdomain) {
            return Ok(None);
        }
        let Some((api_version, plural)) = self.locate(api_version, kind).await? else { return Ok(None) };
        let path = format!("{}/namespaces/{namespace}/{plural}/{name}{subresource}", root(&api_version));
        self.get(&path).await.with_context(|| format!("cannot read {kind} {name}"))
    }

    /// The version to read a kind at, and its plural. `None` if the cluster does not serve it.
    async fn locate(&self, api_version: &str, kind: &str) -> Result<Option<(String, String)>> {
        if let Some(built_in) = BuiltIn::of(api_version, kind) {
            let api_version = match built_in {
                BuiltIn::CloneSet => CloneSet::api_version(),
                BuiltIn::AdvancedStatefulSet => refit_api::statefulset::StatefulSet::api_version(),
                BuiltIn::Job => "batch/v1".into(),
                BuiltIn::Deployment | BuiltIn::ReplicaSet | BuiltIn::StatefulSet => "apps/v1".into(),
            };
            return Ok(Some((api_version, format!("{}s", kind.to_lowercase()))));
        }
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(plural) = self.plurals.get(&key) {
            return Ok(Some((key.0, plural)));
        }
        let served = self.get(&root(api_version)).await?.unwrap_or_default();
        let of_kind = served["resources"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
        let plural = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/'));
        Ok(plural.map(|plural| (api_version.to_owned(), self.plurals.keep(key, plural.to_owned()))))
    }

    /// `None` if there is no such object.
    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        let reply = transport::get(&self.context.client, path).await?;
        if reply.code == 404 { Ok(None) } else { Ok(Some(serde_json::from_str(&reply.success()?)?)) }
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// The value at a dotted path, in which a number indexes a list.
pub(crate) fn at_path<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(object, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

fn sum_at(object: &Value, paths: &[String]) -> Result<u32> {
    paths.iter().try_fold(0, |sum: u32, path| {
        let count = at_path(object, path).and_then(Value::as_u64);
        let sum = count.with_context(|| format!("there is no count at {path:?}"))?.saturating_add(sum.into());
        ensure!(sum <= MAX_REPLICAS.into(), "it is above {MAX_REPLICAS}");
        Ok(sum as u32)
    })
}

/// Answers that are all forgotten at intervals, which bounds both their age and their number.
struct Memo<K, V> {
    interval: Duration,
    answers: Mutex<(Instant, HashMap<K, V>)>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn lasting(seconds: u64) -> Self {
        Memo { interval: Duration::from_secs(seconds), answers: Mutex::new((Instant::now(), HashMap::new())) }
    }

    fn get(&self, key: &K) -> Option<V> {
        let mut answers = self.answers.lock();
        if answers.0.elapsed() > self.interval {
            *answers = (Instant::now(), HashMap::new());
        }
        answers.1.get(key).cloned()
    }

    fn keep(&self, key: K, answer: V) -> V {
        self.answers.lock().1.insert(key, answer.clone());
        answer
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_is_the_sum_at_all_paths_and_a_missing_count_is_an_error() {
        let object = json!({"spec": {"a": 2, "text": "3", "groups": [{"replicas": 1}, {"replicas": 5}]}});
        let size = |second: &str| sum_at(&object, &["spec.a".into(), second.into()]).ok();
        assert_eq!(size("spec.groups.1.replicas"), Some(7));
        assert_eq!([size("spec.groups.2.replicas"), size("spec.text"), size("spec.b")], [None; 3]);
    }
}
