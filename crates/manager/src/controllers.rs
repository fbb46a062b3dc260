//! Starts the features that can run in this cluster.

use refit_runtime::Context;
use refit_webhook::Webhooks;

use crate::crds;
use crate::flags::Flags;

/// Starts every controller that can run, and returns the webhooks that they need.
pub(crate) async fn install(context: &Context, flags: &Flags) -> anyhow::Result<Webhooks> {
    let mut webhooks = Webhooks::new(context.gates);
    // A controller may watch a kind that is installed after it, so all versions must be known first.
    let mut kinds = Vec::new();
    for served in refit_suite::kinds() {
        let versions =
            crds::served_versions(&context.client, &served.crd_name(), flags.serve_all_versions).await?;
        served.resource.note_served(&versions);
        kinds.push((served, versions));
    }
    for (served, versions) in kinds {
        let (kind, version, gate) = (served.resource.kind, served.resource.served_version(), served.gate);
        (served.add_conversion)(&mut webhooks);
        if !context.gates.is_on(gate) {
            tracing::info!("skipping the {kind} controller: {gate} is off");
            (served.when_off)(&mut webhooks, gate);
        } else if versions.iter().all(|served| served != version) {
            tracing::warn!("skipping the {kind} controller: no CRD serves it as {version}");
        } else {
            refit_suite::install_kind(served, context, &mut webhooks, &flags.matches);
        }
    }
    refit_suite::install_always(context, &mut webhooks, &flags.matches);
    Ok(webhooks)
}
