//! Migrates to the native kind, whose controller does not wait for another set and compares revisions byte by byte.
//!
//! The Advanced set is therefore deleted first. A native StatefulSet or DaemonSet is then created with the strategy
//! `OnDelete`. It gets its real strategy once the pods are labelled with the revision that the native controller has made
//! of their template. A Deployment has steps of its own.

use anyhow::{Context, Result, bail, ensure};
use refit_api::keys;
use refit_api::names::revision_hash;
use refit_cache::{Pod, Resource, Revision, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::translate::{self, normalized};
use super::{Counts, DEPLOYMENTS, Migration, as_other_kind, check_not_deleted, is_terminating};
use crate::api::{JSON_PATCH, MERGE_PATCH, items, number, text};
use crate::kind::SupportedKind;
use crate::manifest::apply::without_server_fields;
use crate::members::controlled;
use crate::workload::{WorkloadObject, meta_of};

/// The state that is saved before the Advanced set is deleted.
#[derive(Serialize, Deserialize)]
pub(super) struct MigrationJournal {
    /// The native set, as the API server has defaulted it.
    pub(super) manifest: Value,
    /// The hash of the revision that all pods are at.
    pub(super) revision: String,
    /// The `pod-template-hash` of the ReplicaSet that a Deployment is to adopt.
    #[serde(default)]
    pub(super) template_hash: String,
}

impl Migration<'_> {
    pub(super) async fn move_to_native(&mut self) -> Result<()> {
        let (api, resource) = (self.api, self.kind.resource());
        let (old_name, new_name) = (self.advanced_name(), self.native_name());
        let (advanced, native) =
            (api.find(&self.path(resource)).await?, api.find(&self.path(self.native)).await?);
        ensure!(
            advanced.is_none() || native.is_none(),
            "both {old_name} and {new_name} exist; delete the one without pods"
        );
        ensure!(
            advanced.as_ref().is_none_or(|set| set["metadata"]["annotations"][keys::MIGRATING].is_null()),
            "the migration to {old_name} is unfinished; finish it first, without --to native"
        );
        let journal = match (&advanced, self.read_journal().await?) {
            (Some(set), _) if !is_terminating(set) => self.save_and_orphan(set).await?,
            (Some(set), Some(journal)) => check_not_deleted(set, &old_name).map(|()| journal)?,
            (Some(_), None) => bail!("{old_name} is being deleted"),
            (None, Some(journal)) => journal,
            (None, None) if native.is_some() => return Ok(()),
            (None, None) => {
                bail!("there is no {} {} in namespace {}", resource.kind, self.name, api.namespace)
            }
        };
        self.repoint().await?;
        match self.native == DEPLOYMENTS {
            true => self.create_deployment(&journal, native.is_some()).await?,
            false => self.create_held_back(&journal, native).await?,
        }
        if self.step(format!("delete configmap/{}", self.journal_name())) {
            api.delete(&self.journal_path(), &json!({})).await?;
        }
        Ok(())
    }

    async fn create_held_back(&mut self, journal: &MigrationJournal, native: Option<Value>) -> Result<()> {
        let (api, new_name) = (self.api, self.native_name());
        if native.is_none() && self.step(format!("create {new_name}, with updates held back")) {
            self.wait_until_gone(self.path(self.kind.resource())).await?;
            let mut held = journal.manifest.clone();
            held["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
            held["metadata"]["annotations"][keys::MIGRATING] = "true".into();
            api.create(&self.native.collection_path(&api.namespace), &held).await?;
        }
        if native.is_none_or(|set| !set["metadata"]["annotations"][keys::MIGRATING].is_null()) {
            if self.step("wait until it has adopted the pods, and label them with its revision".into()) {
                self.relabel(journal).await?;
            }
            if self.step("give it the update strategy".into()) {
                let patch = json!([
                    {"op": "replace", "path": "/spec/updateStrategy", "value": journal.manifest["spec"]["updateStrategy"]},
                    {"op": "remove", "path": format!("/metadata/annotations/{}", keys::MIGRATING.replace('/', "~1"))},
                ]);
                api.patch(&self.path(self.native), JSON_PATCH, &patch).await?;
            }
        }
        Ok(())
    }

    async fn read_journal(&self) -> Result<Option<MigrationJournal>> {
        let Some(map) = self.api.find(&self.journal_path()).await? else { return Ok(None) };
        let journal =
            serde_json::from_str(text(&map, "/data/journal")).ok().filter(|journal: &MigrationJournal| {
                let manifest = &journal.manifest;
                manifest["metadata"]["name"] == *self.name
                    && manifest["spec"].is_object()
                    && (manifest["metadata"]["annotations"].is_object()
                        || manifest["metadata"]["annotations"].is_null())
            });
        journal
            .map(Some)
            .with_context(|| format!("configmap/{} is not what this command saved", self.journal_name()))
    }

    async fn save_and_orphan(&mut self, set: &Value) -> Result<MigrationJournal> {
        let (api, resource, old_name) = (self.api, self.kind.resource(), self.advanced_name());
        let journal = self.check(&WorkloadObject::new(self.kind, set.clone())?).await?;
        self.admitted = Some(journal.manifest.clone());
        if self.step(format!("save the spec in configmap/{}", self.journal_name())) {
            let data = json!({"journal": json!(journal).to_string()});
            let map = json!({"metadata": {"name": self.journal_name()}, "data": data});
            match api.find(&self.journal_path()).await? {
                Some(_) => api.patch(&self.journal_path(), MERGE_PATCH, &map).await?,
                None => api.create(&Resource::CONFIG_MAPS.collection_path(&api.namespace), &map).await?,
            };
        }
        if self.step(format!("delete {old_name}, leaving its pods, revisions and claims")) {
            self.orphan(resource, set, false).await?;
        }
        Ok(journal)
    }

    async fn check(&self, set: &WorkloadObject) -> Result<MigrationJournal> {
        let (api, new_name) = (self.api.without_warnings(), self.native_name());
        self.check_settled(&set.json, &set.to_string())?;
        if let Some(obstacle) = obstacle(set) {
            bail!("{set} {obstacle}");
        }
        // A CloneSet leaves its finished pods in place, at whatever revision.
        let counts = |pod: &Pod| pod.is_active() || set.kind != SupportedKind::CloneSet;
        for pod in self.pods_of(&set.json).await?.into_iter().filter(counts) {
            let name = &pod.meta.name;
            ensure!(pod.update.is_none(), "pod {name} is in the middle of an in-place update");
            ensure!(
                set.revision_of(&pod) == set.update_revision(),
                "pod {name} is not at the present revision"
            );
            ensure!(!pod.has_false_gate(), "pod {name} is held unready by a gate that only Refit opens");
        }
        let mut manifest = as_other_kind(&set.json, self.native)?;
        let mut dropped = Vec::new();
        if self.native == DEPLOYMENTS {
            let translation = translate::to_deployment(&set.json["spec"]);
            (manifest["spec"], dropped) = (translation.spec, translation.dropped);
        } else if manifest["spec"]["updateStrategy"]["type"] == "OnDelete" {
            manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
        }
        let admitted = api
            .create(&format!("{}?dryRun=All", self.native.collection_path(&api.namespace)), &manifest)
            .await;
        let admitted = admitted.with_context(|| format!("{new_name} would be refused"))?;
        dropped.extend(dropped_fields("spec", &manifest["spec"], &admitted["spec"]));
        self.check_dropped(&new_name, &dropped)?;
        self.orphan(self.kind.resource(), &set.json, true)
            .await
            .with_context(|| format!("{set} cannot be deleted"))?;
        let mut journal = MigrationJournal {
            manifest: without_server_fields(admitted),
            revision: set.update_revision().into(),
            template_hash: String::new(),
        };
        if self.native == DEPLOYMENTS {
            self.check_replica_set(set, &mut journal).await?;
        }
        Ok(journal)
    }

    async fn relabel(&mut self, journal: &MigrationJournal) -> Result<()> {
        let set = self.wait_for_adoption(self.native).await?;
        if normalized(&set["spec"]["template"]) != normalized(&journal.manifest["spec"]["template"]) {
            // Someone has changed the template since, so the pods really are outdated.
            return Ok(());
        }
        let label = self.revision_label(&set).await?;
        for pod in self.pods_of(&set).await? {
            let own = pod.meta.labels.get(keys::REVISION).unwrap_or_default();
            if own != label && revision_hash(own) == journal.revision {
                self.edit_pod(&pod, json!({"labels": {keys::REVISION: label}}), "").await?;
            }
        }
        // The controller would replace a pod if it saw the strategy before it saw the labels.
        let (api, kind, path) = (self.api, self.kind, self.path(self.native));
        let adopted = self.pods_of(&set).await?.iter().filter(|pod| pod.is_active()).count() as i64;
        let has_seen = async || {
            let Counts { wanted, present, updated } = Counts::of(kind, &api.get(&path).await?)?;
            // A status from before the adoption counts no pods at all.
            Ok((updated >= present.max(adopted.min(wanted))).then_some(()))
        };
        self.poll.until("the native controller to count all pods as updated", has_seen).await
    }

    /// Returns the revision label that the native controller expects on an up-to-date pod.
    async fn revision_label(&self, set: &Value) -> Result<String> {
        let label = if self.kind == SupportedKind::StatefulSet {
            text(set, "/status/updateRevision").to_owned()
        } else {
            let revisions =
                controlled(self.api, Revision::RESOURCE, &self.api.namespace, "", &meta_of(set)?).await?;
            let newest = revisions.iter().max_by_key(|revision| number(revision, "/revision"));
            newest
                .and_then(|newest| newest["metadata"]["labels"][keys::REVISION].as_str())
                .unwrap_or_default()
                .into()
        };
        ensure!(!label.is_empty(), "the native controller has recorded no revision");
        Ok(label)
    }
}

/// Describes a field whose loss would do harm under the native controller, if the set has one.
fn obstacle(set: &WorkloadObject) -> Option<&'static str> {
    let gates = items(&set.json, "/spec/template/spec/readinessGates")
        .iter()
        .map(|gate| text(gate, "/conditionType"));
    let lifecycle = set.lifecycle();
    let mut hooks =
        [lifecycle.pre_normal, lifecycle.in_place_update, lifecycle.pre_delete].into_iter().flatten();
    if !items(&set.json, "/spec/reserveOrdinals").is_empty() {
        Some("has spec.reserveOrdinals; the native kind would move pods to those ordinals")
    } else if set.kind == SupportedKind::CloneSet
        && !items(&set.json, "/spec/volumeClaimTemplates").is_empty()
    {
        Some("has spec.volumeClaimTemplates; a Deployment would make pods without those volumes")
    } else if gates.into_iter().any(|gate| gate == keys::IN_PLACE_UPDATE_READY) {
        Some(
            "lists the readiness gate InPlaceUpdateReady, which nothing would open on new pods; remove it first",
        )
    } else if hooks.any(|hook| !hook.finalizers_handler.is_empty()) {
        Some(
            "has lifecycle hooks with finalizers, which would keep deleted pods from going; remove them first",
        )
    } else {
        None
    }
}

/// Returns the paths of the fields in `given` that differ from their default and are missing from `kept`.
pub(super) fn dropped_fields(path: &str, given: &Value, kept: &Value) -> Vec<String> {
    let is_default = || match path.rsplit('.').next().unwrap_or_default() {
        "podUpdatePolicy" => given == "ReCreate",
        "rollingUpdateType" => given == "Standard",
        "maxUnavailable" if path.contains("rollingUpdate") => given == 1,
        "burstReplicas" => given == 250,
        "type" => given == "OnDelete",
        _ => given.is_null() || given == 0 || given == false || given == "",
    };
    match given {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| dropped_fields(&format!("{path}.{key}"), field, &kept[key]))
            .collect(),
        Value::Array(all) => all
            .iter()
            .enumerate()
            .flat_map(|(at, item)| dropped_fields(&format!("{path}[{at}]"), item, &kept[at]))
            .collect(),
        _ if kept.is_null() && !is_default() => vec![path.to_owned()],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_that_ask_for_something_count_as_dropped() {
        let rolling =
            json!({"podUpdatePolicy": "ReCreate", "maxUnavailable": 2, "minReadySeconds": 0, "paused": true});
        let given = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": rolling}});
        assert_eq!(
            dropped_fields("spec", &given, &json!({"replicas": 3})),
            ["spec.updateStrategy.rollingUpdate.maxUnavailable", "spec.updateStrategy.rollingUpdate.paused"]
        );
    }
}
