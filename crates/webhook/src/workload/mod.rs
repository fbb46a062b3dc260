//! The admission rules that every workload has.

mod protection;
mod template;

use kube::Client;
use refit_api::{Findings, Gate, Kind};
use refit_runtime::Context;
use serde_json::Value;

use crate::{Checks, Phase, Request, Verdict, Webhooks, kind};
pub use template::check_templates;
pub(crate) use template::dry_run;

impl Webhooks {
    /// [`Self::add_kind`], plus deletion protection and the cluster's own verdict on `spec.template` and
    /// `spec.volumeClaimTemplates`.
    pub fn add_workload<K: Kind>(&mut self, context: &Context, own: impl Checks) {
        let protects = self.gates.is_on(Gate::ResourcesDeletionProtection);
        let (client, namespace) = (context.client.clone(), context.settings.namespace.clone());
        self.add_kind::<K>(WorkloadChecks { client, namespace, protects, own });
        if protects {
            let entry = kind::entry::<K>(Phase::Validating, "-delete", &["DELETE"]);
            self.add_entry(entry.only_with_label(protection::LABEL));
        }
    }
}

struct WorkloadChecks<C> {
    client: Client,
    /// The manager's own, where dry runs are made.
    namespace: String,
    protects: bool,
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

    fn judge_deletion(&self, request: &Request) -> Verdict {
        let refusal = self.protects.then(|| protection::refusal(request)).flatten();
        refusal.unwrap_or_else(|| self.own.judge_deletion(request))
    }
}
