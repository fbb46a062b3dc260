//! Migrates a Deployment to a CloneSet.
//!
//! The pods belong to a ReplicaSet, which keeps them running after the Deployment is gone. The CloneSet does nothing
//! until that ReplicaSet has orphaned them too, and then adopts those that were marked for it. So some controller
//! replaces a failed pod wherever the command is interrupted.

use anyhow::{Context, Result, bail, ensure};
use refit_api::names::revision_hash;
use refit_api::{WaitReason, keys};
use refit_cache::{Pod, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::translate::{self, normalized};
use super::{Migration, REPLICA_SETS, as_other_kind, check_not_deleted, is_terminating, selector_of};
use crate::api::{self, MERGE_PATCH, items, number, text};
use crate::members::{controlled, decode};
use crate::workload::{condition, meta_of};

const LONGEST_LABEL: usize = 63;

/// What the CloneSet's annotation [`keys::MIGRATING`] holds, for the steps after the Deployment is gone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handover {
    replica_set: String,
    /// The label of the CloneSet's revision that has the ReplicaSet's template.
    revision: String,
}

impl Handover {
    fn of(set: &Value) -> Option<Self> {
        serde_json::from_str(set["metadata"]["annotations"][keys::MIGRATING].as_str()?).ok()
    }
}

impl Migration<'_> {
    pub(super) async fn move_from_deployment(&mut self) -> Result<()> {
        let (api, resource) = (self.api, self.kind.resource());
        let (old_name, new_name) = (self.native_name(), self.advanced_name());
        let (deployment, set) =
            (api.find(&self.path(self.native)).await?, api.find(&self.path(resource)).await?);
        ensure!(!set.as_ref().is_some_and(is_terminating), "{new_name} is being deleted");
        let handover = match (deployment, &set) {
            (None, None) => bail!("there is no Deployment {} in namespace {}", self.name, api.namespace),
            (Some(_), Some(set)) if Handover::of(set).is_none() || number(set, "/status/replicas") > 0 => {
                bail!("both {old_name} and {new_name} exist; delete the one that you do not want")
            }
            (Some(deployment), set) if !is_terminating(&deployment) => {
                self.replace_deployment(&deployment, set.as_ref()).await?
            }
            (Some(_), None) => bail!("{old_name} is being deleted"),
            (deployment, Some(set)) => {
                deployment.iter().try_for_each(|deployment| check_not_deleted(deployment, &old_name))?;
                let Some(handover) = Handover::of(set) else { return Ok(()) };
                handover
            }
        };
        // From here on the pods have no Deployment, so the budgets are of more use with the CloneSet.
        self.repoint().await?;
        if self.step(format!("delete replicaset/{}, leaving its pods", handover.replica_set)) {
            self.wait_until_gone(self.path(self.native)).await?;
            self.release_pods(&handover).await?;
        }
        if self.step(format!("wait until {new_name} has adopted the pods, and delete the empty ReplicaSets"))
        {
            self.finish(&handover).await?;
        }
        Ok(())
    }

    async fn replace_deployment(&mut self, deployment: &Value, existing: Option<&Value>) -> Result<Handover> {
        let (old_name, new_name) = (self.native_name(), self.advanced_name());
        ensure!(deployment["spec"]["paused"] != true, "{old_name} is paused; resume it first");
        // The reason says whether the last rollout has ended. A pod that has failed since does not change it.
        let progressing = condition(deployment, "Progressing");
        ensure!(
            progressing.is_none_or(|it| it.reason == "NewReplicaSetAvailable"),
            "{old_name} is rolling out; finish its rollout first"
        );
        self.check_settled(deployment, &old_name)?;
        let replica_set = self.only_replica_set(deployment).await?;
        let mut handover =
            Handover { replica_set: text(&replica_set, "/metadata/name").into(), ..Handover::default() };

        let translation = translate::to_cloneset(&deployment["spec"]);
        self.check_dropped(&new_name, &translation.dropped)?;
        let mut manifest = as_other_kind(deployment, self.kind.resource())?;
        manifest["spec"] = translation.spec;
        manifest["metadata"]["annotations"][keys::MIGRATING] = json!(handover).to_string().into();
        let admitted = self.write(&manifest, existing, "&dryRun=All").await;
        let admitted = admitted.with_context(|| format!("{new_name} would be refused"))?;
        let template = normalized(&deployment["spec"]["template"]);
        ensure!(
            normalized(&admitted["spec"]["template"]) == template,
            "admission would change the template of {new_name}, so the pods would not match it"
        );
        for (resource, object) in [(self.native, deployment), (REPLICA_SETS, &replica_set)] {
            let tried = self.orphan(resource, object, true).await;
            tried.with_context(|| format!("the {} cannot be deleted", resource.kind))?;
        }
        if let Some(pod) = self.pods_of(&replica_set).await?.iter().find(|pod| pod.is_active()) {
            self.edit_pod(pod, json!({}), "?dryRun=All").await.context("the pods cannot be marked")?;
        }
        self.admitted = Some(admitted);

        let verb = if existing.is_some() { "update" } else { "create" };
        if self.step(format!("{verb} {new_name}, which waits for the pods")) {
            self.write(&manifest, existing, "").await?;
            handover.revision = self.wait_for_revision(template).await?;
            self.note(Some(&handover)).await?;
        }
        if self.step(format!("mark the pods for {new_name}")) {
            self.mark_pods(&handover).await?;
        }
        if self.step(format!("delete {old_name}, leaving its ReplicaSets")) {
            self.orphan(self.native, deployment, false).await?;
        }
        Ok(handover)
    }

    /// Returns the ReplicaSet of the Deployment's template, and fails if another one has pods.
    async fn only_replica_set(&self, deployment: &Value) -> Result<Value> {
        let (api, name) = (self.api, self.native_name());
        let (selector, owner) = (selector_of(deployment), meta_of(deployment)?);
        let mut all = controlled(api, REPLICA_SETS, &api.namespace, &selector, &owner).await?;
        all.sort_by_key(|replica_set| !is_empty(replica_set));
        let has_template = |replica_set: &Value| {
            let mut template = replica_set["spec"]["template"].clone();
            api::remove(&mut template, "/metadata/labels", keys::TEMPLATE_HASH);
            normalized(&template) == normalized(&deployment["spec"]["template"])
        };
        let current = all.iter().rposition(has_template).map(|at| all.remove(at));
        let current = current.filter(|_| all.iter().all(is_empty));
        let current = current
            .with_context(|| format!("{name} has pods of an older template; finish its rollout first"))?;
        ensure!(
            self.is_named_after_deployment(&current),
            "{name} did not create its ReplicaSet {}; run kubectl rollout restart first",
            text(&current, "/metadata/name")
        );
        Ok(current)
    }

    fn is_named_after_deployment(&self, replica_set: &Value) -> bool {
        let hash = text(&replica_set["metadata"]["labels"][keys::TEMPLATE_HASH], "");
        !hash.contains('-') && text(replica_set, "/metadata/name") == format!("{}-{hash}", self.name)
    }

    /// Returns the label of the CloneSet's revision, once its controller has shown that it waits for the pods.
    async fn wait_for_revision(&mut self, template: u64) -> Result<String> {
        let (api, path) = (self.api, self.path(self.kind.resource()));
        let is_observed = async || Ok(Some(api.get(&path).await?).filter(api::is_observed));
        let set = self.poll.until("a manager to see the CloneSet", is_observed).await?;
        ensure!(normalized(&set["spec"]["template"]) == template, "someone has just changed the CloneSet");
        let waits = items(&set, "/status/waiting")
            .iter()
            .any(|wait| wait["reason"] == json!(WaitReason::NativeOwner));
        ensure!(
            waits || number(&set, "/spec/replicas") == 0,
            "{} does not wait for the pods; delete it, and check that the managers are as new as the plugin",
            self.advanced_name()
        );
        let revision = text(&set, "/status/updateRevision");
        Ok(if revision.len() > LONGEST_LABEL { revision_hash(revision) } else { revision }.into())
    }

    /// Stores the handover on the CloneSet, or removes it.
    async fn note(&self, handover: Option<&Handover>) -> Result<()> {
        let note = handover.map(|handover| json!(handover).to_string());
        let patch = json!({"metadata": {"annotations": {keys::MIGRATING: note}}});
        self.api
            .without_warnings()
            .patch(&self.path(self.kind.resource()), MERGE_PATCH, &patch)
            .await
            .map(drop)
    }

    /// Lists the pods that the ReplicaSet has, or has orphaned.
    async fn pods_to_hand_over(&self, handover: &Handover) -> Result<Vec<Pod>> {
        let set = self.api.get(&self.path(self.kind.resource())).await?;
        let hash = revision_hash(&handover.replica_set);
        let selector = format!("{},{}={hash}", selector_of(&set), keys::TEMPLATE_HASH);
        let mut pods = Vec::new();
        for json in self.api.list(Pod::RESOURCE, &self.api.namespace, &selector).await? {
            let pod: Pod = decode(&json)?;
            let is_own = match pod.meta.controller() {
                Some(owner) => owner.is(&REPLICA_SETS) && *owner.name == *handover.replica_set,
                None => {
                    pod.meta.annotations.get(keys::MIGRATED_TO) == Some(&self.name)
                        || text(&json, "/metadata/generateName").strip_suffix('-')
                            == Some(&handover.replica_set)
                }
            };
            if is_own && !pod.meta.terminating {
                pods.push(pod);
            }
        }
        Ok(pods)
    }

    async fn mark_pods(&self, handover: &Handover) -> Result<()> {
        for pod in self.pods_to_hand_over(handover).await? {
            let marks = (pod.meta.labels.get(keys::REVISION), pod.meta.annotations.get(keys::MIGRATED_TO));
            if marks != (Some(&*handover.revision), Some(&*self.name)) {
                let marks = json!({"labels": {keys::REVISION: handover.revision}, "annotations": {keys::MIGRATED_TO: self.name}});
                self.edit_pod(&pod, marks, "").await?;
            }
        }
        Ok(())
    }

    async fn release_pods(&mut self, handover: &Handover) -> Result<()> {
        ensure!(!handover.revision.is_empty(), "someone else deleted the Deployment; apply it again");
        let path = REPLICA_SETS.object_path(&self.api.namespace, &handover.replica_set);
        if let Some(replica_set) = self.api.find(&path).await?.filter(|found| !is_terminating(found)) {
            self.mark_pods(handover).await?;
            self.orphan(REPLICA_SETS, &replica_set, false).await?;
        }
        self.wait_until_gone(path).await?;
        // The ReplicaSet may have replaced a pod in its last moment.
        self.mark_pods(handover).await
    }

    async fn finish(&mut self, handover: &Handover) -> Result<()> {
        while !self.pods_to_hand_over(handover).await?.is_empty() {
            self.poll.pause("the CloneSet to adopt the pods").await?;
        }
        let (api, set) = (self.api, self.api.get(&self.path(self.kind.resource())).await?);
        for replica_set in api.list(REPLICA_SETS, &api.namespace, &selector_of(&set)).await? {
            let meta = meta_of(&replica_set)?;
            if meta.controller().is_none()
                && is_empty(&replica_set)
                && self.is_named_after_deployment(&replica_set)
            {
                self.delete_leftover(REPLICA_SETS, &meta).await?;
            }
        }
        self.note(None).await
    }
}

fn is_empty(replica_set: &Value) -> bool {
    number(replica_set, "/spec/replicas") == 0 && number(replica_set, "/status/replicas") == 0
}
