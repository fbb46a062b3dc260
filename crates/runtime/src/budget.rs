//! How workloads ask availability budgets before they disrupt a pod.

use std::sync::Arc;

use futures::future::BoxFuture;
use refit_cache::transport::Refusal;
use refit_cache::{Name, Pod};

/// The type of the cause, in a refusal's `details`, whose message is the name of the budget that refuses.
pub const REFUSED_BY: &str = "PodUnavailableBudget";

/// What an action does to the first pod that it writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    Delete,
    /// A deletion that stands for an update.
    Recreate,
    /// Containers restart in place.
    Update,
    /// Resources change, and nothing restarts.
    Resize,
}

/// Decides whether a pod may be disrupted. Webhooks see neither a write to a pod's status nor what that write leads
/// to, so controllers ask beforehand.
pub trait Budget: Send + Sync + 'static {
    /// Counts the pod as disrupted, or returns the name of the budget that refuses. Asking twice for one pod counts
    /// it once.
    fn ask(&self, pod: Arc<Pod>, disruption: Disruption) -> BoxFuture<'_, anyhow::Result<Option<Name>>>;
}

/// The words of a refusal, for people.
pub fn refusal(budget: &str) -> String {
    format!("PodUnavailableBudget \"{budget}\" allows no more disruptions for now")
}

/// The budget whose webhook gave this refusal.
pub(crate) fn refusing(refusal: &Refusal) -> Option<Name> {
    refusal
        .details
        .causes
        .iter()
        .find(|cause| cause.reason == REFUSED_BY)
        .map(|cause| (&*cause.message).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_budget_is_recognised_by_the_cause_and_not_by_the_message() {
        let of = |status| refusing(&serde_json::from_value(status).unwrap());
        let causes = json!([{"reason": "PodUnavailableBudget", "message": "web"}]);
        assert_eq!(of(json!({"details": {"causes": causes}})).as_deref(), Some("web"));
        assert_eq!(of(json!({"message": refusal("web")})), None);
    }
}
