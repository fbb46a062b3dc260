//! The steps that give a CloneSet's orphaned pods to a Deployment.
//!
//! A Deployment adopts no pods, but it does adopt a ReplicaSet that has its template. That ReplicaSet is created first,
//! and adopts the pods by their label `pod-template-hash`.

use anyhow::{Context, Result, ensure};
use refit_api::keys;
use refit_api::names::revision_hash;
use refit_cache::{Pod, Revision, View};
use serde_json::{Value, json};

use super::to_native::MigrationJournal;
use super::{Migration, REPLICA_SETS, selector_of};
use crate::api::{self, text};
use crate::members::decode;
use crate::workload::{WorkloadObject, meta_of};

impl Migration<'_> {
    /// Chooses the ReplicaSet's hash, and fails unless that ReplicaSet could be made and would get only the set's pods.
    pub(super) async fn check_replica_set(
        &self,
        set: &WorkloadObject,
        journal: &mut MigrationJournal,
    ) -> Result<()> {
        let pods: Vec<Pod> = set.selected_pods(self.api).await?.iter().map(decode).collect::<Result<_>>()?;
        let (own, others): (Vec<_>, Vec<_>) =
            pods.iter().filter(|pod| pod.is_active()).partition(|pod| pod.meta.is_controlled_by(&set.meta));
        // Pods that came from a Deployment keep their label.
        let hash = own.first().and_then(|pod| pod.meta.labels.get(keys::TEMPLATE_HASH));
        journal.template_hash = hash.unwrap_or(&journal.revision).to_owned();
        for pod in others.iter().filter(|pod| pod.meta.controller().is_none()) {
            ensure!(
                !is_of_revision(pod, journal)
                    && pod.meta.labels.get(keys::TEMPLATE_HASH) != Some(&journal.template_hash),
                "pod {} has no owner, and the Deployment would adopt it too; delete it or change its labels",
                pod.meta.name
            );
        }
        if let Some(pod) = own.first() {
            self.edit_pod(pod, json!({}), "?dryRun=All").await.context("the pods cannot be labelled")?;
        }
        let path = format!("{}?dryRun=All", REPLICA_SETS.collection_path(&self.api.namespace));
        let tried = self.api.without_warnings().create(&path, &replica_set(journal)).await;
        tried.map(drop).context("the ReplicaSet would be refused")
    }

    pub(super) async fn create_deployment(&mut self, journal: &MigrationJournal, exists: bool) -> Result<()> {
        let (api, replica_set) = (self.api, replica_set(journal));
        let name = text(&replica_set, "/metadata/name");
        let path = REPLICA_SETS.object_path(&api.namespace, name);
        if self.step(format!("create replicaset/{name}, which adopts the pods")) {
            self.wait_until_gone(self.path(self.kind.resource())).await?;
            let orphans = self.orphans(journal).await?;
            for pod in &orphans {
                let labels = json!({keys::TEMPLATE_HASH: journal.template_hash});
                self.edit_pod(pod, json!({"labels": labels, "annotations": {keys::MIGRATED_TO: null}}), "")
                    .await?;
            }
            if (!exists || !orphans.is_empty()) && api.find(&path).await?.is_none() {
                api.create(&REPLICA_SETS.collection_path(&api.namespace), &replica_set).await?;
            }
            // The Deployment's controller shares its cache with the ReplicaSet's, so it will then see the ReplicaSet too.
            while !api.find(&path).await?.as_ref().is_none_or(api::is_observed)
                || !self.orphans(journal).await?.is_empty()
            {
                self.poll.pause("the ReplicaSet to adopt the pods").await?;
            }
        }
        if self.step(format!("create {}, which adopts the ReplicaSet", self.native_name())) {
            if !exists {
                api.create(&self.native.collection_path(&api.namespace), &journal.manifest).await?;
            }
            self.wait_for_adoption(self.native).await?;
            self.delete_revisions(journal).await?;
        }
        Ok(())
    }

    /// Lists the active pods that the CloneSet has left, and that no controller has adopted yet.
    async fn orphans(&self, journal: &MigrationJournal) -> Result<Vec<Pod>> {
        let pods = self.api.list(Pod::RESOURCE, &self.api.namespace, &selector_of(&journal.manifest)).await?;
        let mut pods: Vec<Pod> = pods.iter().map(decode).collect::<Result<_>>()?;
        pods.retain(|pod| pod.is_active() && pod.meta.controller().is_none() && is_of_revision(pod, journal));
        Ok(pods)
    }

    /// Deletes the CloneSet's ControllerRevisions, which a Deployment has no use for.
    async fn delete_revisions(&self, journal: &MigrationJournal) -> Result<()> {
        let selector = selector_of(&journal.manifest);
        for revision in self.api.list(Revision::RESOURCE, &self.api.namespace, &selector).await? {
            let meta = meta_of(&revision)?;
            if meta.controller().is_none()
                && meta.annotations.has(keys::CLAIM_TEMPLATES_HASH)
                && meta.name.rsplit_once('-').is_some_and(|(name, _)| name == self.name)
            {
                match self.delete_leftover(Revision::RESOURCE, &meta).await {
                    // The role `edit` may only read revisions, and these do no harm.
                    Err(error) if api::code(&error) == Some(403) => break,
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }
}

fn is_of_revision(pod: &Pod, journal: &MigrationJournal) -> bool {
    pod.meta.labels.get(keys::REVISION).map(revision_hash) == Some(&journal.revision)
}

/// Returns the ReplicaSet that the Deployment would make of its template, apart from the hash.
fn replica_set(journal: &MigrationJournal) -> Value {
    let (deployment, hash) = (&journal.manifest, &journal.template_hash);
    let mut spec: Value = ["replicas", "minReadySeconds", "selector", "template"]
        .into_iter()
        .map(|field| (field, deployment["spec"][field].clone()))
        .collect();
    let label = json!({keys::TEMPLATE_HASH: hash});
    json_patch::merge(
        &mut spec,
        &json!({"selector": {"matchLabels": label}, "template": {"metadata": {"labels": label}}}),
    );
    let name = format!("{}-{hash}", text(deployment, "/metadata/name"));
    let metadata = json!({"name": name, "labels": spec["template"]["metadata"]["labels"]});
    json!({"apiVersion": REPLICA_SETS.api_version(), "kind": REPLICA_SETS.kind, "metadata": metadata, "spec": spec})
}
