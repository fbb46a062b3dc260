//! Migrates from the native kind. The Advanced set is created first, and its controller changes no pod until the
//! native set has orphaned them.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{MIGRATED_FROM, Migration, as_other_kind, check_not_deleted, is_terminating};
use crate::api::JSON_PATCH;
use crate::output::CommandResult;
use crate::preview::{Inputs, Preview, Previews, WorkloadChange};
use crate::workload::WorkloadObject;

impl Migration<'_> {
    pub(super) async fn move_to_advanced(&mut self) -> Result<()> {
        let (api, resource) = (self.api, self.kind.resource());
        let (old_name, new_name) = (self.native_name(), self.advanced_name());
        match (api.find(&self.path(self.native)).await?, api.find(&self.path(resource)).await?) {
            (None, None) => {
                bail!("there is no {} {} in namespace {}", resource.kind, self.name, api.namespace)
            }
            (None, Some(_)) => {}
            (Some(native), advanced) => {
                check_not_deleted(&native, &old_name)?;
                let is_ours =
                    |set: &Value| set["metadata"]["annotations"][MIGRATED_FROM] == native["metadata"]["uid"];
                ensure!(
                    advanced.as_ref().is_none_or(|set| is_ours(set) && !is_terminating(set)),
                    "{new_name} exists already, and was not made from {old_name}; delete it first"
                );
                if is_terminating(&native) {
                    ensure!(advanced.is_some(), "{old_name} is being deleted");
                } else {
                    self.replace(&native, advanced.as_ref()).await?;
                }
            }
        }
        self.repoint().await?;
        if self.step(format!("wait until {new_name} has adopted the pods")) {
            self.wait_until_gone(self.path(self.native)).await?;
            self.wait_for_adoption(resource).await?;
        }
        Ok(())
    }

    async fn replace(&mut self, native: &Value, advanced: Option<&Value>) -> Result<()> {
        let (old_name, new_name) = (self.native_name(), self.advanced_name());
        self.check_settled(native, &old_name)?;
        let mut manifest = as_other_kind(native, self.kind.resource())?;
        manifest["metadata"]["annotations"][MIGRATED_FROM] = native["metadata"]["uid"].clone();
        let admitted = self.write(&manifest, advanced, "&dryRun=All").await;
        let admitted = WorkloadObject::new(
            self.kind,
            admitted.with_context(|| format!("{new_name} would be refused"))?,
        )?;
        self.orphan(self.native, native, true)
            .await
            .with_context(|| format!("{old_name} cannot be deleted"))?;
        self.check_no_pod_changes(native, &admitted).await?;

        let verb = if advanced.is_some() { "update" } else { "create" };
        if self.step(format!("{verb} {new_name} with the same spec")) {
            self.write(&manifest, advanced, "").await?;
            // The pods are orphaned only once a controller has shown that it will adopt them.
            self.wait_for_adoption(self.kind.resource()).await?;
        }
        if self.step(format!("delete {old_name}, leaving its pods, revisions and claims")) {
            self.orphan(self.native, native, false).await?;
        }
        Ok(())
    }

    /// Creates the Advanced set, or brings the one from an interrupted run up to date.
    pub(super) async fn write(
        &self,
        manifest: &Value,
        existing: Option<&Value>,
        query: &str,
    ) -> Result<Value> {
        let (api, resource) = (self.api.without_warnings(), self.kind.resource());
        let query = format!("?fieldValidation=Strict{query}");
        let Some(existing) = existing else {
            return api.create(&(resource.collection_path(&api.namespace) + &query), manifest).await;
        };
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": existing["metadata"]["uid"]},
            {"op": "replace", "path": "/spec", "value": manifest["spec"]},
        ]);
        api.patch(&(self.path(resource) + &query), JSON_PATCH, &patch).await
    }

    /// Fails if the Advanced set's planner would change any pod after adopting it.
    async fn check_no_pod_changes(&self, native: &Value, advanced: &WorkloadObject) -> Result<()> {
        let mut inputs = Inputs::gather(self.session, advanced).await?;
        for object in inputs.pods.iter_mut().chain(&mut inputs.revisions).chain(&mut inputs.pvcs) {
            if let Some(owners) =
                object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut)
            {
                owners.retain(|owner| owner["uid"] != native["metadata"]["uid"]);
            }
        }
        let settings = self.session.manager.settings(self.api).await?;
        let preview = Preview::simulate(advanced, inputs, settings, WorkloadChange::Created)?;
        if !preview.effects.is_empty() {
            let lines = Previews { workloads: vec![preview], skipped: Vec::new() }.lines();
            lines.into_iter().for_each(|line| self.session.out.step(line));
            bail!("{advanced} would not take the pods over as they are");
        }
        self.passed(format!("{advanced} would adopt them as they are"));
        Ok(())
    }
}
