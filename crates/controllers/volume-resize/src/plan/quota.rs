//! Checks whether the growth of all claims together fits the quotas. A dry run checks only one claim at a time.

use refit_api::Quantity;
use refit_cache::Text;
use serde_json::Value;

/// A claim's StorageClass, and the amount by which the claim grows.
pub(crate) type ClassGrowth = (Text, Quantity);

/// Why the growth does not fit one of these ResourceQuotas.
pub(crate) fn excess(quotas: &[Value], growth: &[ClassGrowth]) -> Option<String> {
    // A scoped quota covers only some claims. The API server still holds each write to it.
    let unscoped =
        |quota: &&Value| quota["spec"]["scopes"].is_null() && quota["spec"]["scopeSelector"].is_null();
    quotas.iter().filter(unscoped).find_map(|quota| {
        quota["status"]["hard"].as_object()?.iter().find_map(|(resource, hard)| {
            let counted = growth.iter().filter(|(class, _)| counts(resource, class));
            let needed = counted.map(|(_, more)| *more).reduce(Quantity::saturating_add)?;
            let used = Quantity::from_json(&quota["status"]["used"][resource]).unwrap_or_default();
            let (hard, name) = (Quantity::from_json(hard)?, quota["metadata"]["name"].as_str()?);
            (used.saturating_add(needed) > hard).then(|| {
                format!("the claims need {needed} more, but ResourceQuota {name} limits {resource} to {hard}, of which {used} is used")
            })
        })
    })
}

fn counts(resource: &str, class: &str) -> bool {
    resource == "requests.storage"
        || resource.strip_suffix(".storageclass.storage.k8s.io/requests.storage") == Some(class)
}
