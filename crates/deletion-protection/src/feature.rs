//! Describes deletion protection to the rest of Refit, and installs its admission rules.

use std::sync::Arc;

use refit_api::Gate;
use refit_feature::rights::{CORE, allow};
use refit_feature::{Feature, InstallOptions};
use refit_runtime::Context;
use refit_webhook::{Request, Verdict, Webhooks};

use crate::{kinds, refusal, registration, warning};

/// The descriptor of this feature.
pub const FEATURE: Feature = Feature {
    honours: &[Gate::DeletionProtectionForCRDCascadingGate, Gate::ResourcesDeletionProtection],
    // A protected namespace cannot be deleted while it has bound PVCs.
    rights: &[&[allow(CORE, "persistentvolumeclaims", "list").with(Gate::ResourcesDeletionProtection)]],
    install_always: Some(install),
    ..Feature::named("deletion-protection")
};

fn install(context: &Context, webhooks: &mut Webhooks, _: InstallOptions<'_>) {
    let (client, gates) = (context.client.clone(), context.gates);
    let judge = move |request: Arc<Request>| {
        let client = client.clone();
        async move { refusal::judge(&client, gates, &request).await }
    };
    webhooks.guard_deletions(kinds::inherited_paths(), judge.clone());
    webhooks.mount([registration::MUTATE, registration::VALIDATE], judge);
    webhooks.mount([registration::WARN], move |request| async move {
        Ok(Verdict::Judged(warning::about_label(gates, &request)))
    });
    webhooks.add_entry(registration::warning_entry());
    if gates.is_on(Gate::ResourcesDeletionProtection) {
        registration::deletion_entries().into_iter().for_each(|entry| webhooks.add_entry(entry));
    }
}
