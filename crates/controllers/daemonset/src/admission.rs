//! The admission rules of a DaemonSet that need the cluster.

use refit_api::Findings;
use refit_api::daemonset::DaemonSet;
use refit_rollout::native;
use refit_runtime::Context;
use refit_webhook::{Checks, Request, Webhooks};

use crate::controller::DAEMON_SETS;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_workload::<DaemonSet>(context, NativeOwnerCheck(context.clone()));
}

/// Warns when a native DaemonSet of the same name exists.
struct NativeOwnerCheck(Context);

impl Checks for NativeOwnerCheck {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let warning = native::warning(&self.0, DAEMON_SETS, &request.namespace, &request.name).await;
        Ok(Findings { warnings: warning.into_iter().collect(), ..Findings::default() })
    }
}
