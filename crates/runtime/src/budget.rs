//! How workloads ask availability budgets before they disrupt a pod.

use std::sync::Arc;

use futures::future::BoxFuture;
use refit_cache::{Name, Pod};

const BEFORE_NAME: &str = "PodUnavailableBudget \"";
const AFTER_NAME: &str = "\" allows no more disruptions for now";

/// What an action does to the pod of its first write.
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

/// Webhooks see neither a write to a pod's status nor what it leads to, so controllers ask beforehand.
pub trait Budget: Send + Sync + 'static {
    /// Counts the pod as disrupted, once however often it is asked, or returns the budget that refuses.
    fn ask(&self, pod: Arc<Pod>, disruption: Disruption) -> BoxFuture<'_, anyhow::Result<Option<Name>>>;
}

/// The words of a refusal. They are the same from a webhook, where they are all that a controller gets.
pub fn refusal(budget: &str) -> String {
    format!("{BEFORE_NAME}{budget}{AFTER_NAME}")
}

/// The budget whose [`refusal`] is in `message`.
pub(crate) fn refusing(message: &str) -> Option<&str> {
    Some(message.split_once(BEFORE_NAME)?.1.split_once(AFTER_NAME)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_recognised_inside_the_api_servers_message() {
        let message =
            format!("admission webhook \"vpod.kb.io\" denied the request: {}: 2 of 3", refusal("web"));
        assert_eq!(refusing(&message), Some("web"));
        assert_eq!(refusing("PodUnavailableBudget \"web\" is invalid"), None);
    }
}
