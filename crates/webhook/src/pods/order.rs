//! The order in which the pod hooks are called.

use parking_lot::RwLock;
use serde_json::Value;

use super::PodHook;

/// The hooks that have been registered so far. Every entry that is not among them has the order 0.
#[derive(Default)]
pub(crate) struct CallOrder(RwLock<Vec<PodHook>>);

impl CallOrder {
    pub(super) fn add(&self, hook: &PodHook) {
        self.0.write().push(hook.clone());
    }

    pub(super) fn of_path(&self, path: &str) -> u8 {
        self.0.read().iter().find(|hook| hook.base.path == path).map_or(0, |hook| hook.order)
    }

    /// Sorts a configuration's webhooks for calling. Webhooks of equal order keep their positions among each other.
    pub(crate) fn sort(&self, webhooks: &mut [Value]) {
        let hooks = self.0.read();
        webhooks.sort_by_key(|webhook| {
            hooks.iter().find(|hook| webhook["name"] == hook.name()).map_or(0, |hook| hook.order)
        });
    }

    /// Returns the names of the hooks that change new pods, in the order in which they are called.
    pub(super) fn mutating_names(&self) -> Vec<String> {
        let mut hooks = self.0.read().clone();
        hooks.retain(|hook| hook.phase() == crate::AdmissionPhase::Mutating);
        hooks.sort_by_key(|hook| hook.order);
        hooks.into_iter().map(|hook| hook.base.name).collect()
    }
}
