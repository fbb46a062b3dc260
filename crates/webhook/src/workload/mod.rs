//! The admission rules that every workload has.

mod restarts;
mod template;

use kube::Client;
use refit_api::{Findings, Gates, Kind};
use refit_runtime::Context;
use serde_json::Value;
pub(crate) use template::dry_run;
pub use template::{TemplateCheck, check_templates, check_templates_in_detail};

use crate::{Checks, Request, Verdict, Webhooks};

impl Webhooks {
    /// Does what [`Self::add_kind`] does, and has the cluster validate `spec.template` and `spec.volumeClaimTemplates`.
    pub fn add_workload<K: Kind>(&mut self, context: &Context, own: impl Checks) {
        let (client, namespace) = (context.client.clone(), context.settings.namespace.clone());
        self.add_kind::<K>(WorkloadChecks { client, namespace, gates: context.gates, own });
    }
}

struct WorkloadChecks<C> {
    client: Client,
    /// Dry runs are made in this namespace, which is the manager's own.
    namespace: String,
    gates: Gates,
    own: C,
}

impl<C: Checks> Checks for WorkloadChecks<C> {
    async fn mutate(&self, request: &Request, object: &mut Value) -> anyhow::Result<()> {
        self.own.mutate(request, object).await
    }

    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let templates = template::validate(&self.client, &self.namespace, request);
        let restarts = restarts::validate(&self.client, &self.gates, request);
        let (mut findings, restarts, own) =
            futures::try_join!(templates, restarts, self.own.validate(request))?;
        findings.errors.extend(restarts.errors.into_iter().chain(own.errors));
        findings.warnings.extend(restarts.warnings.into_iter().chain(own.warnings));
        Ok(findings)
    }

    async fn prepare(&self, request: &Request) -> anyhow::Result<()> {
        self.own.prepare(request).await
    }

    fn judge_deletion(&self, request: &Request) -> Verdict {
        self.own.judge_deletion(request)
    }
}
