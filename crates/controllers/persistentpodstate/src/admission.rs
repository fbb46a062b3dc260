//! The rules for a PersistentPodState that need a look at the cluster.

pub(crate) mod pods;

use std::sync::Arc;

use anyhow::Result;
use refit_api::persistentpodstate::PersistentPodState;
use refit_api::{Findings, Kind};
use refit_runtime::Context;
use refit_webhook::pods::list_live;
use refit_webhook::{Checks, Request};

use crate::custom_kinds::{CustomKindsCache, is_custom};
use crate::snapshot::in_force;

pub(crate) struct PodStateChecks {
    pub(crate) context: Context,
    pub(crate) custom_kinds: Arc<CustomKindsCache>,
}

impl Checks for PodStateChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        let mut findings = Findings::default();
        let Ok(PersistentPodState { target, .. }) = PersistentPodState::resolve(&request.object) else {
            return Ok(findings);
        };
        // An object that has been admitted must stay editable.
        let old = request.old_object.as_ref().and_then(|old| PersistentPodState::resolve(old).ok());
        if old.is_some_and(|old| old.target.is_same(&target)) {
            return Ok(findings);
        }
        if is_custom(&target)
            && let Some(objection) = self.custom_kinds.read(&self.context.cache).await?.objection(&target)
        {
            findings.error("spec.targetRef.kind", objection);
        }
        let mut others = list_live::<PersistentPodState>(&self.context, &request.namespace).await?;
        others.retain(|other| other.meta.name != request.name);
        if let Some(other) = in_force(&others, |it| it.is_same(&target)) {
            let message =
                format!("already has the PersistentPodState {}, and can have one only", other.meta.name);
            findings.error("spec.targetRef", message);
        }
        Ok(findings)
    }
}
