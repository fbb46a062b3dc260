//! Deletion protection: the label `policy.kruise.io/delete-protection` refuses an object's deletion.
//!
//! The API server asks in three steps, and only about labelled objects:
//!
//! 1. A mutating webhook that fails open. It comes first, so a running manager counts and logs every refusal.
//! 2. The chart's ValidatingAdmissionPolicy, from Kubernetes 1.30, which refuses with no manager.
//! 3. A validating webhook that fails closed, for older servers and for what the policy cannot decide.

mod dependents;
mod kinds;
mod metrics;
mod refusal;
mod registration;
#[cfg(test)]
mod tests;
mod warning;

use std::sync::Arc;

use refit_api::Gate;
use refit_runtime::Context;
use refit_webhook::{Request, Verdict, Webhooks};
pub use registration::{LABEL_ENTRY, admission_policies};

/// Registers deletion protection. Call it after Refit's own kinds have been added.
pub fn install(context: &Context, webhooks: &mut Webhooks) {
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
