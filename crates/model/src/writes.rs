//! Carries out a plan's writes, with the preconditions that the API server checks.

use anyhow::{Context, Result};
use refit_api::{json, merge};
use refit_runtime::{Action, Plan, Target, Verb, Write};
use serde_json::json;

use crate::Cluster;

impl Cluster {
    /// Makes the first `limit` writes of an action, in order, and stops at one whose precondition fails.
    ///
    /// A failed precondition is no error, since a controller just plans again. A malformed write is an error.
    pub fn apply(&mut self, action: &Action, limit: usize) -> Result<()> {
        let mut previous: Option<(&Target, u64)> = None;
        for write in action.writes.iter().take(limit) {
            let target = &write.target;
            // As in the executor, a write that follows another to the same object expects that write's result.
            let result = previous
                .filter(|(earlier, _)| (earlier.resource, &earlier.key) == (target.resource, &target.key))
                .map(|(_, resource_version)| resource_version);
            if !self.write(write, target.resource_version.map(|planned| result.unwrap_or(planned)))? {
                break;
            }
            let stored = self.stored(target.resource, &target.key);
            previous = Some((target, stored.map_or(0, |stored| stored.resource_version)));
        }
        Ok(())
    }

    /// Makes the plan's status write, unless the object has changed since it was planned.
    pub fn apply_status(&mut self, plan: &Plan) -> Result<()> {
        let Some(status) = &plan.status else { return Ok(()) };
        self.write(&status.write, status.write.target.resource_version).map(drop)
    }

    /// Returns whether the write's preconditions held.
    fn write(&mut self, write: &Write, resource_version: Option<u64>) -> Result<bool> {
        let Target { resource, ref key, ref uid, .. } = write.target;
        let stored = self.stored(resource, key);
        let is_as_planned = stored.is_some_and(|stored| {
            resource_version.is_none_or(|expected| expected == stored.resource_version)
                && uid.as_ref().is_none_or(|uid| stored.json["metadata"]["uid"] == uid.to_string())
        });
        match &write.verb {
            Verb::DryRun(_) => {}
            Verb::Create(_) if stored.is_some() => return Ok(false),
            Verb::Create(object) => {
                let object = serde_json::from_str(object)
                    .with_context(|| format!("cannot create {} {key}", resource.kind))?;
                self.create(resource, key.clone(), object)?;
            }
            _ if !is_as_planned => return Ok(false),
            Verb::Patch { patch, .. } if resource.is_custom => _ = self.merge_patch(resource, key, patch)?,
            Verb::Patch { patch, .. } => {
                self.update(resource, key, |object| Ok(merge::strategic(object, patch)?))?;
            }
            Verb::JsonPatch(operations) => {
                self.update(resource, key, |object| {
                    let patch: json_patch::Patch = serde_json::from_value(json!(operations))?;
                    Ok(json_patch::patch(object, &patch)?)
                })?;
            }
            Verb::ReplaceStatus(status) => {
                self.update(resource, key, |object| {
                    json::set(object, "status", status.clone());
                    Ok(())
                })?;
            }
            Verb::Delete | Verb::Evict => _ = self.begin_deletion(resource, key)?,
            Verb::Orphan => {
                let metadata = json!({"deletionTimestamp": self.now, "finalizers": ["orphan"]});
                self.merge_patch(resource, key, &json!({"metadata": metadata}))?;
            }
        }
        Ok(true)
    }
}
