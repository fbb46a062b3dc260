//! The admission rules that every workload has.

mod template;

use kube::Client;
use refit_api::{Findings, Kind};
use refit_runtime::Context;
use serde_json::Value;
pub use template::check_templates;
pub(crate) use template::dry_run;

use crate::{Checks, Request, Verdict, Webhooks};

impl Webhooks {
    /// [`Self::add_kind`], plus the cluster's own verdict on `spec.template` and `spec.volumeClaimTemplates`.
    pub fn add_workload<K: Kind>(&mut self, context: &Context, own: impl Checks) {
        let (client, namespace) = (context.client.clone(), context.settings.namespace.clone());
        self.add_kind::<K>(WorkloadChecks { client, namespace, own });
    }
}

struct WorkloadChecks<C> {
    client: Client,
    /// The manager's own, where dry runs are made.
    namespace: String,
    own: C,
}

impl<C: Checks> Checks for WorkloadChecks<C> {
    async fn mutate(&self, request: &Request, object: &mut Value) -> anyhow::Result<()> {
        self.own.mutate(request, object).await
    }

    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let templates = template::validate(&self.client, &self.namespace, request);
        let (mut findings, own) = futures::try_join!(templates, self.own.validate(request))?;
        findings.errors.extend(own.errors);
        findings.warnings.extend(own.warnings);
        Ok(findings)
    }

    async fn prepare(&self, request: &Request) -> anyhow::Result<()> {
        self.own.prepare(request).await
    }

    fn judge_deletion(&self, request: &Request) -> Verdict {
        self.own.judge_deletion(request)
    }
}
