//! Points the autoscalers, budgets and spreads that name a workload at the kind that it is migrated to.

use anyhow::{Context, Result};
use refit_api::names::group_of;
use refit_api::persistentpodstate::PersistentPodState;
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::Resource;
use serde_json::{Value, json};

use super::Migration;
use crate::api::{self, MERGE_PATCH, items, text};
use crate::output;
use crate::workload::meta_of;

/// A kind whose objects name a workload.
struct ReferringKind {
    resource: Resource,
    /// The field under `spec` that holds the reference.
    field: &'static str,
    sets_replicas: bool,
    /// The role `edit` may not cover the kind of another project, which is then only warned of.
    is_third_party: bool,
}

fn referring_kinds() -> [ReferringKind; 7] {
    let at = |version, group, kind, plural| Resource { version, ..Resource::built_in(group, kind, plural) };
    let horizontal =
        |version| at(version, "autoscaling", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
    let vertical = at("v1", "autoscaling.k8s.io", "VerticalPodAutoscaler", "verticalpodautoscalers");
    let keda = at("v1alpha1", "keda.sh", "ScaledObject", "scaledobjects");
    let kind =
        |resource, field| ReferringKind { resource, field, sets_replicas: false, is_third_party: false };
    let scaler = |resource| ReferringKind { sets_replicas: true, ..kind(resource, "scaleTargetRef") };
    [
        scaler(horizontal("v2")),
        // Servers before 1.23 lack `v2`.
        scaler(horizontal("v1")),
        ReferringKind { is_third_party: true, ..scaler(keda) },
        ReferringKind { is_third_party: true, ..kind(vertical, "targetRef") },
        kind(Resource::of::<PodUnavailableBudget>(), "targetRef"),
        kind(Resource::of::<WorkloadSpread>(), "targetRef"),
        kind(Resource::of::<PersistentPodState>(), "targetRef"),
    ]
}

/// An object that names the workload, as either of its kinds.
pub(super) struct Referrer {
    /// The object as kubectl takes it, such as `horizontalpodautoscaler/web`.
    pub(super) name: String,
    pub(super) sets_replicas: bool,
    path: String,
    /// This is `None` once the object names the destination.
    patch: Option<Value>,
}

impl Migration<'_> {
    /// Finds the referrers, and fails if one of them could not be repointed.
    pub(super) async fn find_referrers(&mut self) -> Result<()> {
        let (api, (source, destination)) = (self.api.without_warnings(), self.source_and_destination());
        let mut listed = Vec::new();
        for kind in referring_kinds() {
            let ReferringKind { resource, field, sets_replicas, .. } = kind;
            if listed.contains(&resource.plural) {
                continue;
            }
            let Some(objects) = self.list_if_served(&kind).await? else { continue };
            listed.push(resource.plural);
            for object in objects {
                let (reference, meta) = (&object["spec"][field], meta_of(&object)?);
                let is_outdated = names(reference, source);
                if reference["name"] != *self.name || !(is_outdated || names(reference, destination)) {
                    continue;
                }
                let name = format!("{}/{}", resource.kind.to_ascii_lowercase(), meta.name);
                let path = resource.object_path(&api.namespace, &meta.name);
                let patch = is_outdated.then(|| {
                    let reference =
                        json!({"apiVersion": destination.api_version(), "kind": destination.kind});
                    json!({"metadata": {"uid": object["metadata"]["uid"]}, "spec": {field: reference}})
                });
                if let Some(patch) = &patch {
                    let tried = api.patch(&format!("{path}?dryRun=All"), MERGE_PATCH, patch).await;
                    tried.with_context(|| format!("{name} cannot be pointed at the {}", destination.kind))?;
                }
                if let Some(owner) =
                    meta.controller().filter(|owner| is_outdated && &*owner.kind != "ScaledObject")
                {
                    output::warning(&format!(
                        "{name} belongs to {} {}; change that too",
                        owner.kind, owner.name
                    ));
                }
                self.referrers.push(Referrer { name, sets_replicas, path, patch });
            }
        }
        Ok(())
    }

    async fn list_if_served(&self, kind: &ReferringKind) -> Result<Option<Vec<Value>>> {
        let served =
            self.api.find(&format!("/apis/{}", kind.resource.api_version())).await?.unwrap_or_default();
        if !items(&served, "/resources").iter().any(|found| found["name"] == kind.resource.plural) {
            return Ok(None);
        }
        match self.api.list(kind.resource, &self.api.namespace, "").await {
            Err(error) if kind.is_third_party && api::code(&error) == Some(403) => {
                output::warning(&format!("repoint any {} yourself: {error:#}", kind.resource.kind));
                Ok(None)
            }
            objects => objects.map(Some),
        }
    }

    /// Repoints the referrers that still name the source.
    pub(super) async fn repoint(&mut self) -> Result<()> {
        let (api, (_, destination)) = (self.api.without_warnings(), self.source_and_destination());
        for at in 0..self.referrers.len() {
            let Referrer { name, path, patch, .. } = &mut self.referrers[at];
            let (step, path, patch) =
                (format!("point {name} at the {}", destination.kind), path.clone(), patch.take());
            match patch {
                Some(patch) if self.step(step) => drop(api.patch(&path, MERGE_PATCH, &patch).await?),
                None if !self.args.dry_run => api.release_fields(&path, &[]).await?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a reference is to this kind. KEDA's may leave both fields out, and then means a Deployment.
fn names(reference: &Value, resource: Resource) -> bool {
    let or =
        |field, default| Some(text(reference, field)).filter(|given| !given.is_empty()).unwrap_or(default);
    or("/kind", "Deployment") == resource.kind && group_of(or("/apiVersion", "apps/v1")) == resource.group
}
