//! Warns whoever writes an object that will not be in force.

use std::sync::Arc;

use refit_api::{Findings, Kind};
use serde_json::Value;

use super::Reach;
use crate::{Checks, Request, Verdict};

pub(super) struct WarnOfBypass<K: Kind, C> {
    pub(super) own: C,
    pub(super) reach: Arc<Reach<K>>,
}

impl<K: Kind + PartialEq, C: Checks> Checks for WarnOfBypass<K, C> {
    async fn mutate(&self, request: &Request, object: &mut Value) -> anyhow::Result<()> {
        self.own.mutate(request, object).await
    }

    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let mut findings = self.own.validate(request).await?;
        if request.changes("/spec")
            && let Ok(spec) = K::resolve(&request.object)
            && let Some(bypass) = self.reach.bypass_at_admission(&request.namespace, &spec).await
        {
            findings.warnings.push(format!("this {} is not in force, since {bypass}", K::KIND));
        }
        Ok(findings)
    }

    async fn prepare(&self, request: &Request) -> anyhow::Result<()> {
        self.own.prepare(request).await
    }

    fn judge_deletion(&self, request: &Request) -> Verdict {
        self.own.judge_deletion(request)
    }
}
